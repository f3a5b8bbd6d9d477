//! Modules, stand-ins and sticky errors.

use std::ffi::{CStr, c_void};
use std::ptr;

use accel_device::sim::Sim;
use accel_device_sys::cuda::*;

use crate::rig::*;

const PTX: &CStr = c"// .entry commented_out
.version 7.0
.target sm_70
.visible .entry increment(.param .u64 values) { ret; }
.visible .entry unregistered() { ret; }";

fn function(rig: &Rig, name: &CStr) -> CUfunction {
    let module = get!(rig, cuModuleLoadData(PTX.as_ptr().cast()));
    get!(rig, cuModuleGetFunction(module, name.as_ptr()))
}

/// A kernel in which each thread adds one to a byte.
pub fn increment(rig: &Rig) -> CUfunction {
    rig.sim.kernel("increment", &[8], |launch| {
        let (address, threads) = (launch.param(0), launch.grid()[0] * launch.block()[0]);
        let bytes = launch.read::<u8>(address, threads as usize)?;
        launch.write(address, &bytes.iter().map(|byte| byte + 1).collect::<Vec<_>>())
    });
    function(rig, c"increment")
}

pub fn launch(rig: &Rig, kernel: CUfunction, threads: u32, mut at: u64, on: CUstream) -> u32 {
    let (params, extra) = (&mut (&raw mut at).cast::<c_void>(), ptr::null_mut());
    status!(rig, cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, on, params, extra))
}

#[test]
fn a_stand_in_runs_in_stream_order() {
    let rig = Rig::new();
    let (kernel, block, stream) = (increment(&rig), rig.alloc(3), rig.stream());
    rig.write(block, &[1, 2, 3], stream);
    assert_eq!(launch(&rig, kernel, 2, block, stream), 0);
    assert_eq!(rig.read(block, 3, stream), [2, 3, 3]);
    rig.assert_clean();
}

#[test]
fn a_kernel_races_with_work_that_finishes_before_it_runs() {
    let rig = Rig::new();
    let (kernel, page) = (increment(&rig), rig.mapped(1));
    assert_eq!(launch(&rig, kernel, 8, page, rig.stream()), 0);
    rig.read(page, 1, rig.stream());
    ok!(rig, cuMemUnmap(page, PAGE));
    rig.assert_violations(&["race on 1 bytes", "nothing has waited for kernel increment"]);
}

#[test]
fn text_that_is_not_ptx_is_refused_with_a_log() {
    let rig = Rig::new();
    for (text, reason) in [
        (c"int main() {}", ".version"),
        (c".version 7.0", ".target"),
        (c".version 7.0 .target sm_70 .entry k() {", "braces"),
    ] {
        let mut log = [1u8; 200];
        let options = &mut [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let values = &mut [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
        let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
        let (module, text) = (&mut ptr::null_mut(), text.as_ptr().cast());
        assert_eq!(status!(rig, cuModuleLoadDataEx(module, text, 2, options, values)), 218);
        assert!(CStr::from_bytes_until_nul(&log).unwrap().to_str().unwrap().contains(reason));
    }
}

#[test]
fn bad_names_and_launches_are_refused() {
    let rig = Rig::new();
    let (module, mut found) = (get!(rig, cuModuleLoadData(PTX.as_ptr().cast())), ptr::null_mut());
    for name in [c"incr", c"commented_out"] {
        assert_eq!(status!(rig, cuModuleGetFunction(&mut found, module, name.as_ptr())), 500);
    }
    let kernel = increment(&rig);
    assert_eq!([0, 1025].map(|threads| launch(&rig, kernel, threads, 0, NULL_STREAM)), [1, 1]);
    ok!(rig, cuModuleGetFunction(&mut found, module, c"unregistered".as_ptr()));
    assert_eq!(launch(&rig, found, 1, 0, NULL_STREAM), 801);
    ok!(rig, cuModuleUnload(module));
    assert_eq!(launch(&rig, found, 1, 0, NULL_STREAM), 400);
}

#[test]
fn a_bad_address_ruins_its_own_context_for_good() {
    let rig = Rig::with(Sim::builder().gpus(2));
    let (kernel, block, stream) = (increment(&rig), rig.alloc(8), rig.stream());
    assert_eq!(launch(&rig, kernel, 9, block, stream), 0);
    assert_eq!(status!(rig, cuStreamSynchronize(stream)), 700);
    rig.sim.heal();
    assert_eq!(status!(rig, cuMemFree_v2(block)), 700);
    assert_eq!(status!(rig, cuStreamDestroy_v2(stream)), 700);
    assert_eq!(status!(rig, cuMemCreate(&mut 0, PAGE, &on_gpu(0), 0)), 700);
    rig.enter(1);
    rig.alloc(8);
    rig.assert_violations(&["kernel increment: GPU 0 cannot read 9 bytes"]);
}

#[test]
fn a_panic_in_a_stand_in_fails_the_launch() {
    let rig = Rig::new();
    let kernel = increment(&rig);
    rig.sim.kernel("increment", &[8], |launch| launch.write(0, &[launch.param::<u32>(0)]));
    assert_eq!(launch(&rig, kernel, 1, 0, NULL_STREAM), 0);
    assert_eq!(status!(rig, cuCtxSynchronize()), 719);
    rig.assert_violations(&["panicked"]);
}
