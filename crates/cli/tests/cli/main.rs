//! The `devices` command, run as its users run it.

mod list;
mod replay;
mod run;
