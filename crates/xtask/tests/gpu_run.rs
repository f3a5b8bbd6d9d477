//! The bundle's `run.sh`, over shell scripts that stand in for its programs.

#![cfg(target_os = "linux")]

use serde_json::Value;
use xshell::{Shell, TempDir, cmd};

const REPORTS: &str = r#"printf '{\n  "schema": 1\n}\n'"#;
const PASSES: &str = "echo 'test result: ok. 12 passed; 0 failed; 0 ignored'";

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
            ("a bundle/bin/conformance", &format!("#!/bin/sh\n{conformance}\n")),
            ("a bundle/bin/gpu", "#!/bin/sh\n"),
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
        let run = cmd!(self.sh, "bash 'a bundle/run.sh' out {parts...}");
        let output = run.ignore_status().output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let rows =
            stdout.lines().skip_while(|line| !line.starts_with("part ")).skip(1).map(|row| {
                let cells: Vec<&str> = row.split_whitespace().collect();
                cells[..cells.len() - 1].join(" ")
            });
        (output.status.code().unwrap(), rows.collect())
    }
}

#[test]
fn a_good_run_leaves_results_that_name_the_machine() {
    let bundle = Bundle::new(REPORTS, PASSES);
    let (code, rows) = bundle.run(&[]);
    assert_eq!(rows, ["list ok 2 0", "conformance ok 12 0", "speed ok 1 0", "replay ok 2 0"]);
    assert_eq!(code, 0);

    let files = bundle.sh.read_dir("out").unwrap();
    assert_eq!(files.len(), 3);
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
    let (code, rows) = Bundle::new("exit 1", PASSES).run(&[]);
    assert_eq!(
        rows,
        ["list FAILED 0 2", "conformance ok 12 0", "speed ok 1 0", "replay FAILED 0 2"]
    );
    assert_eq!(code, 1);
}

#[test]
fn tests_fail_when_one_fails_none_runs_or_the_program_dies() {
    for (program, row) in [
        ("echo 'test result: FAILED. 9 passed; 3 failed;'; exit 101", "conformance FAILED 9 3"),
        ("echo 'test result: ok. 0 passed; 0 failed;'", "conformance FAILED 0 1"),
        (&format!("{PASSES}; exit 139"), "conformance FAILED 12 1"),
    ] {
        assert_eq!(Bundle::new(REPORTS, program).run(&["conformance"]), (1, vec![row.to_owned()]));
    }
}

#[test]
fn a_part_that_hangs_is_stopped() {
    let bundle = Bundle::new(REPORTS, "sleep 600");
    bundle.sh.set_var("PART_SECONDS", "1");
    assert_eq!(bundle.run(&["conformance"]), (1, vec!["conformance TIMED OUT 0 0".to_owned()]));
}

#[test]
fn an_unknown_part_is_refused_before_anything_runs() {
    let bundle = Bundle::new(REPORTS, PASSES);
    assert_eq!(bundle.run(&["list", "lits"]), (2, vec![]));
    assert!(!bundle.sh.path_exists("out"));
}
