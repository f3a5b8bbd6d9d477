//! Serving a request when the pool cannot grow, and giving memory back.
//!
//! Fragmentation costs addresses and not memory: pages that lie wholly inside holes are unmapped,
//! and as many are mapped where the request fits. No live block moves.

#![allow(unsafe_code)]

use crate::memory::bfc::{ChunkId, GRAIN, Heap, Placement};
use crate::memory::pool::arena::holes::{LockedHoles, UnfencedSpans};
use crate::memory::pool::arena::{Arena, Need};
use crate::memory::pool::core::PoolCore;
use crate::memory::pool::miss::placement::{self, AdjacentFree, MapPlan};
use crate::memory::pool::miss::{Growth, MissPath, portion};
use crate::memory::span::{Span, SpanSet};
use crate::{Error, Result};

enum Plan {
    /// StreamUse free memory as it lies.
    Borrow(UnfencedSpans),
    /// Give `victims` back to the source, and then map the window or, with none, ask for a region.
    Move {
        loan: UnfencedSpans,
        victims: SpanSet,
        window: Option<MapPlan>,
    },
    GiveUp,
}

impl MissPath {
    pub(in crate::memory::pool) fn provide_under_pressure(
        &mut self,
        core: &PoolCore,
        arena: &Arena,
        need: Need,
        mut device_full: bool,
    ) -> Result<Option<Placement>> {
        if !self.graphs.is_capturing() {
            self.settle(core)?;
        }
        // A turn that does not end the loop has given memory back, and there is only so much.
        loop {
            let (loan, victims, window) = match self.plan(core, arena, need, device_full) {
                Plan::Borrow(loan) => return self.place_in(loan, arena, need),
                Plan::Move { loan, victims, window } => (loan, victims, window),
                Plan::GiveUp => return Ok(None),
            };
            let gave_back = victims.iter().map(Span::len).sum::<u64>();
            let mut shores = match gave_back {
                0 => loan.fence(|lender| self.order(lender, arena))?,
                _ => loan.fence(|lender| lender.synchronize())?,
            };
            victims.iter().for_each(|span| shores.remove(span));

            // SAFETY: the victims are returnable and have left their heaps, whose streams are idle.
            let placed =
                unsafe { self.backing.give_back(victims.iter()) }.and_then(|()| match window {
                    Some(window) => self.fill_window(window, &mut shores, arena, need),
                    None => Ok(match self.grow(core, arena, need)? {
                        Growth::Placed(placed) => Some(placed),
                        _ => None,
                    }),
                });
            shores.iter().for_each(|span| _ = arena.lock().heap.give(span));

            if let Some(placed) = placed? {
                self.pages_moved += window.map_or(0, |_| gave_back / self.backing.page);
                return Ok(Some(placed));
            }
            if gave_back == 0 && device_full {
                return self.borrow_hole(core, arena, need);
            }
            device_full = true;
        }
    }

    /// Gives back all that no live block touches, and returns how many bytes that was.
    pub(in crate::memory::pool) fn trim(&mut self, core: &PoolCore) -> Result<u64> {
        if self.graphs.is_capturing() {
            return Err(Error::Capturing);
        }
        let before = self.backing.reserved;
        self.settle(core)?;
        self.inherit(core, &core.spare)?;

        let (loan, victims) = {
            let registry = core.registry.lock();
            let survey =
                LockedHoles::of(registry.arenas(), &core.spare, |heap| self.wide_holes(heap));
            let victims = self.victims(&survey.free, u64::MAX);
            (survey.claim(&victims), victims)
        };
        loan.fence(|lender| lender.synchronize())?;
        // SAFETY: the victims are returnable and have left their heaps, whose streams are idle.
        unsafe { self.backing.give_back(victims.iter()) }?;
        Ok(before - self.backing.reserved)
    }

    /// Serves `need` from any arena's hole, if one fits.
    pub(in crate::memory::pool) fn borrow_hole(
        &self,
        core: &PoolCore,
        arena: &Arena,
        need: Need,
    ) -> Result<Option<Placement>> {
        let share = self.share(core, arena);
        let loan = {
            let registry = core.registry.lock();
            let survey =
                LockedHoles::of(registry.arenas(), arena, |heap| self.useful_holes(heap, need));
            let Some(span) = tightest(&survey.free, need, share) else { return Ok(None) };
            survey.claim(&SpanSet::from_iter([span]))
        };
        self.place_in(loan, arena, need)
    }

