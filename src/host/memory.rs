//! Host memory as a pool's source: private mappings on Unix, and the global allocator elsewhere.

#![allow(unsafe_code)]

use std::io;
use std::ops::Range;

use crate::Source;

pub(super) struct HostMemory {
    pub(super) capacity: Option<u64>,
}

fn length(bytes: u64) -> io::Result<usize> {
    bytes.try_into().map_err(|_| io::ErrorKind::OutOfMemory.into())
}

#[cfg(unix)]
mod pages {
    use std::ffi::c_void;
    use std::num::NonZeroUsize;
    use std::ptr::{self, NonNull};

    use nix::errno::Errno;
    use nix::sys::mman::{self, MapFlags, ProtFlags};
    use nix::unistd::{SysconfVar, sysconf};

    use super::*;

    fn pointer(address: u64) -> nix::Result<NonNull<c_void>> {
        NonNull::new(ptr::with_exposed_provenance_mut(address as usize)).ok_or(Errno::EINVAL)
    }

    /// Maps addresses that cannot be touched and cost no memory. The kernel picks them if `address`
    /// is 0.
    ///
    /// # Safety
    ///
    /// With `MAP_FIXED`, nothing uses what is at `address` now.
    unsafe fn map_inaccessible(address: u64, bytes: u64, flags: MapFlags) -> io::Result<u64> {
        let address = NonZeroUsize::new(address as usize);
        let bytes = NonZeroUsize::new(length(bytes)?).ok_or(Errno::EINVAL)?;
        let flags = flags | MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE;
        // SAFETY: an anonymous mapping disturbs nothing, or only what the caller has given up.
        let start = unsafe { mman::mmap_anonymous(address, bytes, ProtFlags::PROT_NONE, flags) }?;
        Ok(start.as_ptr().expose_provenance() as u64)
    }

    // SAFETY: the kernel gives a private mapping to nobody else.
    unsafe impl Source for HostMemory {
        fn granularity(&self) -> u64 {
            sysconf(SysconfVar::PAGE_SIZE).ok().flatten().expect("POSIX requires a page size")
                as u64
        }

        fn capacity(&self) -> Option<u64> {
            self.capacity
        }

        fn maps_pages(&self) -> bool {
            true
        }

        fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
            // SAFETY: the kernel picks the address.
            unsafe { map_inaccessible(0, bytes, MapFlags::empty()) }.map_err(|error| {
                match error.raw_os_error() {
                    // Valgrind's answer to a length beyond its address space. A smaller one may do.
                    Some(libc::EINVAL) => io::ErrorKind::OutOfMemory.into(),
                    _ => error,
                }
            })
        }

        unsafe fn release(&mut self, range: Range<u64>) -> io::Result<()> {
            let (start, bytes) = (pointer(range.start)?, length(range.end - range.start)?);
            // SAFETY: the range is our own mapping, which the caller no longer uses.
            Ok(unsafe { mman::munmap(start, bytes) }?)
        }

        unsafe fn map(&mut self, range: Range<u64>, page: u64) -> io::Result<()> {
            let (start, bytes) = (pointer(range.start)?, length(range.end - range.start)?);
            // SAFETY: the range is within our own mapping.
            unsafe { mman::mprotect(start, bytes, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE) }
                .map_err(io::Error::from)
                // SAFETY: nobody has been given these pages.
                .inspect_err(|_| _ = unsafe { self.unmap(range, page) })
        }

        unsafe fn unmap(&mut self, range: Range<u64>, _page: u64) -> io::Result<()> {
            let bytes = range.end - range.start;
            // SAFETY: the range is within our own mapping, and the caller no longer uses it.
            unsafe { map_inaccessible(range.start, bytes, MapFlags::MAP_FIXED) }.map(drop)
        }
    }
}

#[cfg(not(unix))]
mod regions {
    use std::alloc::{self, Layout};

    use super::*;

    fn layout(bytes: u64) -> io::Result<Layout> {
        Layout::from_size_align(length(bytes)?, 256).map_err(|_| io::ErrorKind::OutOfMemory.into())
    }

    // SAFETY: the global allocator gives a region to nobody else.
    unsafe impl Source for HostMemory {
        fn granularity(&self) -> u64 {
            64 << 10
        }

        fn capacity(&self) -> Option<u64> {
            self.capacity
        }

        fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
            // SAFETY: the pool never asks for zero bytes. Zeroing makes the bytes safe to read.
            match unsafe { alloc::alloc_zeroed(layout(bytes)?) }.expose_provenance() {
                0 => Err(io::ErrorKind::OutOfMemory.into()),
                start => Ok(start as u64),
            }
        }

        unsafe fn release(&mut self, range: Range<u64>) -> io::Result<()> {
            let start = std::ptr::with_exposed_provenance_mut(range.start as usize);
            // SAFETY: `reserve` allocated it with this layout, and the caller no longer uses it.
            unsafe { alloc::dealloc(start, layout(range.end - range.start)?) };
            Ok(())
        }
    }
}
