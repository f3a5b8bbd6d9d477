//! Memory management that knows no platform.

pub(crate) mod trace;

mod bfc;
mod span;

pub use bfc::{Bfc, Block, ForeignBlock};
