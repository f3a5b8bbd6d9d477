//! The ioctls that the accel driver allows on a read-only descriptor.

use super::model::Interface;
use super::os;
use crate::{Device, Error, Result};

/// One of the tables through which a chip reaches host memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PageTable {
    /// How many entries it has.
    pub entries: u64,
    /// How many of them map one page each. The others lead to a second level.
    pub simple_entries: u64,
}

impl Device {
    /// The page tables of a v2, v3 or v4 chip. Its node is opened read-only, which disturbs neither
    /// the chip nor its owner.
    ///
    /// ```no_run
    /// for table in accel_device::System::new().device("tpu:0")?.tpu_page_tables()? {
    ///     println!("{} entries", table.entries);
    /// }
    /// # Ok::<(), accel_device::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Unsupported`] for any other device, which is left unopened, and if the kernel
    /// refuses, as gVisor does.
    pub fn tpu_page_tables(&self) -> Result<Vec<PageTable>> {
        let is_accel = self.tpu().is_some_and(|info| info.model.interface == Interface::Accel);
        let tables = match self.paths() {
            [node] if is_accel => os::page_tables(&self.machine().path(node)),
            _ => Err("only a TPU with a /dev/accelN node tells them".to_owned()),
        };
        let id = self.id();
        tables.map_err(|why| Error::Unsupported(format!("cannot read {id}'s page tables: {why}")))
    }
}
