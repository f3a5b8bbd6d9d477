//! Two threads use one block, and one of them is paused at each point of its call in turn.

#![cfg(target_os = "linux")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use fixtures::rig::simulated;
use fixtures::{MIB, words};

thread_local!(static ALLOCS_TO_PAUSE: Cell<Option<u32>> = const { Cell::new(None) });
static GO: AtomicBool = AtomicBool::new(false);

/// Pauses a thread at its nth heap allocation, which lets a test preempt it inside a call.
struct Preempting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Preempting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if ALLOCS_TO_PAUSE.replace(ALLOCS_TO_PAUSE.get().and_then(|left| left.checked_sub(1)))
            == Some(0)
        {
            GO.store(true, SeqCst);
            thread::sleep(Duration::from_millis(50));
        }
        // SAFETY: the caller's promises hold for this call too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises hold for this call too.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Preempting = Preempting;

#[test]
fn the_cpu_waits_for_both_readers_of_a_pinned_block() {
    simulated(true, |rig, _| {
        let stream = rig.pool(16 * MIB).create_stream().unwrap();
        let mut source = rig.pinned(2 * MIB).alloc(4).unwrap();
        for calls in 0..8 {
            source.host_slice_mut().unwrap().fill(1u32);
            let [mut first, mut second] =
                [(); 2].map(|()| stream.pool().alloc_on(&stream, 4).unwrap());
            GO.store(false, SeqCst);
            thread::scope(|scope| {
                scope.spawn(|| {
                    ALLOCS_TO_PAUSE.set(Some(calls));
                    stream.copy(&source, &mut first).unwrap();
                    ALLOCS_TO_PAUSE.set(None);
                    GO.store(true, SeqCst);
                });
                while !GO.load(SeqCst) {
                    thread::yield_now();
                }
                stream.copy(&source, &mut second).unwrap();
            });
            source.host_slice_mut().unwrap().fill(2u32);
            assert_eq!([words(&stream, &first), words(&stream, &second)], [[1], [1]], "at {calls}");
        }
    });
}
