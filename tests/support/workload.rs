//! Seeded random work on several streams, which knows what every block must hold.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use accel_device::{Allocation, Error, Pool, Result, Stream};
use accel_device_sys::cuda::Library;
use fastrand::Rng;

use super::graph::Graph;
use super::kernels::Kernels;
use super::samples;

pub struct Workload {
    pub pool: Pool,
    /// Where a third of the blocks come from, if given.
    pub pinned: Option<Pool>,
    pub kernels: Option<Kernels>,
    /// If given, threads also capture graphs through it, and use their per-thread streams.
    pub driver: Option<&'static Library>,
    pub graphs_launched: AtomicU32,
    pub largest_block: u64,
    /// Threads take blocks from here and put them back, so blocks change hands.
    pub blocks: Mutex<Vec<Stamped>>,
}

pub struct Stamped {
    block: Allocation,
    pinned: bool,
    /// What each word holds. Unknown until it is written, and after a failed write.
    word: Option<u32>,
}

impl Workload {
    pub fn new(pool: &Pool, largest_block: u64) -> Self {
        Self {
            pool: pool.clone(),
            pinned: None,
            kernels: None,
            driver: None,
            graphs_launched: AtomicU32::new(0),
            largest_block,
            blocks: Mutex::default(),
        }
    }

    /// Returns the errors that it met and went on from, other than running out of memory and
    /// giving way to a capture.
    pub fn run(&self, seed: u64, steps: usize) -> Vec<Error> {
        let mut rng = Rng::with_seed(seed);
        let mut streams = vec![self.pool.default_stream()];
        streams.extend(self.driver.map(|_| Stream::per_thread(&self.pool).unwrap()));
        let errors = (0..steps).filter_map(|_| self.step(&mut rng, &mut streams).err());
        let is_expected = |error: &Error| match error {
            Error::Capturing => self.driver.is_some(),
            _ => matches!(error, Error::OutOfMemory(_)),
        };
        errors.filter(|error| !is_expected(error)).collect()
    }

    pub fn run_on_threads(&self, threads: u64, seed: u64, steps: usize) -> Vec<Error> {
        std::thread::scope(|scope| {
            let spawn = |thread| scope.spawn(move || self.run(seed * threads + thread, steps));
            let threads: Vec<_> = (0..threads).map(spawn).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        })
    }

    /// Checks and frees what is left.
    pub fn finish(self) {
        for stamped in self.blocks.into_inner().unwrap() {
            stamped.check(&self.pool.default_stream()).unwrap();
        }
    }

    fn step(&self, rng: &mut Rng, streams: &mut Vec<Stream>) -> Result<()> {
        if let Some(driver) = self.driver
            && rng.u32(..40) == 0
        {
            // The first is the legacy stream, which cannot capture.
            let stream = &streams[rng.usize(1..streams.len())];
            return self.derive_in_graph(rng, driver, stream);
        }
        let stream = &streams[rng.usize(..streams.len())];
        match rng.u32(..100) {
            0..35 => {
                let mut new = self.allocate(rng, stream)?;
                let result = new.fill(stream, rng.u32(..));
                self.put(new);
                return result;
            }
            35..65 => drop(self.take(rng)),
            65..92 => {
                let Some(mut old) = self.take(rng) else { return Ok(()) };
                let result = match rng.u32(..9) {
                    0..3 => old.fill(stream, rng.u32(..)),
                    3 => old.block.used_on(stream),
                    4..8 => self.derive(rng, stream, &old).map(|new| self.put(new)),
                    _ => old.check(stream),
                };
                // Dropping a block under the work just queued is the case that needs fences.
                if rng.bool() {
                    self.put(old);
                }
                return result;
            }
            92..95 => {
                let delay = Duration::from_micros(rng.u64(..2000));
                return self
                    .kernels
                    .as_ref()
                    .map_or(Ok(()), |kernels| kernels.stall(stream, delay));
            }
            95..99 => {
                if streams.len() > 3 {
                    streams.swap_remove(rng.usize(1..streams.len()));
                }
                streams.push(self.pool.create_stream()?);
            }
            _ => _ = self.pinned.as_ref().filter(|_| rng.bool()).unwrap_or(&self.pool).trim()?,
        }
        Ok(())
    }

