//! A look at all arenas' holes at one instant, and taking some of them away.

use std::sync::Arc;

use crate::Result;
use crate::memory::Queue;
use crate::memory::bfc::{ChunkId, Heap};
use crate::memory::pool::arena::lock::Guard;
use crate::memory::pool::arena::{Arena, SlowPathFlag, State};
use crate::memory::span::{Span, SpanSet};

/// Holds every arena's lock, so it lives briefly and no driver call is made meanwhile.
pub(in crate::memory::pool) struct LockedHoles<'a> {
    owners: Vec<(&'a Arc<Arena>, Guard<'a, State>)>,
    /// By address.
    holes: Vec<Hole>,
    /// The same holes, joined across arenas.
    pub(in crate::memory::pool) free: SpanSet,
}

struct Hole {
    owner: usize,
    chunk: ChunkId,
    span: Span,
}

impl<'a> LockedHoles<'a> {
    /// Looks at the holes that `select` names, in all arenas but graphs' other than `requester`.
    pub(in crate::memory::pool) fn of(
        arenas: &'a [Arc<Arena>],
        requester: &Arena,
        select: impl Fn(&Heap) -> Vec<ChunkId>,
    ) -> Self {
        let locked = arenas.iter().map(|arena| (arena, arena.lock()));
        let owners: Vec<_> =
            locked.filter(|(arena, state)| !state.private || arena.is(requester)).collect();

        let mut holes = Vec::new();
        for (owner, (_, state)) in owners.iter().enumerate() {
            let hole = |chunk| Hole { owner, chunk, span: state.heap.span_of(chunk) };
            holes.extend(select(&state.heap).into_iter().map(hole));
        }
        holes.sort_unstable_by_key(|hole| hole.span.start);
        holes.dedup_by_key(|hole| hole.span.start);
        let free = holes.iter().map(|hole| hole.span).collect();
        Self { owners, holes, free }
    }

    pub(in crate::memory::pool) fn heap_of(&self, arena: &Arena) -> Option<&Heap> {
        self.owners.iter().find(|(owner, _)| owner.is(arena)).map(|(_, state)| &state.heap)
    }

    /// Makes the next free in each of these retired arenas tell the registry.
    pub(in crate::memory::pool) fn watching_for_holes(mut self) -> Self {
        self.owners.iter_mut().for_each(|(_, state)| state.flags.set(SlowPathFlag::Retired, true));
        self
    }

    /// Takes whatever is free in `wanted` out of the arenas, and unlocks them.
    pub(in crate::memory::pool) fn claim(mut self, wanted: &SpanSet) -> UnfencedSpans {
        let mut pieces = Vec::new();
        // In rising order, since what is left above a piece keeps the hole's id.
        for span in wanted.iter() {
            let first = self.holes.partition_point(|hole| hole.span.end <= span.start);
            for hole in &self.holes[first..] {
                let Some(piece) = hole.span.overlap(span) else { break };
                let (arena, state) = &mut self.owners[hole.owner];
                state.heap.take(hole.chunk, piece);
                pieces.push((Arc::clone(arena), piece));
            }
        }
        pieces.sort_by_key(|(arena, _)| Arc::as_ptr(arena));
        UnfencedSpans { pieces }
    }
}

/// Free memory that has left its arenas, but that their streams' work may still touch. Unless it
/// passes a fence, dropping it puts it back.
pub(in crate::memory::pool) struct UnfencedSpans {
    /// Grouped by arena.
    pieces: Vec<(Arc<Arena>, Span)>,
}

impl UnfencedSpans {
    /// Applies `fence` to the queue of each arena that lent, and on success keeps the memory.
    pub(in crate::memory::pool) fn fence(
        mut self,
        fence: impl Fn(&dyn Queue) -> Result<()>,
    ) -> Result<SpanSet> {
        for pieces in self.pieces.chunk_by(|(one, _), (other, _)| one.is(other)) {
            fence(&*pieces[0].0.queue)?;
        }
        Ok(self.pieces.drain(..).map(|(_, span)| span).collect())
    }
}

impl Drop for UnfencedSpans {
    fn drop(&mut self) {
        for (arena, span) in &self.pieces {
            arena.lock().heap.give(*span);
        }
    }
}
