//! What the pool's bookkeeping takes from the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use accel_device::{DryRun, Pool};
use anyhow::Result;
use harness::report::Target::Under;
use harness::report::{Report, Table};

use crate::contender::ROOMY;

const BLOCKS: u64 = 1000;

pub fn run(report: &mut Report) -> Result<()> {
    let peak = "Peak heap";
    let mut table = Table::new("Size of a block", [peak]);
    // The last size fills the pool, so the pool tracks every page.
    for bytes in [4 << 10, 1 << 20, ROOMY / BLOCKS / 256 * 256] {
        HEAP.set(Heap::default());
        let pool = Pool::builder().limit(ROOMY).build(DryRun::new())?;
        let _blocks = (0..BLOCKS).map(|_| pool.alloc(bytes)).collect::<Result<Vec<_>, _>>()?;
        let kib = HEAP.get().peak as f64 / 1024.;
        table.push(accel_device::ByteSize(bytes), [kib]);
    }
    let worst = table.column(peak).map(|column| column.max());
    report.check("Host memory with 1,000 blocks, in KiB", Under(1024.), worst);
    table.print("Host memory of an 80 GiB pool and its 1,000 blocks, in KiB", 1);
    Ok(())
}

/// Bytes, relative to the last reset.
#[derive(Clone, Copy, Default)]
struct Heap {
    now: isize,
    peak: isize,
}

thread_local! {
    // Per thread, so that counting adds no contention to the other sections.
    static HEAP: Cell<Heap> = const { Cell::new(Heap { now: 0, peak: 0 }) };
}

fn count(bytes: isize) {
    let Heap { now, peak } = HEAP.get();
    HEAP.set(Heap { now: now + bytes, peak: peak.max(now + bytes) });
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(block, layout) }
    }
}
