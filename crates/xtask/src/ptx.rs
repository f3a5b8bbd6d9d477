//! Compiles the repository's PTX with NVIDIA's assembler, since the simulated driver barely parses
//! it.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::cargo;
use crate::fetch::Package;

const NVCC: Package = Package::Pip("nvidia-cuda-nvcc-cu12==12.9.86");

/// The oldest target that the PTX files declare, then Hopper and Blackwell.
const ARCHITECTURES: [&str; 3] = ["sm_50", "sm_90", "sm_100"];

pub fn check(sh: &Shell) -> Result<()> {
    let package = NVCC.fetch(sh, &cargo::target_dir(sh)?.join("vendor"))?;
    let ptxas = package.join("nvidia/cuda_nvcc/bin/ptxas");
    let files = cmd!(sh, "git ls-files --cached --others --exclude-standard *.ptx").read()?;
    ensure!(!files.is_empty(), "git knows of no .ptx file");
    for file in files.lines() {
        for architecture in ARCHITECTURES {
            cmd!(sh, "{ptxas} --warning-as-error -arch={architecture} {file} -o /dev/null")
                .quiet()
                .run()?;
        }
        println!("{file} compiles for {}", ARCHITECTURES.join(", "));
    }
    Ok(())
}
