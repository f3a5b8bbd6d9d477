//! Finding memory for an arena that has no hole for a request.
//!
//! In order of cost: memory that nobody else wants, then new memory within the limit, then, in
//! [`pressure`](crate::memory::pool::miss::reclaim), memory that other arenas and holes are sitting on. One lock
//! covers all of it, driver calls included. Arenas that hit never take that lock.

pub(super) mod backing;
pub(super) mod placement;
mod reclaim;

use std::sync::Arc;

use crate::memory::Queue;
use crate::memory::bfc::{GRAIN, Placement};
use crate::memory::pool::Stats;
use crate::memory::pool::arena::holes::LockedHoles;
use crate::memory::pool::arena::pending::PendingFree;
use crate::memory::pool::arena::{Arena, Need, SlowPathFlag};
use crate::memory::pool::capture::Graphs;
use crate::memory::pool::core::PoolCore;
use crate::memory::pool::miss::backing::Backing;
use crate::memory::pool::miss::placement::AdjacentFree;
use crate::memory::span::Span;
use crate::{Error, Result};

/// The least that an arena takes at a time, so that a stream that holds little costs little.
const SMALLEST_SHARE: u64 = 32 << 10;

/// The pool grows sooner than wait for the whole device, until this much is to be had by waiting.
const LEAST_WORTH_A_WAIT: u64 = 64 << 20;

pub(in crate::memory::pool) struct MissPath {
    pub(in crate::memory::pool) backing: Backing,
    pub(in crate::memory::pool) graphs: Graphs,
    pub(in crate::memory::pool) pages_moved: u64,
    pub(in crate::memory::pool) deferred: DropAfterUnlock,
}

/// What may be the last reference to a stream. Dropping that runs its owner's code, which may call
/// the pool, so it waits until the lock is released.
#[derive(Default)]
pub(in crate::memory::pool) struct DropAfterUnlock {
    pub(in crate::memory::pool) arenas: Vec<Arc<Arena>>,
    pub(in crate::memory::pool) blocks: Vec<PendingFree>,
}

pub(in crate::memory::pool) enum Growth {
    Placed(Placement),
    /// Memory was added, and the request should look again.
    Added,
    AtLimit,
    DeviceFull,
}

impl MissPath {
    pub(in crate::memory::pool) fn new(backing: Backing) -> Self {
        let (graphs, deferred) = Default::default();
        Self { backing, graphs, pages_moved: 0, deferred }
    }

    /// Places a block in `arena`, or finds that the pool is out of memory.
    pub(in crate::memory::pool) fn provide(
        &mut self,
        core: &PoolCore,
        arena: &Arena,
        need: Need,
    ) -> Result<Option<Placement>> {
        if !self.graphs.is_capturing() {
            self.release_graphs(core)?;
            let worth_a_wait = (self.backing.reserved / 8).max(LEAST_WORTH_A_WAIT);
            unless_capturing(core.wait_out_uses(worth_a_wait))?;
            core.pending.lock().poll(usize::MAX, &mut self.deferred.blocks)?;
            unless_capturing(self.inherit(core, arena))?;
        }
        let device_full = loop {
            if let Some(placed) = arena.place(need).or_else(|| self.use_spare(core, arena, need)) {
                return Ok(Some(placed));
            }
            // Nothing that is free during a capture has work pending, so it is as good as spare.
            if self.graphs.is_capturing()
                && let Some(placed) = self.borrow_hole(core, arena, need)?
            {
                return Ok(Some(placed));
            }
            match self.grow(core, arena, need)? {
                Growth::Placed(placed) => return Ok(Some(placed)),
                Growth::Added => {}
                Growth::AtLimit => break false,
                Growth::DeviceFull => break true,
            }
        };
        self.provide_under_pressure(core, arena, need, device_full)
    }

    /// Takes `bytes` from the source ahead of need. False if there is not that much.
    pub(in crate::memory::pool) fn preallocate(
        &mut self,
        core: &PoolCore,
        bytes: u64,
    ) -> Result<bool> {
        let size = self.backing.round_to_unit(bytes.min(self.backing.room()));
        let need = Need { size, align: GRAIN };
        Ok(size == 0 || matches!(self.grow_spare(core, need)?, Growth::Added))
    }

