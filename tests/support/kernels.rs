//! Two small kernels, behind safe calls.

use std::time::Duration;

use accel_device::{Allocation, Device, Kernel, Result, Stream};

pub const PTX: &str = include_str!("kernels.ptx");

#[derive(Clone)]
pub struct Kernels {
    stall: Kernel,
    pub add: Kernel,
}

impl Kernels {
    pub fn load(gpu: &Device) -> Self {
        let module = gpu.load_ptx(PTX).unwrap();
        Self { stall: module.kernel("stall").unwrap(), add: module.kernel("add").unwrap() }
    }

    /// Delays the work after it, so that on a real GPU a missing fence shows.
    pub fn stall(&self, stream: &Stream, time: Duration) -> Result<()> {
        // SAFETY: the kernel takes one `u64` and touches no memory.
        unsafe { self.stall.launch([1; 3], [1; 3]).value(time.as_nanos() as u64).run(stream) }
    }

    pub fn add(
        &self,
        stream: &Stream,
        from: &Allocation,
        to: &mut Allocation,
        addend: u32,
    ) -> Result<()> {
        let bytes = from.len().min(to.len()) / 4 * 4;
        let launch = self.add.launch([64, 1, 1], [256, 1, 1]).reads(from).writes(to);
        // SAFETY: the arguments match `add`, which touches the first `bytes` of each block.
        unsafe { launch.value(bytes).value(addend).run(stream) }
    }
}

#[cfg(target_os = "linux")]
pub fn register_stand_ins(sim: &accel_device::sim::Sim) {
    sim.kernel("stall", &[8], |_| Ok(()));
    sim.kernel("add", &[8, 8, 8, 4], |launch| {
        let (from, to, bytes) = (launch.param(0), launch.param(1), launch.param::<u64>(2));
        let addend: u32 = launch.param(3);
        let mut words = launch.read::<u32>(from, bytes as usize / 4)?;
        words.iter_mut().for_each(|word| *word = word.wrapping_add(addend));
        launch.write(to, &words)
    });
}
