//! Made-up TPU hosts whose `/proc` is the real one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use accel_device::{ClaimError, Device, Error, Hold, Holder, Holders, System, Target};

use crate::machine::{GOOGLE, Machine};

pub const LOCK_FILE: &str = "/tmp/libtpu_lockfile";

pub fn host() -> Machine {
    let machine = Machine::new();
    machine.link("/proc", "/proc");
    machine.link("/etc", "/etc");
    machine.path(LOCK_FILE);
    fs::set_permissions(machine.path("/"), fs::Permissions::from_mode(0o755)).unwrap();
    machine
}

/// Two v4 chips, whose nodes are plain files and whose driver tells nothing.
pub fn accel_host() -> Machine {
    let machine = host();
    for index in 0..2 {
        let chip = machine.pci(&format!("0000:00:0{}.0", index + 4), GOOGLE, 0x005e);
        chip.accel("tpu_v4", &format!("/dev/accel{index}"));
    }
    machine
}

/// Two v5e chips, in groups 1 and 2.
pub fn vfio_host() -> Machine {
    let machine = host();
    for group in 1..3 {
        machine.pci(&format!("0000:00:0{}.0", group + 3), GOOGLE, 0x0063).vfio(group);
    }
    machine
}

impl Machine {
    pub fn chip(&self, index: u32) -> Device {
        self.system(&[]).device(&format!("tpu:{index}")).unwrap()
    }

    /// Makes the accel driver name the owner of the first chip; 0 is nobody.
    pub fn set_owner(&self, pid: u32) {
        let folder = "/sys/bus/pci/devices/0000:00:04.0/accel/accel0";
        self.write(&format!("{folder}/is_device_owned"), if pid == 0 { "0" } else { "1" });
        self.write(&format!("{folder}/device_owner"), &pid.to_string());
    }

    pub fn replace_node(&self, node: &str, target: &str) {
        fs::remove_file(self.path(node)).unwrap();
        self.link(node, target);
    }
}

pub fn holders_of(path: &Path) -> Holders {
    System::new().holders([path]).unwrap().remove(0)
}

pub fn lock_holders(system: &System) -> Holders {
    system.holders([Target::TpuLock]).unwrap().remove(0)
}

pub fn holds(holders: &Holders) -> Vec<(u32, Vec<Hold>)> {
    holders.processes().iter().map(|holder| (holder.pid(), holder.holds().to_vec())).collect()
}

pub fn pids(holders: &Holders) -> Vec<u32> {
    holders.processes().iter().map(Holder::pid).collect()
}

#[track_caller]
pub fn assert_notes(holders: &Holders, text: &str) {
    assert!(holders.notes().iter().any(|note| note.contains(text)), "{holders:?}");
}

/// Whether the tests run outside any container, so that a driver's pids are theirs.
pub fn has_host_pids() -> bool {
    fs::read_link("/proc/self/ns/pid").unwrap() == Path::new("pid:[4026531836]")
}

#[track_caller]
pub fn refused<T: std::fmt::Debug>(outcome: Result<T, Error>) -> ClaimError {
    match outcome {
        Err(Error::Claim(error)) => *error,
        other => panic!("expected a refusal, not {other:?}"),
    }
}
