//! Adds two vectors in pool memory: on a GPU where there is one, and on the host otherwise.
//!
//! ```sh
//! cargo run --example vector_add
//! ```

use accel_device::{Device, Result, System};

const COUNT: u32 = 1_000_000;
const THREADS: u32 = 256;

fn main() -> Result<()> {
    let system = System::new();
    let device = system.device("cuda:0").or_else(|why| {
        println!("Not on a GPU: {why}");
        system.device("host")
    })?;

    let a: Vec<f32> = (0..COUNT).map(|i| i as f32).collect();
    let b: Vec<f32> = (0..COUNT).map(|i| 2. * i as f32).collect();
    let sum = add(&device, &a, &b)?;

    assert!(sum.iter().zip(0..).all(|(&sum, i)| sum == 3. * i as f32));
    println!("Added {COUNT} pairs on {} ({}).", device.id(), device.name().escape_debug());
    Ok(())
}

fn add(device: &Device, a: &[f32], b: &[f32]) -> Result<Vec<f32>> {
    let pool = device.pool()?;
    let stream = pool.create_stream()?;
    let vector = || pool.alloc_on(&stream, size_of_val(a) as u64);
    let (mut left, mut right, mut sum) = (vector()?, vector()?, vector()?);
    stream.upload(a, &mut left)?;
    stream.upload(b, &mut right)?;

    if device.cuda().is_some() {
        let kernel = device.load_ptx(include_str!("vector_add.ptx"))?.kernel("vector_add")?;
        let count = a.len() as u32;
        let launch = kernel.launch([count.div_ceil(THREADS), 1, 1], [THREADS, 1, 1]);
        // SAFETY: the kernel takes three arrays of `count` floats, and writes only the third.
        unsafe { launch.reads(&left).reads(&right).writes(&mut sum).value(count).run(&stream) }?;
    } else {
        let pairs = left.host_slice::<f32>()?.iter().zip(right.host_slice::<f32>()?);
        for (sum, (left, right)) in sum.host_slice_mut::<f32>()?.iter_mut().zip(pairs) {
            *sum = left + right;
        }
    }

    let mut result = vec![0.; a.len()];
    stream.download(&sum, &mut result)?;
    Ok(result)
}
