//! One stream's share of a pool.
//!
//! Everything in an arena's heap has memory behind it, and all work on its holes is ordered before
//! whatever is queued next on its stream. So a hit needs no page check, event or driver call.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use super::core::Core;
use super::limbo::Use;
use super::lock::{Guard, Lock};
use crate::memory::Queue;
use crate::memory::bfc::{ChunkId, Heap, Placement};
use crate::memory::span::Span;
use crate::os::fork::Origin;

/// A request in the heap's terms: both figures are multiples of its grain.
#[derive(Clone, Copy, Debug)]
pub(super) struct Need {
    pub(super) size: u64,
    pub(super) align: u64,
}

// Two cache lines, which some processors fetch as a pair, keep threads' arenas apart.
#[repr(align(128))]
pub(crate) struct Arena {
    state: Lock<State>,
    pub(crate) origin: Origin,
    pub(crate) queue: Arc<dyn Queue>,
    /// Its index in the ledger's list, under whose lock alone it is used.
    pub(super) position: AtomicUsize,
    this: Weak<Arena>,
    core: Weak<Core>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) heap: Heap,
    /// The bytes that were asked for, over all live blocks.
    pub(super) in_use: u64,
    pub(super) live_blocks: u64,
    /// How high `in_use` may go before the ledger must hear of it.
    pub(super) quota: u64,
    pub(super) detours: Detours,
    /// A graph's memory lies here, which no other arena may take.
    pub(super) private: bool,
    pub(super) notes: HashMap<ChunkId, Note>,
    /// Keeps the pool alive for blocks that have outlived its last handle.
    pub(super) anchor: Option<Arc<Core>>,
}

/// What few blocks have, and so is kept out of [`Allocation`](super::Allocation).
#[derive(Default)]
pub(super) struct Note {
    pub(super) uses: Vec<Use>,
    /// Captured work on another stream uses it, so its own may not reuse it within the capture.
    pub(super) in_graph: bool,
    /// With the bytes that were asked for.
    pub(super) label: Option<(Cow<'static, str>, u64)>,
}

/// Reasons to leave the fast path, in one byte so that it tests them all at once.
#[derive(Clone, Copy, Default)]
pub(super) struct Detours(u8);

#[derive(Clone, Copy)]
pub(super) enum Detour {
    /// The ledger takes `in_use` to be constant, and must be told before it changes.
    Dormant,
    /// The pool's last handle is gone.
    Orphaned,
    /// A graph is being captured.
    Capturing,
    /// Its stream is gone, and the ledger must be told when it has a hole to hand down.
    Retired,
    /// The ledger writes every call down.
    Recording,
}

impl Detours {
    #[inline]
    pub(super) fn any(self) -> bool {
        self.0 != 0
    }

    pub(super) fn has(self, detour: Detour) -> bool {
        self.0 & (1 << detour as u8) != 0
    }

    pub(super) fn set(&mut self, detour: Detour, on: bool) {
        self.0 = self.0 & !(1 << detour as u8) | u8::from(on) << detour as u8;
    }
}

impl Arena {
    pub(super) fn new(core: Weak<Core>, queue: Arc<dyn Queue>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            state: Lock::default(),
            origin: Origin::here(),
            queue,
            position: AtomicUsize::new(0),
            this: this.clone(),
            core,
        })
    }

    #[inline]
    pub(super) fn lock(&self) -> Guard<'_, State> {
        self.state.lock()
    }

    pub(super) fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("an arena in use is listed in the ledger")
    }

    pub(crate) fn core(&self) -> Arc<Core> {
        self.core.upgrade().expect("a handle or an anchor keeps the pool alive")
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    /// Places a block in memory that the arena has already.
    pub(super) fn place(&self, need: Need) -> Option<Placement> {
        self.lock().heap.allocate_aligned(need.size, need.align)
    }

    /// Adds `span` and places a block in the hole that results, before another thread can.
    pub(super) fn place_with(&self, span: Span, need: Need) -> Option<Placement> {
        let heap = &mut self.lock().heap;
        let hole = heap.give(span);
        heap.allocate_in(hole, need.size, need.align)
    }
}

impl State {
    #[inline]
    pub(super) fn count_in(&mut self, bytes: u64) {
        self.in_use += bytes;
        self.live_blocks += 1;
    }

    #[inline]
    pub(super) fn count_out(&mut self, bytes: u64) {
        self.in_use -= bytes;
        self.live_blocks -= 1;
    }
}
