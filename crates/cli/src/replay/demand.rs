//! What a trace asks for, whichever pool serves it.

use accel_device::{Trace, TraceEvent};

/// The bytes that are live after each event. No sum of a trace's sizes overflows 128 bits.
pub fn live_bytes(trace: &Trace) -> impl Iterator<Item = u128> {
    let mut sizes = vec![0; trace.slots()];
    trace.events().iter().scan(0, move |live, &event| {
        let (slot, bytes) = match event {
            TraceEvent::Alloc { slot, bytes, .. } => (slot, bytes.into()),
            TraceEvent::Free { slot } => (slot, 0),
            _ => return Some(*live),
        };
        *live = *live + bytes - std::mem::replace(&mut sizes[slot as usize], bytes);
        Some(*live)
    })
}
