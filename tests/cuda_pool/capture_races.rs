//! One thread captures graph after graph, while another repeats a call that could break one.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{ptr, thread};

use accel_device::sim::Sim;
use accel_device::{Error, Pool, Result, Stream};
use fixtures::graph::Graph;
use fixtures::rig::Rig;
use fixtures::{GIB, MIB};

const CAPTURES: usize = 1500;

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Repeats `meanwhile` during captures, which must all succeed. `meanwhile` may fail with
/// [`Error::Capturing`]. The stream `forked` joins each capture.
fn captures_survive(
    rig: &Rig,
    stream: &Stream,
    forked: Option<&Stream>,
    mut meanwhile: impl FnMut() -> Result<()> + Send,
) {
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        scope.spawn(|| {
            while !stop.load(Relaxed) {
                let outcome = meanwhile();
                assert!(matches!(outcome, Ok(()) | Err(Error::Capturing)), "{outcome:?}");
            }
        });
        for _ in 0..CAPTURES {
            let scope = stream.pool().begin_capture(stream).unwrap();
            Graph::capture(rig.driver(), stream, || {
                forked.inspect(|side| side.wait(&stream.record().unwrap()).unwrap());
                thread::sleep(Duration::from_micros(20));
            });
            drop(scope);
            thread::yield_now();
        }
    });
}

fn with_pool(test: impl FnOnce(&Rig, &Pool)) {
    let sim = Sim::new();
    let rig = Rig::on(&sim, true);
    test(&rig, &rig.pool(GIB));
    // If a stream joins a capture between two driver calls, the pool learns that from a failed
    // query. The simulator reports the query, but it is harmless.
    let mut violations = sim.violations();
    violations.retain(|line| !line.contains("cuEventQuery: the event was recorded in a capture"));
    assert_eq!(violations, [""; 0]);
}

#[test]
fn drops_of_blocks_that_it_used() {
    with_pool(|rig, pool| {
        let (stream, pinned) = (pool.create_stream().unwrap(), rig.pinned(GIB));
        captures_survive(rig, &stream, None, || {
            pool.alloc(256)?.used_on(&stream)?;
            pinned.alloc(256)?.used_on(&stream)
        });
    });
}

#[test]
fn copies_of_its_blocks() {
    with_pool(|rig, pool| {
        let [stream, other] = [(); 2].map(|()| pool.create_stream().unwrap());
        let (weights, mut copy) =
            (pool.alloc_on(&stream, 256).unwrap(), pool.alloc_on(&other, 256).unwrap());
        captures_survive(rig, &stream, None, || other.copy(&weights, &mut copy));
    });
}

#[test]
fn waits_for_it() {
    with_pool(|rig, pool| {
        let stream = pool.create_stream().unwrap();
        let block = pool.alloc(4).unwrap();
        captures_survive(rig, &stream, None, || {
            stream.synchronize().and(stream.download(&block, &mut [0u32]))
        });
    });
}

#[test]
fn copies_and_drops_on_a_stream_that_joins_it() {
    with_pool(|rig, pool| {
        let [stream, side, other] = [(); 3].map(|()| pool.create_stream().unwrap());
        let (weights, mut copy) =
            (pool.alloc_on(&side, 256).unwrap(), pool.alloc_on(&other, 256).unwrap());
        let pinned = rig.pinned(GIB);
        captures_survive(rig, &stream, Some(&side), || {
            pinned.alloc(256)?.used_on(&side)?;
            other.copy(&weights, &mut copy)
        });
    });
}

#[test]
fn downloads_on_a_stream_that_joins_it() {
    with_pool(|rig, pool| {
        let [stream, side] = [(); 2].map(|()| pool.create_stream().unwrap());
        let block = pool.alloc_on(&side, 4).unwrap();
        captures_survive(rig, &stream, Some(&side), || side.download(&block, &mut [0u32]));
    });
}

#[test]
fn the_legacy_stream_beside_a_blocking_streams_capture() {
    with_pool(|rig, pool| {
        let (cuda, mut raw) = (rig.driver(), ptr::null_mut());
        // SAFETY: the context is the pool's, and the stream is never destroyed.
        let borrowed = unsafe {
            cuda.cuCtxPushCurrent_v2(pool.raw_context().unwrap().cast()).unwrap();
            cuda.cuStreamCreate(&mut raw, 0).unwrap();
            Stream::from_raw(pool, raw.cast(), ()).unwrap()
        };
        let own = rig.pool(GIB);
        let (legacy, other) = (own.default_stream(), own.create_stream().unwrap());
        let mut block = own.alloc(256).unwrap();
        for stream in [Stream::per_thread(pool).unwrap(), borrowed] {
            captures_survive(rig, &stream, None, || {
                let filled = legacy.fill(&mut block, 1u8).and(other.fill(&mut block, 2u8));
                filled.and(legacy.record().map(drop))
            });
        }
    });
}

#[test]
fn another_pool_that_borrows_its_stream_and_is_at_its_limit() {
    with_pool(|rig, pool| {
        let (stream, own) = (pool.create_stream().unwrap(), rig.pool(2 * MIB));
        // SAFETY: `stream` was declared first, so it outlives `own`.
        let borrowed = unsafe { Stream::from_raw(&own, stream.as_raw().unwrap(), ()) }.unwrap();
        captures_survive(rig, &stream, None, || {
            drop(own.alloc_on(&borrowed, 2 * MIB)?);
            own.alloc(2 * MIB).and(own.trim()).map(drop)
        });
        drop((borrowed, own));
    });
}
