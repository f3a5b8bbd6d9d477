//! Recording a pool's calls as a trace.

use super::Pool;
use crate::memory::trace::{Recorder, Trace};
use crate::{Error, Result};

/// A recording that is under way, from [`Pool::record`]. Dropping it discards what it holds.
#[derive(Debug)]
#[must_use = "the recording ends when this is dropped"]
pub struct Recording {
    /// `None` once it is finished.
    pool: Option<Pool>,
}

impl Pool {
    /// Starts to record every allocation and free, for `devices replay`.
    ///
    /// The trace opens with the blocks that are live now, their sizes rounded up to 256 bytes. It
    /// leaves out empty blocks and failed requests, and stops at 20 million events. Meanwhile
    /// calls are several times slower, and threads take turns.
    ///
    /// ```
    /// # let pool = accel_device::Pool::builder().build(accel_device::DryRun::new())?;
    /// let recording = pool.record()?;
    /// drop(pool.alloc(1000)?);
    ///
    /// let mut file = Vec::new();
    /// recording.finish()?.write(&mut file)?;
    /// assert!(file.ends_with(b"a 0 1000\nf 0\n"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the pool is being recorded already.
    pub fn record(&self) -> Result<Recording> {
        let core = self.unforked_core()?;
        // A miss takes pending blocks out of their lists, where they would pass for live.
        core.with_miss_path(|_| core.arenas().start_recording(core.pending()))?;
        Ok(Recording { pool: Some(self.clone()) })
    }
}

impl Recording {
    /// Ends the recording.
    ///
    /// # Errors
    ///
    /// In a forked child.
    pub fn finish(mut self) -> Result<Trace> {
        self.stop().map(Recorder::finish).ok_or(Error::Forked)
    }

    fn stop(&mut self) -> Option<Recorder> {
        self.pool.take()?.unforked_core().ok()?.arenas().stop_recording()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.stop();
    }
}
