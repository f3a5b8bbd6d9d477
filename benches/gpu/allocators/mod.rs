//! The contenders, behind one small trait.

mod driver;
mod torch;

use std::fmt;

use accel_device::{Allocation, Pool, PoolBuilder, Stream};
use anyhow::Result;
use clap::ValueEnum;

pub use driver::{MemAlloc, MemAllocAsync};
pub use torch::{Shim, Torch};

use crate::gpu::Gpu;

/// Starts with no memory, and gives all of it back when it is dropped.
pub trait Allocator {
    type Block;

    fn alloc(&self, bytes: u64) -> Result<Self::Block>;
    fn free(&self, block: Self::Block) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Contender {
    Pool,
    MemAllocAsync,
    Torch,
    TorchExpandable,
    MemAlloc,
}

impl Contender {
    /// PyTorch's allocator settings, if this is PyTorch.
    pub fn torch_settings(self) -> Option<&'static str> {
        match self {
            Self::Torch => Some("expandable_segments:False"),
            Self::TorchExpandable => Some("expandable_segments:True"),
            _ => None,
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pool => "Pool",
            Self::MemAllocAsync => "cuMemAllocAsync",
            Self::Torch => "PyTorch",
            Self::TorchExpandable => "PyTorch expandable",
            Self::MemAlloc => "cuMemAlloc",
        })
    }
}

pub struct Ours {
    pool: Pool,
    stream: Stream,
}

impl Ours {
    pub fn new(gpu: &Gpu, settings: PoolBuilder) -> Result<Self> {
        let pool = settings.build_on(&gpu.device)?;
        // The pool borrows the shared stream: a new one would cost it time and device memory that
        // the other allocators do not pay.
        // SAFETY: the stream is of this GPU's primary context, and is never destroyed.
        Ok(Self { stream: unsafe { Stream::from_raw(&pool, gpu.stream.cast(), ()) }?, pool })
    }
}

impl Allocator for Ours {
    type Block = Allocation;

    #[inline]
    fn alloc(&self, bytes: u64) -> Result<Allocation> {
        Ok(self.pool.alloc_on(&self.stream, bytes)?)
    }

    #[inline]
    fn free(&self, block: Allocation) -> Result<()> {
        drop(block);
        Ok(())
    }
}