    fn allocate(&self, rng: &mut Rng, stream: &Stream) -> Result<Stamped> {
        let most = (self.largest_block / 4) >> rng.choice([0, 0, 3, 8]).unwrap();
        let bytes = 4 * rng.u64(1..=most.max(1));
        self.allocate_exactly(rng, stream, bytes)
    }

    fn allocate_exactly(&self, rng: &mut Rng, stream: &Stream, bytes: u64) -> Result<Stamped> {
        let pinned = self.pinned.as_ref().filter(|_| rng.u32(..3) == 0);
        let block = match pinned {
            Some(pinned) => pinned.alloc(bytes),
            None if rng.u32(..8) == 0 => {
                self.pool.request(bytes).on(stream).align(1 << rng.u32(..=21)).alloc()
            }
            None => self.pool.alloc_on(stream, bytes),
        };
        Ok(Stamped { block: block?, pinned: pinned.is_some(), word: None })
    }

    /// A new block, written from `old` on `stream`.
    fn derive(&self, rng: &mut Rng, stream: &Stream, old: &Stamped) -> Result<Stamped> {
        let home = if rng.bool() { stream } else { &self.pool.default_stream() };
        let mut new = self.allocate_exactly(rng, home, old.block.len())?;
        let addend = match &self.kernels {
            Some(kernels) if rng.bool() => {
                kernels.add(stream, &old.block, &mut new.block, 7).map(|()| 7)
            }
            _ => stream.copy(&old.block, &mut new.block).map(|()| 0),
        }?;
        new.word = old.word.map(|word| word.wrapping_add(addend));
        Ok(new)
    }

    /// A new block, written from an old one through scratch memory by a graph.
    fn derive_in_graph(
        &self,
        rng: &mut Rng,
        driver: &'static Library,
        stream: &Stream,
    ) -> Result<()> {
        let Some(old) = self.take(rng) else { return Ok(()) };
        // It waits for the device, so the graph runs after all earlier work on `old`.
        let _scope = self.pool.begin_capture(stream)?;
        let record = || {
            let mut scratch = self.pool.alloc_on(stream, old.block.len())?;
            stream.copy(&old.block, &mut scratch)?;
            // Other threads get their turn while the stream is capturing.
            std::thread::sleep(Duration::from_micros(200));
            let mut new = self.pool.alloc_on(stream, old.block.len())?;
            stream.copy(&scratch, &mut new).map(|()| new)
        };
        let mut recorded = None;
        let graph = Graph::capture(driver, stream, || recorded = Some(record()));
        let block = recorded.unwrap()?;

        // SAFETY: the scope keeps the scratch memory, and the other two blocks outlast the wait.
        unsafe { graph.launch(stream) };
        stream.synchronize().unwrap();
        self.graphs_launched.fetch_add(1, Ordering::Relaxed);
        self.put(Stamped { block, pinned: false, word: old.word });
        Ok(())
    }

    fn take(&self, rng: &mut Rng) -> Option<Stamped> {
        let mut blocks = self.blocks.lock().unwrap();
        let index = rng.choice(0..blocks.len())?;
        Some(blocks.swap_remove(index))
    }

    fn put(&self, stamped: Stamped) {
        self.blocks.lock().unwrap().push(stamped);
    }
}

impl Stamped {
    fn fill(&mut self, stream: &Stream, word: u32) -> Result<()> {
        self.word = None;
        match self.pinned {
            true => self.block.host_slice_mut()?.fill(word),
            false => stream.fill(&mut self.block, word)?,
        }
        self.word = Some(word);
        Ok(())
    }

    fn check(&self, stream: &Stream) -> Result<()> {
        let Some(word) = self.word else { return Ok(()) };
        if self.pinned {
            assert!(
                self.block.host_slice::<u32>()?.iter().all(|&found| found == word),
                "lost data"
            );
        }
        assert_eq!(samples(stream, &self.block)?, [word; 3], "lost data in {:?}", self.block);
        Ok(())
    }
}
