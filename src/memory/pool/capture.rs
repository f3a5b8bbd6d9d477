//! Memory for captured graphs.
//!
//! A graph has addresses baked in, and may run at any time until it is destroyed. So while a
//! capture is open each stream allocates from a private graph_arena of its arena, and every other block
//! that is dropped is held. The device is idle when the capture opens, and since nothing new becomes
//! free outside the graph_arenas, they can take any hole without a fence.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{fmt, mem};

use super::Pool;
use super::arena::pending::{PendingFree, StreamUse};
use super::arena::{Arena, SlowPathFlag};
use super::core::PoolCore;
use super::miss::MissPath;
use super::teardown::Teardown;
use crate::memory::Queue;
use crate::{Error, Result, Stream};

/// An open graph capture, from [`Pool::begin_capture`].
///
/// Dropping it abandons the capture: the memory is let go at once.
#[must_use = "the capture ends when this is dropped"]
pub struct Capture(GraphMemory);

/// The memory that a captured graph refers to.
///
/// It keeps its addresses and pages, and stays out of other use, until this is dropped. The drop
/// waits for the device, since the graph may be running on any stream.
#[must_use = "the graph's memory is reused once this is dropped"]
pub struct GraphMemory {
    pool: Pool,
    /// `None` while the capture is open.
    graph: Option<Graph>,
}

#[derive(Default)]
struct Graph {
    graph_arenas: Vec<Arc<Arena>>,
    held: Vec<PendingFree>,
}

#[derive(Default)]
pub(super) struct Graphs {
    open: Option<Graph>,
    /// Keeps all pools on the device from waiting for it while a capture is open.
    protection: Option<Box<dyn Send>>,
    /// Let go by their owners, but perhaps still running.
    released: Vec<Graph>,
}

impl Pool {
    /// Declares that `stream` is about to capture a CUDA graph. Call it before
    /// `cuStreamBeginCapture`, since it waits for the device, and [`Capture::finish`] after
    /// `cuStreamEndCapture`.
    ///
    /// In between, allocating and freeing make no call that would break the capture. The scope
    /// covers the whole pool, because a capture can spread to other streams: the memory of every
    /// block allocated or dropped meanwhile, on any stream, goes to the [`GraphMemory`]. Older
    /// blocks that the graph uses and that are not dropped in the scope are yours to keep alive.
    ///
    /// Other threads' allocations, drops and copies do not break the capture. Those that would have
    /// to wait for `stream` give [`Error::Capturing`] for as long as the scope lasts.
    ///
    /// ```
    /// # let pool = accel_device::Pool::builder().build(accel_device::DryRun::new())?;
    /// let stream = pool.create_stream()?;
    /// let capture = pool.begin_capture(&stream)?;
    /// // cuStreamBeginCapture, then work that allocates and frees, then cuStreamEndCapture
    /// let scratch = pool.alloc_on(&stream, 1 << 20)?.address();
    /// let graph_memory = capture.finish();
    ///
    /// assert_ne!(pool.alloc_on(&stream, 1 << 20)?.address(), scratch);
    /// # Ok::<(), accel_device::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Capturing`] if this pool, or another on its GPU, has a capture open already.
    pub fn begin_capture(&self, stream: &Stream) -> Result<Capture> {
        let arena = self.arena_of(stream)?;
        arena.origin.check()?;
        let core = self.core();
        core.with_miss_path(|miss_path| miss_path.open_capture(core, &*arena.queue))?;
        Ok(Capture(GraphMemory { pool: self.clone(), graph: None }))
    }

    /// Whether a [`Capture`] of this pool is open, on any stream.
    pub fn is_capturing(&self) -> bool {
        self.core().capturing.load(Ordering::Relaxed)
    }
}

impl Capture {
    /// Ends the scope. Keep the result for as long as the graph may be launched.
    pub fn finish(self) -> GraphMemory {
        let mut memory = self.0;
        if let Ok(core) = memory.pool.unforked_core() {
            memory.graph = Some(core.with_miss_path(|miss_path| miss_path.close_capture(core)));
            Teardown::close_postponed(core.default.queue.place());
        }
        memory
    }
}

