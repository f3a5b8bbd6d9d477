//! Divides the benchmark's time, so that a slow or hung step leaves time for the later ones.

use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Budget {
    deadline: Instant,
}

impl Budget {
    pub fn new(time: Duration) -> Self {
        Self { deadline: Instant::now() + time }
    }

    pub fn left(self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// A fraction of what is left. What a step does not use stays for the later ones.
    pub fn share(self, fraction: f64) -> Self {
        Self::new(self.left().mul_f64(fraction))
    }

    /// The time left, as an argument for another program. It is at least 1, since `timeout` reads 0
    /// as no limit.
    pub fn whole_seconds(self) -> String {
        self.left().as_secs().max(1).to_string()
    }
}
