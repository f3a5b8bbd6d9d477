//! Races, failing driver calls and sticky errors.

use std::{ptr, thread};

use accel_device::sim::Sim;
use accel_device::{Error, Pool};
use fixtures::kernels::Kernels;
use fixtures::rig::{Rig, simulated};
use fixtures::workload::Workload;
use fixtures::{MIB, message, words};

const OUT_OF_MEMORY: u32 = 2;
const UNKNOWN: u32 = 999;

/// Fails each driver call of a workload in turn, up to the end of the longest run.
fn fail_each_call(maps_pages: bool, threads: u64, steps: usize) {
    let sim = Sim::new();
    let rig = Rig::on(&sim, maps_pages);
    let kernels = Kernels::load(&rig.device);
    let (mut call, mut longest) = (0, 1);
    while call < longest {
        call += 1;
        let leaks_before = sim.leaks().len();
        let (pool, pinned) = (rig.pool(6 * MIB), rig.pinned(2 * MIB));
        let workload = Workload {
            pinned: Some(pinned.clone()),
            kernels: Some(kernels.clone()),
            ..Workload::new(&pool, 3 * MIB)
        };

        let calls_before = sim.calls();
        sim.fail_call(call, if call % 3 == 0 { OUT_OF_MEMORY } else { UNKNOWN });
        let errors = workload.run_on_threads(threads, 5, steps);
        longest = longest.max(sim.calls() - calls_before);
        sim.heal();
        let case = format!("call {call}, {:?}", sim.injected());
        assert!(errors.len() <= 1, "{case}: {errors:?}");

        workload.finish();
        for pool in [pool, pinned] {
            pool.trim().unwrap();
            assert_eq!((pool.stats().in_use, pool.stats().reserved), (0, 0), "{case}");
        }
        assert_eq!(sim.violations(), [""; 0], "{case}");
        assert_eq!(sim.used_memory(0), 0, "{case}");
        // Only a stream or an event whose destroy call was made to fail may leak.
        let leaks = sim.leaks();
        assert!(leaks.len() <= leaks_before + 1, "{case}: {leaks:?}");
        assert!(
            leaks
                .iter()
                .all(|leak| ["stream", "event", "module"].iter().any(|kind| leak.contains(kind))),
            "{leaks:?}"
        );
    }
    assert!(call > 500);
}

#[test]
fn any_failing_call_leaves_pages_sound() {
    fail_each_call(true, 1, 160);
}

#[test]
fn any_failing_call_leaves_regions_sound() {
    fail_each_call(false, 1, 160);
}

#[test]
fn any_failing_call_leaves_threads_sound() {
    fail_each_call(true, 3, 50);
}

/// With pinned memory on the host's side, the driver's copies are asynchronous.
#[test]
fn a_failed_upload_or_download_has_ended() {
    let sim = Sim::new();
    let rig = Rig::on(&sim, true);
    let (pool, other) = (rig.pool(16 * MIB), rig.pool(16 * MIB));
    let stream = pool.create_stream().unwrap();
    let (mut block, mut pinned) = (pool.alloc(4).unwrap(), rig.pinned(2 * MIB).alloc(4).unwrap());
    let view = pinned.host_slice_mut::<u32>().unwrap();

    let mut attempt = |case: &str, inject: &dyn Fn()| {
        stream.upload(&[7u32], &mut block).unwrap();
        view[0] = 1;
        inject();
        let downloaded = stream.download(&block, view);
        sim.heal();
        // SAFETY: the pointer comes from a reference.
        let read = |view: &[u32]| unsafe { ptr::read_volatile(&view[0]) };
        let on_return = read(view);
        stream.synchronize().unwrap();
        assert_eq!(read(view), on_return, "{case}");

        view[0] = 2;
        inject();
        let uploaded = stream.upload(view, &mut block);
        sim.heal();
        view[0] = 3;
        assert_ne!(words(&stream, &block), [3], "{case}");
        usize::from(downloaded.is_err()) + usize::from(uploaded.is_err())
    };
    // A capture forbids the wait for the whole device.
    for is_capturing in [false, true] {
        let _capture = is_capturing.then(|| other.begin_capture(&other.default_stream()).unwrap());
        let waits = ["cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize"];
        let fail_waits = || waits.iter().for_each(|wait| sim.fail_function(wait, UNKNOWN));
        assert_eq!(attempt("every wait", &fail_waits), 2);
        // Each on a new thread, since a failed pop leaves the context on its thread's stack.
        let failures = (1..150).map(|call| {
            let fail_one = || attempt(&format!("call {call}"), &|| sim.fail_call(call, UNKNOWN));
            thread::scope(|scope| scope.spawn(fail_one).join().unwrap())
        });
        assert!(failures.sum::<usize>() > 20);
    }
    // During a capture, only the wait after the copy makes this call. The second failure then hits
    // the fallback for that wait.
    let _capture = other.begin_capture(&other.default_stream()).unwrap();
    for call in 1..80 {
        let fail_two = || {
            sim.fail_function("cuStreamSynchronize", UNKNOWN);
            sim.fail_call(call, UNKNOWN);
        };
        let run = || attempt(&format!("the wait, and call {call}"), &fail_two);
        assert_eq!(thread::scope(|scope| scope.spawn(run).join().unwrap()), 2);
    }
}

