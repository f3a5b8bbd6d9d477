//! Each device's shared pool, and the variables that set it up.

use accel_device::sim::Sim;
use accel_device::{Pool, Result, System};
use fixtures::{GIB, MIB, child, message};

fn pool_under(sim: &Sim, device: &str, variables: &[(&str, &str)]) -> Result<Pool> {
    let system =
        System::builder().cuda_library(sim.library_path()).environment(variables.iter().copied());
    system.build().device(device)?.pool()
}

#[test]
fn is_shared_by_all_who_load_the_same_driver() {
    let (sim, other) = (Sim::builder().gpus(2).build().unwrap(), Sim::new());
    let _block = pool_under(&sim, "cuda:0", &[]).unwrap().alloc(MIB).unwrap();
    let in_use = |sim, device| pool_under(sim, device, &[]).unwrap().stats().in_use;
    assert_eq!(
        [in_use(&sim, "cuda:0"), in_use(&sim, "cuda:1"), in_use(&other, "cuda:0")],
        [MIB, 0, 0]
    );
}

#[test]
fn follows_the_variables() {
    for (limit, preallocate, expected) in [
        ("", "", (80 * GIB, 0)),
        ("75%", "no", (60 * GIB, 0)),
        (" 12.5 % ", "TRUE", (10 * GIB, 10 * GIB)),
        ("1.5GiB", "1", (3 * GIB / 2, 3 * GIB / 2)),
        ("16 gb", "0", (16_000_000_000, 0)),
        // Nine tenths of the 20 GiB that are free, in whole pages.
        ("", "on", (80 * GIB, 18 * GIB)),
    ] {
        let sim = Sim::new();
        sim.set_foreign_usage(0, 60 * GIB);
        let variables = [("ACCEL_MEMORY_LIMIT", limit), ("ACCEL_PREALLOCATE", preallocate)];
        let stats = pool_under(&sim, "cuda:0", &variables).unwrap().stats();
        assert_eq!((stats.limit.unwrap(), stats.reserved), expected, "{variables:?}");
    }
}

#[test]
fn uses_regions_when_told_to() {
    for (value, expected) in [("", [0, 1]), ("1", [0, 1]), ("0", [1, 0]), (" False ", [1, 0])] {
        let sim = Sim::new();
        let pool = pool_under(&sim, "cuda:0", &[("ACCEL_VIRTUAL_MEMORY", value)]).unwrap();
        drop(pool.alloc(MIB).unwrap());
        assert_eq!(["cuMemAlloc", "cuMemCreate"].map(|to| sim.calls_to(to)), expected, "{value:?}");
    }
}

#[test]
fn names_a_variable_that_cannot_be_read() {
    let sim = Sim::new();
    for (variable, value, reason) in [
        ("ACCEL_MEMORY_LIMIT", "0.75", "a fraction needs a unit"),
        ("ACCEL_MEMORY_LIMIT", "75", "75 B is less than the smallest limit"),
        ("ACCEL_MEMORY_LIMIT", "150%", "a share is above 0% and at most 100%"),
        ("ACCEL_MEMORY_LIMIT", "nan%", "a share is above 0% and at most 100%"),
        ("ACCEL_PREALLOCATE", "maybe", "write 1 or true"),
        ("ACCEL_VIRTUAL_MEMORY", "regions", "write 1 or true"),
    ] {
        let error = message(pool_under(&sim, "cuda:0", &[(variable, value)]));
        assert!(error.starts_with(&format!("{variable}={value:?}: {reason}")), "{error}");
    }
    assert_eq!(sim.context_retains(0), 0);
}

#[test]
fn the_host_never_preallocates_and_a_forked_child_gets_its_own() {
    let sim = Sim::new();
    let host = || pool_under(&sim, "host", &[("ACCEL_PREALLOCATE", "1")]).unwrap();
    assert_eq!(host().stats().reserved, 0);
    let _block = host().alloc(MIB).unwrap();
    let device = sim.system().device("host").unwrap();
    let status = child::run(|| {
        let pool = device.pool().unwrap();
        let _block = pool.alloc(4).unwrap();
        assert_eq!(pool.stats().in_use, 4);
    });
    assert_eq!(status, 0);
}
