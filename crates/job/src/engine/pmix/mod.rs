//! An exchange over PMIx. Some servers ignore PMIx's timeouts, and every call blocks on a frozen
//! server, so all calls are made on a thread that can be abandoned.

mod library;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Instant;

use self::library::{Client, Library, Status, WILDCARD};
use super::store::{self, MAX_VALUE, MISSING_RANK_CAUSES, Store};
use super::{GRACE, Member, USE_ETCD};
use crate::launcher::Service;
use crate::{Error, Result};

type Records = Result<Vec<Vec<u8>>>;

pub(super) fn gather(member: &Member<'_>, record: Vec<u8>, deadline: Instant) -> Records {
    // With no server, `PMIx_Init` makes the process a job of its own and leaves a thread behind.
    if std::env::var_os("PMIX_NAMESPACE").is_none() {
        return Err(member.no_engine(Some(Service::Pmix)));
    }
    let (rank, size) = (member.rank, member.size);
    let (sender, receiver) = mpsc::channel();
    let work = move || {
        if let Err(error) = exchange(rank, size, &record, deadline, &sender) {
            _ = sender.send(Err(error));
        }
    };
    let thread = thread::Builder::new().name("accel-pmix".to_owned()).spawn(work);
    thread.map_err(|why| Pmix::failed(format!("cannot start a thread: {why}")))?;

    let left = || (deadline + GRACE).saturating_duration_since(Instant::now());
    let records = receiver.recv_timeout(left());
    // The channel closes after `PMIx_Finalize`, without which `mpirun` fails the job.
    _ = receiver.recv_timeout(left());
    records.unwrap_or_else(|_| Err(Pmix::timed_out(Vec::new(), "the launcher does not answer")))
}

/// Sends the outcome before it disconnects, which may block.
fn exchange(
    rank: u32,
    size: u32,
    record: &[u8],
    deadline: Instant,
    outcome: &Sender<Records>,
) -> Result<()> {
    static IN_USE: Mutex<()> = Mutex::new(());
    let Ok(_turn) = IN_USE.try_lock() else {
        return Err(Pmix::failed("another exchange in this process is still waiting for it"));
    };
    let library = Library::load().map_err(|why| {
        Error::NoEngine(format!(
            "cannot use libpmix.so.2: {why}; put the launcher's copy on LD_LIBRARY_PATH, \
             use srun --mpi=pmi2, or {USE_ETCD}"
        ))
    })?;
    let client = library.connect().map_err(|status| failed("PMIx_Init", status))?;
    if client.rank() != rank {
        return Err(Pmix::failed(format!("it knows rank {rank} as rank {}", client.rank())));
    }
    let mut pmix = Pmix { client, size, deadline };
    let round = pmix.unused_round();
    let records = store::gather(&mut pmix, &key_of(round), size, record);
    _ = outcome.send(if round == 0 { records } else { records.map_err(hint_at_earlier_round) });
    Ok(())
}

struct Pmix {
    client: Client,
    size: u32,
    deadline: Instant,
}

impl Pmix {
    /// The ranks on this machine, ourselves included.
    fn local_peers(&self) -> BTreeSet<u32> {
        let list = self.client.get(WILDCARD, "pmix.lpeers", MAX_VALUE).ok().flatten();
        let list = String::from_utf8_lossy(list.as_deref().unwrap_or_default());
        let ranks = list.split(',').filter_map(|rank| rank.parse().ok());
        let ranks: BTreeSet<_> = ranks.filter(|&rank| rank < self.size).collect();
        // Where nodes share a host name, the list is another node's.
        if ranks.contains(&self.client.rank()) { ranks } else { BTreeSet::new() }
    }

    /// A key keeps its first value for the whole step, across programs too. So each exchange
    /// needs a new key, and ranks that have made the same exchanges pick the same one.
    fn unused_round(&self) -> u32 {
        let is_used = |&round: &u32| {
            matches!(self.client.get(self.client.rank(), &key_of(round), 0), Ok(Some(_)))
        };
        (0..u32::MAX).take_while(is_used).count() as u32
    }
}

fn key_of(round: u32) -> String {
    format!("accel.round.{round}")
}

/// A fence cannot be cancelled, so a rank that timed out stays a round ahead of one that came late.
fn hint_at_earlier_round(mut error: Error) -> Error {
    const HINT: &str = "; if an earlier exchange in this step failed, PMIx needs a new step";
    match &mut error {
        Error::Timeout { cause, .. } => *cause += HINT,
        Error::Engine { cause, .. } => *cause = format!("{cause}{HINT}").into(),
        _ => {}
    }
    error
}

impl Store for Pmix {
    const NAME: &str = "PMIx";

    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        self.client.put(key, value).map_err(|status| failed("PMIx_Put", status))
    }

    fn fence(&mut self, key: &str) -> Result<()> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let status = self.client.fence().recv_timeout(left).unwrap_or(Status::TIMEOUT);
        if status != Status::TIMEOUT {
            return status.ok().map_err(|status| failed("PMIx_Fence", status));
        }
        let is_missing = |&rank: &u32| !matches!(self.client.get(rank, key, 0), Ok(Some(_)));
        // Until a fence is complete, the ranks of other machines all look absent.
        let local_peers = self.local_peers();
        let missing = local_peers.iter().copied().filter(is_missing).collect();
        if local_peers.len() == self.size as usize {
            return Err(Self::timed_out(missing, MISSING_RANK_CAUSES));
        }
        Err(Self::timed_out(
            missing,
            format!("{MISSING_RANK_CAUSES} (PMIx can name only those on this machine)"),
        ))
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Option<Vec<u8>>> {
        self.client.get(rank, key, MAX_VALUE + 1).map_err(|status| failed("PMIx_Get", status))
    }
}

fn failed(call: &str, status: Status) -> Error {
    Pmix::failed(format!("{call}: {status}"))
}
