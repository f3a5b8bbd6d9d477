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
use std::time::Instant;

use anyhow::Result;

use args::Args;
use bundle::Bundle;
use plan::{Driver, Part};
use results::{Results, Tally, Verdict};
use session::Session;
use warm::Keeper;

/// The status that a shell reports for a program that SIGINT ended.
const INTERRUPTED: u8 = 130;

pub fn main() -> Result<ExitCode> {
    let args = Args::parse()?;
    let deadline = Instant::now() + args.total_limit;
    process::prepare();
    let bundle = Bundle::open(&args.bundle, args.simulated)?;
    let results = Results::create(&args.out_dir, bundle.describe_machine()?)?;
    let mut runner = Runner { args: &args, bundle: &bundle, results: &results, keeper: None };

    let (mut all_well, mut unfinished) = (true, Vec::new());
    for (index, &part) in args.parts.iter().enumerate() {
        let verdict = runner.run(part, &args.parts[index + 1..], deadline)?;
        all_well &= matches!(verdict, Verdict::Ok | Verdict::Skipped);
        match verdict {
            Verdict::Interrupted => break,
            Verdict::NoTime | Verdict::TimedOut => unfinished.push(part.name),
            _ => {}
        }
    }
    if !unfinished.is_empty() {
        let news = format!("Time ran out for: {}.", unfinished.join(", "));
        let command = args.command_for(&unfinished);
        results.summarize(&format!("\n{news} Run the rest with:\n{command}"))?;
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
    fn run(&mut self, part: &Part, to_come: &[&Part], end_of_call: Instant) -> Result<Verdict> {
        let start = Instant::now();
        let time_left = end_of_call.saturating_duration_since(start);
        let limit = self.args.part_limit.unwrap_or_else(|| part.limit(time_left, to_come));
        let deadline = start + limit.min(time_left);
        let heading = self.results.begin_part(part.name)?;

        let tally = if start < deadline {
            self.perform(part, deadline)?
        } else {
            Tally { out_of_time: true, ..Tally::default() }
        };
        let verdict = tally.verdict(start < deadline && limit <= time_left);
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
