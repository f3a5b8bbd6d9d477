//! `devices job` under real launchers and on a real etcd, over simulated GPUs.
//!
//! `cargo xtask job-check` runs these, in the private cluster of `crates/xtask/scripts/cluster.sh`.

#![cfg(target_os = "linux")]

#[allow(dead_code)]
#[path = "../../../../tests/holders/actor.rs"]
mod actor;
mod cluster;
mod etcd;
mod etcd_server;
mod launched;
#[allow(dead_code)]
#[path = "../cli/run.rs"]
mod run;
