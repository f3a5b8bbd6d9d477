//! The process that keeps the driver initialised while the suite's other programs come and go.

use std::io;
use std::time::Instant;

use accel_device_sys::cuda::*;
use anyhow::Result;

use super::driver::Driver;

/// Calls `cuInit` without creating a context, prints one line, and waits for standard input to
/// close.
pub fn keep(driver: &Driver) -> Result<()> {
    let start = Instant::now();
    call!(driver, cuInit(0))?;
    let mut line = "the driver is kept warm".to_owned();
    if !driver.is_simulated() {
        line += &format!(", after a cuInit of {:.2} s", start.elapsed().as_secs_f64());
    }
    let mode = get!(driver, cuDeviceGetAttribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 0))?;
    if mode.cast_unsigned() == CU_COMPUTEMODE_EXCLUSIVE_PROCESS {
        // The runner looks for these words.
        line += "; the GPU is in exclusive-process mode";
    }
    println!("{line}");
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
