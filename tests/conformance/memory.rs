//! The pool's promises, on memory that holds data.

use accel_device::{Allocation, Pool};
use fixtures::rig::Rig;
use fixtures::{GIB, KIB, MIB, out_of_memory, samples};

/// Writes `word` where [`samples`] looks.
fn stamped(pool: &Pool, mut block: Allocation, word: u32) -> (Allocation, u32) {
    for at in [0, block.len() / 8 * 4, block.len() - 4] {
        pool.default_stream().upload(&[word], block.slice_mut(at..at + 4).unwrap()).unwrap();
    }
    (block, word)
}

fn assert_intact(pool: &Pool, blocks: &[(Allocation, u32)]) {
    for (block, word) in blocks {
        assert_eq!(samples(&pool.default_stream(), block).unwrap(), [*word; 3]);
    }
}

fn fill_up(pool: &Pool, bytes: u64) -> Vec<(Allocation, u32)> {
    (0..).map_while(|word| Some(stamped(pool, pool.alloc(bytes).ok()?, word))).collect()
}

pub fn blocks_are_aligned_and_keep_their_data(rig: &Rig) {
    let pool = rig.pool(256 * MIB);
    let mut blocks = Vec::new();
    for power in 0..=21 {
        for bytes in [4, 260, 100 * KIB, MIB + 4] {
            let block = pool.request(bytes).align(1 << power).alloc().unwrap();
            assert_eq!((block.len(), block.address() % (1 << power).max(256)), (bytes, 0));
            blocks.push(stamped(&pool, block, blocks.len() as u32));
        }
    }
    assert_intact(&pool, &blocks);
}

pub fn zero_bytes_cost_nothing(rig: &Rig) {
    let pool = rig.pool(2 * MIB);
    let mut empty = pool.alloc(0).unwrap();
    let stream = pool.default_stream();
    stream.upload::<u32>(&[], &mut empty).unwrap();
    stream.fill(&mut empty, 1u64).unwrap();
    assert_eq!(empty.host_slice::<u64>().unwrap(), [0u64; 0]);
    assert_eq!((pool.stats().reserved, pool.stats().live_blocks), (0, 0));

    let _all = pool.alloc(2 * MIB).unwrap();
    assert!(pool.alloc(0).unwrap().is_empty());
}

pub fn a_failed_request_has_figures_and_harms_nothing(rig: &Rig) {
    let pool = rig.builder().limit(64 * MIB).preallocate(true).build_on(&rig.device).unwrap();
    let blocks = [stamped(&pool, pool.alloc(40 * MIB).unwrap(), 1)];
    let before = pool.stats();
    for bytes in [24 * MIB + 1, 65 * MIB, 1 << 50, u64::MAX - 255, u64::MAX] {
        let error = out_of_memory(pool.alloc(bytes));
        assert_eq!((error.requested, error.in_use, error.reserved), (bytes, 40 * MIB, 64 * MIB));
        assert_eq!((error.limit, error.largest_free), (Some(64 * MIB), 24 * MIB));
        assert_eq!(error.device_free.is_some(), rig.device.cuda().is_some());
    }
    assert_eq!(pool.stats(), before);
    assert_intact(&pool, &blocks);
    assert_eq!(pool.alloc(24 * MIB).unwrap().len(), 24 * MIB);
}

pub fn trim_gives_back_what_no_block_touches(rig: &Rig) {
    let pool = rig.pool(64 * MIB);
    let mut blocks = fill_up(&pool, 16 * MIB);
    assert_eq!(blocks.len(), 4);
    blocks.retain(|(_, word)| word % 2 == 1);
    assert_eq!(pool.trim().unwrap(), 32 * MIB);
    assert_eq!(pool.stats().reserved, 32 * MIB);
    assert_intact(&pool, &blocks);

    blocks.clear();
    pool.trim().unwrap();
    assert_eq!((pool.stats().reserved, pool.stats().peak_reserved), (0, 64 * MIB));
    assert_eq!(fill_up(&pool, 16 * MIB).len(), 4);
}

pub fn preallocation_takes_the_limit_once(rig: &Rig) {
    let pool = rig.builder().limit(64 * MIB).preallocate(true).build_on(&rig.device).unwrap();
    assert_eq!((pool.stats().reserved, pool.stats().in_use), (64 * MIB, 0));
    let blocks = fill_up(&pool, MIB / 2);
    assert_eq!((blocks.len(), pool.stats().reserved), (128, 64 * MIB));
    assert_intact(&pool, &blocks);
}

/// With a source of regions, the pool must release the empty regions to do this.
pub fn free_memory_serves_one_large_block(rig: &Rig) {
    let pool = rig.pool(64 * MIB);
    drop(fill_up(&pool, 2 * MIB));
    assert_intact(&pool, &[stamped(&pool, pool.alloc(64 * MIB).unwrap(), 9)]);
}

pub fn fragmentation_fails_no_request(rig: &Rig) {
    const LIMIT: u64 = 4 * GIB;
    let pool = rig.pool(LIMIT);
    let mut blocks = fill_up(&pool, 64 * MIB);
    assert_eq!(blocks.len(), 64);
    blocks.retain(|(_, word)| word % 2 == 1);
    assert_eq!(pool.stats().largest_free, 64 * MIB);

    blocks.push(stamped(&pool, pool.alloc(LIMIT / 400 * 45 * 4).unwrap(), 100));
    assert_intact(&pool, &blocks);
    let stats = pool.stats();
    assert_eq!(stats.peak_reserved, LIMIT);
    assert!(stats.pages_moved > 0 && stats.pages_moved * stats.page_size < LIMIT / 2);
}

pub fn a_block_outlives_its_pool_stream_and_thread(rig: &Rig) {
    let pool = rig.pool(64 * MIB);
    let make = move || {
        let stream = pool.create_stream().unwrap();
        let mut block = pool.alloc_on(&stream, MIB).unwrap();
        stream.fill(&mut block, 5u32).unwrap();
        block
    };
    let block = std::thread::spawn(make).join().unwrap();
    assert_intact(&rig.pool(2 * MIB), &[(block, 5)]);
}
