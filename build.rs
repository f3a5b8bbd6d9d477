//! Compiles the simulated CUDA driver. Does nothing without the feature `sim`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "sim")]
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        compile_driver().expect("the feature `sim` needs a working C compiler");
    }
}

#[cfg(feature = "sim")]
fn compile_driver() -> Result<(), Box<dyn std::error::Error>> {
    use std::{env, fs, path::Path};

    const SOURCES: &str = "src/sim/driver";
    println!("cargo::rerun-if-changed={SOURCES}");
    println!("cargo::rerun-if-changed=include/accel_cuda.h");

    let mut sources = fs::read_dir(SOURCES)?
        .map(|entry| entry.map(|entry| entry.path()))
        .collect::<Result<Vec<_>, _>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    sources.sort();

    // `cc::Build::compile` makes only archives, so borrow its compiler.
    let output = cc::Build::new()
        .include("include")
        .std("gnu11")
        .opt_level(1)
        .debug(false)
        .warnings(true)
        .try_get_compiler()?
        .to_command()
        // A stand-in for the name that `Image::take_libcudas_name` writes over it.
        .arg("-Wl,-soname,libsimu.so")
        .args(["-shared", "-fPIC", "-pthread", "-fvisibility=hidden", "-Wl,-z,defs", "-o"])
        .arg(Path::new(&env::var("OUT_DIR")?).join("libcuda-sim.so"))
        .args(sources)
        .output()?;
    for line in String::from_utf8_lossy(&output.stderr).lines() {
        println!("cargo::warning={line}");
    }
    if output.status.success() { Ok(()) } else { Err(output.status.to_string().into()) }
}
