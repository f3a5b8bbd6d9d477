//! `/dev/accelN`: the Cloud TPU driver of generations v2 to v4.
//!
//! A read-only open disturbs nothing and allows the three page-table queries. A read-write open
//! **resets the chip** and makes the process its owner until the last such descriptor closes,
//! which resets it again. Every other request is for the owner, and gives others `EPERM`.
//!
//! `CAP_SYS_ADMIN` passes for ownership: root can reset another process's chip through a
//! read-only descriptor.
//!
//! Identify a node by its PCI ids before opening it. Coral's Edge TPU gives these request numbers
//! other meanings, and `/dev/accel/accelN` belongs to other vendors.
//!
//! ```no_run
//! use accel_device_sys::tpu::Chip;
//!
//! let chip = Chip::open_read_only("/dev/accel0")?;
//! for table in 0..chip.page_table_count()? {
//!     println!("table {table} has {} entries", chip.page_table_size(table)?);
//! }
//! # Ok::<(), accel_device_sys::NodeError>(())
//! ```

use std::ffi::c_ulong;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;
use std::ptr::NonNull;

use libc::{_IO, _IOR, _IOW, _IOWR};

use crate::node::payload::{
    accel_tpu_debug_access as DebugAccess, accel_tpu_dma_buf as DmaBuf,
    accel_tpu_eventfd as EventFd, accel_tpu_interrupt as Interrupt,
    accel_tpu_page_table as PageTable,
};
use crate::node::{Access, Node, NodeError, Request};

macro_rules! requests {
    ($($name:ident = $number:expr;)*) => {
        $(const $name: Request = Request(stringify!($name), $number);)*
    };
}

/// The type byte of the requests that all generations share.
const COMMON: u32 = 0xdc;
/// The type byte of the requests of v2 and v3 alone.
const V2: u32 = 0x7f;

requests! {
    RESET = _IOW::<c_ulong>(COMMON, 0);
    SET_EVENTFD = _IOW::<EventFd>(COMMON, 1);
    CLEAR_EVENTFD = _IOW::<c_ulong>(COMMON, 2);
    NUMBER_PAGE_TABLES = _IOR::<u64>(COMMON, 4);
    PAGE_TABLE_SIZE = _IOWR::<PageTable>(COMMON, 5);
    SIMPLE_PAGE_TABLE_SIZE = _IOWR::<PageTable>(COMMON, 6);
    PARTITION_PAGE_TABLE = _IOW::<PageTable>(COMMON, 7);
    MAP_BUFFER = _IOW::<PageTable>(COMMON, 8);
    UNMAP_BUFFER = _IOW::<PageTable>(COMMON, 9);
    CLEAR_INTERRUPT_COUNTS = _IO(COMMON, 10);
    REGISTER_INTERRUPT = _IOW::<Interrupt>(COMMON, 11);
    UNREGISTER_INTERRUPT = _IOW::<c_ulong>(COMMON, 12);
    MAP_DMA_BUF = _IOW::<DmaBuf>(COMMON, 13);
    SET_DEBUG_TC_CSR_ACCESS = _IOW::<DebugAccess>(V2, 1);
}

/// The argument of [`Chip::reset`]. Each generation accepts one, and gives `EINVAL` for others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResetKind(pub u32);

impl ResetKind {
    /// The reset of v2 and v3.
    pub const V2_V3: Self = Self(3);
    /// The reset of v4.
    pub const V4: Self = Self(1);
}

/// An open `/dev/accelN`. The descriptor is close-on-exec, and is closed on drop.
#[derive(Debug)]
pub struct Chip(Node);

