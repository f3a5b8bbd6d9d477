//! Building a pool on a device.

use super::Device;
use crate::{Pool, PoolBuilder, Result};

impl PoolBuilder {
    /// Builds a pool over the memory of a GPU or of the host. It reads no variable.
    ///
    /// # Errors
    ///
    /// For a TPU, whose memory only libtpu can allocate; if the driver fails; and as
    /// [`PoolBuilder::build`].
    pub fn build_on(self, device: &Device) -> Result<Pool> {
        device.backend().build_pool(device, self)
    }

    /// Builds a pool of page-locked host memory, which GPUs copy to and from at full speed while
    /// the CPU goes on. For the host, this is the same as [`PoolBuilder::build_on`].
    ///
    /// ```
    /// use accel_device::{Pool, System};
    ///
    /// let device = System::new().device("host")?; // or "cuda:0"
    /// let (pool, pinned) = (device.pool()?, Pool::builder().build_pinned(&device)?);
    /// let stream = pool.create_stream()?;
    ///
    /// let mut batch = pinned.alloc(4096)?;
    /// batch.host_slice_mut::<f32>()?.fill(0.5);
    /// let mut on_device = pool.alloc_on(&stream, 4096)?;
    /// stream.copy(&batch, &mut on_device)?; // returns at once
    /// batch.host_slice_mut::<f32>()?.fill(1.5); // waits for the copy
    /// # Ok::<(), accel_device::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`PoolBuilder::build_on`].
    pub fn build_pinned(self, device: &Device) -> Result<Pool> {
        device.backend().build_pinned_pool(device, self)
    }
}
