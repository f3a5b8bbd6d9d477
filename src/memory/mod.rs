//! Allocating and copying memory, for any platform.

mod bfc;
mod dry_run;
mod pool;
mod source;
mod span;
mod stream;
pub(crate) mod trace;

pub use bfc::{Bfc, Block, ForeignBlock};
pub use dry_run::DryRun;
pub(crate) use pool::{Access, Arena, PoolParts, in_order};
pub use pool::{
    AddressFault, Allocation, Capture, GraphMemory, LabelUse, OutOfMemory, Pool, PoolBuilder,
    ProcessUse, Recording, Request, Stats,
};
pub use source::Source;
pub use stream::{Event, Slice, SliceMut, Stream};
pub(crate) use stream::{Fence, Location, NullQueue, Place, Queue, reach};