#[test]
fn a_pool_that_fails_to_start_leaves_nothing() {
    simulated(true, |rig, sim| {
        let failures = (1..).map_while(|call| {
            sim.fail_call(call, UNKNOWN);
            let before = sim.calls();
            let start = || rig.builder().limit(4 * MIB).preallocate(true).build_on(&rig.device);
            let pool = thread::scope(|scope| scope.spawn(start).join().unwrap());
            sim.heal();
            (sim.calls() - before >= call).then_some(pool.is_err())
        });
        assert!(failures.filter(|&failed| failed).count() > 10);
    });
}

/// The control for the other tests: with waits disabled, the race detector must report races.
#[test]
fn without_its_fences_the_pool_is_caught() {
    fn violations(ignore_waits: bool, reuse: fn(&Pool)) -> String {
        let sim = Sim::new();
        let pool = Rig::on(&sim, true).pool(2 * MIB);
        let stream = pool.create_stream().unwrap();
        sim.ignore_waits(ignore_waits);
        stream.fill(&mut pool.alloc_on(&stream, 2 * MIB).unwrap(), 1u8).unwrap();
        reuse(&pool);
        sim.violations().concat()
    }
    let borrow: fn(&Pool) =
        |pool| pool.default_stream().fill(&mut pool.alloc(MIB).unwrap(), 2u8).unwrap();
    let unmap: fn(&Pool) = |pool| _ = pool.trim().unwrap();

    assert_eq!(violations(false, borrow) + &violations(false, unmap), "");
    assert!(violations(true, borrow).contains("race"));
    assert!(violations(true, unmap).contains("pending"));
}

#[test]
fn after_a_sticky_error_calls_ask_for_a_restart_and_drops_are_quiet() {
    let sim = Sim::new();
    let rig = Rig::on(&sim, true);
    let (pool, kernels) = (rig.pool(8 * MIB), rig.kernels().unwrap());
    let (stream, mut block) = (pool.create_stream().unwrap(), pool.alloc(MIB).unwrap());
    let launch =
        kernels.add.launch([1; 3], [1; 3]).value(8u64).writes(&mut block).value(4u64).value(0u32);
    // SAFETY: the out-of-bounds read is deliberate, and the simulated driver catches it.
    unsafe { launch.run(&stream) }.unwrap();

    assert!(
        matches!(stream.synchronize(), Err(Error::Driver(error)) if error.sticky && error.code == 700)
    );
    let calls = sim.calls();
    for failure in [
        message(pool.alloc(4 * MIB)),
        message(stream.fill(&mut block, 0u8)),
        message(pool.create_stream()),
    ] {
        assert!(
            failure.ends_with("the process must restart before it can use this device again"),
            "{failure}"
        );
    }
    drop((block, stream, pool));
    assert_eq!(sim.calls(), calls);
}
