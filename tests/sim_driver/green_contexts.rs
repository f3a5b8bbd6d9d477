//! What a green context shares with the primary one, and what it does not.

use std::ptr;

use accel_device::sim::{Machine, Sim};
use accel_device_sys::cuda::*;
use fixtures::green::Green;

use crate::rig::*;

fn context_of(rig: &Rig, stream: CUstream) -> CUcontext {
    let mut context = ptr::null_mut();
    ok!(rig, cuStreamGetCtx(stream, &mut context));
    context
}

#[test]
fn its_stream_has_another_context_but_the_same_memory_and_events() {
    for &machine in Machine::ALL {
        let rig = Rig::with(Sim::builder().pose_as(machine).gpus(2));
        let (primary, page, plain) = (rig.enter(0), rig.mapped(1), rig.stream());
        let green = Green::new(rig.cuda, 0);
        let stream = green.stream();
        assert_eq!(context_of(&rig, stream), green.context());
        assert_ne!(green.context(), primary);

        rig.fill(page, 1, 8, plain);
        rig.fence(plain, stream);
        rig.fill(page, 2, 8, stream);
        rig.fence(stream, plain);
        assert_eq!(rig.read(page, 1, plain), [2]);
        rig.assert_clean();

        let elsewhere = Green::new(rig.cuda, 1);
        assert_eq!(status!(rig, cuEventRecord(rig.record(stream), elsewhere.stream())), 400);
    }
}

#[test]
fn while_it_is_current_the_special_streams_are_its_own() {
    let rig = Rig::with(Sim::builder().gpus(2));
    let green = Green::new(rig.cuda, 1);
    rig.enter(1);
    let block = rig.alloc(8);
    rig.fill(block, 1, 8, NULL_STREAM);
    ok!(rig, cuCtxPushCurrent_v2(green.context()));
    assert_eq!(get!(rig, cuCtxGetDevice()), 1);
    assert_eq!(context_of(&rig, NULL_STREAM), green.context());
    assert_eq!(context_of(&rig, rig.stream()), green.context());
    assert_eq!(status!(rig, cuStreamQuery(CU_STREAM_PER_THREAD)), 400);
    rig.fill(block, 2, 8, NULL_STREAM);
    rig.assert_violations(&["no per-thread stream", "race"]);
}

#[test]
fn the_primary_context_waits_for_it_but_it_does_not_wait_for_the_primary() {
    let rig = Rig::new();
    let green = Green::new(rig.cuda, 0);
    let (inside, outside) = (green.stream(), rig.stream());
    let pending_after_synchronize = || {
        for stream in [inside, outside] {
            rig.fill(rig.alloc(8), 1, 8, stream);
        }
        ok!(rig, cuCtxSynchronize());
        [inside, outside].map(|stream| status!(rig, cuStreamQuery(stream)) == 600)
    };
    assert_eq!(pending_after_synchronize(), [false, false]);
    ok!(rig, cuCtxSetCurrent(green.context()));
    assert_eq!(pending_after_synchronize(), [false, true]);
}

#[test]
fn it_retains_the_primary_context_and_its_streams_die_with_it() {
    let rig = Rig::new();
    let green = Green::new(rig.cuda, 0);
    let stream = green.stream();
    assert_eq!((rig.sim.context_retains(0), rig.sim.leaks().len()), (2, 2));
    drop(green);
    assert_eq!(status!(rig, cuStreamDestroy_v2(stream)), 709);
    assert_eq!((rig.sim.context_retains(0), rig.sim.leaks().len()), (1, 1));
    rig.assert_violations(&["green context was destroyed"]);
}
