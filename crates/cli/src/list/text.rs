//! The listing for people: a table of devices, then a few lines on the platforms.

use accel_device::{ByteSize, ComputeMode, CudaInfo, Device, PlatformKind, Severity, Survey};

use super::Listing;
use crate::output::{escape, table};

type Column = (&'static str, fn(&Device) -> Option<String>);

const COLUMNS: [Column; 7] = [
    ("DEVICE", |device| Some(device.id().to_string())),
    ("NAME", |device| Some(device.name().to_owned())),
    ("MEMORY", |device| Some(ByteSize(device.memory_bytes()?).to_string())),
    ("PCI", |device| device.pci_address().map(str::to_owned)),
    ("NUMA", |device| Some(device.numa_node()?.to_string())),
    ("NODES", nodes),
    ("DETAILS", details),
];

pub fn listing(listing: &Listing) -> String {
    let devices: Vec<_> = listing.platforms.iter().flat_map(|(_, found)| found.devices()).collect();
    let notes = listing.platforms.iter().flat_map(|(kind, survey)| notes(*kind, survey));
    let default = format!("default: {}", listing.default.map_or("none", PlatformKind::name));
    let lines: String = notes.chain([default]).map(|line| escape(&line) + "\n").collect();
    format!("{}\n{lines}", device_table(&devices))
}

/// Columns that no device fills are left out.
fn device_table(devices: &[&Device]) -> String {
    let is_filled = |(_, cell): &&Column| devices.iter().any(|device| cell(device).is_some());
    let columns = || COLUMNS.iter().filter(is_filled);
    let heading = columns().map(|(title, _)| title.to_string()).collect();
    let rows = devices.iter().map(|device| {
        columns().map(|(_, cell)| cell(device).unwrap_or_else(|| "-".to_owned())).collect()
    });
    table([heading].into_iter().chain(rows))
}

fn nodes(device: &Device) -> Option<String> {
    let paths: Vec<_> = device.paths().iter().map(|path| path.to_string_lossy()).collect();
    (!paths.is_empty()).then(|| paths.join(","))
}

fn details(device: &Device) -> Option<String> {
    let mut details = Vec::new();
    if let Some(gpu) = device.cuda() {
        let (major, minor) = gpu.compute_capability();
        details.push(format!("sm_{major}{minor}, {} SMs", gpu.multiprocessors()));
        if gpu.compute_mode() != ComputeMode::Default {
            details.push(format!("{} mode", gpu.compute_mode()));
        }
    }
    if let Some(chip) = device.tpu() {
        details.push(format!("{} core{}", chip.cores(), if chip.cores() == 1 { "" } else { "s" }));
    }
    if !device.is_usable() {
        details.push("unusable".to_owned());
    }
    (!details.is_empty()).then(|| details.join(", "))
}

fn notes(kind: PlatformKind, survey: &Survey) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(gpu) = survey.devices().first().and_then(Device::cuda) {
        lines.push(format!("{kind}: {}", driver(gpu)));
    }
    let mut findings = survey.findings().iter().peekable();
    while let Some(finding) = findings.next() {
        let subject = finding.device().map_or(kind.to_string(), |id| id.to_string());
        if finding.severity() == Severity::Info {
            lines.push(format!("{subject}: {}", finding.summary()));
            // The rest, such as a stub on a machine with no GPU, is only of interest in JSON.
            break;
        }
        lines.push(format!("{subject}: {finding}"));
        // Chips tend to fail alike, and one remedy serves them all.
        if findings.peek().is_none_or(|next| next.remedy() != finding.remedy()) {
            lines.extend(finding.remedy().map(|remedy| format!("  fix: {remedy}")));
        }
    }
    lines
}

fn driver(gpu: &CudaInfo) -> String {
    let (major, minor) = gpu.cuda_version();
    match gpu.driver_version() {
        Some(version) => format!("driver {version}, for CUDA {major}.{minor}"),
        None => format!("driver for CUDA {major}.{minor}"),
    }
}
