//! What all handles, streams and blocks of one pool share, and the slow paths through it.
//!
//! Locks are taken in this order: `supply`, `limbo`, `ledger` or `raw`, arenas. Only the holder of
//! `ledger` may lock several arenas at once. Driver calls are made under the first two alone.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::arena::{Arena, Detour, Need, Note};
use super::ledger::Ledger;
use super::limbo::{Held, Limbo, Use};
use super::raw::RawBlocks;
use super::remains::Remains;
use super::shortage::{Hook, ProcessLister, Retries};
use super::store::{MAX_BYTES, Store};
use super::supply::Supply;
use super::{Allocation, Stats};
use crate::memory::bfc::{ChunkId, GRAIN, Placement};
use crate::memory::{NullQueue, Queue};
use crate::{Error, Result};

pub(crate) struct Core {
    pub(super) default: Arc<Arena>,
    /// Memory that no stream has work on.
    pub(super) spare: Arc<Arena>,
    largest_request: u64,
    supply: Mutex<Supply>,
    pub(super) limbo: Mutex<Limbo>,
    pub(super) ledger: Mutex<Ledger>,
    /// Blocks that are known only by their address.
    pub(super) raw: Mutex<RawBlocks>,
    pub(super) process_lister: Option<ProcessLister>,
    pub(super) hook: Mutex<Hook>,
    /// A copy of what `supply` knows, for copies and launches, which do not lock it.
    pub(super) capturing: AtomicBool,
}

