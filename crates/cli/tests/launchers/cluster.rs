//! The cluster's GPUs, and helpers to wait and to check reports.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use accel_device::sim::Sim;
use fixtures::cc::wrap_simulator;
use serde_json::{Value, json};

/// A driver that gives each node four GPUs. This panics outside the private cluster.
pub fn driver() -> &'static Path {
    static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
        assert!(env::var_os("ACCEL_CLUSTER").is_some(), "run this with `cargo xtask job-check`");
        let sim = Sim::builder().gpus(4).build().unwrap();
        // The cluster deletes its temporary folder.
        wrap_simulator("libnode.so", include_str!("node.c"), sim.library_path(), &env::temp_dir())
    });
    &DRIVER
}

#[track_caller]
pub fn wait_until(mut is_ready: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_ready() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never became ready");
        thread::sleep(Duration::from_millis(20));
    }
}

/// Checks that all ranks succeeded with one list. Returns each device as `rank id node/gpu`.
#[track_caller]
pub fn agreed(reports: &[Value]) -> Vec<String> {
    let devices = &reports[0]["devices"];
    for (rank, report) in reports.iter().enumerate() {
        assert_eq!((&report["error"], &report["rank"]), (&Value::Null, &json!(rank)));
        assert_eq!(&report["devices"], devices);
    }
    let describe = |(index, device): (usize, &Value)| {
        assert_eq!(device["global_id"], index);
        let (id, uuid) = (device["id"].as_str().unwrap(), device["uuid"].as_str().expect("a GPU"));
        format!("{} {id} {}/{}", device["process_index"], &uuid[5..6], &uuid[7..8])
    };
    devices.as_array().unwrap().iter().enumerate().map(describe).collect()
}

#[track_caller]
pub fn assert_fails(report: &Value, words: &str, missing: Value) {
    assert!(report["error"].as_str().is_some_and(|error| error.contains(words)), "{report:#}");
    assert_eq!(
        (&report["devices"], &report["missing_ranks"]),
        (&Value::Null, &missing),
        "{report:#}"
    );
}
