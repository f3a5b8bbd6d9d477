//! Running out of memory: the report, and the runtime's chance to do something about it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::core::PoolCore;
use super::{Pool, Stats};
use crate::os::thread::Thread;
use crate::{ByteSize, Error, Result};

/// A hook may need several calls to find something that frees memory, but not this many.
const MOST_FRUITLESS_RETRIES: u32 = 100;
/// How many labels, and how many processes, the message shows.
const ROWS: usize = 8;

/// Lists the other processes that have memory on a device.
pub(crate) type ProcessLister = Box<dyn Fn() -> Vec<ProcessUse> + Send + Sync>;

type HookFunction = dyn Fn(&OutOfMemory) -> bool + Send + Sync;

#[derive(Default)]
pub(super) struct Hook {
    function: Option<Arc<HookFunction>>,
    /// The threads that are in it now.
    callers: Vec<Thread>,
}

/// A request that a pool could not serve, with the pool's figures just after, in bytes.
///
/// It prints as one line of figures, followed by who has the memory where that is known:
///
/// ```text
/// out of memory for 3.00 GiB: 14.00 GiB in use, 15.00 GiB reserved of a limit of 16.00 GiB, largest free block 1.00 GiB
/// live blocks:
///    12.00 GiB  kv cache, 48 blocks
///     2.00 GiB  no label, 1 block
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct OutOfMemory {
    /// The size of the request.
    pub requested: u64,
    /// As [`Stats::in_use`].
    pub in_use: u64,
    /// As [`Stats::reserved`].
    pub reserved: u64,
    /// As [`Stats::limit`].
    pub limit: Option<u64>,
    /// As [`Stats::largest_free`].
    pub largest_free: u64,
    /// What the device has left for anyone, if it can tell.
    pub device_free: Option<u64>,
    /// What is taken on the device outside this pool: by other processes, by other libraries in
    /// this one, and by the driver.
    pub used_elsewhere: Option<u64>,
    /// The live blocks by [label](crate::Request::label), the most bytes first.
    pub labels: Vec<LabelUse>,
    /// If it is the GPU that is full, the other processes that NVML lists on it, the largest first.
    pub processes: Vec<ProcessUse>,
}

/// The live blocks that share a label.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LabelUse {
    /// `None` for the blocks that have none.
    pub label: Option<String>,
    /// What was asked for, over all of them.
    pub bytes: u64,
    /// How many there are.
    pub blocks: u64,
}

/// Another process's memory on a GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProcessUse {
    /// As the driver reports it, which in a container may be the host's number, even for this
    /// process.
    pub pid: u32,
    /// How much it has, if the driver tells.
    pub bytes: Option<u64>,
}

impl Pool {
    /// Calls `hook` whenever a request is about to fail for lack of memory, in place of any earlier
    /// hook. It returns true if it has freed something, and the request is then tried again.
    /// A request above the limit fails without it.
    ///
    /// It runs on the requesting thread with no lock held, so it may use the pool; a request of its
    /// own fails without a hook. After 100 retries in a row with no more memory free, the request
    /// fails all the same. A hook that owns a handle or a stream of the pool keeps that alive for good.
    ///
    /// ```
    /// # use accel_device::{DryRun, Pool};
    /// let pool = Pool::builder().limit(1 << 30).build(DryRun::new())?;
    /// let cache = std::sync::Mutex::new(vec![pool.alloc(1 << 29)?, pool.alloc(1 << 29)?]);
    /// // The request may come from a thread that holds the cache's lock.
    /// pool.on_out_of_memory(move |_| cache.try_lock().is_ok_and(|mut cache| cache.pop().is_some()));
    /// let block = pool.alloc(1 << 30)?;
    /// # Ok::<(), accel_device::Error>(())
    /// ```
    pub fn on_out_of_memory(&self, hook: impl Fn(&OutOfMemory) -> bool + Send + Sync + 'static) {
        if let Ok(core) = self.unforked_core() {
            let _replaced = core.hook.lock().function.replace(Arc::new(hook));
        }
    }
}

/// One request's dealings with the hook.
#[derive(Default)]
pub(super) struct Retries {
    /// The best that each figure has been.
    least_in_use: Option<u64>,
    most_device_free: Option<u64>,
    fruitless: u32,
}

impl Retries {
    /// Returns if the request should be tried again, and otherwise gives its error.
    pub(super) fn retry_with_hook(&mut self, core: &PoolCore, requested: u64) -> Result<()> {
        let figures = core.shortage(requested);
        let in_use = self.least_in_use.unwrap_or(u64::MAX);
        let progress = figures.in_use < in_use || figures.device_free > self.most_device_free;
        self.fruitless = if progress { 0 } else { self.fruitless + 1 };
        self.least_in_use = Some(in_use.min(figures.in_use));
        self.most_device_free = self.most_device_free.max(figures.device_free);

        match self.fruitless < MOST_FRUITLESS_RETRIES && Hook::call(&core.hook, &figures) {
            true => Ok(()),
            false => Err(Error::OutOfMemory(figures)),
        }
    }
}

