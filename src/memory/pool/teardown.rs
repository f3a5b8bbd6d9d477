//! Giving a pool's memory back once nothing refers to the pool.

#![allow(unsafe_code)]

use std::sync::Arc;

use parking_lot::Mutex;

use super::arena::pending::StreamUse;
use super::miss::backing::Backing;
use crate::memory::{Place, Queue};
use crate::os::fork::Origin;
use crate::{Error, Result};

/// Pools that could not wait for their work without breaking a capture.
static POSTPONED: Mutex<Vec<(Origin, Teardown)>> = Mutex::new(Vec::new());

/// A pool with no live block, and all work that may still touch its memory.
pub(super) struct Teardown {
    pub(super) backing: Backing,
    pub(super) default: Arc<dyn Queue>,
    pub(super) queues: Vec<Arc<dyn Queue>>,
    pub(super) uses: Vec<StreamUse>,
    /// A graph may be running, on any stream.
    pub(super) has_graphs: bool,
}

impl Teardown {
    pub(super) fn close(mut self) {
        match self.wait_for_work() {
            // SAFETY: no block is live, and all work has just finished.
            Ok(()) => unsafe { self.backing.close() },
            Err(Error::Capturing) => POSTPONED.lock().push((Origin::here(), self)),
            Err(error) => {
                log::debug!("leaving a pool's memory to the end of the process: {error}");
                // Dropping the source could free memory that work may still touch.
                std::mem::forget(self.backing);
            }
        }
    }

    /// To be called when a capture in `place` has ended, with no lock held.
    pub(super) fn close_postponed(place: Place) {
        let ours: Vec<_> = POSTPONED
            .lock()
            .extract_if(.., |(origin, remains)| !origin.is_forked() && remains.has_work_in(place))
            .collect();
        ours.into_iter().for_each(|(_, remains)| remains.close());
    }

    fn has_work_in(&self, place: Place) -> bool {
        self.default.place() == place || self.uses.iter().any(|each| each.queue.place() == place)
    }

    fn wait_for_work(&self) -> Result<()> {
        if self.backing.reserved == 0 {
            return Ok(());
        }
        // Waiting for the whole device would hold us up behind other libraries' work.
        if self.has_graphs || self.queues.iter().any(|queue| queue.synchronize().is_err()) {
            self.default.synchronize_device()?;
        }
        self.uses
            .iter()
            .try_for_each(|each| each.synchronize().or_else(|_| each.queue.synchronize_device()))
    }
}
