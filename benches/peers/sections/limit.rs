//! The smallest limit under which a trace completes, and the page moves that a tight limit costs.

use anyhow::{Result, ensure};
use harness::report::Target::{AtMost, Under};
use harness::report::{Column, Report, Table};
use harness::workload::{PUBLIC_TRACES, Workload};

use crate::Bench;
use crate::contender::Contender::{self, Pool, Torch, TorchExpandable, Xla, XlaAlwaysSplit};
use crate::contender::{Allocator, Exhausted, Ours};

/// The search steps through limits in units of peak live bytes divided by this.
const PARTS: u64 = 2000;

pub fn smallest(bench: &Bench, report: &mut Report) -> Result<()> {
    let contenders = bench.roster.present(&[Pool, Xla, XlaAlwaysSplit, Torch, TorchExpandable]);
    let mut table = Table::new("Trace", &contenders);
    let traces: Vec<_> = bench.traces.recorded.iter().chain(&bench.traces.public).collect();
    for trace in &traces {
        let ratios = contenders.iter().map(|&contender| smallest_ratio(bench, contender, trace));
        table.push(&trace.name, ratios.collect::<Result<Vec<_>>>()?);
    }

    let worst = table.column(Pool).as_ref().map(Column::max);
    let measure = format!("Smallest limit over peak live, worst of {} traces", traces.len());
    report.check(measure, AtMost(1.01), worst);
    let mean = table.ratio(Pool, TorchExpandable).as_ref().map(Column::geometric_mean);
    report.check(format!("Smallest limit over that of {TorchExpandable}"), Under(1.), mean);
    table.with_geometric_mean().print("Smallest limit, over peak live bytes", 4);
    if bench.traces.public.is_empty() {
        println!("The two traces from real GPUs are absent: {PUBLIC_TRACES} has none.\n");
    }
    Ok(())
}

fn smallest_ratio(bench: &Bench, contender: Contender, trace: &Workload) -> Result<f64> {
    let settings = accel_device::Pool::builder;
    // Success is not monotonic in the limit where the default page size doubles.
    let page_size = Ours::new(settings().limit(trace.peak_live))?.stats().page_size;
    let completes = |excess: u64| {
        let limit = trace.peak_live * (PARTS + excess) / PARTS;
        let allocator = match contender {
            Pool => Box::new(Ours::new(settings().limit(limit).page_size(page_size))?),
            peer => bench.roster.open(peer, limit)?,
        };
        match allocator.play_once(trace) {
            Err(error) if error.is::<Exhausted>() => Ok(false),
            outcome => outcome.map(|()| true),
        }
    };

    // The answer is in `low..=high`. Doubling first keeps the search near the small answers.
    let (mut low, mut high) = (0, 16);
    while !completes(high)? {
        ensure!(high < PARTS, "{contender} cannot play {} in twice its peak", trace.name);
        (low, high) = (high + 1, high * 2);
    }
    while low < high {
        let middle = low.midpoint(high);
        if completes(middle)? { high = middle } else { low = middle + 1 }
    }
    Ok(1. + high as f64 / PARTS as f64)
}

pub fn moves(bench: &Bench, report: &mut Report) -> Result<()> {
    let percents = 101..=110;
    let headers = percents.clone().map(|percent| format!("{:.2}x", percent as f64 / 100.));
    let mut table = Table::new("Trace", headers);
    let mut worst = 0f64;
    for trace in &bench.traces.recorded {
        let Some(steps) = trace.steps else { continue };
        let mut row = Vec::new();
        for percent in percents.clone() {
            let moves = warm_moves(trace, trace.peak_live * percent / 100)?;
            row.push(moves.map_or(f64::INFINITY, |moves| moves as f64 / f64::from(steps)));
        }
        worst = row.iter().copied().fold(worst, f64::max);
        table.push(&trace.name, row);
    }
    report.check("Page moves per warm training step, worst case", AtMost(2.), Some(worst));
    table.print("Page moves per training step once warm, by limit over peak live bytes", 1);
    Ok(())
}

/// The pages moved in a second pass, or `None` if memory runs out.
fn warm_moves(trace: &Workload, limit: u64) -> Result<Option<u64>> {
    let pool = Ours::new(accel_device::Pool::builder().limit(limit))?;
    let pass = || pool.play_once(trace).map(|()| pool.stats().pages_moved);
    match pass().and_then(|first| Ok(pass()? - first)) {
        Err(error) if error.is::<Exhausted>() => Ok(None),
        moves => moves.map(Some),
    }
}
