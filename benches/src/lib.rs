//! Tables, timing and workloads, which the `gpu` and `peers` benchmarks share.

#![allow(missing_docs, missing_debug_implementations, reason = "only the benchmarks use it")]

pub mod report;
pub mod timing;
pub mod workload;
