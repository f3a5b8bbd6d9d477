//! Runs each probe in a process of its own.
//!
//! A case may crash, hang or ruin its context. That is then noted, and a new process goes on with
//! the next case.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::driver::Driver;

/// Starts the line by which a probe's process announces a case.
const BEGINS: &str = "@case ";
/// Starts the line by which it says that a case could not put its question.
const FAILS: &str = "@error ";
const CASE_SECONDS: u32 = 30;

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

/// What it means when a signal ends a case. A panic is always a failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Death {
    /// The case misuses the driver, which may well crash or hang.
    Answer,
    Failure,
}

/// Fails if a case could not put its question. No status is a failure, however odd.
pub fn run_all(probes: &[Probe], death: Death, simulated: bool) -> Result<()> {
    let mut failures = 0;
    for probe in probes {
        let mut next = 0;
        while next < probe.cases.len() {
            next = probe.run_apart(next, death, simulated, &mut failures)? + 1;
        }
    }
    ensure!(failures == 0, "{failures} cases could not put their question");
    Ok(())
}

impl Probe {
    /// Relays the answers of one process, and returns the last case that it began.
    fn run_apart(
        &self,
        first: usize,
        death: Death,
        simulated: bool,
        failures: &mut usize,
    ) -> Result<usize> {
        let mut command = this_program(simulated)?;
        command.args(["run", self.name, &first.to_string()]).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let mut begun = None;
        let say =
            |case: usize, text: &str| println!("{}/{}: {text}", self.name, self.cases[case].0);
        for line in BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            if let Some(index) = line.strip_prefix(BEGINS) {
                begun = Some(index.parse()?);
            } else if let Some(why) = line.strip_prefix(FAILS) {
                *failures += 1;
                say(begun.unwrap_or(first), &format!("FAILED: {why}"));
            } else {
                say(begun.unwrap_or(first), &line);
            }
        }
        let status = child.wait()?;
        let Some(last) = begun else { anyhow::bail!("the probe {} did not start", self.name) };
        if !status.success() {
            *failures += usize::from(death == Death::Failure || status.code().is_some());
            say(last, &format!("the process ended = {status}"));
        }
        Ok(last)
    }

    pub fn run_here(&self, driver: &Driver, first: usize) {
        for (index, (_, case)) in self.cases.iter().enumerate().skip(first) {
            println!("{BEGINS}{index}");
            // SAFETY: the signal only ends the process.
            unsafe { libc::alarm(CASE_SECONDS) };
            if let Err(error) = case(driver) {
                return println!("{FAILS}{error:#}");
            }
            if let Some(status) = driver.sticky_fault() {
                return println!("the context afterwards = {status}");
            }
        }
    }
}
