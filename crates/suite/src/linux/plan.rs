//! The parts, their order and their time limits.
//!
//! A call is one run of `run.sh`. The parts come in groups, each of which fits one call even if
//! every part runs to its limit. The most important parts come first.

use std::time::Duration;

use anyhow::Result;

use super::parts;
use super::session::Session;

/// The default limit of a whole call.
pub const CALL_SECONDS: u64 = 540;

pub struct Part {
    pub name: &'static str,
    pub seconds: u64,
    pub driver: Driver,
    pub run: fn(&Session) -> Result<()>,
}

impl Part {
    /// The part's own limit or, if that is more, the time left minus the limits of the later parts.
    pub fn limit(&self, time_left: Duration, to_come: &[&Self]) -> Duration {
        let promised = Duration::from_secs(to_come.iter().map(|part| part.seconds).sum());
        time_left.saturating_sub(promised).max(Duration::from_secs(self.seconds))
    }
}

#[derive(Clone, Copy)]
pub enum Driver {
    /// A helper process keeps the driver initialised. See `warm.rs`.
    Warm,
    /// No process may have the GPU open while the part runs.
    Cold,
}

pub const GROUPS: [(&str, &[Part]); 2] = [("first", FIRST), ("second", SECOND)];

const FIRST: &[Part] = &[
    Part { name: "list", seconds: 35, driver: Driver::Cold, run: parts::list },
    Part { name: "conformance", seconds: 110, driver: Driver::Warm, run: parts::conformance },
    Part { name: "codes", seconds: 90, driver: Driver::Warm, run: parts::codes },
    Part { name: "costs", seconds: 75, driver: Driver::Warm, run: parts::costs },
    Part { name: "speed", seconds: 210, driver: Driver::Warm, run: parts::speed },
];

const SECOND: &[Part] = &[
    Part { name: "doctor", seconds: 20, driver: Driver::Cold, run: parts::doctor },
    Part { name: "example", seconds: 15, driver: Driver::Warm, run: parts::example },
    Part { name: "replay", seconds: 80, driver: Driver::Warm, run: parts::replay },
    Part { name: "stress", seconds: 70, driver: Driver::Warm, run: parts::stress },
    Part { name: "cudarc", seconds: 55, driver: Driver::Warm, run: parts::cudarc },
    Part { name: "holders", seconds: 60, driver: Driver::Cold, run: parts::holders },
    Part { name: "training", seconds: 160, driver: Driver::Warm, run: parts::training },
    Part { name: "frameworks", seconds: 60, driver: Driver::Warm, run: parts::frameworks },
];

/// This part is in no group, since it makes the GPU fault on purpose.
pub const FAULTS: &Part =
    &Part { name: "faults", seconds: 90, driver: Driver::Warm, run: parts::faults };

/// The parts that run when the command line names none.
pub fn default_parts(simulated: bool) -> Vec<&'static Part> {
    GROUPS.iter().flat_map(|&(_, parts)| parts).chain(simulated.then_some(FAULTS)).collect()
}

/// The parts that the name of a part or of a group stands for.
pub fn named(name: &str) -> Option<Vec<&'static Part>> {
    match GROUPS.iter().find(|(group, _)| *group == name) {
        Some((_, parts)) => Some(parts.iter().collect()),
        None => default_parts(true).into_iter().find(|it| it.name == name).map(|it| vec![it]),
    }
}

#[cfg(test)]
mod tests {
    use super::super::bundle::SETUP_LIMIT;
    use super::*;

    #[test]
    fn each_group_fits_nine_minutes_with_every_part_at_its_limit() {
        assert_eq!(CALL_SECONDS, 9 * 60);
        for (name, parts) in GROUPS {
            let seconds: u64 = parts.iter().map(|part| part.seconds).sum();
            assert!(SETUP_LIMIT.as_secs() + seconds <= CALL_SECONDS, "{name} takes {seconds} s");
        }
    }

    #[test]
    fn a_part_gets_the_time_that_earlier_ones_saved_and_none_of_later_ones() {
        let parts = named("first").unwrap();
        let limit = |left| parts[1].limit(Duration::from_secs(left), &parts[2..]).as_secs();
        assert_eq!([limit(535), limit(485), limit(100)], [160, 110, 110]);
    }

    #[test]
    fn the_first_call_gives_conformance_the_probes_and_speed() {
        let names: Vec<_> = named("first").unwrap().iter().map(|part| part.name).collect();
        assert_eq!(names, ["list", "conformance", "codes", "costs", "speed"]);
    }
}
