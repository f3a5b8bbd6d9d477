//! A simulator with a current context, and short spellings of the driver's calls.

use std::ffi::{OsStr, c_void};
use std::{env, ptr};

use accel_device::sim::{Sim, SimBuilder};
use accel_device_sys::cuda::*;
use fixtures::command::{succeed, this_test};

pub const PAGE: usize = 2 << 20;

const CHILD: &str = "SIM_TEST_CHILD";

/// Calls the driver and gives its status as a number.
macro_rules! status {
    ($rig:expr, $function:ident($($argument:expr),*)) => {{
        // SAFETY: the simulator checks handles and device addresses, and the tests pass only host
        // pointers that outlive the work on them.
        let result = unsafe { $rig.cuda.$function($($argument),*) };
        result.map_or_else(|why| why.status().expect("the symbol exists").0, |()| 0)
    }};
}

/// Makes a call that must succeed.
macro_rules! ok {
    ($rig:expr, $($call:tt)*) => {
        assert_eq!(status!($rig, $($call)*), 0, "{:?}", $rig.sim.violations())
    };
}

/// Makes a call that must succeed, and gives what it wrote through its first parameter.
macro_rules! get {
    ($rig:expr, $function:ident($($argument:expr),*)) => {{
        let mut output = Default::default();
        ok!($rig, $function(&mut output $(, $argument)*));
        output
    }};
}

pub struct Rig {
    pub sim: Sim,
    pub cuda: &'static Library,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Sim::builder())
    }

    pub fn with(builder: SimBuilder) -> Self {
        let rig = Self::uninitialized(builder);
        ok!(rig, cuInit(0));
        rig.enter(0);
        rig
    }

    pub fn uninitialized(builder: SimBuilder) -> Self {
        let sim = builder.build().unwrap();
        // SAFETY: the simulator is compiled against the header that the bindings come from.
        let cuda = unsafe { Library::open(sim.library_path()) }.unwrap();
        Self { sim, cuda }
    }

    pub fn enter(&self, gpu: i32) -> CUcontext {
        let context = get!(self, cuDevicePrimaryCtxRetain(gpu));
        ok!(self, cuCtxSetCurrent(context));
        context
    }

    pub fn alloc(&self, bytes: usize) -> u64 {
        get!(self, cuMemAlloc_v2(bytes))
    }

    pub fn pinned(&self, bytes: usize) -> *mut c_void {
        get!(self, cuMemHostAlloc(bytes, 0))
    }

    pub fn reserve(&self, bytes: usize) -> u64 {
        get!(self, cuMemAddressReserve(bytes, 0, 0, 0))
    }

    pub fn create(&self, bytes: usize) -> u64 {
        get!(self, cuMemCreate(bytes, &on_gpu(0), 0))
    }

    pub fn grant(&self, address: u64, bytes: usize, gpu: i32, flags: CUmemAccess_flags) {
        let grant = CUmemAccessDesc { location: on_gpu(gpu).location, flags };
        ok!(self, cuMemSetAccess(address, bytes, &grant, 1));
    }

    pub fn map(&self, address: u64, bytes: usize, handle: u64) {
        ok!(self, cuMemMap(address, bytes, 0, handle, 0));
        self.grant(address, bytes, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    }

    /// New pages of GPU 0, each its own mapping.
    pub fn mapped(&self, pages: usize) -> u64 {
        let base = self.reserve(pages * PAGE);
        for page in 0..pages {
            let handle = self.create(PAGE);
            self.map(base + (page * PAGE) as u64, PAGE, handle);
            ok!(self, cuMemRelease(handle));
        }
        base
    }

    pub fn stream(&self) -> CUstream {
        get!(self, cuStreamCreate(CU_STREAM_NON_BLOCKING))
    }

    pub fn blocking_stream(&self) -> CUstream {
        get!(self, cuStreamCreate(CU_STREAM_DEFAULT))
    }

    pub fn record(&self, stream: CUstream) -> CUevent {
        let event = get!(self, cuEventCreate(CU_EVENT_DISABLE_TIMING));
        ok!(self, cuEventRecord(event, stream));
        event
    }

    /// Orders the later work of `then` after the earlier work of `first`.
    pub fn fence(&self, first: CUstream, then: CUstream) {
        let event = self.record(first);
        ok!(self, cuStreamWaitEvent(then, event, 0));
        ok!(self, cuEventDestroy_v2(event));
    }

    pub fn fill(&self, address: u64, value: u8, bytes: usize, stream: CUstream) {
        ok!(self, cuMemsetD8Async(address, value, bytes, stream));
    }

    pub fn write(&self, address: u64, bytes: &[u8], stream: CUstream) {
        ok!(self, cuMemcpyHtoDAsync_v2(address, bytes.as_ptr().cast(), bytes.len(), stream));
    }

    pub fn read(&self, address: u64, len: usize, stream: CUstream) -> Vec<u8> {
        let mut bytes = vec![0; len];
        ok!(self, cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), address, len, stream));
        bytes
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert_eq!(self.sim.violations(), [""; 0]);
    }

    /// Checks that there is one violation for each phrase, in order.
    #[track_caller]
    pub fn assert_violations(&self, phrases: &[&str]) {
        let found = self.sim.violations();
        let matches = found.iter().zip(phrases).all(|(line, phrase)| line.contains(phrase));
        assert!(matches && found.len() == phrases.len(), "expected {phrases:?} in {found:#?}");
    }
}

pub const NULL_STREAM: CUstream = ptr::null_mut();

pub fn on_gpu(id: i32) -> CUmemAllocationProp {
    CUmemAllocationProp {
        type_: CU_MEM_ALLOCATION_TYPE_PINNED,
        location: CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id },
        ..Default::default()
    }
}

/// Whether this is the process that [`in_new_process`] started.
pub fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

/// Runs the calling test again in a new process, and gives what it prints there after "=> ".
pub fn in_new_process(variables: &[(&str, &OsStr)]) -> String {
    let mut child = this_test();
    child.arg("--nocapture");
    child.env(CHILD, "1").env_remove("CUDA_VISIBLE_DEVICES").envs(variables.iter().copied());
    let stdout = succeed(&mut child);
    let (_, answer) = stdout.split_once("=> ").expect("the child gives an answer");
    answer.lines().next().unwrap().to_owned()
}
