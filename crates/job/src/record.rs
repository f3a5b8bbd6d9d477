//! What one rank tells the others. It travels as JSON, whose unknown keys are ignored.

use std::{fs, result};

use accel_device::{Device, DeviceId, PlatformKind, Severity, Unavailable};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::engine::Member;
use crate::error::printable;
use crate::{Error, Result, Share};

/// The longest record. Some 200 devices fit.
pub(crate) const MAX_RECORD: usize = 32 << 10;
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    pub(crate) rank: u32,
    size: u32,
    pub(crate) host: Text,
    /// The kernel's boot id, which containers on one machine share though their host names differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) boot: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tf_task: Option<Text>,
    pub(crate) sharing: bool,
    pub(crate) devices: Vec<Entry>,
    /// Why the rank has only the host. `None` if it has accelerators, or asked for the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fallback: Option<Vec<Reason>>,
    /// Why it has no device at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failure: Option<Text>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    #[serde(serialize_with = "write_id", deserialize_with = "read_id")]
    pub(crate) id: DeviceId,
    pub(crate) name: Text,
    pub(crate) memory: Option<u64>,
    pub(crate) uuid: Option<Text>,
    pub(crate) pci: Option<Text>,
}

/// The finding that made a rank pass over a platform.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reason {
    pub(crate) platform: Text,
    pub(crate) code: Text,
    pub(crate) text: Text,
    pub(crate) is_fault: bool,
}

/// Text that is safe to show, whoever wrote it.
#[derive(Serialize, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Text(pub(crate) String);

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Self {
        Self(printable(text.as_ref()))
    }
}

impl Record {
    pub(crate) fn of(member: &Member<'_>, share: Result<Share>) -> Self {
        let devices = share.as_ref().map_or(&[][..], Share::devices);
        let passed_over = share.as_ref().map_or(&[][..], Share::passed_over);
        let fell_back = !passed_over.is_empty() && devices[0].id().platform() == PlatformKind::Host;
        Self {
            version: VERSION,
            rank: member.rank,
            size: member.size,
            host: member.host().into(),
            boot: boot_id().map(Text::from),
            tf_task: member.place.tf_task.as_ref().map(Text::from),
            sharing: member.place.sharing,
            devices: devices.iter().map(Entry::of).collect(),
            fallback: fell_back.then(|| passed_over.iter().filter_map(Reason::of).collect()),
            failure: share.as_ref().err().map(|why| why.to_string().into()),
        }
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        let bytes = serde_json::to_vec(self).expect("a record has only strings and numbers");
        check_length(self.rank, bytes.len())?;
        Ok(bytes)
    }

    pub(crate) fn decode(bytes: &[u8], rank: u32, size: u32) -> Result<Self> {
        #[derive(Deserialize)]
        struct Any {
            version: u32,
        }
        let invalid = |reason| Error::InvalidPeer { rank, reason };
        let unreadable = |why| invalid(printable(&format!("not a list of devices: {why}")));

        check_length(rank, bytes.len())?;
        let Any { version } = serde_json::from_slice(bytes).map_err(unreadable)?;
        if version != VERSION {
            return Err(invalid(format!("it speaks version {version}, and this rank {VERSION}")));
        }
        let record: Self = serde_json::from_slice(bytes).map_err(unreadable)?;
        if (record.rank, record.size) != (rank, size) {
            let claim = format!("it calls itself rank {} of {}", record.rank, record.size);
            return Err(invalid(format!("{claim}, where rank {rank} of {size} was expected")));
        }
        if record.devices.is_empty() != record.failure.is_some() {
            return Err(invalid("it must have either devices or a reason for none".to_owned()));
        }
        Ok(record)
    }
}

pub(crate) fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}

pub(crate) fn check_length(rank: u32, length: usize) -> Result<()> {
    if length <= MAX_RECORD {
        return Ok(());
    }
    Err(Error::InvalidPeer { rank, reason: format!("it is longer than {MAX_RECORD} bytes") })
}

impl Entry {
    fn of(device: &Device) -> Self {
        Self {
            id: device.id(),
            name: device.name().into(),
            memory: device.memory_bytes(),
            uuid: device.uuid().map(Text::from),
            pci: device.pci_address().map(Text::from),
        }
    }
}

impl Reason {
    fn of(why: &Unavailable) -> Option<Self> {
        let cause = why.findings().first()?;
        Some(Self {
            platform: why.platform().name().into(),
            code: cause.code().into(),
            text: why.to_string().into(),
            is_fault: cause.severity() != Severity::Info,
        })
    }
}

fn write_id<S: Serializer>(id: &DeviceId, to: S) -> result::Result<S::Ok, S::Error> {
    to.collect_str(id)
}

fn read_id<'de, D: Deserializer<'de>>(from: D) -> result::Result<DeviceId, D::Error> {
    String::deserialize(from)?.parse().map_err(de::Error::custom)
}
