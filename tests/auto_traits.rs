//! Pins the auto traits of public types, which programs rely on although no signature shows them.

use std::error::Error as StdError;

use accel_device::*;

macro_rules! assert_all {
    ($bounds:tt: $($type:ty),* $(,)?) => { $(assert_all!(@one $bounds $type);)* };
    (@one [$($bounds:tt)*] $type:ty) => {
        const _: () = {
            const fn has<T: $($bounds)*>() {}
            has::<$type>();
        };
    };
}

assert_all!([Clone + Send + Sync]:
    System, Platform, Survey, Choice, Device, Finding, Holders, Holder, Pool, Event, Module, Kernel,
    Trace,
);
assert_all!([Send + Sync]: Allocation, Stream, Capture, GraphMemory, Recording, Bfc, Block, Claim, TpuLock);
assert_all!([StdError + Send + Sync + 'static]:
    Error, Unavailable, OutOfMemory, DriverError, ClaimError, TraceError, ParseSizeError, ForeignBlock,
);
