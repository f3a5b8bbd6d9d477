//! The peak statistic, with several threads.

use std::sync::Mutex;
use std::thread;

use accel_device::{DryRun, Pool};
use fixtures::MIB;

/// The sum of each stream's own peak would be four times the true peak.
#[test]
fn the_peak_counts_only_blocks_that_were_live_together() {
    let pool = Pool::builder().build(DryRun::new()).unwrap();
    let turn = Mutex::new(());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let stream = pool.create_stream().unwrap();
                for bytes in (1..=20_000).map(|step| step * 50) {
                    let _turn = turn.lock().unwrap();
                    drop(pool.alloc_on(&stream, bytes).unwrap());
                }
            });
        }
    });
    assert_eq!((pool.stats().in_use, pool.stats().peak_in_use), (0, 1_000_000));
}

#[test]
fn no_block_is_missed_when_threads_race() {
    let pool = Pool::builder().build(DryRun::new()).unwrap();
    let blocks: Vec<_> = thread::scope(|scope| {
        let work = || {
            let stream = pool.create_stream().unwrap();
            let mut kept = Vec::new();
            for _ in 0..5_000 {
                drop(pool.alloc_on(&stream, 1).unwrap());
                kept.push(pool.alloc_on(&stream, MIB + 1).unwrap());
                let stats = pool.stats();
                assert!(stats.in_use <= stats.peak_in_use);
            }
            kept
        };
        [(); 4]
            .map(|()| scope.spawn(work))
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    let (stats, total) = (pool.stats(), blocks.len() as u64 * (MIB + 1));
    assert_eq!((stats.in_use, stats.peak_in_use, stats.live_blocks), (total, total, 20_000));
}
