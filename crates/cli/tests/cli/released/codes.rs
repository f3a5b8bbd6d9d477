//! The finding codes. Most appear only on a broken machine, which the library's tests simulate.

use std::fs;
use std::path::Path;

use super::entries;

const CODES: &str = include_str!("codes.txt");

/// All Rust under a folder, less its comments.
fn source(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| source(&entry.unwrap().path())).collect();
    }
    let is_rust = path.extension().is_some_and(|ending| ending == "rs");
    let text = if is_rust { fs::read_to_string(path).unwrap() } else { String::new() };
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn codes_missing_from(source: &str) -> Vec<&'static str> {
    entries(CODES).filter(|code| !source.contains(&format!("{code:?}"))).collect()
}

#[test]
fn each_code_is_still_in_the_library_and_expected_by_a_test() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let lost = codes_missing_from(&source(&root.join("src")));
    assert!(lost.is_empty(), "the library no longer has {lost:?}");

    let tests = ["tests", "crates/cli/tests"].map(|folder| source(&root.join(folder)));
    let untested = codes_missing_from(&tests.concat());
    assert!(untested.is_empty(), "no test expects {untested:?}");
}

#[test]
fn a_longer_code_does_not_pass_for_a_released_one() {
    let source: String = entries(CODES).map(|code| format!("{code:?}")).collect();
    let first = entries(CODES).next().unwrap();
    assert_eq!(codes_missing_from(&source.replacen(first, &format!("{first}-now"), 1)), [first]);
}
