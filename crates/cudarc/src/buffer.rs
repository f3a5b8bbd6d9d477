//! A typed block, and how work on it is ordered.

use std::fmt;
use std::sync::Arc;

use accel_device::Allocation;
use cudarc::driver::sys::CUresult::CUDA_ERROR_INVALID_CONTEXT;
use cudarc::driver::{CudaStream, CudaView, CudaViewMut, DriverError};

use crate::home::Home;
use crate::loans::{Extent, Loans};
use crate::threads::{self, Threads};
use crate::unseen::{Access, Unseen};

/// Values in pool memory: what `CudaSlice<T>` is to the driver's allocator.
///
/// It belongs to the stream that it was allocated on, and may be dropped while work there still
/// uses it. Other streams may use it too. With cudarc's event tracking on, as it is by default, their
/// work is ordered with each other's and with the drop, except where cudarc hides it, as it would
/// for a `CudaSlice`:
///
/// - the source of a copy to another GPU;
/// - a view that is used on another stream than it was taken for;
/// - a kernel on a stream that did not come from the same `CudaContext`'s `new_stream` or `fork`;
/// - the first of two kernels that read it, if a thread fills in both builders before it launches;
/// - two threads' per-thread streams on a buffer of the default stream, with each other.
///
/// Dropped while its stream is in a capture that was not declared to the pool, its memory is never
/// reused.
///
/// After `CudaContext::disable_event_tracking`, all ordering between streams is yours.
///
/// A kernel argument cannot see which stream it is launched on. So in a context that has streams
/// of its own and tracks events, passing `&buffer` costs the events that a `CudaSlice` has. To save
/// them on the buffer's own stream, pass the address that `device_ptr(&stream)` gives.
#[must_use = "dropping a buffer frees it"]
pub struct Buffer<T> {
    /// Taken only to leak it.
    block: Option<Allocation>,
    home: Arc<Home>,
    pub(crate) extent: Extent,
    pub(crate) loans: Loans<T>,
    pub(crate) unseen: Unseen,
    /// Only on the per-thread stream.
    threads: Option<Threads>,
}

/// What orders work on a given stream with the rest.
#[derive(PartialEq, Eq)]
pub(crate) enum Ordering {
    /// The streams' own order is enough, or the program has taken it on itself.
    None,
    /// cudarc's events, on a loan.
    Events,
    /// cudarc records no event for this stream, so the host has to wait for the work.
    Wait,
}

impl<T> Buffer<T> {
    pub(crate) fn new(block: Allocation, len: usize, home: &Arc<Home>) -> Self {
        Self {
            extent: Extent { address: block.address(), len, home: Arc::clone(&home.cudarc) },
            home: Arc::clone(home),
            block: Some(block),
            loans: Loans::default(),
            unseen: Unseen::default(),
            threads: threads::is_per_thread(&home.cudarc).then(Threads::new),
        }
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.extent.len
    }

