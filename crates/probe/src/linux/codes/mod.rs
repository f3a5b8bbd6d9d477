//! The probes whose answers are statuses. They print nothing that varies from run to run, so the
//! answers of two drivers can be compared with `diff`.

mod capture;
mod faults;
mod green;
mod handles;
mod memory;
mod sharing;
pub mod start;
mod waits;

use super::runner::Probe;

/// The probes that the pool's correctness depends on come first.
pub const PROBES: &[Probe] = &[
    memory::MAPPING,
    sharing::PROBE,
    waits::PROBE,
    capture::PROBE,
    green::PROBE,
    handles::PROBE,
    memory::PLAIN,
    start::NO_CONTEXT,
    start::FORK,
    start::VISIBILITY,
];

/// These probes fault the GPU, so they run only on request.
pub const FAULTS: &[Probe] = &[faults::STRAY, faults::STICKY];
