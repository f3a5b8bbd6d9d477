//! Contexts, streams and events as raw handles, to and from other CUDA libraries.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use accel_device_sys::cuda::{self as cu, CUstream};

use super::context::{Context, Handle};
use super::event::CudaEvent;
use super::opaque::OpaqueQueue;
use super::queue::{CudaQueue, Kind};
use crate::os::thread::Thread;
use crate::{Error, Event, Pool, Result, Stream};

fn context_of(pool: &Pool) -> Result<Arc<Context>> {
    match CudaQueue::of(&*pool.default_arena().queue) {
        Some(queue) => Ok(Arc::clone(&queue.context)),
        None => Err(Error::Unsupported("only a GPU's pool has CUDA streams and events".into())),
    }
}

/// A wait for a primary context covers its green contexts, and no other context on the GPU.
///
/// # Safety
///
/// `stream` is a live stream of the driver of `primary`, and is not of `primary` itself.
unsafe fn is_green_stream_of(primary: &Context, stream: CUstream) -> Result<bool> {
    if !primary.driver.api()?.has("cuStreamGetCtx_v2") {
        return Ok(false);
    }
    let (mut parent, mut green) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the caller vouches for the stream, and both pointers are valid for a write.
    primary.enter(|api| unsafe { api.cuStreamGetCtx_v2(stream, &mut parent, &mut green) })?;
    Ok(!green.is_null() && parent == primary.raw())
}

impl Pool {
    /// The `CUcontext` that its memory and streams are in, if this is a GPU's pool: the GPU's
    /// primary context. It is valid for as long as `self`.
    pub fn raw_context(&self) -> Option<*mut c_void> {
        CudaQueue::of(&*self.default_arena().queue).map(|queue| queue.context.raw().cast())
    }
}

impl Stream {
    /// Borrows a `CUstream`, so that `pool` can allocate on it.
    ///
    /// Null and `CU_STREAM_LEGACY` give the pool's default stream, and `CU_STREAM_PER_THREAD` gives
    /// [`Stream::per_thread`]. A stream of a green context on the pool's GPU gives
    /// [`Stream::opaque`], from CUDA 12.5 on.
    ///
    /// # Errors
    ///
    /// If the pool is not a GPU's, or the stream is not of that GPU's primary context.
    ///
    /// # Safety
    ///
    /// `raw` is a stream of the pool's driver, and stays one until `owner` is dropped. The pool
    /// drops that after its last fence on the stream, which may be long after the `Stream` is gone,
    /// and on any thread. If nothing is ever allocated on the stream, it need only stay valid
    /// during calls that are given it, and until the blocks that are
    /// [`used_on`](crate::Allocation::used_on) it have been dropped.
    pub unsafe fn from_raw(
        pool: &Pool,
        raw: *mut c_void,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        let (context, raw): (_, CUstream) = (context_of(pool)?, raw.cast());
        if raw.is_null() || raw == cu::CU_STREAM_LEGACY {
            return Ok(pool.default_stream());
        }
        if raw == cu::CU_STREAM_PER_THREAD {
            return Self::per_thread(pool);
        }
        let mut its_context = ptr::null_mut();
        // SAFETY: the caller vouches for the stream, and the pointer is valid for the write.
        context.enter(|api| unsafe { api.cuStreamGetCtx(raw, &mut its_context) })?;
        if its_context != context.raw() {
            // SAFETY: the caller vouches for the stream.
            if unsafe { is_green_stream_of(&context, raw) }? {
                return Self::opaque(pool);
            }
            let why =
                format!("the stream is not of the primary context of cuda:{}", context.ordinal);
            return Err(Error::InvalidArgument(why));
        }
        let kind = Kind::Borrowed { _owner: Box::new(owner) };
        Self::new(pool, Arc::new(CudaQueue { context, raw: Handle(raw), kind }), None)
    }

    /// CUDA's per-thread stream of the calling thread.
    ///
    /// Using it on another thread is an error, though it and its blocks may be dropped anywhere.
    /// Other threads can fence its memory only by waiting for the whole device.
    ///
    /// # Errors
    ///
    /// If the pool is not a GPU's.
    pub fn per_thread(pool: &Pool) -> Result<Self> {
        let (context, thread) = (context_of(pool)?, Thread::current());
        let queue = CudaQueue {
            context,
            raw: Handle(cu::CU_STREAM_PER_THREAD),
            kind: Kind::PerThread(thread),
        };
        Self::new(pool, Arc::new(queue), Some(thread))
    }

    /// Stands for one CUDA stream of the pool's GPU that nothing keeps alive, such as one whose
    /// handle came through a C interface.
    ///
    /// It serves [`Pool::alloc_on`] and [`Allocation::used_on`](crate::Allocation::used_on), and
    /// takes no copy, fill or launch. Reuse on the stream itself is as fast as on any other. When
    /// its memory is needed elsewhere, the pool waits for the whole device.
    ///
    /// # Errors
    ///
    /// If the pool is not a GPU's.
    pub fn opaque(pool: &Pool) -> Result<Self> {
        Self::new(pool, Arc::new(OpaqueQueue(context_of(pool)?)), None)
    }

    /// The `CUstream`, if this is a GPU's stream and not [opaque](Stream::opaque).
    /// It is valid for as long as `self`.
    pub fn as_raw(&self) -> Option<*mut c_void> {
        CudaQueue::of(self.queue_unchecked()).map(|queue| queue.raw.0.cast())
    }
}

impl Event {
    /// Borrows a `CUevent`, so that streams can wait for it.
    ///
    /// # Errors
    ///
    /// If the pool is not a GPU's.
    ///
    /// # Safety
    ///
    /// `raw` is an event of the pool's driver, and stays one until `owner` is dropped.
    pub unsafe fn from_raw(
        pool: &Pool,
        raw: *mut c_void,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        let event = CudaEvent {
            context: context_of(pool)?,
            raw: Handle(raw.cast()),
            owner: Some(Box::new(owner)),
        };
        Ok(Self(Some(Arc::new(event))))
    }

    /// The `CUevent`, if it was recorded on a GPU. It is valid for as long as `self`.
    pub fn as_raw(&self) -> Option<*mut c_void> {
        CudaEvent::of(self.0.as_deref()?).map(|event| event.raw.0.cast())
    }
}
