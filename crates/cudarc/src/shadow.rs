//! Ordering a buffer's work across streams, with cudarc's events.
//!
//! cudarc orders a kernel only by the two events of a `CudaSlice`: its last read and its last
//! write. So a buffer that needs ordering gives cudarc a *shadow slice*, a `CudaSlice` that aliases
//! the buffer's memory. A shadow slice is never dropped, which would free the memory, and never
//! reaches the user, who could swap it out.
//!
//! A read overwrites the slice's read event. So that no read is lost, each thread has a shadow slice
//! for each stream, and the allocation stream waits for that slice's read event before it is reused.
//! Writes all use the first slice, after the allocation stream has waited for every slice.

use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use accel_device::internal::{AppendList, Thread};
use cudarc::driver::sys::{CUdeviceptr, CUevent, CUevent_wait_flags};
use cudarc::driver::{
    CudaContext, CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DriverError, SyncOnDrop, result,
};

type Result<T> = std::result::Result<T, DriverError>;

/// A buffer's address, length and allocation stream.
pub(crate) struct RawBuffer {
    pub(crate) address: CUdeviceptr,
    pub(crate) len: usize,
    pub(crate) stream: Arc<CudaStream>,
}

/// A buffer's shadow slices. None moves or is dropped while the buffer is shared.
pub(crate) struct ShadowSlices<T> {
    /// Boxed, since most buffers never have one.
    first: OnceLock<Box<Shadow<T>>>,
    others: AppendList<Shadow<T>>,
    /// cudarc stops using events when its last stream is dropped, though that may still have work.
    had_streams: AtomicBool,
}

struct Shadow<T> {
    reader: Reader,
    slice: ManuallyDrop<CudaSlice<T>>,
    /// The slice's events, or `None` if event tracking was off.
    read: Option<Event>,
    write: Option<Event>,
}

/// The thread and the stream that read through a shadow slice.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Reader {
    /// Later threads reuse this number, so short-lived ones do not grow the list.
    thread: usize,
    /// `None` for a kernel argument, which cannot see its stream.
    stream: Option<usize>,
}

/// An event of a shadow slice, which keeps it alive.
struct Event(CUevent);

// SAFETY: the handle is an opaque name, and the driver is thread-safe.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl RawBuffer {
    pub(crate) fn context(&self) -> &Arc<CudaContext> {
        self.stream.context()
    }

    /// Makes `stream` wait for the work that is queued on the allocation stream.
    pub(crate) fn order_before(&self, stream: &CudaStream) -> Result<()> {
        stream.join(&self.stream)?;
        // Dropping the join's event made its context current, but the work needs `stream`'s.
        stream.context().bind_to_thread()
    }

    /// Makes the allocation stream wait for `waits`, and then records `then_record` on it.
    fn wait_for_events<'a>(
        &self,
        waits: impl IntoIterator<Item = &'a Event>,
        then_record: Option<&Event>,
    ) -> Result<()> {
        let (stream, flags) = (self.stream.cu_stream(), CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT);
        self.context().bind_to_thread()?;
        for event in waits {
            // SAFETY: the stream and the event are live, and their context is current.
            unsafe { result::stream::wait_event(stream, event.0, flags) }?;
        }
        // SAFETY: as above.
        then_record.map_or(Ok(()), |event| unsafe { result::event::record(event.0, stream) })
    }
}

impl<T> ShadowSlices<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.first.get().is_none()
    }

    /// A slice for reads on `stream`. With no stream, the slice serves one kernel launch.
    pub(crate) fn for_read(
        &self,
        raw: &RawBuffer,
        stream: Option<&CudaStream>,
    ) -> Result<&CudaSlice<T>> {
        let (reader, uses_events) = (Reader::current(stream), self.uses_events(raw));
        if let Some(shadow) = self.iter().find(|shadow| shadow.reader == reader) {
            if uses_events {
                raw.wait_for_events(shadow.read.iter().chain(self.last_write()), None)?;
            }
            return Ok(&shadow.slice);
        }

        let shadow = Shadow::new(raw, reader)?;
        if uses_events {
            raw.wait_for_events(self.last_write(), shadow.write.as_ref())?;
        }
        match self.first.set(Box::new(shadow)) {
            Ok(()) => Ok(&self.first.wait().slice),
            Err(shadow) => Ok(&self.others.push(*shadow).slice),
        }
    }

    /// A slice for a write. Its events are ordered after all earlier work on the buffer.
    pub(crate) fn for_write(
        &mut self,
        raw: &RawBuffer,
        stream: Option<&CudaStream>,
    ) -> Result<&mut CudaSlice<T>> {
        if self.is_empty() {
            self.for_read(raw, stream)?;
        } else {
            self.wait_for_all(raw)?;
        }
        Ok(&mut self.first.get_mut().expect("a slice was just made or found").slice)
    }

    /// Makes the allocation stream wait for the last write.
    pub(crate) fn wait_for_write(&self, raw: &RawBuffer) -> Result<()> {
        if self.uses_events(raw) { raw.wait_for_events(self.last_write(), None) } else { Ok(()) }
    }

    /// Makes the allocation stream wait for all work, and keeps only the first slice.
    pub(crate) fn wait_for_all(&mut self, raw: &RawBuffer) -> Result<()> {
        if self.uses_events(raw) {
            let reads = self.iter().flat_map(|shadow| &shadow.read);
            raw.wait_for_events(reads.chain(self.last_write()), self.last_write())?;
        }
        self.others = AppendList::new();
        Ok(())
    }

    fn uses_events(&self, raw: &RawBuffer) -> bool {
        if raw.context().is_in_multi_stream_mode() {
            self.had_streams.store(true, Ordering::Relaxed);
        }
        raw.context().is_event_tracking() && self.had_streams.load(Ordering::Relaxed)
    }

    fn last_write(&self) -> Option<&Event> {
        self.first.get()?.write.as_ref()
    }

    fn iter(&self) -> impl Iterator<Item = &Shadow<T>> {
        self.first.get().map(Box::as_ref).into_iter().chain(self.others.iter())
    }
}

impl<T> Default for ShadowSlices<T> {
    fn default() -> Self {
        Self {
            first: OnceLock::new(),
            others: AppendList::new(),
            had_streams: AtomicBool::new(false),
        }
    }
}

impl<T> Shadow<T> {
    fn new(raw: &RawBuffer, reader: Reader) -> Result<Self> {
        let RawBuffer { address, len, stream } = raw;
        if raw.context().is_event_tracking() {
            // `upgrade_device_ptr` panics if it cannot create events, as after a kernel's fault.
            raw.context().new_event(None)?;
        }
        // SAFETY: the buffer has `len` values there and outlives the slice, which never frees them.
        let mut slice = ManuallyDrop::new(unsafe { stream.upgrade_device_ptr(*address, *len) });
        let read = Event::of(slice.device_ptr(stream).1);
        let write = Event::of(slice.device_ptr_mut(stream).1);
        Ok(Self { reader, slice, read, write })
    }
}

impl<T> Drop for Shadow<T> {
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

impl Reader {
    fn current(stream: Option<&CudaStream>) -> Self {
        let thread = Thread::current_slot();
        Self { thread, stream: stream.map(|stream| stream.cu_stream().addr()) }
    }
}
