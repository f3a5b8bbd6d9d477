//! One allocator on one trace: a cold pass, warm passes, and a pass that times each call.

use std::time::{Duration, Instant};

use anyhow::Result;
use harness::timing::time;
use harness::workload::{Op, Workload};
use serde::{Deserialize, Serialize};

use crate::allocators::Allocator;
use crate::gpu::Gpu;

/// The cold pass looks at the clock after this many calls.
const STRIDE: usize = 256;
const MAX_WARM_PASSES: usize = 15;
const WARM_TIME: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
pub struct Figures {
    pub trace: String,
    /// The calls played. This is less than the trace's length if the cold pass ran out of time.
    pub calls: usize,
    pub cold_ms: f64,
    pub mean_ns: f64,
    pub median_ns: f64,
    pub p99_ns: f64,
    /// The median cost of reading the clock, which the two figures above include.
    pub timer_ns: f64,
    pub peak_bytes: u64,
}

pub struct Replay<'a, A: Allocator> {
    gpu: &'a Gpu,
    allocator: A,
    slots: Vec<Option<A::Block>>,
    /// The part of the trace that is played.
    ops: &'a [Op],
    used_before: u64,
    peak_bytes: u64,
}

impl<'a, A: Allocator> Replay<'a, A> {
    /// Makes the allocator and plays the trace once, or as much of it as `limit` allows. Returns
    /// how long both took.
    pub fn cold(
        gpu: &'a Gpu,
        workload: &'a Workload,
        limit: Duration,
        open: impl FnOnce() -> Result<A>,
    ) -> Result<(Self, Duration)> {
        let slots = (0..workload.slots).map(|_| None).collect();
        let (ops, used_before) = (&workload.ops[..], gpu.used_memory()?);
        let (rise, fall) = ops.split_at(calls_until_peak(workload));

        let start = Instant::now();
        let mut this = Self { gpu, allocator: open()?, slots, ops, used_before, peak_bytes: 0 };
        let (mut spent, mut played) = (start.elapsed(), 0);
        for half in [rise, fall] {
            for stride in half.chunks(STRIDE) {
                if spent > limit && played > 0 {
                    break;
                }
                spent += time(|| this.play(stride))?;
                played += stride.len();
            }
            this.note_memory()?;
        }
        this.ops = &ops[..played];
        this.finish_pass()?;
        Ok((this, spent))
    }

    pub fn calls(&self) -> usize {
        self.ops.len()
    }

    pub fn peak_bytes(&self) -> u64 {
        self.peak_bytes
    }

    /// The mean time of a call, in the median pass.
    fn mean_ns(&mut self) -> Result<f64> {
        let most = if self.gpu.is_simulated() { 1 } else { MAX_WARM_PASSES };
        let (start, mut passes) = (Instant::now(), Vec::new());
        while passes.len() < most && start.elapsed() < WARM_TIME {
            passes.push(time(|| self.play(self.ops))?);
            self.finish_pass()?;
        }
        Ok(percentile_ns(&mut passes, 50) / self.calls() as f64)
    }

    fn time_each_call(&mut self) -> Result<Vec<Duration>> {
        // The vector is filled now, so that no page fault falls between two timed calls.
        let mut times = vec![Duration::MAX; self.calls()];
        for (&op, slot) in self.ops.iter().zip(&mut times) {
            *slot = time(|| self.step(op))?;
        }
        self.finish_pass()?;
        Ok(times)
    }

    fn play(&mut self, ops: &[Op]) -> Result<()> {
        ops.iter().try_for_each(|&op| self.step(op))
    }

    #[inline(always)]
    fn step(&mut self, op: Op) -> Result<()> {
        let slot = &mut self.slots[op.slot as usize];
        match slot.take() {
            Some(block) => self.allocator.free(block)?,
            None => *slot = Some(self.allocator.alloc(op.bytes)?),
        }
        Ok(())
    }

    fn note_memory(&mut self) -> Result<()> {
        let held = self.gpu.used_memory()?.saturating_sub(self.used_before);
        self.peak_bytes = self.peak_bytes.max(held);
        Ok(())
    }

    fn finish_pass(&mut self) -> Result<()> {
        self.free_all()?;
        self.note_memory()
    }

    fn free_all(&mut self) -> Result<()> {
        let mut live = self.slots.iter_mut().filter_map(Option::take);
        live.try_for_each(|block| self.allocator.free(block))
    }
}

impl<A: Allocator> Drop for Replay<'_, A> {
    fn drop(&mut self) {
        // Blocks remain only after an earlier error, which is the one to report.
        _ = self.free_all();
    }
}

pub fn measure<A: Allocator>(
    gpu: &Gpu,
    workload: &Workload,
    limit: Duration,
    open: impl FnOnce() -> Result<A>,
) -> Result<Figures> {
    let (mut replay, cold) = Replay::cold(gpu, workload, limit, open)?;
    let mean_ns = replay.mean_ns()?;
    let mut calls = replay.time_each_call()?;
    let mut nothing = (0..10_000).map(|_| time(|| Ok(()))).collect::<Result<Vec<_>>>()?;
    Ok(Figures {
        trace: workload.name.clone(),
        calls: replay.calls(),
        cold_ms: cold.as_secs_f64() * 1e3,
        mean_ns,
        median_ns: percentile_ns(&mut calls, 50),
        p99_ns: percentile_ns(&mut calls, 99),
        timer_ns: percentile_ns(&mut nothing, 50),
        peak_bytes: replay.peak_bytes(),
    })
}

/// The calls up to the peak of live bytes. A non-caching allocator's memory peaks there, and a
/// caching one's at the end of the trace.
fn calls_until_peak(workload: &Workload) -> usize {
    let (mut sizes, mut live) = (vec![0; workload.slots], 0);
    let at_peak = |op: &Op| {
        live = live + op.bytes - std::mem::replace(&mut sizes[op.slot as usize], op.bytes);
        live == workload.peak_live
    };
    workload.ops.iter().position(at_peak).map_or(0, |index| index + 1)
}

pub fn percentile_ns(times: &mut [Duration], percent: usize) -> f64 {
    if times.is_empty() {
        return f64::NAN;
    }
    times.select_nth_unstable(times.len() * percent / 100).1.as_nanos() as f64
}
