//! Ordering a buffer's work across streams, with cudarc's events.
//!
//! cudarc orders a kernel only by the two events of a `CudaSlice`, its last read and its last
//! write. So a buffer that needs ordering lends cudarc such a slice over its memory. The slice is
//! never dropped, which would free the memory, and never reaches the user, who could swap it out.
//!
//! A new read overwrites the event of the one before. To lose none, each thread reads through a
//! slice of its own for each stream, and the home stream waits for that slice's last read before
//! each new one. Only the first slice is written through, after the home stream has waited for all.

use std::iter;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::{CUdeviceptr, CUevent, CUevent_wait_flags};
use cudarc::driver::{
    CudaContext, CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DriverError, SyncOnDrop, result,
};

type Result<T> = std::result::Result<T, DriverError>;

/// Where a buffer's values are, and the stream that its memory is reused on.
pub(crate) struct Extent {
    pub(crate) address: CUdeviceptr,
    pub(crate) len: usize,
    pub(crate) home: Arc<CudaStream>,
}

/// A list that only grows while it is shared, so that a loan stays in place while it is out.
pub(crate) struct Loans<T> {
    first: OnceLock<Box<Loan<T>>>,
    /// cudarc stops minding events when its last stream is dropped, though that may still be busy.
    had_streams: AtomicBool,
}

struct Loan<T> {
    borrower: Borrower,
    slice: ManuallyDrop<CudaSlice<T>>,
    /// The slice has none if event tracking was off.
    read: Option<Event>,
    write: Option<Event>,
    next: OnceLock<Box<Loan<T>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Borrower {
    /// Unlike a `ThreadId` it passes to later threads, so short-lived ones do not lengthen the list.
    thread: usize,
    /// Unknown for a kernel.
    stream: Option<usize>,
}

/// An event of a loan's slice, which keeps it alive.
struct Event(CUevent);

// SAFETY: the handle is an opaque name, and the driver is thread-safe.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Extent {
    pub(crate) fn context(&self) -> &Arc<CudaContext> {
        self.home.context()
    }

    /// Puts later work on `stream` after the home stream's.
    pub(crate) fn lead(&self, stream: &CudaStream) -> Result<()> {
        stream.join(&self.home)?;
        // The join's event is dropped under its own context, and the work needs the stream's.
        stream.context().bind_to_thread()
    }

    /// Makes the home stream wait for `waits`, and then moves `mark` to its end.
    fn follow<'a>(
        &self,
        waits: impl IntoIterator<Item = &'a Event>,
        mark: Option<&Event>,
    ) -> Result<()> {
        let (home, flags) = (self.home.cu_stream(), CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT);
        self.context().bind_to_thread()?;
        for event in waits {
            // SAFETY: the stream and the event are live, and their context is current.
            unsafe { result::stream::wait_event(home, event.0, flags) }?;
        }
        // SAFETY: as above.
        mark.map_or(Ok(()), |event| unsafe { result::event::record(event.0, home) })
    }
}

impl<T> Loans<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.first.get().is_none()
    }

    /// A slice to read through on `stream` or, if that is unknown, once.
    pub(crate) fn lend(
        &self,
        extent: &Extent,
        stream: Option<&CudaStream>,
    ) -> Result<&CudaSlice<T>> {
        let (borrower, minded) = (Borrower::here(stream), self.are_minded(extent));
        if let Some(loan) = self.iter().find(|loan| loan.borrower == borrower) {
            if minded {
                extent.follow(loan.read.iter().chain(self.last_write()), None)?;
            }
            return Ok(&loan.slice);
        }

        let mut loan = Box::new(Loan::new(extent, borrower)?);
        if minded {
            extent.follow(self.last_write(), loan.write.as_ref())?;
        }
        let mut link = &self.first;
        while let Err(refused) = link.set(loan) {
            (loan, link) = (refused, &link.wait().next);
        }
        Ok(&link.wait().slice)
    }

    /// A slice to write through, whose events stand after all earlier work.
    pub(crate) fn lend_mut(
        &mut self,
        extent: &Extent,
        stream: Option<&CudaStream>,
    ) -> Result<&mut CudaSlice<T>> {
        if self.is_empty() {
            self.lend(extent, stream)?;
        } else {
            self.recall(extent)?;
        }
        Ok(&mut self.first.get_mut().expect("a loan was just made or found").slice)
    }

    /// Makes the home stream wait for the last write.
    pub(crate) fn follow_write(&self, extent: &Extent) -> Result<()> {
        if self.are_minded(extent) { extent.follow(self.last_write(), None) } else { Ok(()) }
    }

    /// Makes the home stream wait for all work, and keeps only the first loan.
    pub(crate) fn recall(&mut self, extent: &Extent) -> Result<()> {
        if self.are_minded(extent) {
            let reads = self.iter().flat_map(|loan| &loan.read);
            extent.follow(reads.chain(self.last_write()), self.last_write())?;
        }
        if let Some(first) = self.first.get_mut() {
            first.next.take();
        }
        Ok(())
    }

    fn are_minded(&self, extent: &Extent) -> bool {
        if extent.context().is_in_multi_stream_mode() {
            self.had_streams.store(true, Ordering::Relaxed);
        }
        extent.context().is_event_tracking() && self.had_streams.load(Ordering::Relaxed)
    }

    fn last_write(&self) -> Option<&Event> {
        self.first.get()?.write.as_ref()
    }

    fn iter(&self) -> impl Iterator<Item = &Loan<T>> {
        iter::successors(self.first.get(), |loan| loan.next.get()).map(|loan| &**loan)
    }
}

impl<T> Default for Loans<T> {
    fn default() -> Self {
        Self { first: OnceLock::new(), had_streams: AtomicBool::new(false) }
    }
}

impl<T> Loan<T> {
    fn new(extent: &Extent, borrower: Borrower) -> Result<Self> {
        let Extent { address, len, home } = extent;
        if extent.context().is_event_tracking() {
            // The upgrade panics where this fails, as after a kernel's fault.
            extent.context().new_event(None)?;
        }
        // SAFETY: the buffer has `len` values there and outlives the slice, which never frees them.
        let mut slice = ManuallyDrop::new(unsafe { home.upgrade_device_ptr(*address, *len) });
        let read = Event::of(slice.device_ptr(home).1);
        let write = Event::of(slice.device_ptr_mut(home).1);
        Ok(Self { borrower, slice, read, write, next: OnceLock::new() })
    }
}

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        unsafe { ManuallyDrop::take(&mut self.slice) }.leak();
    }
}

impl Event {
    /// The event that `guard` would have recorded.
    fn of(mut guard: SyncOnDrop<'_>) -> Option<Self> {
        match &mut guard {
            SyncOnDrop::Record(target) => target.take().map(|(event, _)| Self(event.cu_event())),
            SyncOnDrop::Sync(_) => None,
        }
    }
}

impl Borrower {
    fn here(stream: Option<&CudaStream>) -> Self {
        thread_local!(static PLACE: u8 = const { 0 });
        let thread = PLACE.with(|place| std::ptr::from_ref(place).addr());
        Self { thread, stream: stream.map(|stream| stream.cu_stream().addr()) }
    }
}
