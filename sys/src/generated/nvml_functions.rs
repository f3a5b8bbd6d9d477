// Generated from include/accel_nvml.h by `cargo xtask bindings`. Do not edit.

driver_functions! {
    pub fn nvmlInit_v2() -> nvmlReturn_t;
    pub fn nvmlShutdown() -> nvmlReturn_t;
    pub fn nvmlDeviceGetHandleByUUID(
        uuid: *const ::core::ffi::c_char,
        device: *mut nvmlDevice_t,
    ) -> nvmlReturn_t;
    pub fn nvmlDeviceGetMemoryInfo_v2(
        device: nvmlDevice_t,
        memory: *mut nvmlMemory_v2_t,
    ) -> nvmlReturn_t;
    pub fn nvmlDeviceGetComputeRunningProcesses_v2(
        device: nvmlDevice_t,
        count: *mut ::core::ffi::c_uint,
        processes: *mut nvmlProcessInfo_v2_t,
    ) -> nvmlReturn_t;
    pub fn nvmlDeviceGetGraphicsRunningProcesses_v2(
        device: nvmlDevice_t,
        count: *mut ::core::ffi::c_uint,
        processes: *mut nvmlProcessInfo_v2_t,
    ) -> nvmlReturn_t;
}
