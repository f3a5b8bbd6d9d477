//! Time per operation on the recorded traces, on one thread.

use anyhow::Result;
use harness::report::Target::AtLeast;
use harness::report::{Column, Report, Table};
use harness::timing::{interleave, time};

use crate::Bench;
use crate::contender::Contender::{Pool, Torch, TorchExpandable, Xla, XlaAlwaysSplit};

const ROUNDS: usize = 20;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let contenders = bench.roster.present(&[Pool, Xla, XlaAlwaysSplit, Torch, TorchExpandable]);
    let mut allocators = bench.roster.open_all(&contenders)?;
    let mut table = Table::new("Trace", contenders);
    for trace in &bench.traces.recorded {
        allocators.iter_mut().try_for_each(|allocator| allocator.reset())?;
        let mut players: Vec<_> = allocators.iter().map(|it| it.player(trace.slots)).collect();
        let samples = interleave(&mut players, ROUNDS, |player| time(|| player.play(&trace.ops)))?;
        let ops = trace.ops.len() as f64;
        table.push(&trace.name, samples.iter().map(|it| it.first_decile() * 1e9 / ops));
    }

    for (peer, target) in [(Xla, 3.5), (Torch, 15.), (TorchExpandable, 11.)] {
        let speedup = table.ratio(peer, Pool).as_ref().map(Column::geometric_mean);
        report.check(format!("Speed over {peer}"), AtLeast(target), speedup);
    }
    let over_xla = table.ratio(Xla, Pool);
    report.check("Speed over XLA, worst trace", AtLeast(2.5), over_xla.as_ref().map(Column::min));
    table.add_column("Speed over XLA", over_xla.as_ref());
    table.with_geometric_mean().print("Speed, in ns per operation", 1);
    Ok(())
}
