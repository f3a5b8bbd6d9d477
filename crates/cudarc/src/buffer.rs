//! A typed block, and cudarc's traits for it.

use std::fmt;
use std::sync::Arc;

use accel_device::Allocation;
use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{
    CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceSlice, DriverError,
    LaunchArgs, PushKernelArg, SyncOnDrop,
};

use crate::loans::{Extent, Loans};
use crate::threads::{self, Threads};

/// Values in pool memory: what `CudaSlice<T>` is to the driver's allocator.
///
/// It belongs to the stream that it was allocated on, and may be dropped while work there still
/// uses it. Other streams may use it too, on cudarc's terms:
///
/// - With event tracking on, as it is by default, they are ordered with each other and with the
///   drop. As with a `CudaSlice`, the source of a copy to another GPU is the exception: keep it
///   until the copy is done.
/// - After `CudaContext::disable_event_tracking`, all ordering between streams is yours.
///
/// A kernel argument cannot see which stream it is launched on. So in a context that has streams
/// of its own and tracks events, passing `&buffer` costs the events that a `CudaSlice` has. To save
/// them on the buffer's own stream, pass the address that `device_ptr(&stream)` gives.
#[must_use = "dropping a buffer frees it"]
pub struct Buffer<T> {
    /// Taken only to leak it.
    block: Option<Allocation>,
    extent: Extent,
    loans: Loans<T>,
    /// Only on the per-thread stream.
    threads: Option<Threads>,
}

impl<T> Buffer<T> {
    pub(crate) fn new(block: Allocation, len: usize, home: &Arc<CudaStream>) -> Self {
        Self {
            extent: Extent { address: block.address(), len, home: Arc::clone(home) },
            block: Some(block),
            loans: Loans::default(),
            threads: threads::is_per_thread(home).then(Threads::new),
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

    /// cudarc's own view of it, to slice, split or transmute.
    ///
    /// A view remembers only the last stream that read through it, so take one for each stream.
    ///
    /// # Errors
    ///
    /// If the driver fails.
    pub fn as_view(&self) -> Result<CudaView<'_, T>, DriverError> {
        self.read_on_this_thread()?;
        Ok(self.loans.lend(&self.extent)?.as_view())
    }

    /// Like [`Buffer::as_view`], to write.
    ///
    /// # Errors
    ///
    /// If the driver fails.
    pub fn as_view_mut(&mut self) -> Result<CudaViewMut<'_, T>, DriverError> {
        self.write_on_this_thread()?;
        Ok(self.loans.lend_mut(&self.extent)?.as_view_mut())
    }

    fn read_on_this_thread(&self) -> Result<(), DriverError> {
        self.threads.as_ref().map_or(Ok(()), |threads| threads.read(self.extent.context()))
    }

    fn write_on_this_thread(&mut self) -> Result<(), DriverError> {
        self.threads.as_mut().map_or(Ok(()), |threads| threads.write(self.extent.context()))
    }

    fn ordering_on(&self, stream: &CudaStream) -> Ordering {
        let (home, context) = (&*self.extent.home, self.extent.context());
        let has_events = context.is_managing_stream_synchronization();
        if stream == home || !has_events && threads::follow_each_other(home, stream) {
            if self.loans.is_empty() { Ordering::None } else { Ordering::Events }
        } else if !context.is_event_tracking() {
            Ordering::None
        } else if has_events && Arc::ptr_eq(stream.context(), context) {
            Ordering::Events
        } else {
            Ordering::Wait
        }
    }

    /// A kernel may be launched on any stream.
    fn kernel_needs_events(&self) -> bool {
        self.extent.context().is_managing_stream_synchronization() || !self.loans.is_empty()
    }

    /// Puts all work so far behind the home stream, where the pool expects it.
    fn come_home(&mut self) -> Result<(), DriverError> {
        if !self.loans.is_empty() {
            self.write_on_this_thread()?;
            self.loans.recall(&self.extent)?;
        }
        self.threads.as_mut().map_or(Ok(()), |threads| threads.come_home(self.extent.context()))
    }
}

