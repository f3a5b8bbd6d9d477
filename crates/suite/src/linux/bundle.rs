//! The bundle's programs and the machine's, and the environment that they run in.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::process::Process;
use super::results::Machine;

/// The time limit of the setup before the first part.
pub const SETUP_LIMIT: Duration = Duration::from_secs(10);

const LIBRARY_VARIABLE: &str = "ACCEL_CUDA_LIBRARY";

pub struct Bundle {
    pub dir: PathBuf,
    pub simulated: bool,
    /// Also the programs' temporary folder, since a killed program leaves its files behind.
    pub scratch: TempDir,
}

impl Bundle {
    pub fn open(dir: &Path, simulated: bool) -> Result<Self> {
        let scratch = TempDir::new().context("cannot make a temporary folder")?;
        let bundle = Self { dir: dir.to_owned(), simulated, scratch };
        if simulated {
            let mut write = bundle.program("probe");
            let status = write.arg("write-simulator").arg(bundle.simulator()).status();
            ensure!(status.is_ok_and(|it| it.success()), "cannot write the simulated driver");
        }
        Ok(bundle)
    }

    /// A file of the bundle's `bin`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.join("bin").join(name)
    }

    /// One of the bundle's programs.
    pub fn program(&self, name: &str) -> Command {
        self.tool(self.file(name))
    }

    /// One of the machine's programs.
    pub fn tool(&self, name: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(name);
        command.stdin(Stdio::null()).env("TMPDIR", self.scratch.path());
        // The programs are stripped, so a backtrace would only bury the message.
        command.env("RUST_BACKTRACE", "0");
        if self.simulated {
            command.env(LIBRARY_VARIABLE, self.simulator()).env_remove("CUDA_VISIBLE_DEVICES");
        }
        command
    }

    /// One of the machine's programs, which may be in `folder` and off the path.
    pub fn tool_also_in(&self, folder: &str, name: &str) -> Command {
        let mut path = env::var_os("PATH").unwrap_or_default();
        path.push(format!(":{folder}"));
        let mut command = self.tool(name);
        command.env("PATH", path);
        command
    }

    fn simulator(&self) -> PathBuf {
        self.scratch.path().join("libcuda-sim.so")
    }

    pub fn describe_machine(&self) -> Result<Machine> {
        let file = self.dir.join("bundle-commit");
        let commit = fs::read_to_string(&file)
            .with_context(|| format!("cannot read {}", file.display()))?
            .trim()
            .to_owned();
        if self.simulated {
            return Ok(Machine { gpu: "simulated".into(), driver: "simulated".into(), commit });
        }
        let [gpu, mut driver] = self.ask_nvidia_smi().unwrap_or(["unknown"; 2].map(String::from));
        if let Some(library) = env::var_os(LIBRARY_VARIABLE).filter(|path| !path.is_empty()) {
            driver += &format!(", through {}", library.display());
        }
        Ok(Machine { gpu, driver, commit })
    }

    /// The GPUs' names, and the driver's version.
    fn ask_nvidia_smi(&self) -> Option<[String; 2]> {
        // Containers on GKE have the driver's tools here.
        let mut smi = self.tool_also_in("/usr/local/nvidia/bin", "nvidia-smi");
        smi.args(["--query-gpu=name,driver_version", "--format=csv,noheader"]);
        let mut answer = String::new();
        let end = Process::spawn(&mut smi, None).ok()?.follow(Instant::now() + SETUP_LIMIT, |it| {
            answer += it;
            Ok(())
        });
        end.ok().filter(|end| end.is_success())?;

        let (mut names, versions): (Vec<_>, Vec<_>) =
            answer.lines().filter_map(|row| row.rsplit_once(", ")).unzip();
        names.sort_unstable();
        names.dedup();
        Some([names.join(","), (*versions.first()?).to_owned()])
    }
}
