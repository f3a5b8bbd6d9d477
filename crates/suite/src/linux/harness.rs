//! Runs Rust test programs with a process for each test, so that a crash, a hang or a sticky error
//! affects only that test.

use std::process::Command;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::session::{Finished, Output, Session};

/// Runs a program's tests for the GPU, `jobs` of them at once.
pub fn run_all(session: &Session, program: &str, jobs: usize, limit: Duration) -> Result<()> {
    // The `sim` module has the same tests as `gpu`, with stand-ins for their kernels.
    let module = if session.bundle.simulated { "sim::" } else { "gpu::" };
    let list = session.run(session.bundle.program(program).arg("--list"), Output::Quiet)?.output;
    // The harness's own filter would also match in the middle of a name.
    let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
    let mut tests: Vec<_> = names.filter(|name| name.starts_with(module)).collect();
    // Submodules repeat the tests under other settings, so the default ones go first.
    tests.sort_by_key(|name| name.matches("::").count());

    let queue = Mutex::new(tests.into_iter());
    let next = || queue.lock().expect("no thread panics").next();
    let work = || {
        while let Some(test) = next() {
            run_one(session, &mut session.bundle.program(program), test, limit)?;
        }
        Ok(())
    };
    let jobs = if session.is_exclusive { 1 } else { jobs };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("no thread panics"))
    })
}

pub fn run_one(
    session: &Session,
    program: &mut Command,
    test: &str,
    limit: Duration,
) -> Result<()> {
    program.args(["--include-ignored", "--exact", test, "--nocapture"]);
    let finished = session.run_for(limit, program, Output::Captured)?;
    let Finished { end, output } = &finished;
    let entry = if count(session, &finished) {
        let is_news = |line: &&str| {
            !(line.is_empty() || line.starts_with("running ") || line.starts_with("test result: "))
        };
        output.lines().filter(is_news).collect::<Vec<_>>().join("\n")
    } else if session.was_cut_short(*end) {
        format!("{test} {end}\n{output}")
    } else {
        format!("FAILED: {test} {end}\n{output}")
    };
    Ok(session.results.log(&entry)?)
}

/// Adds up a test harness's results, and returns whether all passed. A crash or an empty run is a
/// failure.
pub fn count(session: &Session, finished: &Finished) -> bool {
    let (passed, mut failed) = totals(&finished.output).unwrap_or_default();
    let is_well = finished.end.is_success() && passed > 0 && failed == 0;
    if !is_well && !session.was_cut_short(finished.end) {
        failed = failed.max(1);
    }
    let mut tally = session.tally();
    tally.passed += passed;
    tally.failed += failed;
    is_well
}

/// Reads `test result: ok. 3 passed; 0 failed; ...`.
fn totals(output: &str) -> Option<(u32, u32)> {
    let line = output.lines().rfind(|line| line.starts_with("test result: "))?;
    let mut numbers = line.split(' ').filter_map(|word| word.parse().ok());
    numbers.next().zip(numbers.next())
}