impl Chip {
    /// Opens the node without owning or resetting the chip, be it free, owned or dead.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self, NodeError> {
        Node::open(path.as_ref(), Access::ReadOnly).map(Self)
    }

    /// Takes ownership of the chip, which **resets it** unless this process already owns it.
    ///
    /// # Errors
    ///
    /// | errno | Cause |
    /// |---|---|
    /// | `EPERM` | Another process owns the chip, or a device cgroup forbids it |
    /// | `EINVAL` | The chip is still faulty after the reset, or is being probed or removed |
    /// | `EBUSY` | The firmware is not ready. The call first blocks for tens of seconds, and longer behind other openers |
    /// | `ENXIO` | No driver is behind the node |
    pub fn open_read_write(path: impl AsRef<Path>) -> Result<Self, NodeError> {
        Node::open(path.as_ref(), Access::ReadWrite).map(Self)
    }

    /// The path that was opened.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// How many page tables the chip has. Harmless.
    #[doc(alias = "NUMBER_PAGE_TABLES")]
    pub fn page_table_count(&self) -> Result<u32, NodeError> {
        let mut count = 0u64;
        // SAFETY: the driver writes eight bytes and does nothing else.
        unsafe { self.0.send(NUMBER_PAGE_TABLES, &mut count) }?;
        // It copies them out of an `int`, so the upper half is junk.
        Ok(count as u32)
    }

    /// How many entries a page table has. Harmless; a table that does not exist gives `EFAULT`.
    pub fn page_table_size(&self, table: u32) -> Result<u64, NodeError> {
        self.query_size(PAGE_TABLE_SIZE, table)
    }

    /// How many of a page table's entries are simple, not extended. Harmless.
    pub fn simple_page_table_size(&self, table: u32) -> Result<u64, NodeError> {
        self.query_size(SIMPLE_PAGE_TABLE_SIZE, table)
    }

    fn query_size(&self, request: Request, table: u32) -> Result<u64, NodeError> {
        let mut payload = PageTable { page_table_index: table.into(), ..Default::default() };
        // SAFETY: both size queries fill in this payload and do nothing else.
        unsafe { self.0.send(request, &mut payload) }?;
        Ok(payload.size)
    }

    /// **Resets the chip**, ending whatever runs on it.
    pub fn reset(&self, kind: ResetKind) -> Result<(), NodeError> {
        // SAFETY: the request takes a value, and a reset writes to no host memory.
        unsafe { self.0.send_value(RESET, kind.0 as usize) }
    }

    /// Makes an interrupt signal an eventfd, on v2 and v3. v4 gives even its owner `EPERM`.
    pub fn set_eventfd(&self, interrupt: u32, eventfd: impl AsFd) -> Result<(), NodeError> {
        let mut payload = EventFd { interrupt: interrupt.into(), event_fd: raw(&eventfd) };
        // SAFETY: this is the request's payload, and the kernel keeps its own hold on the eventfd.
        unsafe { self.0.send(SET_EVENTFD, &mut payload) }
    }

    /// Undoes [`Self::set_eventfd`].
    pub fn clear_eventfd(&self, interrupt: u32) -> Result<(), NodeError> {
        // SAFETY: the request takes a value, and only drops the kernel's hold on an eventfd.
        unsafe { self.0.send_value(CLEAR_EVENTFD, interrupt as usize) }
    }

    /// Zeroes the counters that sysfs shows as `interrupt_counts`.
    pub fn clear_interrupt_counts(&self) -> Result<(), NodeError> {
        // SAFETY: the request takes no argument, and touches only the driver's counters.
        unsafe { self.0.send_value(CLEAR_INTERRUPT_COUNTS, 0) }
    }

    /// Makes an interrupt signal an eventfd, and names the register that controls it, on v4.
    /// v2 and v3 give even their owner `EPERM`.
    ///
    /// # Safety
    ///
    /// The driver writes to the register at `register_offset` in PCI BAR `bar`. It must be that
    /// interrupt's: a write to another could start a transfer into mapped host memory.
    pub unsafe fn register_interrupt(
        &self,
        interrupt: u32,
        eventfd: impl AsFd,
        bar: u32,
        register_offset: u64,
    ) -> Result<(), NodeError> {
        let mut payload = Interrupt {
            interrupt: interrupt.into(),
            event_fd: raw(&eventfd),
            bar_index: bar.into(),
            register_offset,
        };
        // SAFETY: this is the request's payload, and the caller vouches for the register.
        unsafe { self.0.send(REGISTER_INTERRUPT, &mut payload) }
    }

    /// Undoes [`Self::register_interrupt`].
    pub fn unregister_interrupt(&self, interrupt: u32) -> Result<(), NodeError> {
        // SAFETY: the request takes a value, and only unbinds the interrupt.
        unsafe { self.0.send_value(UNREGISTER_INTERRUPT, interrupt as usize) }
    }

    /// Makes the first `simple_entries` entries of a page table simple, and the rest extended.
    ///
    /// # Errors
    ///
    /// `EINVAL`, with nothing sent, unless the chip has two page tables, as v2 and v3 do. The
    /// driver of v4 would keep a lock, and then hang the close and every later open for good.
    pub fn partition_page_table(&self, table: u32, simple_entries: u64) -> Result<(), NodeError> {
        if self.page_table_count()? != 2 {
            let reason = "only v2 and v3, which have two page tables, can partition them";
            return Err(self.0.refuse(PARTITION_PAGE_TABLE, reason));
        }
        let mut payload = PageTable {
            page_table_index: table.into(),
            size: simple_entries,
            ..Default::default()
        };
        // SAFETY: this is the request's payload, and it gives the chip no new memory to reach.
        unsafe { self.0.send(PARTITION_PAGE_TABLE, &mut payload) }
    }

    /// Pins host memory and shows it to the chip at `device_address`. `host` must be whole pages.
    ///
    /// # Safety
    ///
    /// Until it is unmapped the chip may read and write `host` at any time. It must stay
    /// allocated, and no reference may cover a part that the chip is working on. It must also be
    /// marked `MADV_DONTFORK`, or a fork can leave the chip with pages that the process has lost.
    pub unsafe fn map_buffer(
        &self,
        table: u32,
        host: NonNull<[u8]>,
        device_address: u64,
    ) -> Result<(), NodeError> {
        // SAFETY: this is the request's payload, and the caller vouches for the memory.
        unsafe { self.0.send(MAP_BUFFER, &mut buffer(table, host, device_address)) }
    }

    /// Undoes [`Self::map_buffer`], given the same arguments.
    ///
    /// # Safety
    ///
    /// The chip must have finished with the buffer, because the kernel may reuse its pages.
    pub unsafe fn unmap_buffer(
        &self,
        table: u32,
        host: NonNull<[u8]>,
        device_address: u64,
    ) -> Result<(), NodeError> {
        // SAFETY: this is the request's payload, and the caller vouches that no transfer is left.
        unsafe { self.0.send(UNMAP_BUFFER, &mut buffer(table, host, device_address)) }
    }

    /// Shows a dma-buf to the chip at `device_address`.
    ///
    /// # Safety
    ///
    /// The chip may then write to the buffer at any time, so no reference into a mapping of it
    /// may cover a part that the chip is working on.
    pub unsafe fn map_dma_buf(
        &self,
        table: u32,
        dma_buf: impl AsFd,
        device_address: u64,
    ) -> Result<(), NodeError> {
        let mut payload = DmaBuf {
            page_table_index: table.into(),
            device_address,
            dma_buf_fd: dma_buf.as_fd().as_raw_fd(),
            padding: 0,
        };
        // SAFETY: this is the request's payload, and the caller vouches for the memory.
        unsafe { self.0.send(MAP_DMA_BUF, &mut payload) }
    }

    /// Turns debug access to a TensorCore's registers on or off. Only v2 and v3 have it.
    #[doc(alias = "SET_DEBUG_TC_CSR_ACCESS")]
    pub fn set_debug_access(&self, tensor_node: u16, enable: bool) -> Result<(), NodeError> {
        let mut payload = DebugAccess { tensor_node: tensor_node.into(), enable: enable.into() };
        // SAFETY: this is the request's payload, and the driver chooses the register it writes.
        unsafe { self.0.send(SET_DEBUG_TC_CSR_ACCESS, &mut payload) }
    }
}

impl AsFd for Chip {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn raw(fd: &impl AsFd) -> u64 {
    fd.as_fd().as_raw_fd() as u64
}

fn buffer(table: u32, host: NonNull<[u8]>, device_address: u64) -> PageTable {
    PageTable {
        page_table_index: table.into(),
        size: host.len() as u64,
        host_address: host.as_ptr().expose_provenance() as u64,
        device_address,
    }
}
