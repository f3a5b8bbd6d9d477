//! The list of a pool's arenas, and all that must be decided across them at one instant.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::capture::OpenCapture;
use super::peak::PeakTracker;
use super::pending::PendingFree;
use super::{
    Allocation, Arena, BlockMetadata, DropAfterUnlock, GraphBlocks, LockedHoles, PendingFrees,
    SlowPathFlag, State,
};
use crate::memory::bfc::{ChunkId, GRAIN, Heap, Placement};
use crate::memory::pool::core::PoolCore;
use crate::memory::trace::Recorder;
use crate::memory::{LabelUse, NullQueue, Queue, Stats};
use crate::{Error, Result};

/// Only the holder of its lock may lock several arenas at once, and makes no driver call.
pub(in crate::memory::pool) struct ArenaRegistry {
    default_arena: Arc<Arena>,
    global_arena: Arc<Arena>,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    /// Every arena that owns memory is here, which [`Allocation`] relies on.
    arenas: Vec<Arc<Arena>>,
    /// Arenas whose stream is gone, and that have had a new hole since they were last emptied.
    retired: Vec<Arc<Arena>>,
    peak: PeakTracker,
    capture: Option<OpenCapture>,
    /// It is here because this lock puts the slow calls of all arenas in one order.
    recorder: Option<Recorder>,
}

impl ArenaRegistry {
    pub(in crate::memory::pool) fn new(
        core: &Weak<PoolCore>,
        default_queue: Arc<dyn Queue>,
    ) -> Self {
        let mut inner = Inner::default();
        let default_arena = inner.open(core.clone(), default_queue);
        let global_arena = inner.open(core.clone(), Arc::new(NullQueue));
        Self { default_arena, global_arena, inner: Mutex::new(inner) }
    }

    pub(in crate::memory::pool) fn default_arena(&self) -> &Arc<Arena> {
        &self.default_arena
    }

    /// Memory that no stream has work on, so that any may take it with no fence.
    pub(in crate::memory::pool) fn global_arena(&self) -> &Arena {
        &self.global_arena
    }

    pub(in crate::memory::pool) fn open(&self, queue: Arc<dyn Queue>) -> Arc<Arena> {
        self.inner.lock().open(self.default_arena.core.clone(), queue)
    }

    /// Notes that no stream or graph needs `arena` any longer. Its blocks stay valid.
    pub(in crate::memory::pool) fn retire(&self, arena: &Arc<Arena>) {
        let mut inner = self.inner.lock();
        let mut state = arena.lock();
        state.is_graph_arena = false;
        let has_had_memory = state.heap.has_had_memory();
        drop(state);
        if has_had_memory { inner.retired.push(Arc::clone(arena)) } else { inner.close(arena) }
    }

    pub(in crate::memory::pool) fn queues(&self) -> Vec<Arc<dyn Queue>> {
        self.inner.lock().arenas.iter().map(|arena| Arc::clone(&arena.queue)).collect()
    }

    /// Makes the pool's live blocks keep `core` alive, now that its last handle is gone.
    pub(in crate::memory::pool) fn orphan(&self, core: &Arc<PoolCore>) {
        for arena in &self.inner.lock().arenas {
            let mut state = arena.lock();
            state.flags.set(SlowPathFlag::Orphaned, true);
            state.keep_alive = (state.live_blocks > 0).then(|| Arc::clone(core));
        }
    }
}

/// The slow paths of a block's life.
impl ArenaRegistry {
    /// Turns a placement in `arena` into a live block.
    pub(in crate::memory::pool) fn count_in(
        &self,
        arena: &Arena,
        placed: Placement,
        bytes: u64,
    ) -> Allocation {
        let mut inner = self.inner.lock();
        assert!(inner.lists(arena), "a block's arena must outlive it");
        inner.peak.count_in(arena, bytes);
        if let Some(recorder) = &mut inner.recorder {
            recorder.alloc(placed.offset, bytes, arena.stream_key());
        }
        Allocation::new(arena, placed, bytes)
    }

    /// Ends a live block. It becomes a hole, is kept for the open capture, or is returned to wait
    /// for other streams.
    pub(super) fn count_out(
        &self,
        arena: Arc<Arena>,
        chunk: ChunkId,
        bytes: u64,
    ) -> Option<PendingFree> {
        let mut inner = self.inner.lock();
        let mut state = arena.lock();
        inner.peak.activate(&arena, &mut state);
        if let Some(recorder) = &mut inner.recorder {
            recorder.free(state.heap.span_of(chunk).start);
        }
        state.count_out(bytes);
        if state.live_blocks == 0 {
            state.keep_alive = None;
        }
        let BlockMetadata { uses, is_shared_in_graph, .. } =
            state.metadata.remove(&chunk).unwrap_or_default();
        if uses.is_empty() && !is_shared_in_graph && !state.flags.has(SlowPathFlag::Capturing) {
            inner.make_hole(&arena, &mut state, chunk);
            return None;
        }
        drop(state);
        let block = PendingFree::new(arena, chunk, bytes, uses);
        let Some(capture) = &mut inner.capture else { return Some(block) };
        capture.keep(block);
        None
    }

