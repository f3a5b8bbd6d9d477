//! The machines that a [`Sim`](super::Sim) can pose as.

const GIB: u64 = 1 << 30;

/// A kind of machine, for [`SimBuilder::pose_as`](super::SimBuilder::pose_as).
///
/// Each imitates the behaviour that is known to break allocators on that machine. The [module's
/// page](super#machines) has the details.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Machine {
    /// An H100 in a cluster. Its pages support GPUDirect RDMA and export to other processes.
    #[default]
    H100,
    /// Two RTX 4090s, which have neither peer access nor GPUDirect RDMA.
    GeForce,
    /// A DGX Spark. Its memory is the host's, and taking the last of it hangs the machine.
    Gb10,
    /// A Grace Hopper. Its memory is a NUMA node, and much of that holds the page cache.
    Gh200,
    /// An RTX 5090 under WSL 2, where a full GPU is reported only by `cuMemSetAccess`.
    Wsl,
    /// A Jetson AGX Orin. Its memory is the host's, and its addresses are scarce.
    Jetson,
    /// An A100 on Google Kubernetes Engine, where the driver's folder is off the loader's path.
    Gke,
}

/// The bits of `Quirk` in `driver/sim.h`.
pub(super) mod quirk {
    /// The GPU's attributes deny GPUDirect RDMA.
    pub const NO_RDMA: u64 = 1 << 0;
    /// The attributes offer GPUDirect RDMA, but `cuMemSetAccess` fails on such a page.
    pub const BROKEN_RDMA: u64 = 1 << 1;
    pub const NO_PEER_ACCESS: u64 = 1 << 2;
    pub const INTEGRATED: u64 = 1 << 3;
    pub const NUMA_NODE: u64 = 1 << 4;
    /// `cuMemCreate` succeeds on a full GPU.
    pub const OVERCOMMITS: u64 = 1 << 5;
    pub const FEW_ADDRESSES: u64 = 1 << 6;
    /// The PTX compiler is a library that the loader must find.
    pub const SEPARATE_COMPILER: u64 = 1 << 7;
}

pub(super) struct Spec {
    pub(super) name: &'static str,
    pub(super) gpus: usize,
    pub(super) memory: u64,
    pub(super) capability: (u64, u64),
    pub(super) multiprocessors: u64,
    pub(super) quirks: u64,
}

impl Machine {
    /// Every machine, so that a test can run on each. Later versions may add to it.
    pub const ALL: &[Self] =
        &[Self::H100, Self::GeForce, Self::Gb10, Self::Gh200, Self::Wsl, Self::Jetson, Self::Gke];

    pub(super) fn spec(self) -> Spec {
        use quirk::*;

        let (name, gpus, gib, capability, multiprocessors) = match self {
            Self::H100 => ("Simulated GPU", 1, 80, (9, 0), 132),
            Self::GeForce => ("Simulated GeForce RTX 4090", 2, 24, (8, 9), 128),
            Self::Gb10 => ("Simulated GB10", 1, 119, (12, 1), 48),
            Self::Gh200 => ("Simulated GH200 480GB", 1, 96, (9, 0), 132),
            Self::Wsl => ("Simulated GeForce RTX 5090", 1, 32, (12, 0), 170),
            Self::Jetson => ("Simulated Orin", 1, 61, (8, 7), 16),
            Self::Gke => ("Simulated A100-SXM4-80GB", 1, 80, (8, 0), 108),
        };
        let quirks = match self {
            Self::H100 => 0,
            Self::GeForce => NO_RDMA | NO_PEER_ACCESS,
            Self::Gb10 => NO_RDMA | INTEGRATED,
            Self::Gh200 => NUMA_NODE,
            Self::Wsl => BROKEN_RDMA | OVERCOMMITS,
            Self::Jetson => NO_RDMA | INTEGRATED | FEW_ADDRESSES,
            Self::Gke => SEPARATE_COMPILER,
        };
        Spec { name, gpus, memory: gib * GIB, capability, multiprocessors, quirks }
    }
}
