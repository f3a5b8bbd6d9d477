//! `devices list`.

#![cfg(target_os = "linux")]

use std::fs::File;
use std::io;

use accel_device::sim::Sim;
use fixtures::command::run;
use serde_json::{Value, json};

use crate::devices;

#[test]
fn gpus_are_listed_as_a_table_and_as_json() {
    let sim = Sim::builder().gpus(2).memory(16 << 30).driver_version(12_040).build().unwrap();
    let list = |arguments| run(devices(arguments).env("ACCEL_CUDA_LIBRARY", sim.library_path()));
    let gpu = sim.system().device("cuda:1").unwrap();

    let table = list(&["list"]).stdout;
    let lines: Vec<_> = table.lines().collect();
    assert!(lines[2].starts_with(&format!("cuda:1  {}", gpu.name())), "{table}");
    assert_eq!(lines[0].find("MEMORY").unwrap(), lines[2].find("16.00 GiB").unwrap(), "{table}");
    assert!(table.contains("for CUDA 12.4\n") && table.ends_with("default: cuda\n"), "{table}");

    let listing = list(&["list", "--require", "cuda", "--json"]).json(0);
    assert_eq!((&listing["schema"], &listing["default"]), (&json!(1), &json!("cuda")));
    let platforms = listing["platforms"].as_array().unwrap();
    assert_eq!(Vec::from_iter(platforms.iter().map(|each| &each["name"])), ["cuda", "tpu", "host"]);
    assert_eq!(platforms[0]["status"], "ready");
    let listed = &platforms[0]["devices"][1];
    assert_eq!(listed["id"], "cuda:1");
    assert_eq!(listed["memory_bytes"], 16u64 << 30);
    assert_eq!(listed["uuid"], gpu.uuid().unwrap());
    assert_eq!(listed["pci_address"], gpu.pci_address().unwrap());
    assert_eq!(platforms[2]["devices"][0].get("uuid"), Some(&Value::Null));
}

#[test]
fn a_platform_that_fails_matters_only_when_it_is_asked_for() {
    let plain = run(&mut devices(&["list"]));
    assert_eq!((plain.code, plain.stderr.as_str()), (Some(0), ""));
    assert!(plain.stdout.contains("does not exist [cuda.library-missing]\n  fix: "), "{plain:?}");

    let required = run(&mut devices(&["list", "--json", "--require", "cuda"]));
    let cuda = &required.json(1)["platforms"][0];
    assert_eq!(cuda["status"], "unusable");
    assert_eq!(cuda["findings"][0]["code"], "cuda.library-missing");
    assert!(required.stderr.starts_with("devices: cuda is unavailable: "), "{required:?}");

    let listed = run(devices(&["list", "--json"]).env("ACCEL_PLATFORMS", "cuda,host"));
    assert_eq!(listed.json(1)["default"], Value::Null);
}

#[test]
fn bad_arguments_and_variables_exit_2() {
    run(&mut devices(&["list", "--require", "gpu"])).assert_refused("cuda, tpu, host");
    run(devices(&["list"]).env("ACCEL_PLATFORMS", "gpu")).assert_refused("ACCEL_PLATFORMS=\"gpu\"");
}

#[test]
fn outside_text_is_escaped() {
    let mut command = devices(&["list", "--require", "cuda"]);
    let ran = run(command.env("ACCEL_CUDA_LIBRARY", "/nonexistent/\x1b[2J\n"));
    for text in [ran.stdout, ran.stderr] {
        assert!(text.contains(r"/nonexistent/\u{1b}[2J\n") && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn a_closed_pipe_is_no_error_but_a_full_disk_is() {
    let (_, closed) = io::pipe().unwrap();
    let ran = run(devices(&["list"]).stdout(closed));
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));

    let full = File::options().write(true).open("/dev/full").unwrap();
    run(devices(&["list"]).stdout(full)).assert_refused("cannot write the output");
}
