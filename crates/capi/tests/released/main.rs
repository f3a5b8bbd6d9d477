//! The C library keeps the symbols, signatures, constants and layouts of the last release.

#![cfg(all(target_os = "linux", target_pointer_width = "64"))]

use std::fs;

use fixtures::capi::library;
use fixtures::cc::compiler;

const PINS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/abi.c");
const HEADER: &str = include_str!("../../include/accel_device.h");

/// Compiles `abi.c` against `header`. The error is the compiler's message.
fn compile(header: &str, argument: &str) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("accel_device.h"), header).unwrap();
    let mut cc = compiler();
    let output = cc.args(["-Werror", "-I.", PINS, argument]).current_dir(&folder).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

#[test]
fn the_header_and_the_library_keep_the_released_interface() {
    compile(HEADER, library().to_str().unwrap()).unwrap_or_else(|complaint| panic!("{complaint}"));
}

#[test]
fn an_addition_passes_and_each_kind_of_break_fails() {
    let edit = |from, to| compile(&HEADER.replace(from, to), "-fsyntax-only");
    edit("} accel_stats;", "uint64_t more; } accel_stats; void accel_new(void);").unwrap();
    for (from, to, words) in [
        ("FORKED = 7", "FORKED = 70", "ACCEL_FORKED has changed"),
        ("uint64_t limit;", "uint64_t more, limit;", "accel_stats.limit has changed"),
        ("uint64_t memory_bytes", "double memory_bytes", "accel_device.memory_bytes has changed"),
        ("uint64_t *released", "uint32_t *released", "accel_trim has changed"),
        ("accel_free(", "accel_release(", "accel_free"),
    ] {
        assert!(edit(from, to).expect_err(to).contains(words), "{to}");
    }
    assert!(compile(HEADER, "-lc").expect_err("no symbol").contains("accel_pool_open"));
}
