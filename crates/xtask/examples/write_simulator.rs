//! Writes a simulated driver with two GPUs to the file named, for `cargo xtask sim-check`.
//!
//! It is a program of its own so that xtask builds without accel-device.

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    use anyhow::Context;

    let path = std::env::args_os().nth(1).context("usage: write_simulator FILE")?;
    let sim = accel_device::sim::Sim::builder().gpus(2).build()?;
    std::fs::copy(sim.library_path(), path)?;
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("the simulated driver runs only on Linux")
}