    /// Whether it has no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// cudarc's own view of it, to slice, split or transmute, for work on `stream`.
    ///
    /// A view remembers only the last stream that read through it, so take another for each
    /// stream. The per-thread stream is another stream on each thread.
    ///
    /// # Errors
    ///
    /// If the stream is on another GPU, or the driver fails.
    pub fn as_view(&self, stream: &CudaStream) -> Result<CudaView<'_, T>, DriverError> {
        self.require_same_gpu(stream)?;
        self.before_read()?;
        let slice = self.loans.lend(&self.extent, Some(stream))?;
        if self.ordering_on(stream) == Ordering::Wait {
            self.extent.lead(stream)?;
            self.unseen.note(Access::Read);
        }
        Ok(slice.as_view())
    }

    /// Like [`Buffer::as_view`], to write.
    ///
    /// # Errors
    ///
    /// If the stream is on another GPU, or the driver fails.
    pub fn as_view_mut(&mut self, stream: &CudaStream) -> Result<CudaViewMut<'_, T>, DriverError> {
        self.require_same_gpu(stream)?;
        self.before_write()?;
        let ordering = self.ordering_on(stream);
        let slice = self.loans.lend_mut(&self.extent, Some(stream))?;
        if ordering == Ordering::Wait {
            self.extent.lead(stream)?;
            self.unseen.note(Access::Write);
        }
        Ok(slice.as_view_mut())
    }

    fn require_same_gpu(&self, stream: &CudaStream) -> Result<(), DriverError> {
        let is_same = stream.context() == self.extent.context();
        if is_same { Ok(()) } else { Err(DriverError(CUDA_ERROR_INVALID_CONTEXT)) }
    }

    /// Waits for the earlier writes that no stream can be made to wait for.
    pub(crate) fn before_read(&self) -> Result<(), DriverError> {
        let context = self.extent.context();
        self.unseen.before_read(context)?;
        self.threads.as_ref().map_or(Ok(()), |threads| threads.read(context))
    }

    /// Like [`Buffer::before_read`], for reads too.
    pub(crate) fn before_write(&mut self) -> Result<(), DriverError> {
        let context = self.extent.context();
        self.unseen.before_write(context)?;
        self.threads.as_mut().map_or(Ok(()), |threads| threads.write(context))
    }

    pub(crate) fn ordering_on(&self, stream: &CudaStream) -> Ordering {
        let (home, context) = (&*self.extent.home, self.extent.context());
        let has_events = context.is_managing_stream_synchronization();
        if stream == home || !has_events && threads::follow_each_other(home, stream) {
            // Another handle to the context has the same default stream, but may record no events.
            let records = !has_events || stream.context().is_managing_stream_synchronization();
            match (self.loans.is_empty(), records) {
                (true, _) => Ordering::None,
                (false, true) => Ordering::Events,
                (false, false) => Ordering::Wait,
            }
        } else if !context.is_event_tracking() {
            Ordering::None
        } else if has_events && Arc::ptr_eq(stream.context(), context) {
            Ordering::Events
        } else {
            Ordering::Wait
        }
    }

    /// A kernel may be launched on any stream.
    pub(crate) fn kernel_needs_events(&self) -> bool {
        self.extent.context().is_managing_stream_synchronization() || !self.loans.is_empty()
    }

    /// Puts all work so far behind the home stream, where the pool expects it, or tells the pool
    /// of it. False if the block must not be reused.
    fn release(&mut self) -> Result<bool, DriverError> {
        if self.home.is_in_undeclared_capture()? {
            // The graph may use the block, and nobody will say when the graph is gone.
            return Ok(false);
        }
        // Recalling the loans acts on the per-thread stream of this thread, which may not be home.
        let has_loans = !self.loans.is_empty();
        let needs_device_wait = !self.unseen.is_empty()
            || self.threads.as_mut().is_some_and(|threads| {
                threads.has_work_elsewhere() || has_loans && !threads.is_home_thread()
            });
        if needs_device_wait {
            // The pool refuses a wait that would break a capture, and can make it later.
            let device = &self.home.whole_device;
            let postpone = |block: &Allocation| block.used_on(device).is_ok();
            return Ok(device.synchronize().is_ok() || self.block.as_ref().is_some_and(postpone));
        }
        if has_loans {
            self.loans.recall(&self.extent)?;
        }
        Ok(true)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // An error left by someone else would fail our first call through cudarc, and be lost.
        let calls_cudarc = !self.loans.is_empty() || self.threads.is_some();
        let earlier = if calls_cudarc { self.extent.context().check_err() } else { Ok(()) };
        let released = self.release();
        if released != Ok(true) {
            std::mem::forget(self.block.take());
        }
        self.loans = Loans::default();
        self.extent.context().record_err(earlier.and(released));
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("address", &format_args!("{:#x}", self.extent.address))
            .field("len", &self.len())
            .finish()
    }
}
