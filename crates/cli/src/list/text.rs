//! The listing for people: a table of devices, then a few lines on the platforms.

use accel_device::{
    ByteSize, ComputeMode, CudaInfo, Device, Holders, PlatformKind, Severity, Survey,
};

use super::Listing;
use crate::output::{escape, table};

type Column = (&'static str, fn(&Device, Option<&Holders>) -> Option<String>);

const COLUMNS: [Column; 9] = [
    ("DEVICE", |device, _| Some(device.id().to_string())),
    ("NAME", |device, _| Some(device.name().to_owned())),
    ("MEMORY", |device, _| Some(ByteSize(device.memory_bytes()?).to_string())),
    ("USED", |_, holders| Some(ByteSize(holders?.used_memory_bytes()?).to_string())),
    ("STATE", |_, holders| holders.map(state)),
    ("PCI", |device, _| device.pci_address().map(str::to_owned)),
    ("NUMA", |device, _| Some(device.numa_node()?.to_string())),
    ("NODES", |device, _| nodes(device)),
    ("DETAILS", |device, _| details(device)),
];

pub fn listing(listing: &Listing) -> String {
    let devices: Vec<_> = listing.platforms.iter().flat_map(|(_, found)| found.devices()).collect();
    let notes = listing.platforms.iter().flat_map(|(kind, survey)| notes(*kind, survey));
    let default = format!("default: {}", listing.default.map_or("none", PlatformKind::name));
    let lines: String = notes.chain([default]).map(|line| escape(&line) + "\n").collect();
    format!("{}\n{lines}", device_table(&devices, listing))
}

/// Columns that no device fills are left out.
fn device_table(devices: &[&Device], listing: &Listing) -> String {
    let holders = |device: &Device| listing.holders.get(&device.id());
    let is_filled =
        |(_, cell): &&Column| devices.iter().any(|device| cell(device, holders(device)).is_some());
    let columns = || COLUMNS.iter().filter(is_filled);
    let heading = columns().map(|(title, _)| title.to_string()).collect();
    let rows = devices.iter().map(|device| {
        columns()
            .map(|(_, cell)| cell(device, holders(device)).unwrap_or_else(|| "-".to_owned()))
            .collect()
    });
    table([heading].into_iter().chain(rows))
}

fn state(holders: &Holders) -> String {
    let mut counted = holders.processes().iter().filter(|holder| holder.counts());
    let Some(first) = counted.next() else { return holders.state().to_string() };
    let busy = format!("busy: {} {}", first.name(), first.pid());
    match counted.count() {
        0 => busy,
        more => format!("{busy} +{more}"),
    }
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
            if finding.device().is_some() {
                continue;
            }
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
