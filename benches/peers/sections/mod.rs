//! What is measured. Each section prints its tables and checks its targets.

mod core;
mod footprint;
mod host_memory;
mod limit;
mod scale;
mod speed;
mod startup;
mod threads;

use anyhow::Result;
use clap::ValueEnum;
use harness::report::Report;

use crate::Bench;

#[derive(Clone, Copy, ValueEnum)]
pub enum Section {
    /// Time per operation on the six traces
    Speed,
    /// The bare `Bfc` against offset-allocator
    Core,
    /// Two threads on their own streams, and sixteen on one
    Threads,
    /// Up to a million live blocks, and many equal holes
    Scale,
    /// The smallest limit under which each trace completes
    Limit,
    /// Pages moved per training step under tight limits
    Moves,
    /// Peak reserved memory and handles, with room to spare
    Footprint,
    /// The pool's own use of the heap
    HostMemory,
    /// `devices list` against an empty program
    Startup,
}

impl Section {
    pub fn run(self, bench: &Bench, report: &mut Report) -> Result<()> {
        match self {
            Self::Speed => speed::run(bench, report),
            Self::Core => core::run(bench, report),
            Self::Threads => threads::run(bench, report),
            Self::Scale => scale::run(bench, report),
            Self::Limit => limit::smallest(bench, report),
            Self::Moves => limit::moves(bench, report),
            Self::Footprint => footprint::run(bench, report),
            Self::HostMemory => host_memory::run(report),
            Self::Startup => startup::run(report),
        }
    }
}
