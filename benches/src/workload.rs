//! Sequences of operations, in the one form that every contender plays.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use accel_device::{Trace, TraceEvent};
use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;

/// Traces that other people recorded on GPUs. The repository does not include them.
pub const PUBLIC_TRACES: &str = "../shared/traces/public";

/// Allocates `bytes` into `slot` or, if `bytes` is zero, frees what is there.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Op {
    pub bytes: u64,
    pub slot: u32,
}

impl Op {
    pub fn alloc(slot: usize, bytes: u64) -> Self {
        Self { bytes, slot: slot.try_into().expect("a slot fits 32 bits") }
    }

    pub fn free(slot: usize) -> Self {
        Self::alloc(slot, 0)
    }
}

/// A trace that ends by freeing whatever is live, so that it can be played again.
pub struct Workload {
    pub name: String,
    pub ops: Vec<Op>,
    pub slots: usize,
    pub peak_live: u64,
    /// The number of training steps, if the trace is of a training run.
    pub steps: Option<u32>,
}

impl Workload {
    fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        GzDecoder::new(BufReader::new(File::open(path)?)).read_to_string(&mut text)?;
        let trace = Trace::read(text.as_bytes())?;
        ensure!(trace.streams() == 1, "the peers are driven on one stream");

        let mut sizes = vec![0; trace.slots()];
        let (mut ops, mut live, mut peak_live) = (Vec::new(), 0, 0);
        for &event in trace.events() {
            let op = match event {
                TraceEvent::Alloc { slot, bytes, .. } => Op { bytes, slot },
                TraceEvent::Free { slot } => Op { bytes: 0, slot },
                _ => continue,
            };
            let before = std::mem::replace(&mut sizes[op.slot as usize], op.bytes);
            // Leaves out empty blocks, which XLA refuses.
            if before != op.bytes {
                ops.push(op);
            }
            live = live + op.bytes - before;
            peak_live = peak_live.max(live);
        }
        ops.extend((0..sizes.len()).filter(|&slot| sizes[slot] != 0).map(Op::free));

        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = file_name.trim_end_matches(".trace.gz").to_owned();
        Ok(Self { name, ops, slots: sizes.len(), peak_live, steps: steps_in_header(&text) })
    }
}

/// Reads a comment such as `# shapes: 40 steps, batch 32`.
fn steps_in_header(text: &str) -> Option<u32> {
    let shapes = text.lines().find_map(|line| line.strip_prefix("# shapes: "))?;
    shapes.split_once(" steps")?.0.parse().ok()
}

pub struct Traces {
    /// The six traces in `benches/traces`.
    pub recorded: Vec<Workload>,
    /// The traces in [`PUBLIC_TRACES`], if that folder exists.
    pub public: Vec<Workload>,
}

impl Traces {
    pub fn load() -> Result<Self> {
        let benches = Path::new(env!("CARGO_MANIFEST_DIR"));
        let public = benches.join("..").join(PUBLIC_TRACES);
        Ok(Self {
            recorded: read_folder(&benches.join("traces"))?,
            public: if public.exists() { read_folder(&public)? } else { Vec::new() },
        })
    }
}

pub fn read_folder(dir: &Path) -> Result<Vec<Workload>> {
    let entries = dir.read_dir().with_context(|| dir.display().to_string())?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.to_string_lossy().ends_with(".trace.gz"));
    paths.sort();
    let read = |path: &Path| Workload::read(path).with_context(|| path.display().to_string());
    paths.iter().map(|path| read(path)).collect()
}
