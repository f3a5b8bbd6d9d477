//! Keeps the driver initialised between programs.
//!
//! Without persistence mode, the kernel driver shuts a GPU down when its last user exits, and the
//! next `cuInit` takes seconds. The keeper is a process that has only called `cuInit`. It has no
//! context, so NVML does not list it, and a card in exclusive-process mode still admits another
//! process. It does have the GPU's nodes open, so parts that count holders run without it.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::process::Process;
use super::session::Session;

const START_LIMIT: Duration = Duration::from_secs(10);

pub struct Keeper {
    _process: Option<Process>,
    greeting: String,
}

impl Keeper {
    /// Starts the keeper. A failure is only logged, since the parts will report the cause.
    pub fn start(session: &Session) -> Result<Self> {
        let mut command = session.bundle.program("probe");
        // It runs until this pipe closes.
        command.arg("warm").stdin(Stdio::piped());
        let mut process = Process::spawn(&mut command, Some(session.results.log_file()?)).ok();
        let deadline = session.deadline.min(Instant::now() + START_LIMIT);
        let greeting = process.as_mut().map(|it| it.first_lines(deadline)).transpose()?;
        let greeting = greeting.filter(|lines| !lines.is_empty());
        let greeting =
            greeting.unwrap_or("`probe warm` did not answer, so the driver may be cold".to_owned());
        session.results.log(&greeting)?;
        Ok(Self { _process: process, greeting })
    }

    pub fn found_exclusive_mode(&self) -> bool {
        self.greeting.contains("exclusive-process")
    }
}
