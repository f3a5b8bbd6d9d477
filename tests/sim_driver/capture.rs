//! Stream capture and graphs.

use std::{ptr, thread};

use accel_device_sys::cuda::{
    CU_STREAM_CAPTURE_MODE_GLOBAL as GLOBAL, CU_STREAM_CAPTURE_MODE_RELAXED as RELAXED,
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL as THREAD_LOCAL, *,
};

use crate::kernels::{increment, launch};
use crate::rig::*;

fn capture(rig: &Rig, stream: CUstream, body: impl FnOnce()) -> CUgraphExec {
    let mut graph = ptr::null_mut();
    ok!(rig, cuStreamBeginCapture_v2(stream, GLOBAL));
    body();
    ok!(rig, cuStreamEndCapture(stream, &mut graph));
    let executable = get!(rig, cuGraphInstantiateWithFlags(graph, 0));
    ok!(rig, cuGraphDestroy(graph));
    executable
}

fn end(rig: &Rig, stream: CUstream) -> u32 {
    status!(rig, cuStreamEndCapture(stream, &mut ptr::null_mut()))
}

#[test]
fn captured_work_runs_at_each_launch_and_not_before() {
    let rig = Rig::new();
    let (stream, kernel, block) = (rig.stream(), increment(&rig), rig.alloc(2));
    rig.fill(block, 0, 2, stream);
    let graph = capture(&rig, stream, || {
        assert_eq!(launch(&rig, kernel, 1, block, stream), 0);
        ok!(rig, cuMemcpyDtoDAsync_v2(block + 1, block, 1, stream));
    });
    assert_eq!(rig.read(block, 2, stream), [0, 0]);
    ok!(rig, cuGraphLaunch(graph, rig.stream()));
    ok!(rig, cuGraphLaunch(graph, stream));
    ok!(rig, cuGraphExecDestroy(graph));
    assert_eq!(rig.read(block, 2, stream), [2, 2]);
    rig.assert_clean();
}

#[test]
fn the_modes_decide_which_threads_may_allocate() {
    for (capture_mode, thread_mode, same_thread, expected) in [
        (GLOBAL, GLOBAL, true, (900, 901)),
        (GLOBAL, GLOBAL, false, (900, 901)),
        (GLOBAL, THREAD_LOCAL, false, (0, 0)),
        (GLOBAL, RELAXED, true, (0, 0)),
        (THREAD_LOCAL, GLOBAL, true, (900, 901)),
        (THREAD_LOCAL, GLOBAL, false, (0, 0)),
        (RELAXED, GLOBAL, true, (0, 0)),
    ] {
        let rig = Rig::new();
        let stream = rig.stream();
        ok!(rig, cuStreamBeginCapture_v2(stream, capture_mode));
        let allocate = || {
            rig.enter(0);
            ok!(rig, cuThreadExchangeStreamCaptureMode(&mut { thread_mode }));
            status!(rig, cuMemAlloc_v2(&mut 0, 8))
        };
        let status = match same_thread {
            true => allocate(),
            false => thread::scope(|scope| scope.spawn(allocate).join().unwrap()),
        };
        assert_eq!((status, end(&rig, stream)), expected, "{capture_mode} {thread_mode}");
    }
}

