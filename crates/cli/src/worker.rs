//! Surviving a driver that hangs or crashes, by running the command in a child that is exec'd.
//!
//! The worker does all of the work, so a healthy driver starts only once. It tells how far it has
//! got, one JSON message a line, and so a silence or a death can be laid at the right door. If that
//! is NVML's, a second worker does without it. If it is the driver's, this process takes over.
//! A search of `/proc` calls neither, so the clock stops for it.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{self, Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use accel_device::{DriverFault, PlatformKind, System};
use serde_json::{Value, json};

use crate::duration;
use crate::output::Outcome;

/// How long a worker is given to exit. One that is stuck in the kernel is left behind.
const GRACE: Duration = Duration::from_secs(1);

/// The library logs once to this target before each search of `/proc`, and once after.
const SCAN: &str = "accel_device::scan";

#[derive(clap::Args)]
pub struct Timeout {
    /// Give up on the CUDA driver, or on NVML, after this long
    #[arg(long, default_value = "30s", value_parser = duration::parse)]
    pub timeout: Duration,
}

/// Runs this command line in a worker. `run` is the same command, given the time already spent.
pub fn supervise(limit: Duration, run: impl FnOnce(&System, Duration) -> Outcome) -> Outcome {
    let start = Instant::now();
    let mut nvml_fault = None;
    let system = loop {
        let orders = orders(start.elapsed(), nvml_fault.as_ref());
        // Without `/proc`, or at a limit on processes, an unguarded answer is better than none.
        let Some(mut worker) = Worker::start(&orders) else { break System::new() };
        let fault = match worker.next(limit) {
            Ok(has_gpus) => {
                // With no GPU, no more calls are made into NVIDIA's libraries.
                match worker.next(if has_gpus == true { limit } else { Duration::MAX }) {
                    Ok(outcome) => return Outcome::decode(outcome),
                    Err(fault) if has_gpus == true && nvml_fault.is_none() => {
                        nvml_fault = Some(fault);
                        continue;
                    }
                    Err(fault) => fault,
                }
            }
            Err(fault) => fault,
        };
        break System::builder().cuda_fault(fault).build();
    };
    run(&system, start.elapsed())
}

/// Like [`supervise`], for a command that never calls NVML, keeps its own deadline, and talks to
/// others and so must not be run a second time.
pub fn supervise_once(limit: Duration, run: impl FnOnce(&System, Duration) -> Outcome) -> Outcome {
    let start = Instant::now();
    let Some(mut worker) = Worker::start(&orders(Duration::ZERO, None)) else {
        return run(&System::new(), start.elapsed());
    };
    match worker.next(limit) {
        Ok(_) => worker
            .next(Duration::MAX)
            .map_or_else(|fault| Outcome::error(format!("a library {fault}")), Outcome::decode),
        Err(fault) => {
            drop(worker);
            run(&System::builder().cuda_fault(fault).build(), start.elapsed())
        }
    }
}

/// The worker's side of [`supervise`].
pub fn serve(run: impl FnOnce(&System, Duration) -> Outcome) {
    let orders = io::stdin().lines().next().and_then(|line| line.ok()?.parse().ok());
    let orders: Value = orders.unwrap_or_default();
    // Only the kernel can end a worker whose supervisor was killed: `exit` would wait for a driver
    // that hangs in the loader. If the supervisor has gone already, the greeting fails.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    send(Value::Null);
    _ = log::set_logger(&ScanRelay);
    log::set_max_level(log::LevelFilter::Trace);

    let time = |key| orders[key].as_f64().and_then(|it| Duration::try_from_secs_f64(it).ok());
    let crashed = orders["nvml_crashed"].as_str().map(|how| DriverFault::Crashed(how.to_owned()));
    let system = match crashed.or(time("nvml_timed_out").map(DriverFault::TimedOut)) {
        Some(fault) => System::builder().nvml_fault(fault).build(),
        None => System::new(),
    };
    let start = Instant::now();
    send(system.platform(PlatformKind::Cuda).devices().is_ok().into());
    send(run(&system, time("spent").unwrap_or_default() + start.elapsed()).encode());
}

fn orders(spent: Duration, nvml_fault: Option<&DriverFault>) -> Value {
    let mut orders = json!({ "spent": spent.as_secs_f64() });
    match nvml_fault {
        Some(DriverFault::TimedOut(limit)) => orders["nvml_timed_out"] = limit.as_secs_f64().into(),
        Some(DriverFault::Crashed(how)) => orders["nvml_crashed"] = how.as_str().into(),
        _ => {}
    }
    orders
}

/// A library may print too, so a message has a key of ours and a line of its own.
fn send(message: Value) {
    let line = format!("\n{}\n", json!({ "worker": message }));
    if io::stdout().write_all(line.as_bytes()).is_err() {
        process::exit(0);
    }
}

struct ScanRelay;

impl log::Log for ScanRelay {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target() == SCAN
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            send(SCAN.into());
        }
    }

    fn flush(&self) {}
}

struct Worker {
    child: Child,
    messages: Receiver<Value>,
}

impl Worker {
    fn start(orders: &Value) -> Option<Self> {
        let mut command = Command::new(env::current_exe().ok()?);
        command.arg("--worker").args(env::args_os().skip(1));
        // It shares none of our pipes, whose readers would wait for it if it got stuck.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let (sender, messages) = mpsc::channel();
        let mut worker = Self { child: command.spawn().ok()?, messages };
        let lines = BufReader::new(worker.child.stdout.take()?).split(b'\n').map_while(Result::ok);
        let parse =
            |line: Vec<u8>| serde_json::from_slice::<Value>(&line).ok()?.get("worker").cloned();
        let relay = move || lines.filter_map(parse).try_for_each(|message| sender.send(message));
        thread::Builder::new().spawn(relay).ok()?;
        writeln!(worker.child.stdin.as_mut()?, "{orders}").ok()?;
        // Its greeting comes before it touches any driver.
        worker.messages.recv().ok().map(|_| worker)
    }

    fn next(&mut self, limit: Duration) -> Result<Value, DriverFault> {
        self.receive(limit).map_err(|error| match error {
            RecvTimeoutError::Timeout => {
                _ = self.child.kill();
                DriverFault::TimedOut(limit)
            }
            RecvTimeoutError::Disconnected => DriverFault::Crashed(
                self.reap().map_or("no exit status".to_owned(), |status| status.to_string()),
            ),
        })
    }

    fn receive(&self, mut left: Duration) -> Result<Value, RecvTimeoutError> {
        loop {
            let start = Instant::now();
            let message = self.messages.recv_timeout(left)?;
            if message != SCAN {
                return Ok(message);
            }
            left = left.saturating_sub(start.elapsed());
            let _scan_has_ended = self.messages.recv()?;
        }
    }

    fn reap(&mut self) -> Option<ExitStatus> {
        let start = Instant::now();
        loop {
            match self.child.try_wait() {
                Ok(None) if start.elapsed() < GRACE => thread::sleep(Duration::from_micros(100)),
                status => return status.ok().flatten(),
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // A driver can also hang in its exit handlers.
        if self.reap().is_none() {
            _ = self.child.kill();
        }
    }
}
