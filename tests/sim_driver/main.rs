//! Each rule of the simulated driver fires, seen through the raw bindings.

#![cfg(target_os = "linux")]

#[macro_use]
mod rig;

mod capture;
mod controls;
mod kernels;
mod memory;
mod races;
mod streams;