impl Drop for GraphMemory {
    fn drop(&mut self) {
        let Ok(core) = self.pool.unforked_core() else { return mem::forget(self.graph.take()) };
        let released = core.with_miss_path(|miss_path| {
            let graph = self.graph.take().unwrap_or_else(|| miss_path.close_capture(core));
            miss_path.graphs.released.push(graph);
            miss_path.release_graphs(core)
        });
        Teardown::close_postponed(core.default.queue.place());
        if let Err(error) = released {
            log::debug!("a graph's memory stays held until it is needed: {error}");
        }
    }
}

impl Graphs {
    pub(super) fn is_capturing(&self) -> bool {
        self.open.is_some()
    }

    pub(super) fn awaits_release(&self) -> bool {
        !self.released.is_empty()
    }

    pub(super) fn released_blocks(&self) -> impl Iterator<Item = &PendingFree> {
        self.released.iter().flat_map(|graph| &graph.held)
    }

    /// During a capture, the arena that serves `arena`'s stream in its place.
    pub(super) fn graph_arena_for(
        &mut self,
        core: &Arc<PoolCore>,
        arena: &Arena,
    ) -> Option<Arc<Arena>> {
        let graph_arenas = &mut self.open.as_mut()?.graph_arenas;
        if let Some(graph_arena) =
            graph_arenas.iter().find(|graph_arena| graph_arena.queue.is(&*arena.queue))
        {
            return Some(Arc::clone(graph_arena));
        }
        let graph_arena = Arena::new(Arc::downgrade(core), Arc::clone(&arena.queue));
        core.registry.lock().open(&graph_arena);
        let mut state = graph_arena.lock();
        state.private = true;
        state.flags.set(SlowPathFlag::Capturing, false);
        drop(state);
        graph_arenas.push(Arc::clone(&graph_arena));
        Some(graph_arena)
    }
}

impl MissPath {
    fn open_capture(&mut self, core: &PoolCore, stream: &dyn Queue) -> Result<()> {
        if self.graphs.is_capturing() {
            return Err(Error::Capturing);
        }
        self.release_graphs(core)?;
        self.graphs.open = Some(Graph::default());
        core.pending.lock().captured = Some(Vec::new());
        announce_capture(core, true);

        // Only now, so that no block can be freed between the wait and the announcement.
        let idle = stream.declare_capture().and_then(|protection| {
            self.graphs.protection = Some(protection);
            let mut pending = core.pending.lock();
            pending.waiting = pending.take_waiting();
            for block in &mut pending.waiting {
                block.end_uses_in(stream.place());
                block.uses.iter().try_for_each(StreamUse::synchronize)?;
            }
            pending.free_while(&mut self.deferred.blocks, usize::MAX, |_| Ok(true))
        });
        if idle.is_err() {
            // No graph refers to what was dropped meanwhile, and nobody could make a graph_arena.
            let Graph { held, .. } = self.close_capture(core);
            core.pending.lock().put_back(held);
        }
        idle
    }

    fn close_capture(&mut self, core: &PoolCore) -> Graph {
        self.graphs.protection = None;
        announce_capture(core, false);
        let held = core.pending.lock().captured.take().unwrap_or_default();
        Graph { held, ..self.graphs.open.take().unwrap_or_default() }
    }

    /// Returns released graphs' memory to common use, unless a capture forbids waiting for them.
    pub(super) fn release_graphs(&mut self, core: &PoolCore) -> Result<()> {
        if !self.graphs.awaits_release() || self.graphs.is_capturing() {
            return Ok(());
        }
        match core.default.queue.synchronize_device() {
            Err(Error::Capturing) => return Ok(()),
            waited => waited?,
        }
        for Graph { graph_arenas, mut held } in self.graphs.released.drain(..) {
            for graph_arena in graph_arenas {
                graph_arena.lock().private = false;
                core.registry.lock().retire(&graph_arena);
                self.deferred.arenas.push(graph_arena);
            }
            for block in &mut held {
                block.end_uses_in(core.default.queue.place());
            }
            core.pending.lock().put_back(held);
        }
        Ok(())
    }
}

fn announce_capture(core: &PoolCore, open: bool) {
    core.capturing.store(open, Ordering::Relaxed);
    let mut registry = core.registry.lock();
    registry.capturing = open;
    for arena in registry.arenas() {
        arena.lock().flags.set(SlowPathFlag::Capturing, open);
    }
}

impl fmt::Debug for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capture").finish_non_exhaustive()
    }
}

impl fmt::Debug for GraphMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphMemory").finish_non_exhaustive()
    }
}
