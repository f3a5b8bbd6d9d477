//! The bundle's `run.sh`, over shell scripts that stand in for its programs.

#![cfg(target_os = "linux")]

use serde_json::Value;
use xshell::{Shell, TempDir, cmd};

const REPORTS: &str = r#"printf '{\n  "schema": 1\n}\n'"#;
const PASSES: &str = "echo 'test result: ok. 1 passed; 0 failed; 0 ignored'";
const LISTS: &str = r#"[ "$1" != --list ] || exec printf '%s: test\n' a b c d e f"#;
const SOME_PARTS: &[&str] = &["list", "conformance", "speed", "replay"];

struct Bundle {
    sh: Shell,
    _dir: TempDir,
}

impl Bundle {
    fn new(devices: &str, conformance: &str) -> Self {
        let sh = Shell::new().unwrap();
        let dir = sh.create_temp_dir().unwrap();
        sh.change_dir(dir.path());
        for (path, text) in [
            ("a bundle/run.sh", include_str!("../scripts/gpu-run.sh")),
            ("a bundle/bundle-commit", "c0ffee\n"),
            ("a bundle/traces/one.trace.gz", ""),
            ("a bundle/traces/two.trace.gz", ""),
            ("a bundle/bin/devices", &format!("#!/bin/sh\n{devices}\n")),
            ("a bundle/bin/conformance", &format!("#!/bin/sh\n{LISTS}\n{conformance}\n")),
            ("a bundle/bin/probe", "#!/bin/sh\necho \"asked with $1\"\n"),
            ("a bundle/bin/vector_add", "#!/bin/sh\necho 'Added 2 pairs on host:0 (CPU).'\n"),
            ("a bundle/bin/gpu", "#!/bin/sh\n"),
            ("tools/python3", "#!/bin/sh\necho \"asked with $3\"\n"),
            ("tools/nvidia-smi", "#!/bin/sh\necho 'Some \"GPU\"'\n"),
        ] {
            // Written by a child: a file that this process has open for writing while another
            // test forks could not be executed.
            cmd!(sh, "install -D /dev/stdin {path}").stdin(text).quiet().run().unwrap();
        }
        sh.set_var("PATH", format!("{}/tools:{}", dir.path().display(), sh.var("PATH").unwrap()));
        Self { sh, _dir: dir }
    }

    /// The exit code, and the table's rows without their times.
    fn run(&self, parts: &[&str]) -> (i32, Vec<String>) {
        let (options, parts): (Vec<&str>, Vec<&str>) =
            parts.iter().partition(|it| it.starts_with('-'));
        let run = cmd!(self.sh, "bash 'a bundle/run.sh' {options...} out {parts...}");
        let output = run.ignore_status().output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let rows =
            stdout.lines().skip_while(|line| !line.starts_with("part ")).skip(1).map(|row| {
                // The time starts after the first four columns' width.
                row[..38].split_whitespace().collect::<Vec<_>>().join(" ")
            });
        (output.status.code().unwrap(), rows.collect())
    }
}

#[test]
fn a_good_run_leaves_results_that_name_the_machine() {
    let bundle = Bundle::new(REPORTS, PASSES);
    let (code, rows) = bundle.run(SOME_PARTS);
    assert_eq!(rows, ["list ok 3 0", "conformance ok 6 0", "speed ok 1 0", "replay ok 2 0"]);
    assert_eq!(code, 0);

    let files = bundle.sh.read_dir("out").unwrap();
    assert_eq!(files.len(), 5);
    for file in files {
        let text = bundle.sh.read_file(file).unwrap();
        assert!(text.contains("Some") && text.contains("c0ffee"), "{text}");
    }
    let results = bundle.sh.read_file("out/results.jsonl").unwrap();
    let last: Value = serde_json::from_str(results.lines().last().unwrap()).unwrap();
    assert_eq!(last["name"], "replay two");
    assert_eq!(last["gpu"], "Some \"GPU\"");
    assert_eq!(last["report"]["schema"], 1);
}

