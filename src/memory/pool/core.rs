//! What all handles, streams and blocks of one pool share, and the slow paths through it.

use std::any::Any;
use std::cmp::Reverse;
use std::sync::Arc;

use parking_lot::Mutex;

use super::arena::{Allocation, Arena, ArenaRegistry, DropAfterUnlock, Layout, PendingFrees};
use super::hook::{Hook, Retries};
use super::miss::{Backing, MAX_BYTES, MissPath};
use super::raw::RawBlocks;
use super::teardown::Teardown;
use super::{OutOfMemory, ProcessUse, Stats};
use crate::memory::Queue;
use crate::memory::bfc::GRAIN;
use crate::{Error, Result};

/// Lists the other processes that have memory on a device.
pub(crate) type ProcessLister = Box<dyn Fn() -> Vec<ProcessUse> + Send + Sync>;

pub(super) struct PoolCore {
    /// Its mutex is the miss lock.
    backing: Mutex<Backing>,
    /// The backing's figures as of the last miss, so that reading them never waits for a driver.
    backing_stats: Mutex<Stats>,
    largest_request: u64,
    arenas: ArenaRegistry,
    pending: PendingFrees,
    raw_blocks: RawBlocks,
    hook: Hook,
    process_lister: Option<ProcessLister>,
}

impl PoolCore {
    pub(super) fn new(
        backing: Backing,
        default_queue: Arc<dyn Queue>,
        process_lister: Option<ProcessLister>,
    ) -> Arc<Self> {
        let stats = backing.stats();
        Arc::new_cyclic(|this| Self {
            backing: Mutex::new(backing),
            backing_stats: Mutex::new(stats),
            largest_request: stats.limit.unwrap_or(MAX_BYTES).min(MAX_BYTES),
            arenas: ArenaRegistry::new(this, default_queue),
            pending: PendingFrees::default(),
            raw_blocks: RawBlocks::default(),
            hook: Hook::default(),
            process_lister,
        })
    }

    pub(super) fn arenas(&self) -> &ArenaRegistry {
        &self.arenas
    }

    pub(super) fn pending(&self) -> &PendingFrees {
        &self.pending
    }

    pub(super) fn raw_blocks(&self) -> &RawBlocks {
        &self.raw_blocks
    }

    pub(super) fn hook(&self) -> &Hook {
        &self.hook
    }

    /// Calls `work` under the miss lock.
    pub(super) fn with_miss_path<T>(&self, work: impl FnOnce(&mut MissPath<'_>) -> T) -> T {
        // It is declared before the guard, and so dropped after it.
        let mut deferred = DropAfterUnlock::default();
        let mut backing = self.backing.lock();
        let result =
            work(&mut MissPath::new(&mut backing, &self.arenas, &self.pending, &mut deferred));
        *self.backing_stats.lock() = backing.stats();
        result
    }

    pub(super) fn with_source<T>(&self, work: impl FnOnce(&mut dyn Any) -> Result<T>) -> Result<T> {
        self.with_miss_path(|miss| work(miss.backing().final_source()?))
    }

    /// Serves any request that the fast path did not. `align` is a power of two.
    #[cold]
    pub(super) fn allocate(&self, arena: &Arena, bytes: u64, align: u64) -> Result<Allocation> {
        arena.origin().check()?;
        if bytes == 0 {
            return Ok(Allocation::empty());
        }
        if bytes > self.largest_request {
            // Nothing that the source has or the hook frees could help.
            return Err(Error::OutOfMemory(self.out_of_memory(bytes)));
        }
        let layout = Layout { size: bytes.next_multiple_of(GRAIN), align: align.max(GRAIN) };
        let mut retries = Retries::default();
        loop {
            if let Some(block) = self.try_allocate(arena, layout, bytes)? {
                return Ok(block);
            }
            let report = self.out_of_memory(bytes);
            if !retries.allows_another(&report) || !self.hook.call(&report) {
                return Err(Error::OutOfMemory(report));
            }
        }
    }

    fn try_allocate(
        &self,
        arena: &Arena,
        layout: Layout,
        bytes: u64,
    ) -> Result<Option<Allocation>> {
        // The fast path also gives up for a flag or for its quota, so this may still be a hit.
        if let Some(placed) = arena.place(layout) {
            return Ok(Some(self.arenas.count_in(arena, placed, bytes)));
        }
        let (graph_arena, placed) = self.with_miss_path(|miss| {
            let graph_arena = self.arenas.graph_arena_for(arena);
            let placed = match &graph_arena {
                Some(graph_arena) => miss.allocate_in_capture(graph_arena, layout),
                None => miss.allocate(arena, layout),
            };
            (graph_arena, placed)
        });
        let owner = graph_arena.as_deref().unwrap_or(arena);
        Ok(placed?.map(|placed| self.arenas.count_in(owner, placed, bytes)))
    }

    /// Leaves the pool to its live blocks, the last of which will close it.
    pub(super) fn orphan(self: &Arc<Self>) {
        // The hook may own blocks, which would keep alive the pool that owns the hook.
        self.hook.set(None);
        self.arenas.orphan(self);
    }

    pub(super) fn stats(&self) -> Stats {
        // The guard lasts through the call, so both halves are of one instant.
        self.arenas.stats(*self.backing_stats.lock())
    }

    pub(super) fn out_of_memory(&self, requested: u64) -> Box<OutOfMemory> {
        let Stats { in_use, reserved, limit, largest_free, page_size, .. } = self.stats();
        let (capacity, device_free) = self.with_miss_path(|miss| {
            let source = miss.backing().source();
            (source.capacity(), source.available())
        });
        let used = capacity.zip(device_free).map(|(all, free)| all.saturating_sub(free));
        // Listing processes is slow, and beside the point while the device has room.
        let is_full = device_free.is_some_and(|free| free < requested.saturating_add(page_size));
        let lister = self.process_lister.as_ref().filter(|_| is_full);
        let mut processes = lister.map_or(Vec::new(), |list| list());
        processes.sort_by_key(|process| Reverse(process.bytes));
        let mut labels = self.arenas.use_by_label();
        labels.sort_by(|a, b| b.bytes.cmp(&a.bytes).then_with(|| a.label.cmp(&b.label)));
        let used_elsewhere = used.map(|used| used.saturating_sub(reserved));
        Box::new(OutOfMemory {
            requested,
            in_use,
            reserved,
            limit,
            largest_free,
            device_free,
            used_elsewhere,
            labels,
            processes,
        })
    }
}

// No block is live, since one would have kept the pool alive.
impl Drop for PoolCore {
    fn drop(&mut self) {
        Teardown::new(std::mem::take(self.backing.get_mut()), &self.arenas, &self.pending).run();
    }
}
