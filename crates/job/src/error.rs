//! The crate's error type.

use accel_device::{PlatformKind, internal};

use crate::{Conflict, Roster};

/// The result of this crate's fallible calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An environment variable is missing, cannot be read, or contradicts another.
    #[error("{variable}{}: {reason}", quoted(value.as_deref()))]
    #[non_exhaustive]
    InvalidVariable {
        /// The variable's name.
        variable: &'static str,
        /// What it holds, unless it is unset or may be a secret.
        value: Option<String>,
        /// What is wrong with that.
        reason: String,
    },

    /// An argument is out of range or cannot be read.
    #[error("{0}")]
    InvalidArgument(String),

    /// No platform could be chosen on this machine.
    #[error(transparent)]
    Device(#[from] accel_device::Error),

    /// The machine has fewer accelerators than ranks, and sharing was not asked for.
    #[error(
        "{ranks} ranks on this machine see only {devices} {platform} device{}; start fewer ranks, \
         or set ACCEL_JOB_SHARE=1 to share, or ACCEL_JOB_LOCAL_SIZE=1 if each rank sees only its own",
        if *devices == 1 { "" } else { "s" }
    )]
    #[non_exhaustive]
    TooManyRanks {
        /// The ranks on this machine.
        ranks: u32,
        /// The accelerators that they have between them.
        devices: usize,
        /// Their platform.
        platform: PlatformKind,
    },

    /// There is no engine to exchange over. The text says what would give one.
    #[error("no engine for the exchange: {0}")]
    NoEngine(String),

    /// The engine refused, broke off or made no sense.
    #[error("{engine} failed: {cause}")]
    #[non_exhaustive]
    Engine {
        /// Its name, for people.
        engine: String,
        /// What went wrong. For an all-gather, the error that it returned.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },

    /// The exchange ended without every rank, as a rule at its deadline.
    #[error("gave up on {engine}{}: {cause}", waiting_for(missing))]
    #[non_exhaustive]
    Timeout {
        /// The engine's name, for people.
        engine: String,
        /// The ranks that were not heard from. Empty where the engine cannot tell.
        missing: Vec<u32>,
        /// The likely cause.
        cause: String,
    },

    /// A rank sent something that is too long, unreadable, or of another job.
    #[error("cannot use what rank {rank} sent: {reason}")]
    #[non_exhaustive]
    InvalidPeer {
        /// The sender.
        rank: u32,
        /// What is wrong with it.
        reason: String,
    },

    /// Every rank answered, but the job should not run as it is. Every rank gets this same error.
    #[error("{}", first_of(conflicts))]
    #[non_exhaustive]
    Conflicts {
        /// All that is wrong. There is at least one.
        conflicts: Vec<Conflict>,
        /// The list, for a caller that goes on regardless.
        roster: Roster,
    },
}

fn quoted(value: Option<&str>) -> String {
    value.map(|value| format!("={:?}", shorten(value, 100))).unwrap_or_default()
}

fn waiting_for(missing: &[u32]) -> String {
    if missing.is_empty() {
        String::new()
    } else {
        format!(", with no word from {}", ranks(missing))
    }
}

fn first_of(conflicts: &[Conflict]) -> String {
    match conflicts {
        [] => String::new(),
        [only] => only.to_string(),
        [first, others @ ..] => format!("{first} (and {} more)", others.len()),
    }
}

/// Spells sorted ranks as `rank 3` or `ranks 0-2, 7`, and stays short however many there are.
pub(crate) fn ranks(ranks: &[u32]) -> String {
    const MAX_RUNS: usize = 16;
    let mut runs = ranks.chunk_by(|rank, next| rank + 1 == *next);
    let spelled = runs.by_ref().take(MAX_RUNS).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let list = spelled.collect::<Vec<_>>().join(", ");
    match (ranks.len(), runs.flatten().count()) {
        (1, _) => format!("rank {list}"),
        (_, 0) => format!("ranks {list}"),
        (_, more) => format!("ranks {list} and {more} more"),
    }
}

pub(crate) fn shorten(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Shortens and escapes text from a peer or a server, so that it is safe to show.
pub(crate) fn printable(text: &str) -> String {
    internal::escape(&shorten(text, 1000))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_spelled_as_runs() {
        assert_eq!(ranks(&[3]), "rank 3");
        assert_eq!(ranks(&[0, 1, 2, 7, 9, 10]), "ranks 0-2, 7, 9-10");
        assert!(ranks(&Vec::from_iter((0..4096).step_by(2))).ends_with(", 30 and 2032 more"));
    }
}
