//! `--plot`: live and reserved memory over time, and the address space at the peak.

mod addresses;
mod svg;
mod timeline;

use accel_device::{Allocation, ByteSize, Pool, Stats, Trace, TraceEvent};

use super::demand;
use svg::{INK, MUTED, Svg};

const WIDTH: f64 = 960.;
const HEIGHT: f64 = 670.;
const LEFT: f64 = 84.;
const RIGHT: f64 = WIDTH - 24.;

/// What the picture needs from a replay, gathered while the clock is stopped.
pub struct Observations {
    /// The number of events played at the first peak of live bytes.
    peak_at: usize,
    /// The number of events between samples: about a pixel's worth.
    stride: usize,
    /// Events played, and the bytes reserved then.
    reserved: Vec<(usize, u64)>,
    snapshot: Option<Snapshot>,
}

struct Snapshot {
    played: usize,
    stats: Stats,
    /// By address.
    blocks: Vec<Block>,
}

struct Block {
    address: u64,
    len: u64,
    /// The share of the trace's events for which it lives.
    life: f64,
}

impl Observations {
    pub fn new(trace: &Trace) -> Self {
        let live = demand::live_bytes(trace).zip(1..);
        let peak_at =
            live.min_by_key(|&(bytes, _)| std::cmp::Reverse(bytes)).map_or(0, |(_, at)| at);
        let stride = trace.events().len().div_ceil((RIGHT - LEFT) as usize).max(1);
        Self { peak_at, stride, reserved: vec![(0, 0)], snapshot: None }
    }

    /// The number of events played at which the next sample is due.
    pub fn next_look(&self, played: usize) -> usize {
        let sample = (played + 1).next_multiple_of(self.stride);
        if played < self.peak_at { sample.min(self.peak_at) } else { sample }
    }

    /// `live` gives each block with its slot and the event that allocated it. A replay that
    /// `stopped` short of the peak is shown where it stopped.
    pub fn look<'a>(
        &mut self,
        trace: &Trace,
        pool: &Pool,
        (played, stopped): (usize, bool),
        live: impl Iterator<Item = (usize, usize, &'a Allocation)>,
    ) {
        let stats = pool.stats();
        self.reserved.push((played, stats.reserved));
        if self.snapshot.is_some() || !(played == self.peak_at || stopped) {
            return;
        }
        let total = trace.events().len();
        let mut ends = vec![total; trace.slots()];
        for (at, event) in trace.events().iter().enumerate().skip(played).rev() {
            if let TraceEvent::Free { slot } = *event {
                ends[slot as usize] = at;
            }
        }
        let block = |(slot, born, block): (usize, usize, &Allocation)| Block {
            address: block.address(),
            len: block.len(),
            life: (ends[slot] - born) as f64 / total as f64,
        };
        let mut blocks: Vec<_> = live.map(block).filter(|block| block.len > 0).collect();
        blocks.sort_unstable_by_key(|block| block.address);
        self.snapshot = Some(Snapshot { played, stats, blocks });
    }

    pub fn draw(&self, title: &str, trace: &Trace, stats: &Stats) -> String {
        let mut svg = Svg::new(WIDTH, HEIGHT);
        svg.heading((LEFT, 28.), 17, title);
        let [live, reserved, page] =
            [stats.peak_in_use, stats.peak_reserved, stats.page_size].map(ByteSize);
        let moved = stats.pages_moved;
        let summary =
            format!("peak live {live}, peak reserved {reserved}, pages of {page}, {moved} moved");
        svg.text((LEFT, 48.), "start", MUTED, &summary);

        timeline::draw(&mut svg, self, trace, stats);
        match &self.snapshot {
            Some(snapshot) if !snapshot.blocks.is_empty() => {
                addresses::draw(&mut svg, snapshot, snapshot.played == self.peak_at);
            }
            _ => svg.text((LEFT, addresses::TOP), "start", INK, "No block was ever live."),
        }
        svg.finish()
    }
}

/// A round step that cuts `extent` into at most `parts`, from `mantissas` times powers of `base`.
fn round_step(extent: f64, parts: f64, base: f64, mantissas: &[f64]) -> f64 {
    let steps = (0..).flat_map(|power| mantissas.iter().map(move |each| each * base.powi(power)));
    steps.into_iter().find(|step| step * parts >= extent).expect("the steps grow without end")
}

/// A size without needless zeros, for an axis.
fn short_size(bytes: f64) -> String {
    ByteSize(bytes as u64).to_string().replace(".00", "")
}
