// Generated from include/accel_nvml.h by `cargo xtask bindings`. Do not edit.

pub const nvmlMemory_v2: u32 = 33554472;
#[repr(C)]
#[derive(Debug)]
pub struct nvmlDevice_st {
    _unused: [u8; 0],
}
pub type nvmlDevice_t = *mut nvmlDevice_st;
impl nvmlReturn_t {
    pub const NVML_SUCCESS: nvmlReturn_t = nvmlReturn_t(0);
    pub const NVML_ERROR_UNINITIALIZED: nvmlReturn_t = nvmlReturn_t(1);
    pub const NVML_ERROR_INVALID_ARGUMENT: nvmlReturn_t = nvmlReturn_t(2);
    pub const NVML_ERROR_NOT_SUPPORTED: nvmlReturn_t = nvmlReturn_t(3);
    pub const NVML_ERROR_NO_PERMISSION: nvmlReturn_t = nvmlReturn_t(4);
    pub const NVML_ERROR_NOT_FOUND: nvmlReturn_t = nvmlReturn_t(6);
    pub const NVML_ERROR_INSUFFICIENT_SIZE: nvmlReturn_t = nvmlReturn_t(7);
    pub const NVML_ERROR_DRIVER_NOT_LOADED: nvmlReturn_t = nvmlReturn_t(9);
    pub const NVML_ERROR_TIMEOUT: nvmlReturn_t = nvmlReturn_t(10);
    pub const NVML_ERROR_LIBRARY_NOT_FOUND: nvmlReturn_t = nvmlReturn_t(12);
    pub const NVML_ERROR_FUNCTION_NOT_FOUND: nvmlReturn_t = nvmlReturn_t(13);
    pub const NVML_ERROR_GPU_IS_LOST: nvmlReturn_t = nvmlReturn_t(15);
    pub const NVML_ERROR_RESET_REQUIRED: nvmlReturn_t = nvmlReturn_t(16);
    pub const NVML_ERROR_OPERATING_SYSTEM: nvmlReturn_t = nvmlReturn_t(17);
    pub const NVML_ERROR_LIB_RM_VERSION_MISMATCH: nvmlReturn_t = nvmlReturn_t(18);
    pub const NVML_ERROR_ARGUMENT_VERSION_MISMATCH: nvmlReturn_t = nvmlReturn_t(25);
    pub const NVML_ERROR_UNKNOWN: nvmlReturn_t = nvmlReturn_t(999);
}
#[repr(transparent)]
#[derive(Debug, Copy, Clone, Hash, PartialEq, Eq)]
pub struct nvmlReturn_t(pub ::core::ffi::c_uint);
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct nvmlMemory_v2_t {
    pub version: ::core::ffi::c_uint,
    pub total: ::core::ffi::c_ulonglong,
    pub reserved: ::core::ffi::c_ulonglong,
    pub free: ::core::ffi::c_ulonglong,
    pub used: ::core::ffi::c_ulonglong,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of nvmlMemory_v2_t"][::core::mem::size_of::<nvmlMemory_v2_t>() - 40usize];
    ["Alignment of nvmlMemory_v2_t"][::core::mem::align_of::<nvmlMemory_v2_t>() - 8usize];
    ["Offset of field: nvmlMemory_v2_t::version"]
        [::core::mem::offset_of!(nvmlMemory_v2_t, version) - 0usize];
    ["Offset of field: nvmlMemory_v2_t::total"]
        [::core::mem::offset_of!(nvmlMemory_v2_t, total) - 8usize];
    ["Offset of field: nvmlMemory_v2_t::reserved"]
        [::core::mem::offset_of!(nvmlMemory_v2_t, reserved) - 16usize];
    ["Offset of field: nvmlMemory_v2_t::free"]
        [::core::mem::offset_of!(nvmlMemory_v2_t, free) - 24usize];
    ["Offset of field: nvmlMemory_v2_t::used"]
        [::core::mem::offset_of!(nvmlMemory_v2_t, used) - 32usize];
};
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct nvmlProcessInfo_v2_t {
    pub pid: ::core::ffi::c_uint,
    pub usedGpuMemory: ::core::ffi::c_ulonglong,
    pub gpuInstanceId: ::core::ffi::c_uint,
    pub computeInstanceId: ::core::ffi::c_uint,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of nvmlProcessInfo_v2_t"][::core::mem::size_of::<nvmlProcessInfo_v2_t>() - 24usize];
    ["Alignment of nvmlProcessInfo_v2_t"][::core::mem::align_of::<nvmlProcessInfo_v2_t>() - 8usize];
    ["Offset of field: nvmlProcessInfo_v2_t::pid"]
        [::core::mem::offset_of!(nvmlProcessInfo_v2_t, pid) - 0usize];
    ["Offset of field: nvmlProcessInfo_v2_t::usedGpuMemory"]
        [::core::mem::offset_of!(nvmlProcessInfo_v2_t, usedGpuMemory) - 8usize];
    ["Offset of field: nvmlProcessInfo_v2_t::gpuInstanceId"]
        [::core::mem::offset_of!(nvmlProcessInfo_v2_t, gpuInstanceId) - 16usize];
    ["Offset of field: nvmlProcessInfo_v2_t::computeInstanceId"]
        [::core::mem::offset_of!(nvmlProcessInfo_v2_t, computeInstanceId) - 20usize];
};
pub(crate) const STATUS_NAMES: &[(nvmlReturn_t, &str)] = &[
    (nvmlReturn_t::NVML_SUCCESS, "NVML_SUCCESS"),
    (nvmlReturn_t::NVML_ERROR_UNINITIALIZED, "NVML_ERROR_UNINITIALIZED"),
    (nvmlReturn_t::NVML_ERROR_INVALID_ARGUMENT, "NVML_ERROR_INVALID_ARGUMENT"),
    (nvmlReturn_t::NVML_ERROR_NOT_SUPPORTED, "NVML_ERROR_NOT_SUPPORTED"),
    (nvmlReturn_t::NVML_ERROR_NO_PERMISSION, "NVML_ERROR_NO_PERMISSION"),
    (nvmlReturn_t::NVML_ERROR_NOT_FOUND, "NVML_ERROR_NOT_FOUND"),
    (nvmlReturn_t::NVML_ERROR_INSUFFICIENT_SIZE, "NVML_ERROR_INSUFFICIENT_SIZE"),
    (nvmlReturn_t::NVML_ERROR_DRIVER_NOT_LOADED, "NVML_ERROR_DRIVER_NOT_LOADED"),
    (nvmlReturn_t::NVML_ERROR_TIMEOUT, "NVML_ERROR_TIMEOUT"),
    (nvmlReturn_t::NVML_ERROR_LIBRARY_NOT_FOUND, "NVML_ERROR_LIBRARY_NOT_FOUND"),
    (nvmlReturn_t::NVML_ERROR_FUNCTION_NOT_FOUND, "NVML_ERROR_FUNCTION_NOT_FOUND"),
    (nvmlReturn_t::NVML_ERROR_GPU_IS_LOST, "NVML_ERROR_GPU_IS_LOST"),
    (nvmlReturn_t::NVML_ERROR_RESET_REQUIRED, "NVML_ERROR_RESET_REQUIRED"),
    (nvmlReturn_t::NVML_ERROR_OPERATING_SYSTEM, "NVML_ERROR_OPERATING_SYSTEM"),
    (nvmlReturn_t::NVML_ERROR_LIB_RM_VERSION_MISMATCH, "NVML_ERROR_LIB_RM_VERSION_MISMATCH"),
    (nvmlReturn_t::NVML_ERROR_ARGUMENT_VERSION_MISMATCH, "NVML_ERROR_ARGUMENT_VERSION_MISMATCH"),
    (nvmlReturn_t::NVML_ERROR_UNKNOWN, "NVML_ERROR_UNKNOWN"),
];
