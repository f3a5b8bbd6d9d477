//! The way in: a machine's platforms, and the choice among them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::os::machine::{Environment, Machine};
use crate::{Device, DeviceId, DriverFault, Error, Platform, PlatformKind, Result, Unavailable};

const PLATFORMS_VARIABLE: &str = "ACCEL_PLATFORMS";

/// A machine and its platforms. Making one touches nothing, and it is cheap to clone.
///
/// ```no_run
/// let system = accel_device::System::new();
/// for platform in system.platforms() {
///     match platform.devices() {
///         Ok(devices) => println!("{}: {devices:?}", platform.name()),
///         Err(why) => println!("{why}"),
///     }
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct System {
    machine: Arc<Machine>,
}

impl System {
    /// This machine, under this process's environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// A system with other files, other variables or another CUDA library.
    pub fn builder() -> SystemBuilder {
        SystemBuilder::default()
    }

    /// Every platform, present or not, by priority: CUDA, TPU, host.
    pub fn platforms(&self) -> Vec<Platform> {
        PlatformKind::BY_PRIORITY.map(|kind| self.platform(kind)).into()
    }

    /// One platform, present or not.
    pub fn platform(&self, kind: PlatformKind) -> Platform {
        Platform { kind, machine: Arc::clone(&self.machine) }
    }

    /// The device called `cuda:N`, `tpu:N` or `host`. Only its own platform is looked at.
    ///
    /// # Errors
    ///
    /// [`Error::Unavailable`] if the platform or the device cannot be used,
    /// [`Error::NoSuchDevice`] if the index is too high, and [`Error::InvalidArgument`] if the
    /// text is not an id.
    pub fn device(&self, id: &str) -> Result<Device> {
        let id: DeviceId = id.parse()?;
        let survey = self.platform(id.platform()).survey();
        let usable = || survey.devices.iter().filter(|device| device.is_usable());
        if let Some(device) = usable().find(|device| device.id() == id) {
            return Ok(device.clone());
        }

        let available: Vec<_> = usable().map(Device::id).collect();
        let mut findings = survey.findings;
        if findings.iter().any(|finding| finding.device() == Some(id)) {
            findings.retain(|finding| finding.device() == Some(id));
        } else if !available.is_empty() {
            return Err(Error::NoSuchDevice { id, available });
        }
        Err(Unavailable { platform: id.platform(), findings }.into())
    }

    /// Chooses the best platform that is [ready](crate::Survey::status), and keeps the reasons for passing over better ones.
    ///
    /// `ACCEL_PLATFORMS`, a comma list, replaces the order of priority: the first is chosen, every
    /// one must work, and no other is looked at.
    ///
    /// ```no_run
    /// let choice = accel_device::System::new().choose()?;
    /// for why in choice.passed_over() {
    ///     eprintln!("{why}");
    /// }
    /// println!("running on {}", choice.devices()[0].id());
    /// # Ok::<(), accel_device::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Only under `ACCEL_PLATFORMS`: [`Error::InvalidVariable`] for an unknown name, and
    /// [`Error::Unavailable`] for a listed platform that fails.
    pub fn choose(&self) -> Result<Choice> {
        if let [first, others @ ..] = &self.listed_platforms()?[..] {
            let devices = self.platform(*first).ready_devices()?;
            for &other in others {
                self.platform(other).ready_devices()?;
            }
            return Ok(Choice { devices, passed_over: Vec::new() });
        }

        let mut passed_over = Vec::new();
        for platform in self.platforms() {
            match platform.ready_devices() {
                Ok(devices) => return Ok(Choice { devices, passed_over }),
                Err(why) => passed_over.push(why),
            }
        }
        unreachable!("the host is always there")
    }

    pub(crate) fn machine(&self) -> &Arc<Machine> {
        &self.machine
    }

    fn listed_platforms(&self) -> Result<Vec<PlatformKind>> {
        let value = self.machine.environment.get(PLATFORMS_VARIABLE).unwrap_or_default();
        let names = value.split(',').filter(|name| !name.trim().is_empty());
        names.map(str::parse).collect::<Result<_>>().map_err(|error| Error::InvalidVariable {
            variable: PLATFORMS_VARIABLE,
            value: value.clone(),
            reason: error.to_string(),
        })
    }
}

/// The platform that [`System::choose`] settled on.
#[derive(Clone, Debug)]
pub struct Choice {
    devices: Vec<Device>,
    passed_over: Vec<Unavailable>,
}

impl Choice {
    /// The chosen platform.
    pub fn platform(&self) -> PlatformKind {
        self.devices[0].id().platform()
    }

    /// Its usable devices. There is at least one.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// Why each platform of higher priority was not chosen.
    pub fn passed_over(&self) -> &[Unavailable] {
        &self.passed_over
    }
}

/// Replaces what a [`System`] sees, so that tests run unprivileged and in parallel.
///
/// ```
/// use accel_device::{PlatformKind, System};
///
/// let bare = System::builder().root("/nonexistent").environment([("LANG", "C")]).build();
/// let choice = bare.choose()?;
/// assert_eq!(choice.platform(), PlatformKind::Host);
/// assert_eq!(choice.passed_over()[0].findings()[0].code(), "cuda.no-gpu");
/// # Ok::<(), accel_device::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct SystemBuilder {
    machine: Machine,
}

impl SystemBuilder {
    /// Reads `/sys`, `/proc` and `/dev` under this folder.
    ///
    /// The CUDA library is then sought only under it too, never through the dynamic loader.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.machine.root = Some(folder.into()).filter(|folder| folder != Path::new("/"));
        self
    }

    /// Uses these variables and none of the process's.
    ///
    /// A driver still reads the process's own, so `CUDA_VISIBLE_DEVICES` here hides no GPU.
    pub fn environment<K, V>(mut self, variables: impl IntoIterator<Item = (K, V)>) -> Self
    where
        K: Into<OsString>,
        V: Into<OsString>,
    {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.machine.environment = Environment::Given(variables.collect());
        self
    }

    /// Loads this CUDA driver library and no other, whatever `ACCEL_CUDA_LIBRARY` says.
    ///
    /// The path is not under the [`root`](Self::root). Its code runs in this process, so name only
    /// a library that you trust to implement the driver API.
    pub fn cuda_library(mut self, path: impl Into<PathBuf>) -> Self {
        self.machine.cuda_library = Some(path.into());
        self
    }

    /// Loads this NVML library and no other, whatever `ACCEL_NVML_LIBRARY` says.
    ///
    /// A system with another root or another CUDA library uses the machine's own NVML only if it
    /// is named here, as `libnvidia-ml.so.1`. Name only a library that you trust.
    pub fn nvml_library(mut self, path: impl Into<PathBuf>) -> Self {
        self.machine.nvml_library = Some(path.into());
        self
    }

    /// Never loads the CUDA driver, which has failed another process. CUDA is then unavailable,
    /// with the finding `cuda.init-timeout` or `cuda.init-crashed`.
    pub fn cuda_fault(mut self, fault: DriverFault) -> Self {
        self.machine.cuda_fault = Some(fault);
        self
    }

    /// Never loads NVML, which has failed another process. The GPUs stay usable, with a warning,
    /// and their holders are known by their descriptors alone.
    pub fn nvml_fault(mut self, fault: DriverFault) -> Self {
        self.machine.nvml_fault = Some(fault);
        self
    }

    /// Makes the system. Nothing is touched yet.
    pub fn build(self) -> System {
        System { machine: Arc::new(self.machine) }
    }
}
