//! Asynchronous copies between pinned and device memory: `Stream::copy` against the bare call.

use std::ffi::c_void;
use std::ptr;

use accel_device::{Allocation, ByteSize, Pool, Stream};
use accel_device_sys::cuda::CUdeviceptr;
use anyhow::{Result, ensure};
use harness::report::{Align, print_markdown};
use harness::timing::{interleave, time};

use crate::budget::Budget;
use crate::gpu::{Gpu, MIB};

/// Each size, and how many copies are queued before one wait.
const BATCHES: [(u64, u32); 4] = [(4 << 10, 500), (64 << 10, 500), (4 * MIB, 32), (256 * MIB, 2)];
const ROUNDS: usize = 9;

#[derive(Clone, Copy)]
enum Direction {
    ToDevice,
    ToHost,
}

trait Route {
    fn copy(&mut self, direction: Direction) -> Result<()>;
    fn wait(&self) -> Result<()>;
}

pub fn compare(gpu: &Gpu, budget: Budget) -> Result<()> {
    let header = ["Copy", "Stream::copy us", "Driver us", "GB/s", "Driver GB/s", "Share of rate"];
    let mut lines = vec![header.map(String::from).into()];
    let (batches, rounds) =
        if gpu.is_simulated() { (&BATCHES[..1], 1) } else { (&BATCHES[..], ROUNDS) };
    let outcome = batches.iter().try_for_each(|&(bytes, count)| {
        ensure!(!budget.left().is_zero(), "no time was left for copies of {}", ByteSize(bytes));
        let (mut ours, mut bare) = (Ours::new(gpu, bytes)?, Bare::new(gpu, bytes)?);
        for (direction, name) in [(Direction::ToDevice, "device"), (Direction::ToHost, "host")] {
            let samples =
                interleave::<&mut dyn Route>(&mut [&mut ours, &mut bare], rounds, |it| {
                    time(|| {
                        (0..count).try_for_each(|_| it.copy(direction)).and_then(|()| it.wait())
                    })
                })?;
            let [ours, bare] = [0, 1].map(|index| samples[index].median() / f64::from(count));
            let rate = |seconds| bytes as f64 / seconds / 1e9;
            let figures = [ours * 1e6, bare * 1e6, rate(ours), rate(bare), bare / ours];
            let label = format!("{} to the {name}", ByteSize(bytes));
            lines.push([label].into_iter().chain(figures.map(|it| gpu.timing(it, 2))).collect());
        }
        ours.check()
    });
    print_markdown("Pinned asynchronous copies", &lines, Align::Right);
    outcome
}

struct Ours {
    stream: Stream,
    host: Allocation,
    device: Allocation,
}

impl Ours {
    fn new(gpu: &Gpu, bytes: u64) -> Result<Self> {
        let pool = Pool::builder().build_on(&gpu.device)?;
        let stream = pool.create_stream()?;
        let mut host = Pool::builder().build_pinned(&gpu.device)?.alloc(bytes)?;
        host.host_slice_mut::<u32>()?.iter_mut().zip(0..).for_each(|(word, at)| *word = at);
        Ok(Self { device: pool.alloc_on(&stream, bytes)?, host, stream })
    }

    /// Checks that the bytes arrived. The rates mean nothing otherwise.
    fn check(&mut self) -> Result<()> {
        self.host.host_slice_mut::<u32>()?.fill(0);
        self.copy(Direction::ToHost)?;
        let mut words = self.host.host_slice::<u32>()?.iter().zip(0..);
        ensure!(words.all(|(&word, at)| word == at), "the copies lost data");
        Ok(())
    }
}

impl Route for Ours {
    fn copy(&mut self, direction: Direction) -> Result<()> {
        Ok(match direction {
            Direction::ToDevice => self.stream.copy(&self.host, &mut self.device),
            Direction::ToHost => self.stream.copy(&self.device, &mut self.host),
        }?)
    }

    fn wait(&self) -> Result<()> {
        Ok(self.stream.synchronize()?)
    }
}

/// Copies by direct driver calls, between buffers that come from the driver and not from a pool.
struct Bare<'a> {
    gpu: &'a Gpu,
    host: *mut c_void,
    device: CUdeviceptr,
    bytes: usize,
}

impl<'a> Bare<'a> {
    fn new(gpu: &'a Gpu, bytes: u64) -> Result<Self> {
        let mut this = Self { gpu, host: ptr::null_mut(), device: 0, bytes: bytes as usize };
        // SAFETY: the context is current, and the write fills the buffer that was just allocated.
        unsafe {
            gpu.cuda.cuMemAlloc_v2(&mut this.device, this.bytes)?;
            gpu.cuda.cuMemHostAlloc(&mut this.host, this.bytes, 0)?;
            this.host.write_bytes(1, this.bytes);
        }
        Ok(this)
    }
}

impl Route for Bare<'_> {
    fn copy(&mut self, direction: Direction) -> Result<()> {
        let Self { gpu: &Gpu { cuda, stream, .. }, host, device, bytes } = *self;
        // SAFETY: both buffers hold `bytes`, and only this stream touches them until they are freed.
        Ok(unsafe {
            match direction {
                Direction::ToDevice => cuda.cuMemcpyHtoDAsync_v2(device, host, bytes, stream),
                Direction::ToHost => cuda.cuMemcpyDtoHAsync_v2(host, device, bytes, stream),
            }
        }?)
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the stream is live.
        Ok(unsafe { self.gpu.cuda.cuStreamSynchronize(self.gpu.stream) }?)
    }
}

impl Drop for Bare<'_> {
    fn drop(&mut self) {
        _ = self.wait();
        // SAFETY: each is null or ours, and the copies are done.
        unsafe {
            _ = self.gpu.cuda.cuMemFree_v2(self.device);
            _ = self.gpu.cuda.cuMemFreeHost(self.host);
        }
    }
}
