//! Runs each probe in a process of its own.
//!
//! A case may crash, hang or leave a sticky error. The runner records that, and a new process
//! continues with the next case. A probe that keeps hanging is abandoned, to leave time for the
//! rest.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::driver::Driver;

/// The prefix of the line that a probe's process prints as it starts a case.
const BEGINS: &str = "@case ";
/// The prefix of the line that it prints when a case fails without an answer.
const FAILS: &str = "@error ";
const CASE_LIMIT: Duration = Duration::from_secs(20);
/// The time reserved for each later probe, to start a process and a context and run its cases.
const RESERVE: Duration = Duration::from_secs(5);

pub struct Probe {
    pub name: &'static str,
    /// No case relies on an earlier one.
    pub cases: &'static [Case],
}

pub type Case = (&'static str, fn(&Driver) -> Result<()>);

/// This program, for a child that uses the same kind of driver.
pub fn this_program(simulated: bool) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(simulated.then_some("--simulated"));
    Ok(command)
}

/// How to count a case that a signal ends. A panic is always a failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnCrash {
    /// The case misuses the driver, which may well crash or hang.
    Answer,
    Failure,
}

pub struct Runner {
    on_crash: OnCrash,
    simulated: bool,
    /// The number of cases that failed before they got an answer.
    failures: usize,
}

impl Runner {
    pub fn new(on_crash: OnCrash, simulated: bool) -> Self {
        Self { on_crash, simulated, failures: 0 }
    }

    /// Fails if a case got no answer. Any status from the driver is an answer, however odd.
    pub fn run_all(mut self, probes: &[Probe], deadline: Instant) -> Result<()> {
        for (probe, to_come) in probes.iter().zip((0..probes.len() as u32).rev()) {
            let left = time_until(deadline);
            let share = left.saturating_sub(RESERVE * to_come).max(left / (to_come + 1));
            let (deadline, mut next) = (Instant::now() + share, 0);
            while next < probe.cases.len() && Instant::now() < deadline {
                next = self.run_apart(probe, next, deadline)? + 1;
            }
            for case in next..probe.cases.len() {
                self.fail(probe, case, "no time was left");
            }
        }
        ensure!(self.failures == 0, "cases that could not put their question: {}", self.failures);
        Ok(())
    }

    /// Relays the answers of one process, and returns the last case that it began.
    fn run_apart(&mut self, probe: &Probe, first: usize, deadline: Instant) -> Result<usize> {
        let seconds = whole_seconds(time_until(deadline)).to_string();
        let mut command = this_program(self.simulated)?;
        command.args(["run", probe.name, &first.to_string(), "--seconds", &seconds]);
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let mut begun = None;
        for line in BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            if let Some(index) = line.strip_prefix(BEGINS) {
                begun = Some(index.parse()?);
            } else if let Some(why) = line.strip_prefix(FAILS) {
                self.fail(probe, begun.unwrap_or(first), why);
            } else {
                probe.say(begun.unwrap_or(first), &line);
            }
        }
        let status = child.wait()?;
        let last = begun.with_context(|| format!("the probe {} did not start", probe.name))?;
        if status.success() {
            return Ok(last);
        }
        if Instant::now() >= deadline {
            // The case did not have its full time, so this is no proof of a hang.
            self.fail(probe, last, "no time was left");
        } else if self.on_crash == OnCrash::Failure || status.code().is_some() {
            self.fail(probe, last, &format!("the process ended with {status}"));
        } else {
            probe.say(last, &format!("the process ended = {status}"));
        }
        Ok(last)
    }

    fn fail(&mut self, probe: &Probe, case: usize, why: &str) {
        self.failures += 1;
        probe.say(case, &format!("FAILED: {why}"));
    }
}

impl Probe {
    fn say(&self, case: usize, text: &str) {
        println!("{}/{}: {text}", self.name, self.cases[case].0);
    }

    /// The body of a probe's process.
    pub fn run_here(&self, driver: Driver, first: usize, deadline: Instant) -> ! {
        for (index, (_, case)) in self.cases.iter().enumerate().skip(first) {
            println!("{BEGINS}{index}");
            // SAFETY: the signal only ends the process.
            unsafe { libc::alarm(whole_seconds(time_until(deadline).min(CASE_LIMIT))) };
            if let Err(error) = case(&driver) {
                println!("{FAILS}{error:#}");
                break;
            }
            if let Some(status) = driver.sticky_fault() {
                println!("the context afterwards = {status}");
                break;
            }
        }
        // This deletes a simulated driver's file.
        drop(driver);
        // SAFETY: all output is written. The driver's exit handlers would waste time on leaked
        // objects, or crash and be mistaken for the last case's answer.
        unsafe { libc::_exit(0) }
    }
}

fn time_until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}

/// At least 1, since `alarm` reads 0 as no limit.
fn whole_seconds(time: Duration) -> u32 {
    (time.as_secs_f64().ceil() as u32).max(1)
}
