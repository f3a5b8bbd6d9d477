//! `/dev/vfio/G`: the node of TPU v5e and later, named after the chip's IOMMU group.
//!
//! The open is exclusive in every mode, even within a process. **Opening a group just to look can
//! make a job that is starting fail**, so open one only to keep it.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use crate::node::payload::accel_vfio_group_status;
use crate::node::{Access, Node, NodeError, Request};

// VFIO's numbers carry no size: each payload starts with its own.
const GROUP_GET_STATUS: Request = Request("VFIO_GROUP_GET_STATUS", libc::_IO(b';' as u32, 103));

/// An open VFIO group. The descriptor is close-on-exec, and the group is released on drop.
#[derive(Debug)]
pub struct Group(Node);

impl Group {
    /// Takes the group. This neither enables nor resets its devices.
    ///
    /// # Errors
    ///
    /// `EBUSY` while anyone has the group open, or holds a descriptor or mapping of its devices.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, NodeError> {
        Node::open(path.as_ref(), Access::ReadWrite).map(Self)
    }

    /// The path that was opened.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Asks the kernel how far the group is set up.
    #[doc(alias = "VFIO_GROUP_GET_STATUS")]
    pub fn status(&self) -> Result<GroupStatus, NodeError> {
        let argsz = size_of::<accel_vfio_group_status>() as u32;
        let mut payload = accel_vfio_group_status { argsz, flags: 0 };
        // SAFETY: the kernel writes at most `argsz` bytes of the payload and does nothing else.
        unsafe { self.0.send(GROUP_GET_STATUS, &mut payload) }?;
        Ok(GroupStatus { flags: payload.flags })
    }
}

impl AsFd for Group {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// How far a [`Group`] is set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupStatus {
    flags: u32,
}

impl GroupStatus {
    const VIABLE: u32 = 1;
    const CONTAINER_SET: u32 = 2;

    /// Whether the group can be used: none of its devices is bound to a driver of the host.
    pub fn is_viable(self) -> bool {
        self.flags & Self::VIABLE != 0
    }

    /// Whether the group has been added to a container.
    pub fn has_container(self) -> bool {
        self.flags & Self::CONTAINER_SET != 0
    }
}