impl Hook {
    /// False if there is none, or this thread is in it already.
    fn call(hook: &Mutex<Self>, figures: &OutOfMemory) -> bool {
        struct Leave<'a>(&'a Mutex<Hook>);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.0.lock().callers.retain(|caller| !caller.is_current());
            }
        }

        let mut locked = hook.lock();
        let is_nested = locked.callers.contains(&Thread::current());
        let Some(function) = locked.function.as_ref().filter(|_| !is_nested).cloned() else {
            return false;
        };
        locked.callers.push(Thread::current());
        drop(locked);
        let _leave = Leave(hook);
        function(figures)
    }
}

impl PoolCore {
    pub(super) fn shortage(&self, requested: u64) -> Box<OutOfMemory> {
        let Stats { in_use, reserved, limit, largest_free, page_size, .. } = self.stats();
        let (capacity, device_free) = self.with_miss_path(|miss_path| {
            (miss_path.backing.source.capacity(), miss_path.backing.source.available())
        });
        let used = capacity.zip(device_free).map(|(all, free)| all.saturating_sub(free));
        // Asking is slow, and other processes are beside the point while the device has room.
        let is_full = device_free.is_some_and(|free| free < requested.saturating_add(page_size));
        let mut processes =
            self.process_lister.as_ref().filter(|_| is_full).map_or(Vec::new(), |ask| ask());
        processes.sort_by_key(|process| Reverse(process.bytes));
        Box::new(OutOfMemory {
            requested,
            in_use,
            reserved,
            limit,
            largest_free,
            device_free,
            used_elsewhere: used.map(|used| used.saturating_sub(reserved)),
            labels: self.use_by_label(),
            processes,
        })
    }

    fn use_by_label(&self) -> Vec<LabelUse> {
        let mut totals = HashMap::<_, (u64, u64)>::new();
        let mut add = |label, bytes, blocks| {
            let total = totals.entry(label).or_default();
            *total = (total.0 + bytes, total.1 + blocks);
        };
        for arena in self.registry.lock().arenas() {
            let state = arena.lock();
            let (mut rest, mut other_blocks) = (state.in_use, state.live_blocks);
            for (label, bytes) in state.notes.values().filter_map(|note| note.label.as_ref()) {
                add(Some(label.clone()), *bytes, 1);
                (rest, other_blocks) = (rest - bytes, other_blocks - 1);
            }
            add(None, rest, other_blocks);
        }
        let used = totals.into_iter().filter(|(_, (_, blocks))| *blocks > 0);
        let mut labels: Vec<_> = used
            .map(|(label, (bytes, blocks))| LabelUse {
                label: label.map(String::from),
                bytes,
                blocks,
            })
            .collect();
        labels.sort_by(|a, b| b.bytes.cmp(&a.bytes).then_with(|| a.label.cmp(&b.label)));
        labels
    }
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [requested, in_use, reserved, largest_free] =
            [self.requested, self.in_use, self.reserved, self.largest_free].map(ByteSize);
        write!(f, "out of memory for {requested}: {in_use} in use, {reserved} reserved")?;
        if let Some(limit) = self.limit {
            write!(f, " of a limit of {}", ByteSize(limit))?;
        }
        write!(f, ", largest free block {largest_free}")?;
        if let Some(free) = self.device_free {
            write!(f, ", {} free on the device", ByteSize(free))?;
        }

        if self.labels.iter().any(|each| each.label.is_some()) {
            f.write_str("\nlive blocks:")?;
            let (shown, rest) = self.labels.split_at(self.labels.len().min(ROWS));
            for LabelUse { label, bytes, blocks } in shown {
                let label = label.as_deref().unwrap_or("no label").escape_debug();
                row(f, Some(*bytes), format_args!("{label}, {}", Count(*blocks, "block")))?;
            }
            if !rest.is_empty() {
                let bytes = rest.iter().map(|each| each.bytes).sum();
                row(f, Some(bytes), format_args!("{}", Count(rest.len() as u64, "more label")))?;
            }
        }
        if let Some(elsewhere) = self.used_elsewhere.filter(|&bytes| bytes > 0) {
            write!(f, "\nused on the device outside this pool: {}", ByteSize(elsewhere))?;
            for ProcessUse { pid, bytes } in self.processes.iter().take(ROWS) {
                row(f, *bytes, format_args!("process {pid}"))?;
            }
        }
        Ok(())
    }
}

fn row(f: &mut fmt::Formatter<'_>, bytes: Option<u64>, what: fmt::Arguments<'_>) -> fmt::Result {
    let size = bytes.map_or("unknown".into(), |bytes| ByteSize(bytes).to_string());
    write!(f, "\n{size:>12}  {what}")
}

struct Count(u64, &'static str);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}
