//! The owning handle of a block, and the two fast paths.
//!
//! A block points at its arena without counting a reference, which would double the atomic
//! operations of a call. The pointer holds because the ledger lists an arena for as long as it owns
//! memory, and a pool whose last handle is gone is anchored by each arena that has a live block.

#![allow(unsafe_code)]

use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};

use super::arena::{Arena, Note};
use super::store::MAX_BYTES;
use crate::Result;
use crate::memory::bfc::{ChunkId, GRAIN, Placement};

/// A block of a [`Pool`](crate::Pool)'s memory. Dropping it frees it.
///
/// It never moves, and it may outlive its pool's handles, its stream and its thread. It belongs to
/// the stream that it was allocated on, and may be dropped while work there still uses it. A new
/// block holds whatever the memory held before.
///
/// It has one owner, so it cannot be freed twice:
///
/// ```compile_fail,E0599
/// # fn misuse(block: accel_device::Allocation) {
/// let twin = block.clone();
/// # }
/// ```
///
/// A view of it cannot outlive it, or be held while work writes to it:
///
/// ```compile_fail,E0505
/// # fn misuse(block: accel_device::Allocation) -> accel_device::Result<u8> {
/// let view = block.host_slice::<u8>()?;
/// drop(block);
/// Ok(view[0])
/// # }
/// ```
///
/// ```compile_fail,E0502
/// # use accel_device::*;
/// # fn misuse(stream: Stream, mut block: Allocation) -> Result<u8> {
/// let view = block.host_slice::<u8>()?;
/// stream.fill(&mut block, 0u8)?;
/// Ok(view[0])
/// # }
/// ```
#[must_use = "dropping an allocation frees it"]
pub struct Allocation {
    /// An empty block has none.
    arena: Option<NonNull<Arena>>,
    address: u64,
    len: u64,
    chunk: ChunkId,
    /// The arena has a [`Note`] on this block.
    noted: AtomicBool,
}

// SAFETY: the pointer is used as a `&Arena`, and `Arena` is `Sync`.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}
const _: fn(&Arena) -> &dyn Sync = |arena| arena;

impl Arena {
    #[inline]
    pub(super) fn allocate(&self, bytes: u64) -> Result<Allocation> {
        match self.try_allocate(bytes) {
            Some(placed) => Ok(Allocation::new(self, placed, bytes)),
            None => self.allocate_slowly(bytes, GRAIN),
        }
    }

    fn try_allocate(&self, bytes: u64) -> Option<Placement> {
        if self.origin.is_forked() || !(1..=MAX_BYTES).contains(&bytes) {
            return None;
        }
        let mut state = self.lock();
        if state.detours.any() || state.in_use + bytes > state.quota {
            return None;
        }
        let placed = state.heap.allocate((bytes + GRAIN - 1) & !(GRAIN - 1))?;
        state.count_in(bytes);
        Some(placed)
    }

    #[cold]
    pub(super) fn allocate_slowly(&self, bytes: u64, align: u64) -> Result<Allocation> {
        self.core().allocate(self, bytes, align)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let noted = *self.noted.get_mut();
        let Some(arena) = self.arena().filter(|arena| !arena.origin.is_forked()) else { return };
        let mut state = arena.lock();
        if noted || state.detours.any() {
            drop(state);
            // Counted references, since this block may be all that keeps the two alive.
            let (core, arena) = (arena.core(), arena.shared());
            return core.free(arena, self.chunk, self.len);
        }
        state.heap.free(self.chunk);
        state.count_out(self.len);
    }
}

impl Allocation {
    #[inline]
    pub(super) fn new(arena: &Arena, Placement { chunk, offset }: Placement, len: u64) -> Self {
        Self { arena: Some(arena.into()), address: offset, len, chunk, noted: false.into() }
    }

    pub(super) fn empty() -> Self {
        Self { arena: None, address: 0, len: 0, chunk: ChunkId::NONE, noted: false.into() }
    }

    /// Where it starts: a `CUdeviceptr` on a GPU, a pointer on the host, and 0 if it is empty.
    #[inline]
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The number of bytes that were asked for.
    #[inline]
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub(crate) fn arena(&self) -> Option<&Arena> {
        // SAFETY: the arena lives as long as this block does; see the module's comment.
        self.arena.map(|arena| unsafe { arena.as_ref() })
    }

    /// Looks at the block's note, under its arena's lock. `None` if it has none.
    pub(super) fn read_note<T>(&self, read: impl FnOnce(&Note) -> T) -> Option<T> {
        let arena = self.arena().filter(|_| self.noted.load(Ordering::Relaxed))?;
        arena.lock().notes.get(&self.chunk).map(read)
    }

    /// Changes the block's note, under its arena's lock. `None` if the block is empty.
    pub(super) fn edit_note<T>(&self, edit: impl FnOnce(&mut Note) -> T) -> Option<T> {
        let mut state = self.arena()?.lock();
        self.noted.store(true, Ordering::Relaxed);
        Some(edit(state.notes.entry(self.chunk).or_default()))
    }
}

impl fmt::Debug for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut block = f.debug_struct("Allocation");
        block
            .field("address", &format_args!("{:#x}", self.address))
            .field("len", &self.len)
            .finish()
    }
}
