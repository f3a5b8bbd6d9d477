//! Serving a request when the pool cannot grow, and giving memory back.
//!
//! Fragmentation costs addresses and not memory: pages that lie wholly inside holes are unmapped,
//! and as many are mapped where the request fits. No live block moves.

#![allow(unsafe_code)]

use super::arena::{Arena, Need};
use super::core::Core;
use super::supply::{Growth, Supply, portion};
use super::survey::{Loan, Survey};
use super::window::{self, Shores, Window};
use crate::memory::bfc::{ChunkId, GRAIN, Heap, Placement};
use crate::memory::span::{Span, SpanSet};
use crate::{Error, Result};

enum Plan {
    /// Use free memory as it lies.
    Borrow(Loan),
    /// Give `victims` back to the source, and then map the window or, with none, ask for a region.
    Move {
        loan: Loan,
        victims: SpanSet,
        window: Option<Window>,
    },
    GiveUp,
}

impl Supply {
    pub(super) fn provide_under_pressure(
        &mut self,
        core: &Core,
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
                unsafe { self.store.give_back(victims.iter()) }.and_then(|()| match window {
                    Some(window) => self.fill_window(window, &mut shores, arena, need),
                    None => Ok(match self.grow(core, arena, need)? {
                        Growth::Placed(placed) => Some(placed),
                        _ => None,
                    }),
                });
            shores.iter().for_each(|span| _ = arena.lock().heap.give(span));

            if let Some(placed) = placed? {
                self.pages_moved += window.map_or(0, |_| gave_back / self.store.page);
                return Ok(Some(placed));
            }
            if gave_back == 0 && device_full {
                return self.borrow_hole(core, arena, need);
            }
            device_full = true;
        }
    }

    /// Gives back all that no live block touches, and returns how many bytes that was.
    pub(super) fn trim(&mut self, core: &Core) -> Result<u64> {
        if self.graphs.is_capturing() {
            return Err(Error::Capturing);
        }
        let before = self.store.reserved;
        self.settle(core)?;
        self.inherit(core, &core.spare)?;

        let (loan, victims) = {
            let ledger = core.ledger.lock();
            let survey = Survey::of(ledger.arenas(), &core.spare, |heap| self.wide_holes(heap));
            let victims = self.victims(&survey.free, u64::MAX);
            (survey.claim(&victims), victims)
        };
        loan.fence(|lender| lender.synchronize())?;
        // SAFETY: the victims are returnable and have left their heaps, whose streams are idle.
        unsafe { self.store.give_back(victims.iter()) }?;
        Ok(before - self.store.reserved)
    }

    /// Serves `need` from any arena's hole, if one fits.
    pub(super) fn borrow_hole(
        &self,
        core: &Core,
        arena: &Arena,
        need: Need,
    ) -> Result<Option<Placement>> {
        let share = self.share(core, arena);
        let loan = {
            let ledger = core.ledger.lock();
            let survey = Survey::of(ledger.arenas(), arena, |heap| self.useful_holes(heap, need));
            let Some(span) = tightest(&survey.free, need, share) else { return Ok(None) };
            survey.claim(&SpanSet::from_iter([span]))
        };
        self.place_in(loan, arena, need)
    }

    /// Turns all memory that is on its way to being free into holes, or gives it back.
    fn settle(&mut self, core: &Core) -> Result<()> {
        self.store.retry_stuck()?;
        self.release_graphs(core)?;
        core.wait_out_uses(0)?;
        core.drain_limbo(&mut self.litter.blocks)
    }

    fn plan(&self, core: &Core, arena: &Arena, need: Need, device_full: bool) -> Plan {
        let share = self.share(core, arena);
        let ledger = core.ledger.lock();
        let survey = Survey::of(ledger.arenas(), arena, |heap| self.useful_holes(heap, need));
        if let Some(span) = tightest(&survey.free, need, share) {
            return Plan::Borrow(survey.claim(&SpanSet::from_iter([span])));
        }
        if !self.store.maps_pages() {
            let victims = self.victims(&survey.free, u64::MAX);
            return Plan::Move { loan: survey.claim(&victims), victims, window: None };
        }

        let own = survey.heap_of(arena).expect("the requester is listed");
        let shores = |gap| Shores {
            below: survey.free.before(gap).map(Span::len).or(own.free_before(gap)),
            above: survey.free.after(gap).map(Span::len).or(own.free_after(gap)),
        };
        let Some(window) = window::choose(&self.store.unmapped, self.store.page, need, shores)
        else {
            return Plan::GiveUp;
        };
        let mut wanted: SpanSet =
            survey.free.iter().filter_map(|free| free.overlap(window.block)).collect();
        let mut elsewhere: SpanSet = survey.free.iter().collect();
        wanted.iter().for_each(|span| elsewhere.remove(span));

        // Nobody can say how much of a full device is left, so it is repaid for every page.
        let over_limit = window.pages.len().saturating_sub(self.store.room());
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
        let returnable = free.iter().rev().filter_map(|span| self.store.returnable(span));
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
        window: Window,
        shores: &mut SpanSet,
        arena: &Arena,
        need: Need,
    ) -> Result<Option<Placement>> {
        if !self.store.map(window.pages)? {
            return Ok(None);
        }
        shores.insert(window.pages);
        let whole = std::mem::take(shores).iter().next().expect("the pages join their shores");
        Ok(arena.place_with(whole, need))
    }

    fn place_in(&self, loan: Loan, arena: &Arena, need: Need) -> Result<Option<Placement>> {
        let borrowed = loan.fence(|lender| self.order(lender, arena))?;
        Ok(borrowed.iter().next().and_then(|span| arena.place_with(span, need)))
    }

    /// The holes that can hold a whole page or region, alone or with other arenas' holes. Leaving
    /// out the rest keeps a survey's cost from growing with the number of blocks.
    fn wide_holes(&self, heap: &Heap) -> Vec<ChunkId> {
        let mut holes = heap.holes_from(self.store.page);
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
