//! The smallest limit under which a trace completes.

use accel_device::{DryRun, Error, Pool, PoolBuilder, Result, Trace};

use super::player::{self, Stop};
use super::{demand, progress::Progress};

/// A larger limit can fail where a smaller one did not, since the limit steers which pages move. So
/// this many pages above the peak, which nearly always hold the answer, are tried one by one.
const LINEAR_SEARCH_PAGES: u64 = 64;
/// The search gives up here, since no pool is this large.
const MAX_LIMIT: u64 = 1 << 60;

#[derive(Clone, Copy)]
pub struct Fit {
    pub limit: u64,
    pub page: u64,
}

impl Fit {
    pub fn settings(self) -> PoolBuilder {
        Pool::builder().limit(self.limit.max(self.page)).page_size(self.page)
    }
}

/// Searches on a dry run. `None` if no limit will do.
pub fn find(trace: &Trace) -> Result<Option<Fit>> {
    let peak = demand::live_bytes(trace).max().unwrap_or(0).min(MAX_LIMIT.into()) as u64;
    let mut page = default_page(peak)?;
    loop {
        let Some(limit) = search(trace, peak, page)? else { return Ok(None) };
        // The answer must hold when it is given to `--limit`, which takes the default page.
        match default_page(limit)? {
            larger if larger > page => page = larger,
            _ => return Ok(Some(Fit { limit, page })),
        }
    }
}

fn default_page(limit: u64) -> Result<u64> {
    let page_of =
        |settings: PoolBuilder| Ok::<_, Error>(settings.build(DryRun::new())?.stats().page_size);
    page_of(Pool::builder().limit(limit.max(page_of(Pool::builder())?)))
}

fn search(trace: &Trace, peak: u64, page: u64) -> Result<Option<u64>> {
    let mut progress = Progress::new("fitting", LINEAR_SEARCH_PAGES);
    let mut completes = |pages: u64| {
        let pool = Fit { limit: pages * page, page }.settings().build(DryRun::new())?;
        progress.advance(1);
        match player::play_untimed(trace, &pool)? {
            None => Ok(true),
            Some(Stop::Failed { error: Error::OutOfMemory(_), .. } | Stop::Corrupted { .. }) => {
                Ok(false)
            }
            Some(Stop::Failed { error, .. }) => Err(error),
        }
    };

    let least = peak.div_ceil(page);
    // The answer is in `low..=high`.
    let (mut low, mut high) = (least, least);
    while !completes(high)? {
        if high * page >= MAX_LIMIT {
            return Ok(None);
        }
        let excess = high - least;
        (low, high) = (high + 1, high + if excess < LINEAR_SEARCH_PAGES { 1 } else { excess });
    }
    while low < high {
        let middle = low.midpoint(high);
        if completes(middle)? { high = middle } else { low = middle + 1 }
    }
    Ok(Some(high * page))
}
