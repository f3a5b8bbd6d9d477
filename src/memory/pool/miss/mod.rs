//! A miss: finding memory for a request that no hole of its own arena fits.
//!
//! Misses take turns under the *miss lock*, which guards the [`Backing`] and is held across driver
//! calls. A hit never takes it. During a capture, every request is a miss.

mod backing;
mod growth;
mod placement;
mod reclaim;

pub(super) use backing::{Backing, MAX_BYTES};

use self::growth::Growth;
use super::arena::{Arena, ArenaRegistry, DropAfterUnlock, GraphBlocks, Layout, PendingFrees};
use crate::memory::Queue;
use crate::memory::bfc::Placement;
use crate::{Error, Result};

/// A miss prefers growth to a wait for the whole device, until this much is pending and an eighth
/// of what is reserved.
const LEAST_WORTH_A_WAIT: u64 = 64 << 20;

/// All that the holder of the miss lock works with.
pub(super) struct MissPath<'a> {
    backing: &'a mut Backing,
    arenas: &'a ArenaRegistry,
    pending: &'a PendingFrees,
    deferred: &'a mut DropAfterUnlock,
}

impl<'a> MissPath<'a> {
    pub(super) fn new(
        backing: &'a mut Backing,
        arenas: &'a ArenaRegistry,
        pending: &'a PendingFrees,
        deferred: &'a mut DropAfterUnlock,
    ) -> Self {
        Self { backing, arenas, pending, deferred }
    }

    pub(super) fn backing(&mut self) -> &mut Backing {
        self.backing
    }

    /// Places a block in `arena`, trying the cheapest way first. `None` is out of memory.
    pub(super) fn allocate(&mut self, arena: &Arena, layout: Layout) -> Result<Option<Placement>> {
        // 1. Memory that has become free: finished pending frees, and dropped streams' holes.
        //    This waits for the device if a graph was dropped, or if much is pending with no fence.
        self.collect_free_memory(arena)?;
        // 2. A hole of the arena's own, or of the global arena.
        if let Some(placed) = self.place_without_fence(arena, layout) {
            return Ok(Some(placed));
        }
        // 3. New pages, within the limit.
        let refusal = match self.grow(arena, layout)? {
            Growth::Placed(placed) => return Ok(Some(placed)),
            Growth::Refused(refusal) => refusal,
        };
        // 4. All other pending frees, at the cost of fences and waits.
        self.force_pending_frees()?;
        // 5. A hole of any arena behind a fence, or else pages moved out of holes.
        self.reclaim(arena, layout, refusal)
    }

    /// Like [`MissPath::allocate`] while a capture is open, for one of its graph arenas.
    ///
    /// The device was idle when the capture opened, and every block dropped since is kept for the
    /// graph. So no hole has work on it, and none needs a fence. No page is unmapped.
    pub(super) fn allocate_in_capture(
        &mut self,
        arena: &Arena,
        layout: Layout,
    ) -> Result<Option<Placement>> {
        if let Some(placed) = self.place_without_fence(arena, layout) {
            return Ok(Some(placed));
        }
        if let Some(placed) = self.take_any_hole(arena, layout, |_| Ok(()))? {
            return Ok(Some(placed));
        }
        if let Growth::Placed(placed) = self.grow(arena, layout)? {
            return Ok(Some(placed));
        }
        self.map_beside_holes(arena, layout)
    }

    /// Opens a capture on `stream`, with the device idle and no block pending.
    pub(super) fn open_capture(&mut self, stream: &dyn Queue) -> Result<()> {
        if self.arenas.is_capturing() {
            return Err(Error::Capturing);
        }
        self.pending.release_graphs(self.arenas, self.deferred)?;
        // It opens before the wait, so that no block can become a hole between the two.
        self.arenas.open_capture();
        let opened = stream.declare_capture().and_then(|declaration| {
            self.arenas.keep_until_capture_closes(declaration);
            self.pending.free_after_device_wait(self.arenas, self.deferred)
        });
        opened.inspect_err(|_| self.pending.add_abandoned(self.arenas.close_capture()))
    }

    pub(super) fn close_capture(&mut self) -> GraphBlocks {
        self.arenas.close_capture()
    }

    /// Returns a graph's memory to common use: now, or at the first miss that may wait for it.
    pub(super) fn release_graph(&mut self, graph: GraphBlocks) -> Result<()> {
        self.pending.add_graph(graph);
        if self.arenas.is_capturing() {
            return Ok(());
        }
        self.pending.release_graphs(self.arenas, self.deferred)
    }

    fn collect_free_memory(&mut self, arena: &Arena) -> Result<()> {
        self.pending.release_graphs(self.arenas, self.deferred)?;
        let worth_a_wait = (self.backing.reserved() / 8).max(LEAST_WORTH_A_WAIT);
        skip_if_capturing(self.pending.wait_for_devices(worth_a_wait))?;
        self.pending.free_finished(self.arenas, self.deferred)?;
        skip_if_capturing(self.arenas.adopt_retired_holes(arena, self.deferred))
    }

    fn place_without_fence(&self, arena: &Arena, layout: Layout) -> Option<Placement> {
        arena.place(layout).or_else(|| {
            let span = self.arenas.global_arena().take(layout, self.increment(arena))?;
            arena.add_and_place(span, layout)
        })
    }

    /// Turns all memory that is on its way to being free into holes, or gives it back.
    fn force_pending_frees(&mut self) -> Result<()> {
        self.backing.retry_failed_releases()?;
        self.pending.release_graphs(self.arenas, self.deferred)?;
        self.pending.wait_for_devices(0)?;
        self.pending.free_behind_fences(self.arenas, self.deferred)
    }
}

/// Another pool's capture may forbid a fence or a wait. The later steps may find memory without it.
fn skip_if_capturing(step: Result<()>) -> Result<()> {
    match step {
        Err(Error::Capturing) => Ok(()),
        other => other,
    }
}
