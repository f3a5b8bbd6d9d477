//! A green context and its streams, through driver calls that the bindings leave out.

use std::ffi::{c_int, c_uint, c_void};
use std::{mem, ptr};

use accel_device_sys::cuda::{CU_STREAM_NON_BLOCKING, CUcontext, CUresult, CUstream, Library};

const CU_DEV_RESOURCE_TYPE_SM: c_uint = 1;
const CU_GREEN_CTX_DEFAULT_STREAM: c_uint = 1;

type Opaque = *mut c_void;
/// The 144 bytes of a `CUdevResource`.
type Resource = [u64; 18];

/// Calls a driver function, given the type of each argument. The call must succeed.
macro_rules! call {
    ($cuda:expr, $function:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($function);
        let address = $cuda.address_of(name).expect("the driver has green contexts");
        // SAFETY: the types are those of NVIDIA's header, and each pointer outlives the call.
        let status = unsafe {
            type Function = unsafe extern "C" fn($($type),*) -> CUresult;
            mem::transmute::<*const c_void, Function>(address)($($argument),*)
        };
        assert_eq!(status, CUresult::CUDA_SUCCESS, "{name}");
    }};
}

/// A green context with all of a GPU's multiprocessors. It retains the primary context.
pub struct Green {
    cuda: &'static Library,
    handle: Opaque,
}

impl Green {
    /// The driver must be initialised.
    pub fn new(cuda: &'static Library, gpu: c_int) -> Self {
        let mut resource = Resource::default();
        let (mut descriptor, mut handle) = (ptr::null_mut(), ptr::null_mut());
        call!(cuda, cuDeviceGetDevResource(
            gpu => c_int, &mut resource => *mut Resource, CU_DEV_RESOURCE_TYPE_SM => c_uint
        ));
        call!(cuda, cuDevResourceGenerateDesc(
            &mut descriptor => *mut Opaque, &mut resource => *mut Resource, 1 => c_uint
        ));
        call!(cuda, cuGreenCtxCreate(
            &mut handle => *mut Opaque, descriptor => Opaque, gpu => c_int,
            CU_GREEN_CTX_DEFAULT_STREAM => c_uint
        ));
        Self { cuda, handle }
    }

    /// What makes it current, and what `cuStreamGetCtx` gives for its streams.
    pub fn context(&self) -> CUcontext {
        let mut context = ptr::null_mut();
        call!(self.cuda, cuCtxFromGreenCtx(&mut context => *mut CUcontext, self.handle => Opaque));
        context
    }

    /// A new stream, which the caller must destroy before this context is dropped.
    pub fn stream(&self) -> CUstream {
        let mut stream = ptr::null_mut();
        call!(self.cuda, cuGreenCtxStreamCreate(
            &mut stream => *mut CUstream, self.handle => Opaque,
            CU_STREAM_NON_BLOCKING => c_uint, 0 => c_int
        ));
        stream
    }
}

impl Drop for Green {
    fn drop(&mut self) {
        call!(self.cuda, cuGreenCtxDestroy(self.handle => Opaque));
    }
}
