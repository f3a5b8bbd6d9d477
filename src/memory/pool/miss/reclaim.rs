//! Serving a request when the pool cannot grow, and giving memory back.
//!
//! Fragmentation costs addresses and not memory: pages that lie wholly inside holes are unmapped,
//! and as many are mapped where the request fits. No live block moves.

#![allow(unsafe_code)]

use super::MissPath;
use super::growth::{Growth, Refusal};
use super::placement::{self, AdjacentFree};
use crate::memory::Queue;
use crate::memory::bfc::{ChunkId, GRAIN, Heap, Placement};
use crate::memory::pool::arena::{Arena, Layout, LockedHoles, UnfencedSpans};
use crate::memory::span::{Span, SpanSet};
use crate::{Error, Result};

/// A way to serve a request. It is chosen with every arena locked, so a refusal reflects one
/// instant, and carried out after they are unlocked.
struct Plan {
    /// The victims, and the holes that the block will lie in.
    spans: UnfencedSpans,
    /// What goes back to the source first.
    victims: SpanSet,
    then: Action,
}

enum Action {
    /// The holes fit the block as they are.
    Place,
    /// These pages complete a range that fits, with the holes beside them.
    Map(Span),
    /// The source deals in regions, and may now have room for a new one.
    AddRegion,
}

/// How many bytes of pages a plan may unmap.
#[derive(Clone, Copy)]
enum Unmap {
    Nothing,
    /// The bytes by which its new pages would exceed the limit.
    Excess,
    /// As much as it maps, since nobody can tell how much of a full device is left.
    OneForOne,
}

