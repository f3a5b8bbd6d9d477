//! Work on a buffer that no event stands for. Whatever conflicts with it waits for the whole device.

use std::sync::atomic::{AtomicBool, Ordering};

use cudarc::driver::{CudaContext, DriverError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Default)]
pub(crate) struct Unseen {
    read: AtomicBool,
    write: AtomicBool,
}

impl Unseen {
    pub(crate) fn note(&self, access: Access) {
        let flag = if access == Access::Write { &self.write } else { &self.read };
        flag.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.read.load(Ordering::Relaxed) && !self.write.load(Ordering::Relaxed)
    }

    pub(crate) fn before_read(&self, context: &CudaContext) -> Result<(), DriverError> {
        // Other readers may not have queued their work yet, so they stay noted.
        if self.write.load(Ordering::Acquire) {
            context.synchronize()?;
            self.write.store(false, Ordering::Release);
        }
        Ok(())
    }

    pub(crate) fn before_write(&mut self, context: &CudaContext) -> Result<(), DriverError> {
        if !self.is_empty() {
            context.synchronize()?;
            *self = Self::default();
        }
        Ok(())
    }
}
