//! Diagnosis of made-up hosts. Most tests rebuild the host of a public bug report, which they cite.

#![cfg(target_os = "linux")]

#[allow(dead_code)]
#[path = "../holders/actor.rs"]
mod actor;
#[path = "../support/child.rs"]
mod child;
mod cuda;
mod cuda_reports;
mod expect;
mod gpu_host;
#[allow(dead_code)]
#[path = "../holders/host.rs"]
mod host;
#[allow(dead_code)]
#[path = "../discovery/machine.rs"]
mod machine;
mod restrict;
mod tpu;
mod tpu_reports;
