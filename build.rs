//! Compiles the simulated CUDA driver. Does nothing without the feature `sim`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "sim")]
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        sim::compile().expect("the feature `sim` needs a working C compiler");
    }
}

#[cfg(feature = "sim")]
mod sim {
    use std::error::Error;
    use std::path::{Path, PathBuf};
    use std::{env, fs};

    const DRIVER: &str = "src/sim/driver";
    const PTX_COMPILER: &str = "src/sim/ptx_compiler.c";

    pub fn compile() -> Result<(), Box<dyn Error>> {
        for input in [DRIVER, PTX_COMPILER, "include/accel_cuda.h"] {
            println!("cargo::rerun-if-changed={input}");
        }
        let mut sources = fs::read_dir(DRIVER)?
            .map(|entry| entry.map(|entry| entry.path()))
            .collect::<Result<Vec<_>, _>>()?;
        sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
        sources.sort();

        // The soname is a stand-in for the name that `Image::take_libcudas_name` writes over it.
        link("libcuda-sim.so", "libsimu.so", &sources)?;
        link("ptx-compiler.so", "libnvidia-ptxjitcompiler.so.1", &[PTX_COMPILER.into()])
    }

    fn link(file: &str, soname: &str, sources: &[PathBuf]) -> Result<(), Box<dyn Error>> {
        // `cc::Build::compile` makes only archives, so borrow its compiler.
        let output = cc::Build::new()
            .include("include")
            .std("gnu11")
            .opt_level(1)
            .debug(false)
            .warnings(true)
            .try_get_compiler()?
            .to_command()
            .arg(format!("-Wl,-soname,{soname}"))
            .args(["-shared", "-fPIC", "-pthread", "-fvisibility=hidden", "-Wl,-z,defs", "-o"])
            .arg(Path::new(&env::var("OUT_DIR")?).join(file))
            .args(sources)
            .arg("-ldl")
            .output()?;
        for line in String::from_utf8_lossy(&output.stderr).lines() {
            println!("cargo::warning={line}");
        }
        if output.status.success() { Ok(()) } else { Err(output.status.to_string().into()) }
    }
}
