//! Threads and streams that crowd a small pool, so that pages keep moving under queued kernels.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use accel_device::{Error, Pool};
use fastrand::Rng;
use fixtures::kernels::Kernels;
use fixtures::rig::Rig;

use crate::patterns::{Lane, Patterns, Stamped};

const THREADS: u64 = 4;
const STREAMS_EACH: usize = 3;

/// Each thread takes `steps` steps, and goes on until `time` has passed too.
#[derive(Clone, Copy)]
pub struct Load {
    pub limit: u64,
    pub steps: u32,
    pub time: Duration,
}

struct Churn {
    load: Load,
    pool: Pool,
    patterns: Patterns,
    kernels: Kernels,
    /// Blocks wait here for any thread to check or free them.
    blocks: Mutex<Vec<Stamped>>,
}

pub fn run(rig: &Rig, load: Load) {
    let churn = &Churn {
        load,
        pool: rig.pool(load.limit),
        patterns: Patterns::load(&rig.device),
        kernels: Kernels::load(&rig.device),
        blocks: Mutex::default(),
    };
    let mut last = churn.patterns.lane(&churn.pool);
    // The lanes are created first, since a full pool would have no room for a late one's counter.
    let lanes = |_| [(); STREAMS_EACH].map(|()| churn.patterns.lane(&churn.pool));
    let lanes: Vec<_> = (0..THREADS).map(lanes).collect();
    let checked: u64 = thread::scope(|scope| {
        let spawn = |(lanes, seed)| scope.spawn(move || churn.work(lanes, seed));
        let threads: Vec<_> = lanes.into_iter().zip(0..).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    churn.blocks.lock().unwrap().drain(..).for_each(|stamped| last.inspect(&stamped));
    assert_eq!(last.wrong_words(), 0);

    let stats = churn.pool.stats();
    println!("{checked} blocks were checked, and {} pages moved", stats.pages_moved);
    assert!(checked > 0 && stats.pages_moved > 0, "the test put no strain on the pool");
    assert!(stats.peak_reserved <= load.limit);
    drop(last);
    churn.pool.trim().unwrap();
    assert_eq!(churn.pool.stats().reserved, 0);
}

impl Churn {
    /// Returns how many blocks it checked.
    fn work(&self, mut lanes: [Lane; STREAMS_EACH], seed: u64) -> u64 {
        let (mut rng, start, mut checked) = (Rng::with_seed(seed), Instant::now(), 0);
        for _ in
            (0..).take_while(|&step| step < self.load.steps || start.elapsed() < self.load.time)
        {
            let lane = &mut lanes[rng.usize(..STREAMS_EACH)];
            // Dropping a block while its work is queued exercises the fences.
            if rng.u32(..8) == 0 {
                self.kernels.stall(&lane.stream, Duration::from_micros(rng.u64(..1000))).unwrap();
            }
            let most_words = (self.load.limit / 4 / 4) >> rng.choice([0, 0, 2, 8]).unwrap();
            let checks = match self.pool.alloc_on(&lane.stream, 4 * rng.u64(1..=most_words)) {
                Ok(block) => {
                    let stamped = lane.stamp(block, rng.u32(..));
                    self.blocks.lock().unwrap().push(stamped);
                    rng.usize(..2)
                }
                Err(Error::OutOfMemory(_)) => 3,
                Err(error) => panic!("{error}"),
            };
            for _ in 0..checks {
                let Some(stamped) = self.take(&mut rng) else { break };
                lane.inspect(&stamped);
                checked += 1;
                if rng.u32(..4) == 0 {
                    self.blocks.lock().unwrap().push(stamped);
                }
            }
        }
        assert_eq!(lanes.map(|lane| lane.wrong_words()), [0; STREAMS_EACH]);
        checked
    }

    fn take(&self, rng: &mut Rng) -> Option<Stamped> {
        let mut blocks = self.blocks.lock().unwrap();
        let index = rng.choice(0..blocks.len())?;
        Some(blocks.swap_remove(index))
    }
}
