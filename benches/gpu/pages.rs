//! The trade-off of `PoolBuilder::page_size`: small pages waste less, and large ones need fewer
//! driver calls.

use std::time::{Duration, Instant};

use accel_device::{ByteSize, Pool};
use anyhow::{Result, ensure};
use harness::report::{Align, print_markdown};
use harness::timing::time;
use harness::workload::Workload;

use crate::allocators::Ours;
use crate::budget::Budget;
use crate::gpu::{GIB, Gpu, MIB};
use crate::replay::{Replay, percentile_ns};

const PAGES: [u64; 7] = [2 * MIB, 8 * MIB, 16 * MIB, 32 * MIB, 64 * MIB, 128 * MIB, 512 * MIB];
const LIMIT: u64 = 4 * GIB;
/// A multiple of every page size, so that each size moves the same bytes.
const BLOCK: u64 = 512 * MIB;
const MAX_ROUNDS: usize = 5;
const TIME_PER_SIZE: Duration = Duration::from_secs(1);
const COLD_LIMIT: Duration = Duration::from_secs(4);

pub fn compare(gpu: &Gpu, workload: &Workload, budget: Budget) -> Result<()> {
    let header = [
        "Page",
        "Grow ms/GiB",
        "Move ms/GiB",
        "Move us/page",
        "Trim ms/GiB",
        "Cold ms",
        "Peak MiB",
    ];
    let mut lines = vec![header.map(String::from).into()];
    let mut outcome = Ok(());
    for page in PAGES {
        match row(gpu, workload, page, budget.share(0.3)) {
            Ok(row) => lines.push(row),
            Err(error) => outcome = Err(error.context(format!("pages of {}", ByteSize(page)))),
        }
    }
    print_markdown("The pool by page size", &lines, Align::Right);
    println!("The last two columns are of one cold pass over {}.\n", workload.name);
    outcome
}

fn row(gpu: &Gpu, workload: &Workload, page: u64, budget: Budget) -> Result<Vec<String>> {
    ensure!(!budget.left().is_zero(), "no time was left");
    let (start, mut rounds) = (Instant::now(), Vec::new());
    while rounds.len() < MAX_ROUNDS && start.elapsed() < TIME_PER_SIZE {
        rounds.push(grow_move_trim(gpu, page)?);
    }
    let [grow, moving, trim] = [0, 1, 2].map(|step| {
        percentile_ns(&mut rounds.iter().map(|round| round[step]).collect::<Vec<_>>(), 50) / 1e6
    });
    let per_page = moving * 1e3 * page as f64 / GIB as f64;

    let open = || Ours::new(gpu, Pool::builder().page_size(page));
    let (replay, cold) = Replay::cold(gpu, workload, COLD_LIMIT.min(budget.left()), open)?;
    let note = if replay.calls() < workload.ops.len() { " [prefix]" } else { "" };

    let mut row = vec![ByteSize(page).to_string()];
    row.extend([grow, moving, per_page, trim].map(|figure| gpu.timing(figure, 2)));
    row.push(gpu.timing(cold.as_secs_f64() * 1e3, 1) + note);
    row.push(format!("{}{note}", replay.peak_bytes() / MIB));
    Ok(row)
}

/// Fills a pool, frees every other block, requests all the free memory as one block, and trims.
/// Returns the time per GiB of growing, moving and trimming.
fn grow_move_trim(gpu: &Gpu, page: u64) -> Result<[Duration; 3]> {
    let pool = Pool::builder().limit(LIMIT).page_size(page).build_on(&gpu.device)?;
    let mut blocks = Vec::new();
    let grow = time(|| {
        (0..LIMIT / BLOCK).try_for_each(|_| pool.alloc(BLOCK).map(|block| blocks.push(block)))?;
        Ok(())
    })?;

    blocks.sort_by_key(|block| block.address());
    let mut blocks: Vec<_> = blocks.into_iter().step_by(2).collect();
    let moving = time(|| Ok(pool.alloc(LIMIT / 2).map(|block| blocks.push(block))?))?;
    let moved = pool.stats().pages_moved * page;
    ensure!(moved > 0, "no page moved");

    drop(blocks);
    let trim = time(|| Ok(pool.trim().map(drop)?))?;
    let per_gib = |time: Duration, bytes: u64| time.mul_f64(GIB as f64 / bytes as f64);
    Ok([per_gib(grow, LIMIT), per_gib(moving, moved), per_gib(trim, LIMIT)])
}
