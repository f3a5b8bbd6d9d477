//! Every allocator on every trace.
//!
//! Each allocator runs in its own process, so that none sees another's memory and a crash loses
//! only its own figures. The process reports its figures a line at a time.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use accel_device::Pool;
use anyhow::{Result, ensure};
use clap::ValueEnum;
use harness::report::{Align, print_markdown};
use harness::workload::Workload;

use crate::allocators::{Contender, MemAlloc, MemAllocAsync, Ours, Shim, Torch};
use crate::budget::Budget;
use crate::gpu::{Gpu, MIB};
use crate::replay::{Figures, measure};

const COLD_LIMIT: Duration = Duration::from_secs(4);
/// `cuMemAlloc` caches nothing, so each of its three passes takes this long.
const MEM_ALLOC_LIMIT: Duration = Duration::from_millis(700);
/// The fraction of the remaining time that one allocator, or compiling the shim, may take. The pool
/// and `cuMemAllocAsync` run first, and so get the most.
const SHARE: f64 = 1. / 3.;

/// The pool should be this many times as fast as `cuMemAllocAsync`.
const GOAL: f64 = 10.;

pub fn abort_when_spent(budget: Budget, contender: Contender) {
    thread::spawn(move || {
        thread::sleep(budget.left());
        eprintln!("{contender} is out of time");
        // Exit handlers could wait for the call that hangs.
        process::abort();
    });
}

/// The body of an allocator's child process.
pub fn play(gpu: &Gpu, contender: Contender, workloads: &[Workload], budget: Budget) -> Result<()> {
    let limit = match contender {
        // A zero limit makes the simulated run cover the code for a truncated trace.
        Contender::MemAlloc if gpu.is_simulated() => Duration::ZERO,
        Contender::MemAlloc => MEM_ALLOC_LIMIT,
        _ => COLD_LIMIT,
    };
    let torch = contender.torch_settings().map(|_| Torch::load()).transpose()?;
    let used_at_first = gpu.used_memory()?;
    for (workload, to_play) in workloads.iter().zip((1..=workloads.len() as u32).rev()) {
        // A trace takes three passes, none slower than the cold one, and the fourth share is slack.
        let limit = limit.min(budget.left() / to_play / 4);
        let left = gpu.used_memory()?.saturating_sub(used_at_first) / MIB;
        if left > 0 {
            eprintln!("{contender}: {left} MiB more is in use before {}", workload.name);
        }
        let figures = match (contender, &torch) {
            (_, Some(torch)) => measure(gpu, workload, limit, || Ok(torch.session())),
            (Contender::MemAlloc, _) => measure(gpu, workload, limit, || Ok(MemAlloc(gpu))),
            (Contender::MemAllocAsync, _) => {
                measure(gpu, workload, limit, || MemAllocAsync::tuned(gpu))
            }
            _ => measure(gpu, workload, limit, || Ours::new(gpu, Pool::builder())),
        };
        match figures {
            Ok(figures) => println!("{}", serde_json::to_string(&figures)?),
            Err(error) => eprintln!("{contender} on {}: {error:#}", workload.name),
        }
    }
    Ok(())
}

pub fn compare(gpu: &Gpu, folder: &Path, workloads: &[Workload], budget: Budget) -> Result<()> {
    let mut shim = Ok(None);
    let mut results = Results { gpu, workloads, columns: Vec::new() };
    for &contender in Contender::value_variants() {
        if contender == Contender::Torch && !gpu.is_simulated() {
            shim = Shim::compile(budget.share(SHARE));
        }
        let share = budget.share(if contender == Contender::MemAlloc { 1. } else { SHARE });
        let mut process = Command::new(env::current_exe()?);
        let name = contender.to_possible_value().expect("no variant is hidden");
        process.args(["--bench", "--require-gpu", "--play", name.get_name()]);
        process.args(["--seconds", &share.whole_seconds(), "--traces"]);
        match (contender.torch_settings(), &shim) {
            (Some(settings), Ok(Some(shim))) => shim.configure(&mut process, settings),
            (Some(_), _) => continue,
            (None, _) => {}
        }
        results.columns.push((contender, gather(gpu, contender, process.arg(folder))?));
    }

    results.print();
    match shim? {
        Some(shim) => println!("PyTorch is version {}.\n", shim.torch_version),
        None if gpu.is_simulated() => println!("PyTorch was skipped: it needs a real driver.\n"),
        None => println!("PyTorch was skipped: `python3` has none that is built for CUDA.\n"),
    }
    for (contender, figures) in &results.columns {
        let (done, all) = (figures.len(), workloads.len());
        ensure!(done == all, "{contender} got through {done} of {all} traces");
    }
    Ok(())
}

