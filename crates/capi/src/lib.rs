//! `libaccel_device.so`. `include/accel_device.h`, in the crate `accel-device`, documents it.
//!
//! Pointers from C arrive as `Option`s of references, so that null is checked and the header's
//! promise of valid pointers is all that is taken on trust.

mod devices;
mod memory;
mod pools;
mod status;
mod streams;
mod torch;
