//! The helpers that parts use to run programs before a deadline, and to count what passed.

use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::bundle::Bundle;
use super::process::{self, End, Process};
use super::results::{Results, Tally};

/// The state of one running part.
pub struct Session<'a> {
    pub bundle: &'a Bundle,
    pub results: &'a Results,
    pub deadline: Instant,
    /// The GPU admits one process at a time.
    pub is_exclusive: bool,
    tally: Mutex<Tally>,
}

/// Where a program's output goes as it comes.
#[derive(Clone, Copy)]
pub enum Output {
    Log,
    /// The log, and this result file.
    Keep(&'static str),
    /// Only the caller gets it. Standard error still goes to the log.
    Quiet,
    /// Only the caller gets it, standard error included.
    Captured,
}

pub struct Finished {
    pub end: End,
    pub output: String,
}

impl<'a> Session<'a> {
    pub fn new(bundle: &'a Bundle, results: &'a Results, deadline: Instant) -> Self {
        Self { bundle, results, deadline, is_exclusive: false, tally: Mutex::default() }
    }

    pub fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().expect("no thread panics")
    }

    pub fn finish(self) -> Tally {
        self.tally.into_inner().expect("no thread panics")
    }

    /// The time limit to pass to a program that schedules its own steps. It is short enough for the
    /// program to print its results before the deadline.
    pub fn budget(&self) -> String {
        let left = self.deadline.saturating_duration_since(Instant::now());
        left.as_secs().saturating_sub(4).max(1).to_string()
    }

    pub fn run(&self, command: &mut Command, to: Output) -> Result<Finished> {
        self.run_for(Duration::MAX, command, to)
    }

    /// Stops the program after `limit`, or at the part's deadline if that comes first.
    pub fn run_for(&self, limit: Duration, command: &mut Command, to: Output) -> Result<Finished> {
        let (now, mut output) = (Instant::now(), String::new());
        let deadline = now.checked_add(limit).map_or(self.deadline, |it| it.min(self.deadline));
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_owned();
        let is_logged = !matches!(to, Output::Captured);
        if is_logged {
            let words = [&*name].into_iter().chain(command.get_args());
            let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
            self.results.log(&format!("$ {}", words.join(" ")))?;
        }

        let mut end = End::Stopped;
        if now < deadline && !process::is_interrupted() {
            let errors = is_logged.then(|| self.results.log_file()).transpose()?;
            let process = Process::spawn(command, errors)
                .with_context(|| format!("cannot run {}", name.display()))?;
            end = process.follow(deadline, |lines| {
                output += lines;
                match to {
                    Output::Log => self.results.log(lines),
                    Output::Keep(file) => {
                        self.results.log(lines).and(self.results.keep(file, lines))
                    }
                    Output::Quiet | Output::Captured => Ok(()),
                }
            })?;
        }
        if matches!(end, End::Stopped) {
            self.tally().out_of_time |= deadline == self.deadline;
            if is_logged {
                self.results.log(&format!("{} {end}", name.display()))?;
            }
        }
        Ok(Finished { end, output })
    }

    /// Counts a program as passed if it succeeded, and returns its output.
    pub fn check(&self, command: &mut Command, to: Output) -> Result<String> {
        let Finished { end, output } = self.run(command, to)?;
        self.count(end, true);
        Ok(output)
    }

    /// Counts a program as passed if it succeeded and its output is right. One that the part's
    /// deadline stopped has neither passed nor failed.
    pub fn count(&self, end: End, is_right: bool) {
        if end.is_success() && is_right {
            self.tally().passed += 1;
        } else if !self.was_cut_short(end) {
            self.tally().failed += 1;
        }
    }

    pub fn was_cut_short(&self, end: End) -> bool {
        matches!(end, End::Stopped) && (self.tally().out_of_time || process::is_interrupted())
    }

    pub fn skip(&self, what: &str) -> Result<()> {
        self.tally().skipped.insert(what.to_owned());
        Ok(self.results.log(&format!("skipped: {what}"))?)
    }
}
