//! Making a trace from a pool's calls, and writing one as text.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use super::{Trace, TraceEvent};

const HEADER: &str = "# accel-device trace: `a ID BYTES [STREAM]` allocates, `f ID` frees";

impl Trace {
    /// Writes the text that [`Trace::read`] reads.
    ///
    /// # Errors
    ///
    /// If `text` fails.
    pub fn write(&self, text: impl Write) -> io::Result<()> {
        let mut text = BufWriter::new(text);
        writeln!(text, "{HEADER}")?;
        for event in &self.events {
            match *event {
                TraceEvent::Alloc { slot, bytes, stream: 0 } => writeln!(text, "a {slot} {bytes}"),
                TraceEvent::Alloc { slot, bytes, stream } => {
                    writeln!(text, "a {slot} {bytes} {stream}")
                }
                TraceEvent::Free { slot } => writeln!(text, "f {slot}"),
            }?;
        }
        text.flush()
    }
}

/// Builds a trace from a pool's calls. It keeps to the limits, so that the trace can be read back.
pub(crate) struct Recorder {
    trace: Trace,
    slots_by_address: HashMap<u64, u32>,
    empty_slots: Vec<u32>,
    streams: HashMap<usize, u16>,
}

impl Recorder {
    /// A stream is identified by any number that the caller chooses.
    pub(crate) fn new(default_stream: usize) -> Self {
        Self {
            trace: Trace { events: Vec::new(), lines: Vec::new(), slots: 0, streams: 1 },
            slots_by_address: HashMap::new(),
            empty_slots: Vec::new(),
            streams: HashMap::from([(default_stream, 0)]),
        }
    }

    pub(crate) fn alloc(&mut self, address: u64, bytes: u64, stream: usize) {
        // A block that was being allocated as the recording began may be reported twice.
        self.free(address);
        if self.is_full() {
            return;
        }
        let slot = self.empty_slots.pop().unwrap_or(self.trace.slots as u32);
        self.trace.slots = self.trace.slots.max(slot as usize + 1);
        self.slots_by_address.insert(address, slot);

        let next = (self.streams.len() % Trace::MAX_STREAMS) as u16;
        let stream = *self.streams.entry(stream).or_insert(next);
        self.trace.streams = self.streams.len().min(Trace::MAX_STREAMS);
        self.push(TraceEvent::Alloc { slot, bytes, stream });
    }

    pub(crate) fn free(&mut self, address: u64) {
        if !self.is_full()
            && let Some(slot) = self.slots_by_address.remove(&address)
        {
            self.empty_slots.push(slot);
            self.push(TraceEvent::Free { slot });
        }
    }

    pub(crate) fn finish(self) -> Trace {
        if self.is_full() {
            log::warn!("the recording stopped at {} events", Trace::MAX_EVENTS);
        }
        self.trace
    }

    fn is_full(&self) -> bool {
        self.trace.events.len() == Trace::MAX_EVENTS
    }

    fn push(&mut self, event: TraceEvent) {
        self.trace.events.push(event);
        // The line that it is written on, below the header.
        self.trace.lines.push(self.trace.events.len() as u32 + 1);
    }
}
