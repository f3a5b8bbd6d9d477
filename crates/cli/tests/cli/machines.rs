//! `list` and `replay` on every machine that the simulator poses as.

#![cfg(target_os = "linux")]

use accel_device::sim::{Machine, Sim};
use fixtures::command::run;

use crate::devices;

const TRACE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../benches/traces/resnet50-train.trace.gz");

#[test]
fn each_is_listed_and_replays_a_real_models_trace() {
    for &machine in Machine::ALL {
        // On an integrated GPU the command reads this machine's own MemAvailable, and keeps back a
        // margin that grows with the GPU's memory.
        let sim = Sim::builder().pose_as(machine).memory(16 << 30).build().unwrap();
        let on_it = |arguments: &[&str], virtual_memory| {
            let mut command = devices(arguments);
            command.env("ACCEL_CUDA_LIBRARY", sim.library_path());
            run(command.env("ACCEL_VIRTUAL_MEMORY", virtual_memory))
        };
        let listed = on_it(&["list", "--require", "cuda"], "");
        let name = sim.system().device("cuda:0").unwrap().name().to_owned();
        assert!(listed.code == Some(0) && listed.stdout.contains(&name), "{listed:?}");

        for virtual_memory in ["", "0"] {
            let arguments = ["replay", TRACE, "--device", "cuda:0", "--verify", "--json"];
            let report = on_it(&arguments, virtual_memory).json(0);
            assert_eq!(report["events"], report["total_events"], "{machine:?}");
            assert!(report["verified_blocks"].as_u64().unwrap() > 1000, "{machine:?}");
        }
    }
}
