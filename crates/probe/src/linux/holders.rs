//! `devices list`, `holders` and `doctor` against nvidia-smi, while a process and then its
//! orphaned child hold the first GPU.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::orphan::Family;
use super::smi;

const ORPHANS: &str = "cuda.orphan-holders";

pub fn check(devices: &Path, simulated: bool) -> Result<()> {
    let (devices, mut score) = (Devices(devices), Score::default());
    score.add("the list agrees with nvidia-smi", devices.lists_as_smi_does());
    score.add("doctor finds nothing wrong with an idle GPU", devices.is_healthy());

    let mut family = Family::start(simulated)?;
    let parent = family.parent();
    score.add("a process that holds memory is named", devices.names(parent, true));
    score.add("nvidia-smi knows of no other holder", devices.covers_smi());
    score.add("doctor finds nothing wrong with a busy one", devices.is_healthy());

    let child = family.orphan()?;
    score.add("its orphaned child is named", devices.names(child, true));
    score.add("the dead parent is not", devices.names(parent, false));
    score.add("doctor names the orphan", devices.blames(child));

    family.end();
    score.add("the child is not named once it has gone", devices.names(child, false));
    score.add("doctor then finds nothing wrong", devices.is_healthy());
    score.finish()
}

/// Prints results in the format of Rust's test harness, which the suite's runner parses.
#[derive(Default)]
struct Score {
    passed: u32,
    failed: u32,
}

impl Score {
    fn add(&mut self, claim: &str, outcome: Result<()>) {
        match &outcome {
            Ok(()) => println!("test {claim} ... ok"),
            Err(why) => println!("test {claim} ... FAILED: {why:#}"),
        }
        *(if outcome.is_ok() { &mut self.passed } else { &mut self.failed }) += 1;
    }

    fn finish(self) -> Result<()> {
        let Self { passed, failed } = self;
        let verdict = if failed == 0 { "ok" } else { "FAILED" };
        println!("test result: {verdict}. {passed} passed; {failed} failed");
        ensure!(failed == 0, "{failed} checks failed");
        Ok(())
    }
}

/// The `devices` command.
struct Devices<'a>(&'a Path);

impl Devices<'_> {
    /// Exit status 1 still comes with a report.
    fn report(&self, arguments: &[&str]) -> Result<Value> {
        let mut command = Command::new(self.0);
        let output = command.args(arguments).arg("--json").stderr(Stdio::inherit()).output()?;
        let name = format!("devices {}", arguments.join(" "));
        let report: Value = serde_json::from_slice(&output.stdout).with_context(|| {
            format!("`{name}` gave no report, and ended with {}", output.status)
        })?;
        println!("{name}: {report}");
        Ok(report)
    }

    fn first_gpu(&self) -> Result<Value> {
        let list = self.report(&["list"])?;
        let mut all =
            items(&list, "platforms")?.iter().flat_map(|it| items(it, "devices")).flatten();
        all.find(|device| device["id"] == "cuda:0").cloned().context("cuda:0 is not listed")
    }

    fn lists_as_smi_does(&self) -> Result<()> {
        let gpu = self.first_gpu()?;
        let rows = smi::query("--query-gpu=uuid,name,pci.bus_id,memory.total")?;
        let row = rows.iter().find(|row| gpu["uuid"] == *row[0]).map(Vec::as_slice);
        let Some([_, name, bus, mib]) = row else { anyhow::bail!("its UUID is not in {rows:?}") };
        ensure!(gpu["name"] == **name, "nvidia-smi has the name {name}");
        let address = gpu["pci_address"].as_str().context("it has no PCI address")?;
        ensure!(bus.to_lowercase().ends_with(address), "nvidia-smi has the address {bus}");
        // nvidia-smi's total includes the memory that the driver reserves.
        let ours = gpu["memory_bytes"].as_f64().context("it has no size")? / f64::from(1 << 20);
        ensure!((0.9..1.001).contains(&(ours / mib.parse::<f64>()?)), "nvidia-smi has {mib} MiB");
        Ok(())
    }

    /// The first GPU's state, and the pids of its holders.
    fn holders(&self) -> Result<(Value, Vec<u64>)> {
        let report = self.report(&["holders", "cuda:0"])?;
        let gpu = items(&report, "devices")?.first().context("no device is reported")?;
        let pids = items(gpu, "holders")?.iter().filter_map(|holder| holder["pid"].as_u64());
        Ok((gpu["state"].clone(), pids.collect()))
    }

    fn names(&self, pid: u32, expected: bool) -> Result<()> {
        let (state, pids) = self.holders()?;
        ensure!(
            pids.contains(&pid.into()) == expected,
            "it is {pid}, and the holders are {pids:?}"
        );
        // An empty list proves nothing if the command could not look.
        ensure!(state == "busy" || (state == "free" && !expected), "the state is {state}");
        Ok(())
    }

    /// In a container nvidia-smi may list the host's pids, so only the counts can be compared
    /// there.
    fn covers_smi(&self) -> Result<()> {
        let uuid = self.first_gpu()?["uuid"].clone();
        let rows = smi::query("--query-compute-apps=gpu_uuid,pid")?;
        let on_this_gpu = rows.iter().filter(|row| uuid == *row[0]);
        let theirs: Vec<u64> = on_this_gpu.filter_map(|row| row.get(1)?.parse().ok()).collect();
        let (_, ours) = self.holders()?;
        println!("nvidia-smi's pids: {theirs:?}");
        ensure!(!theirs.is_empty(), "nvidia-smi lists no process here, so nothing was compared");
        let agree = match theirs.iter().any(|pid| ours.contains(pid)) {
            true => theirs.iter().all(|pid| ours.contains(pid)),
            false => theirs.len() <= ours.len(),
        };
        ensure!(agree, "we have {ours:?}");
        Ok(())
    }

    /// Doctor's warnings and errors.
    fn complaints(&self) -> Result<Vec<Value>> {
        let report = self.report(&["doctor"])?;
        Ok(items(&report, "findings")?
            .iter()
            .filter(|it| it["severity"] != "info")
            .cloned()
            .collect())
    }

    fn is_healthy(&self) -> Result<()> {
        // Doctor also passes on a machine with no GPU, so check that there is one.
        self.first_gpu()?;
        let codes: Value = self.complaints()?.iter().map(|it| it["code"].clone()).collect();
        ensure!(codes[0].is_null(), "it finds {codes}");
        Ok(())
    }

    /// Checks that a remedy names `pid`. The evidence would not do: it lists other pids and
    /// numbers.
    fn blames(&self, pid: u32) -> Result<()> {
        let complaints = self.complaints()?;
        let [only] = &complaints[..] else {
            anyhow::bail!("it has {} complaints", complaints.len())
        };
        ensure!(only["code"] == ORPHANS && only["device"] == "cuda:0", "it finds {only}");
        let remedy = only["remedy"].as_str().unwrap_or_default();
        ensure!(
            remedy.contains(&format!("`kill {pid}`")),
            "it is {pid}, and the remedy is: {remedy}"
        );
        Ok(())
    }
}

fn items<'a>(object: &'a Value, key: &str) -> Result<&'a Vec<Value>> {
    object[key].as_array().with_context(|| format!("the report has no {key}"))
}
