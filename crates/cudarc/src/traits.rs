//! cudarc's traits, for a buffer.

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{
    CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, DriverError, LaunchArgs, PushKernelArg,
    SyncOnDrop,
};

use crate::Buffer;
use crate::buffer::Ordering;
use crate::loans::Extent;
use crate::unseen::{Access, Unseen};

const UNGUARDED: SyncOnDrop<'_> = SyncOnDrop::Sync(None);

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
        let Self { extent, loans, unseen, .. } = self;
        let guard = self.before_read().and_then(|()| match self.ordering_on(stream) {
            Ordering::None => Ok(UNGUARDED),
            Ordering::Events => Ok(loans.lend(extent, Some(stream))?.device_ptr(stream).1),
            Ordering::Wait => loans.follow_write(extent).and_then(|()| visit(extent, stream)),
        });
        (extent.address, or_go_unseen(guard, extent, unseen, Access::Read).unwrap_or(UNGUARDED))
    }
}

impl<T> DevicePtrMut<T> for Buffer<T> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        let ordering = self.before_write().map(|()| self.ordering_on(stream));
        let Self { extent, loans, unseen, .. } = self;
        let guard = ordering.and_then(|ordering| match ordering {
            Ordering::None => Ok(UNGUARDED),
            Ordering::Events => Ok(loans.lend_mut(extent, Some(stream))?.device_ptr_mut(stream).1),
            Ordering::Wait => loans.recall(extent).and_then(|()| visit(extent, stream)),
        });
        (extent.address, or_go_unseen(guard, extent, unseen, Access::Write).unwrap_or(UNGUARDED))
    }
}

// SAFETY: the argument is one device address, which stays in place for as long as the launch.
unsafe impl<'a, 'b: 'a, T> PushKernelArg<&'b Buffer<T>> for LaunchArgs<'a> {
    fn arg(&mut self, buffer: &'b Buffer<T>) -> &mut Self {
        let needs_events = buffer.before_read().map(|()| buffer.kernel_needs_events());
        let Buffer { extent, loans, unseen, .. } = buffer;
        let loan = needs_events.and_then(|yes| yes.then(|| loans.lend(extent, None)).transpose());
        match or_go_unseen(loan, extent, unseen, Access::Read).flatten() {
            Some(slice) => self.arg(slice),
            None => self.arg(&extent.address),
        }
    }
}

// SAFETY: as above.
unsafe impl<'a, 'b: 'a, T> PushKernelArg<&'b mut Buffer<T>> for LaunchArgs<'a> {
    fn arg(&mut self, buffer: &'b mut Buffer<T>) -> &mut Self {
        let needs_events = buffer.before_write().map(|()| buffer.kernel_needs_events());
        let Buffer { extent, loans, unseen, .. } = buffer;
        let loan =
            needs_events.and_then(|yes| yes.then(|| loans.lend_mut(extent, None)).transpose());
        match or_go_unseen(loan, extent, unseen, Access::Write).flatten() {
            Some(slice) => self.arg(slice),
            None => self.arg(&extent.address),
        }
    }
}

/// Puts work on `stream` after the home stream's, and has the host wait for it.
fn visit<'a>(extent: &Extent, stream: &'a CudaStream) -> Result<SyncOnDrop<'a>, DriverError> {
    extent.lead(stream).map(|()| SyncOnDrop::Sync(Some(stream)))
}

/// The traits cannot fail, and the work goes ahead whatever we say. So after an error the device is
/// waited for on both sides of it. As in cudarc, the context's next call returns the error.
fn or_go_unseen<T>(
    ordered: Result<T, DriverError>,
    extent: &Extent,
    unseen: &Unseen,
    access: Access,
) -> Option<T> {
    let go_unseen = |error| {
        _ = extent.context().synchronize();
        unseen.note(access);
        extent.context().record_err::<()>(Err(error));
    };
    ordered.map_err(go_unseen).ok()
}
