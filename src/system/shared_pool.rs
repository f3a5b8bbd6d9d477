//! Pools and kernels on a [`Device`]: where the platforms meet the memory layer.

use std::ptr;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::device::Backend;
use crate::host::{self, HostMemory, HostQueue};
use crate::memory::PoolParts;
use crate::os::append_list::AppendList;
use crate::os::fork::Origin;
use crate::os::machine::parse_switch;
use crate::{ByteSize, Device, DeviceId, Error, Module, Pool, PoolBuilder, Result, cuda};

const LIMIT: &str = "ACCEL_MEMORY_LIMIT";
const PREALLOCATE: &str = "ACCEL_PREALLOCATE";
const VIRTUAL_MEMORY: &str = "ACCEL_VIRTUAL_MEMORY";

/// The shared pools, as an append-only list, so that a forked child meets no lock of its parent's.
static SHARED: AppendList<Shared> = AppendList::new();

struct Shared {
    /// The driver's address, since two loaded libraries each have a `cuda:0`.
    key: (usize, DeviceId),
    origin: Origin,
    pool: Mutex<Option<Pool>>,
}

impl Device {
    /// The device's pool that the whole process shares, and that lasts as long.
    ///
    /// The first call sets it up, with a CUDA context on a GPU, from three variables:
    ///
    /// | Variable | Meaning |
    /// |---|---|
    /// | `ACCEL_MEMORY_LIMIT` | A size, or a share such as `75%`. By default the device's memory, or on the host what its cgroup allows |
    /// | `ACCEL_PREALLOCATE` | `1` or `true`: [preallocate](PoolBuilder::preallocate), except on the host |
    /// | `ACCEL_VIRTUAL_MEMORY` | `0` or `false`: a GPU's pool uses [`cuMemAlloc` regions](PoolBuilder::virtual_memory) |
    ///
    /// # Errors
    ///
    /// As [`PoolBuilder::build_on`], and if a variable cannot be read.
    pub fn pool(&self) -> Result<Pool> {
        let driver = self.gpu().map_or(0, |gpu| ptr::from_ref(gpu.driver).addr());
        let key = (driver, self.id());

        let shared = SHARED.find_or_push(
            |shared| shared.key == key && !shared.origin.is_forked(),
            || Shared { key, origin: Origin::here(), pool: Mutex::default() },
        );
        let mut slot = shared.pool.lock();
        match &*slot {
            Some(pool) => Ok(pool.clone()),
            None => Ok(slot.insert(self.pool_settings()?.build_on(self)?).clone()),
        }
    }

    /// Compiles `ptx` for this GPU and loads it.
    ///
    /// ```no_run
    /// # let ptx = "";
    /// let gpu = accel_device::System::new().device("cuda:0")?;
    /// let pool = gpu.pool()?;
    /// let mut squares = pool.alloc(4 * 256)?;
    ///
    /// let kernel = gpu.load_ptx(ptx)?.kernel("squares")?;
    /// let launch = kernel.launch([1, 1, 1], [256, 1, 1]).writes(&mut squares).value(256u32);
    /// // SAFETY: the kernel takes a pointer and a count, and writes that many `u32`s.
    /// unsafe { launch.run(&pool.default_stream()) }?;
    /// # Ok::<(), accel_device::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Ptx`], with the compiler's log, or if this is not a GPU.
    pub fn load_ptx(&self, ptx: &str) -> Result<Module> {
        Module::load(self.gpu()?, ptx)
    }

    /// Whether kernels on this GPU can use the memory of `peer`, after [`Pool::grant_access`].
    /// Asking creates no context.
    ///
    /// # Errors
    ///
    /// Unless both are GPUs, or if the driver fails.
    #[doc(alias = "cuDeviceCanAccessPeer")]
    pub fn can_access_peer(&self, peer: &Self) -> Result<bool> {
        self.gpu()?.can_access(peer.gpu()?)
    }

    fn gpu(&self) -> Result<&cuda::Gpu> {
        match self.backend() {
            Backend::Cuda(gpu) => Ok(gpu),
            _ => Err(Error::Unsupported(format!("{} is not a CUDA GPU", self.id()))),
        }
    }

