// Generated from include/accel_tpu.h by `cargo xtask bindings`. Do not edit.

#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct accel_tpu_eventfd {
    pub interrupt: u64,
    pub event_fd: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of accel_tpu_eventfd"][::core::mem::size_of::<accel_tpu_eventfd>() - 16usize];
    ["Alignment of accel_tpu_eventfd"][::core::mem::align_of::<accel_tpu_eventfd>() - 8usize];
    ["Offset of field: accel_tpu_eventfd::interrupt"]
        [::core::mem::offset_of!(accel_tpu_eventfd, interrupt) - 0usize];
    ["Offset of field: accel_tpu_eventfd::event_fd"]
        [::core::mem::offset_of!(accel_tpu_eventfd, event_fd) - 8usize];
};
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct accel_tpu_page_table {
    pub page_table_index: u64,
    pub size: u64,
    pub host_address: u64,
    pub device_address: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of accel_tpu_page_table"][::core::mem::size_of::<accel_tpu_page_table>() - 32usize];
    ["Alignment of accel_tpu_page_table"][::core::mem::align_of::<accel_tpu_page_table>() - 8usize];
    ["Offset of field: accel_tpu_page_table::page_table_index"]
        [::core::mem::offset_of!(accel_tpu_page_table, page_table_index) - 0usize];
    ["Offset of field: accel_tpu_page_table::size"]
        [::core::mem::offset_of!(accel_tpu_page_table, size) - 8usize];
    ["Offset of field: accel_tpu_page_table::host_address"]
        [::core::mem::offset_of!(accel_tpu_page_table, host_address) - 16usize];
    ["Offset of field: accel_tpu_page_table::device_address"]
        [::core::mem::offset_of!(accel_tpu_page_table, device_address) - 24usize];
};
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct accel_tpu_interrupt {
    pub interrupt: u64,
    pub event_fd: u64,
    pub bar_index: u64,
    pub register_offset: u64,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of accel_tpu_interrupt"][::core::mem::size_of::<accel_tpu_interrupt>() - 32usize];
    ["Alignment of accel_tpu_interrupt"][::core::mem::align_of::<accel_tpu_interrupt>() - 8usize];
    ["Offset of field: accel_tpu_interrupt::interrupt"]
        [::core::mem::offset_of!(accel_tpu_interrupt, interrupt) - 0usize];
    ["Offset of field: accel_tpu_interrupt::event_fd"]
        [::core::mem::offset_of!(accel_tpu_interrupt, event_fd) - 8usize];
    ["Offset of field: accel_tpu_interrupt::bar_index"]
        [::core::mem::offset_of!(accel_tpu_interrupt, bar_index) - 16usize];
    ["Offset of field: accel_tpu_interrupt::register_offset"]
        [::core::mem::offset_of!(accel_tpu_interrupt, register_offset) - 24usize];
};
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct accel_tpu_dma_buf {
    pub page_table_index: u64,
    pub device_address: u64,
    pub dma_buf_fd: i32,
    pub padding: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of accel_tpu_dma_buf"][::core::mem::size_of::<accel_tpu_dma_buf>() - 24usize];
    ["Alignment of accel_tpu_dma_buf"][::core::mem::align_of::<accel_tpu_dma_buf>() - 8usize];
    ["Offset of field: accel_tpu_dma_buf::page_table_index"]
        [::core::mem::offset_of!(accel_tpu_dma_buf, page_table_index) - 0usize];
    ["Offset of field: accel_tpu_dma_buf::device_address"]
        [::core::mem::offset_of!(accel_tpu_dma_buf, device_address) - 8usize];
    ["Offset of field: accel_tpu_dma_buf::dma_buf_fd"]
        [::core::mem::offset_of!(accel_tpu_dma_buf, dma_buf_fd) - 16usize];
    ["Offset of field: accel_tpu_dma_buf::padding"]
        [::core::mem::offset_of!(accel_tpu_dma_buf, padding) - 20usize];
};
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct accel_tpu_debug_access {
    pub tensor_node: i32,
    pub enable: i32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of accel_tpu_debug_access"][::core::mem::size_of::<accel_tpu_debug_access>() - 8usize];
    ["Alignment of accel_tpu_debug_access"]
        [::core::mem::align_of::<accel_tpu_debug_access>() - 4usize];
    ["Offset of field: accel_tpu_debug_access::tensor_node"]
        [::core::mem::offset_of!(accel_tpu_debug_access, tensor_node) - 0usize];
    ["Offset of field: accel_tpu_debug_access::enable"]
        [::core::mem::offset_of!(accel_tpu_debug_access, enable) - 4usize];
};
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct accel_vfio_group_status {
    pub argsz: u32,
    pub flags: u32,
}
#[allow(clippy::unnecessary_operation, clippy::identity_op)]
const _: () = {
    ["Size of accel_vfio_group_status"][::core::mem::size_of::<accel_vfio_group_status>() - 8usize];
    ["Alignment of accel_vfio_group_status"]
        [::core::mem::align_of::<accel_vfio_group_status>() - 4usize];
    ["Offset of field: accel_vfio_group_status::argsz"]
        [::core::mem::offset_of!(accel_vfio_group_status, argsz) - 0usize];
    ["Offset of field: accel_vfio_group_status::flags"]
        [::core::mem::offset_of!(accel_vfio_group_status, flags) - 4usize];
};
