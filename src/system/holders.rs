//! Asking who holds devices, files and libtpu's lock, and taking that lock.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::platform::backends;
use crate::holders::{self, File, FileSearch, Search};
use crate::{Device, Error, Holders, Result, System, TpuLock, tpu};

/// Something that a process can hold.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Target {
    /// A GPU or a TPU chip. The host is always free.
    Device(Device),
    /// Any file, folder or device node, under the system's root. A TPU's node stands for its chip.
    /// On a GPU's node, known daemons, monitors and desktops do not [count](crate::Holder::counts).
    Path(PathBuf),
    /// The lock that libtpu takes on `/tmp/libtpu_lockfile`.
    TpuLock,
}

impl From<Device> for Target {
    fn from(device: Device) -> Self {
        Self::Device(device)
    }
}

impl From<&Device> for Target {
    fn from(device: &Device) -> Self {
        Self::Device(device.clone())
    }
}

impl From<&Path> for Target {
    fn from(path: &Path) -> Self {
        Self::Path(path.to_owned())
    }
}

impl System {
    /// Who holds each target, in their order. One pass over the processes serves them all.
    ///
    /// ```no_run
    /// use accel_device::{PlatformKind, System, Target};
    ///
    /// let system = System::new();
    /// let chips = system.platform(PlatformKind::Tpu).devices()?;
    /// let targets = chips.iter().map(Target::from).chain([Target::TpuLock]);
    /// for holders in system.holders(targets)? {
    ///     println!("{}", holders.state());
    /// }
    /// # Ok::<(), accel_device::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] for a path that does not exist or cannot be reached.
    pub fn holders(
        &self,
        targets: impl IntoIterator<Item = impl Into<Target>>,
    ) -> Result<Vec<Holders>> {
        let machine = self.machine();
        let mut searches = Vec::new();
        for target in targets {
            searches.push(match target.into() {
                Target::Device(device) => device.holder_search(),
                Target::Path(path) => self.path_search(&path)?,
                Target::TpuLock => Box::new(tpu::LockSearch::new(machine)),
            });
        }
        Ok(holders::find_all(machine, &searches))
    }

    /// The search of the platform whose node `path` is, or else that of an ordinary file.
    fn path_search(&self, path: &Path) -> Result<Box<dyn Search>> {
        let machine = self.machine();
        let file = File::find(machine, path)
            .map_err(|error| Error::InvalidArgument(format!("{}: {error}", path.display())))?;
        let of_node = backends().find_map(|platform| platform.node_search(machine, path, &file));
        Ok(of_node.unwrap_or_else(|| Box::new(FileSearch { file, counts: |_| true })))
    }

    /// Takes the lock on `/tmp/libtpu_lockfile`, so that libtpu refuses to start, in this process
    /// or any other. It touches no chip. With a deadline, it waits for a holder to let go.
    ///
    /// ```no_run
    /// use std::time::{Duration, Instant};
    ///
    /// let system = accel_device::System::new();
    /// let _lock = system.lock_tpu(Some(Instant::now() + Duration::from_secs(60)))?;
    /// let _chip = system.device("tpu:0")?.claim()?;
    /// # Ok::<(), accel_device::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Claim`] if the lock is held, or if the file cannot be opened.
    pub fn lock_tpu(&self, deadline: Option<Instant>) -> Result<TpuLock> {
        TpuLock::take(self.machine(), deadline)
    }
}
