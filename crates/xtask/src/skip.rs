//! Skips the checks whose third-party packages cannot be had, and lists them again at the end.
//!
//! A check fetches with [`Package::fetch`](crate::fetch::Package::fetch) and `?`, and hands its
//! outcome to a [`Report`] or to [`if_unavailable`]. Only an [`Unavailable`] error is a skip.

use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;
use std::{env, fmt};

use anyhow::{Context, Result, ensure};

/// Names a file to append each skip to. `.ci/run` creates the file, and prints it at the end.
const LOG_VARIABLE: &str = "XTASK_SKIP_LOG";

static SKIPPED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Why a third party's package or program cannot be had.
#[derive(Clone, Debug)]
pub struct Unavailable(pub String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Unavailable {}

/// Turns an [`Unavailable`] error into a recorded skip of `check`, and returns `None` for it.
pub fn if_unavailable<T>(check: &str, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is::<Unavailable>() => {
            record(format!("SKIPPED  {check}: {error:#}"))?;
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

fn record(line: String) -> Result<()> {
    println!("{line}");
    match env::var_os(LOG_VARIABLE) {
        Some(log) => (File::options().append(true).create(true).open(&log))
            .and_then(|mut file| writeln!(file, "{line}"))
            .with_context(|| format!("cannot write to {}", log.display()))?,
        None => SKIPPED.lock().unwrap().push(line),
    }
    Ok(())
}

/// Prints the skips of this process again.
pub fn print_closing_list() {
    let skipped = SKIPPED.lock().unwrap();
    if !skipped.is_empty() {
        println!("\nThese checks did not run:\n{}", skipped.join("\n"));
    }
}

/// The outcomes of a task's checks. A failed check does not stop the others.
pub struct Report {
    task: &'static str,
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Report {
    pub fn new(task: &'static str) -> Self {
        Self { task, passed: 0, failed: 0, skipped: 0 }
    }

    /// Prints and counts one check. A check that passed gives a line on what it found.
    pub fn add(&mut self, check: &str, outcome: Result<String>) {
        match if_unavailable(&format!("{}, {check}", self.task), outcome) {
            Ok(Some(summary)) => {
                self.passed += 1;
                println!("ok       {check:12}  {summary}");
            }
            Ok(None) => self.skipped += 1,
            Err(error) => {
                self.failed += 1;
                println!("FAILED   {check:12}  {error:#}");
            }
        }
    }

    pub fn finish(self) -> Result<()> {
        let Self { task, passed, failed, skipped } = self;
        println!("{task}: {passed} passed, {failed} failed, {skipped} skipped");
        ensure!(failed == 0, "{task} failed");
        Ok(())
    }
}
