//! Work on a block from another stream than its own: PyTorch's `stream_uses`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Result;
use crate::memory::{Fence, Place, Queue};

/// Work on a block that the block's own stream does not wait for.
#[derive(Clone)]
pub(in crate::memory) struct StreamUse {
    queue: Arc<dyn Queue>,
    end: End,
    writes: bool,
    /// Drawn after the work is queued and before its fence is recorded. So of two uses on one
    /// stream, the fence with the later ticket covers both, whichever is stored first.
    ticket: u64,
}

/// Where a use ends.
#[derive(Clone)]
enum End {
    /// No fence is recorded yet, so the use covers all that is queued on the stream.
    Open,
    Fence(Arc<dyn Fence>),
    /// The block was dropped with no fence recorded, and the stream may have been destroyed since.
    /// Only a wait for the whole device ends the use.
    DeviceIdle,
    Done,
}

impl StreamUse {
    /// An open use, which counts as a write.
    pub(crate) fn new(queue: &Arc<dyn Queue>) -> Self {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        let ticket = TICKETS.fetch_add(1, Ordering::AcqRel);
        Self { queue: Arc::clone(queue), end: End::Open, writes: true, ticket }
    }

    pub(crate) fn with_writes(&self, writes: bool) -> Self {
        Self { writes, ..self.clone() }
    }

    pub(crate) fn writes(&self) -> bool {
        self.writes
    }

    /// Ends an open use at the work that is queued now. If that fails it stays open, which is safe.
    pub(crate) fn record_fence(&mut self) {
        if let End::Open = self.end
            && let Ok(fence) = self.queue.record()
        {
            self.end = fence.map_or(End::Done, End::Fence);
        }
    }

    /// Whether the work is known to be done, without asking the driver.
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.end, End::Done)
    }

    pub(crate) fn is_done(&self) -> Result<bool> {
        match &self.end {
            End::Open | End::DeviceIdle => Ok(false),
            End::Fence(fence) => fence.is_reached(),
            End::Done => Ok(true),
        }
    }

    /// Makes later work on `queue` wait for this.
    pub(crate) fn order_before(&self, queue: &dyn Queue) -> Result<()> {
        match &self.end {
            End::Open => queue.wait_for_queue(&*self.queue),
            End::Fence(fence) if !queue.is(&*self.queue) => queue.wait(&**fence),
            End::DeviceIdle => self.queue.synchronize_device(),
            End::Fence(_) | End::Done => Ok(()),
        }
    }

    /// Blocks until the work is done.
    pub(crate) fn synchronize(&self) -> Result<()> {
        match &self.end {
            End::Open => self.queue.synchronize(),
            End::Fence(fence) => fence.synchronize(),
            End::DeviceIdle => self.queue.synchronize_device(),
            End::Done => Ok(()),
        }
    }

    pub(crate) fn synchronize_device(&self) -> Result<()> {
        self.queue.synchronize_device()
    }

    pub(crate) fn place(&self) -> Place {
        self.queue.place()
    }

    pub(super) fn is_on_stream_of(&self, other: &Self) -> bool {
        self.queue.is(&*other.queue)
    }

    pub(super) fn has_fence_of(&self, other: &Self) -> bool {
        matches!((&self.end, &other.end), (End::Fence(a), End::Fence(b)) if Arc::ptr_eq(a, b))
    }

    /// Becomes one use that covers itself and `other`, which is on the same stream. The result is
    /// left over, and dropping it may call the driver.
    pub(super) fn merge(&mut self, mut other: Self) -> Self {
        let writes = self.writes || other.writes;
        if other.reaches_past(self) {
            std::mem::swap(self, &mut other);
        }
        self.writes = writes;
        other
    }

    fn reaches_past(&self, other: &Self) -> bool {
        match (matches!(self.end, End::Open), matches!(other.end, End::Open)) {
            (true, false) => true,
            (false, true) => false,
            _ => self.ticket > other.ticket,
        }
    }

    /// Like [`StreamUse::record_fence`] for a dropped block, whose stream may be destroyed next.
    /// The use stays open on a stream that this thread can fence only by a wait for the device.
    pub(super) fn record_last_fence(&mut self) {
        if !self.queue.records_by_waiting() {
            self.record_fence();
            self.end_without_fence();
        }
    }

    /// Leaves an open use to a wait for the whole device.
    pub(super) fn end_without_fence(&mut self) {
        if let End::Open = self.end {
            self.end = End::DeviceIdle;
        }
    }

    /// Like [`StreamUse::is_done`] for a dropped block. A fence whose query fails is given up, so
    /// that it does not keep the block for good.
    pub(super) fn poll(&mut self) -> Result<bool> {
        self.is_done().inspect_err(|_| self.end = End::DeviceIdle)
    }

    /// Whether no thread can end it but by a wait for the whole device.
    pub(super) fn ends_at_device_idle(&self) -> bool {
        matches!(self.end, End::DeviceIdle)
    }

    /// Whether this thread can end it only by a wait for the whole device.
    pub(super) fn needs_device_wait(&self) -> bool {
        match self.end {
            End::Open => self.queue.records_by_waiting(),
            End::DeviceIdle => true,
            End::Fence(_) | End::Done => false,
        }
    }

    /// The caller has waited for its whole device since the block was dropped.
    pub(super) fn set_done(&mut self) {
        self.end = End::Done;
    }
}
