//! What all handles, streams and blocks of one pool share, and the slow paths through it.
//!
//! Locks are taken in this order: `miss_path`, `pending`, `registry` or `raw`, arenas. Only the holder of
//! `registry` may lock several arenas at once. Driver calls are made under the first two alone.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::arena::pending::{PendingFree, PendingFrees, StreamUse};
use super::arena::registry::ArenaRegistry;
use super::arena::{Arena, Need, Note, SlowPathFlag};
use super::miss::MissPath;
use super::miss::backing::{Backing, MAX_BYTES};
use super::oom::{Hook, ProcessLister, Retries};
use super::raw::RawBlocks;
use super::teardown::Teardown;
use super::{Allocation, Stats};
use crate::memory::bfc::{ChunkId, GRAIN, Placement};
use crate::memory::{NullQueue, Queue};
use crate::{Error, Result};

pub(crate) struct PoolCore {
    pub(super) default: Arc<Arena>,
    /// Memory that no stream has work on.
    pub(super) spare: Arc<Arena>,
    largest_request: u64,
    miss_path: Mutex<MissPath>,
    pub(super) pending: Mutex<PendingFrees>,
    pub(super) registry: Mutex<ArenaRegistry>,
    /// Blocks that are known only by their address.
    pub(super) raw: Mutex<RawBlocks>,
    pub(super) process_lister: Option<ProcessLister>,
    pub(super) hook: Mutex<Hook>,
    /// A copy of what `miss_path` knows, for copies and launches, which do not lock it.
    pub(super) capturing: AtomicBool,
}

impl PoolCore {
    pub(super) fn new(
        backing: Backing,
        default_queue: Arc<dyn Queue>,
        process_lister: Option<ProcessLister>,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| {
            let default = Arena::new(this.clone(), default_queue);
            let spare = Arena::new(this.clone(), Arc::new(NullQueue));
            let mut registry = ArenaRegistry::default();
            registry.open(&default);
            registry.open(&spare);
            let largest_request = backing.limit.unwrap_or(MAX_BYTES).min(MAX_BYTES);
            let miss_path = MissPath::new(backing);
            registry.supplied = miss_path.figures();
            Self {
                default,
                spare,
                largest_request,
                miss_path: Mutex::new(miss_path),
                pending: Mutex::default(),
                registry: Mutex::new(registry),
                raw: Mutex::default(),
                process_lister,
                hook: Mutex::default(),
                capturing: AtomicBool::new(false),
            }
        })
    }

    pub(super) fn with_miss_path<T>(&self, work: impl FnOnce(&mut MissPath) -> T) -> T {
        let mut miss_path = self.miss_path.lock();
        let result = work(&mut miss_path);
        self.registry.lock().supplied = miss_path.figures();
        let deferred = std::mem::take(&mut miss_path.deferred);
        drop(miss_path);
        drop(deferred);
        result
    }

    pub(crate) fn open_arena(self: &Arc<Self>, queue: Arc<dyn Queue>) -> Arc<Arena> {
        let arena = Arena::new(Arc::downgrade(self), queue);
        self.registry.lock().open(&arena);
        arena
    }

    pub(crate) fn retire_arena(&self, arena: &Arc<Arena>) {
        if !arena.is(&self.default) && !arena.origin.is_forked() {
            self.registry.lock().retire(arena);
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
                None => retries.retry_with_hook(self, bytes)?,
            }
        };
        let mut registry = self.registry.lock();
        registry.charge(&home, bytes);
        if let Some(recorder) = &mut registry.recorder {
            recorder.alloc(placed.offset, bytes, home.stream_key());
        }
        Ok(Allocation::new(&home, placed, bytes))
    }

    /// Places a block in `arena` or, during a capture, in its graph_arena.
    fn place(
        self: &Arc<Self>,
        arena: &Arena,
        need: Need,
    ) -> Result<Option<(Arc<Arena>, Placement)>> {
        let mut state = arena.lock();
        if !state.flags.has(SlowPathFlag::Capturing)
            && let Some(placed) = state.heap.allocate_aligned(need.size, need.align)
        {
            return Ok(Some((arena.shared(), placed)));
        }
        drop(state);
        self.with_miss_path(|miss_path| {
            let home =
                miss_path.graphs.graph_arena_for(self, arena).unwrap_or_else(|| arena.shared());
            Ok(miss_path.provide(self, &home, need)?.map(|placed| (home, placed)))
        })
    }

    /// Frees any block. The caller keeps `self` and `arena` alive, which the block may have done.
    #[cold]
    pub(super) fn free(&self, arena: Arc<Arena>, chunk: ChunkId, bytes: u64) {
        let mut registry = self.registry.lock();
        let mut state = arena.lock();
        registry.wake(&arena, &mut state);
        if let Some(recorder) = &mut registry.recorder {
            recorder.free(state.heap.span_of(chunk).start);
        }
        state.count_out(bytes);
        if state.live_blocks == 0 {
            state.anchor = None;
        }
        let Note { mut uses, in_graph, .. } = state.notes.remove(&chunk).unwrap_or_default();
        if uses.is_empty() && !in_graph && !state.flags.has(SlowPathFlag::Capturing) {
            return registry.free(&arena, &mut state, chunk);
        }
        drop((state, registry));

        uses.iter_mut().for_each(StreamUse::close_dropped);
        // Dropped once the lock is released, since they may hold a stream's last reference.
        let mut freed = Vec::new();
        self.pending.lock().hold(PendingFree { arena, chunk, bytes, uses }, &mut freed);
    }

    /// Leaves the pool in the care of its live blocks, the last of which will close it.
    pub(super) fn orphan(self: &Arc<Self>) {
        // It may own blocks, which would anchor the pool that owns it.
        let hook = std::mem::take(&mut *self.hook.lock());
        drop(hook);
        for arena in self.registry.lock().arenas() {
            let mut state = arena.lock();
            state.flags.set(SlowPathFlag::Orphaned, true);
            state.anchor = (state.live_blocks > 0).then(|| Arc::clone(self));
        }
    }

    pub(super) fn stats(&self) -> Stats {
        let registry = self.registry.lock();
        let states: Vec<_> = registry.arenas().iter().map(|arena| arena.lock()).collect();
        let public = states.iter().filter(|state| !state.private);
        Stats {
            in_use: states.iter().map(|state| state.in_use).sum(),
            peak_in_use: registry.peak(),
            live_blocks: states.iter().map(|state| state.live_blocks).sum(),
            largest_free: public.map(|state| state.heap.largest_hole()).max().unwrap_or(0),
            ..registry.supplied
        }
    }
}

// A live block would have anchored the pool, so none is left.
impl Drop for PoolCore {
    fn drop(&mut self) {
        let miss_path = self.miss_path.get_mut();
        let held = self.pending.get_mut().blocks().chain(miss_path.graphs.released_blocks());
        let remains = Teardown {
            default: Arc::clone(&self.default.queue),
            queues: self
                .registry
                .get_mut()
                .arenas()
                .iter()
                .map(|it| Arc::clone(&it.queue))
                .collect(),
            uses: held.flat_map(|block| block.uses.clone()).collect(),
            has_graphs: miss_path.graphs.awaits_release(),
            backing: std::mem::take(&mut miss_path.backing),
        };
        remains.close();
    }
}
