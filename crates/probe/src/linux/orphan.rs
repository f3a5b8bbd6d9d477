//! A process that takes device memory, forks and dies, as a killed trainer with workers does.

use std::io::{self, BufRead, BufReader, Lines, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::driver::{Driver, MIB};
use super::runner::{Probe, this_program};
use super::smi;

pub const HELD_MIB: usize = 1024;
/// The driver frees a dead process's memory a little later.
const SETTLE: Duration = Duration::from_millis(700);

/// A parent process and its forked child. Both exit when their standard input closes, so neither
/// outlives this value.
pub struct Family {
    parent: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Family {
    /// Returns once the parent holds its memory.
    pub fn start(simulated: bool) -> Result<Self> {
        let mut command = this_program(simulated)?;
        let mut parent =
            command.arg("hold").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let input = parent.stdin.take().expect("it is piped");
        let mut output = BufReader::new(parent.stdout.take().expect("it is piped")).lines();
        output.next().context("the holder did not start")??;
        Ok(Self { parent, input, output })
    }

    pub fn parent(&self) -> u32 {
        self.parent.id()
    }

    /// Has the parent fork and die. Returns the child's pid.
    pub fn orphan(&mut self) -> Result<u32> {
        self.input.write_all(b"\n")?;
        let child = self.output.next().context("the holder did not fork")??.parse()?;
        self.parent.wait()?;
        thread::sleep(SETTLE);
        Ok(child)
    }

    /// Ends both processes, and waits for them to exit.
    pub fn end(self) {
        drop(self.input);
        self.output.map_while(Result::ok).for_each(drop);
        thread::sleep(SETTLE);
    }
}

/// The body of the parent and the child.
pub fn hold(driver: Driver) -> Result<()> {
    let _block: u64 = get!(driver.start()?, cuMemAlloc_v2(HELD_MIB * MIB))?;
    // This deletes a simulated driver's file. A real one keeps its context.
    drop(driver);
    println!("holding");
    let byte_came = || io::stdin().read(&mut [0]).is_ok_and(|count| count > 0);
    if !byte_came() {
        return Ok(());
    }
    // SAFETY: no other thread of ours holds a lock, and the child only reads and exits.
    let child = unsafe { libc::fork() };
    ensure!(child >= 0, "cannot fork: {}", io::Error::last_os_error());
    match child {
        0 => while byte_came() {},
        _ => println!("{child}"),
    }
    // SAFETY: like a killed process, neither gives the driver a chance to clean up.
    unsafe { libc::_exit(0) }
}

pub const PROBE: Probe = Probe { name: "orphan", cases: &[("memory and pids", memory_and_pids)] };

fn memory_and_pids(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let free_at_first = gpu.free_memory()?;
    let report = |stage: &str| -> Result<()> {
        let taken = free_at_first.saturating_sub(gpu.free_memory()?) / MIB;
        println!("{stage}, memory taken = {taken} MiB");
        if !driver.is_simulated() {
            let listed = smi::processes().map_err(|why| format!("{why:#}"));
            println!("{stage}, nvidia-smi's pids and MiB = {listed:?}");
        }
        Ok(())
    };
    report(&format!("with this process, {}", std::process::id()))?;
    let mut family = Family::start(driver.is_simulated())?;
    report(&format!("with a parent, {}, that allocated {HELD_MIB} MiB", family.parent()))?;
    let child = family.orphan()?;
    report(&format!("with only its child, {child}"))?;
    family.end();
    report("with neither")
}
