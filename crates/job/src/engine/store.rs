//! An exchange over a launcher's key-value store, as PMIx and PMI both offer.
//!
//! The store lives as long as the step, and so may hold the keys of an earlier program. Each rank
//! therefore publishes a nonce with its record, and then confirms under a key made of all the
//! nonces that it read. No earlier program can have written that key.

use std::hash::{BuildHasher, RandomState};
use std::process;
use std::time::SystemTime;

use crate::record::{MAX_RECORD, check_length};
use crate::{Error, Result};

/// The length of a nonce and the longest record.
pub(super) const MAX_VALUE: usize = MAX_RECORD + size_of::<u64>();

pub(super) const MISSING_RANK_CAUSES: &str =
    "a rank has died, is still starting, or never calls the exchange";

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

    fn timed_out(missing: Vec<u32>, cause: impl Into<String>) -> Error {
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

    let (mut combined, mut has_ours, mut records) = (0, false, Vec::new());
    for (rank, value) in (0..).zip(values) {
        let (number, record) = value.split_first_chunk().unwrap_or((&[0; 8], &[]));
        check_length(rank, record.len())?;
        combined ^= u64::from_le_bytes(*number);
        has_ours |= u64::from_le_bytes(*number) == nonce;
        records.push(record.to_vec());
    }
    if !has_ours {
        return Err(S::failed("it returned the keys of an earlier program in this step"));
    }
    round(store, &format!("accel.{combined:016x}"), size, b"seen")?;
    Ok(records)
}

/// A number that no other process has, not even a forked child.
pub(super) fn nonce() -> u64 {
    RandomState::new().hash_one((process::id(), SystemTime::now()))
}

fn round<S: Store>(store: &mut S, key: &str, size: u32, value: &[u8]) -> Result<Vec<Vec<u8>>> {
    store.put(key, value)?;
    store.fence(key)?;
    // Open MPI 5 can end a fence with success though a rank never joined it.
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
    Err(S::timed_out(missing, "a rank has left, or is at another exchange or in MPI_Init"))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// What rank 0 of 2 sees. As in PMIx, a key keeps its first value.
    #[derive(Default)]
    struct Fake {
        values: HashMap<(u32, String), Vec<u8>>,
        /// If true, rank 1 puts whatever rank 0 does.
        has_peer: bool,
    }

    impl Store for Fake {
        const NAME: &str = "the store";

        fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
            self.values.entry((0, key.into())).or_insert(value.into());
            if self.has_peer {
                self.values.entry((1, key.into())).or_insert(b"12345678theirs".into());
            }
            Ok(())
        }

        fn fence(&mut self, _: &str) -> Result<()> {
            Ok(())
        }

        fn get(&mut self, rank: u32, key: &str) -> Result<Option<Vec<u8>>> {
            Ok(self.values.get(&(rank, key.into())).cloned())
        }
    }

    fn outcome(store: &mut Fake) -> String {
        match gather(store, "key", 2, b"ours") {
            Ok(records) => String::from_utf8(records.join(&b' ')).unwrap(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn an_earlier_programs_keys_are_not_believed() {
        let mut store = Fake { has_peer: true, ..Fake::default() };
        assert_eq!(outcome(&mut store), "ours theirs");
        assert!(outcome(&mut store).ends_with("the keys of an earlier program in this step"));

        store.has_peer = false;
        store.values.remove(&(0, "key".into()));
        assert!(outcome(&mut store).contains("no word from rank 1"));
    }

    #[test]
    fn a_fence_that_ends_without_a_rank_is_no_success() {
        assert!(outcome(&mut Fake::default()).contains("no word from rank 1"));
    }

    #[test]
    fn a_long_value_is_refused() {
        let mut store = Fake { has_peer: true, ..Fake::default() };
        store.values.insert((1, "key".into()), vec![0; MAX_VALUE + 1]);
        assert!(outcome(&mut store).contains("rank 1 sent: it is longer than"));
    }
}
