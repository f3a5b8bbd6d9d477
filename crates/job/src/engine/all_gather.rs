//! Records of unequal length over a collective that takes equal ones: lengths first, then bytes.

use std::time::Instant;

use super::Member;
use crate::record::check_length;
use crate::{Error, Result};

pub(crate) type AllGather<'a> = Box<
    dyn FnMut(&[u8], &mut [u8], Instant) -> Result<(), Box<dyn std::error::Error + Send + Sync>>
        + 'a,
>;

pub(super) fn gather(
    mut all_gather: AllGather<'_>,
    member: &Member<'_>,
    mut record: Vec<u8>,
    deadline: Instant,
) -> Result<Vec<Vec<u8>>> {
    let failed = |cause| Error::Engine { engine: "the all-gather".to_owned(), cause };
    let mut call = |send: &[u8]| {
        let mut received = vec![0; send.len() * member.size as usize];
        all_gather(send, &mut received, deadline).map_err(failed)?;
        if received.chunks(send.len()).nth(member.rank as usize) != Some(send) {
            return Err(failed(format!("it did not put our bytes at rank {}", member.rank).into()));
        }
        Ok(received)
    };

    let lengths = call(&(record.len() as u32).to_le_bytes())?;
    let lengths = lengths.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes) as usize);
    (0..).zip(lengths.clone()).try_for_each(|(rank, length)| check_length(rank, length))?;

    record.resize(lengths.clone().fold(0, usize::max), 0);
    let padded = call(&record)?;
    Ok(padded
        .chunks(record.len())
        .zip(lengths)
        .map(|(bytes, length)| bytes[..length].into())
        .collect())
}
