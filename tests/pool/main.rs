//! The pool's promises, on sources with no memory behind them.

mod model;
mod raw;
mod settings;
mod source;
mod statistics;
#[path = "../support/mod.rs"]
mod support;