fn gather(gpu: &Gpu, contender: Contender, process: &mut Command) -> Result<Vec<Figures>> {
    let mut child = process.stdout(Stdio::piped()).spawn()?;
    let mut all = Vec::new();
    for line in BufReader::new(child.stdout.take().expect("it is piped")).lines() {
        let line = line?;
        // The log keeps the figures even if this process is stopped before it prints its tables.
        if !gpu.is_simulated() {
            eprintln!("{contender}: {line}");
        }
        all.extend(serde_json::from_str::<Figures>(&line));
    }
    let status = child.wait()?;
    if !status.success() {
        eprintln!("{contender} ended with {status}");
    }
    Ok(all)
}

struct Results<'a> {
    gpu: &'a Gpu,
    workloads: &'a [Workload],
    columns: Vec<(Contender, Vec<Figures>)>,
}

impl Results<'_> {
    fn print(&self) {
        let gpu = self.gpu;
        self.table("Warm: mean ns per call", |of| gpu.timing(of.mean_ns, 1));
        self.table("Warm: median ns per call, timer included", |of| gpu.timing(of.median_ns, 0));
        self.table("Warm: 99th percentile ns, timer included", |of| gpu.timing(of.p99_ns, 0));
        let timers = self.columns.iter().flat_map(|(_, all)| all).map(|of| of.timer_ns);
        let timer = gpu.timing(timers.fold(f64::NAN, f64::min), 0);
        println!("The timer's own cost, in ns: {timer}.\n");
        self.table("Cold: ms for the first pass", |of| gpu.timing(of.cold_ms, 1));
        self.table("Peak MiB, by cuMemGetInfo", |of| (of.peak_bytes / MIB).to_string());
        println!("A share in brackets means that time allowed only that prefix of the trace.\n");
        self.goal();
    }

    fn get(&self, contender: Contender, workload: &Workload) -> Option<&Figures> {
        let (_, all) = self.columns.iter().find(|(column, _)| *column == contender)?;
        all.iter().find(|figures| figures.trace == workload.name)
    }

    fn table(&self, title: &str, show: impl Fn(&Figures) -> String) {
        let contenders = || self.columns.iter().map(|&(contender, _)| contender);
        let header = ["Trace".to_owned()].into_iter().chain(contenders().map(|it| it.to_string()));
        let mut lines = vec![header.collect()];
        for workload in self.workloads {
            let cells = contenders().map(|contender| match self.get(contender, workload) {
                Some(figures) if figures.calls == workload.ops.len() => show(figures),
                Some(figures) => {
                    let share = figures.calls * 1000 / workload.ops.len();
                    format!("{} [{:.1}%]", show(figures), share as f64 / 10.)
                }
                None => "failed".to_owned(),
            });
            lines.push([workload.name.clone()].into_iter().chain(cells).collect());
        }
        print_markdown(title, &lines, Align::Right);
    }

    fn goal(&self) {
        let header = ["Trace", "Live MiB", "Times as fast", "Share of its memory", "Verdict"];
        let mut lines = vec![header.map(String::from).into()];
        for workload in self.workloads {
            let whole = |it| self.get(it, workload).filter(|of| of.calls == workload.ops.len());
            let cells = match whole(Contender::Pool).zip(whole(Contender::MemAllocAsync)) {
                _ if self.gpu.is_simulated() => ["", "", "simulated"].map(String::from),
                Some((ours, theirs)) => {
                    let speed = theirs.mean_ns / ours.mean_ns;
                    let memory = ours.peak_bytes as f64 / theirs.peak_bytes as f64;
                    let verdict = if speed >= GOAL && memory <= 1. { "met" } else { "**missed**" };
                    [format!("{speed:.1}"), format!("{memory:.3}"), verdict.to_owned()]
                }
                None => ["", "", "not measured"].map(String::from),
            };
            let known = [workload.name.clone(), (workload.peak_live / MIB).to_string()];
            lines.push(known.into_iter().chain(cells).collect());
        }
        let title = format!("Goal: {GOAL} times as fast as cuMemAllocAsync, in no more memory");
        print_markdown(&title, &lines, Align::Right);
    }
}
