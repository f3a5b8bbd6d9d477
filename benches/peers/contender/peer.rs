//! A peer behind the C interface of `shims/shim.h`.

use std::ffi::c_void;
use std::path::Path;
use std::ptr::NonNull;

use anyhow::{Context, Result, ensure};
use harness::workload::Op;
use libloading::Library;

use super::{Allocator, Exhausted, Player, Usage};

type Handle = NonNull<c_void>;

pub struct Shim {
    open: unsafe extern "C" fn(u32, u64) -> Option<Handle>,
    play: unsafe extern "C" fn(Handle, *const Op, usize, *mut usize) -> bool,
    usage: unsafe extern "C" fn(Handle) -> Usage,
    reset: unsafe extern "C" fn(Handle),
    close: unsafe extern "C" fn(Handle),
}

impl Shim {
    /// `None` if `cargo xtask bench-peers` has not built it.
    pub fn load(name: &str) -> Result<Option<Self>> {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers").join(name);
        let load = || -> Result<Self> {
            // SAFETY: the library is built from `shim.h`, whose signatures these are, and it is
            // never unloaded.
            unsafe {
                let library = Box::leak(Box::new(Library::new(&path)?));
                Ok(Self {
                    open: *library.get("peer_open")?,
                    play: *library.get("peer_play")?,
                    usage: *library.get("peer_usage")?,
                    reset: *library.get("peer_reset")?,
                    close: *library.get("peer_close")?,
                })
            }
        };
        let advice = || format!("cannot load {}; delete it to have it rebuilt", path.display());
        path.exists().then(load).transpose().with_context(advice)
    }

    pub fn open(&self, mode: u32, limit: u64) -> Option<Peer<'_>> {
        // SAFETY: the roster gives only modes that the shim has.
        unsafe { (self.open)(mode, limit) }.map(|handle| Peer { shim: self, handle })
    }
}

pub struct Peer<'a> {
    shim: &'a Shim,
    handle: Handle,
}

// SAFETY: XLA locks its allocator, and no section gives PyTorch's fake runtime a second thread.
unsafe impl Sync for Peer<'_> {}

impl Allocator for Peer<'_> {
    fn player(&self, slots: usize) -> Box<dyn Player + '_> {
        Box::new(Caller { peer: self, addresses: vec![0; slots] })
    }

    fn usage(&self) -> Usage {
        // SAFETY: the handle is open.
        unsafe { (self.shim.usage)(self.handle) }
    }

    fn reset(&mut self) -> Result<()> {
        // SAFETY: the handle is open, and no caller borrows it, so no block is live.
        unsafe { (self.shim.reset)(self.handle) };
        Ok(())
    }
}

impl Drop for Peer<'_> {
    fn drop(&mut self) {
        // SAFETY: as for `reset`.
        unsafe { (self.shim.close)(self.handle) }
    }
}

struct Caller<'a> {
    peer: &'a Peer<'a>,
    /// Zero in an empty slot.
    addresses: Vec<usize>,
}

impl Player for Caller<'_> {
    fn play(&mut self, ops: &[Op]) -> Result<()> {
        let (Peer { shim, handle }, slots) = (self.peer, self.addresses.as_mut_ptr());
        // SAFETY: the handle is open, and each section gives its players enough slots for their
        // operations. A bounds check here would add to the peer's time.
        ensure!(unsafe { (shim.play)(*handle, ops.as_ptr(), ops.len(), slots) }, Exhausted);
        Ok(())
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        let live = (0..self.addresses.len()).filter(|&slot| self.addresses[slot] != 0);
        let frees: Vec<Op> = live.map(Op::free).collect();
        self.play(&frees).expect("freeing needs no memory");
    }
}
