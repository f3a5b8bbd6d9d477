//! A healthy host with one GPU, for a test to break.

use std::fs;
use std::os::unix::fs::symlink;

use accel_device::sim::{Sim, SimBuilder};
use accel_device::{Finding, PlatformKind, Severity, System};
use fixtures::machine::Machine;
use fixtures::nvml::Nvml;

pub const LIBRARY: &str = "/usr/lib64/libcuda.so.1";
pub const DRIVER_LINK: &str = "/sys/bus/pci/devices/0000:10:00.0/driver";
pub const INFORMATION: &str = "/proc/driver/nvidia/gpus/0000:10:00.0/information";

pub struct GpuHost {
    pub machine: Machine,
    pub nvml: Nvml,
    driver: Sim,
}

impl GpuHost {
    /// `cuInit` gives `code`.
    pub fn failing(code: u32) -> Self {
        Self::new(Sim::builder().init_error(code))
    }

    pub fn new(driver: SimBuilder) -> Self {
        let host =
            Self { machine: Machine::new(), nvml: Nvml::new(), driver: driver.build().unwrap() };
        let machine = &host.machine;
        machine.gpu("0000:10:00.0");
        machine.gpu_nodes();
        machine.write("/proc/devices", "Character devices:\n195 nvidia\n510 nvidia-uvm");
        machine.write("/proc/driver/nvidia/version", "NVRM version: Kernel Module  580.95.05");
        let uuid = "GPU-00112233-4455-6677-8899-aabbccddeeff";
        machine.write(INFORMATION, &format!("Model: H100\nGPU UUID: {uuid}\nDevice Minor: 0"));
        host.install("/usr/lib64/libcuda.so.580.95.05");
        host
    }

    /// Makes this file the driver that is found.
    pub fn install(&self, file: &str) {
        fs::copy(self.driver.library_path(), self.machine.path(file)).unwrap();
        _ = fs::remove_file(self.machine.path(LIBRARY));
        self.machine.link(LIBRARY, self.machine.path(file));
    }

    pub fn remove(&self, paths: &[&str]) {
        for path in paths.iter().map(|path| self.machine.path(path)) {
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        }
    }

    pub fn unload_module(&self) {
        self.remove(&["/proc/driver", "/dev", DRIVER_LINK]);
        self.machine.write("/proc/devices", "Character devices:");
    }

    /// Adds the currently running processes to the made-up `/proc`.
    pub fn show_processes(&self) {
        for entry in fs::read_dir("/proc").unwrap().map(Result::unwrap) {
            _ = symlink(entry.path(), self.machine.path("/proc").join(entry.file_name()));
        }
    }

    pub fn system(&self, variables: &[(&str, &str)]) -> System {
        self.machine.builder(variables).nvml_library(self.nvml.path()).build()
    }

    /// Diagnoses a fault that is visible on the host, and checks that every API names the same
    /// causes.
    #[track_caller]
    pub fn explain(&self, variables: &[(&str, &str)]) -> Vec<Finding> {
        let causes = |findings: &[Finding]| {
            let problems = findings.iter().filter(|it| it.severity() != Severity::Info);
            Vec::from_iter(problems.map(Finding::code))
        };
        let system = self.system(variables);
        let (by_the_host, findings) = (system.diagnose_host(), system.diagnose());
        let error = system.platform(PlatformKind::Cuda).devices().unwrap_err();
        assert_eq!(causes(&by_the_host), causes(&findings), "{findings:#?}");
        assert_eq!(causes(error.findings()), causes(&findings));
        findings
    }
}
