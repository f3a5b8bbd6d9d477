//! `devices completions`.

use fixtures::command::run;

use crate::devices;

/// What bash offers for the last word of `line`.
#[cfg(target_os = "linux")]
fn offers(line: &str) -> Vec<String> {
    let press_tab = r#"
        eval "$1"; shift
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _devices devices "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    let script = run(&mut devices(&["completions", "bash"])).stdout;
    let mut bash = std::process::Command::new("bash");
    let ran = run(bash.args(["-c", press_tab, "bash", &script]).args(line.split(' ')));
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    ran.stdout.split_whitespace().map(str::to_owned).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn bash_completes_commands_options_and_values() {
    assert_eq!(offers("devices do"), ["doctor"]);
    assert_eq!(offers("devices replay --f"), ["--fit"]);
    assert_eq!(offers("devices list --require "), ["cuda", "tpu", "host"]);
    assert_eq!(offers("devices --"), ["--json", "--help", "--version"]);
}

#[test]
fn each_shell_gets_a_script() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = run(&mut devices(&["completions", shell])).stdout;
        assert!(script.contains("holders"), "{shell}: {script}");
        assert_eq!(run(&mut devices(&["completions", shell, "--json"])).json(0)["script"], script);
    }
    run(&mut devices(&["completions", "csh"])).assert_refused("possible values: bash");
}
