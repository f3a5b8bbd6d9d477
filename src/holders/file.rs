//! Knowing a file again, under whatever name a process has it.

use std::io;
use std::path::Path;

use crate::machine::Machine;
use crate::os::file::{self, DeviceNumber, Kind, Status};

/// What a descriptor or mapping leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Object {
    /// A device, through any node with its number: a container's `/dev` has nodes of its own.
    Character(DeviceNumber),
    Block(DeviceNumber),
    Inode(DeviceNumber, u64),
    /// A device handed out by a VFIO group. Only new kernels tell its PCI address.
    VfioDevice(Option<String>),
}

impl From<Status> for Object {
    fn from(status: Status) -> Self {
        match status.kind {
            Kind::Character(number) => Self::Character(number),
            Kind::Block(number) => Self::Block(number),
            Kind::Plain | Kind::Other => Self::Inode(status.file_system, status.inode),
        }
    }
}

/// A file to search for. Finding it opens nothing.
#[derive(Clone, Debug)]
pub(crate) struct File {
    pub(crate) object: Object,
    /// How `maps` and `locks` may spell it. On overlayfs and Btrfs they give the mount's number,
    /// and `stat` gives another.
    inodes: Vec<(DeviceNumber, u64)>,
}

impl File {
    pub(crate) fn find(machine: &Machine, path: impl AsRef<Path>) -> io::Result<Self> {
        let path = machine.path(path);
        let status = file::status(&path)?;
        let numbers = [Some(status.file_system), mount_number(machine, &path)];
        let inodes = numbers.into_iter().flatten().map(|number| (number, status.inode)).collect();
        Ok(Self { object: status.into(), inodes })
    }

    /// The character device that sysfs spells `121:0`, whether or not it has a node here.
    pub(crate) fn character_device(number: &str) -> Option<Self> {
        Some(Self { object: Object::Character(device_number(number, 10)?), inodes: Vec::new() })
    }

    pub(super) fn is_inode(&self, file_system: DeviceNumber, inode: u64) -> bool {
        self.inodes.contains(&(file_system, inode))
    }
}

pub(super) fn device_number(text: &str, radix: u32) -> Option<DeviceNumber> {
    let (major, minor) = text.split_once(':')?;
    Some((u32::from_str_radix(major, radix).ok()?, u32::from_str_radix(minor, radix).ok()?))
}

fn mount_number(machine: &Machine, path: &Path) -> Option<DeviceNumber> {
    let path = path.canonicalize().ok()?;
    let table = machine.read("/proc/self/mountinfo")?;
    let mounts = table.lines().filter_map(|line| {
        let mut fields = line.split(' ');
        let (number, point) = (fields.nth(2)?, fields.nth(1)?.replace(r"\040", " "));
        path.starts_with(&point).then_some((point.len(), number))
    });
    // Of several mounts on one point this takes the last, which covers the others.
    device_number(mounts.max_by_key(|(depth, _)| *depth)?.1, 10)
}
