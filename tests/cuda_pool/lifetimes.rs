//! Dropping objects in every order, on other threads, in a forked child and at exit.

use std::thread;

use accel_device::sim::Sim;
use accel_device::{Error, Pool, Stats, Stream};
use fixtures::graph::Graph;
use fixtures::rig::{Rig, simulated};
use fixtures::{MIB, child};

type Part = Box<dyn Send>;

/// A pool, a stream, a graph's memory and three kinds of block, all with work pending.
fn parts(rig: &Rig) -> Vec<Part> {
    let pool = rig.pool(16 * MIB);
    let stream = pool.create_stream().unwrap();
    let capture = pool.begin_capture(&stream).unwrap();
    let mut output = pool.alloc_on(&stream, 4096).unwrap();
    let graph = Graph::capture(rig.driver(), &stream, || {
        let mut scratch = pool.alloc_on(&stream, 4096).unwrap();
        stream.fill(&mut scratch, 1u8).unwrap();
        stream.copy(&scratch, &mut output).unwrap();
    });
    let memory = capture.finish();
    // SAFETY: `memory` holds all that the graph refers to.
    unsafe { graph.launch(&stream) };

    let (mut block, mut pinned) =
        (pool.alloc(4096).unwrap(), rig.pinned(2 * MIB).alloc(4096).unwrap());
    stream.copy(&output, &mut block).unwrap();
    stream.copy(&block, &mut pinned).unwrap();
    block.used_on(&stream).unwrap();
    vec![
        Box::new(pool),
        Box::new(stream),
        Box::new(memory),
        Box::new(output),
        Box::new(block),
        Box::new(pinned),
    ]
}

#[test]
fn every_drop_order_frees_everything() {
    simulated(true, |rig, sim| {
        for order in 0..720 {
            let (mut parts, mut digits) = (parts(rig), order);
            while !parts.is_empty() {
                let count = parts.len();
                let part = parts.remove(digits % count);
                digits /= count;
                match (order + count) % 2 {
                    0 => drop(part),
                    _ => thread::spawn(|| drop(part)).join().unwrap(),
                }
            }
            assert_eq!((sim.leaks(), sim.violations()), (vec![], vec![]), "order {order}");
        }
    });
}

#[test]
fn last_blocks_may_race_with_the_last_handle() {
    simulated(true, |rig, _| {
        for _ in 0..300 {
            let pool = rig.pool(16 * MIB);
            let blocks = [(); 3].map(|()| [(); 20].map(|()| pool.alloc(256).unwrap()));
            thread::scope(|scope| {
                blocks.into_iter().for_each(|blocks| _ = scope.spawn(|| drop(blocks)));
                drop(pool);
            });
        }
    });
}

#[test]
fn a_drop_never_waits_for_the_device() {
    simulated(true, |rig, sim| {
        let pool = rig.pool(16 * MIB);
        let (opaque, per_thread) = (Stream::opaque(&pool), Stream::per_thread(&pool));
        let blocks = [opaque.unwrap(), per_thread.unwrap()].map(|stream| {
            let blocks = [(); 3].map(|()| pool.alloc(4096).unwrap());
            blocks.iter().for_each(|block| block.used_on(&stream).unwrap());
            blocks
        });
        thread::spawn(|| drop(blocks)).join().unwrap();
        assert_eq!((sim.calls_to("cuCtxSynchronize"), pool.stats().in_use), (0, 0));
        assert_eq!(pool.trim().unwrap(), pool.stats().page_size);
    });
}

#[test]
fn a_capture_opens_over_blocks_that_wait_for_the_device() {
    simulated(true, |rig, sim| {
        let pool = rig.pool(16 * MIB);
        let stream = pool.create_stream().unwrap();
        let blocks = [Stream::opaque(&pool), Stream::per_thread(&pool)].map(|other| {
            let block = pool.alloc(4096).unwrap();
            block.used_on(&other.unwrap()).unwrap();
            block
        });
        let elsewhere = || {
            drop(blocks);
            let _capture = pool.begin_capture(&stream).unwrap();
            assert_eq!(sim.calls_to("cuCtxSynchronize"), 1);
        };
        thread::scope(|scope| _ = scope.spawn(elsewhere));
    });
}

#[test]
fn the_device_is_waited_for_only_when_that_frees_much() {
    for (limit, waits, reserved) in [(1024 * MIB, 9, 64 * MIB), (16 * MIB, 39, 16 * MIB)] {
        simulated(true, |rig, sim| {
            let pool = rig.pool(limit);
            let opaque = Stream::opaque(&pool).unwrap();
            (0..640).for_each(|_| pool.alloc(MIB).unwrap().used_on(&opaque).unwrap());
            assert_eq!(
                (sim.calls_to("cuCtxSynchronize"), pool.stats().reserved),
                (waits, reserved)
            );
        });
    }
}

#[test]
fn a_forked_child_gets_errors_and_leaves_the_driver_alone() {
    simulated(true, |rig, sim| {
        let (mut parts, pool) = (parts(rig), rig.pool(8 * MIB));
        let (stream, mut block) = (pool.create_stream().unwrap(), pool.alloc(4).unwrap());
        let (event, pinned) = (stream.record().unwrap(), rig.pinned(2 * MIB).alloc(4).unwrap());
        parts.push(Box::new((rig.kernels(), stream.record().unwrap())));

        let status = child::run(|| {
            let results = [
                pool.alloc(4).map(drop),
                pool.trim().map(drop),
                pool.create_stream().map(drop),
                pool.begin_capture(&stream).map(drop),
                pool.free_raw(256),
                pool.raw_used_on(256, &stream),
                Stream::opaque(&pool).map(drop),
                stream.fill(&mut block, 0u8),
                stream.synchronize(),
                event.synchronize(),
                pinned.host_slice::<u8>().map(drop),
                Pool::builder().build_on(&rig.device).map(drop),
            ];
            assert!(
                results.iter().all(|result| matches!(result, Err(Error::Forked))),
                "{results:?}"
            );
            assert_eq!(pool.stats(), Stats::default());
            parts.clear();
        });
        assert_eq!((status, sim.calls_after_fork()), (0, 0));
        stream.fill(&mut block, 0u8).unwrap();
    });
}

#[test]
fn drops_at_exit_stop_at_the_first_refusal() {
    let sim = Sim::new();
    let parts = parts(&Rig::on(&sim, true));
    sim.shut_down();
    let before = sim.calls();
    drop(parts);
    assert!(sim.calls() - before <= 2, "each of the two pools needs one call to find out");
    assert_eq!(sim.violations(), [""; 0]);
}