    pub(super) fn make_hole(&self, arena: &Arena, chunk: ChunkId) {
        self.inner.lock().make_hole(arena, &mut arena.lock(), chunk);
    }
}

/// Moving holes between arenas.
impl ArenaRegistry {
    /// Calls `decide` with every arena locked, and with the holes that `select` names in each.
    pub(in crate::memory::pool) fn with_holes<T>(
        &self,
        requester: &Arena,
        select: impl Fn(&Heap) -> Vec<ChunkId>,
        decide: impl FnOnce(LockedHoles<'_>) -> T,
    ) -> T {
        decide(LockedHoles::lock(&self.inner.lock().arenas, requester, select))
    }

    /// Moves the holes of dropped streams to `requester`, behind a fence.
    pub(in crate::memory::pool) fn adopt_retired_holes(
        &self,
        requester: &Arena,
        deferred: &mut DropAfterUnlock,
    ) -> Result<()> {
        let mut inner = self.inner.lock();
        let retired = mem::take(&mut inner.retired);
        let holes = LockedHoles::lock(&retired, requester, |heap| heap.holes_from(GRAIN));
        let spans = holes.take_all_from_retired();
        drop(inner);

        let fenced = spans.fence(|owner| requester.queue.wait_for_queue(owner));
        let mut inner = self.inner.lock();
        for arena in &retired {
            if arena.read_heap(Heap::capacity) == 0 {
                inner.close(arena);
            } else if fenced.is_err() {
                // The holes have gone back to it, so the next miss must visit it again.
                inner.requeue(arena, &mut arena.lock());
            }
        }
        drop(inner);
        deferred.add_arenas(retired);
        for span in fenced?.iter() {
            requester.add(span);
        }
        Ok(())
    }
}

/// The open capture. It is opened and closed only under the miss lock.
impl ArenaRegistry {
    pub(in crate::memory::pool) fn open_capture(&self) {
        let mut inner = self.inner.lock();
        assert!(inner.capture.is_none(), "a pool has one capture at a time");
        inner.capture = Some(OpenCapture::default());
        inner.set_everywhere(SlowPathFlag::Capturing, true);
    }

    pub(in crate::memory::pool) fn keep_until_capture_closes(&self, declaration: Box<dyn Send>) {
        self.inner
            .lock()
            .capture
            .as_mut()
            .expect("a capture is open")
            .keep_declaration(declaration);
    }

    pub(in crate::memory::pool) fn is_capturing(&self) -> bool {
        self.inner.lock().capture.is_some()
    }

    /// If a capture is open, the arena that serves the stream of `arena` in its place.
    pub(in crate::memory::pool) fn graph_arena_for(&self, arena: &Arena) -> Option<Arc<Arena>> {
        let mut inner = self.inner.lock();
        if let Some(known) = inner.capture.as_ref()?.arena_for(&*arena.queue) {
            return Some(Arc::clone(known));
        }
        let new = inner.open(arena.core.clone(), Arc::clone(&arena.queue));
        let mut state = new.lock();
        state.is_graph_arena = true;
        state.flags.set(SlowPathFlag::Capturing, false);
        drop(state);
        inner.capture.as_mut()?.add_arena(Arc::clone(&new));
        Some(new)
    }

    pub(in crate::memory::pool) fn close_capture(&self) -> GraphBlocks {
        let mut inner = self.inner.lock();
        inner.set_everywhere(SlowPathFlag::Capturing, false);
        inner.capture.take().expect("a capture is open").close()
    }
}

/// Figures and traces.
impl ArenaRegistry {
    /// Fills in the figures that the arenas know.
    pub(in crate::memory::pool) fn stats(&self, of_backing: Stats) -> Stats {
        let inner = self.inner.lock();
        let states: Vec<_> = inner.arenas.iter().map(|arena| arena.lock()).collect();
        let common = states.iter().filter(|state| !state.is_graph_arena);
        Stats {
            in_use: states.iter().map(|state| state.in_use).sum(),
            peak_in_use: inner.peak.peak(),
            live_blocks: states.iter().map(|state| state.live_blocks).sum(),
            largest_free: common.map(|state| state.heap.largest_hole()).max().unwrap_or(0),
            ..of_backing
        }
    }

