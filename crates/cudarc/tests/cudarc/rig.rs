//! A pool, cudarc's context on the same GPU, and two kernels.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use accel_device::sim::Sim;
use accel_device::{Device, Pool, System};
use accel_device_cudarc::{Allocator, Buffer};
use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};
use fixtures::kernels;

/// The number of `u32`s in a test's buffers.
pub const LEN: usize = 1 << 16;
pub const BYTES: u64 = 4 * LEN as u64;
pub const GRID: LaunchConfig =
    LaunchConfig { grid_dim: (8, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 0 };

pub struct Rig {
    pub pool: Pool,
    pub pinned: Pool,
    pub context: Arc<CudaContext>,
    pub add: CudaFunction,
    stall: CudaFunction,
}

impl Rig {
    fn new(gpu: &Device) -> Self {
        let pool = Pool::builder().limit(64 << 20).build_on(gpu).unwrap();
        let pinned = Pool::builder().limit(2 << 20).build_pinned(gpu).unwrap();
        let context = CudaContext::new(0).unwrap();
        let module = context.load_module(kernels::PTX.into()).unwrap();
        let [add, stall] = ["add", "stall"].map(|name| module.load_function(name).unwrap());
        Self { pool, pinned, context, add, stall }
    }

    pub fn allocator(&self, stream: &Arc<CudaStream>) -> Allocator {
        Allocator::new(&self.pool, stream).unwrap()
    }

    pub fn streams<const N: usize>(&self) -> [Arc<CudaStream>; N] {
        [(); N].map(|()| self.context.new_stream().unwrap())
    }

    /// Delays later work on the stream, so that a missing fence corrupts data on a real GPU.
    pub fn stall(&self, stream: &CudaStream) {
        let nanoseconds = 20_000_000u64;
        // SAFETY: the kernel takes one `u64` and touches no memory.
        unsafe { stream.launch_builder(&self.stall).arg(&nanoseconds).launch(GRID) }.unwrap();
    }

    pub fn add(&self, stream: &CudaStream, from: &Buffer<u32>, to: &mut Buffer<u32>, addend: u32) {
        assert_eq!([from.len(), to.len()], [LEN; 2]);
        let mut launch = stream.launch_builder(&self.add);
        // SAFETY: the arguments match `add`, and both buffers have that many bytes.
        unsafe { launch.arg(from).arg(to).arg(&BYTES).arg(&addend).launch(GRID) }.unwrap();
    }

    fn finish(self) {
        self.context.synchronize().unwrap();
        assert_eq!(self.pool.stats().in_use, 0);
    }
}

#[track_caller]
pub fn assert_all(stream: &Arc<CudaStream>, buffer: &Buffer<u32>, value: u32) {
    let values = stream.clone_dtoh(buffer).unwrap();
    stream.synchronize().unwrap();
    assert_eq!(values.iter().find(|&&each| each != value), None, "not all are {value}");
}

/// Panics on a machine with no GPU, so that a run that was meant for one cannot pass.
pub fn on_gpu(test: impl FnOnce(&Rig)) {
    let gpu = System::new().device("cuda:0").unwrap_or_else(|why| panic!("no GPU: {why}"));
    let rig = Rig::new(&gpu);
    test(&rig);
    rig.finish();
}

/// Runs `test` alone on the process's simulator.
pub fn with_simulator(test: impl FnOnce(&Sim)) {
    static SIM: LazyLock<Mutex<Sim>> = LazyLock::new(|| {
        let sim = Sim::builder().gpus(2).pose_as_libcuda().build().unwrap();
        kernels::register_stand_ins(&sim);
        sim.system().device("cuda:0").unwrap();
        // A static is never dropped, and the library is loaded by now.
        std::fs::remove_file(sim.library_path()).unwrap();
        Mutex::new(sim)
    });
    test(&SIM.lock().unwrap_or_else(PoisonError::into_inner));
}

/// Runs `test` on the simulator, and checks that it adds no violation or leak.
pub fn simulated(test: impl FnOnce(&Rig, &Sim)) {
    with_simulator(|sim| {
        let state = || (sim.violations(), sim.leaks(), sim.context_retains(0));
        let (before, rig) = (state(), Rig::new(&sim.system().device("cuda:0").unwrap()));
        test(&rig, sim);
        rig.finish();
        assert_eq!(state(), before);
    });
}
