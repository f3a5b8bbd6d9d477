//! A pool's figures, at any time and when it runs out.

use std::fmt;

use crate::ByteSize;

/// A pool's figures at one instant, in bytes unless they say otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// What was asked for, over all live blocks. Rounding and cached memory are not in it.
    pub in_use: u64,
    /// The most that `in_use` has been, over all streams together.
    pub peak_in_use: u64,
    /// The number of live blocks, not counting empty ones.
    pub live_blocks: u64,
    /// What the pool holds from its source, in use or not.
    pub reserved: u64,
    /// The most that `reserved` has been.
    pub peak_reserved: u64,
    /// What `reserved` may not pass.
    pub limit: Option<u64>,
    /// The largest hole that has memory behind it.
    pub largest_free: u64,
    /// The unit in which the pool takes and returns memory. On a source of regions, the smallest
    /// region that it asks for by choice.
    pub page_size: u64,
    /// The number of pages that were taken out of holes to serve requests.
    pub pages_moved: u64,
}

/// A request that a pool could not serve, with the pool's figures just after, in bytes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct OutOfMemory {
    /// The size of the request.
    pub requested: u64,
    /// As [`Stats::in_use`].
    pub in_use: u64,
    /// As [`Stats::reserved`].
    pub reserved: u64,
    /// As [`Stats::limit`].
    pub limit: Option<u64>,
    /// As [`Stats::largest_free`].
    pub largest_free: u64,
    /// What the device has left for anyone, if it can tell.
    pub device_free: Option<u64>,
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [requested, in_use, reserved, largest_free] =
            [self.requested, self.in_use, self.reserved, self.largest_free].map(ByteSize);
        write!(f, "out of memory for {requested}: {in_use} in use, {reserved} reserved")?;
        if let Some(limit) = self.limit {
            write!(f, " of a limit of {}", ByteSize(limit))?;
        }
        write!(f, ", largest free block {largest_free}")?;
        if let Some(free) = self.device_free {
            write!(f, ", {} free on the device", ByteSize(free))?;
        }
        Ok(())
    }
}
