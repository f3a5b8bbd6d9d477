//! Our pool, through its public API.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use accel_device::{Allocation, DryRun, Error, Pool, PoolBuilder, Source, Stats};
use anyhow::Result;
use harness::workload::Op;

use super::{Allocator, Exhausted, Player, Usage};

pub struct Ours {
    settings: PoolBuilder,
    pool: Pool,
    pages_mapped: Arc<AtomicU64>,
}

impl Ours {
    pub fn new(settings: PoolBuilder) -> Result<Self> {
        let pages_mapped = Arc::default();
        let source = Counted { source: DryRun::new(), pages_mapped: Arc::clone(&pages_mapped) };
        Ok(Self { pool: settings.clone().build(source)?, settings, pages_mapped })
    }

    pub fn stats(&self) -> Stats {
        self.pool.stats()
    }
}

impl Allocator for Ours {
    fn player(&self, slots: usize) -> Box<dyn Player + '_> {
        let pool = &self.pool;
        Box::new(Caller::new(slots, move |bytes| pool.alloc(bytes)))
    }

    fn player_on_own_stream(&self, slots: usize) -> Result<Box<dyn Player + '_>> {
        let (pool, stream) = (&self.pool, self.pool.create_stream()?);
        Ok(Box::new(Caller::new(slots, move |bytes| pool.alloc_on(&stream, bytes))))
    }

    fn usage(&self) -> Usage {
        let handles = self.pages_mapped.load(Ordering::Relaxed);
        Usage { peak_reserved: self.stats().peak_reserved, handles }
    }

    fn reset(&mut self) -> Result<()> {
        *self = Self::new(self.settings.clone())?;
        Ok(())
    }
}

struct Caller<F> {
    blocks: Vec<Option<Allocation>>,
    alloc: F,
}

impl<F> Caller<F> {
    fn new(slots: usize, alloc: F) -> Self {
        Self { blocks: (0..slots).map(|_| None).collect(), alloc }
    }
}

impl<F: Fn(u64) -> Result<Allocation, Error> + Send> Player for Caller<F> {
    fn play(&mut self, ops: &[Op]) -> Result<()> {
        let blocks = self.blocks.as_mut_slice();
        for &Op { bytes, slot } in ops {
            let block = &mut blocks[slot as usize];
            match bytes {
                0 => *block = None,
                _ => *block = Some((self.alloc)(bytes).map_err(classify)?),
            }
        }
        Ok(())
    }
}

#[cold]
fn classify(error: Error) -> anyhow::Error {
    match error {
        Error::OutOfMemory(_) => anyhow::Error::new(error).context(Exhausted),
        _ => error.into(),
    }
}

/// Counts the pages that are mapped. On a GPU each is a handle.
struct Counted {
    source: DryRun,
    pages_mapped: Arc<AtomicU64>,
}

// SAFETY: every call goes to a source that keeps the contract.
unsafe impl Source for Counted {
    fn granularity(&self) -> u64 {
        self.source.granularity()
    }

    fn maps_pages(&self) -> bool {
        self.source.maps_pages()
    }

    fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
        self.source.reserve(bytes)
    }

    unsafe fn release(&mut self, range: Range<u64>) -> io::Result<()> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.source.release(range) }
    }

    unsafe fn map(&mut self, range: Range<u64>, page: u64) -> io::Result<()> {
        self.pages_mapped.fetch_add((range.end - range.start) / page, Ordering::Relaxed);
        // SAFETY: the caller's promise is passed on.
        unsafe { self.source.map(range, page) }
    }

    unsafe fn unmap(&mut self, range: Range<u64>, page: u64) -> io::Result<()> {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.source.unmap(range, page) }
    }
}
