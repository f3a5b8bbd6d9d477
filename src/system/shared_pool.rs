//! The pool that a whole process shares on each device, and the variables that set it up.

use parking_lot::Mutex;

use crate::os::append_list::AppendList;
use crate::os::fork::Origin;
use crate::os::machine::parse_switch;
use crate::{ByteSize, Device, DeviceId, Error, Pool, PoolBuilder, Result};

const LIMIT: &str = "ACCEL_MEMORY_LIMIT";
const PREALLOCATE: &str = "ACCEL_PREALLOCATE";
const VIRTUAL_MEMORY: &str = "ACCEL_VIRTUAL_MEMORY";

/// A forked child skips its parent's entries, whose locks may be held for good, and adds its own.
static SHARED: AppendList<Shared> = AppendList::new();

struct Shared {
    /// The driver's id and the device's.
    key: (usize, DeviceId),
    origin: Origin,
    pool: Mutex<Option<Pool>>,
}

impl Device {
    /// The pool that the whole process shares on this device. It lasts until the process exits.
    ///
    /// The first call sets it up, with a CUDA context on a GPU, from three variables:
    ///
    /// | Variable | Meaning |
    /// |---|---|
    /// | `ACCEL_MEMORY_LIMIT` | A size, or a share such as `75%`. By default the device's memory, or on the host what its cgroup allows |
    /// | `ACCEL_PREALLOCATE` | `1` or `true`: [preallocate](PoolBuilder::preallocate), except on the host |
    /// | `ACCEL_VIRTUAL_MEMORY` | `0` or `false`: a GPU's pool uses [`cuMemAlloc` regions](PoolBuilder::virtual_memory) |
    ///
    /// # Errors
    ///
    /// As [`PoolBuilder::build_on`], and if a variable cannot be read.
    pub fn pool(&self) -> Result<Pool> {
        let key = (self.backend().driver_id(), self.id());
        let shared = SHARED.find_or_push(
            |shared| shared.key == key && !shared.origin.is_forked(),
            || Shared { key, origin: Origin::here(), pool: Mutex::default() },
        );
        let mut slot = shared.pool.lock();
        match &*slot {
            Some(pool) => Ok(pool.clone()),
            None => Ok(slot.insert(self.pool_settings()?.build_on(self)?).clone()),
        }
    }

    fn pool_settings(&self) -> Result<PoolBuilder> {
        let mut builder = Pool::builder();
        let read_limit = |text: &str| parse_limit(text, self.backend().pool_capacity(self));
        if let Some(limit) = self.variable(LIMIT, read_limit)? {
            builder = builder.limit(limit);
        }
        let preallocate = self.variable(PREALLOCATE, parse_switch)?.unwrap_or(false);
        let virtual_memory = self.variable(VIRTUAL_MEMORY, parse_switch)?.unwrap_or(true);
        let preallocate = preallocate && self.backend().may_preallocate();
        Ok(builder.preallocate(preallocate).virtual_memory(virtual_memory))
    }

    fn variable<T>(
        &self,
        variable: &'static str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let Some(value) = self.environment().get(variable) else { return Ok(None) };
        match parse(value.trim()) {
            Ok(parsed) => Ok(Some(parsed)),
            Err(reason) => Err(Error::InvalidVariable { variable, value, reason }),
        }
    }
}

fn parse_limit(text: &str, memory: Option<u64>) -> Result<u64, String> {
    // A limit below one GPU page is probably a share or a size that lacks its unit.
    const SMALLEST: ByteSize = ByteSize(2 << 20);

    let limit = match text.strip_suffix('%') {
        Some(percent) => {
            let percent = percent
                .trim()
                .parse()
                .ok()
                .filter(|&percent: &f64| percent > 0. && percent <= 100.);
            let percent = percent.ok_or("a share is above 0% and at most 100%")?;
            let memory = memory.ok_or("the device's memory is unknown, so give a size")?;
            (memory as f64 * percent / 100.) as u64
        }
        None => {
            text.parse::<ByteSize>().map_err(|error| format!("{error}, or a share such as 75%"))?.0
        }
    };
    if limit < SMALLEST.0 {
        return Err(format!("{} is less than the smallest limit, {SMALLEST}", ByteSize(limit)));
    }
    Ok(limit)
}
