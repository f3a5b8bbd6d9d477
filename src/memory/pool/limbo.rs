//! Blocks that were dropped while work on other streams may still use them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::arena::Arena;
use super::core::Core;
use crate::Result;
use crate::memory::bfc::ChunkId;
use crate::memory::{Fence, Place, Queue};

/// Work on a block that its own stream is not ordered after.
#[derive(Clone)]
pub(super) struct Use {
    pub(super) queue: Arc<dyn Queue>,
    pub(super) until: Until,
    pub(super) writes: bool,
    /// Drawn after the work is queued and before it is marked. So of two uses on one queue, the
    /// later ticket's fence covers both, in whatever order their threads get to noting them.
    pub(super) ticket: u64,
}

/// Where a [`Use`] ends.
#[derive(Clone)]
pub(super) enum Until {
    /// It takes in everything that is queued by the time we ask.
    Open,
    Fence(Arc<dyn Fence>),
    /// The queue could not be marked when the block was dropped, and may be destroyed since. Only a
    /// wait for its whole device ends the use.
    DeviceIdle,
    Done,
}

impl Use {
    pub(super) fn open(queue: &Arc<dyn Queue>) -> Self {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        let ticket = TICKETS.fetch_add(1, Ordering::AcqRel);
        Self { queue: Arc::clone(queue), until: Until::Open, writes: true, ticket }
    }

    /// Ends an open use with the work that is queued now, so that it can be polled.
    pub(super) fn close(&mut self) {
        if let Until::Open = self.until {
            // Staying open is safe: it only waits for more.
            if let Ok(fence) = self.queue.record() {
                self.until = fence.map_or(Until::Done, Until::Fence);
            }
        }
    }

    /// Like [`Use::close`] for a block that was dropped, and so never waits.
    pub(super) fn close_dropped(&mut self) {
        if !self.queue.records_by_waiting() {
            self.close();
            if let Until::Open = self.until {
                self.until = Until::DeviceIdle;
            }
        }
    }

    /// Whether only a wait for the whole device can end it.
    pub(super) fn needs_device_wait(&self) -> bool {
        match self.until {
            Until::Open => self.queue.records_by_waiting(),
            Until::DeviceIdle => true,
            Until::Fence(_) | Until::Done => false,
        }
    }

    /// Holds later work on `queue` back until this is done.
    pub(super) fn precede(&self, queue: &dyn Queue) -> Result<()> {
        match &self.until {
            Until::Open => queue.follow(&*self.queue),
            Until::Fence(fence) if !queue.is(&*self.queue) => queue.wait(&**fence),
            Until::DeviceIdle => self.queue.synchronize_device(),
            Until::Fence(_) | Until::Done => Ok(()),
        }
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        match &self.until {
            Until::Open => self.queue.synchronize(),
            Until::Fence(fence) => fence.synchronize(),
            Until::DeviceIdle => self.queue.synchronize_device(),
            Until::Done => Ok(()),
        }
    }

    pub(super) fn ends_with(&self, other: &Self) -> bool {
        matches!((&self.until, &other.until), (Until::Fence(a), Until::Fence(b)) if Arc::ptr_eq(a, b))
    }

    pub(super) fn is_done(&self) -> Result<bool> {
        match &self.until {
            Until::Open | Until::DeviceIdle => Ok(false),
            Until::Fence(fence) => fence.is_reached(),
            Until::Done => Ok(true),
        }
    }
}

/// A block that is no longer in use, and not yet free.
pub(super) struct Held {
    pub(super) arena: Arc<Arena>,
    pub(super) chunk: ChunkId,
    pub(super) bytes: u64,
    pub(super) uses: Vec<Use>,
}

impl Held {
    /// Ends its uses in `place`, whose whole device has been waited for since the drop.
    pub(super) fn end_uses_in(&mut self, place: Place) {
        for each in self.uses.iter_mut().filter(|each| each.queue.place() == place) {
            each.until = Until::Done;
        }
    }
}

