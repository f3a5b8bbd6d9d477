//! Devices across a job: who this process is, which devices are its own, and every rank's devices.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use accel_device::System;
//! use accel_device_job::{Engine, Job};
//!
//! let (job, system) = (Job::detect()?, System::new()); // reads the environment, and nothing else
//! let mine = job.share(&system)?;                      // looks at this machine only
//! let all = job.exchange(&system, Engine::automatic(), Duration::from_secs(60))?;
//! for device in all.devices() {
//!     println!("{}: {} on {}", device.global_id(), device.id(), device.host());
//! }
//! # Ok::<(), accel_device_job::Error>(())
//! ```
//!
//! Only [`Job::exchange`] contacts anything. It connects, exchanges and disconnects in one call,
//! over an [`Engine`] that the cluster already runs. The feature `etcd` adds the engine for
//! launchers that have none of their own.

#![deny(unsafe_code)]

mod engine;
mod environment;
mod error;
mod job;
mod launcher;
mod record;
mod roster;
mod share;

pub use engine::Engine;
pub use error::{Error, Result};
pub use job::Job;
pub use launcher::Launcher;
pub use roster::{Conflict, JobDevice, Roster};
pub use share::Share;