impl Core {
    pub(super) fn new(
        store: Store,
        default_queue: Arc<dyn Queue>,
        process_lister: Option<ProcessLister>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| {
            let default = Arena::new(this.clone(), default_queue);
            let spare = Arena::new(this.clone(), Arc::new(NullQueue));
            let mut ledger = Ledger::default();
            ledger.open(&default);
            ledger.open(&spare);
            let largest_request = store.limit.unwrap_or(MAX_BYTES).min(MAX_BYTES);
            let supply = Supply::new(store);
            ledger.supplied = supply.figures();
            Self {
                default,
                spare,
                largest_request,
                supply: Mutex::new(supply),
                limbo: Mutex::default(),
                ledger: Mutex::new(ledger),
                raw: Mutex::default(),
                process_lister,
                hook: Mutex::default(),
                capturing: AtomicBool::new(false),
            }
        })
    }

    pub(super) fn with_supply<T>(&self, work: impl FnOnce(&mut Supply) -> T) -> T {
        let mut supply = self.supply.lock();
        let result = work(&mut supply);
        self.ledger.lock().supplied = supply.figures();
        let litter = std::mem::take(&mut supply.litter);
        drop(supply);
        drop(litter);
        result
    }

    pub(crate) fn open_arena(self: &Arc<Self>, queue: Arc<dyn Queue>) -> Arc<Arena> {
        let arena = Arena::new(Arc::downgrade(self), queue);
        self.ledger.lock().open(&arena);
        arena
    }

    pub(crate) fn retire_arena(&self, arena: &Arc<Arena>) {
        if !arena.is(&self.default) && !arena.origin.is_forked() {
            self.ledger.lock().retire(arena);
        }
    }

    /// Serves any request. `align` is a power of two.
    #[cold]
    pub(super) fn allocate(
        self: &Arc<Self>,
        arena: &Arena,
        bytes: u64,
        align: u64,
    ) -> Result<Allocation> {
        arena.origin.check()?;
        if bytes == 0 {
            return Ok(Allocation::empty());
        }
        if bytes > self.largest_request {
            // Nothing that the source has or the hook frees could help.
            return Err(Error::OutOfMemory(self.shortage(bytes)));
        }
        let need = Need { size: bytes.next_multiple_of(GRAIN), align: align.max(GRAIN) };
        let mut retries = Retries::default();
        let (home, placed) = loop {
            match self.place(arena, need)? {
                Some(placed) => break placed,
                None => retries.plead(self, bytes)?,
            }
        };
        let mut ledger = self.ledger.lock();
        ledger.charge(&home, bytes);
        if let Some(recorder) = &mut ledger.recorder {
            recorder.alloc(placed.offset, bytes, home.stream_key());
        }
        Ok(Allocation::new(&home, placed, bytes))
    }

    /// Places a block in `arena` or, during a capture, in its twin.
    fn place(
        self: &Arc<Self>,
        arena: &Arena,
        need: Need,
    ) -> Result<Option<(Arc<Arena>, Placement)>> {
        let mut state = arena.lock();
        if !state.detours.has(Detour::Capturing)
            && let Some(placed) = state.heap.allocate_aligned(need.size, need.align)
        {
            return Ok(Some((arena.shared(), placed)));
        }
        drop(state);
        self.with_supply(|supply| {
            let home = supply.graphs.twin_of(self, arena).unwrap_or_else(|| arena.shared());
            Ok(supply.provide(self, &home, need)?.map(|placed| (home, placed)))
        })
    }

    /// Frees any block. The caller keeps `self` and `arena` alive, which the block may have done.
    #[cold]
    pub(super) fn free(&self, arena: Arc<Arena>, chunk: ChunkId, bytes: u64) {
        let mut ledger = self.ledger.lock();
        let mut state = arena.lock();
        ledger.wake(&arena, &mut state);
        if let Some(recorder) = &mut ledger.recorder {
            recorder.free(state.heap.span_of(chunk).start);
        }
        state.count_out(bytes);
        if state.live_blocks == 0 {
            state.anchor = None;
        }
        let Note { mut uses, in_graph, .. } = state.notes.remove(&chunk).unwrap_or_default();
        if uses.is_empty() && !in_graph && !state.detours.has(Detour::Capturing) {
            return ledger.free(&arena, &mut state, chunk);
        }
        drop((state, ledger));

        uses.iter_mut().for_each(Use::close_dropped);
        // Dropped once the lock is released, since they may hold a stream's last reference.
        let mut freed = Vec::new();
        self.limbo.lock().hold(Held { arena, chunk, bytes, uses }, &mut freed);
    }

    /// Leaves the pool in the care of its live blocks, the last of which will close it.
    pub(super) fn orphan(self: &Arc<Self>) {
        // It may own blocks, which would anchor the pool that owns it.
        let hook = std::mem::take(&mut *self.hook.lock());
        drop(hook);
        for arena in self.ledger.lock().arenas() {
            let mut state = arena.lock();
            state.detours.set(Detour::Orphaned, true);
            state.anchor = (state.live_blocks > 0).then(|| Arc::clone(self));
        }
    }

    pub(super) fn stats(&self) -> Stats {
        let ledger = self.ledger.lock();
        let states: Vec<_> = ledger.arenas().iter().map(|arena| arena.lock()).collect();
        let public = states.iter().filter(|state| !state.private);
        Stats {
            in_use: states.iter().map(|state| state.in_use).sum(),
            peak_in_use: ledger.peak(),
            live_blocks: states.iter().map(|state| state.live_blocks).sum(),
            largest_free: public.map(|state| state.heap.largest_hole()).max().unwrap_or(0),
            ..ledger.supplied
        }
    }
}

// A live block would have anchored the pool, so none is left.
impl Drop for Core {
    fn drop(&mut self) {
        let supply = self.supply.get_mut();
        let held = self.limbo.get_mut().blocks().chain(supply.graphs.released_blocks());
        let remains = Remains {
            default: Arc::clone(&self.default.queue),
            queues: self.ledger.get_mut().arenas().iter().map(|it| Arc::clone(&it.queue)).collect(),
            uses: held.flat_map(|block| block.uses.clone()).collect(),
            has_graphs: supply.graphs.awaits_release(),
            store: std::mem::take(&mut supply.store),
        };
        remains.close();
    }
}
