//! The memory that a graph capture keeps.
//!
//! A graph has addresses baked in, and may run at any time until it is destroyed. So while a
//! capture is open, each stream allocates from a *graph arena*, which is PyTorch's private pool,
//! and every other block that is dropped is kept for the graph.

use std::sync::Arc;

use super::Arena;
use super::pending::PendingFree;
use crate::memory::Queue;

/// A pool's open capture. The registry owns it.
#[derive(Default)]
pub(super) struct OpenCapture {
    blocks: GraphBlocks,
    /// Keeps all pools on the device from breaking the capture. See [`Queue::declare_capture`].
    declaration: Option<Box<dyn Send>>,
}

/// All that one graph may refer to, apart from older blocks that are still live.
#[derive(Default)]
pub(in crate::memory::pool) struct GraphBlocks {
    arenas: Vec<Arc<Arena>>,
    dropped: Vec<PendingFree>,
}

impl OpenCapture {
    pub(super) fn keep_declaration(&mut self, declaration: Box<dyn Send>) {
        self.declaration = Some(declaration);
    }

    pub(super) fn arena_for(&self, stream: &dyn Queue) -> Option<&Arc<Arena>> {
        self.blocks.arenas.iter().find(|arena| arena.queue.is(stream))
    }

    pub(super) fn add_arena(&mut self, arena: Arc<Arena>) {
        self.blocks.arenas.push(arena);
    }

    /// It makes no driver call: the graph's memory is only reused after a wait for the device.
    pub(super) fn keep(&mut self, mut block: PendingFree) {
        block.end_uses_without_fences();
        self.blocks.dropped.push(block);
    }

    pub(super) fn dropped(&self) -> &[PendingFree] {
        self.blocks.dropped()
    }

    pub(super) fn close(self) -> GraphBlocks {
        self.blocks
    }
}

impl GraphBlocks {
    pub(super) fn dropped(&self) -> &[PendingFree] {
        &self.dropped
    }

    pub(super) fn into_parts(self) -> (Vec<Arc<Arena>>, Vec<PendingFree>) {
        (self.arenas, self.dropped)
    }
}
