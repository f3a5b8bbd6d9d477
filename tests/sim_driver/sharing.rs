//! Pages for InfiniBand and for other processes.

use std::ffi::c_void;
use std::os::fd::{FromRawFd, OwnedFd};

use accel_device::sim::{Machine, Sim};
use accel_device_sys::cuda::*;

use crate::rig::*;

const POSIX: CUmemAllocationHandleType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

fn asking(handle_types: CUmemAllocationHandleType, rdma: u8) -> CUmemAllocationProp {
    let mut properties = CUmemAllocationProp { requestedHandleTypes: handle_types, ..on_gpu(0) };
    properties.allocFlags.gpuDirectRDMACapable = rdma;
    properties
}

#[test]
fn an_address_leads_back_to_its_handle_and_what_that_was_created_with() {
    let rig = Rig::new();
    for (handle_types, rdma) in [(0, 0), (POSIX, 0), (0, 1), (POSIX, 1)] {
        let handle = get!(rig, cuMemCreate(PAGE, &asking(handle_types, rdma), 0));
        let address = rig.reserve(PAGE);
        rig.map(address, PAGE, handle);
        ok!(rig, cuMemRelease(handle));

        for _ in 0..2 {
            assert_eq!(
                get!(rig, cuMemRetainAllocationHandle((address + 9) as *mut c_void)),
                handle
            );
        }
        ok!(rig, cuMemRelease(handle));
        ok!(rig, cuMemUnmap(address, PAGE));
        let found: CUmemAllocationProp = get!(rig, cuMemGetAllocationPropertiesFromHandle(handle));
        assert_eq!(found.requestedHandleTypes, handle_types);
        assert_eq!(found.allocFlags.gpuDirectRDMACapable, rdma);
        ok!(rig, cuMemRelease(handle));
        assert_eq!(rig.sim.used_memory(0), 0);
    }
    rig.assert_clean();
}

#[test]
fn only_a_handle_that_was_created_for_it_can_be_exported() {
    let rig = Rig::new();
    let mut descriptor = -1;
    let out = (&raw mut descriptor).cast();
    assert_eq!(status!(rig, cuMemExportToShareableHandle(out, rig.create(PAGE), POSIX, 0)), 1);
    let shareable = get!(rig, cuMemCreate(PAGE, &asking(POSIX, 0), 0));
    ok!(rig, cuMemExportToShareableHandle(out, shareable, POSIX, 0));
    // SAFETY: the driver has handed this descriptor over.
    unsafe { OwnedFd::from_raw_fd(descriptor) }.try_clone().unwrap();

    let fabric = 8;
    assert_eq!(status!(rig, cuMemCreate(&mut 0, PAGE, &asking(fabric, 0), 0)), 801);
    rig.assert_clean();
}

#[test]
fn rdma_follows_the_attribute() {
    for &machine in Machine::ALL {
        let (offered, status, violations): (_, _, &[_]) = match machine {
            Machine::GeForce | Machine::Gb10 | Machine::Jetson => (0, 101, &["deny GPUDirect"]),
            _ => (1, 0, &[]),
        };
        let rig = Rig::with(Sim::builder().pose_as(machine));
        let rdma = CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED;
        let posix = CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED;
        assert_eq!([rdma, posix].map(|it| get!(rig, cuDeviceGetAttribute(it, 0))), [offered, 1]);
        assert_eq!(status!(rig, cuMemCreate(&mut 0, PAGE, &asking(POSIX, 1), 0)), status);
        ok!(rig, cuMemCreate(&mut 0, PAGE, &asking(POSIX, 0), 0));
        rig.assert_violations(violations);
    }
}

#[test]
fn wsl_creates_and_maps_an_rdma_page_and_then_cannot_grant_it() {
    let rig = Rig::with(Sim::builder().pose_as(Machine::Wsl));
    let (address, handle) = (rig.reserve(PAGE), get!(rig, cuMemCreate(PAGE, &asking(POSIX, 1), 0)));
    ok!(rig, cuMemMap(address, PAGE, 0, handle, 0));
    let flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    let grant = CUmemAccessDesc { location: on_gpu(0).location, flags };
    assert_eq!(status!(rig, cuMemSetAccess(address, PAGE, &grant, 1)), 999);
}
