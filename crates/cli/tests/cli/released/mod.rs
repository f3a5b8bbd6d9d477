//! What users of the last release rely on. Additions pass, and a removal or a change fails.

#![cfg(target_os = "linux")]

mod codes;
mod flags;
mod json;
mod schema;
mod trace;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/released");

/// The lines of a pin file, less blank ones and comments.
fn entries(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}
