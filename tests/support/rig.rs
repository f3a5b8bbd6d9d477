//! A device under test: the host, a simulated GPU or a real one.

#[cfg(target_os = "linux")]
use accel_device::sim::{Machine, Sim};
use accel_device::{Device, Pool, PoolBuilder, System};
use accel_device_sys::cuda::Library;

use super::kernels::Kernels;

#[derive(Clone)]
pub struct Rig {
    pub device: Device,
    pub maps_pages: bool,
    /// What its pools ask for, which a machine may not be able to give.
    virtual_memory: bool,
    library: std::ffi::OsString,
}

impl Rig {
    pub fn host() -> Self {
        Self {
            device: System::new().device("host").unwrap(),
            maps_pages: cfg!(unix),
            virtual_memory: true,
            library: "".into(),
        }
    }

    /// Panics on a machine with no GPU, so that a run that was meant for one cannot pass.
    pub fn gpu(maps_pages: bool) -> Self {
        let device = System::new().device("cuda:0").unwrap_or_else(|why| panic!("no GPU: {why}"));
        let library = std::env::var_os("ACCEL_CUDA_LIBRARY").unwrap_or("libcuda.so.1".into());
        Self { device, maps_pages, virtual_memory: maps_pages, library }
    }

    #[cfg(target_os = "linux")]
    pub fn on(sim: &Sim, maps_pages: bool) -> Self {
        super::kernels::register_stand_ins(sim);
        Self {
            device: sim.system().device("cuda:0").unwrap(),
            maps_pages,
            virtual_memory: maps_pages,
            library: sim.library_path().into(),
        }
    }

    pub fn expecting_regions(&self) -> Self {
        Self { maps_pages: false, ..self.clone() }
    }

    pub fn builder(&self) -> PoolBuilder {
        Pool::builder().virtual_memory(self.virtual_memory)
    }

    pub fn pool(&self, limit: u64) -> Pool {
        self.builder().limit(limit).build_on(&self.device).unwrap()
    }

    pub fn pinned(&self, limit: u64) -> Pool {
        Pool::builder().limit(limit).build_pinned(&self.device).unwrap()
    }

    pub fn kernels(&self) -> Option<Kernels> {
        self.device.cuda().map(|_| Kernels::load(&self.device))
    }

    pub fn driver(&self) -> &'static Library {
        // SAFETY: this names the driver that the device was found through.
        unsafe { Library::open(&self.library) }.unwrap()
    }
}

/// Runs `test` on a simulated GPU, which must then have seen no misuse and have nothing left.
#[cfg(target_os = "linux")]
pub fn simulated(maps_pages: bool, test: impl FnOnce(&Rig, &Sim)) {
    simulated_as(Machine::H100, maps_pages, test);
}

#[cfg(target_os = "linux")]
pub fn simulated_as(machine: Machine, maps_pages: bool, test: impl FnOnce(&Rig, &Sim)) {
    let sim = Sim::builder().pose_as(machine).gpus(2).build().unwrap();
    test(&Rig::on(&sim, maps_pages), &sim);
    assert_eq!(sim.violations(), [""; 0]);
    assert_eq!(sim.leaks(), [""; 0]);
    assert_eq!([sim.context_retains(0), sim.context_retains(1)], [0, 0]);
}
