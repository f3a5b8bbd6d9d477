//! Work on a buffer for which no event was recorded. A conflicting access synchronizes the device.

use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Default)]
pub(crate) struct UntrackedWork {
    read: AtomicBool,
    write: AtomicBool,
}

impl UntrackedWork {
    pub(crate) fn mark(&self, access: Access) {
        let flag = if access == Access::Write { &self.write } else { &self.read };
        flag.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.read.load(Ordering::Relaxed) && !self.write.load(Ordering::Relaxed)
    }

    pub(crate) fn before_read<E>(
        &self,
        wait_for_device: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        // Other readers may not have queued their work yet, so the read flag stays set.
        if self.write.load(Ordering::Acquire) {
            wait_for_device()?;
            self.write.store(false, Ordering::Release);
        }
        Ok(())
    }

    pub(crate) fn before_write<E>(
        &mut self,
        wait_for_device: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        if !self.is_empty() {
            wait_for_device()?;
            *self = Self::default();
        }
        Ok(())
    }
}
