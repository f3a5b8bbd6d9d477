//! Pinned host memory for cudarc's copies.
//!
//! cudarc assumes that a plain slice is pageable memory, which the driver has finished with when a
//! copy returns. A copy of pinned memory is asynchronous, so this module records it with the pool.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::{fmt, slice};

use accel_device::Allocation;
use cudarc::driver::sys::{CUpointer_attribute, CUresult, cuPointerGetAttribute};
use cudarc::driver::{CudaStream, DeviceRepr, DriverError, HostSlice, SyncOnDrop, ValidAsZeroBits};

use crate::Error;
use crate::stream::AllocStream;
use crate::untracked::{Access, UntrackedWork};

/// Values in pinned host memory, from [`Allocator::alloc_pinned`](crate::Allocator::alloc_pinned):
/// what `PinnedHostSlice<T>` is to the driver's allocator.
///
/// Pass the buffer itself to `memcpy_htod`, `memcpy_dtoh` or `clone_htod`, and not a slice of it.
/// On its allocator's stream such a copy returns at once, with or without event tracking. From then
/// on, the CPU's accesses first wait for that stream, and the buffer may be dropped at any time. A
/// copy on another stream returns when it is done, and the next conflicting access by the CPU or
/// another stream also waits for the whole device.
///
/// Dropped while its stream is capturing a graph, its memory is never reused.
#[must_use = "dropping a buffer frees it"]
pub struct PinnedBuffer<T> {
    block: ManuallyDrop<Allocation>,
    len: usize,
    alloc_stream: Arc<AllocStream>,
    /// cudarc waits for a copy on another stream, but does not tell us if that wait failed.
    copies_elsewhere: UntrackedWork,
    values: PhantomData<T>,
}

impl<T: DeviceRepr + ValidAsZeroBits> PinnedBuffer<T> {
    /// `block` has the size and the alignment of `len` values.
    pub(crate) fn zeroed(
        mut block: Allocation,
        len: usize,
        alloc_stream: &Arc<AllocStream>,
    ) -> Result<Self, Error> {
        block.host_slice_mut::<u8>()?.fill(0);
        Ok(Self {
            block: ManuallyDrop::new(block),
            len,
            alloc_stream: Arc::clone(alloc_stream),
            copies_elsewhere: UntrackedWork::default(),
            values: PhantomData,
        })
    }
}

impl<T> PinnedBuffer<T> {
    /// The number of values.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no values.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The values, once the copies that were queued are done.
    ///
    /// # Errors
    ///
    /// If the wait fails, or the stream is capturing a graph.
    pub fn as_slice(&self) -> Result<&[T], Error> {
        self.wait_to_read()?;
        // SAFETY: the values are valid, no write is pending, and queueing one takes `&mut self`.
        Ok(unsafe { slice::from_raw_parts(self.start(), self.len) })
    }

    /// Like [`PinnedBuffer::as_slice`], to write.
    ///
    /// # Errors
    ///
    /// If the wait fails, or the stream is capturing a graph.
    pub fn as_mut_slice(&mut self) -> Result<&mut [T], Error> {
        self.wait_to_write()?;
        // SAFETY: the values are valid, no copy is pending, and queueing one borrows `self`.
        Ok(unsafe { slice::from_raw_parts_mut(self.start(), self.len) })
    }

    fn start(&self) -> *mut T {
        match self.block.address() {
            0 => std::ptr::dangling_mut(),
            address => std::ptr::with_exposed_provenance_mut(address as usize),
        }
    }

    /// The pool counts a stream's use of a block as a write, so even a reader waits for it.
    fn wait_to_read(&self) -> accel_device::Result<()> {
        self.copies_elsewhere.before_read(|| self.alloc_stream.whole_device.synchronize())?;
        self.block.host_slice::<u8>().map(drop)
    }

    fn wait_to_write(&mut self) -> accel_device::Result<()> {
        self.copies_elsewhere.before_write(|| self.alloc_stream.whole_device.synchronize())?;
        self.block.host_slice_mut::<u8>().map(drop)
    }

