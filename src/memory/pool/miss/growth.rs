//! Taking new memory from the source.

use super::MissPath;
use super::placement::{self, AdjacentFree};
use crate::Result;
use crate::memory::bfc::{GRAIN, Heap, Placement};
use crate::memory::pool::arena::{Arena, Layout};
use crate::memory::span::Span;

/// An arena's first increment, which is small so that a stream that holds little costs little.
const FIRST_INCREMENT: u64 = 32 << 10;

pub(super) enum Growth {
    Placed(Placement),
    Refused(Refusal),
}

/// Why the pool cannot grow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    /// The limit or the addresses ran out, or a source that deals in regions had none to give.
    AtLimit,
    DeviceFull,
}

impl MissPath<'_> {
    /// Takes `bytes` from the source into the global arena. False if there is not that much.
    pub(crate) fn preallocate(&mut self, bytes: u64) -> Result<bool> {
        let size = self.backing.round_to_unit(bytes.min(self.backing.room()));
        Ok(size == 0 || self.grow_global_arena(size)?.is_ok())
    }

    pub(super) fn grow(&mut self, arena: &Arena, layout: Layout) -> Result<Growth> {
        // Another thread on this stream may take the hole that new memory was meant to extend.
        loop {
            let is_small = layout.padded_size().max(self.increment(arena)) < self.backing.page();
            let placed = if is_small {
                // Arenas that hold little share a page, through the global arena.
                self.grow_global_arena(layout.padded_size())?.map(|()| None)
            } else {
                self.acquire(arena, layout)?.map(|span| arena.add_and_place(span, layout))
            };
            match placed.map(|placed| placed.or_else(|| self.place_without_fence(arena, layout))) {
                Ok(Some(placed)) => return Ok(Growth::Placed(placed)),
                Ok(None) => {}
                Err(refusal) => return Ok(Growth::Refused(refusal)),
            }
        }
    }

    /// How much `arena` takes at a time from others: as much as it has, and at most a page.
    pub(super) fn increment(&self, arena: &Arena) -> u64 {
        if arena.is(self.arenas.default_arena()) {
            return self.backing.page();
        }
        arena.read_heap(Heap::capacity).max(FIRST_INCREMENT).min(self.backing.page())
    }

    fn grow_global_arena(&mut self, size: u64) -> Result<Result<(), Refusal>> {
        let global = self.arenas.global_arena();
        Ok(self.acquire(global, Layout { size, align: GRAIN })?.map(|span| global.add(span)))
    }

    /// Gets a region, or the fewest pages that make room for `layout` with `arena`'s own holes.
    fn acquire(&mut self, arena: &Arena, layout: Layout) -> Result<Result<Span, Refusal>> {
        self.backing.choose_source()?;
        if !self.backing.maps_pages() {
            return Ok(self.backing.add_region(layout)?.ok_or(Refusal::AtLimit));
        }
        self.backing.ensure_addresses(layout)?;
        let plan = arena.read_heap(|heap| {
            let adjacent =
                |gap| AdjacentFree { below: heap.free_before(gap), above: heap.free_after(gap) };
            placement::choose(self.backing.unmapped(), self.backing.page(), layout, adjacent)
        });
        Ok(match plan.filter(|plan| plan.pages.len() <= self.backing.room()) {
            Some(plan) if self.backing.map(plan.pages)? => Ok(plan.pages),
            Some(_) => Err(Refusal::DeviceFull),
            None => Err(Refusal::AtLimit),
        })
    }
}