#[test]
fn some_calls_invalidate_even_a_relaxed_capture() {
    type Call = fn(&Rig, CUstream) -> u32;
    let calls: [(Call, u32); 6] = [
        (|rig, stream| status!(rig, cuStreamSynchronize(stream)), 900),
        (|rig, stream| status!(rig, cuStreamQuery(stream)), 900),
        (|rig, _| status!(rig, cuCtxSynchronize()), 900),
        (|rig, stream| status!(rig, cuStreamWaitEvent(stream, rig.record(rig.stream()), 0)), 905),
        (|rig, _| status!(rig, cuMemsetD8_v2(rig.alloc(8), 0, 8)), 906),
        (|rig, stream| status!(rig, cuEventQuery(rig.record(stream))), 907),
    ];
    for (call, expected) in calls {
        let rig = Rig::new();
        let (stream, block, mut state) = (rig.blocking_stream(), rig.alloc(8), 0);
        ok!(rig, cuStreamBeginCapture_v2(stream, RELAXED));
        assert_eq!(call(&rig, stream), expected);
        ok!(rig, cuStreamIsCapturing(stream, &mut state));
        assert_eq!(state, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
        assert_eq!(status!(rig, cuMemsetD8Async(block, 0, 8, stream)), 901);
        assert_eq!(end(&rig, stream), 901);
        rig.fill(block, 0, 8, stream);
        assert_eq!(rig.sim.violations().len(), 1);
    }
}

#[test]
fn a_capture_begins_and_ends_in_the_right_places() {
    let rig = Rig::new();
    let (origin, forked, block) = (rig.stream(), rig.stream(), rig.alloc(8));
    assert_eq!(status!(rig, cuStreamBeginCapture_v2(NULL_STREAM, GLOBAL)), 900);
    assert_eq!(end(&rig, origin), 401);
    ok!(rig, cuStreamBeginCapture_v2(origin, GLOBAL));
    assert_eq!(status!(rig, cuStreamBeginCapture_v2(origin, GLOBAL)), 401);
    rig.fence(origin, forked);
    rig.fence(forked, origin);
    rig.fill(block, 0, 8, forked);
    assert_eq!(end(&rig, origin), 904);
    ok!(rig, cuStreamSynchronize(forked));
}

#[test]
fn the_branches_of_a_graph_can_race() {
    for (offset, expected) in [(4, &[][..]), (3, &["race on 1 bytes"][..])] {
        let rig = Rig::new();
        let (origin, forked, block) = (rig.stream(), rig.stream(), rig.alloc(8));
        let graph = capture(&rig, origin, || {
            rig.fence(origin, forked);
            rig.fill(block, 1, 4, origin);
            rig.fill(block + offset, 2, 4, forked);
            rig.fence(forked, origin);
        });
        rig.fill(block, 0, 8, origin);
        ok!(rig, cuGraphLaunch(graph, origin));
        assert_eq!(rig.read(block + 4, 3, origin), [2; 3]);
        rig.assert_violations(expected);
    }
}

#[test]
fn a_graph_faults_on_memory_that_was_unmapped() {
    let rig = Rig::new();
    let (stream, page) = (rig.stream(), rig.mapped(1));
    let graph = capture(&rig, stream, || rig.fill(page, 0, 8, stream));
    ok!(rig, cuMemUnmap(page, PAGE));
    ok!(rig, cuGraphLaunch(graph, stream));
    assert_eq!(status!(rig, cuStreamSynchronize(stream)), 700);
    rig.assert_violations(&["not mapped"]);
}

#[test]
fn a_capture_names_its_graph_before_it_ends() {
    let rig = Rig::new();
    let stream = rig.stream();
    ok!(rig, cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    let (mut early, mut graph) = (ptr::null_mut(), ptr::null_mut());
    let (id, nodes, count) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    ok!(rig, cuStreamGetCaptureInfo_v2(stream, &mut 0, id, &mut early, nodes, count));
    assert_eq!(status!(rig, cuGraphDestroy(early)), 1);
    ok!(rig, cuStreamEndCapture(stream, &mut graph));
    assert_eq!(graph, early);

    // The device-launch flag cannot be combined with auto-free on launch.
    let (auto_free, device_launch) = (1, 4);
    let both = auto_free | device_launch;
    assert_eq!(status!(rig, cuGraphInstantiateWithFlags(&mut ptr::null_mut(), graph, both)), 1);
    get!(rig, cuGraphInstantiateWithFlags(graph, auto_free));
    rig.assert_violations(&["cuGraphDestroy", "DEVICE_LAUNCH"]);
}
