//! Buffers of the per-thread stream, whose handle means a different stream on each thread.
//!
//! No thread can wait on another's stream, so a buffer that changes threads synchronizes the device.

use std::sync::{Mutex, PoisonError};

use accel_device::internal::Thread;
use cudarc::driver::{CudaContext, CudaStream, DriverError};

const LEGACY: usize = 1;
const PER_THREAD: usize = 2;

pub(crate) fn is_legacy(stream: &CudaStream) -> bool {
    matches!(stream.cu_stream().addr(), 0 | LEGACY)
}

pub(crate) fn is_per_thread(stream: &CudaStream) -> bool {
    stream.cu_stream().addr() == PER_THREAD
}

/// The driver itself keeps the legacy stream in order with per-thread streams.
pub(crate) fn are_implicitly_ordered(one: &CudaStream, other: &CudaStream) -> bool {
    let is_built_in = |stream| is_legacy(stream) || is_per_thread(stream);
    one.context() == other.context() && is_built_in(one) && is_built_in(other)
}

/// The threads whose streams may have work on a buffer.
pub(crate) struct ThreadUses {
    allocating: Thread,
    writer: Thread,
    /// The threads that have read since the last write, other than the writer.
    readers: Mutex<Vec<Thread>>,
}

impl ThreadUses {
    pub(crate) fn new() -> Self {
        let allocating = Thread::current();
        Self { allocating, writer: allocating, readers: Mutex::default() }
    }

    pub(crate) fn read(&self, context: &CudaContext) -> Result<(), DriverError> {
        let this = Thread::current();
        let readers = || self.readers.lock().unwrap_or_else(PoisonError::into_inner);
        if this != self.writer && !readers().contains(&this) {
            context.synchronize()?;
            readers().push(this);
        }
        Ok(())
    }

    pub(crate) fn write(&mut self, context: &CudaContext) -> Result<(), DriverError> {
        let thread = Thread::current();
        let readers = self.readers.get_mut().unwrap_or_else(PoisonError::into_inner);
        if thread != self.writer || !readers.is_empty() {
            context.synchronize()?;
            readers.clear();
            self.writer = thread;
        }
        Ok(())
    }

    pub(crate) fn is_alloc_thread(&self) -> bool {
        self.allocating.is_current()
    }

    pub(crate) fn has_work_elsewhere(&mut self) -> bool {
        let readers = self.readers.get_mut().unwrap_or_else(PoisonError::into_inner);
        self.writer != self.allocating || !readers.is_empty()
    }
}
