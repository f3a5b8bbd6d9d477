//! The identity of a file, whichever path a process opened it by.

use std::io;
use std::path::Path;

use crate::os::file::{self, DeviceNumber, Kind, Status};
use crate::os::machine::Machine;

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
    /// The file is in a container's own image, so no outside process can open it.
    pub(super) is_private: bool,
}

impl File {
    pub(crate) fn find(machine: &Machine, path: impl AsRef<Path>) -> io::Result<Self> {
        let path = machine.path(path);
        let status = file::status(&path)?;
        let mount = Mount::of(machine, &path);
        let numbers = [Some(status.file_system), mount.map(|mount| mount.number)];
        let inodes = numbers.into_iter().flatten().map(|number| (number, status.inode)).collect();
        let object = status.into();
        let is_private = matches!(object, Object::Inode(..)) && mount.is_some_and(|it| it.is_image);
        Ok(Self { object, inodes, is_private })
    }

    /// The character device that sysfs spells `121:0`, whether or not it has a node here.
    pub(crate) fn character_device(number: &str) -> Option<Self> {
        let object = Object::Character(device_number(number, 10)?);
        Some(Self { object, inodes: Vec::new(), is_private: false })
    }

    pub(super) fn is_inode(&self, file_system: DeviceNumber, inode: u64) -> bool {
        self.inodes.contains(&(file_system, inode))
    }
}

pub(super) fn device_number(text: &str, radix: u32) -> Option<DeviceNumber> {
    let (major, minor) = text.split_once(':')?;
    Some((u32::from_str_radix(major, radix).ok()?, u32::from_str_radix(minor, radix).ok()?))
}

#[derive(Clone, Copy)]
struct Mount {
    number: DeviceNumber,
    /// An overlay on `/`, which is how a container gets a copy of its image.
    is_image: bool,
}

impl Mount {
    fn of(machine: &Machine, path: &Path) -> Option<Self> {
        let path = path.canonicalize().ok()?;
        let table = machine.read("/proc/self/mountinfo")?;
        let mounts = table.lines().filter_map(|line| {
            let mut fields = line.split(' ');
            let (number, point) = (fields.nth(2)?, fields.nth(1)?.replace(r"\040", " "));
            let kind = fields.skip_while(|&field| field != "-").nth(1);
            let is_image = point == "/" && kind.is_some_and(|kind| kind.contains("overlay"));
            let mount = Self { number: device_number(number, 10)?, is_image };
            path.starts_with(&point).then_some((point.len(), mount))
        });
        // Of several mounts on one point this takes the last, which covers the others.
        Some(mounts.max_by_key(|(depth, _)| *depth)?.1)
    }
}
