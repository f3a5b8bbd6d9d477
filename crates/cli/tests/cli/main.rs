//! The `devices` command, run as its users run it.

#[cfg(target_os = "linux")]
#[allow(dead_code)]
#[path = "../../../../tests/holders/actor.rs"]
mod actor;
mod completions;
mod doctor;
mod holders;
mod job;
mod list;
mod machines;
mod plot;
mod released;
mod replay;
mod run;
mod system_calls;