#[derive(Default)]
pub(super) struct Limbo {
    /// Oldest first.
    pub(super) waiting: VecDeque<Held>,
    /// Blocks with a use that ends at [`Until::DeviceIdle`], which would hold up the others.
    stalled: Vec<Held>,
    /// While a graph is being captured, the blocks that it may refer to.
    pub(super) captured: Option<Vec<Held>>,
}

impl Limbo {
    pub(super) fn blocks(&self) -> impl Iterator<Item = &Held> {
        self.waiting.iter().chain(&self.stalled).chain(self.captured.iter().flatten())
    }

    /// Takes out every block that no open capture holds.
    pub(super) fn take_waiting(&mut self) -> VecDeque<Held> {
        let mut blocks = std::mem::take(&mut self.waiting);
        blocks.extend(self.stalled.drain(..));
        blocks
    }

    /// Takes in blocks that are older than those that wait here.
    pub(super) fn put_back(&mut self, blocks: impl IntoIterator<Item = Held>) {
        let newer = std::mem::take(&mut self.waiting);
        blocks.into_iter().for_each(|block| self.push(block));
        self.waiting.extend(newer);
    }

    fn push(&mut self, block: Held) {
        if block.uses.iter().any(|each| matches!(each.until, Until::DeviceIdle)) {
            self.stalled.push(block);
        } else {
            self.waiting.push_back(block);
        }
    }

    /// Takes in a block. Older ones that it finds finished are moved to `freed`.
    pub(super) fn hold(&mut self, block: Held, freed: &mut Vec<Held>) {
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
    pub(super) fn poll(&mut self, most: usize, freed: &mut Vec<Held>) -> Result<()> {
        self.free_while(freed, most, |block| {
            block.uses.iter_mut().try_fold(true, |done, each| {
                each.close_dropped();
                // A fence that cannot be asked must not stand in the way for ever.
                Ok(done && each.is_done().inspect_err(|_| each.until = Until::DeviceIdle)?)
            })
        })
    }

    pub(super) fn free_while(
        &mut self,
        freed: &mut Vec<Held>,
        most: usize,
        is_ready: impl Fn(&mut Held) -> Result<bool>,
    ) -> Result<()> {
        for _ in 0..most {
            let Some(block) = self.waiting.front_mut() else { break };
            if !is_ready(block)? {
                break;
            }
            let Held { arena, chunk, .. } = &*block;
            arena.core().ledger.lock().free(arena, &mut arena.lock(), *chunk);
            freed.extend(self.waiting.pop_front());
        }
        Ok(())
    }
}

impl Core {
    /// Frees every waiting block, by making its own stream wait for the others. That may block, so
    /// limbo is unlocked meanwhile, as in [`Core::wait_out_uses`].
    pub(super) fn drain_limbo(&self, freed: &mut Vec<Held>) -> Result<()> {
        let mut taken = Limbo { waiting: self.limbo.lock().take_waiting(), ..Limbo::default() };
        let drained = taken.free_while(freed, usize::MAX, |block| {
            block.uses.iter().try_for_each(|each| each.precede(&*block.arena.queue))?;
            Ok(true)
        });
        self.limbo.lock().put_back(taken.waiting);
        drained
    }

    /// If at least `bytes` are waiting, ends the uses that only a wait for the device can end.
    ///
    /// The caller holds the supply's lock, so nobody misses the blocks while they are out of limbo.
    /// Limbo's own lock is released, so that no drop waits too.
    pub(super) fn wait_out_uses(&self, bytes: u64) -> Result<()> {
        let mut blocks = {
            let mut limbo = self.limbo.lock();
            let is_due = limbo.blocks().flat_map(|block| &block.uses).any(Use::needs_device_wait)
                && limbo.blocks().map(|block| block.bytes).sum::<u64>() >= bytes;
            if !is_due {
                return Ok(());
            }
            limbo.take_waiting()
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

        self.limbo.lock().put_back(blocks);
        waited
    }
}
