//! The memory that a pool holds from its source, within its limit.

#![allow(unsafe_code)]

use std::any::Any;
use std::collections::BTreeMap;
use std::io;

use crate::memory::bfc::GRAIN;
use crate::memory::pool::arena::Layout;
use crate::memory::span::{Span, SpanSet, round_down};
use crate::memory::{DryRun, Source, Stats};
use crate::{Error, Result};

/// Addresses reserved at a time, as a multiple of the limit: enough that holes seldom use them up.
const ADDRESS_SURPLUS: u64 = 4;
/// Where addresses are few, a reservation passes the limit by only one part in this many.
const SCARCE_SURPLUS_SHARE: u64 = 8;
/// Stands in for the size of a source that has neither a capacity nor a limit.
const NOMINAL_SIZE: u64 = 1 << 40;
/// No request or reservation is larger, so sums of a few of them cannot overflow.
pub(in crate::memory::pool) const MAX_BYTES: u64 = 1 << 60;

pub(in crate::memory::pool) struct Backing {
    source: Box<dyn Source>,
    /// Takes the place of `source` if that fails its first reservation.
    fallback: Option<Box<dyn Source>>,
    maps_pages: bool,
    granularity: u64,
    /// The unit of mapping, or the smallest region that is worth a call.
    page: u64,
    limit: Option<u64>,
    /// The most that can be mapped at once.
    size: u64,
    addresses_at_a_time: u64,
    regions: BTreeMap<u64, Span>,
    /// Reserved addresses with nothing behind them, in whole pages.
    unmapped: SpanSet,
    /// Unused memory that the source failed to take back. It still counts as reserved.
    failed_releases: Vec<Span>,
    reserved: u64,
    peak_reserved: u64,
    pages_moved: u64,
}

/// An empty stand-in, so that a pool that is being dropped can move its backing out.
impl Default for Backing {
    fn default() -> Self {
        Self::new(Box::new(DryRun::new()), None, GRAIN, false, None)
    }
}

impl Backing {
    pub(crate) fn new(
        source: Box<dyn Source>,
        limit: Option<u64>,
        page: u64,
        has_few_addresses: bool,
        fallback: Option<Box<dyn Source>>,
    ) -> Self {
        let size = limit.into_iter().chain(source.capacity()).min().unwrap_or(NOMINAL_SIZE);
        let size = size.min(MAX_BYTES);
        let addresses = if has_few_addresses {
            size + size / SCARCE_SURPLUS_SHARE
        } else {
            size * ADDRESS_SURPLUS
        };
        Self {
            fallback,
            size,
            maps_pages: source.maps_pages(),
            granularity: source.granularity(),
            page,
            limit: limit.or(source.capacity()),
            addresses_at_a_time: addresses.min(MAX_BYTES),
            source,
            regions: BTreeMap::new(),
            unmapped: SpanSet::default(),
            failed_releases: Vec::new(),
            reserved: 0,
            peak_reserved: 0,
            pages_moved: 0,
        }
    }

    pub(crate) fn source(&self) -> &dyn Source {
        &*self.source
    }

    /// The source, once no fallback can replace it.
    pub(crate) fn final_source(&mut self) -> Result<&mut dyn Any> {
        self.choose_source()?;
        Ok(&mut *self.source)
    }

    pub(crate) fn reserved(&self) -> u64 {
        self.reserved
    }

    /// The figures that it knows. The others are zero.
    pub(crate) fn stats(&self) -> Stats {
        let Self { reserved, peak_reserved, limit, page, pages_moved, .. } = *self;
        Stats { reserved, peak_reserved, limit, page_size: page, pages_moved, ..Stats::default() }
    }

    pub(super) fn page(&self) -> u64 {
        self.page
    }

    pub(super) fn unmapped(&self) -> &SpanSet {
        &self.unmapped
    }

    /// Counts pages that were taken out of holes to serve a request.
    pub(super) fn count_moved(&mut self, bytes: u64) {
        self.pages_moved += bytes / self.page;
    }

    pub(super) fn maps_pages(&self) -> bool {
        self.maps_pages
    }

    /// How much more the limit allows, in whole units of growth.
    pub(super) fn room(&self) -> u64 {
        self.round_to_unit(self.limit.unwrap_or(MAX_BYTES).min(MAX_BYTES) - self.reserved)
    }

    pub(super) fn round_to_unit(&self, bytes: u64) -> u64 {
        round_down(bytes, if self.maps_pages { self.page } else { self.granularity })
    }

    pub(crate) fn holds_address(&self, address: u64) -> bool {
        self.regions.range(..=address).next_back().is_some_and(|(_, region)| address < region.end)
    }

    /// The part of a free span that the source could take back.
    pub(super) fn returnable(&self, free: Span) -> Option<Span> {
        if self.maps_pages {
            return free.whole_pages(self.page);
        }
        (self.regions[&free.region] == free).then_some(free)
    }

    /// Reserves addresses for the whole limit, and changes to the fallback if the source has too few.
    pub(super) fn choose_source(&mut self) -> Result<()> {
        if self.fallback.is_none() {
            return Ok(());
        }
        let has_addresses = self.reserve_addresses(Layout { size: self.size, align: GRAIN })?;
        if let Some(regions) = self.fallback.take().filter(|_| !has_addresses) {
            log::debug!("the device has too few addresses for pages, so the pool uses regions");
            (self.maps_pages, self.granularity) = (regions.maps_pages(), regions.granularity());
            self.source = regions;
        }
        Ok(())
    }

