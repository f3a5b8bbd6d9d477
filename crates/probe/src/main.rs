//! Asks a CUDA driver what its documentation leaves open. `docs/gpu-suite.md` lists the questions.

#[cfg(target_os = "linux")]
mod linux;

fn main() -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    return linux::main();
    #[cfg(not(target_os = "linux"))]
    anyhow::bail!("the probes need Linux");
}
