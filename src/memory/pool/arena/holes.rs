//! The holes of many arenas at one instant, and taking some of them out.

use std::sync::Arc;

use super::lock::Guard;
use super::{Arena, SlowPathFlag, State};
use crate::Result;
use crate::memory::Queue;
use crate::memory::bfc::{ChunkId, Heap};
use crate::memory::span::{Span, SpanSet};

/// It holds the arenas' locks, so it must live briefly, and no driver call is made meanwhile.
pub(in crate::memory::pool) struct LockedHoles<'a> {
    owners: Vec<(&'a Arc<Arena>, Guard<'a, State>)>,
    /// By address.
    holes: Vec<Hole>,
    /// The same holes, joined across arenas.
    free: SpanSet,
}

struct Hole {
    /// An index into `owners`.
    owner: usize,
    chunk: ChunkId,
    span: Span,
}

impl<'a> LockedHoles<'a> {
    /// Lists the holes that `select` names. A graph arena counts only if it is the requester.
    pub(super) fn lock(
        arenas: &'a [Arc<Arena>],
        requester: &Arena,
        select: impl Fn(&Heap) -> Vec<ChunkId>,
    ) -> Self {
        let locked = arenas.iter().map(|arena| (arena, arena.lock()));
        let owners: Vec<_> =
            locked.filter(|(arena, state)| !state.is_graph_arena || arena.is(requester)).collect();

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

    /// The holes, joined where they are neighbours.
    pub(crate) fn free(&self) -> &SpanSet {
        &self.free
    }

    pub(crate) fn heap_of(&self, arena: &Arena) -> Option<&Heap> {
        self.owners.iter().find(|(owner, _)| owner.is(arena)).map(|(_, state)| &state.heap)
    }

    /// Takes whatever is free in `wanted` out of the arenas, and unlocks them.
    pub(crate) fn take(mut self, wanted: &SpanSet) -> UnfencedSpans {
        let mut pieces = Vec::new();
        // The order is rising, since what is left above a piece keeps the hole's id.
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

    /// Empties retired arenas. Each is flagged before it is unlocked, so no later hole is missed.
    pub(super) fn take_all_from_retired(mut self) -> UnfencedSpans {
        for (_, state) in &mut self.owners {
            state.flags.set(SlowPathFlag::Drained, true);
        }
        let everything = std::mem::take(&mut self.free);
        self.take(&everything)
    }
}

/// Free memory that has left its arenas, but that their streams' work may still touch. Dropping it
/// puts it back.
pub(in crate::memory::pool) struct UnfencedSpans {
    /// Grouped by arena.
    pieces: Vec<(Arc<Arena>, Span)>,
}

impl UnfencedSpans {
    /// Calls `fence` on the stream of each former owner. On success the memory is the caller's.
    pub(crate) fn fence(mut self, fence: impl Fn(&dyn Queue) -> Result<()>) -> Result<SpanSet> {
        for pieces in self.pieces.chunk_by(|(one, _), (other, _)| one.is(other)) {
            fence(&*pieces[0].0.queue)?;
        }
        Ok(self.pieces.drain(..).map(|(_, span)| span).collect())
    }
}

impl Drop for UnfencedSpans {
    fn drop(&mut self) {
        for (arena, span) in &self.pieces {
            arena.add(*span);
        }
    }
}
