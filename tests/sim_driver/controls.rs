//! Configuration, injected failures, contexts and fork.

use std::ffi::CStr;
use std::{fs, io, ptr, thread};

use accel_device::ComputeMode;
use accel_device::sim::Sim;
use accel_device_sys::cuda::*;
use fixtures::child;

use crate::rig::*;

#[test]
fn each_gpu_has_its_own_identity() {
    let rig = Rig::with(Sim::builder().gpus(11).memory(1 << 30).driver_version(12_020));
    assert_eq!(get!(rig, cuDeviceGetCount()), 11);
    assert_eq!(get!(rig, cuDriverGetVersion()), 12_020);
    assert_eq!(get!(rig, cuDeviceTotalMem_v2(10)), 1 << 30);
    let uuids: [CUuuid; 2] = [0, 1].map(|gpu| get!(rig, cuDeviceGetUuid_v2(gpu)));
    assert_ne!(uuids[0].bytes, uuids[1].bytes);
    let mut address = [0u8; 16];
    ok!(rig, cuDeviceGetPCIBusId(address.as_mut_ptr().cast(), 16, 10));
    assert_eq!(CStr::from_bytes_until_nul(&address).unwrap(), c"0000:1A:00.0");
    assert_eq!(get!(rig, cuDeviceGetByPCIBusId(c"0000:1a:00.0".as_ptr())), 10);
    assert_eq!(status!(rig, cuDeviceGet(&mut 0, 11)), 101);
}

#[test]
fn initialisation_fails_as_configured() {
    for (builder, init, later) in [
        (Sim::builder().gpus(0), 100, 3),
        (Sim::builder().init_error(803), 803, 3),
        (Sim::builder().init_error(34), 34, 34),
    ] {
        let rig = Rig::uninitialized(builder);
        assert_eq!(status!(rig, cuInit(0)), init);
        assert_eq!(status!(rig, cuDeviceGetCount(&mut 0)), later);
    }
}

#[test]
fn any_symbol_can_be_taken_out_alone() {
    let whole = Rig::uninitialized(Sim::builder());
    let exported = || Library::SYMBOLS.iter().copied().filter(|symbol| whole.cuda.has(symbol));
    assert!(exported().count() > 80);
    for hidden in exported() {
        let rig = Rig::uninitialized(Sim::builder().without_symbol(hidden));
        assert_eq!(exported().filter(|symbol| !rig.cuda.has(symbol)).collect::<Vec<_>>(), [hidden]);
    }
}

