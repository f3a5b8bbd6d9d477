//! The race detector: what it reports, what it must not, and that it scales.

use std::collections::BTreeSet;

use proptest::prelude::*;

use crate::rig::*;

#[test]
fn a_race_is_described_even_if_nothing_waits_for_it() {
    let rig = Rig::new();
    let (first, second, block) = (rig.stream(), rig.stream(), rig.alloc(64));
    rig.write(block, &[1; 32], first);
    rig.fill(block + 24, 2, 40, second);
    rig.assert_violations(&[&format!(
        "race on 8 bytes at {:#x}: cuMemcpyHtoDAsync_v2 on stream {first:p} writes them and \
         cuMemsetD8Async on stream {second:p} writes them, with no order between the two",
        block + 24
    )]);
}

#[test]
fn taking_out_a_fence_makes_a_race() {
    for (ignore, expected) in [(false, &[][..]), (true, &["race"; 2][..])] {
        let rig = Rig::new();
        rig.sim.ignore_waits(ignore);
        let (first, second, block) = (rig.stream(), rig.stream(), rig.alloc(8));
        rig.fill(block, 1, 8, first);
        rig.fence(first, second);
        rig.fill(block, 2, 8, second);
        ok!(rig, cuStreamSynchronize(second));
        rig.fill(block, 3, 8, first);
        rig.assert_violations(expected);
    }
}

#[test]
fn pinned_memory_and_aliased_mappings_are_watched() {
    let rig = Rig::new();
    let (handle, pinned) = (rig.create(PAGE), rig.pinned(8));
    for _ in 0..2 {
        let alias = rig.reserve(PAGE);
        rig.map(alias, PAGE, handle);
        rig.fill(alias, 0, 8, rig.stream());
        ok!(rig, cuMemcpyDtoHAsync_v2(pinned, rig.alloc(8), 8, rig.stream()));
    }
    rig.assert_violations(&["cuMemsetD8Async", "cuMemcpyDtoHAsync_v2"]);
}

#[test]
fn memory_must_not_go_under_pending_work() {
    let rig = Rig::new();
    let (stream, pages, block, pinned) = (rig.stream(), rig.mapped(2), rig.alloc(8), rig.pinned(8));
    rig.fill(pages, 0, 8, stream);
    ok!(rig, cuMemcpyDtoHAsync_v2(pinned, block, 8, stream));
    ok!(rig, cuMemUnmap(pages + PAGE as u64, PAGE));
    rig.assert_clean();
    ok!(rig, cuMemUnmap(pages, PAGE));
    ok!(rig, cuMemFree_v2(block));
    ok!(rig, cuMemcpyDtoHAsync_v2(pinned, rig.alloc(8), 8, stream));
    ok!(rig, cuMemFreeHost(pinned));
    rig.assert_violations(&["has pending work"; 3]);
}

#[test]
fn ten_thousand_streams_hand_one_block_down_a_chain() {
    let rig = Rig::new();
    let (block, mut last) = (rig.alloc(8), rig.stream());
    for value in 0..10_000u32 {
        let next = rig.stream();
        rig.fence(last, next);
        rig.write(block, &value.to_le_bytes(), next);
        ok!(rig, cuStreamDestroy_v2(last));
        last = next;
    }
    assert_eq!(rig.read(block, 4, last), 9_999u32.to_le_bytes());
    rig.assert_clean();
}

#[test]
fn ten_thousand_live_streams_meet_in_the_legacy_stream() {
    let rig = Rig::new();
    let (shared, slots) = (rig.alloc(8), rig.alloc(80_000));
    let streams = (0..10_000).map(|_| rig.blocking_stream()).collect::<Vec<_>>();
    for round in 1..=3 {
        rig.fill(shared, round, 8, NULL_STREAM);
        for (slot, &stream) in (slots..).step_by(8).zip(&streams) {
            ok!(rig, cuMemcpyDtoDAsync_v2(slot, shared, 8, stream));
        }
    }
    assert_eq!(rig.read(slots, 80_000, NULL_STREAM), [3; 80_000]);
    rig.assert_clean();
}

#[test]
fn a_long_run_over_sixty_gibibytes_still_finds_an_old_race() {
    let rig = Rig::new();
    let (base, stream, idle) = (rig.mapped(30 << 10), rig.stream(), rig.stream());
    rig.fill(base, 0, 8, idle);
    rig.fill(base, 0, 60 << 30, stream);
    for step in 1..150_000u64 {
        let address = base + step * 400_000;
        rig.write(address, &step.to_le_bytes(), stream);
        assert_eq!(rig.read(address, 8, stream), step.to_le_bytes());
    }
    rig.assert_violations(&["race on 8 bytes"]);
}

#[derive(Clone, Debug)]
enum Step {
    Access { stream: usize, start: u64, len: u64, write: bool },
    Fence { first: usize, then: usize },
    Synchronize { stream: usize },
    Inspect,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let stream = || 0..4usize;
    let step = prop_oneof![
        4 => (stream(), 0..12u64, 1..5u64, any::<bool>())
            .prop_map(|(stream, start, len, write)| Step::Access { stream, start, len, write }),
        10 => (stream(), stream()).prop_map(|(first, then)| Step::Fence { first, then }),
        2 => stream().prop_map(|stream| Step::Synchronize { stream }),
        1 => Just(Step::Inspect),
    ];
    prop::collection::vec(step, 1..40)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, failure_persistence: None, ..Default::default() })]

    /// The model keeps the set of accesses that precede each stream, and compares all pairs.
    #[test]
    fn races_are_those_of_a_naive_model(steps in steps()) {
        let rig = Rig::new();
        let (block, streams) = (rig.alloc(16), [(); 4].map(|()| rig.stream()));
        let mut precede: [BTreeSet<usize>; 4] = Default::default();
        let mut accesses = Vec::<(u64, u64, bool)>::new();
        let mut racy = false;
        for step in steps {
            match step {
                Step::Access { stream, start, len, write } => {
                    racy |= accesses.iter().enumerate().any(|(id, &(from, to, wrote))| {
                        let conflict = (write || wrote) && from < start + len && start < to;
                        conflict && !precede[stream].contains(&id)
                    });
                    precede[stream].insert(accesses.len());
                    accesses.push((start, start + len, write));
                    let (address, len, stream) = (block + start, len as usize, streams[stream]);
                    if write {
                        rig.fill(address, 0, len, stream);
                    } else {
                        ok!(rig, cuMemcpyDtoDAsync_v2(rig.alloc(8), address, len, stream));
                    }
                }
                Step::Fence { first, then } => {
                    rig.fence(streams[first], streams[then]);
                    precede[then].extend(precede[first].clone());
                }
                Step::Synchronize { stream } => {
                    ok!(rig, cuStreamSynchronize(streams[stream]));
                    let finished = precede[stream].clone();
                    precede.iter_mut().for_each(|set| set.extend(&finished));
                }
                Step::Inspect => prop_assert_eq!(rig.sim.violations().is_empty(), !racy),
            }
        }
        prop_assert_eq!(rig.sim.violations().is_empty(), !racy);
    }
}