    /// The most that a pool can take. Past a cgroup's limit, the kernel kills the process.
    fn capacity(&self) -> Option<u64> {
        let is_host = matches!(self.backend(), Backend::Host);
        let allowed = is_host.then(|| host::memory_limit(self.machine())).flatten();
        // Version 1 spells "no limit" as a huge number, which only a known total can correct.
        self.memory_bytes().map(|total| allowed.map_or(total, |allowed| allowed.min(total)))
    }

    fn pool_settings(&self) -> Result<PoolBuilder> {
        let mut builder = Pool::builder();
        if let Some(limit) = self.variable(LIMIT, |text| parse_limit(text, self.capacity()))? {
            builder = builder.limit(limit);
        }
        let preallocate = self.variable(PREALLOCATE, parse_switch)?.unwrap_or(false);
        let virtual_memory = self.variable(VIRTUAL_MEMORY, parse_switch)?.unwrap_or(true);
        Ok(builder.preallocate(preallocate && self.gpu().is_ok()).virtual_memory(virtual_memory))
    }

    fn variable<T>(
        &self,
        variable: &'static str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let Some(value) = self.environment().get(variable) else { return Ok(None) };
        match parse(value.trim()) {
            Ok(parsed) => Ok(Some(parsed)),
            Err(reason) => Err(Error::InvalidVariable { variable, value, reason }),
        }
    }
}

impl PoolBuilder {
    /// Builds a pool over the memory of a GPU or of the host. It reads no variable.
    ///
    /// # Errors
    ///
    /// For a TPU, whose memory only libtpu can allocate; if the driver fails; and as
    /// [`PoolBuilder::build`].
    pub fn build_on(self, device: &Device) -> Result<Pool> {
        let capacity = device.capacity();
        match device.backend() {
            Backend::Cuda(gpu) => cuda::device_pool(self, device, gpu),
            Backend::Host => {
                self.assemble(PoolParts::new(HostMemory { capacity }, Arc::new(HostQueue)))
            }
            Backend::Tpu(_) => Err(Error::Unsupported(format!(
                "{}: the kernel offers no way to allocate a TPU's memory; get a buffer from libtpu \
                 through PJRT, and manage it with `Bfc` or a `Source`",
                device.id()
            ))),
        }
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
        match device.backend() {
            Backend::Cuda(gpu) => cuda::pinned_pool(self, device, gpu),
            _ => self.build_on(device),
        }
    }
}

impl Pool {
    /// Lets kernels on the GPU `peer` use this pool's memory, both what it has and what it gets
    /// later. Copies between GPUs need no grant, but are faster with one.
    ///
    /// # Errors
    ///
    /// Unless both are GPUs with a direct path between them.
    #[doc(alias = "cuCtxEnablePeerAccess")]
    pub fn grant_access(&self, peer: &Device) -> Result<()> {
        let peer = peer.gpu()?;
        self.with_source(|source| cuda::grant_access(source, peer))
    }
}

fn parse_limit(text: &str, memory: Option<u64>) -> Result<u64, String> {
    // Less than any GPU's page, and more likely a share or a size that lacks its unit.
    const SMALLEST: ByteSize = ByteSize(2 << 20);

    let limit = match text.strip_suffix('%') {
        Some(percent) => {
            let percent = percent
                .trim()
                .parse()
                .ok()
                .filter(|&percent: &f64| percent > 0. && percent <= 100.);
            let percent = percent.ok_or("a share is above 0% and at most 100%")?;
            let memory = memory.ok_or("the device's memory is unknown, so give a size")?;
            (memory as f64 * percent / 100.) as u64
        }
        None => {
            text.parse::<ByteSize>().map_err(|error| format!("{error}, or a share such as 75%"))?.0
        }
    };
    if limit < SMALLEST.0 {
        return Err(format!("{} is less than the smallest limit, {SMALLEST}", ByteSize(limit)));
    }
    Ok(limit)
}
