//! The list of devices.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::LazyLock;

use accel_device::System;

use crate::status::{Status, c_string, report, required};

#[repr(C)]
struct Device {
    id: Text,
    name: Text,
    uuid: Text,
    pci_address: Text,
    memory_bytes: u64,
}

/// Null, or a C string that is never freed.
#[repr(transparent)]
struct Text(*const c_char);

// SAFETY: nothing writes to the string.
unsafe impl Sync for Text {}

impl Text {
    fn leak(text: Option<&str>) -> Self {
        Self(text.map_or(ptr::null(), |text| c_string(text).into_raw().cast_const()))
    }
}

/// C gets an array of pointers, so that fields can be added to `Device`.
static DEVICES: LazyLock<Vec<&Device>> = LazyLock::new(|| {
    let platforms = System::new().platforms();
    let devices = platforms.iter().flat_map(|platform| platform.devices().unwrap_or_default());
    let describe = |device: accel_device::Device| Device {
        id: Text::leak(Some(&device.id().to_string())),
        name: Text::leak(Some(device.name())),
        uuid: Text::leak(device.uuid()),
        pci_address: Text::leak(device.pci_address()),
        memory_bytes: device.memory_bytes().unwrap_or(0),
    };
    devices.map(|device| &*Box::leak(Box::new(describe(device)))).collect()
});

#[unsafe(no_mangle)]
extern "C" fn accel_list_devices(
    devices: Option<&mut MaybeUninit<*const &'static Device>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    report(|| {
        let (devices, count) = (required(devices, "devices")?, required(count, "count")?);
        devices.write(DEVICES.as_ptr());
        count.write(DEVICES.len());
        Ok(())
    })
}
