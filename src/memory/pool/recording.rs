//! Recording a pool's calls as a trace.

use std::collections::HashSet;
use std::sync::Arc;

use super::Pool;
use super::arena::{Arena, SlowPathFlag};
use crate::memory::trace::Recorder;
use crate::{Error, Result, Trace};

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
        let pending = core.pending.lock();
        let mut registry = core.registry.lock();
        if registry.recorder.is_some() {
            return Err(Error::InvalidArgument("the pool is being recorded already".into()));
        }
        let dropped: HashSet<_> =
            pending.blocks().map(|held| (Arc::as_ptr(&held.arena), held.chunk)).collect();
        let mut recorder = Recorder::new(core.default.stream_key());
        for arena in registry.arenas() {
            let mut state = arena.lock();
            state.flags.set(SlowPathFlag::Recording, true);
            let is_live = |&chunk: &_| !dropped.contains(&(Arc::as_ptr(arena), chunk));
            for block in state.heap.blocks().filter(is_live).map(|chunk| state.heap.span_of(chunk))
            {
                recorder.alloc(block.start, block.len(), arena.stream_key());
            }
        }
        registry.recorder = Some(recorder);
        Ok(Recording { pool: Some(self.clone()) })
    }
}

impl Arena {
    /// The same for a graph's arena as for its stream's own.
    pub(super) fn stream_key(&self) -> usize {
        Arc::as_ptr(&self.queue).addr()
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
        let pool = self.pool.take()?;
        let mut registry = pool.unforked_core().ok()?.registry.lock();
        for arena in registry.arenas() {
            arena.lock().flags.set(SlowPathFlag::Recording, false);
        }
        registry.recorder.take()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.stop();
    }
}
