//! Kernels write and check whole blocks while the pool moves pages.
//!
//! `cargo test --release --test stress -- --ignored --test-threads=1` runs this on hardware, and
//! takes all of the first GPU's memory for a moment.

mod churn;
mod full;
mod patterns;

use std::time::Duration;

use fixtures::MIB;
use fixtures::rig::Rig;

use churn::Load;
use patterns::Patterns;

/// The control: without this test, kernels that did nothing would pass the others.
fn count_damage(rig: &Rig) {
    let (pool, patterns) = (rig.pool(16 * MIB), Patterns::load(&rig.device));
    let mut lane = patterns.lane(&pool);
    let mut stamped = lane.stamp(pool.alloc(5 * MIB + 4).unwrap(), 7);
    lane.inspect(&stamped);
    assert_eq!(lane.wrong_words(), 0);

    lane.stream.fill(stamped.block.slice_mut(5 * MIB - 4..).unwrap(), 0u32).unwrap();
    lane.inspect(&stamped);
    assert_eq!(lane.wrong_words(), 2);

    stamped.seed += 1;
    lane.inspect(&stamped);
    assert_eq!(lane.wrong_words(), 2 + stamped.block.len() / 4);
}

#[cfg(target_os = "linux")]
mod sim {
    use accel_device::sim::Sim;

    use super::*;

    fn run(test: impl FnOnce(&Rig)) {
        let sim = Sim::builder().memory(128 * MIB).build().unwrap();
        sim.set_foreign_usage(0, 21 * MIB);
        patterns::register_stand_ins(&sim);
        test(&Rig::on(&sim, true));
        assert_eq!(sim.violations(), [""; 0]);
        assert_eq!(sim.leaks(), [""; 0]);
    }

    #[test]
    fn the_kernels_count_every_wrong_word() {
        run(count_damage);
    }

    #[test]
    fn patterns_survive_while_pages_move() {
        run(|rig| churn::run(rig, Load { limit: 32 * MIB, steps: 150, time: Duration::ZERO }));
    }

    #[test]
    fn a_full_device_fails_cleanly_and_still_moves_pages() {
        run(full::run);
    }
}

mod gpu {
    use super::*;
    use fixtures::{GIB, out_of_memory};

    #[test]
    #[ignore = "needs a GPU"]
    fn the_kernels_count_every_wrong_word() {
        count_damage(&Rig::gpu(true));
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn patterns_survive_while_pages_move() {
        // Small blocks make for many moves, and large ones for kernels that run long.
        for limit in [64 * MIB, 2048 * MIB] {
            churn::run(&Rig::gpu(true), Load { limit, steps: 100, time: Duration::from_secs(6) });
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_full_device_fails_cleanly_and_still_moves_pages() {
        let rig = Rig::gpu(true);
        let elsewhere = out_of_memory(rig.pool(2 * MIB).alloc(4 * MIB)).used_elsewhere.unwrap();
        // That leaves room for our own context, and for a desktop.
        assert!(elsewhere < 2 * GIB, "others use this GPU, and filling it would starve them");
        full::run(&rig);
    }
}
