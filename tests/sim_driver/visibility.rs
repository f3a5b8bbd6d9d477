//! `CUDA_VISIBLE_DEVICES`, which the simulator obeys except in the process that built it.

use std::env;

use accel_device::sim::Sim;
use accel_device_sys::cuda::*;

use crate::rig::*;

/// The first byte of each GPU's UUID, which is its ordinal when none is hidden.
fn visible(rig: &Rig) -> Result<Vec<u8>, u32> {
    let first_byte = |gpu| {
        let uuid: CUuuid = get!(rig, cuDeviceGetUuid_v2(gpu));
        uuid.bytes[0].to_ne_bytes()[0]
    };
    match status!(rig, cuInit(0)) {
        0 => Ok((0..get!(rig, cuDeviceGetCount())).map(first_byte).collect()),
        status => Err(status),
    }
}

#[test]
fn a_program_obeys_the_variable_and_a_test_does_not() {
    let own = Rig::uninitialized(Sim::builder().gpus(3));
    if is_child() {
        assert_eq!(visible(&own), Ok(vec![0, 1, 2]));
        // SAFETY: the parent has named its simulator.
        let cuda = unsafe { Library::open(env::var_os("ACCEL_CUDA_LIBRARY").unwrap()) }.unwrap();
        return println!("=> {:?}", visible(&Rig { cuda, ..own }));
    }
    let library = ("ACCEL_CUDA_LIBRARY", own.sim.library_path().as_ref());
    assert_eq!(in_new_process(&[library]), "Ok([0, 1, 2])");
    for (value, expected) in [
        ("2,1", "Ok([2, 1])"),
        ("0,2,-1,1", "Ok([0, 2])"),
        ("1gpu, 2,", "Ok([1, 2])"),
        ("GPU-02112233-4455,GPU-00,1", "Ok([2, 0])"),
        ("GPU-0", "Err(100)"),
        ("", "Err(100)"),
        ("3", "Err(100)"),
        ("0,0", "Err(101)"),
    ] {
        let seen = in_new_process(&[library, ("CUDA_VISIBLE_DEVICES", value.as_ref())]);
        assert_eq!(seen, expected, "{value}");
    }
}