enum Ordering {
    /// The streams' own order is enough, or the program has taken it on itself.
    None,
    /// By cudarc's events, on a loan.
    Events,
    /// cudarc records no event for this stream, so the host waits for the work.
    Wait,
}

// The traits cannot fail. Like cudarc's own implementations, these leave an error in the context,
// for its next call to return.

impl<T> DeviceSlice<T> for Buffer<T> {
    fn len(&self) -> usize {
        self.extent.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        &self.extent.home
    }
}

impl<T> DevicePtr<T> for Buffer<T> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        let Self { extent, loans, .. } = self;
        let guard = self.read_on_this_thread().and_then(|()| match self.ordering_on(stream) {
            Ordering::None => Ok(SyncOnDrop::Sync(None)),
            Ordering::Events => Ok(loans.lend(extent)?.device_ptr(stream).1),
            Ordering::Wait => loans.follow_write(extent).and_then(|()| extent.visit(stream)),
        });
        (extent.address, guard.unwrap_or_else(|error| give_up(stream, error)))
    }
}

impl<T> DevicePtrMut<T> for Buffer<T> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        let ordering = self.write_on_this_thread().map(|()| self.ordering_on(stream));
        let Self { extent, loans, .. } = self;
        let guard = ordering.and_then(|ordering| match ordering {
            Ordering::None => Ok(SyncOnDrop::Sync(None)),
            Ordering::Events => Ok(loans.lend_mut(extent)?.device_ptr_mut(stream).1),
            Ordering::Wait => loans.recall(extent).and_then(|()| extent.visit(stream)),
        });
        (extent.address, guard.unwrap_or_else(|error| give_up(stream, error)))
    }
}

/// The work goes ahead whatever we say. Waiting for it at least keeps it from outliving the buffer.
fn give_up(stream: &CudaStream, error: DriverError) -> SyncOnDrop<'_> {
    stream.context().record_err::<()>(Err(error));
    SyncOnDrop::Sync(Some(stream))
}

// SAFETY: the argument is one device address, which stays in place for as long as the launch.
unsafe impl<'a, 'b: 'a, T> PushKernelArg<&'b Buffer<T>> for LaunchArgs<'a> {
    fn arg(&mut self, buffer: &'b Buffer<T>) -> &mut Self {
        let Buffer { extent, loans, .. } = buffer;
        extent.context().record_err(buffer.read_on_this_thread());
        if buffer.kernel_needs_events() {
            match loans.lend(extent) {
                Ok(slice) => return self.arg(slice),
                failed => extent.context().record_err(failed),
            }
        }
        self.arg(&extent.address)
    }
}

// SAFETY: as above.
unsafe impl<'a, 'b: 'a, T> PushKernelArg<&'b mut Buffer<T>> for LaunchArgs<'a> {
    fn arg(&mut self, buffer: &'b mut Buffer<T>) -> &mut Self {
        let (here, needs_events) = (buffer.write_on_this_thread(), buffer.kernel_needs_events());
        let Buffer { extent, loans, .. } = buffer;
        extent.context().record_err(here);
        if needs_events {
            match loans.lend_mut(extent) {
                Ok(slice) => return self.arg(slice),
                failed => extent.context().record_err(failed),
            }
        }
        self.arg(&extent.address)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if self.loans.is_empty() && self.threads.is_none() {
            return;
        }
        // An error left by someone else would fail our first call, and be lost.
        let earlier = self.extent.context().check_err();
        let outcome = self.come_home();
        if outcome.is_err() {
            // Work that we could not wait for may still use it.
            std::mem::forget(self.block.take());
        }
        self.loans = Loans::default();
        self.extent.context().record_err(earlier.and(outcome));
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