impl MissPath<'_> {
    pub(super) fn reclaim(
        &mut self,
        arena: &Arena,
        layout: Layout,
        mut refusal: Refusal,
    ) -> Result<Option<Placement>> {
        let wait_on_device = |owner: &dyn Queue| arena.queue().wait_for_queue(owner);
        // The loop ends, since each turn but the first and the last gives memory back.
        loop {
            let unmap = match refusal {
                Refusal::AtLimit => Unmap::Excess,
                Refusal::DeviceFull => Unmap::OneForOne,
            };
            let Some(plan) = self.plan(arena, layout, unmap) else { return Ok(None) };
            let gives_back = plan.victims.bytes() > 0;
            if let Some(placed) = self.carry_out(plan, arena, layout, wait_on_device)? {
                return Ok(Some(placed));
            }
            if !gives_back && refusal == Refusal::DeviceFull {
                // A block may have been freed while the driver was being asked.
                return self.take_any_hole(arena, layout, wait_on_device);
            }
            refusal = Refusal::DeviceFull;
        }
    }

    /// Like [`MissPath::reclaim`] during a capture: it records no fence, and unmaps nothing.
    pub(super) fn map_beside_holes(
        &mut self,
        arena: &Arena,
        layout: Layout,
    ) -> Result<Option<Placement>> {
        match self.plan(arena, layout, Unmap::Nothing) {
            Some(plan) => self.carry_out(plan, arena, layout, |_| Ok(())),
            None => Ok(None),
        }
    }

    /// Serves `layout` from the best-fitting hole of any arena, after `fence` on its stream.
    pub(super) fn take_any_hole(
        &mut self,
        arena: &Arena,
        layout: Layout,
        fence: impl Fn(&dyn Queue) -> Result<()>,
    ) -> Result<Option<Placement>> {
        let increment = self.increment(arena);
        let plan = self.with_useful_holes(arena, layout, |holes| {
            let span = best_fit(holes.free(), layout, increment)?;
            Some(Plan::place_in(span, holes))
        });
        plan.map_or(Ok(None), |plan| self.carry_out(plan, arena, layout, fence))
    }

    /// Gives back all that no live block touches, and returns how many bytes that was.
    pub(crate) fn trim(&mut self) -> Result<u64> {
        if self.arenas.is_capturing() {
            return Err(Error::Capturing);
        }
        let (before, global) = (self.backing.reserved(), self.arenas.global_arena());
        self.force_pending_frees()?;
        self.arenas.adopt_retired_holes(global, self.deferred)?;

        let select = |heap: &Heap| self.wide_holes(heap);
        let (spans, victims) = self.arenas.with_holes(global, select, |holes| {
            let victims = self.choose_victims(holes.free(), u64::MAX);
            (holes.take(&victims), victims)
        });
        spans.fence(|owner| owner.synchronize())?;
        // SAFETY: the victims are returnable and have left their heaps, whose streams are idle.
        unsafe { self.backing.give_back(&victims) }?;
        Ok(before - self.backing.reserved())
    }

    fn plan(&self, arena: &Arena, layout: Layout, unmap: Unmap) -> Option<Plan> {
        let increment = self.increment(arena);
        self.with_useful_holes(arena, layout, |holes| {
            if let Some(span) = best_fit(holes.free(), layout, increment) {
                return Some(Plan::place_in(span, holes));
            }
            if self.backing.maps_pages() {
                return self.plan_page_move(holes, arena, layout, unmap);
            }
            let victims = match unmap {
                Unmap::Nothing => return None,
                Unmap::Excess | Unmap::OneForOne => self.choose_victims(holes.free(), u64::MAX),
            };
            Some(Plan { spans: holes.take(&victims), victims, then: Action::AddRegion })
        })
    }

    fn plan_page_move(
        &self,
        holes: LockedHoles<'_>,
        arena: &Arena,
        layout: Layout,
        unmap: Unmap,
    ) -> Option<Plan> {
        let (free, own) = (holes.free(), holes.heap_of(arena).expect("the requester is listed"));
        let adjacent = |gap| AdjacentFree {
            below: free.before(gap).map(Span::len).or(own.free_before(gap)),
            above: free.after(gap).map(Span::len).or(own.free_after(gap)),
        };
        let target =
            placement::choose(self.backing.unmapped(), self.backing.page(), layout, adjacent)?;

        // The holes that the block will lie in cannot give up their pages.
        let mut wanted: SpanSet =
            free.iter().filter_map(|hole| hole.overlap(target.block)).collect();
        let mut elsewhere: SpanSet = free.iter().collect();
        wanted.iter().for_each(|span| elsewhere.remove(span));

        let excess = target.pages.len().saturating_sub(self.backing.room());
        let bytes = match unmap {
            Unmap::Nothing => 0,
            Unmap::Excess => excess,
            Unmap::OneForOne => target.pages.len(),
        };
        let victims = self.choose_victims(&elsewhere, bytes);
        if victims.bytes() < excess {
            return None;
        }
        victims.iter().for_each(|span| wanted.insert(span));
        Some(Plan { spans: holes.take(&wanted), victims, then: Action::Map(target.pages) })
    }

    /// `None` if the source has no memory even so. `fence` orders `arena` after a former owner.
    fn carry_out(
        &mut self,
        Plan { spans, victims, then }: Plan,
        arena: &Arena,
        layout: Layout,
        fence: impl Fn(&dyn Queue) -> Result<()>,
    ) -> Result<Option<Placement>> {
        let mut holes = if victims.bytes() == 0 {
            spans.fence(fence)?
        } else {
            // An unmap does not wait for work on its pages, so this thread must.
            let mut holes = spans.fence(|owner| owner.synchronize())?;
            victims.iter().for_each(|span| holes.remove(span));
            // SAFETY: the victims are returnable and have left their heaps, whose streams are idle.
            if let Err(error) = unsafe { self.backing.give_back(&victims) } {
                holes.iter().for_each(|span| arena.add(span));
                return Err(error);
            }
            holes
        };
        match then {
            Action::Place => {}
            Action::Map(pages) => match self.backing.map(pages) {
                Ok(true) => {
                    self.backing.count_moved(victims.bytes());
                    holes.insert(pages);
                }
                failed => {
                    holes.iter().for_each(|span| arena.add(span));
                    return failed.map(|_| None);
                }
            },
            Action::AddRegion => {
                return Ok(match self.grow(arena, layout)? {
                    Growth::Placed(placed) => Some(placed),
                    Growth::Refused(_) => None,
                });
            }
        }
        let whole = holes.iter().next().expect("the holes and the pages form one range");
        Ok(arena.add_and_place(whole, layout))
    }

    /// Up to `bytes` of pages to give back, or all empty regions. Best fit prefers low addresses,
    /// so the highest pages are the least likely to be wanted again.
    fn choose_victims(&self, free: &SpanSet, mut bytes: u64) -> SpanSet {
        let returnable = free.iter().rev().filter_map(|span| self.backing.returnable(span));
        returnable
            .map_while(|span| {
                let taken = span.len().min(bytes);
                bytes -= taken;
                span.nonempty(span.end - taken, span.end)
            })
            .collect()
    }

    /// The holes that can hold a whole page or region, alone or with other arenas' holes. Leaving
    /// out the rest keeps the cost of a miss from growing with the number of blocks.
    fn wide_holes(&self, heap: &Heap) -> Vec<ChunkId> {
        let mut holes = heap.holes_from(self.backing.page());
        holes.extend(heap.outer_holes());
        holes
    }

    /// Calls `decide` with the wide holes of every arena, and the best fit of each.
    fn with_useful_holes<T>(
        &self,
        arena: &Arena,
        layout: Layout,
        decide: impl FnOnce(LockedHoles<'_>) -> T,
    ) -> T {
        let select = |heap: &Heap| {
            let mut holes = self.wide_holes(heap);
            match heap.best_fit(layout.padded_size()) {
                Some(hole) => holes.push(hole),
                // A smaller hole fits if its address happens to be aligned, so each must be tried.
                None if layout.align > GRAIN => holes.extend(heap.holes_from(layout.size)),
                None => {}
            }
            holes
        };
        self.arenas.with_holes(arena, select, decide)
    }
}

impl Plan {
    fn place_in(span: Span, holes: LockedHoles<'_>) -> Self {
        let spans = holes.take(&SpanSet::from_iter([span]));
        Self { spans, victims: SpanSet::default(), then: Action::Place }
    }
}

fn best_fit(free: &SpanSet, layout: Layout, increment: u64) -> Option<Span> {
    let fitting = free.iter().filter(|span| span.fit(layout.size, layout.align).is_some());
    layout.cut_from(fitting.min_by_key(|span| span.len())?, increment)
}
