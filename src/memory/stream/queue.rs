//! What the pool needs from a platform's streams.

#![allow(unsafe_code)]

use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;

use crate::{Error, Result};

/// Where memory is, or where a queue's work runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Addresses that we cannot touch: a dry run's, or a foreign source's.
    Unknown,
    Host,
    /// The two numbers mean something only to the device's platform.
    Device {
        driver: usize,
        context: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Location {
    pub(crate) place: Place,
    pub(crate) address: u64,
}

/// A point in a queue's work, which on a GPU is an event.
pub(crate) trait Fence: Any + Send + Sync {
    fn raw_handle(&self) -> *mut c_void;

    fn is_reached(&self) -> Result<bool>;

    /// Blocks until the work before it is done.
    fn synchronize(&self) -> Result<()>;
}

/// A platform's stream, without the memory that a [`Stream`](crate::Stream) adds to it. The provided
/// methods suit one that finishes work as it gets it.
///
/// The pool's own fences are `record`, `wait` and `synchronize`, which stay out of every capture.
/// Their `explicit_` forms serve the calls of a [`Stream`](crate::Stream), which may be meant as
/// part of one.
pub(crate) trait Queue: Any + Send + Sync {
    fn place(&self) -> Place;

    fn raw_handle(&self) -> Option<*mut c_void> {
        None
    }

    /// A new queue in the same place.
    fn sibling(&self) -> Result<Arc<dyn Queue>>;

    /// Records a fence behind the work so far, unless that is all done. It fails while the queue is
    /// capturing, since a captured fence cannot be polled and draws whoever waits into the graph.
    fn record(&self) -> Result<Option<Arc<dyn Fence>>> {
        Ok(None)
    }

    fn explicit_record(&self) -> Result<Option<Arc<dyn Fence>>> {
        self.record()
    }

    /// Whether [`Queue::record`], on this thread, has to wait for the whole device.
    fn records_by_waiting(&self) -> bool {
        false
    }

    /// Holds later work back until `fence` is reached. While a capture is declared, the calling
    /// thread waits in the queue's place, since a capture cannot wait for work outside it.
    fn wait(&self, fence: &dyn Fence) -> Result<()> {
        fence.synchronize()
    }

    fn explicit_wait(&self, fence: &dyn Fence) -> Result<()> {
        self.wait(fence)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn explicit_synchronize(&self) -> Result<()> {
        self.synchronize()
    }

    /// Waits for every queue in this place, also those that we do not know.
    fn synchronize_device(&self) -> Result<()> {
        Ok(())
    }

    /// Declares that this queue is about to capture, and waits for the whole device. Until the
    /// result is dropped, calls that would break the capture fail with [`Error::Capturing`].
    fn declare_capture(&self) -> Result<Box<dyn Send>> {
        Ok(Box::new(()))
    }

    /// Whether safe code can capture it through another library.
    fn is_shared(&self) -> bool {
        false
    }

    /// Calls `work`, which queues work here, unless that would break a declared capture.
    fn submit(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        work()
    }

    /// Whether work given to it is being recorded into a graph, and not run.
    fn is_capturing(&self) -> Result<bool> {
        Ok(false)
    }

    /// # Safety
    ///
    /// Both ranges are in this queue's place, on the host or on a device of the same driver. They
    /// do not overlap, and until the copy is done they stay valid and nothing races with it.
    unsafe fn copy(&self, from: Location, to: Location, bytes: u64) -> Result<()>;

    /// Like [`Queue::copy`], but the copy has ended when this returns, even with an error.
    ///
    /// # Safety
    ///
    /// As for [`Queue::copy`], until this returns.
    unsafe fn copy_and_wait(&self, from: Location, to: Location, bytes: u64) -> Result<()> {
        // SAFETY: the caller vouches for the ranges, and this queue finishes work as it gets it.
        unsafe { self.copy(from, to, bytes) }
    }

    /// Writes `pattern` over and over.
    ///
    /// # Safety
    ///
    /// The range is in this queue's place and holds a whole number of patterns. Until the fill is
    /// done it stays valid and nothing races with it.
    unsafe fn fill(&self, address: u64, bytes: u64, pattern: &[u8]) -> Result<()>;
}

impl dyn Queue {
    pub(crate) fn is(&self, other: &dyn Queue) -> bool {
        std::ptr::addr_eq(self, other)
    }

    /// Holds later work back until the work so far on `earlier` is done.
    pub(crate) fn wait_for_queue(&self, earlier: &dyn Queue) -> Result<()> {
        if self.is(earlier) {
            return Ok(());
        }
        earlier.record()?.map_or(Ok(()), |fence| self.wait(&*fence))
    }
}

/// The queue of memory that we cannot touch.
pub(crate) struct NullQueue;

impl NullQueue {
    pub(crate) fn refusal() -> Error {
        Error::Unsupported("a dry run or a foreign source has no memory that can be copied".into())
    }
}

impl Queue for NullQueue {
    fn place(&self) -> Place {
        Place::Unknown
    }

    fn sibling(&self) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(Self))
    }

    unsafe fn copy(&self, _: Location, _: Location, _: u64) -> Result<()> {
        Err(Self::refusal())
    }

    unsafe fn fill(&self, _: u64, _: u64, _: &[u8]) -> Result<()> {
        Err(Self::refusal())
    }
}
