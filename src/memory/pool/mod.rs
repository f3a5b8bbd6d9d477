//! The pool: a limit, growth, streams and statistics around the BFC core.
//!
//! Each stream has an [`arena`] that serves hits under its own lock. A miss goes to the [`miss_path`],
//! which grows the [`backing`] or, under [`pressure`], takes memory from other arenas and from holes.
//! The [`registry`] keeps the peak exact, and [`pending`] holds blocks that other streams still use.

mod access;
mod arena;
mod builder;
mod capture;
mod core;
mod miss;
mod oom;
mod raw;
mod recording;
mod request;
mod stats;
mod teardown;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub(crate) use access::{Access, in_order};
pub(crate) use arena::Arena;
pub use arena::allocation::Allocation;
pub use builder::PoolBuilder;
pub(crate) use builder::PoolParts;
pub use capture::{Capture, GraphMemory};
pub use oom::{LabelUse, OutOfMemory, ProcessUse};
pub use raw::AddressFault;
pub use recording::Recording;
pub use request::Request;
pub use stats::Stats;

use self::core::PoolCore;
use crate::memory::Queue;
use crate::{Error, Result, Stream};

/// A best-fit, coalescing pool of device memory. Clones are handles to the same pool.
///
/// It grows on demand and keeps what is freed, so once it is warm, allocating and freeing on one
/// stream make no driver call, system call or heap allocation. When it reaches its limit, or the
/// device is full, it moves pages out of holes: fragmentation alone never fails a request.
///
/// ```
/// let pool = accel_device::System::new().device("host")?.pool()?;
/// let stream = pool.create_stream()?;
///
/// let mut block = pool.alloc_on(&stream, 16)?;
/// stream.upload(&[1f32, 2., 3., 4.], &mut block)?;
/// let mut back = [0f32; 2];
/// stream.download(block.slice(8..)?, &mut back)?;
/// assert_eq!(back, [3., 4.]);
/// # Ok::<(), accel_device::Error>(())
/// ```
///
/// The memory goes back to its source when the last handle, stream and block are gone. A forked
/// child cannot use its parent's pool: calls fail with [`Error::Forked`], and drops do nothing.
#[derive(Clone)]
pub struct Pool(Arc<Handle>);

/// Counts the pool's users apart from its blocks.
struct Handle {
    core: Arc<PoolCore>,
    /// Saves the fast path a load.
    default: Arc<Arena>,
}

impl Pool {
    /// The settings for a pool of your own. [`Device::pool`](crate::Device::pool) gives the one
    /// that the whole process shares.
    pub fn builder() -> PoolBuilder {
        PoolBuilder::new()
    }

    fn new(core: Arc<PoolCore>) -> Self {
        Self(Arc::new(Handle { default: Arc::clone(&core.default), core }))
    }

    /// Allocates on the default stream, at a multiple of 256 bytes. Zero bytes always succeed.
    ///
    /// # Errors
    ///
    /// [`Error::OutOfMemory`], or a failure of the driver. Neither harms the pool or its blocks.
    #[inline]
    pub fn alloc(&self, bytes: u64) -> Result<Allocation> {
        self.default_arena().allocate(bytes)
    }

    /// Allocates a block that is ready for work on `stream`.
    ///
    /// # Errors
    ///
    /// As [`Pool::alloc`], and if the stream is another pool's.
    #[inline]
    pub fn alloc_on(&self, stream: &Stream, bytes: u64) -> Result<Allocation> {
        self.arena_of(stream)?.allocate(bytes)
    }

    /// Gives back every page, or every region, that no live block touches, after waiting for the
    /// work on it. Returns how many bytes that was.
    ///
    /// # Errors
    ///
    /// During a graph capture, or if the driver fails.
    #[doc(alias = "empty_cache")]
    pub fn trim(&self) -> Result<u64> {
        let core = self.unforked_core()?;
        core.with_miss_path(|miss_path| miss_path.trim(core))
    }

    /// The pool's figures. In a forked child, which cannot use it, they are all zero.
    pub fn stats(&self) -> Stats {
        self.unforked_core().map(|core| core.stats()).unwrap_or_default()
    }

    pub(crate) fn core(&self) -> &Arc<PoolCore> {
        &self.0.core
    }

    pub(crate) fn unforked_core(&self) -> Result<&Arc<PoolCore>> {
        self.0.default.origin.check().map(|()| self.core())
    }

    #[inline]
    pub(crate) fn default_arena(&self) -> &Arc<Arena> {
        &self.0.default
    }

    pub(crate) fn default_queue(&self) -> &Arc<dyn Queue> {
        &self.0.default.queue
    }

    #[inline]
    fn arena_of<'a>(&self, stream: &'a Stream) -> Result<&'a Arc<Arena>> {
        #[cold]
        fn foreign() -> Error {
            Error::InvalidArgument("the stream belongs to another pool".into())
        }
        if Arc::ptr_eq(&self.0, &stream.pool().0) { stream.arena() } else { Err(foreign()) }
    }

    /// Lets a platform reach its own source, while nothing else does.
    pub(crate) fn with_source<T>(&self, work: impl FnOnce(&mut dyn Any) -> Result<T>) -> Result<T> {
        self.unforked_core()?.with_miss_path(|miss_path| {
            miss_path.backing.choose_source()?;
            work(&mut *miss_path.backing.source)
        })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.default.origin.is_forked() {
            std::mem::forget(Arc::clone(&self.core));
        } else {
            self.core.orphan();
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.stats()).finish()
    }
}
