//! Lists this machine's devices and picks the best, as a runtime does when it starts.
//!
//! ```sh
//! cargo run --example devices -- list
//! ```

use std::process::ExitCode;

use accel_device::{ByteSize, Device, Result, System};

fn main() -> ExitCode {
    if std::env::args_os().skip(1).any(|argument| argument != "list") {
        eprintln!("usage: devices [list]");
        return ExitCode::from(2);
    }
    if let Err(error) = list(&System::new()) {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn list(system: &System) -> Result<()> {
    for platform in system.platforms() {
        match platform.devices() {
            Ok(devices) => devices.iter().for_each(describe),
            // A missing driver is an error value, which gives the cause and a remedy.
            Err(why) => {
                for finding in why.findings() {
                    println!("{:<7} {}", platform.name(), finding.to_string().escape_debug());
                    if let Some(remedy) = finding.remedy() {
                        println!("        fix: {}", remedy.escape_debug());
                    }
                }
            }
        }
    }

    // This heeds ACCEL_PLATFORMS. `choice.passed_over()` holds the reasons for any fallback.
    let choice = system.choose()?;
    println!("\nA runtime would start on {}.", choice.devices()[0].id());
    Ok(())
}

fn describe(device: &Device) {
    print!("{:<7} {}", device.id(), device.name().escape_debug());
    if let Some(bytes) = device.memory_bytes() {
        print!(", {}", ByteSize(bytes));
    }
    if let Some(gpu) = device.cuda() {
        let (major, minor) = gpu.compute_capability();
        print!(", compute capability {major}.{minor}");
    }
    if let Some(chip) = device.tpu() {
        print!(", TensorCores: {}", chip.cores());
    }
    for path in device.paths() {
        print!(", {}", path.display());
    }
    println!();
}