    /// Gives `requester` the holes of retired arenas, and forgets those that then own nothing.
    pub(in crate::memory::pool) fn inherit(
        &mut self,
        core: &PoolCore,
        requester: &Arena,
    ) -> Result<()> {
        let mut registry = core.registry.lock();
        let retired = std::mem::take(&mut registry.retired);
        let survey = LockedHoles::of(&retired, requester, |heap| heap.holes_from(GRAIN));
        let everything = survey.free.iter().collect();
        // Before the arenas are unlocked, so that no later free goes unreported.
        let loan = survey.watching_for_holes().claim(&everything);
        drop(registry);

        let inherited = loan.fence(|lender| requester.queue.follow(lender));
        let mut registry = core.registry.lock();
        for arena in &retired {
            let mut state = arena.lock();
            if state.heap.capacity() == 0 {
                drop(state);
                registry.close(arena);
            } else if inherited.is_err() && state.flags.has(SlowPathFlag::Retired) {
                state.flags.set(SlowPathFlag::Retired, false);
                registry.retired.push(Arc::clone(arena));
            }
        }
        self.deferred.arenas.extend(retired);
        inherited?.iter().for_each(|span| _ = requester.lock().heap.give(span));
        Ok(())
    }

    /// Its share of the pool's figures.
    pub(in crate::memory::pool) fn figures(&self) -> Stats {
        let Backing { reserved, peak_reserved, limit, page, .. } = self.backing;
        Stats {
            reserved,
            peak_reserved,
            limit,
            page_size: page,
            pages_moved: self.pages_moved,
            ..Stats::default()
        }
    }

    /// Orders `arena`'s stream after `lender`. During a capture no hole has work pending.
    pub(in crate::memory::pool) fn order(&self, lender: &dyn Queue, arena: &Arena) -> Result<()> {
        if self.graphs.is_capturing() { Ok(()) } else { arena.queue.follow(lender) }
    }

    /// How much `arena` takes at a time: it doubles, up to a page.
    pub(in crate::memory::pool) fn share(&self, core: &PoolCore, arena: &Arena) -> u64 {
        match arena.is(&core.default) {
            true => self.backing.page,
            false => arena.lock().heap.capacity().max(SMALLEST_SHARE).min(self.backing.page),
        }
    }

    /// Takes from memory that no stream has used, and that therefore needs no fence.
    fn use_spare(&self, core: &PoolCore, arena: &Arena, need: Need) -> Option<Placement> {
        let share = self.share(core, arena);
        let span = {
            let heap = &mut core.spare.lock().heap;
            let hole = heap.best_fit(need.size + need.align - GRAIN)?;
            let span = portion(heap.span_of(hole), need, share)?;
            heap.take(hole, span);
            span
        };
        arena.place_with(span, need)
    }

    pub(in crate::memory::pool) fn grow(
        &mut self,
        core: &PoolCore,
        arena: &Arena,
        need: Need,
    ) -> Result<Growth> {
        let padded = need.size + need.align - GRAIN;
        if padded.max(self.share(core, arena)) < self.backing.page {
            return self.grow_spare(core, Need { size: padded, align: GRAIN });
        }
        // Another thread on this stream may have used the hole that the new pages were to extend.
        self.acquire(arena, need, |span| {
            arena.place_with(span, need).map_or(Growth::Added, Growth::Placed)
        })
    }

    fn grow_spare(&mut self, core: &PoolCore, need: Need) -> Result<Growth> {
        self.acquire(&core.spare, need, |span| {
            core.spare.lock().heap.give(span);
            Growth::Added
        })
    }

    /// Gets from the source what `arena` lacks for `need`, and hands it to `receive`.
    fn acquire(
        &mut self,
        arena: &Arena,
        need: Need,
        receive: impl FnOnce(Span) -> Growth,
    ) -> Result<Growth> {
        self.backing.choose_source()?;
        if !self.backing.maps_pages() {
            return Ok(self.backing.add_region(need)?.map_or(Growth::AtLimit, receive));
        }
        self.backing.ensure_addresses(need)?;
        let window = {
            let heap = &arena.lock().heap;
            let shores =
                |gap| AdjacentFree { below: heap.free_before(gap), above: heap.free_after(gap) };
            placement::choose(&self.backing.unmapped, self.backing.page, need, shores)
        };
        Ok(match window.filter(|window| window.pages.len() <= self.backing.room()) {
            Some(window) if self.backing.map(window.pages)? => receive(window.pages),
            Some(_) => Growth::DeviceFull,
            None => Growth::AtLimit,
        })
    }
}

/// Another pool's capture may stand in the way of a fence. There are other ways to find memory.
fn unless_capturing(fenced: Result<()>) -> Result<()> {
    match fenced {
        Err(Error::Capturing) => Ok(()),
        other => other,
    }
}

/// The part of `free` that an arena takes for `need`: its whole `share`, if that much is there.
pub(in crate::memory::pool) fn portion(free: Span, need: Need, share: u64) -> Option<Span> {
    let block = free.fit(need.size, need.align)?;
    Some(free.at(block.start, block.end.max(block.start + share).min(free.end)))
}
