//! Blocks that were dropped while work on other streams may still use them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Result;
use crate::memory::bfc::ChunkId;
use crate::memory::pool::arena::Arena;
use crate::memory::pool::core::PoolCore;
use crate::memory::{Fence, Place, Queue};

/// Work on a block that its own stream is not ordered after.
#[derive(Clone)]
pub(in crate::memory::pool) struct StreamUse {
    pub(in crate::memory::pool) queue: Arc<dyn Queue>,
    pub(in crate::memory::pool) until: Until,
    pub(in crate::memory::pool) writes: bool,
    /// Drawn after the work is queued and before it is marked. So of two uses on one queue, the
    /// later ticket's fence covers both, in whatever order their threads get to noting them.
    pub(in crate::memory::pool) ticket: u64,
}

/// Where a [`StreamUse`] ends.
#[derive(Clone)]
pub(in crate::memory::pool) enum Until {
    /// It takes in everything that is queued by the time we ask.
    Open,
    Fence(Arc<dyn Fence>),
    /// The queue could not be marked when the block was dropped, and may be destroyed since. Only a
    /// wait for its whole device ends the use.
    DeviceIdle,
    Done,
}

impl StreamUse {
    pub(in crate::memory::pool) fn open(queue: &Arc<dyn Queue>) -> Self {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        let ticket = TICKETS.fetch_add(1, Ordering::AcqRel);
        Self { queue: Arc::clone(queue), until: Until::Open, writes: true, ticket }
    }

    /// Ends an open use with the work that is queued now, so that it can be polled.
    pub(in crate::memory::pool) fn close(&mut self) {
        if let Until::Open = self.until {
            // Staying open is safe: it only waits for more.
            if let Ok(fence) = self.queue.record() {
                self.until = fence.map_or(Until::Done, Until::Fence);
            }
        }
    }

    /// Like [`StreamUse::close`] for a block that was dropped, and so never waits.
    pub(in crate::memory::pool) fn close_dropped(&mut self) {
        if !self.queue.records_by_waiting() {
            self.close();
            if let Until::Open = self.until {
                self.until = Until::DeviceIdle;
            }
        }
    }

    /// Whether only a wait for the whole device can end it.
    pub(in crate::memory::pool) fn needs_device_wait(&self) -> bool {
        match self.until {
            Until::Open => self.queue.records_by_waiting(),
            Until::DeviceIdle => true,
            Until::Fence(_) | Until::Done => false,
        }
    }

    /// Holds later work on `queue` back until this is done.
    pub(in crate::memory::pool) fn precede(&self, queue: &dyn Queue) -> Result<()> {
        match &self.until {
            Until::Open => queue.follow(&*self.queue),
            Until::Fence(fence) if !queue.is(&*self.queue) => queue.wait(&**fence),
            Until::DeviceIdle => self.queue.synchronize_device(),
            Until::Fence(_) | Until::Done => Ok(()),
        }
    }

    pub(in crate::memory::pool) fn synchronize(&self) -> Result<()> {
        match &self.until {
            Until::Open => self.queue.synchronize(),
            Until::Fence(fence) => fence.synchronize(),
            Until::DeviceIdle => self.queue.synchronize_device(),
            Until::Done => Ok(()),
        }
    }

    pub(in crate::memory::pool) fn ends_with(&self, other: &Self) -> bool {
        matches!((&self.until, &other.until), (Until::Fence(a), Until::Fence(b)) if Arc::ptr_eq(a, b))
    }

    pub(in crate::memory::pool) fn is_done(&self) -> Result<bool> {
        match &self.until {
            Until::Open | Until::DeviceIdle => Ok(false),
            Until::Fence(fence) => fence.is_reached(),
            Until::Done => Ok(true),
        }
    }
}

/// A block that is no longer in use, and not yet free.
pub(in crate::memory::pool) struct PendingFree {
    pub(in crate::memory::pool) arena: Arc<Arena>,
    pub(in crate::memory::pool) chunk: ChunkId,
    pub(in crate::memory::pool) bytes: u64,
    pub(in crate::memory::pool) uses: Vec<StreamUse>,
}

impl PendingFree {
    /// Ends its uses in `place`, whose whole device has been waited for since the drop.
    pub(in crate::memory::pool) fn end_uses_in(&mut self, place: Place) {
        for each in self.uses.iter_mut().filter(|each| each.queue.place() == place) {
            each.until = Until::Done;
        }
    }
}

#[derive(Default)]
pub(in crate::memory::pool) struct PendingFrees {
    /// Oldest first.
    pub(in crate::memory::pool) waiting: VecDeque<PendingFree>,
    /// Blocks with a use that ends at [`Until::DeviceIdle`], which would hold up the others.
    stalled: Vec<PendingFree>,
    /// While a graph is being captured, the blocks that it may refer to.
    pub(in crate::memory::pool) captured: Option<Vec<PendingFree>>,
}

