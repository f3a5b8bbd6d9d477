//! Real processes that hold things (`actor.c`), and a stand-in for NVML (`nvml.c`).

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};
use std::{env, fs, io};

use tempfile::TempDir;

/// Until it calls `exec`, a new process holds whatever any test has open.
static SPAWNING: Mutex<()> = Mutex::new(());

pub fn compile(name: &str, source: &str, flags: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let partial = folder.join(format!("{name}.{}", std::process::id()));
    let mut compiler = Command::new(env::var_os("CC").unwrap_or("cc".into()));
    compiler.args(["-x", "c", "-", "-pthread", "-ldl", "-o"]).arg(&partial).args(flags);
    let mut compiler = spawn(compiler.stdin(Stdio::piped()));
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
    fs::rename(partial, folder.join(name)).unwrap();
    folder.join(name)
}

fn spawn(command: &mut Command) -> Child {
    let _alone = SPAWNING.lock().unwrap();
    command.spawn().unwrap()
}

/// A process that has taken its steps. It exits when this is dropped.
#[derive(Debug)]
pub struct Actor {
    child: Child,
    /// The process that took the last step, which may be a descendant.
    pub pid: u32,
}

impl Actor {
    /// `steps` are those of `actor.c`, with `@` for the path.
    #[track_caller]
    pub fn start(steps: &str, path: impl AsRef<OsStr>) -> Self {
        Self::try_start(steps, path).unwrap()
    }

    pub fn try_start(steps: &str, path: impl AsRef<OsStr>) -> Result<Self, String> {
        // A guest has no compiler.
        static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("ACCEL_ACTOR") {
            Some(built) => built.into(),
            None => compile("actor", include_str!("actor.c"), &[]),
        });
        let words = steps.split_whitespace();
        let words = words.map(|word| if word == "@" { path.as_ref() } else { word.as_ref() });
        let mut command = Command::new(&*PROGRAM);
        let child = spawn(command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()));
        let (mut actor, mut line) = (Self { child, pid: 0 }, String::new());
        BufReader::new(actor.child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        actor.pid = line.trim().parse().map_err(|_| line)?;
        Ok(actor)
    }

    /// The process that took the first step.
    pub fn first_pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits for that one to exit, as it does at the step `orphan`.
    pub fn orphaned(mut self) -> Self {
        let input = self.child.stdin.take();
        self.child.wait().unwrap();
        self.child.stdin = input;
        self
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        _ = io::copy(self.child.stdout.as_mut().unwrap(), &mut io::sink());
        _ = self.child.wait();
    }
}

/// A private copy of the stand-in library.
pub struct Nvml(TempDir);

impl Nvml {
    pub fn new() -> Self {
        static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
            let header = include_str!("../../include/accel_nvml.h");
            let source = include_str!("nvml.c").replace(r#"#include "accel_nvml.h""#, header);
            compile("libnvml-stand-in.so", &source, &["-shared", "-fPIC"])
        });
        let nvml = Self(TempDir::new().unwrap());
        fs::copy(&*LIBRARY, nvml.path()).unwrap();
        nvml.report("");
        nvml
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("nvml.so")
    }

    /// Sets what it answers, in the lines that `nvml.c` describes.
    pub fn report(&self, lines: &str) {
        let draft = self.0.path().join("draft");
        fs::write(&draft, lines).unwrap();
        fs::rename(draft, self.0.path().join("nvml.so.state")).unwrap();
    }
}
