//! One stream's share of a pool.
//!
//! Everything in an arena's heap has memory behind it, and all work on its holes is ordered before
//! whatever is queued next on its stream. So a hit needs no page check, event or driver call.

pub(super) mod allocation;
pub(super) mod holes;
pub(super) mod lock;
pub(super) mod pending;
pub(super) mod registry;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use crate::memory::Queue;
use crate::memory::bfc::{ChunkId, Heap, Placement};
use crate::memory::pool::arena::lock::{Guard, Lock};
use crate::memory::pool::arena::pending::StreamUse;
use crate::memory::pool::core::PoolCore;
use crate::memory::span::Span;
use crate::os::fork::Origin;

/// A request in the heap's terms: both figures are multiples of its grain.
#[derive(Clone, Copy, Debug)]
pub(in crate::memory::pool) struct Need {
    pub(in crate::memory::pool) size: u64,
    pub(in crate::memory::pool) align: u64,
}

// Two cache lines, which some processors fetch as a pair, keep threads' arenas apart.
#[repr(align(128))]
pub(crate) struct Arena {
    state: Lock<State>,
    pub(crate) origin: Origin,
    pub(crate) queue: Arc<dyn Queue>,
    /// Its index in the registry's list, under whose lock alone it is used.
    pub(in crate::memory::pool) position: AtomicUsize,
    this: Weak<Arena>,
    core: Weak<PoolCore>,
}

#[derive(Default)]
pub(in crate::memory::pool) struct State {
    pub(in crate::memory::pool) heap: Heap,
    /// The bytes that were asked for, over all live blocks.
    pub(in crate::memory::pool) in_use: u64,
    pub(in crate::memory::pool) live_blocks: u64,
    /// How high `in_use` may go before the registry must hear of it.
    pub(in crate::memory::pool) quota: u64,
    pub(in crate::memory::pool) flags: SlowPathFlags,
    /// A graph's memory lies here, which no other arena may take.
    pub(in crate::memory::pool) private: bool,
    pub(in crate::memory::pool) notes: HashMap<ChunkId, Note>,
    /// Keeps the pool alive for blocks that have outlived its last handle.
    pub(in crate::memory::pool) anchor: Option<Arc<PoolCore>>,
}

/// What few blocks have, and so is kept out of [`Allocation`](crate::memory::pool::Allocation).
#[derive(Default)]
pub(in crate::memory::pool) struct Note {
    pub(in crate::memory::pool) uses: Vec<StreamUse>,
    /// Captured work on another stream uses it, so its own may not reuse it within the capture.
    pub(in crate::memory::pool) in_graph: bool,
    /// With the bytes that were asked for.
    pub(in crate::memory::pool) label: Option<(Cow<'static, str>, u64)>,
}

/// Reasons to leave the fast path, in one byte so that it tests them all at once.
#[derive(Clone, Copy, Default)]
pub(in crate::memory::pool) struct SlowPathFlags(u8);

#[derive(Clone, Copy)]
pub(in crate::memory::pool) enum SlowPathFlag {
    /// The registry takes `in_use` to be constant, and must be told before it changes.
    Dormant,
    /// The pool's last handle is gone.
    Orphaned,
    /// A graph is being captured.
    Capturing,
    /// Its stream is gone, and the registry must be told when it has a hole to hand down.
    Retired,
    /// The registry writes every call down.
    Recording,
}

impl SlowPathFlags {
    #[inline]
    pub(in crate::memory::pool) fn any(self) -> bool {
        self.0 != 0
    }

    pub(in crate::memory::pool) fn has(self, flag: SlowPathFlag) -> bool {
        self.0 & (1 << flag as u8) != 0
    }

    pub(in crate::memory::pool) fn set(&mut self, flag: SlowPathFlag, on: bool) {
        self.0 = self.0 & !(1 << flag as u8) | u8::from(on) << flag as u8;
    }
}

impl Arena {
    pub(in crate::memory::pool) fn new(core: Weak<PoolCore>, queue: Arc<dyn Queue>) -> Arc<Self> {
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
    pub(in crate::memory::pool) fn lock(&self) -> Guard<'_, State> {
        self.state.lock()
    }

    pub(in crate::memory::pool) fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("an arena in use is listed in the registry")
    }

    pub(crate) fn core(&self) -> Arc<PoolCore> {
        self.core.upgrade().expect("a handle or an anchor keeps the pool alive")
    }

    pub(in crate::memory::pool) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    /// Places a block in memory that the arena has already.
    pub(in crate::memory::pool) fn place(&self, need: Need) -> Option<Placement> {
        self.lock().heap.allocate_aligned(need.size, need.align)
    }

    /// Adds `span` and places a block in the hole that results, before another thread can.
    pub(in crate::memory::pool) fn place_with(&self, span: Span, need: Need) -> Option<Placement> {
        let heap = &mut self.lock().heap;
        let hole = heap.give(span);
        heap.allocate_in(hole, need.size, need.align)
    }
}

impl State {
    #[inline]
    pub(in crate::memory::pool) fn count_in(&mut self, bytes: u64) {
        self.in_use += bytes;
        self.live_blocks += 1;
    }

    #[inline]
    pub(in crate::memory::pool) fn count_out(&mut self, bytes: u64) {
        self.in_use -= bytes;
        self.live_blocks -= 1;
    }
}
