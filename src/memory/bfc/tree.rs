//! The holes of one bin as a treap, ordered by size and then by address.
//!
//! A sorted list would turn linear on many equal holes, which a model's layers produce by the
//! thousand. Functions that change a tree return its new root.

use super::chunk::{ChunkId, Chunks, NIL};

fn key(chunks: &Chunks, id: ChunkId) -> (u64, u64) {
    (chunks[id].size, chunks[id].offset)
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
    if root == NIL || priority(id) > priority(root) {
        (chunks[id].left, chunks[id].right) = split(chunks, root, key(chunks, id));
        return id;
    }
    if key(chunks, id) < key(chunks, root) {
        chunks[root].left = insert(chunks, chunks[root].left, id);
    } else {
        chunks[root].right = insert(chunks, chunks[root].right, id);
    }
    root
}

pub(super) fn remove(chunks: &mut Chunks, root: ChunkId, id: ChunkId) -> ChunkId {
    if root == id {
        return merge(chunks, chunks[id].left, chunks[id].right);
    }
    if key(chunks, id) < key(chunks, root) {
        chunks[root].left = remove(chunks, chunks[root].left, id);
    } else {
        chunks[root].right = remove(chunks, chunks[root].right, id);
    }
    root
}

/// The trees of the keys below and above `pivot`.
fn split(chunks: &mut Chunks, root: ChunkId, pivot: (u64, u64)) -> (ChunkId, ChunkId) {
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
