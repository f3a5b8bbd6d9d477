//! The subcommands, their flags and the values that those take.

use std::fs;
use std::net::TcpListener;

use accel_device::sim::Sim;
use fixtures::command::run;
use fixtures::nvml::Nvml;

use super::entries;
use crate::devices;

/// Every choice of one alternative from each word.
fn expand(pattern: &str) -> Vec<String> {
    pattern.split(' ').fold(vec![String::new()], |lines, word| {
        let extend = |line| word.split('|').map(move |choice| format!("{line} {choice}"));
        lines.iter().flat_map(extend).collect()
    })
}

/// The error of each command line that is rejected. Exit status 1 is a result, not a rejection.
fn refusals(patterns: &str) -> Vec<String> {
    let (sim, nvml, folder) = (Sim::new(), Nvml::new(), tempfile::tempdir().unwrap());
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let patterns = patterns.replace("SERVER", &server.local_addr().unwrap().to_string());
    fs::write(folder.path().join("TRACE"), "a 1 4096\n").unwrap();
    nvml.report("used 0");

    let refusal = |line: String| {
        let mut command = devices(&Vec::from_iter(line.split_whitespace()));
        command
            .env("ACCEL_CUDA_LIBRARY", sim.library_path())
            .env("ACCEL_NVML_LIBRARY", nvml.path());
        // Under torchrun, a launcher's engine is refused with exit 1 before any server is sought.
        command.envs([
            ("RANK", "0"),
            ("WORLD_SIZE", "1"),
            ("LOCAL_RANK", "0"),
            ("LOCAL_WORLD_SIZE", "1"),
        ]);
        command.stdin(fs::File::open(folder.path().join("TRACE")).unwrap());
        let ran = run(command.current_dir(&folder));
        (!matches!(ran.code, Some(0 | 1))).then(|| format!("devices{line}: {}", ran.stderr))
    };
    entries(&patterns).flat_map(expand).filter_map(refusal).collect()
}

#[test]
fn each_released_command_line_is_still_taken() {
    let refusals = refusals(include_str!("flags.txt"));
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));
}

#[test]
fn a_lost_flag_or_value_and_a_change_of_arguments_are_noticed() {
    let broken = "doctor --json|--gone\nlist --require gone\njob --timeout\njob --share 1\nwait";
    assert_eq!(refusals(broken).len(), 5);
}
