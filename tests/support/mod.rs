//! What the pool's test programs share.

#![allow(dead_code, reason = "each program uses a part")]

#[cfg(unix)]
pub mod child;
pub mod graph;
pub mod green;
pub mod kernels;
pub mod rig;
pub mod workload;

use accel_device::{Allocation, Error, OutOfMemory, Result, Stream};

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

#[track_caller]
pub fn out_of_memory<T: std::fmt::Debug>(result: Result<T>) -> OutOfMemory {
    match result {
        Err(Error::OutOfMemory(figures)) => *figures,
        other => panic!("expected to run out of memory, got {other:?}"),
    }
}

#[track_caller]
pub fn message<T: std::fmt::Debug>(result: Result<T>) -> String {
    result.unwrap_err().to_string()
}

pub fn words(stream: &Stream, block: &Allocation) -> Vec<u32> {
    let mut words = vec![0; block.len() as usize / 4];
    stream.download(block, &mut words).unwrap();
    words
}

/// The first, middle and last words of a block.
pub fn samples(stream: &Stream, block: &Allocation) -> Result<[u32; 3]> {
    let mut samples = [0; 3];
    for (sample, at) in samples.chunks_mut(1).zip([0, block.len() / 8 * 4, block.len() - 4]) {
        stream.download(block.slice(at..at + 4)?, sample)?;
    }
    Ok(samples)
}
