//! Child processes with deadlines.
//!
//! Each child leads a process group, which is killed when its [`Process`] is dropped. The output
//! goes to a file and not to a pipe, so a descendant that keeps it open cannot block the runner.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, thread};

const POLL: Duration = Duration::from_millis(20);
/// A killed process has this long to give back its GPU memory. One that is stuck in the driver is
/// then left behind.
const GRACE: Duration = Duration::from_secs(2);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Makes interrupts set a flag, and disables core dumps, since some probes crash.
pub fn prepare() {
    extern "C" fn note_interrupt(_: libc::c_int) {
        INTERRUPTED.store(true, Relaxed);
    }
    let handler = note_interrupt as *const () as libc::sighandler_t;
    // SAFETY: the handler only stores to an atomic.
    unsafe {
        libc::signal(libc::SIGINT, handler);
        libc::signal(libc::SIGTERM, handler);
        // Under `nohup`, the suite goes on after a hang-up.
        if libc::signal(libc::SIGHUP, handler) == libc::SIG_IGN {
            libc::signal(libc::SIGHUP, libc::SIG_IGN);
        }
    }
    // SAFETY: the pointer is valid for the read.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
}

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

/// Ends the child if the runner is killed. If a sandbox refuses the call, the child still runs.
fn die_with_parent() -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
    Ok(())
}

#[derive(Clone, Copy)]
pub enum End {
    Exited(ExitStatus),
    /// The deadline or an interrupt came first.
    Stopped,
}

impl End {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Exited(status) if status.success())
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "ended with {status}"),
            Self::Stopped if is_interrupted() => f.write_str("was interrupted"),
            Self::Stopped => f.write_str("ran out of time"),
        }
    }
}

pub struct Process {
    child: Child,
    output: File,
    /// How many bytes of `output` have been read.
    taken: u64,
}

impl Process {
    /// Standard error goes to `errors`, or with `None` joins the output.
    pub fn spawn(command: &mut Command, errors: Option<File>) -> io::Result<Self> {
        // The file is opened twice, so that reading does not move the child's offset.
        let file = tempfile::NamedTempFile::new()?;
        let (output, input) = (file.reopen()?, file.into_file());
        command.stderr(errors.map_or_else(|| input.try_clone(), Ok)?).stdout(input);
        // SAFETY: the hook makes one system call, which is allowed after a fork.
        unsafe { command.pre_exec(die_with_parent) };
        Ok(Self { child: command.process_group(0).spawn()?, output, taken: 0 })
    }

    /// Passes on each complete line of output, until the child exits or the deadline passes.
    pub fn follow(
        mut self,
        deadline: Instant,
        mut take: impl FnMut(&str) -> io::Result<()>,
    ) -> io::Result<End> {
        while self.is_running(deadline)? {
            take(&self.new_output(false)?)?;
            thread::sleep(POLL);
        }
        let end = self.child.try_wait()?.map_or(End::Stopped, End::Exited);
        take(&self.new_output(true)?)?;
        Ok(end)
    }

    /// Waits for the first lines of output, and leaves the child running.
    pub fn first_lines(&mut self, deadline: Instant) -> io::Result<String> {
        loop {
            let is_running = self.is_running(deadline)?;
            let lines = self.new_output(!is_running)?;
            if !lines.is_empty() || !is_running {
                return Ok(lines);
            }
            thread::sleep(POLL);
        }
    }

    /// Whether the child is running, with no interrupt and time left.
    fn is_running(&mut self, deadline: Instant) -> io::Result<bool> {
        Ok(self.child.try_wait()?.is_none() && Instant::now() < deadline && !is_interrupted())
    }

    /// Reads the new output. An incomplete last line is held back unless `is_last`.
    fn new_output(&mut self, is_last: bool) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.output.seek(SeekFrom::Start(self.taken))?;
        self.output.read_to_end(&mut bytes)?;
        if !is_last {
            bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1));
        }
        self.taken += bytes.len() as u64;
        if bytes.last().is_some_and(|&byte| byte != b'\n') {
            bytes.push(b'\n');
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let (group, start) = (self.child.id().cast_signed(), Instant::now());
        // SAFETY: the call takes no pointer. The group's id is not reused while it has a member.
        while unsafe { libc::killpg(group, libc::SIGKILL) } == 0 && start.elapsed() < GRACE {
            thread::sleep(POLL);
            _ = self.child.try_wait();
        }
    }
}