    /// Reserves more addresses, if it can, unless some that are unmapped would hold `layout`.
    pub(super) fn ensure_addresses(&mut self, layout: Layout) -> Result<()> {
        if !self.unmapped.iter().any(|gap| gap.fit(layout.size, layout.align).is_some()) {
            self.reserve_addresses(layout)?;
        }
        Ok(())
    }

    /// False if the source has too few to hold `layout`.
    fn reserve_addresses(&mut self, layout: Layout) -> Result<bool> {
        // Pages lie at multiples of their size, which the source's addresses need not be.
        let least = layout.size.next_multiple_of(self.page) + layout.align.max(self.page);
        let ample = self.addresses_at_a_time.next_multiple_of(self.page) + self.page;
        let Some(region) = self.reserve_between(least, ample.max(least))? else { return Ok(false) };
        self.unmapped.insert(region.whole_pages(self.page).expect("it spans two pages"));
        Ok(true)
    }

    /// Puts memory behind unmapped pages, within the limit. False if the device is full.
    pub(super) fn map(&mut self, pages: Span) -> Result<bool> {
        debug_assert!(pages.len() <= self.room());
        // SAFETY: `unmapped` holds only whole, reserved pages, and these are among them.
        let mapped = unless_full(unsafe { self.source.map(pages.start..pages.end, self.page) })?;
        if mapped.is_some() {
            self.unmapped.remove(pages);
            self.count(pages);
        }
        Ok(mapped.is_some())
    }

    /// Gets a region that holds `layout`, unless the limit or the device forbids.
    pub(super) fn add_region(&mut self, layout: Layout) -> Result<Option<Span>> {
        let least = layout.padded_size().next_multiple_of(self.granularity);
        if least > self.room() {
            return Ok(None);
        }
        // Holes in different regions never join, so regions grow with the pool to stay few.
        let ample = self.page.max(self.reserved / 4).next_multiple_of(self.granularity);
        let region = self.reserve_between(least, ample.clamp(least, self.room()))?;
        Ok(region.inspect(|&region| self.count(region)))
    }

    /// Returns memory to the source, along with any that it refused before.
    ///
    /// # Safety
    ///
    /// Each span is [returnable](Backing::returnable), in no heap, and all work on it is done.
    pub(super) unsafe fn give_back(&mut self, spans: &SpanSet) -> Result<()> {
        self.failed_releases.extend(spans.iter());
        self.retry_failed_releases()
    }

    pub(super) fn retry_failed_releases(&mut self) -> Result<()> {
        while let Some(&span) = self.failed_releases.last() {
            if self.maps_pages {
                // SAFETY: only `give_back` adds to `failed_releases`, and its caller vouched for these pages.
                unsafe { self.source.unmap(span.start..span.end, self.page) }
                    .map_err(Error::from_source)?;
                self.unmapped.insert(span);
            } else {
                // SAFETY: likewise, and a returnable span of such a source is a whole region.
                unsafe { self.source.release(span.start..span.end) }.map_err(Error::from_source)?;
                self.regions.remove(&span.region);
            }
            self.reserved -= span.len();
            self.failed_releases.pop();
        }
        Ok(())
    }

    /// Returns everything to the source, as far as it will take it.
    ///
    /// # Safety
    ///
    /// No block is live, all work is done, and the backing is not used again.
    pub(crate) unsafe fn close(&mut self) {
        let paged_regions = self.regions.values().filter(|_| self.maps_pages);
        let mut mapped: SpanSet =
            paged_regions.filter_map(|all| all.whole_pages(self.page)).collect();
        self.unmapped.iter().for_each(|gap| mapped.remove(gap));

        let report = |result: io::Result<()>| {
            result.unwrap_or_else(|error| log::debug!("could not give memory back: {error}"));
        };
        for pages in mapped.iter() {
            // SAFETY: the pages are mapped, and the caller says that nothing uses them.
            report(unsafe { self.source.unmap(pages.start..pages.end, self.page) });
        }
        for region in self.regions.values() {
            // SAFETY: each was reserved in one call, and the caller says that nothing uses it.
            report(unsafe { self.source.release(region.start..region.end) });
        }
    }

    /// Asks for `bytes`, and for half as much each time that is refused, down to `least`.
    fn reserve_between(&mut self, least: u64, mut bytes: u64) -> Result<Option<Span>> {
        loop {
            if let Some(start) = unless_full(self.source.reserve(bytes))? {
                assert!(start.is_multiple_of(GRAIN), "a source's addresses are multiples of 256");
                let region = Span::whole_region(start, bytes);
                self.regions.insert(start, region);
                return Ok(Some(region));
            }
            if bytes == least {
                return Ok(None);
            }
            bytes = self.round_to_unit(bytes / 2).max(least);
        }
    }

    fn count(&mut self, added: Span) {
        self.reserved += added.len();
        self.peak_reserved = self.peak_reserved.max(self.reserved);
    }
}

fn unless_full<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => Ok(None),
        result => result.map(Some).map_err(Error::from_source),
    }
}
