//! A made-up `/sys`, `/proc` and `/dev`, laid out as the kernel lays them out.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use accel_device::{Finding, PlatformKind, Survey, System, SystemBuilder};
use tempfile::TempDir;

pub const GOOGLE: u16 = 0x1ae0;
pub const NVIDIA: u16 = 0x10de;

pub struct Machine(TempDir);

impl Machine {
    /// A machine with a host bridge and nothing else.
    pub fn new() -> Self {
        let machine = Self(TempDir::new().unwrap());
        machine.pci("0000:00:00.0", 0x8086, 0x1237);
        machine
    }

    /// Where the machine's `path` really is. Its folder exists afterwards.
    pub fn path(&self, path: &str) -> PathBuf {
        let path = self.0.path().join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::write(self.path(path), format!("{text}\n")).unwrap();
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        symlink(target, self.path(path)).unwrap();
    }

    pub fn pci(&self, address: &str, vendor: u16, device: u16) -> Function<'_> {
        let folder = format!("devices/pci0000:00/{address}");
        self.link(&format!("/sys/bus/pci/devices/{address}"), format!("../../../{folder}"));
        Function { machine: self, folder: format!("/sys/{folder}") }
            .set("vendor", &format!("{vendor:#06x}"))
            .set("device", &format!("{device:#06x}"))
            .set("numa_node", "-1")
    }

    pub fn gpu(&self, address: &str) -> Function<'_> {
        self.pci(address, NVIDIA, 0x2330).set("class", "0x030200").driver("nvidia")
    }

    /// The nodes that a working NVIDIA module has, for one GPU.
    pub fn gpu_nodes(&self) {
        for node in ["/dev/nvidiactl", "/dev/nvidia0", "/dev/nvidia-uvm"] {
            self.write(node, "");
        }
    }

    pub fn builder(&self, variables: &[(&str, &str)]) -> SystemBuilder {
        System::builder().root(self.0.path()).environment(variables.iter().copied())
    }

    pub fn system(&self, variables: &[(&str, &str)]) -> System {
        self.builder(variables).build()
    }

    pub fn survey(&self, kind: PlatformKind, variables: &[(&str, &str)]) -> Survey {
        self.system(variables).platform(kind).survey()
    }
}

pub struct Function<'a> {
    machine: &'a Machine,
    folder: String,
}

impl Function<'_> {
    pub fn set(self, attribute: &str, value: &str) -> Self {
        self.machine.write(&format!("{}/{attribute}", self.folder), value);
        self
    }

    pub fn driver(self, name: &str) -> Self {
        let link = format!("{}/driver", self.folder);
        self.machine.link(&link, format!("../../../bus/pci/drivers/{name}"));
        self
    }

    pub fn group(self, group: u32) -> Self {
        let link = format!("{}/iommu_group", self.folder);
        self.machine.link(&link, format!("../../../kernel/iommu_groups/{group}"));
        self
    }

    /// Binds it to `driver`, which registers the node `accelN` at `node`.
    pub fn accel(self, driver: &str, node: &str) -> Self {
        let name = node.rsplit('/').next().unwrap();
        self.machine.write(node, "");
        self.driver(driver).set(&format!("accel/{name}/dev"), "121:0")
    }

    pub fn vfio(self, group: u32) -> Self {
        self.machine.write(&format!("/dev/vfio/{group}"), "");
        self.driver("vfio-pci").group(group)
    }
}

pub fn codes(findings: &[Finding]) -> Vec<&'static str> {
    findings.iter().map(Finding::code).collect()
}