    /// Tells the pool of a copy on `stream`, if that is the buffer's own.
    fn record_on_own_stream(&self, stream: &CudaStream) -> bool {
        // `used_on` fails for another thread's per-thread stream, which has the same handle as ours.
        *stream == *self.alloc_stream.cudarc && self.block.used_on(&self.alloc_stream.pool).is_ok()
    }

    /// The number of values that a copy on another stream may touch, and its guard.
    fn copy_elsewhere<'a>(
        &self,
        stream: &'a CudaStream,
        access: Access,
        earlier_copies: accel_device::Result<()>,
    ) -> (usize, SyncOnDrop<'a>) {
        if earlier_copies.is_err() {
            // The trait cannot fail. So nothing is copied, and the context's next call says so.
            stream.context().record_err::<()>(Err(DriverError(CUresult::CUDA_ERROR_ILLEGAL_STATE)));
            return (0, ORDERED_BY_POOL);
        }
        self.copies_elsewhere.mark(access);
        (self.len, SyncOnDrop::Sync(Some(stream)))
    }
}

impl<T> Drop for PinnedBuffer<T> {
    fn drop(&mut self) {
        // An earlier error that the context holds would fail our call, so it is set aside.
        let earlier = self.alloc_stream.cudarc.context().check_err();
        let may_be_reused = self.alloc_stream.is_capturing() == Ok(false)
            && (self.copies_elsewhere.is_empty()
                || self.block.used_on(&self.alloc_stream.whole_device).is_ok());
        self.alloc_stream.cudarc.context().record_err(earlier);
        if may_be_reused {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.block) };
        }
    }
}

/// A guard that does nothing, and that [`needs_wait`] can tell from a plain slice's.
const ORDERED_BY_POOL: SyncOnDrop<'_> = SyncOnDrop::Record(None);

impl<T> HostSlice<T> for PinnedBuffer<T> {
    fn len(&self) -> usize {
        self.len
    }

    unsafe fn stream_synced_slice<'a>(
        &'a self,
        stream: &'a CudaStream,
    ) -> (&'a [T], SyncOnDrop<'a>) {
        let (len, guard) = if self.record_on_own_stream(stream) {
            (self.len, ORDERED_BY_POOL)
        } else {
            self.copy_elsewhere(stream, Access::Read, self.wait_to_read())
        };
        // SAFETY: the values are the block's, and the caller uses them only on `stream`.
        (unsafe { slice::from_raw_parts(self.start(), len) }, guard)
    }

    unsafe fn stream_synced_mut_slice<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (&'a mut [T], SyncOnDrop<'a>) {
        let (len, guard) = if self.record_on_own_stream(stream) {
            (self.len, ORDERED_BY_POOL)
        } else {
            let earlier_copies = self.wait_to_write();
            self.copy_elsewhere(stream, Access::Write, earlier_copies)
        };
        // SAFETY: as above, and `self` is borrowed uniquely.
        (unsafe { slice::from_raw_parts_mut(self.start(), len) }, guard)
    }
}

impl<T> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PinnedBuffer").field("len", &self.len).finish_non_exhaustive()
    }
}

/// Whether a copy from `values` would outlast their borrow, with nothing in `guard` to order it.
pub(crate) fn needs_wait<T>(values: &[T], guard: &SyncOnDrop<'_>) -> bool {
    match guard {
        SyncOnDrop::Sync(None) => !values.is_empty() && !is_pageable(values),
        // cudarc's own pinned slice, whose event is recorded only in this mode.
        SyncOnDrop::Record(Some((_, stream))) => {
            !stream.context().is_managing_stream_synchronization()
        }
        SyncOnDrop::Sync(Some(_)) | SyncOnDrop::Record(None) => false,
    }
}

fn is_pageable<T>(values: &[T]) -> bool {
    let (mut kind, which) = (0u32, CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
    // SAFETY: the attribute is a 32-bit integer, and the driver does not read through the address.
    let status = unsafe {
        cuPointerGetAttribute((&raw mut kind).cast(), which, values.as_ptr().addr() as u64)
    };
    // The driver's answer for memory that it does not know.
    status == CUresult::CUDA_ERROR_INVALID_VALUE
}
