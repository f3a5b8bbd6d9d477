//! A pool with no limit, on a device that runs out.

use accel_device::{Error, Pool};
use fixtures::out_of_memory;
use fixtures::rig::Rig;

use crate::patterns::Patterns;

pub fn run(rig: &Rig) {
    let (pool, patterns) =
        (Pool::builder().build_on(&rig.device).unwrap(), Patterns::load(&rig.device));
    let mut lane = patterns.lane(&pool);
    // The driver may load a kernel at its first launch, which needs memory.
    lane.inspect(&lane.stamp(pool.alloc(4).unwrap(), 0));
    let (page, mut blocks) = (pool.stats().page_size, Vec::new());

    let [_, full] = [4 * page, page].map(|bytes| {
        loop {
            match pool.alloc_on(&lane.stream, bytes) {
                Ok(block) => blocks.push(lane.stamp(block, blocks.len() as u32)),
                Err(Error::OutOfMemory(figures)) => break figures,
                Err(error) => panic!("a full device gave another error: {error}"),
            }
        }
    });
    println!("{full}");
    let total = rig.device.memory_bytes().unwrap();
    assert!(full.limit.is_none_or(|limit| full.reserved + page <= limit), "the limit came first");
    assert!(full.device_free.unwrap() < total / 50 + page, "the device is not full");
    assert_eq!((full.requested, full.in_use), (page, pool.stats().in_use));

    // No hole is then larger than two blocks, and the device has nothing left to give.
    blocks.sort_by_key(|stamped| stamped.block.address());
    let mut blocks: Vec<_> = blocks.into_iter().step_by(2).collect();
    let (freed, before) = (full.in_use - pool.stats().in_use, pool.stats().pages_moved);
    assert!(freed / 4 * 3 > pool.stats().largest_free);
    blocks.push(lane.stamp(pool.alloc_on(&lane.stream, freed / 4 * 3).unwrap(), u32::MAX));
    let moved = pool.stats().pages_moved - before;
    println!("{moved} pages moved");
    assert!(moved > 0);

    out_of_memory(pool.alloc_on(&lane.stream, freed));
    blocks.iter().for_each(|stamped| lane.inspect(stamped));
    assert_eq!(lane.wrong_words(), 0);

    drop((blocks, lane));
    pool.trim().unwrap();
    assert_eq!(pool.stats().reserved, 0);
    // Another pool can have the memory, so the driver really got it back.
    let other = Pool::builder().build_on(&rig.device).unwrap();
    drop(other.alloc(full.reserved / 4 * 3).unwrap());
}
