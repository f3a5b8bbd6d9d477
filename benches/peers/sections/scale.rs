//! Time per operation as blocks and holes grow in number.

use anyhow::Result;
use fastrand::Rng;
use harness::report::Target::AtLeast;
use harness::report::{Column, Report, Table};
use harness::timing::{interleave, time};
use harness::workload::Op;

use crate::Bench;
use crate::contender::Allocator;
use crate::contender::Contender::{Pool, Xla};

const ROUNDS: usize = 20;
const OPS_IN_ROUND: usize = 200_000;
const HOLES: usize = 100_000;
/// How many of the holes are taken at a time.
const BATCH: usize = 10_000;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let contenders = bench.roster.present(&[Pool, Xla]);
    let mut allocators = bench.roster.open_all(&contenders)?;

    let mut blocks = Table::new("Live blocks", &contenders);
    for live in [1_000, 10_000, 100_000, 1_000_000] {
        blocks.push(live, churn(&mut allocators, live)?);
    }
    // Allocators may treat small blocks specially, so one size is small and the other large.
    let mut holes = Table::new("Size of a hole", &contenders);
    for bytes in [4 << 10, 256 << 10] {
        holes.push(accel_device::ByteSize(bytes), equal_holes(&mut allocators, bytes)?);
    }

    for (mut table, name, target) in
        [(blocks, "Many live blocks", 2.), (holes, "100,000 equal holes", 1.5)]
    {
        let speedup = table.ratio(Xla, Pool);
        let worst = speedup.as_ref().map(Column::min);
        report.check(format!("{name}, speed over XLA at the worst size"), AtLeast(target), worst);
        table.add_column("Speed over XLA", speedup.as_ref());
        table.print(&format!("{name}, in ns per operation"), 1);
    }
    Ok(())
}

/// Replaces random blocks with others of 256 bytes to 64 KiB.
fn churn(allocators: &mut [Box<dyn Allocator + '_>], live: usize) -> Result<Vec<f64>> {
    let alloc = |rng: &mut Rng, slot| Op::alloc(slot, rng.u64(256..=64 << 10));
    let replace = |rng: &mut Rng| {
        let slot = rng.usize(..live);
        [Op::free(slot), alloc(rng, slot)]
    };
    // Replacing as many blocks as are live brings the holes near their steady state.
    let mut rng = Rng::with_seed(1);
    let mut setup: Vec<Op> = (0..live).map(|slot| alloc(&mut rng, slot)).collect();
    setup.extend((0..live).flat_map(|_| replace(&mut rng)));
    measure(allocators, live, &setup, |rng| replace(rng).into())
}

/// Fills a batch of holes that cannot merge, and frees them again in random order.
fn equal_holes(allocators: &mut [Box<dyn Allocator + '_>], bytes: u64) -> Result<Vec<f64>> {
    let slots = 2 * HOLES + 1;
    let hole = |index: usize| 2 * index + 1;
    let fill = (0..slots).map(|slot| Op::alloc(slot, bytes));
    let setup: Vec<Op> = fill.chain((0..HOLES).map(hole).map(Op::free)).collect();
    measure(allocators, slots, &setup, |rng| {
        let mut frees: Vec<Op> = (0..BATCH).map(hole).map(Op::free).collect();
        rng.shuffle(&mut frees);
        (0..BATCH).map(|index| Op::alloc(hole(index), bytes)).chain(frees).collect()
    })
}

/// Nanoseconds per operation for each allocator. Every round has new operations, made by repeating
/// `step`, and they are the same for all.
fn measure(
    allocators: &mut [Box<dyn Allocator + '_>],
    slots: usize,
    setup: &[Op],
    step: impl Fn(&mut Rng) -> Vec<Op>,
) -> Result<Vec<f64>> {
    allocators.iter_mut().try_for_each(|allocator| allocator.reset())?;
    let mut players: Vec<_> =
        allocators.iter().map(|allocator| (allocator.player(slots), Rng::with_seed(2))).collect();
    players.iter_mut().try_for_each(|(player, _)| player.play(setup))?;

    let samples = interleave(&mut players, ROUNDS, |(player, rng)| {
        let mut ops = Vec::with_capacity(OPS_IN_ROUND);
        while ops.len() < OPS_IN_ROUND {
            ops.extend(step(rng));
        }
        assert_eq!(ops.len(), OPS_IN_ROUND, "a round is a whole number of steps");
        time(|| player.play(&ops))
    })?;
    Ok(samples.iter().map(|it| it.first_decile() * 1e9 / OPS_IN_ROUND as f64).collect())
}
