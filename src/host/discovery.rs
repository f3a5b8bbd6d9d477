//! Describing the host.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use super::Host;
use crate::device::Facts;
use crate::os::machine::{Machine, field};
use crate::{Device, DeviceId, PlatformKind, Survey};

pub(super) fn survey(machine: &Arc<Machine>) -> Survey {
    let facts = Facts {
        // Arm kernels give no model name.
        name: first_field(machine, "/proc/cpuinfo", "model name")
            .unwrap_or_else(|| format!("{} CPU", std::env::consts::ARCH)),
        memory_bytes: meminfo(machine, "MemTotal"),
        ..Facts::default()
    };
    let device = Device::new(DeviceId::new(PlatformKind::Host, 0), facts, Host, machine);
    Survey { devices: vec![device], findings: Vec::new() }
}

/// What the kernel could hand out without swapping, the page cache included.
pub(crate) fn available_memory(machine: &Machine) -> Option<u64> {
    meminfo(machine, "MemAvailable")
}

fn meminfo(machine: &Machine, key: &str) -> Option<u64> {
    let size = first_field(machine, "/proc/meminfo", key)?;
    size.strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024)
}

/// Stops at the first match: the kernel takes milliseconds to describe hundreds of processors.
fn first_field(machine: &Machine, path: &str, key: &str) -> Option<String> {
    let lines = BufReader::new(File::open(machine.path(path)).ok()?).lines();
    lines.map_while(Result::ok).find_map(|line| field(&line, key).map(str::to_owned))
}
