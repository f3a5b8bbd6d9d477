//! The host's stream, which does its work as it gets it.

#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;

use crate::Result;
use crate::memory::{Location, Place, Queue};

pub(crate) struct HostQueue;

fn pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

impl Queue for HostQueue {
    fn place(&self) -> Place {
        Place::Host
    }

    fn sibling(&self) -> Result<Arc<dyn Queue>> {
        Ok(Arc::new(Self))
    }

    unsafe fn copy(&self, from: Location, to: Location, bytes: u64) -> Result<()> {
        // SAFETY: the caller says that both are host memory, valid, apart and not raced with.
        unsafe {
            pointer(to.address).copy_from_nonoverlapping(pointer(from.address), bytes as usize)
        };
        Ok(())
    }

    unsafe fn fill(&self, address: u64, bytes: u64, pattern: &[u8]) -> Result<()> {
        // SAFETY: the caller says that this is valid host memory that nothing else touches.
        let range = unsafe { std::slice::from_raw_parts_mut(pointer(address), bytes as usize) };
        if let [first, rest @ ..] = pattern
            && rest.iter().all(|byte| byte == first)
        {
            range.fill(*first);
            return Ok(());
        }
        // Doubling makes long copies out of a short pattern.
        let mut done = pattern.len();
        range[..done].copy_from_slice(pattern);
        while done < range.len() {
            let more = done.min(range.len() - done);
            range.copy_within(..more, done);
            done += more;
        }
        Ok(())
    }
}
