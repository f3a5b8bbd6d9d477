//! Which of this machine's devices are this rank's.

use std::ops::Range;

use accel_device::{Device, PlatformKind, System, Unavailable};

use crate::launcher::{Binding, Placement};
use crate::{Error, Result};

/// A rank's own devices, from [`Job::share`](crate::Job::share).
#[derive(Clone, Debug)]
pub struct Share {
    devices: Vec<Device>,
    passed_over: Vec<Unavailable>,
}

impl Share {
    pub(crate) fn of(place: &Placement, system: &System) -> Result<Self> {
        let choice = system.choose()?;
        let own = own_part(place, choice.platform(), choice.devices().len())?;
        Ok(Self { devices: choice.devices()[own].into(), passed_over: choice.passed_over().into() })
    }

    /// The devices. There is at least one, and all are of one platform.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// Why each platform of higher priority was not chosen.
    pub fn passed_over(&self) -> &[Unavailable] {
        &self.passed_over
    }
}

fn own_part(place: &Placement, platform: PlatformKind, visible: usize) -> Result<Range<usize>> {
    let (rank, ranks) = place.local.unwrap_or((0, 1));
    let takes_all = match (platform, place.binding) {
        (PlatformKind::Cuda, Binding::PartOf(gpus)) if ranks > gpus && !place.sharing => {
            return Err(Error::TooManyRanks { ranks, devices: gpus as usize, platform });
        }
        (PlatformKind::Cuda, Binding::UpTo(gpus)) => visible <= gpus as usize,
        (PlatformKind::Cuda, Binding::PartOf(_)) | (PlatformKind::Host, _) => true,
        _ => false,
    };
    if takes_all {
        return Ok(0..visible);
    }
    let (first, count) = match visible / ranks as usize {
        0 if place.sharing => (rank as usize % visible, 1),
        0 => return Err(Error::TooManyRanks { ranks, devices: visible, platform }),
        each => (rank as usize * each, each),
    };
    Ok(first..first + count)
}
