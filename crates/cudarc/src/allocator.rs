//! A pool and one of cudarc's streams, joined.

use std::sync::Arc;

use accel_device::{Pool, Stream};
use cudarc::driver::{CudaStream, DeviceRepr, HostSlice, ValidAsZeroBits};

use crate::{Buffer, Error};

/// Allocates [`Buffer`]s on one of cudarc's streams. Its methods are named after `CudaStream`'s.
///
/// Make one for each stream and keep it, since each has its own share of the pool. Once that is
/// warm, allocating and dropping a buffer make no driver call.
///
/// An allocator on the per-thread stream serves only the thread that made it.
#[derive(Debug)]
pub struct Allocator {
    ours: Stream,
    theirs: Arc<CudaStream>,
}

impl Allocator {
    /// Lets `pool` allocate on `stream`, which it keeps alive for as long as it may need to.
    ///
    /// # Errors
    ///
    /// If the stream is not of the primary context of the pool's GPU, as `CudaContext::new` gives.
    pub fn new(pool: &Pool, stream: &Arc<CudaStream>) -> Result<Self, Error> {
        let context = stream.context();
        if pool.raw_context() != Some(context.cu_ctx().cast()) {
            let why = format!(
                "the pool is not in the context of the stream, which is on cuda:{}{}",
                context.ordinal(),
                if context.is_primary() { "" } else { " and may not be the primary one" }
            );
            return Err(accel_device::Error::InvalidArgument(why).into());
        }
        // SAFETY: they share a context and so a driver, and the clone keeps the stream alive.
        let ours = unsafe { Stream::from_raw(pool, stream.cu_stream().cast(), stream.clone()) }?;
        Ok(Self { ours, theirs: Arc::clone(stream) })
    }

    /// The stream as the pool knows it, for [`Pool::begin_capture`] and the like.
    pub fn pool_stream(&self) -> &Stream {
        &self.ours
    }

    /// Allocates room for `len` values, at a multiple of 256 bytes.
    ///
    /// # Errors
    ///
    /// As [`Pool::alloc_on`].
    ///
    /// # Safety
    ///
    /// The memory holds whatever it held before, which need not be valid `T`s.
    pub unsafe fn alloc<T: DeviceRepr>(&self, len: usize) -> Result<Buffer<T>, Error> {
        // No pool has as much as the saturated figure, so an overflow is out of memory.
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        let block = self.ours.pool().alloc_on(&self.ours, bytes)?;
        Ok(Buffer::new(block, len, &self.theirs))
    }

    /// Allocates `len` zeros.
    ///
    /// # Errors
    ///
    /// As [`Pool::alloc_on`], and if the driver fails.
    pub fn alloc_zeros<T: DeviceRepr + ValidAsZeroBits>(
        &self,
        len: usize,
    ) -> Result<Buffer<T>, Error> {
        // SAFETY: nobody sees the buffer before it is filled.
        let mut buffer = unsafe { self.alloc(len) }?;
        self.theirs.memset_zeros(&mut buffer)?;
        Ok(buffer)
    }

    /// Allocates a copy of `values`.
    ///
    /// # Errors
    ///
    /// As [`Pool::alloc_on`], and if the driver fails.
    pub fn clone_htod<T: DeviceRepr>(
        &self,
        values: &(impl HostSlice<T> + ?Sized),
    ) -> Result<Buffer<T>, Error> {
        // SAFETY: nobody sees the buffer before it is filled.
        let mut buffer = unsafe { self.alloc(values.len()) }?;
        self.theirs.memcpy_htod(values, &mut buffer)?;
        Ok(buffer)
    }
}
