//! Queues, events, and when each kind of copy returns.

use std::thread;

use accel_device::sim::Sim;
use accel_device_sys::cuda::*;

use crate::rig::*;

#[test]
fn work_is_pending_until_something_waits_for_it() {
    let rig = Rig::new();
    let (stream, block) = (rig.stream(), rig.alloc(8));
    let never_recorded = get!(rig, cuEventCreate(0));
    ok!(rig, cuEventQuery(never_recorded));
    rig.fill(block, 1, 8, stream);
    let event = rig.record(stream);
    rig.fill(block, 2, 8, stream);
    rig.assert_clean();
    assert_eq!(status!(rig, cuEventQuery(event)), 600);
    ok!(rig, cuEventSynchronize(event));
    ok!(rig, cuEventQuery(event));
    assert_eq!(status!(rig, cuStreamQuery(stream)), 600);
    ok!(rig, cuStreamSynchronize(stream));
    ok!(rig, cuStreamQuery(stream));
}

#[test]
fn polling_ends() {
    let rig = Rig::new();
    rig.fill(rig.alloc(8), 1, 8, NULL_STREAM);
    let polls = (1..10_000).find(|_| status!(rig, cuStreamQuery(NULL_STREAM)) == 0);
    assert_eq!(polls, Some(1000));
}

#[test]
fn pinned_copies_touch_the_host_late_and_pageable_ones_at_once() {
    let rig = Rig::new();
    let (stream, block, pinned) = (rig.stream(), rig.alloc(2), rig.pinned(2).cast::<u8>());
    let mut pageable = [1];
    rig.write(block, &pageable, stream);
    pageable[0] = 9;
    ok!(rig, cuMemcpyAsync(block + 1, pinned as u64, 1, stream));
    ok!(rig, cuMemcpyDtoHAsync_v2(pinned.wrapping_add(1).cast(), block, 1, stream));
    // SAFETY: the buffer has two bytes, and the simulator touches them only inside its calls.
    unsafe { pinned.cast::<[u8; 2]>().write([7, 0]) };
    assert_eq!((rig.read(block, 2, stream), pageable), (vec![1, 7], [9]));
    // SAFETY: as above.
    assert_eq!(unsafe { pinned.add(1).read() }, 1);
    rig.assert_clean();
}

#[test]
fn a_synchronous_copy_from_pageable_memory_may_return_before_it_arrives() {
    let rig = Rig::new();
    let (block, pinned) = (rig.alloc(4), rig.pinned(4));
    ok!(rig, cuMemcpyHtoD_v2(block, pinned, 4));
    ok!(rig, cuStreamQuery(NULL_STREAM));
    ok!(rig, cuMemcpyHtoD_v2(block, b"late".as_ptr().cast(), 4));
    rig.read(block, 4, rig.stream());
    rig.assert_violations(&["race"]);
}

#[test]
fn the_legacy_stream_orders_blocking_streams_only() {
    let rig = Rig::new();
    let block = rig.alloc(8);
    let (first, second) = (rig.blocking_stream(), rig.blocking_stream());
    let streams = [first, NULL_STREAM, second, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD];
    for (value, stream) in (1..).zip(streams) {
        rig.fill(block, value, 8, stream);
    }
    assert_eq!(rig.read(block, 1, NULL_STREAM), [5]);
    rig.assert_clean();
    for pair in [[first, second], [NULL_STREAM, rig.stream()]] {
        let block = rig.alloc(8);
        pair.into_iter().for_each(|stream| rig.fill(block, 0, 8, stream));
    }
    rig.assert_violations(&["race", "race"]);
}

#[test]
fn the_per_thread_handle_is_another_stream_on_each_thread() {
    let rig = Rig::new();
    let block = rig.alloc(8);
    rig.fill(block, 1, 8, CU_STREAM_PER_THREAD);
    thread::scope(|scope| {
        scope.spawn(|| {
            rig.enter(0);
            rig.fill(block, 2, 8, CU_STREAM_PER_THREAD);
        });
    });
    rig.assert_violations(&["race"]);
}

#[test]
fn a_destroyed_stream_finishes_its_work_and_its_value_is_reused_on_any_gpu() {
    let rig = Rig::with(Sim::builder().gpus(2));
    let (old, block) = (rig.stream(), rig.alloc(8));
    let old_id = stream_id(&rig, old);
    rig.fill(block, 3, 8, old);
    let event = rig.record(old);
    ok!(rig, cuStreamDestroy_v2(old));
    assert_eq!(status!(rig, cuStreamSynchronize(old)), 709);
    rig.enter(1);
    let new = rig.stream();
    assert_eq!(new, old);
    assert_ne!(stream_id(&rig, new), old_id);
    ok!(rig, cuStreamWaitEvent(new, event, 0));
    assert_eq!(rig.read(block, 1, new), [3]);
    rig.assert_violations(&["was destroyed"]);
}

fn stream_id(rig: &Rig, stream: CUstream) -> u64 {
    let mut id = 0;
    ok!(rig, cuStreamGetId(stream, &mut id));
    id
}

#[test]
fn events_are_recorded_in_their_own_context_and_awaited_in_any() {
    let rig = Rig::with(Sim::builder().gpus(2));
    let (first, block) = (rig.stream(), rig.alloc(8));
    rig.fill(block, 4, 8, first);
    let event = rig.record(first);
    rig.enter(1);
    let second = rig.stream();
    assert_eq!(status!(rig, cuEventRecord(event, second)), 400);
    ok!(rig, cuStreamWaitEvent(second, event, 0));
    assert_eq!(rig.read(block, 1, second), [4]);
    rig.assert_violations(&["different contexts"]);
}

#[test]
fn a_synchronous_peer_copy_is_in_order_with_both_contexts() {
    let rig = Rig::with(Sim::builder().gpus(2));
    let (source, from, producer) = (rig.enter(0), rig.alloc(8), rig.blocking_stream());
    rig.fill(from, 6, 8, producer);
    let (destination, to) = (rig.enter(1), rig.alloc(8));
    ok!(rig, cuMemcpyPeer(to, destination, from, source, 8));
    rig.enter(0);
    rig.fill(from, 7, 8, producer);
    assert_eq!(rig.read(to, 1, NULL_STREAM), [6]);
    rig.assert_clean();
}

#[test]
fn a_free_under_pending_work_waits_for_it_and_is_still_a_violation() {
    let rig = Rig::new();
    let (stream, busy, idle) = (rig.stream(), rig.alloc(8), rig.alloc(8));
    rig.fill(busy, 1, 8, stream);
    ok!(rig, cuMemFree_v2(idle));
    assert_eq!(status!(rig, cuStreamQuery(stream)), 600);
    ok!(rig, cuMemFree_v2(busy));
    ok!(rig, cuStreamQuery(stream));
    rig.assert_violations(&["pending work"]);
}