#[test]
fn bad_configurations_are_refused() {
    for builder in [Sim::builder().without_symbol("cuNothing"), Sim::builder().gpus(33)] {
        assert_eq!(builder.build().unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
}

#[test]
#[should_panic(expected = "no function \"cuMemCrate\"")]
fn a_misspelt_function_does_not_count_as_uncalled() {
    Sim::new().calls_to("cuMemCrate");
}

#[test]
fn a_function_with_two_versions_is_counted_under_its_exact_name() {
    let rig = Rig::new();
    let event = get!(rig, cuEventCreate(0));
    ok!(rig, cuEventRecord(event, NULL_STREAM));
    ok!(rig, cuEventElapsedTime(&mut 0.0, event, event));
    let names = ["cuEventElapsedTime", "cuEventElapsedTime_v2"];
    assert_eq!(names.map(|name| rig.sim.calls_to(name)), [1, 0]);
}

#[test]
fn the_file_carries_the_configuration_and_goes_with_the_simulator() {
    let sim = Sim::builder().gpus(3).build().unwrap();
    let (path, copy) = (sim.library_path().to_owned(), sim.library_path().with_extension("copy"));
    fs::copy(&path, &copy).unwrap();
    // SAFETY: it is a copy of the simulator.
    let rig = Rig { sim, cuda: unsafe { Library::open(&copy) }.unwrap() };
    fs::remove_file(copy).unwrap();
    ok!(rig, cuInit(0));
    assert_eq!(get!(rig, cuDeviceGetCount()), 3);
    assert_eq!(rig.sim.calls(), 0);
    drop(rig);
    assert!(!path.exists());
}

#[test]
fn the_nth_call_fails_once_with_no_effect() {
    let rig = Rig::new();
    let before = rig.sim.calls();
    rig.sim.fail_call(2, 999);
    rig.stream();
    assert_eq!(rig.sim.injected(), None);
    assert_eq!(status!(rig, cuMemAlloc_v2(&mut 0, 512)), 999);
    assert_eq!(rig.sim.injected().as_deref(), Some("cuMemAlloc_v2"));
    assert_eq!(rig.sim.used_memory(0), 0);
    rig.alloc(512);
    assert_eq!((rig.sim.calls() - before, rig.sim.calls_to("cuMemAlloc")), (3, 2));
}

#[test]
fn a_function_fails_until_healed() {
    let rig = Rig::new();
    rig.sim.fail_function("cuMemCreate", 2);
    for _ in 0..2 {
        assert_eq!(status!(rig, cuMemCreate(&mut 0, PAGE, &on_gpu(0), 0)), 2);
    }
    rig.sim.heal();
    rig.create(PAGE);
    rig.sim.shut_down();
    assert_eq!(status!(rig, cuCtxSynchronize()), 4);
}

#[test]
fn the_context_stack_belongs_to_its_thread() {
    let rig = Rig::with(Sim::builder().gpus(2));
    let second = get!(rig, cuDevicePrimaryCtxRetain(1));
    assert_eq!(get!(rig, cuCtxGetDevice()), 0);
    ok!(rig, cuCtxPushCurrent_v2(second));
    rig.alloc(512);
    assert_eq!((rig.sim.used_memory(0), rig.sim.used_memory(1)), (0, 512));
    assert_eq!(get!(rig, cuCtxPopCurrent_v2()), second);
    assert_eq!(get!(rig, cuCtxGetDevice()), 0);
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(status!(rig, cuMemAlloc_v2(&mut 0, 512)), 201));
    });
    rig.assert_violations(&["cuMemAlloc_v2: no context is current"]);
}

#[test]
fn the_last_release_destroys_the_context_and_hides_no_leak() {
    let rig = Rig::new();
    rig.enter(0);
    let stream = rig.stream();
    rig.fill(rig.alloc(512), 0, 512, stream);
    rig.record(stream);
    ok!(rig, cuDevicePrimaryCtxRelease_v2(0));
    assert_eq!((rig.sim.context_retains(0), rig.sim.used_memory(0)), (1, 512));
    ok!(rig, cuDevicePrimaryCtxRelease_v2(0));
    assert_eq!((rig.sim.used_memory(0), rig.sim.leaks().len()), (0, 3));
    assert_eq!(status!(rig, cuMemAlloc_v2(&mut 0, 512)), 709);
    assert_eq!(status!(rig, cuDevicePrimaryCtxRelease_v2(0)), 201);
}

#[test]
fn compute_modes_refuse_a_context() {
    for (mode, foreign, expected) in [
        (ComputeMode::Default, 1, 0),
        (ComputeMode::ExclusiveProcess, 0, 0),
        (ComputeMode::ExclusiveProcess, 1, 46),
        (ComputeMode::Prohibited, 0, 46),
    ] {
        let rig = Rig::uninitialized(Sim::builder().compute_mode(mode));
        rig.sim.set_foreign_usage(0, foreign);
        ok!(rig, cuInit(0));
        assert_eq!(status!(rig, cuDevicePrimaryCtxRetain(&mut ptr::null_mut(), 0)), expected);
    }
}

#[test]
fn a_forked_child_is_refused_and_counted() {
    let rig = Rig::new();
    ok!(rig, cuCtxSynchronize()); // Resolves the symbol, which the child must not do.
    let outcome = child::run(|| assert_eq!(status!(rig, cuCtxSynchronize()) as i32, 3));
    assert_eq!((outcome, rig.sim.calls_after_fork()), (0, 1));
    ok!(rig, cuCtxSynchronize());
}
