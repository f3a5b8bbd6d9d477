//! Findings about CUDA, with one file for each kind of evidence.
//!
//! [`start`] combines them to explain why the driver gave no GPU, root cause first.

mod environment;
pub(super) mod health;
pub(super) mod kernel_module;
pub(super) mod library;
mod nodes;
pub(super) mod occupancy;
pub(super) mod start;
mod version;
