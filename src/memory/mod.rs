//! Allocating and copying memory, for any platform.

mod bfc;
mod copy;
mod dry_run;
mod pool;
pub(crate) mod queue;
mod slice;
mod source;
mod span;
pub(crate) mod trace;

pub use bfc::{Bfc, Block, ForeignBlock};
pub(crate) use copy::reach;
pub use dry_run::DryRun;
pub(crate) use pool::{Access, Arena, PoolParts, in_order};
pub use pool::{
    AddressFault, Allocation, Capture, GraphMemory, LabelUse, OutOfMemory, Pool, PoolBuilder,
    ProcessUse, Recording, Request, Stats,
};
pub use slice::{Slice, SliceMut};
pub use source::Source;
