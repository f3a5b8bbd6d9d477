//! The declared graph capture of a GPU, which all pools and threads of the process must respect.
//!
//! Asking the driver whether a stream is capturing protects nothing, since another thread can begin
//! a capture just after the answer. So every call that could break a capture runs inside
//! [`CaptureGate::pass`], and a declaration waits for the calls that started before it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{mem, ptr};

use accel_device_sys::cuda::{self as cu, CUdevice, CUstream};
use parking_lot::{Mutex, RwLock};

use super::Gpu;
use super::context::Handle;
use crate::os::thread::Thread;
use crate::{Error, Result};

/// The thread and stream of a capture, from [`Pool::begin_capture`](crate::Pool::begin_capture).
#[derive(Clone, Copy, Debug)]
pub(super) struct Declaration {
    thread: Thread,
    /// `None` for an opaque, legacy or per-thread stream.
    stream: Option<Handle<CUstream>>,
    /// Any use of the legacy stream breaks the capture of a blocking stream.
    is_blocking: bool,
}

impl Declaration {
    pub(super) fn new(stream: Option<CUstream>, is_blocking: bool) -> Self {
        Self { thread: Thread::current(), stream: stream.map(Handle), is_blocking }
    }

    /// Whether another thread may begin to capture `stream` at any moment.
    pub(super) fn reserves(self, stream: CUstream) -> bool {
        self.stream == Some(Handle(stream)) && !self.thread.is_current()
    }

    /// Whether any use of `stream` could break a capture that another thread begins.
    pub(super) fn forbids(self, stream: CUstream) -> bool {
        self.is_blocking && stream == cu::CU_STREAM_LEGACY && !self.thread.is_current()
    }
}

#[derive(Debug, Default)]
pub(super) struct CaptureGate(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    open: Option<Declaration>,
    /// Each call under way holds a read lock. A declaration replaces the lock before it waits for
    /// it, so later calls neither wait for the declaration nor starve it.
    calls: Arc<RwLock<()>>,
}

impl CaptureGate {
    pub(super) fn of(gpu: &Gpu) -> &'static Self {
        static GATES: Mutex<BTreeMap<(usize, CUdevice), &CaptureGate>> =
            Mutex::new(BTreeMap::new());
        let key = (ptr::from_ref(gpu.driver).addr(), gpu.handle);
        GATES.lock().entry(key).or_insert_with(|| Box::leak(Box::default()))
    }

    /// Runs `call` with the open declaration, if any. No later one takes effect until it returns.
    pub(super) fn pass<T>(&self, call: impl FnOnce(Option<Declaration>) -> T) -> T {
        let state = self.0.lock();
        let (open, calls) = (state.open, Arc::clone(&state.calls));
        let _under_way = calls.read();
        drop(state);
        call(open)
    }

    /// Keeps `declaration` open until the result is dropped.
    pub(super) fn declare(&'static self, declaration: Declaration) -> Result<DeclarationGuard> {
        let mut state = self.0.lock();
        if state.open.is_some() {
            return Err(Error::Capturing);
        }
        state.open = Some(declaration);
        let earlier_calls = mem::take(&mut state.calls);
        drop(state);
        drop(earlier_calls.write());
        Ok(DeclarationGuard(self))
    }
}

pub(super) struct DeclarationGuard(&'static CaptureGate);

impl Drop for DeclarationGuard {
    fn drop(&mut self) {
        self.0.0.lock().open = None;
    }
}
