//! Fragments a pool, and shows that this does not fail a request. It needs no memory to run.
//!
//! ```sh
//! cargo run --example pool
//! ```

use accel_device::{ByteSize, DryRun, Pool, Result};

fn main() -> Result<()> {
    // On a GPU, `device.pool()?` gives the same pool over real memory.
    let pool = Pool::builder().limit(16 << 30).build(DryRun::new())?;

    let full: Vec<_> = std::iter::from_fn(|| pool.alloc(64 << 20).ok()).collect();
    report("filled with 64 MiB blocks", &pool);

    let every_other: Vec<_> = full.into_iter().step_by(2).collect();
    report("every other one freed", &pool);

    let large = pool.alloc(7 << 30)?;
    report("one block of 7 GiB added", &pool);

    if let Err(error) = pool.alloc(2 << 30) {
        println!("{error}");
    }

    drop((every_other, large));
    pool.trim()?;
    report("all freed and trimmed", &pool);
    Ok(())
}

fn report(step: &str, pool: &Pool) {
    let stats = pool.stats();
    let [in_use, reserved, hole] = [stats.in_use, stats.reserved, stats.largest_free].map(ByteSize);
    let moved = stats.pages_moved;
    println!(
        "{step:<26} in use {in_use:>9}, reserved {reserved:>9}, largest hole {hole:>9}, pages moved {moved}"
    );
}
