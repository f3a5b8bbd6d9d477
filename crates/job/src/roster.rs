//! The devices of a whole job, and what is wrong with them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use accel_device::{DeviceId, PlatformKind};

use crate::error::ranks;
use crate::record::{Entry, Record, Text};
use crate::{Error, Result};

/// Every device of a job, from [`Job::exchange`](crate::Job::exchange). It is the same on each rank.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roster {
    devices: Vec<JobDevice>,
}

impl Roster {
    pub(crate) fn of(records: Vec<Record>) -> Result<Self> {
        let entries = records.iter().flat_map(|it| it.devices.iter().map(move |entry| (it, entry)));
        let roster = Self { devices: (0..).zip(entries).map(JobDevice::new).collect() };
        let conflicts: Vec<_> =
            failures(&records).chain(fallbacks(&records)).chain(double_claims(&records)).collect();
        if conflicts.is_empty() { Ok(roster) } else { Err(Error::Conflicts { conflicts, roster }) }
    }

    /// The devices as XLA numbers them: by rank, and then in each rank's own order.
    pub fn devices(&self) -> &[JobDevice] {
        &self.devices
    }
}

/// A device of any rank. Its texts come from that rank, with control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobDevice {
    global_id: u32,
    process_index: u32,
    host: String,
    id: DeviceId,
    name: String,
    memory_bytes: Option<u64>,
    uuid: Option<String>,
    pci_address: Option<String>,
    tf_name: Option<String>,
}

impl JobDevice {
    fn new((global_id, (record, entry)): (u32, (&Record, &Entry))) -> Self {
        Self {
            global_id,
            process_index: record.rank,
            host: record.host.0.clone(),
            id: entry.id,
            name: entry.name.0.clone(),
            memory_bytes: entry.memory,
            uuid: text(&entry.uuid).map(str::to_owned),
            pci_address: text(&entry.pci).map(str::to_owned),
            tf_name: text(&record.tf_task).map(|task| tf_name(task, entry.id)),
        }
    }

    /// Its place in [`Roster::devices`].
    pub fn global_id(&self) -> u32 {
        self.global_id
    }

    /// The rank that has it.
    pub fn process_index(&self) -> u32 {
        self.process_index
    }

    /// That rank's host: Slurm's name for the node, or else its host name.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Its id in that rank's process. Another process may number the same device otherwise.
    pub fn id(&self) -> DeviceId {
        self.id
    }

    /// The model, such as `NVIDIA H100 80GB HBM3`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// All of its memory, used or not.
    pub fn memory_bytes(&self) -> Option<u64> {
        self.memory_bytes
    }

    /// A GPU's UUID.
    pub fn uuid(&self) -> Option<&str> {
        self.uuid.as_deref()
    }

    /// Its PCI address on its host.
    pub fn pci_address(&self) -> Option<&str> {
        self.pci_address.as_deref()
    }

    /// Under `TF_CONFIG`, a name such as `/job:worker/replica:0/task:1/device:GPU:0`.
    pub fn tf_name(&self) -> Option<&str> {
        self.tf_name.as_deref()
    }
}

pub(crate) fn tf_name(task: &str, device: DeviceId) -> String {
    let kind = match device.platform() {
        PlatformKind::Cuda => "GPU",
        PlatformKind::Tpu => "TPU",
        _ => "CPU",
    };
    format!("{task}/device:{kind}:{}", device.index())
}

/// A reason not to run a job on the devices that its ranks have.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Conflict {
    /// A rank has no device, as when its machine has too many ranks.
    #[non_exhaustive]
    NoDevice {
        /// The rank.
        rank: u32,
        /// Its host.
        host: String,
        /// Its own error.
        reason: String,
    },
    /// A rank fell back to the host while others have accelerators.
    #[non_exhaustive]
    FellBack {
        /// The rank.
        rank: u32,
        /// Its host.
        host: String,
        /// The code of its finding, such as `cuda.version-mismatch`.
        code: String,
        /// The finding, with its remedy.
        finding: String,
    },
    /// Several ranks have one accelerator, and not all of them asked to share.
    #[non_exhaustive]
    ClaimedTwice {
        /// Its UUID, or else its PCI address.
        device: String,
        /// Its host.
        host: String,
        /// The ranks that have it.
        ranks: Vec<u32>,
    },
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDevice { rank, host, reason } => {
                write!(f, "rank {rank} on {host} has no device: {reason}")
            }
            Self::FellBack { rank, host, finding, .. } => {
                write!(f, "rank {rank} on {host} fell back to the host: {finding}")
            }
            Self::ClaimedTwice { device, host, ranks: claimants } => write!(
                f,
                "{device} on {host} is claimed by {}; give each its own, or set ACCEL_JOB_SHARE=1",
                ranks(claimants)
            ),
        }
    }
}

fn failures(records: &[Record]) -> impl Iterator<Item = Conflict> {
    records.iter().filter_map(|record| {
        let reason = text(&record.failure)?.to_owned();
        Some(Conflict::NoDevice { rank: record.rank, host: record.host.0.clone(), reason })
    })
}

fn fallbacks(records: &[Record]) -> impl Iterator<Item = Conflict> {
    let platforms = records.iter().flat_map(accelerators).map(|it| it.id.platform().name());
    let in_use: BTreeSet<_> = platforms.collect();
    records.iter().filter_map(move |record| {
        // A rank has a reason for each platform. Report the one for the platform that others use.
        let reasons = record.fallback.iter().flatten();
        let relevant = reasons.filter(|reason| in_use.contains(reason.platform.0.as_str()));
        let reason = relevant.min_by_key(|reason| !reason.is_fault)?;
        Some(Conflict::FellBack {
            rank: record.rank,
            host: record.host.0.clone(),
            code: reason.code.0.clone(),
            finding: reason.text.0.clone(),
        })
    })
}

/// Ordinals do not identify a device: under Slurm's cgroups every rank's own GPU is `cuda:0`.
fn double_claims(records: &[Record]) -> impl Iterator<Item = Conflict> {
    let mut claims = BTreeMap::<_, Vec<&Record>>::new();
    for record in records {
        let machine = text(&record.boot).unwrap_or(&record.host.0);
        for entry in accelerators(record) {
            let by_address = text(&entry.pci).map(|address| (Some(machine), address));
            if let Some(identity) = text(&entry.uuid).map(|uuid| (None, uuid)).or(by_address) {
                claims.entry(identity).or_default().push(record);
            }
        }
    }
    let is_contested = |by: &[&Record]| by.len() > 1 && !by.iter().all(|record| record.sharing);
    claims.into_iter().filter(move |(_, by)| is_contested(by)).map(|((_, device), by)| {
        Conflict::ClaimedTwice {
            device: device.to_owned(),
            host: by[0].host.0.clone(),
            ranks: by.iter().map(|record| record.rank).collect(),
        }
    })
}

fn accelerators(record: &Record) -> impl Iterator<Item = &Entry> {
    record.devices.iter().filter(|entry| entry.id.platform() != PlatformKind::Host)
}

fn text(text: &Option<Text>) -> Option<&str> {
    text.as_ref().map(|text| text.0.as_str())
}
