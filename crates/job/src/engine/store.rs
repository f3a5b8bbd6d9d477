//! An exchange over a launcher's store of keys, which PMIx and PMI both are.
//!
//! The store lives as long as the step, and so may hold the keys of an earlier program. Each rank
//! therefore publishes a fresh random number with its record, and then confirms under a key made of
//! all the numbers that it read. No earlier program can have written that key.

use std::hash::{BuildHasher, RandomState};
use std::process;
use std::time::SystemTime;

use crate::record::{MAX_RECORD, check_length};
use crate::{Error, Result};

/// A record, and the number before it.
pub(super) const MAX_VALUE: usize = MAX_RECORD + size_of::<u64>();

pub(super) const ABSENT: &str = "a rank has died, is still starting, or never calls the exchange";

pub(super) trait Store {
    const NAME: &str;

    /// Publishes a value under this rank.
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()>;

    /// Waits until every rank has put `key`.
    fn fence(&mut self, key: &str) -> Result<()>;

    /// Never waits for a rank. A value longer than [`MAX_VALUE`] may be cut, but still exceeds it.
    fn get(&mut self, rank: u32, key: &str) -> Result<Option<Vec<u8>>>;

    fn failed(why: impl Into<String>) -> Error {
        Error::Engine { engine: Self::NAME.to_owned(), cause: why.into().into() }
    }

    fn gave_up(missing: Vec<u32>, cause: impl Into<String>) -> Error {
        Error::Timeout { engine: Self::NAME.to_owned(), missing, cause: cause.into() }
    }
}

pub(super) fn gather<S: Store>(
    store: &mut S,
    key: &str,
    size: u32,
    record: &[u8],
) -> Result<Vec<Vec<u8>>> {
    let nonce = nonce();
    let values = round(store, key, size, &[&nonce.to_le_bytes(), record].concat())?;

    let (mut seal, mut has_ours, mut records) = (0, false, Vec::new());
    for (rank, value) in (0..).zip(values) {
        let (number, record) = value.split_first_chunk().unwrap_or((&[0; 8], &[]));
        check_length(rank, record.len())?;
        seal ^= u64::from_le_bytes(*number);
        has_ours |= u64::from_le_bytes(*number) == nonce;
        records.push(record.to_vec());
    }
    if !has_ours {
        return Err(S::failed("it returned the keys of an earlier program in this step"));
    }
    round(store, &format!("accel.{seal:016x}"), size, b"seen")?;
    Ok(records)
}

/// A number that no other process has, not even a forked twin.
pub(super) fn nonce() -> u64 {
    RandomState::new().hash_one((process::id(), SystemTime::now()))
}

fn round<S: Store>(store: &mut S, key: &str, size: u32, value: &[u8]) -> Result<Vec<Vec<u8>>> {
    store.put(key, value)?;
    store.fence(key)?;
    // Open MPI 5 can end a fence with success though a rank never came.
    let (mut values, mut missing) = (Vec::new(), Vec::new());
    for rank in 0..size {
        match store.get(rank, key)? {
            Some(value) => values.push(value),
            None => missing.push(rank),
        }
    }
    if missing.is_empty() {
        return Ok(values);
    }
    Err(S::gave_up(missing, "a rank has left, or is at another exchange or in MPI_Init"))
}
