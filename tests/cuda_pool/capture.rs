//! What other streams, pools and drops may do while a graph is being captured.

use std::sync::{Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use accel_device::{Error, Stream};
use fixtures::graph::Graph;
use fixtures::rig::simulated;
use fixtures::{MIB, words};

#[test]
fn a_block_that_a_forked_stream_reads_is_not_reused_within_the_graph() {
    simulated(true, |rig, _| {
        let pool = rig.pool(16 * MIB);
        let [main, side] = [(); 2].map(|()| pool.create_stream().unwrap());
        let mut output = pool.alloc_on(&side, 4).unwrap();
        let capture = pool.begin_capture(&main).unwrap();
        let graph = Graph::capture(rig.driver(), &main, || {
            let mut scratch = pool.alloc_on(&main, 4).unwrap();
            main.fill(&mut scratch, 1u32).unwrap();
            side.wait(&main.record().unwrap()).unwrap();
            side.copy(&scratch, &mut output).unwrap();
            drop(scratch);
            main.fill(&mut pool.alloc_on(&main, 4).unwrap(), 2u32).unwrap();
            main.wait(&side.record().unwrap()).unwrap();
        });
        let _memory = capture.finish();
        // SAFETY: `_memory` and `output` hold all that the graph refers to.
        unsafe { graph.launch(&side) };
        assert_eq!(words(&side, &output), [1]);
    });
}

#[test]
fn what_would_wait_for_a_capturing_stream_is_refused() {
    simulated(true, |rig, _| {
        let (pool, own) = (rig.pool(16 * MIB), rig.pool(16 * MIB));
        let (stream, bystander) = (pool.create_stream().unwrap(), own.create_stream().unwrap());
        let (weights, mut copy) =
            (pool.alloc_on(&stream, 4).unwrap(), own.alloc_on(&bystander, 4).unwrap());
        let _capture = pool.begin_capture(&stream).unwrap();
        Graph::capture(rig.driver(), &stream, || {
            let attempts = [
                bystander.copy(&weights, &mut copy),
                stream.synchronize(),
                own.begin_capture(&bystander).map(drop),
            ];
            assert!(attempts.iter().all(|it| matches!(it, Err(Error::Capturing))), "{attempts:?}");
        });
    });
}

#[test]
fn an_undeclared_capture_of_a_shared_stream_records_no_work() {
    simulated(true, |rig, _| {
        let pool = rig.pool(16 * MIB);
        let stream = Stream::per_thread(&pool).unwrap();
        let (mut own, other) = (pool.alloc_on(&stream, 4).unwrap(), pool.alloc(4).unwrap());
        Graph::capture(rig.driver(), &stream, || {
            let attempts = [stream.fill(&mut own, 1u32), stream.copy(&other, &mut own)];
            assert!(attempts.iter().all(|it| matches!(it, Err(Error::Capturing))), "{attempts:?}");
        });
    });
}

#[test]
fn an_undeclared_capture_of_the_pools_own_stream_records_work_on_older_blocks() {
    simulated(true, |rig, _| {
        let stream = rig.pool(16 * MIB).create_stream().unwrap();
        let mut block = stream.pool().alloc_on(&stream, 4).unwrap();
        let graph =
            Graph::capture(rig.driver(), &stream, || stream.fill(&mut block, 5u32).unwrap());
        // SAFETY: the block outlives the launch.
        unsafe { graph.launch(&stream) };
        assert_eq!(words(&stream, &block), [5]);
    });
}

#[test]
fn it_may_be_declared_on_another_thread() {
    simulated(true, |rig, _| {
        let pool = rig.pool(16 * MIB);
        let stream = pool.create_stream().unwrap();
        let mut block = pool.alloc_on(&stream, 4).unwrap();
        let declare = || pool.begin_capture(&stream).unwrap();
        let _capture = thread::scope(|scope| scope.spawn(declare).join().unwrap());
        stream.fill(&mut block, 4u32).unwrap();
        let graph =
            Graph::capture(rig.driver(), &stream, || stream.fill(&mut block, 5u32).unwrap());
        // SAFETY: the block outlives the launch.
        unsafe { graph.launch(&stream) };
        stream.synchronize().unwrap();
        assert_eq!(words(&stream, &block), [5]);
    });
}

#[test]
fn another_threads_work_on_the_declared_stream_is_waited_for_by_the_blocks_own() {
    simulated(true, |rig, _| {
        let pool = rig.pool(16 * MIB);
        let [stream, own] = [(); 2].map(|()| pool.create_stream().unwrap());
        let mut block = pool.alloc_on(&own, 4).unwrap();
        let _capture = pool.begin_capture(&stream).unwrap();
        let warm_up = || {
            stream.fill(&mut block, 5u32).unwrap();
            assert_eq!(words(&own, &block), [5]);
        };
        thread::scope(|scope| _ = scope.spawn(warm_up));
    });
}

#[test]
fn a_block_that_it_kept_from_being_fenced_holds_up_no_other() {
    simulated(true, |rig, _| {
        let (stream, pinned) = (rig.pool(16 * MIB).create_stream().unwrap(), rig.pinned(256 * MIB));
        let use_one = |bytes| pinned.alloc(bytes).unwrap().used_on(&stream).unwrap();
        let capture = stream.pool().begin_capture(&stream).unwrap();
        thread::scope(|scope| _ = scope.spawn(|| use_one(256)));
        drop(capture);
        for _ in 0..100 {
            use_one(MIB);
            stream.synchronize().unwrap();
        }
        assert!(pinned.stats().peak_reserved <= 8 * MIB, "{:?}", pinned.stats());
        pinned.trim().unwrap();
        assert_eq!(pinned.stats().reserved, 0);
    });
}

#[test]
fn a_drop_does_not_wait_behind_a_fence_that_it_moved_to_the_host() {
    simulated(true, |rig, sim| {
        let (pool, kernels) = (rig.pool(16 * MIB), rig.kernels().unwrap());
        let ((started, is_running), (dropped, was_dropped)) = (mpsc::channel(), mpsc::channel());
        let was_dropped = Mutex::new(was_dropped);
        // The kernel runs until the drop has returned.
        sim.kernel("stall", &[8], move |_| {
            started.send(true).unwrap();
            let in_time = was_dropped.lock().unwrap().recv_timeout(Duration::from_secs(60));
            started.send(in_time.is_ok()).unwrap();
            Ok(())
        });
        let [home, side] = [(); 2].map(|()| pool.create_stream().unwrap());
        let (unrelated, big) = (pool.alloc(256).unwrap(), pool.alloc_on(&home, 10 * MIB).unwrap());
        unrelated.used_on(&Stream::opaque(&pool).unwrap()).unwrap();

        let other = rig.pool(2 * MIB);
        let _capture = other.begin_capture(&other.default_stream()).unwrap();
        kernels.stall(&side, Duration::ZERO).unwrap();
        big.used_on(&side).unwrap();
        drop(big);
        thread::scope(|scope| {
            scope.spawn(|| drop(pool.alloc_on(&home, 10 * MIB)));
            is_running.recv().unwrap();
            drop(unrelated);
            _ = dropped.send(());
        });
        assert!(is_running.recv().unwrap(), "the drop waited for the kernel");
    });
}

#[test]
fn other_threads_go_on_with_streams_outside_it() {
    simulated(true, |rig, _| {
        let pool = rig.pool(16 * MIB);
        let [stream, one, two] = [(); 3].map(|()| pool.create_stream().unwrap());
        let (mut from, mut to) = (pool.alloc_on(&one, 4).unwrap(), pool.alloc(4).unwrap());
        let work = || {
            one.fill(&mut from, 5u32).unwrap();
            two.copy(&from, &mut to).unwrap();
            assert_eq!(words(&pool.default_stream(), &to), [5]);
        };
        let _capture = pool.begin_capture(&stream).unwrap();
        Graph::capture(rig.driver(), &stream, || thread::scope(|scope| _ = scope.spawn(work)));
    });
}

#[test]
fn drops_from_elsewhere_neither_break_it_nor_lose_memory() {
    simulated(true, |rig, _| {
        let (pool, own, pinned) = (rig.pool(16 * MIB), rig.pool(2 * MIB), rig.pinned(2 * MIB));
        let stream = pool.create_stream().unwrap();
        let staging = pinned.alloc(2 * MIB).unwrap();
        staging.used_on(&stream).unwrap();
        let earlier = own.begin_capture(&own.default_stream()).unwrap();
        drop(own.alloc(2 * MIB).unwrap());
        let earlier = earlier.finish();

        let capture = pool.begin_capture(&stream).unwrap();
        Graph::capture(rig.driver(), &stream, || drop((staging, earlier)));
        drop(capture);
        assert!(own.alloc(2 * MIB).is_ok() && pinned.alloc(2 * MIB).is_ok());
    });
}

#[test]
fn a_pool_that_is_dropped_in_it_closes_when_it_ends() {
    simulated(true, |rig, sim| {
        let (stream, own) = (rig.pool(16 * MIB).create_stream().unwrap(), rig.pool(16 * MIB));
        drop(own.alloc(16 * MIB).unwrap());
        let earlier = own.begin_capture(&own.default_stream()).unwrap().finish();

        let capture = stream.pool().begin_capture(&stream).unwrap();
        Graph::capture(rig.driver(), &stream, || drop((earlier, own)));
        assert_eq!(sim.used_memory(0), 16 * MIB);
        let _memory = capture.finish();
        assert_eq!(sim.used_memory(0), 0);
    });
}

#[test]
fn another_pool_grows_when_it_cannot_fence_a_dropped_stream() {
    simulated(true, |rig, _| {
        let (stream, own) = (rig.pool(16 * MIB).create_stream().unwrap(), rig.pool(16 * MIB));
        let elsewhere = || drop(own.alloc_on(&Stream::per_thread(&own).unwrap(), 4).unwrap());
        thread::scope(|scope| _ = scope.spawn(elsewhere));
        let _capture = stream.pool().begin_capture(&stream).unwrap();
        Graph::capture(rig.driver(), &stream, || drop(own.alloc(4 * MIB).unwrap()));
    });
}

#[test]
fn of_two_pools_that_begin_at_once_one_is_refused() {
    simulated(true, |rig, _| {
        let (pools, gate) = ([rig.pool(2 * MIB), rig.pool(2 * MIB)], Barrier::new(2));
        for _ in 0..300 {
            let captures = thread::scope(|scope| {
                let begin = |index: usize| {
                    let (pool, gate) = (&pools[index], &gate);
                    scope.spawn(move || (gate.wait(), pool.begin_capture(&pool.default_stream())).1)
                };
                [0, 1].map(begin).map(|thread| thread.join().unwrap())
            });
            assert_eq!(captures.iter().flatten().count(), 1);
        }
    });
}

#[test]
fn a_module_that_is_dropped_in_it_stays_loaded() {
    let sim = accel_device::sim::Sim::new();
    let rig = fixtures::rig::Rig::on(&sim, true);
    let (stream, kernels) = (rig.pool(16 * MIB).create_stream().unwrap(), rig.kernels());
    let _capture = stream.pool().begin_capture(&stream).unwrap();
    Graph::capture(rig.driver(), &stream, || drop(kernels));
    assert_eq!((sim.calls_to("cuModuleUnload"), sim.violations()), (0, vec![]));
}

#[test]
fn a_released_graphs_blocks_do_not_wait_behind_other_pending_frees() {
    simulated(true, |rig, _| {
        let pool = rig.pool(256 * MIB);
        let (large, small) = (pool.alloc(32 * MIB).unwrap(), pool.alloc(256).unwrap());
        let capture = pool.begin_capture(&pool.create_stream().unwrap()).unwrap();
        drop(large);
        let memory = capture.finish();
        small.used_on(&Stream::opaque(&pool).unwrap()).unwrap();
        drop((small, memory));
        let _again = pool.alloc(32 * MIB).unwrap();
        assert_eq!(pool.stats().reserved, 34 * MIB);
    });
}

#[test]
fn a_graphs_pinned_block_is_reused_only_after_a_wait_for_the_gpu_that_used_it() {
    simulated(true, |rig, sim| {
        let (stream, pinned) = (rig.pool(16 * MIB).create_stream().unwrap(), rig.pinned(32 * MIB));
        let block = pinned.alloc(32 * MIB).unwrap();
        block.used_on(&stream).unwrap();
        let capture = pinned.begin_capture(&pinned.default_stream()).unwrap();
        drop(block);
        let memory = capture.finish();
        let waits = sim.calls_to("cuCtxSynchronize");
        drop(memory);
        let _again = pinned.alloc(32 * MIB).unwrap();
        assert_eq!(sim.calls_to("cuCtxSynchronize"), waits + 1);
    });
}