#[test]
fn a_failed_part_fails_the_run_but_does_not_end_it() {
    let (code, rows) = Bundle::new("exit 1", PASSES).run(SOME_PARTS);
    assert_eq!(
        rows,
        ["list FAILED 1 2", "conformance ok 6 0", "speed ok 1 0", "replay FAILED 0 2"]
    );
    assert_eq!(code, 1);
}

#[test]
fn a_test_that_fails_dies_or_does_not_run_costs_only_itself() {
    for fault in [
        "echo 'test result: FAILED. 0 passed; 1 failed;'; exit 101",
        "echo 'test result: ok. 0 passed; 0 failed;'; exit",
        "exit 139",
    ] {
        let bundle = Bundle::new(REPORTS, &format!("if [ $3 = a ]; then {fault}; fi; {PASSES}"));
        assert_eq!(bundle.run(&["conformance"]), (1, vec!["conformance FAILED 5 1".to_owned()]));
    }
}

#[test]
fn a_missing_program_or_a_fallback_to_the_host_is_no_pass() {
    let (code, rows) = Bundle::new(REPORTS, PASSES).run(&["stress", "example", "holders"]);
    assert_eq!(rows, ["stress RAN NOTHING 0 0", "example FAILED 0 1", "holders FAILED 0 1"]);
    assert_eq!(code, 1);
}

#[test]
fn what_the_simulator_cannot_run_is_skipped_and_not_passed() {
    let bundle = Bundle::new(REPORTS, PASSES);
    assert_eq!(
        bundle.run(&["--simulated", "holders"]),
        (0, vec!["holders skipped 0 0".to_owned()])
    );
    assert!(bundle.sh.read_file("out/summary.txt").unwrap().starts_with("GPU: simulated"));
}

#[test]
fn answers_that_differ_from_the_simulators_are_saved() {
    let bundle = Bundle::new(REPORTS, PASSES);
    assert_eq!(bundle.run(&["codes"]), (0, vec!["codes ok 2 0".to_owned()]));
    let diff = bundle.sh.read_file("out/codes.diff").unwrap();
    assert!(diff.trim_end().ends_with("-asked with --simulated\n+asked with codes"), "{diff}");
}

#[test]
fn doctor_is_saved_and_must_find_nothing_wrong() {
    for (severity, row) in [("info", "doctor ok 3 0"), ("warning", "doctor FAILED 2 1")] {
        let findings = format!(r#"{{"findings": [{{"severity": "{severity}"}}]}}"#);
        let bundle = Bundle::new(&format!("echo '{findings}'"), PASSES);
        assert_eq!(bundle.run(&["doctor"]).1, [row]);
        assert!(bundle.sh.read_file("out/results.jsonl").unwrap().contains(&findings));
    }
}

#[test]
fn a_gpu_is_made_to_fault_only_on_request() {
    let bundle = Bundle::new(REPORTS, PASSES);
    let faults = |parts: &[&str]| {
        bundle.run(parts);
        bundle.sh.read_file("out/probes.txt").unwrap().matches("fault").count()
    };
    assert_eq!([faults(&[]), faults(&["faults"])], [0, 3]);
    assert_eq!(bundle.run(&["--simulated"]).1.last().unwrap(), "faults ok 2 0");
}

#[test]
fn a_part_that_hangs_is_stopped() {
    let bundle = Bundle::new(REPORTS, "exec sleep 600");
    bundle.sh.set_var("PART_SECONDS", "1");
    assert_eq!(bundle.run(&["conformance"]), (1, vec!["conformance TIMED OUT 0 0".to_owned()]));
}

#[test]
fn no_part_starts_once_the_time_for_the_whole_is_spent() {
    let bundle = Bundle::new(REPORTS, PASSES);
    bundle.sh.set_var("TOTAL_SECONDS", "0");
    assert_eq!(bundle.run(&["list"]), (1, vec!["list NO TIME 0 0".to_owned()]));
}

#[test]
fn an_unknown_part_is_refused_before_anything_runs() {
    let bundle = Bundle::new(REPORTS, PASSES);
    assert_eq!(bundle.run(&["list", "lits"]), (2, vec![]));
    assert!(!bundle.sh.path_exists("out"));
}
