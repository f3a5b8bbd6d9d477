//! Capturing and launching a CUDA graph through the driver, as a runtime would.

use std::ptr;

use accel_device::Stream;
use accel_device_sys::cuda::{self as cu, Library};

pub struct Graph {
    cuda: &'static Library,
    context: cu::CUcontext,
    executable: cu::CUgraphExec,
}

impl Graph {
    /// Captures what `work` queues on a stream of the first GPU, in the strictest mode.
    pub fn capture(cuda: &'static Library, stream: &Stream, work: impl FnOnce()) -> Self {
        let raw = stream.as_raw().unwrap().cast();
        let (mut context, mut graph, mut executable) =
            (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
        // SAFETY: the stream is live, and each handle is used after the call that makes it.
        unsafe {
            cuda.cuDevicePrimaryCtxRetain(&mut context, 0).unwrap();
            cuda.cuCtxPushCurrent_v2(context).unwrap();
            cuda.cuStreamBeginCapture_v2(raw, cu::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
            work();
            cuda.cuStreamEndCapture(raw, &mut graph).expect("the capture was broken");
            cuda.cuGraphInstantiateWithFlags(&mut executable, graph, 0).unwrap();
            cuda.cuGraphDestroy(graph).unwrap();
            cuda.cuCtxPopCurrent_v2(&mut ptr::null_mut()).unwrap();
        }
        Self { cuda, context, executable }
    }

    /// # Safety
    ///
    /// The memory that the graph refers to is still its own.
    pub unsafe fn launch(&self, stream: &Stream) {
        // SAFETY: the handles are live, and the caller vouches for the memory.
        unsafe {
            self.cuda.cuCtxPushCurrent_v2(self.context).unwrap();
            self.cuda.cuGraphLaunch(self.executable, stream.as_raw().unwrap().cast()).unwrap();
            self.cuda.cuCtxPopCurrent_v2(&mut ptr::null_mut()).unwrap();
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: both were acquired in `capture`.
        unsafe {
            self.cuda.cuCtxPushCurrent_v2(self.context).unwrap();
            self.cuda.cuGraphExecDestroy(self.executable).unwrap();
            self.cuda.cuCtxPopCurrent_v2(&mut ptr::null_mut()).unwrap();
            self.cuda.cuDevicePrimaryCtxRelease_v2(0).unwrap();
        }
    }
}
