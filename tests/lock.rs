//! The arenas' lock, under every interleaving that loom can find.

#![cfg(target_os = "linux")]

#[path = "../src/memory/pool/arena/lock/protocol.rs"]
mod protocol;

use loom::cell::UnsafeCell;
use loom::hint::spin_loop;
use loom::sync::Arc;
use loom::sync::atomic::AtomicBool;

/// One, so that the model reaches the sleep too.
const SPINS: u32 = 1;

fn sleep(_: std::time::Duration) {
    loom::thread::yield_now();
}

/// Loom panics if two accesses to the count are not ordered.
fn count_under(lock: fn(&AtomicBool)) {
    loom::model(move || {
        let shared = Arc::new((AtomicBool::new(false), UnsafeCell::new(0)));
        let add_twice = move |(flag, count): &(AtomicBool, UnsafeCell<u32>)| {
            for _ in 0..2 {
                lock(flag);
                // SAFETY: the flag is held, which is the very thing that loom verifies.
                count.with_mut(|count| unsafe { *count += 1 });
                protocol::release(flag);
            }
        };
        let theirs = Arc::clone(&shared);
        let other = loom::thread::spawn(move || add_twice(&theirs));
        add_twice(&shared);
        other.join().unwrap();
        // SAFETY: the other thread has ended.
        assert_eq!(shared.1.with(|count| unsafe { *count }), 4);
    });
}

#[test]
fn holders_exclude_each_other_and_see_earlier_writes() {
    count_under(protocol::acquire);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn the_model_catches_a_lock_that_does_not_wait() {
    count_under(|flag| _ = protocol::try_acquire(flag));
}
