//! The probes whose answers are statuses. They print nothing that varies from run to run, so the
//! answers of two drivers can be compared with `diff`.

mod capture;
mod faults;
mod handles;
mod memory;
pub mod start;
mod waits;

use super::runner::Probe;

pub const PROBES: &[Probe] = &[
    memory::MAPPING,
    memory::PLAIN,
    waits::PROBE,
    capture::PROBE,
    handles::PROBE,
    start::NO_CONTEXT,
    start::FORK,
    start::VISIBILITY,
];

/// Put only when they are asked for.
pub const FAULTS: &[Probe] = &[faults::STRAY, faults::STICKY];
