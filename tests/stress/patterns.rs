//! Kernels that write and check every word of a block, with no wait on the host.

use accel_device::{Allocation, Device, Kernel, Pool, Stream};

const GRID: [u32; 3] = [512, 1, 1];
const THREADS: [u32; 3] = [256, 1, 1];

pub struct Patterns {
    stamp: Kernel,
    inspect: Kernel,
}

pub struct Stamped {
    pub block: Allocation,
    pub seed: u32,
}

impl Patterns {
    pub fn load(gpu: &Device) -> Self {
        let module = gpu.load_ptx(include_str!("patterns.ptx")).unwrap();
        Self { stamp: module.kernel("stamp").unwrap(), inspect: module.kernel("inspect").unwrap() }
    }

    pub fn lane(&self, pool: &Pool) -> Lane<'_> {
        let stream = pool.create_stream().unwrap();
        let mut tally = pool.alloc_on(&stream, 8).unwrap();
        stream.fill(&mut tally, 0u8).unwrap();
        Lane { patterns: self, stream, tally }
    }
}

/// A stream, and a device counter of the wrong words that its kernels have found.
pub struct Lane<'a> {
    patterns: &'a Patterns,
    pub stream: Stream,
    tally: Allocation,
}

impl Lane<'_> {
    pub fn stamp(&self, mut block: Allocation, seed: u32) -> Stamped {
        let words = block.len() / 4;
        let launch = self.patterns.stamp.launch(GRID, THREADS).writes(&mut block);
        // SAFETY: the arguments match `stamp`, which writes that many words.
        unsafe { launch.value(words).value(seed).run(&self.stream) }.unwrap();
        Stamped { block, seed }
    }

    pub fn inspect(&mut self, Stamped { block, seed }: &Stamped) {
        let launch = self.patterns.inspect.launch(GRID, THREADS).reads(block);
        let launch = launch.value(block.len() / 4).value(*seed).writes(&mut self.tally);
        // SAFETY: the arguments match `inspect`, which reads that many words and writes one `u64`.
        unsafe { launch.run(&self.stream) }.unwrap();
    }

    pub fn wrong_words(&self) -> u64 {
        let mut count = [0];
        self.stream.download(&self.tally, &mut count).unwrap();
        count[0]
    }
}

#[cfg(target_os = "linux")]
pub fn register_stand_ins(sim: &accel_device::sim::Sim) {
    let pattern = |launch: &accel_device::sim::Launch| {
        let (words, seed) = (launch.param::<u64>(1) as u32, launch.param::<u32>(2));
        (0..words).map(move |index| index.wrapping_mul(2654435761).wrapping_add(seed))
    };
    sim.kernel("stamp", &[8, 8, 4], move |launch| {
        launch.write(launch.param(0), &pattern(launch).collect::<Vec<_>>())
    });
    sim.kernel("inspect", &[8, 8, 4, 8], move |launch| {
        let (expected, tally) = (pattern(launch), launch.param(3));
        let found = launch.read::<u32>(launch.param(0), expected.len())?;
        let wrong = expected.zip(found).filter(|(expected, found)| expected != found).count();
        let before = launch.read::<u64>(tally, 1)?[0];
        launch.write(tally, &[before + wrong as u64])
    });
}
