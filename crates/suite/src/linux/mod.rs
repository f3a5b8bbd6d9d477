//! Runs the parts one after another, each until its deadline, and fills in the table.

mod args;
mod bundle;
mod harness;
mod parts;
mod plan;
mod process;
mod results;
mod session;
mod warm;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;

use args::Args;
use bundle::Bundle;
use plan::{Driver, Part};
use results::{Results, Tally, Verdict};
use session::Session;
use warm::Keeper;

/// As a shell reports a program that SIGINT ended.
const INTERRUPTED: u8 = 130;

pub fn main() -> Result<ExitCode> {
    let args = Args::parse()?;
    let deadline = Instant::now() + args.total_limit;
    process::prepare();
    let bundle = Bundle::open(&args.bundle, args.simulated)?;
    let results = Results::create(&args.out_dir, bundle.describe_machine()?)?;
    let mut runner = Runner { args: &args, bundle: &bundle, results: &results, keeper: None };

    let (mut all_well, mut no_time) = (true, Vec::new());
    for &part in &args.parts {
        let verdict = runner.run(part, deadline)?;
        all_well &= matches!(verdict, Verdict::Ok | Verdict::Skipped);
        match verdict {
            Verdict::Interrupted => break,
            Verdict::NoTime => no_time.push(part.name),
            _ => {}
        }
    }
    if !no_time.is_empty() {
        let (seconds, names) = (args.total_limit.as_secs(), no_time.join(", "));
        let news = format!("The {seconds} seconds of this call left no time for: {names}.");
        results
            .summarize(&format!("\n{news} Run the rest with:\n{}", args.command_for(&no_time)))?;
    }
    results.print_summary()?;
    Ok(if process::is_interrupted() { INTERRUPTED } else { u8::from(!all_well) }.into())
}

struct Runner<'a> {
    args: &'a Args,
    bundle: &'a Bundle,
    results: &'a Results,
    keeper: Option<Keeper>,
}

impl Runner<'_> {
    fn run(&mut self, part: &Part, end_of_call: Instant) -> Result<Verdict> {
        let start = Instant::now();
        let own_deadline =
            start + self.args.part_limit.unwrap_or(Duration::from_secs(part.seconds));
        let deadline = own_deadline.min(end_of_call);
        let heading = self.results.begin_part(part.name)?;

        let tally = if start < deadline {
            self.perform(part, deadline)?
        } else {
            Tally { out_of_time: true, ..Tally::default() }
        };
        let verdict = tally.verdict(start < deadline && deadline == own_deadline);
        let time = (!self.args.simulated).then(|| start.elapsed());
        self.results.add_row(part.name, verdict, &tally, time)?;
        if !matches!(verdict, Verdict::Ok | Verdict::Skipped) {
            self.results.print_log_tail(heading)?;
        }
        Ok(verdict)
    }

    fn perform(&mut self, part: &Part, deadline: Instant) -> Result<Tally> {
        let mut session = Session::new(self.bundle, self.results, deadline);
        match part.driver {
            Driver::Cold => self.keeper = None,
            Driver::Warm if self.keeper.is_none() => self.keeper = Some(Keeper::start(&session)?),
            Driver::Warm => {}
        }
        session.is_exclusive = self.keeper.as_ref().is_some_and(Keeper::found_exclusive_mode);
        if let Err(error) = (part.run)(&session) {
            self.results.log(&format!("FAILED: {error:#}"))?;
            session.tally().failed += 1;
        }
        Ok(session.finish())
    }
}