    /// Turns all memory that is on its way to being free into holes, or gives it back.
    fn settle(&mut self, core: &PoolCore) -> Result<()> {
        self.backing.retry_failed_releases()?;
        self.release_graphs(core)?;
        core.wait_out_uses(0)?;
        core.drain_pending(&mut self.deferred.blocks)
    }

    fn plan(&self, core: &PoolCore, arena: &Arena, need: Need, device_full: bool) -> Plan {
        let share = self.share(core, arena);
        let registry = core.registry.lock();
        let survey =
            LockedHoles::of(registry.arenas(), arena, |heap| self.useful_holes(heap, need));
        if let Some(span) = tightest(&survey.free, need, share) {
            return Plan::Borrow(survey.claim(&SpanSet::from_iter([span])));
        }
        if !self.backing.maps_pages() {
            let victims = self.victims(&survey.free, u64::MAX);
            return Plan::Move { loan: survey.claim(&victims), victims, window: None };
        }

        let own = survey.heap_of(arena).expect("the requester is listed");
        let shores = |gap| AdjacentFree {
            below: survey.free.before(gap).map(Span::len).or(own.free_before(gap)),
            above: survey.free.after(gap).map(Span::len).or(own.free_after(gap)),
        };
        let Some(window) =
            placement::choose(&self.backing.unmapped, self.backing.page, need, shores)
        else {
            return Plan::GiveUp;
        };
        let mut wanted: SpanSet =
            survey.free.iter().filter_map(|free| free.overlap(window.block)).collect();
        let mut elsewhere: SpanSet = survey.free.iter().collect();
        wanted.iter().for_each(|span| elsewhere.remove(span));

        // Nobody can say how much of a full device is left, so it is repaid for every page.
        let over_limit = window.pages.len().saturating_sub(self.backing.room());
        let victims =
            self.victims(&elsewhere, if device_full { window.pages.len() } else { over_limit });
        if victims.iter().map(Span::len).sum::<u64>() < over_limit {
            return Plan::GiveUp;
        }
        victims.iter().for_each(|span| wanted.insert(span));
        Plan::Move { loan: survey.claim(&wanted), victims, window: Some(window) }
    }

    /// Up to `bytes` of pages to give back, or all empty regions. Best fit prefers low addresses,
    /// so the highest pages are the least likely to be wanted again.
    fn victims(&self, free: &SpanSet, mut bytes: u64) -> SpanSet {
        if self.graphs.is_capturing() {
            return SpanSet::default();
        }
        let returnable = free.iter().rev().filter_map(|span| self.backing.returnable(span));
        returnable
            .map_while(|span| {
                let taken = span.len().min(bytes);
                bytes -= taken;
                span.nonempty(span.end - taken, span.end)
            })
            .collect()
    }

    /// Maps the window and places the block, which uses up `shores`. `None` if the device is full.
    fn fill_window(
        &mut self,
        window: MapPlan,
        shores: &mut SpanSet,
        arena: &Arena,
        need: Need,
    ) -> Result<Option<Placement>> {
        if !self.backing.map(window.pages)? {
            return Ok(None);
        }
        shores.insert(window.pages);
        let whole = std::mem::take(shores).iter().next().expect("the pages join their shores");
        Ok(arena.place_with(whole, need))
    }

    fn place_in(
        &self,
        loan: UnfencedSpans,
        arena: &Arena,
        need: Need,
    ) -> Result<Option<Placement>> {
        let borrowed = loan.fence(|lender| self.order(lender, arena))?;
        Ok(borrowed.iter().next().and_then(|span| arena.place_with(span, need)))
    }

    /// The holes that can hold a whole page or region, alone or with other arenas' holes. Leaving
    /// out the rest keeps a survey's cost from growing with the number of blocks.
    fn wide_holes(&self, heap: &Heap) -> Vec<ChunkId> {
        let mut holes = heap.holes_from(self.backing.page);
        holes.extend(heap.outer_holes());
        holes
    }

    fn useful_holes(&self, heap: &Heap, need: Need) -> Vec<ChunkId> {
        let mut holes = self.wide_holes(heap);
        match heap.best_fit(need.size + need.align - GRAIN) {
            Some(hole) => holes.push(hole),
            // Only a look at each tells whether a snug hole happens to be aligned.
            None if need.align > GRAIN => holes.extend(heap.holes_from(need.size)),
            None => {}
        }
        holes
    }
}

fn tightest(free: &SpanSet, need: Need, share: u64) -> Option<Span> {
    let fitting = free.iter().filter(|span| span.fit(need.size, need.align).is_some());
    portion(fitting.min_by_key(|span| span.len())?, need, share)
}
