//! What each allocator takes from a device that has room to spare.

use anyhow::Result;
use harness::report::Target::{AtMost, Under};
use harness::report::{Column, Report, Table};

use crate::Bench;
use crate::contender::Contender::{Pool, Torch, TorchExpandable, XlaGrowing};
use crate::contender::ROOMY;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let contenders = bench.roster.present(&[Pool, XlaGrowing, Torch, TorchExpandable]);
    let [mut reserved, mut handles, mut more] = [(); 3].map(|()| Table::new("Trace", &contenders));
    for trace in &bench.traces.recorded {
        let mut passes = Vec::new();
        for &contender in &contenders {
            let allocator = bench.roster.open(contender, ROOMY)?;
            let pass = || allocator.play_once(trace).map(|()| allocator.usage());
            passes.push((pass()?, pass()?));
        }
        let (name, peak_live) = (&trace.name, trace.peak_live as f64);
        reserved.push(name, passes.iter().map(|(first, _)| first.peak_reserved as f64 / peak_live));
        handles.push(name, passes.iter().map(|(first, _)| first.handles as f64));
        let growth = passes.iter().map(|(first, both)| both.handles as f64 / first.handles as f64);
        more.push(name, growth.map(|growth| (growth - 1.) * 100.));
    }

    let worst = |column: Option<Column>| column.as_ref().map(Column::max);
    for (measure, target, column) in [
        ("Peak reserved over peak live", AtMost(1.09), reserved.column(Pool)),
        ("Handles over PyTorch expandable", AtMost(1.), handles.ratio(Pool, TorchExpandable)),
        ("Percent more handles on a second pass", Under(1.), more.column(Pool)),
    ] {
        report.check(format!("{measure}, worst trace"), target, worst(column));
    }
    reserved.with_geometric_mean().print("Peak reserved under 80 GiB, over peak live bytes", 3);
    handles.print("Handles created under 80 GiB", 0);
    more.print("Further handles on a second pass, in percent", 2);
    Ok(())
}
