//! `devices doctor`, and every command's survival of a library that hangs or crashes.

#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, thread};

use accel_device::sim::Sim;
use accel_device::{Hold, Holder, System};
use fixtures::cc::shared_library;
use fixtures::command::{Ran, run};
use fixtures::nvml::Nvml;
use serde_json::{Value, json};

use crate::devices;
use crate::holders::on_gpu;

const SIGKILL: u32 = 9;
const SIGSTOP: u32 = 19;

pub static FAULTY: LazyLock<PathBuf> =
    LazyLock::new(|| shared_library("libfaulty.so", include_str!("faulty.c")));

fn with_driver(library: &Path, fault: &str, arguments: &[&str]) -> Ran {
    run(devices(arguments).env("ACCEL_CUDA_LIBRARY", library).env("FAULT", fault))
}

/// Only the first finding is checked, since the test machine may add others.
fn first_finding(ran: &Ran, code: i32) -> Value {
    let report = ran.json(code);
    assert_eq!(report["schema"], 1);
    report["findings"][0].clone()
}

#[test]
fn an_error_comes_with_evidence_and_a_remedy_and_exits_1() {
    let library = Path::new("/nonexistent/\x1b[2J");
    let ran = with_driver(library, "", &["doctor"]);
    let expected = r"error: /nonexistent/\u{1b}[2J does not exist [cuda.library-missing]
  - ACCEL_CUDA_LIBRARY names it, so no other library is tried
  fix: correct ACCEL_CUDA_LIBRARY, or leave it unset
";
    assert!(ran.stdout.starts_with(expected) && !ran.stderr.contains('\x1b'), "{ran:?}");

    let finding = first_finding(&with_driver(library, "", &["doctor", "--json"]), 1);
    let keys = Vec::from_iter(finding.as_object().unwrap().keys());
    assert_eq!(keys, ["code", "severity", "device", "summary", "evidence", "remedy"]);
    run(&mut devices(&["doctor", "--timeout", "soon"])).assert_refused("a length of time");
}

#[test]
fn a_healthy_host_exits_0() {
    let ran = on_gpu(&Sim::new(), &Nvml::new(), &["doctor"]);
    assert!(ran.code == Some(0) && !ran.stdout.contains("[cuda.init"), "{ran:?}");
}

#[test]
fn a_driver_that_hangs_or_crashes_is_a_finding() {
    for (fault, timeout, code, words) in [
        ("hang in dlopen", "200ms", "cuda.init-timeout", "within 200ms"),
        ("hang in cuInit", "200ms", "cuda.init-timeout", "within 200ms"),
        ("crash in dlopen", "1h", "cuda.init-crashed", "SIGSEGV"),
        ("crash in cuInit", "1h", "cuda.init-crashed", "SIGSEGV"),
        ("exit in cuInit", "1h", "cuda.init-crashed", "exit status: 0"),
    ] {
        let ask = |command| with_driver(&FAULTY, fault, &[command, "--json", "--timeout", timeout]);
        let finding = first_finding(&ask("doctor"), 1);
        assert_eq!(finding["code"], code, "{fault}");
        assert!(finding["summary"].as_str().unwrap().contains(words), "{finding}");

        let platforms = &ask("list").json(0)["platforms"];
        assert_eq!(
            (&platforms[0]["status"], &platforms[0]["findings"][0]),
            (&json!("unusable"), &finding)
        );
        assert_eq!(platforms[2]["status"], "ready");

        let gpus = &ask("holders").json(0)["devices"][0];
        assert_eq!((&gpus["id"], &gpus["state"]), (&json!("cuda"), &json!("unknown")));
        assert!(gpus["notes"][0].as_str().unwrap().contains(code), "{gpus}");
    }
}

#[test]
fn a_library_on_the_loaders_path_is_guarded_and_a_missing_one_is_named() {
    let first_code = |library: &str| {
        let mut doctor = devices(&["doctor", "--json", "--timeout", "1h"]);
        doctor.env("LD_LIBRARY_PATH", FAULTY.parent().unwrap()).env("FAULT", "crash in dlopen");
        first_finding(&run(doctor.env("ACCEL_CUDA_LIBRARY", library)), 1)["code"].clone()
    };
    assert_eq!(first_code("libfaulty.so"), "cuda.init-crashed");
    assert_eq!(first_code("libnonexistent-driver.so"), "cuda.library-missing");
}

#[test]
fn wait_gives_up_on_a_hung_driver_and_a_path_needs_none() {
    let ask = |arguments| with_driver(&FAULTY, "hang in cuInit", arguments);
    let waited = ask(&["wait", "cuda:0", "--json", "--timeout", "0"]);
    assert_eq!(waited.json(1)["devices"][0]["state"], "unknown");
    assert_eq!(ask(&["holders", "host", "/dev/null", "--timeout", "1h"]).code, Some(0));
}

#[test]
fn a_driver_that_chatters_and_hangs_at_exit_spoils_nothing() {
    let ran = with_driver(&FAULTY, "hang in exit", &["doctor", "--json", "--timeout", "1h"]);
    assert_eq!(first_finding(&ran, 1)["code"], "cuda.fabric-not-ready");
}

#[test]
fn a_hung_worker_ends_with_the_command() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libcuda.so.1");
    fs::copy(&*FAULTY, &library).unwrap();
    let until_loaded = |wanted: bool| {
        let start = Instant::now();
        let is_mapping = |holder: &Holder| holder.holds().contains(&Hold::Mapping);
        let holders = || System::new().holders([&*library]).unwrap().remove(0);
        while holders().processes().iter().any(is_mapping) != wanted {
            assert!(start.elapsed() < Duration::from_secs(30), "{:?}", holders());
            thread::sleep(Duration::from_millis(20));
        }
    };
    let mut doctor = devices(&["doctor", "--timeout", "1h"]);
    doctor.env("ACCEL_CUDA_LIBRARY", &library).env("FAULT", "hang in dlopen");
    let mut doctor = doctor.spawn().unwrap();
    until_loaded(true);
    doctor.kill().unwrap();
    doctor.wait().unwrap();
    until_loaded(false);
}

#[test]
fn gpus_are_still_listed_when_nvml_hangs_or_crashes() {
    let (sim, nvml) = (Sim::new(), Nvml::new());
    for (signal, timeout, code) in
        [(SIGSTOP, "3s", "cuda.init-timeout"), (SIGKILL, "1h", "cuda.init-crashed")]
    {
        nvml.report(&format!("raise {signal}"));
        let listing = on_gpu(&sim, &nvml, &["list", "--json", "--timeout", timeout]).json(0);
        let (cuda, finding) = (&listing["platforms"][0], &listing["platforms"][0]["findings"][0]);
        assert_eq!(
            (&cuda["status"], &cuda["devices"][0]["id"]),
            (&json!("ready"), &json!("cuda:0"))
        );
        assert_eq!((&finding["code"], &finding["severity"]), (&json!(code), &json!("warning")));
        assert!(finding["summary"].as_str().unwrap().starts_with("NVML "), "{finding}");
    }
    assert!(on_gpu(&sim, &nvml, &["doctor"]).stdout.starts_with("warning: NVML crashed"));
    assert!(on_gpu(&sim, &nvml, &["holders"]).stdout.contains("computes on it: it crashed"));
    let waited = on_gpu(&sim, &nvml, &["wait", "cuda:0", "--json"]);
    assert_eq!(waited.json(1)["devices"][0]["state"], "unknown");
}
