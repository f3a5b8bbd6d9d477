//! The `devices` command, run as its users run it.

mod holders;
mod list;
mod plot;
mod replay;
mod run;
