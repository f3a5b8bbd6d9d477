//! CUDA as a platform, and a GPU as a device.

use std::path::Path;
use std::ptr;
use std::sync::Arc;

use super::diagnosis::{health, kernel_module, occupancy};
use super::discovery;
use super::driver::{self, Gpu};
use super::holders::{GpuSearch, is_monitor, is_node};
use crate::device::{DeviceBackend, PlatformBackend};
use crate::finding::Code;
use crate::holders::{File, FileSearch, Search};
use crate::os::machine::Machine;
use crate::{Device, Finding, Pool, PoolBuilder, Result, Severity, Survey};

pub(crate) struct Cuda;

impl PlatformBackend for Cuda {
    fn survey(&self, machine: &Arc<Machine>) -> Survey {
        if !cfg!(target_os = "linux") {
            return Survey::unsupported(Code::CudaNoGpu);
        }
        discovery::survey(machine)
    }

    fn diagnose(&self, machine: &Arc<Machine>) -> Vec<Finding> {
        let Survey { devices, mut findings } = discovery::survey(machine);
        if !devices.is_empty() {
            findings.extend(occupancy::of_devices(machine, &devices));
            // The driver offers GPUs, so a GPU that another kernel driver has is no fault.
            let wrong_driver = kernel_module::wrong_driver(machine);
            findings.extend(wrong_driver.map(|finding| finding.with_severity(Severity::Info)));
        }
        findings
    }

    fn diagnose_host(&self, machine: &Arc<Machine>) -> Vec<Finding> {
        let mut findings = discovery::inspect(machine);
        if findings.iter().all(|finding| finding.severity() != Severity::Error) {
            findings.extend(health::nvml_fault(machine));
            findings.extend(occupancy::of_nodes(machine));
        }
        findings
    }

    fn node_search(
        &self,
        machine: &Arc<Machine>,
        path: &Path,
        file: &File,
    ) -> Option<Box<dyn Search>> {
        if !is_node(machine, path) {
            return None;
        }
        // A search by path must work when the driver does not, so it leaves NVML out.
        Some(Box::new(FileSearch { file: file.clone(), counts: |holder| !is_monitor(holder) }))
    }
}

impl DeviceBackend for Gpu {
    fn holder_search(&self, device: &Device) -> Box<dyn Search> {
        Box::new(GpuSearch::new(device, self))
    }

    fn build_pool(&self, device: &Device, builder: PoolBuilder) -> Result<Pool> {
        driver::device_pool(builder, device, self)
    }

    fn build_pinned_pool(&self, device: &Device, builder: PoolBuilder) -> Result<Pool> {
        driver::pinned_pool(builder, device, self)
    }

    fn pool_capacity(&self, device: &Device) -> Option<u64> {
        device.memory_bytes()
    }

    fn may_preallocate(&self) -> bool {
        true
    }

    fn driver_id(&self) -> usize {
        ptr::from_ref(self.driver).addr()
    }
}
