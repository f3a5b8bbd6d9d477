//! Holders, claims and libtpu's lock, with real processes and the real `/proc`.
//!
//! The ignored tests need root, a guest or Google's own programs. `cargo xtask tpu-check` runs them.

#![cfg(target_os = "linux")]

mod chips;
mod claims;
mod cuse;
mod files;
mod gpus;
mod guest;
mod lock;
mod peers;
mod root;
