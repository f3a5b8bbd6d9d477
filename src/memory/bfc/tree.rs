//! The holes of one bin as a treap, ordered by size and then by address.
//!
//! A sorted list would turn linear on many equal holes, which a model's layers produce by the
//! thousand. Functions that change a tree return its new root.

use super::chunk::{ChunkId, Chunks, NIL};

/// One number, so that a comparison needs no branch: which way a walk turns cannot be predicted.
fn key(chunks: &Chunks, id: ChunkId) -> u128 {
    u128::from(chunks[id].size) << 64 | u128::from(chunks[id].offset)
}

/// A hash of the id serves as the random priority, so none is stored.
fn priority(id: ChunkId) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (u64::from(id.0) + 1).wrapping_mul(GOLDEN_RATIO);
    (mixed ^ (mixed >> 32)).wrapping_mul(GOLDEN_RATIO)
}

/// The smallest hole of at least `size`, and the lowest of those.
#[inline]
pub(super) fn best_fit(chunks: &Chunks, mut node: ChunkId, size: u64) -> Option<ChunkId> {
    let mut best = None;
    while node != NIL {
        let chunk = &chunks[node];
        if chunk.size >= size {
            best = Some(node);
            node = chunk.left;
        } else {
            node = chunk.right;
        }
    }
    best
}

pub(super) fn largest(chunks: &Chunks, mut node: ChunkId) -> ChunkId {
    while chunks[node].right != NIL {
        node = chunks[node].right;
    }
    node
}

pub(super) fn collect(chunks: &Chunks, node: ChunkId, into: &mut Vec<ChunkId>) {
    if node != NIL {
        collect(chunks, chunks[node].left, into);
        into.push(node);
        collect(chunks, chunks[node].right, into);
    }
}

pub(super) fn insert(chunks: &mut Chunks, root: ChunkId, id: ChunkId) -> ChunkId {
    let (pivot, rank) = (key(chunks, id), priority(id));
    let is_outranked = |node| node == NIL || priority(node) < rank;
    replace_subtree(chunks, root, pivot, is_outranked, |chunks, subtree| {
        (chunks[id].left, chunks[id].right) = split(chunks, subtree, pivot);
        id
    })
}

pub(super) fn remove(chunks: &mut Chunks, root: ChunkId, id: ChunkId) -> ChunkId {
    let without_it = |chunks: &mut Chunks, _| merge(chunks, chunks[id].left, chunks[id].right);
    replace_subtree(chunks, root, key(chunks, id), |node| node == id, without_it)
}

/// Walks towards `pivot` as far as the first node that `stops` it, and replaces the subtree there.
/// Only that one link is written, which keeps the nodes above it clean in the cache.
fn replace_subtree(
    chunks: &mut Chunks,
    root: ChunkId,
    pivot: u128,
    stops: impl Fn(ChunkId) -> bool,
    replace: impl FnOnce(&mut Chunks, ChunkId) -> ChunkId,
) -> ChunkId {
    let (mut parent, mut is_left, mut node) = (NIL, false, root);
    while !stops(node) {
        (parent, is_left) = (node, pivot < key(chunks, node));
        node = if is_left { chunks[node].left } else { chunks[node].right };
    }
    let subtree = replace(chunks, node);
    match parent {
        NIL => return subtree,
        _ if is_left => chunks[parent].left = subtree,
        _ => chunks[parent].right = subtree,
    }
    root
}

/// The trees of the keys below and above `pivot`.
fn split(chunks: &mut Chunks, root: ChunkId, pivot: u128) -> (ChunkId, ChunkId) {
    if root == NIL {
        (NIL, NIL)
    } else if key(chunks, root) < pivot {
        let (lesser, greater) = split(chunks, chunks[root].right, pivot);
        chunks[root].right = lesser;
        (root, greater)
    } else {
        let (lesser, greater) = split(chunks, chunks[root].left, pivot);
        chunks[root].left = greater;
        (lesser, root)
    }
}

fn merge(chunks: &mut Chunks, lesser: ChunkId, greater: ChunkId) -> ChunkId {
    if lesser == NIL {
        greater
    } else if greater == NIL {
        lesser
    } else if priority(lesser) > priority(greater) {
        chunks[lesser].right = merge(chunks, chunks[lesser].right, greater);
        lesser
    } else {
        chunks[greater].left = merge(chunks, lesser, chunks[greater].left);
        greater
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::bfc::chunk::Kind;

    fn depth(chunks: &Chunks, node: ChunkId) -> u32 {
        match node {
            NIL => 0,
            _ => 1 + depth(chunks, chunks[node].left).max(depth(chunks, chunks[node].right)),
        }
    }

    /// Every operation walks one path, so the depth bounds the time per call.
    #[test]
    fn stays_shallow_on_equal_holes_in_address_order() {
        const HOLES: usize = 1 << 17;
        for stride in [1, 2, 3, 8] {
            let mut chunks = Chunks::default();
            let ids: Vec<_> = (0..(HOLES * stride) as u64)
                .map(|at| chunks.detached(Kind::Hole, at << 20, 1 << 16))
                .collect();
            let root =
                ids.into_iter().step_by(stride).fold(NIL, |root, id| insert(&mut chunks, root, id));
            assert!(depth(&chunks, root) <= 3 * HOLES.ilog2(), "stride {stride}");
        }
    }
}