    /// The live blocks by label, in no order.
    pub(in crate::memory::pool) fn use_by_label(&self) -> Vec<LabelUse> {
        let mut totals = HashMap::<Option<Cow<'static, str>>, (u64, u64)>::new();
        let mut add = |label, bytes, blocks| {
            let (all_bytes, all_blocks) = totals.entry(label).or_default();
            *all_bytes += bytes;
            *all_blocks += blocks;
        };
        for arena in &self.inner.lock().arenas {
            let state = arena.lock();
            let (mut other_bytes, mut other_blocks) = (state.in_use, state.live_blocks);
            for (label, bytes) in state.metadata.values().filter_map(|each| each.label.as_ref()) {
                add(Some(label.clone()), *bytes, 1);
                other_bytes -= bytes;
                other_blocks -= 1;
            }
            add(None, other_bytes, other_blocks);
        }
        (totals.into_iter().filter(|(_, (_, blocks))| *blocks > 0))
            .map(|(label, (bytes, blocks))| LabelUse {
                label: label.map(String::from),
                bytes,
                blocks,
            })
            .collect()
    }

    /// Starts a trace with the blocks that are live.
    pub(in crate::memory::pool) fn start_recording(&self, pending: &PendingFrees) -> Result<()> {
        pending.with_blocks(|pending| {
            let mut inner = self.inner.lock();
            if inner.recorder.is_some() {
                return Err(Error::InvalidArgument("the pool is being recorded already".into()));
            }
            let captured = inner.capture.iter().flat_map(OpenCapture::dropped);
            let dropped: HashSet<_> =
                pending.into_iter().chain(captured).map(PendingFree::key).collect();
            let mut recorder = Recorder::new(self.default_arena.stream_key());
            for arena in &inner.arenas {
                let mut state = arena.lock();
                state.flags.set(SlowPathFlag::Recording, true);
                let is_live = |&chunk: &ChunkId| !dropped.contains(&(Arc::as_ptr(arena), chunk));
                for chunk in state.heap.blocks().filter(is_live) {
                    let block = state.heap.span_of(chunk);
                    recorder.alloc(block.start, block.len(), arena.stream_key());
                }
            }
            inner.recorder = Some(recorder);
            Ok(())
        })
    }

    pub(in crate::memory::pool) fn stop_recording(&self) -> Option<Recorder> {
        let mut inner = self.inner.lock();
        inner.set_everywhere(SlowPathFlag::Recording, false);
        inner.recorder.take()
    }
}

impl Inner {
    fn open(&mut self, core: Weak<PoolCore>, queue: Arc<dyn Queue>) -> Arc<Arena> {
        let arena = Arena::new(core, queue);
        arena.position.store(self.arenas.len(), Relaxed);
        self.arenas.push(Arc::clone(&arena));
        let mut state = arena.lock();
        state.flags.set(SlowPathFlag::Recording, self.recorder.is_some());
        state.flags.set(SlowPathFlag::Capturing, self.capture.is_some());
        self.peak.add(&mut state, self.arenas.len());
        drop(state);
        arena
    }

    fn lists(&self, arena: &Arena) -> bool {
        self.arenas.get(arena.position.load(Relaxed)).is_some_and(|listed| listed.is(arena))
    }

    fn close(&mut self, arena: &Arena) {
        assert_eq!(arena.read_heap(Heap::capacity), 0, "a block may point at this arena");
        if self.lists(arena) {
            let position = arena.position.load(Relaxed);
            self.arenas.swap_remove(position);
            if let Some(moved) = self.arenas.get(position) {
                moved.position.store(position, Relaxed);
            }
        }
        self.peak.remove(arena);
    }

    /// Frees a chunk that is counted out, in `arena`, whose state is locked.
    fn make_hole(&mut self, arena: &Arena, state: &mut State, chunk: ChunkId) {
        state.heap.free(chunk);
        self.requeue(arena, state);
    }

    /// If `arena` is retired and was emptied, notes that it has a hole again.
    fn requeue(&mut self, arena: &Arena, state: &mut State) {
        if state.flags.has(SlowPathFlag::Retired) {
            state.flags.set(SlowPathFlag::Retired, false);
            self.retired.push(arena.to_arc());
        }
    }

    fn set_everywhere(&self, flag: SlowPathFlag, on: bool) {
        for arena in &self.arenas {
            arena.lock().flags.set(flag, on);
        }
    }
}
