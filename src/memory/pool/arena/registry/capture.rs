//! The memory that a graph capture keeps.
//!
//! A graph has addresses baked in, and may run at any time until it is destroyed. So while a
//! capture is open, each stream allocates from a *graph arena*, which is PyTorch's private pool,
//! and every other block that is dropped is kept for the graph.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::ArenaRegistry;
use crate::memory::pool::arena::pending::PendingFree;
use crate::memory::pool::arena::{Arena, SlowPathFlag};

/// A pool's open capture. The registry owns it.
#[derive(Default)]
pub(super) struct OpenCapture {
    blocks: GraphBlocks,
    /// Keeps all pools on the device from breaking the capture. See `Queue::declare_capture`.
    declaration: Option<Box<dyn Send>>,
}

/// All that one graph may refer to, apart from older blocks that are still live.
#[derive(Default)]
pub(in crate::memory::pool) struct GraphBlocks {
    arenas: Vec<Arc<Arena>>,
    dropped: Vec<PendingFree>,
}

/// A capture is opened and closed only under the miss lock.
impl ArenaRegistry {
    pub(crate) fn open_capture(&self) {
        let mut inner = self.inner.lock();
        assert!(inner.capture.is_none(), "a pool has one capture at a time");
        inner.capture = Some(OpenCapture::default());
        inner.set_everywhere(SlowPathFlag::Capturing, true);
        self.is_capturing.store(true, Relaxed);
    }

    pub(crate) fn keep_until_capture_closes(&self, declaration: Box<dyn Send>) {
        self.inner.lock().capture.as_mut().expect("a capture is open").declaration =
            Some(declaration);
    }

    pub(crate) fn is_capturing(&self) -> bool {
        self.is_capturing.load(Relaxed)
    }

    /// If a capture is open, the arena that serves the stream of `arena` in its place.
    pub(crate) fn graph_arena_for(&self, arena: &Arena) -> Option<Arc<Arena>> {
        let mut inner = self.inner.lock();
        let graph_arenas = &inner.capture.as_ref()?.blocks.arenas;
        if let Some(known) = graph_arenas.iter().find(|each| each.queue.is(&*arena.queue)) {
            return Some(Arc::clone(known));
        }
        let new = inner.open(arena.core.clone(), Arc::clone(&arena.queue));
        let mut state = new.lock();
        state.is_graph_arena = true;
        state.flags.set(SlowPathFlag::Capturing, false);
        drop(state);
        inner.capture.as_mut()?.blocks.arenas.push(Arc::clone(&new));
        Some(new)
    }

    pub(crate) fn close_capture(&self) -> GraphBlocks {
        let mut inner = self.inner.lock();
        inner.set_everywhere(SlowPathFlag::Capturing, false);
        self.is_capturing.store(false, Relaxed);
        inner.capture.take().expect("a capture is open").blocks
    }
}

impl OpenCapture {
    /// A fence recorded now would not cover the graph's later launches. So each open use, on
    /// whichever device, is left to a wait for that device once the graph is dropped.
    pub(super) fn keep(&mut self, mut block: PendingFree) {
        block.end_uses_without_fences();
        self.blocks.dropped.push(block);
    }

    pub(super) fn dropped(&self) -> &[PendingFree] {
        self.blocks.dropped()
    }
}

impl GraphBlocks {
    pub(in crate::memory::pool::arena) fn dropped(&self) -> &[PendingFree] {
        &self.dropped
    }

    pub(in crate::memory::pool::arena) fn into_parts(self) -> (Vec<Arc<Arena>>, Vec<PendingFree>) {
        (self.arenas, self.dropped)
    }
}