impl PendingFrees {
    pub(in crate::memory::pool) fn blocks(&self) -> impl Iterator<Item = &PendingFree> {
        self.waiting.iter().chain(&self.stalled).chain(self.captured.iter().flatten())
    }

    /// Takes out every block that no open capture holds.
    pub(in crate::memory::pool) fn take_waiting(&mut self) -> VecDeque<PendingFree> {
        let mut blocks = std::mem::take(&mut self.waiting);
        blocks.extend(self.stalled.drain(..));
        blocks
    }

    /// Takes in blocks that are older than those that wait here.
    pub(in crate::memory::pool) fn put_back(
        &mut self,
        blocks: impl IntoIterator<Item = PendingFree>,
    ) {
        let newer = std::mem::take(&mut self.waiting);
        blocks.into_iter().for_each(|block| self.push(block));
        self.waiting.extend(newer);
    }

    fn push(&mut self, block: PendingFree) {
        if block.uses.iter().any(|each| matches!(each.until, Until::DeviceIdle)) {
            self.stalled.push(block);
        } else {
            self.waiting.push_back(block);
        }
    }

    /// Takes in a block. Older ones that it finds finished are moved to `freed`.
    pub(in crate::memory::pool) fn hold(
        &mut self,
        block: PendingFree,
        freed: &mut Vec<PendingFree>,
    ) {
        match &mut self.captured {
            Some(captured) => captured.push(block),
            None => {
                // Two out for one in, or a warm pool would gather events until its next miss. A
                // failure is met again by the next request that needs the memory.
                _ = self.poll(2, freed);
                self.push(block);
            }
        }
    }

    /// Frees up to `most` of the oldest blocks, as far as their work is known to be done.
    pub(in crate::memory::pool) fn poll(
        &mut self,
        most: usize,
        freed: &mut Vec<PendingFree>,
    ) -> Result<()> {
        self.free_while(freed, most, |block| {
            block.uses.iter_mut().try_fold(true, |done, each| {
                each.close_dropped();
                // A fence that cannot be asked must not stand in the way for ever.
                Ok(done && each.is_done().inspect_err(|_| each.until = Until::DeviceIdle)?)
            })
        })
    }

    pub(in crate::memory::pool) fn free_while(
        &mut self,
        freed: &mut Vec<PendingFree>,
        most: usize,
        is_ready: impl Fn(&mut PendingFree) -> Result<bool>,
    ) -> Result<()> {
        for _ in 0..most {
            let Some(block) = self.waiting.front_mut() else { break };
            if !is_ready(block)? {
                break;
            }
            let PendingFree { arena, chunk, .. } = &*block;
            arena.core().registry.lock().free(arena, &mut arena.lock(), *chunk);
            freed.extend(self.waiting.pop_front());
        }
        Ok(())
    }
}

impl PoolCore {
    /// Frees every waiting block, by making its own stream wait for the others. That may block, so
    /// pending is unlocked meanwhile, as in [`PoolCore::wait_out_uses`].
    pub(in crate::memory::pool) fn drain_pending(
        &self,
        freed: &mut Vec<PendingFree>,
    ) -> Result<()> {
        let mut taken =
            PendingFrees { waiting: self.pending.lock().take_waiting(), ..PendingFrees::default() };
        let drained = taken.free_while(freed, usize::MAX, |block| {
            block.uses.iter().try_for_each(|each| each.precede(&*block.arena.queue))?;
            Ok(true)
        });
        self.pending.lock().put_back(taken.waiting);
        drained
    }

    /// If at least `bytes` are waiting, ends the uses that only a wait for the device can end.
    ///
    /// The caller holds the miss_path's lock, so nobody misses the blocks while they are out of pending.
    /// PendingFrees's own lock is released, so that no drop waits too.
    pub(in crate::memory::pool) fn wait_out_uses(&self, bytes: u64) -> Result<()> {
        let mut blocks = {
            let mut pending = self.pending.lock();
            let is_due =
                pending.blocks().flat_map(|block| &block.uses).any(StreamUse::needs_device_wait)
                    && pending.blocks().map(|block| block.bytes).sum::<u64>() >= bytes;
            if !is_due {
                return Ok(());
            }
            pending.take_waiting()
        };

        let mut idle = Vec::new();
        let mut uses = blocks.iter_mut().flat_map(|block| &mut block.uses);
        let waited = uses.try_for_each(|each| {
            if each.needs_device_wait() {
                if !idle.contains(&each.queue.place()) {
                    each.queue.synchronize_device()?;
                    idle.push(each.queue.place());
                }
                each.until = Until::Done;
            }
            Ok(())
        });

        self.pending.lock().put_back(blocks);
        waited
    }
}
