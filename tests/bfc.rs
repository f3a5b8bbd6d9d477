//! The BFC core against a list of holes.

use accel_device::{Bfc, Block};
use proptest::prelude::*;

const REGION: u64 = 4 << 20;
const REGIONS: u64 = 3;

#[derive(Clone, Debug)]
enum Op {
    Alloc { bytes: u64, align: u64 },
    Free(prop::sample::Index),
}

fn op() -> impl Strategy<Value = Op> {
    let bytes = prop_oneof![1..2_000u64, 30_000..36_000u64, Just(65_536), 1..1_000_000u64];
    let align = prop_oneof![4 => Just(256), 1 => (0..18u32).prop_map(|power| 1u64 << power)];
    prop_oneof![
        3 => (bytes, align).prop_map(|(bytes, align)| Op::Alloc { bytes, align }),
        2 => any::<prop::sample::Index>().prop_map(Op::Free),
    ]
}

/// The holes between `live` blocks, as offset and size.
fn holes(live: &[(Block, u64)]) -> Vec<(u64, u64)> {
    let mut taken: Vec<_> = live.iter().map(|(block, size)| (block.offset(), *size)).collect();
    taken.extend((1..=REGIONS).map(|region| (region * REGION, 0)));
    taken.sort_unstable();
    let (mut holes, mut at) = (Vec::new(), 0);
    for (offset, size) in taken {
        assert!(offset >= at, "a block overlaps another, or crosses into the next region");
        holes.extend((offset > at).then_some((at, offset - at)));
        at = offset + size;
    }
    holes
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn takes_the_smallest_hole_and_the_top_last(ops in prop::collection::vec(op(), 1..400)) {
        let mut bfc = Bfc::new();
        for region in [1, 2, 0] {
            bfc.add_region(region * REGION..(region + 1) * REGION).unwrap();
        }
        let mut live = Vec::new();
        for op in ops {
            let before = holes(&live);
            prop_assert_eq!(bfc.largest_free(), before.iter().map(|hole| hole.1).max().unwrap_or(0));
            match op {
                Op::Alloc { bytes, align } => {
                    let size = bytes.next_multiple_of(256);
                    let block = if align == 256 { bfc.alloc(bytes) } else { bfc.alloc_aligned(bytes, align) };
                    let sure = size + align.saturating_sub(256);
                    let rank = |&(offset, room): &(u64, u64)| (offset + room == REGIONS * REGION, room);
                    let best = before.iter().filter(|hole| hole.1 >= sure).min_by_key(|hole| rank(hole));
                    let Some(block) = block else {
                        prop_assert_eq!(best, None);
                        continue;
                    };
                    prop_assert_eq!(block.offset() % align.max(256), 0);
                    if align <= 256 {
                        let used = before.iter().find(|hole| hole.0 == block.offset());
                        prop_assert_eq!(used.map(rank), best.map(rank));
                        prop_assert!(used.unwrap().1 < 32 << 10 || used == best, "not the lowest of equals");
                    }
                    live.push((block, size));
                }
                Op::Free(index) if !live.is_empty() => {
                    bfc.free(live.swap_remove(index.index(live.len())).0).unwrap();
                }
                Op::Free(_) => {}
            }
        }
        holes(&live);
        live.into_iter().for_each(|(block, _)| bfc.free(block).unwrap());
        prop_assert!((0..REGIONS).all(|_| bfc.alloc(REGION).is_some()));
    }
}

fn one_region() -> Bfc {
    let mut bfc = Bfc::new();
    bfc.add_region(0..REGION).unwrap();
    bfc
}

#[test]
fn rejects_another_instances_block_and_hands_it_back() {
    let (mut ours, mut theirs) = (one_region(), one_region());
    let (_kept, block) = (ours.alloc(256).unwrap(), theirs.alloc(256).unwrap());
    let block = ours.free(block).unwrap_err().into_block();
    assert_eq!(ours.largest_free(), REGION - 256);
    theirs.free(block).unwrap();
    assert_eq!(theirs.largest_free(), REGION);
}

#[test]
fn rejects_a_stale_block() {
    let mut bfc = one_region();
    let stale = bfc.alloc(256).unwrap();
    bfc.clear();
    bfc.add_region(0..REGION).unwrap();
    let _successor = bfc.alloc(256).unwrap();
    assert!(bfc.free(stale).is_err());
    assert_eq!(bfc.largest_free(), REGION - 256);
}

#[test]
fn handles_sizes_at_both_extremes() {
    let mut bfc = Bfc::new();
    let empty = bfc.alloc(0).unwrap();
    bfc.free(empty).unwrap();
    bfc.add_region(1..u64::MAX).unwrap();
    assert!(bfc.alloc(u64::MAX).is_none());
    assert!(bfc.alloc_aligned(u64::MAX - 511, 1 << 63).is_none());
    assert_eq!(bfc.alloc(u64::MAX - 511).unwrap().offset(), 256);
}

#[test]
fn refuses_regions_that_overlap_or_are_empty() {
    let mut bfc = one_region();
    let error = bfc.add_region(4096..2 * REGION).unwrap_err().to_string();
    assert_eq!(error, "the region 4096..8388608 overlaps an earlier one");
    assert!(bfc.add_region(REGION + 1..REGION + 300).is_err());
    assert!(bfc.add_region(u64::MAX - 1..u64::MAX).is_err());
}
