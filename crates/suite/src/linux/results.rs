//! The result files. Each names the machine, and is written as the results come.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::process;

const SUMMARY: &str = "summary.txt";
const LOG: &str = "output.log";
const REPORTS: &str = "results.jsonl";
pub const SPEED: &str = "speed.md";
pub const PROBES: &str = "probes.txt";
pub const DIFFERENCES: &str = "codes.diff";

pub struct Machine {
    pub gpu: String,
    pub driver: String,
    pub commit: String,
}

/// A part's results so far.
#[derive(Default)]
pub struct Tally {
    pub passed: u32,
    pub failed: u32,
    /// What was left out, and why. That is never counted as passed.
    pub skipped: BTreeSet<String>,
    /// The part's deadline stopped a program, or kept one from starting.
    pub out_of_time: bool,
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Ok,
    Skipped,
    Failed,
    RanNothing,
    /// The part used up its own limit.
    TimedOut,
    /// The call's limit came first.
    NoTime,
    Interrupted,
}

impl Tally {
    pub fn verdict(&self, had_its_full_time: bool) -> Verdict {
        match self {
            _ if process::is_interrupted() => Verdict::Interrupted,
            Self { out_of_time: true, .. } if had_its_full_time => Verdict::TimedOut,
            Self { out_of_time: true, .. } => Verdict::NoTime,
            Self { failed: 1.., .. } => Verdict::Failed,
            Self { passed: 1.., .. } => Verdict::Ok,
            _ if self.skipped.is_empty() => Verdict::RanNothing,
            _ => Verdict::Skipped,
        }
    }
}

impl Verdict {
    fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Skipped => "skipped",
            Self::Failed => "FAILED",
            Self::RanNothing => "RAN NOTHING",
            Self::TimedOut => "TIMED OUT",
            Self::NoTime => "NO TIME",
            Self::Interrupted => "INTERRUPTED",
        }
    }
}

pub struct Results {
    dir: PathBuf,
    machine: Machine,
}

impl Results {
    /// Replaces the results of an earlier call.
    pub fn create(dir: &Path, machine: Machine) -> Result<Self> {
        let results = Self { dir: dir.to_owned(), machine };
        results.start().with_context(|| format!("cannot write to {}", dir.display()))?;
        Ok(results)
    }

    fn start(&self) -> io::Result<()> {
        fs::create_dir_all(&self.dir)?;
        for name in [SUMMARY, LOG, REPORTS, SPEED, PROBES, DIFFERENCES] {
            match fs::remove_file(self.dir.join(name)) {
                Err(why) if why.kind() != io::ErrorKind::NotFound => return Err(why),
                _ => {}
            }
        }
        self.log(&self.heading())?;
        self.add_json(json!({ "name": "machine" }))?;
        self.summarize(&self.heading())?;
        self.summarize(&row(["part", "result", "passed", "failed", "seconds"]))
    }

    fn heading(&self) -> String {
        let Machine { gpu, driver, commit } = &self.machine;
        format!("GPU: {gpu}; driver: {driver}; commit: {commit}")
    }

    fn open(&self, name: &str) -> io::Result<File> {
        File::options().create(true).append(true).open(self.dir.join(name))
    }

    /// One write, so that the lines of several threads and processes do not mix.
    fn append(&self, name: &str, lines: &str) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let lines = lines.strip_suffix('\n').unwrap_or(lines);
        self.open(name)?.write_all(format!("{lines}\n").as_bytes())
    }

    pub fn log(&self, lines: &str) -> io::Result<()> {
        self.append(LOG, lines)
    }

    /// For a child's standard error.
    pub fn log_file(&self) -> io::Result<File> {
        self.open(LOG)
    }

    /// Adds lines to [`SPEED`], [`PROBES`] or [`DIFFERENCES`].
    pub fn keep(&self, name: &str, lines: &str) -> io::Result<()> {
        if !self.dir.join(name).exists() {
            self.append(name, &format!("{}\n\n", self.heading()))?;
        }
        self.append(name, lines)
    }

    pub fn add_report(&self, name: &str, report: &Value) -> io::Result<()> {
        self.add_json(json!({ "name": name, "report": report }))
    }

    fn add_json(&self, mut line: Value) -> io::Result<()> {
        let Machine { gpu, driver, commit } = &self.machine;
        for (key, value) in [("gpu", gpu), ("driver", driver), ("commit", commit)] {
            line[key] = value.as_str().into();
        }
        self.append(REPORTS, &line.to_string())
    }

    /// Returns where the part's output starts in the log.
    pub fn begin_part(&self, name: &str) -> io::Result<usize> {
        let heading = format!("== {name}");
        print(&heading);
        self.log(&heading)?;
        Ok(self.log_file()?.metadata()?.len() as usize)
    }

    /// `time` is `None` on the simulated driver.
    pub fn add_row(
        &self,
        name: &str,
        verdict: Verdict,
        tally: &Tally,
        time: Option<Duration>,
    ) -> io::Result<()> {
        let [passed, failed] = [tally.passed, tally.failed].map(|count| count.to_string());
        let seconds = time.map_or("simulated".into(), |time| time.as_secs().to_string());
        let mut line = row([name, verdict.label(), &passed, &failed, &seconds]);
        for what in &tally.skipped {
            line += &format!("  skipped: {what}");
        }
        self.summarize(&line)
    }

    pub fn summarize(&self, lines: &str) -> io::Result<()> {
        self.append(SUMMARY, lines)
    }

    /// Shows the last lines of the log that come after `start`.
    pub fn print_log_tail(&self, start: usize) -> io::Result<()> {
        let log = fs::read(self.dir.join(LOG))?;
        let text = String::from_utf8_lossy(log.get(start..).unwrap_or_default());
        for line in text.lines().skip(text.lines().count().saturating_sub(20)) {
            print(&line.chars().take(200).collect::<String>());
        }
        Ok(())
    }

    pub fn print_summary(&self) -> io::Result<()> {
        print(&format!("\n{}", fs::read_to_string(self.dir.join(SUMMARY))?.trim_end()));
        Ok(())
    }
}

fn row([part, result, passed, failed, seconds]: [&str; 5]) -> String {
    format!("{part:<12} {result:<11} {passed:>6} {failed:>6} {seconds:>9}")
}

/// Ignores write errors: the result files hold the same text, so the terminal may close.
fn print(lines: &str) {
    _ = writeln!(io::stdout(), "{lines}");
}
