//! The driver calls for a copy and for a fill.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;

use super::event::CudaEvent;
use super::stream::CudaQueue;
use crate::Result;
use crate::memory::{Fence, Location, Place};

impl CudaQueue {
    /// # Safety
    ///
    /// As for [`Queue::copy`](crate::memory::Queue::copy).
    pub(super) unsafe fn queue_copy(&self, from: Location, to: Location, bytes: u64) -> Result<()> {
        let (source, target, bytes, stream) =
            (from.address, to.address, bytes as usize, self.raw.0);
        let pointer = |address: u64| ptr::with_exposed_provenance_mut::<c_void>(address as usize);
        let context = ptr::with_exposed_provenance_mut;
        let here = self.context.place();
        // SAFETY: the caller vouches for the ranges, and their pools retain the contexts named.
        self.context.enter(|api| unsafe {
            match (from.place, to.place) {
                (Place::Host, Place::Device { .. }) if to.place == here => {
                    api.cuMemcpyHtoDAsync_v2(target, pointer(source), bytes, stream)
                }
                (Place::Device { .. }, Place::Host) if from.place == here => {
                    api.cuMemcpyDtoHAsync_v2(pointer(target), source, bytes, stream)
                }
                _ if from.place == here && to.place == here => {
                    api.cuMemcpyDtoDAsync_v2(target, source, bytes, stream)
                }
                // Mapped pages that a GPU was not granted can be reached only by naming contexts.
                (Place::Device { context: from, .. }, Place::Device { context: to, .. }) => {
                    api.cuMemcpyPeerAsync(target, context(to), source, context(from), bytes, stream)
                }
                _ => api.cuMemcpyAsync(target, source, bytes, stream),
            }
        })
    }

    /// Returns only once the copy has ended, whichever call fails.
    ///
    /// # Safety
    ///
    /// As for [`CudaQueue::queue_copy`], until this returns. The stream is not capturing.
    pub(super) unsafe fn copy_blocking(
        &self,
        from: Location,
        to: Location,
        bytes: u64,
    ) -> Result<()> {
        let (context, stream) = (&self.context, self.raw.0);
        // SAFETY: the caller vouches for the ranges until one of the waits below has ended.
        let queued = unsafe { self.queue_copy(from, to, bytes) };
        // SAFETY: the stream is live.
        let waited = context.enter_relaxed(|api| unsafe { api.cuStreamSynchronize(stream) });
        // SAFETY: the stream is live, and of this context.
        let wait_for_event = || unsafe { CudaEvent::record(context, stream) }?.synchronize();
        if waited.is_err() && wait_for_event().is_err() {
            // This may invalidate a capture, but the copy must not outlive the caller's buffer.
            // If it fails too, the GPU has stopped working.
            _ = context.synchronize_ungated();
        }
        queued.and(waited)
    }

    /// # Safety
    ///
    /// As for [`Queue::fill`](crate::memory::Queue::fill).
    pub(super) unsafe fn queue_fill(&self, address: u64, bytes: u64, pattern: &[u8]) -> Result<()> {
        let (bytes, stream) = (bytes as usize, self.raw.0);
        let aligned = address.is_multiple_of(pattern.len() as u64);
        // SAFETY: the caller vouches for the range, and every call stays within it.
        self.context.enter(|api| unsafe {
            match *pattern {
                [first, ref rest @ ..] if rest.iter().all(|&byte| byte == first) => {
                    api.cuMemsetD8Async(address, first, bytes, stream)
                }
                [a, b] if aligned => {
                    api.cuMemsetD16Async(address, u16::from_ne_bytes([a, b]), bytes / 2, stream)
                }
                [a, b, c, d] if aligned => api.cuMemsetD32Async(
                    address,
                    u32::from_ne_bytes([a, b, c, d]),
                    bytes / 4,
                    stream,
                ),
                // The driver has no wider fill, so write one value and keep doubling it.
                _ => {
                    for (at, &byte) in (address..).zip(pattern) {
                        api.cuMemsetD8Async(at, byte, 1, stream)?;
                    }
                    let mut done = pattern.len();
                    while done < bytes {
                        let more = done.min(bytes - done);
                        api.cuMemcpyDtoDAsync_v2(address + done as u64, address, more, stream)?;
                        done += more;
                    }
                    Ok(())
                }
            }
        })
    }
}
