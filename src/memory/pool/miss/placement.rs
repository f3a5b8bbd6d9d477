//! Choosing where to map pages for a block that no hole fits.

use std::cmp::Reverse;

use crate::memory::pool::arena::Need;
use crate::memory::span::{Span, SpanSet, round_down};

#[derive(Clone, Copy, Debug)]
pub(in crate::memory::pool) struct MapPlan {
    pub(in crate::memory::pool) block: Span,
    /// What must be mapped. The rest of the block lies in the holes on either side.
    pub(in crate::memory::pool) pages: Span,
}

/// The free bytes that lie against each end of an unmapped gap, or `None` where the memory there
/// is not the requester's.
pub(in crate::memory::pool) struct AdjacentFree {
    pub(in crate::memory::pool) below: Option<u64>,
    pub(in crate::memory::pool) above: Option<u64>,
}

/// The window with the fewest new pages. Among equals, one that extends the requester's memory at
/// the lowest address, or else one in the widest gap.
pub(in crate::memory::pool) fn choose(
    unmapped: &SpanSet,
    page: u64,
    need: Need,
    shores: impl Fn(Span) -> AdjacentFree,
) -> Option<MapPlan> {
    let candidates = unmapped.iter().flat_map(|gap| {
        let AdjacentFree { below, above } = shores(gap);
        let room = gap.at(gap.start - below.unwrap_or(0), gap.end + above.unwrap_or(0));
        let spare = room.len().saturating_sub(need.size);
        let opens_region = gap.start - gap.region < page;

        // Starting in the middle leaves the arena below us room to grow in one piece.
        let low = match below {
            None if !opens_region => room.start + round_down(spare / 2, page),
            _ => room.start,
        };
        let high = round_down(room.start + spare, need.align).max(room.start);
        let starts = [Some((low, below.is_some())), above.map(|_| (high, true))];

        starts.into_iter().flatten().filter_map(move |(start, extends)| {
            let fit = |from| room.at(from, room.end).fit(need.size, need.align);
            let block = fit(start).or_else(|| fit(room.start))?;
            let touched = gap.at(round_down(block.start, page), block.end.next_multiple_of(page));
            let pages = gap.overlap(touched)?;
            let rank = (pages.len(), (!extends).then_some(Reverse(gap.len())), block.start);
            Some((rank, MapPlan { block, pages }))
        })
    });
    candidates.min_by_key(|&(rank, _)| rank).map(|(_, window)| window)
}
