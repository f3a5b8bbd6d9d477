//! Timing that tolerates other load on the machine.

use std::time::{Duration, Instant};

use anyhow::Result;

/// Rounds that are run first and not counted.
const WARM_UP: usize = 2;

/// One contender's times, in seconds, in ascending order.
pub struct Samples(Vec<f64>);

impl Samples {
    /// The figure for one thread, where noise can only add time.
    pub fn first_decile(&self) -> f64 {
        self.0[self.0.len() / 10]
    }

    /// The figure for several threads, whose quickest rounds are those with no contention.
    pub fn median(&self) -> f64 {
        self.0[self.0.len() / 2]
    }
}

/// Runs each contender's `turn` once per round, so that a slow period affects all alike. The order
/// is shuffled for each round, so that no contender always inherits the same CPU cache contents.
pub fn interleave<T>(
    contenders: &mut [T],
    rounds: usize,
    mut turn: impl FnMut(&mut T) -> Result<Duration>,
) -> Result<Vec<Samples>> {
    let mut times = vec![Vec::new(); contenders.len()];
    let mut order: Vec<usize> = (0..contenders.len()).collect();
    let mut rng = fastrand::Rng::with_seed(0);
    for _ in 0..WARM_UP + rounds {
        rng.shuffle(&mut order);
        for &index in &order {
            times[index].push(turn(&mut contenders[index])?.as_secs_f64());
        }
    }
    let samples = |mut times: Vec<f64>| {
        times.drain(..WARM_UP);
        times.sort_by(f64::total_cmp);
        Samples(times)
    };
    Ok(times.into_iter().map(samples).collect())
}

pub fn time(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed())
}
