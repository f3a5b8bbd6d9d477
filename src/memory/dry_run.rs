//! A source with addresses and no memory.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;

use super::Source;

/// A source that hands out addresses with nothing behind them.
///
/// A pool over it places blocks and counts pages just as over a GPU, so it tells what a workload
/// would need, at any size and on any machine. It has no limit of its own.
///
/// ```
/// use accel_device::{DryRun, Pool};
///
/// let pool = Pool::builder().limit(80 << 30).build(DryRun::new())?;
/// let weights = pool.alloc(60 << 30)?;
/// assert!(pool.alloc(30 << 30).is_err());
/// # Ok::<(), accel_device::Error>(())
/// ```
#[derive(Debug)]
pub struct DryRun {
    next_address: u64,
}

impl DryRun {
    /// A source with a GPU's granularity of 2 MiB.
    pub fn new() -> Self {
        // Past what a process can map, so that a pointer made from one by mistake faults.
        Self { next_address: 1 << 57 }
    }
}

impl Default for DryRun {
    fn default() -> Self {
        Self::new()
    }
}

// SAFETY: no address is handed out twice, and none is promised to be memory.
unsafe impl Source for DryRun {
    fn granularity(&self) -> u64 {
        2 << 20
    }

    fn maps_pages(&self) -> bool {
        true
    }

    fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
        let end = self.next_address.checked_add(bytes).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(std::mem::replace(&mut self.next_address, end))
    }

    unsafe fn release(&mut self, _: Range<u64>) -> io::Result<()> {
        Ok(())
    }
}
