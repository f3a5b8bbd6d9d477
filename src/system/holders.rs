//! Asking who holds devices, files and libtpu's lock, all in one pass over the processes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::device::Backend;
use crate::holders::{File, Scan};
use crate::os::machine::Machine;
use crate::{Device, Error, Holders, Occupancy, Result, System, cuda, tpu};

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

impl Device {
    /// Who holds the device. No TPU node is opened, and no process is disturbed.
    ///
    /// Each call reads all of `/proc`, so ask [`System::holders`] about several devices.
    ///
    /// ```no_run
    /// let holders = accel_device::System::new().device("tpu:0")?.holders();
    /// println!("tpu:0 is {}", holders.state());
    /// for holder in holders.processes() {
    ///     println!("{holder} holds it by {:?}", holder.holds());
    /// }
    /// # Ok::<(), accel_device::Error>(())
    /// ```
    pub fn holders(&self) -> Holders {
        Search::device(self).run(self.machine())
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
        let searches = targets.into_iter().map(|target| match target.into() {
            Target::Device(device) => Ok(Search::device(&device)),
            Target::Path(path) => Search::path(machine, &path),
            Target::TpuLock => Ok(Search::TpuLock(tpu::LockSearch::new(machine))),
        });
        Ok(Search::run_all(machine, &searches.collect::<Result<Vec<_>>>()?))
    }
}

/// A target, with the files that stand for it and the rules that judge them.
pub(crate) enum Search {
    Gpu(cuda::GpuSearch),
    Chip(tpu::ChipSearch),
    TpuLock(tpu::LockSearch),
    /// Asked for by path, and so judged with no help from the driver.
    GpuNode(File),
    File(File),
    Host,
}

impl Search {
    pub(crate) fn device(device: &Device) -> Self {
        match device.backend() {
            Backend::Cuda(gpu) => Self::Gpu(cuda::GpuSearch::new(device, gpu)),
            Backend::Tpu(info) => Self::Chip(tpu::ChipSearch::new(device, info)),
            Backend::Host => Self::Host,
        }
    }

    fn path(machine: &Arc<Machine>, path: &Path) -> Result<Self> {
        let file = File::find(machine, path)
            .map_err(|error| Error::InvalidArgument(format!("{}: {error}", path.display())))?;
        if cuda::is_node(machine, path) {
            return Ok(Self::GpuNode(file));
        }
        let is_its_chip = |chip: &Self| chip.files().iter().any(|node| node.object == file.object);
        let chip = tpu::all_chips(machine).iter().map(Self::device).find(is_its_chip);
        Ok(chip.unwrap_or(Self::File(file)))
    }

    fn files(&self) -> &[File] {
        match self {
            Self::Gpu(gpu) => &gpu.nodes,
            Self::Chip(chip) => &chip.nodes,
            Self::TpuLock(lock) => lock.file.as_ref().map_or(&[], std::slice::from_ref),
            Self::GpuNode(file) | Self::File(file) => std::slice::from_ref(file),
            Self::Host => &[],
        }
    }

    pub(crate) fn run(self, machine: &Machine) -> Holders {
        Self::run_all(machine, &[self]).remove(0)
    }

    pub(crate) fn run_all(machine: &Machine, searches: &[Self]) -> Vec<Holders> {
        let is_vfio = |search: &Self| matches!(search, Self::Chip(chip) if chip.is_vfio());
        let files = searches.iter().flat_map(Self::files).collect();
        let scan = Scan::run(machine, files, searches.iter().any(is_vfio));
        let nvml = cuda::LazyNvml::new(machine);
        let judge = |search: &Self| match search {
            Self::Gpu(gpu) => gpu.judge(&scan, &nvml),
            Self::Chip(chip) => chip.judge(machine, &scan),
            Self::TpuLock(lock) => lock.judge(&scan),
            Self::GpuNode(node) => Holders::of_file(&scan, node, |it| !cuda::is_attendant(it)),
            Self::File(file) => Holders::of_file(&scan, file, |_| true),
            Self::Host => Holders { state: Occupancy::Free, ..Holders::default() },
        };
        searches.iter().map(judge).collect()
    }
}
