//! Every finding that holds on a machine, with or without starting the CUDA driver.

use std::fmt;
use std::time::Duration;

use crate::{Finding, Holder, Holders, Severity, System, cuda, tpu};

impl System {
    /// Everything that stands between this process and an accelerator, root cause first and
    /// [`Severity::Info`] last. A healthy host gives no warning and no error, and neither does one
    /// with no accelerator. Findings name programs, but never their arguments.
    ///
    /// Like [`Platform::devices`](crate::Platform::devices), this calls `cuInit`, which may block
    /// and leaves a child forked afterwards unable to use CUDA.
    ///
    /// ```no_run
    /// for finding in accel_device::System::new().diagnose() {
    ///     println!("{}: {finding}", finding.severity());
    ///     finding.evidence().iter().for_each(|line| println!("  {line}"));
    /// }
    /// ```
    pub fn diagnose(&self) -> Vec<Finding> {
        self.diagnose_with(|| cuda::diagnose(self.machine()))
    }

    /// Like [`diagnose`](Self::diagnose), but never calls `cuInit`, so the process stays free to
    /// fork. It loads the driver library to read its version, and asks NVML about orphans.
    ///
    /// It cannot see what only a started driver tells: a fabric that is not ready, a GPU's compute
    /// mode, or a fault that leaves no trace on the host.
    ///
    /// ```
    /// use accel_device::{Severity, System};
    ///
    /// let bare = System::builder().root("/nonexistent").environment([("LANG", "C")]).build();
    /// assert!(bare.diagnose_host().iter().all(|finding| finding.severity() == Severity::Info));
    /// ```
    pub fn diagnose_host(&self) -> Vec<Finding> {
        self.diagnose_with(|| cuda::diagnose_host(self.machine()))
    }

    /// Whether there may be a CUDA driver library to load. If not, looking at CUDA runs none of
    /// NVIDIA's code, and so needs no guard against a [`DriverFault`]. Nothing is loaded.
    ///
    /// Not part of the public API: it saves `devices` a process.
    #[doc(hidden)]
    pub fn has_cuda_library(&self) -> bool {
        cuda::has_library(self.machine())
    }

    fn diagnose_with(&self, cuda: impl FnOnce() -> Vec<Finding>) -> Vec<Finding> {
        if !cfg!(target_os = "linux") {
            return self.platforms().iter().flat_map(|each| each.survey().findings).collect();
        }
        let mut findings = cuda();
        findings.extend(tpu::diagnose(self.machine()));
        findings.sort_by_key(|finding| finding.severity() == Severity::Info);
        findings
    }
}

/// What became of another process when it called one of NVIDIA's libraries.
///
/// No process can recover from a driver that hangs or crashes in it. A program that must survive
/// one tries the driver in a child that it execs, as `devices` does, and hands a bad outcome to
/// [`SystemBuilder::cuda_fault`](crate::SystemBuilder::cuda_fault).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DriverFault {
    /// It had no answer after this long.
    TimedOut(Duration),
    /// It died, in the way that the text tells, such as `signal: 11 (SIGSEGV)`.
    Crashed(String),
}

impl fmt::Display for DriverFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut(limit) => write!(f, "did not answer within {limit:?}"),
            Self::Crashed(how) => write!(f, "crashed the process that called it, with {how}"),
        }
    }
}

/// A fault of one device is an error only if it leaves none to use.
pub(crate) fn severity(spares_a_device: bool) -> Severity {
    if spares_a_device { Severity::Warning } else { Severity::Error }
}

impl Holders {
    /// Those who make it busy.
    pub(crate) fn culprits(&self) -> Vec<&Holder> {
        self.processes.iter().filter(|holder| holder.counts).collect()
    }

    /// Whether anyone but this process keeps it.
    pub(crate) fn shuts_us_out(&self) -> bool {
        let is_ours = matches!(self.culprits()[..], [only] if only.pid() == std::process::id());
        self.state == crate::Occupancy::Busy && !is_ours
    }

    /// A finding that `subject` is held by `culprits`, who are among these holders.
    pub(crate) fn blame(&self, code: &'static str, subject: &str, culprits: &[&Holder]) -> Finding {
        let who = match culprits {
            [] => "a process that cannot be seen from here".to_owned(),
            [only] => only.to_string(),
            [first, rest @ ..] => format!("{first} and {} more", rest.len()),
        };
        let pids: String = culprits.iter().map(|holder| format!(" {}", holder.pid())).collect();
        let remedy = match culprits {
            [] => "run `devices holders` as root on the host, outside any container".to_owned(),
            _ => format!("wait for the work to finish, or end it: `kill{pids}`"),
        };
        Finding::error(code, format!("{subject} is held by {who}"))
            .with_evidence(culprits.iter().map(|holder| describe(holder)))
            .with_evidence(self.notes.iter().cloned())
            .with_remedy(remedy)
    }
}

fn describe(holder: &Holder) -> String {
    let ways: Vec<_> = holder.holds().iter().map(ToString::to_string).collect();
    let places = [
        holder.slurm_job().map(|job| format!(", in Slurm job {job}")),
        holder.pod().map(|pod| format!(", in pod {pod}")),
        holder.container().map(|id| format!(", in container {id:.12}")),
    ];
    format!("{holder}: {}{}", ways.join(" and "), String::from_iter(places.into_iter().flatten()))
}
