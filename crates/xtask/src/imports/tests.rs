use super::*;

const LIB: &str = "mod error; mod high; mod low; pub use high::inner::{High, Other as Alias};";
const HIGH: &str = "use crate::low::Low; pub struct High; impl Low { fn added(&self) {} }";

/// The layers of a crate in which `high` uses `low`, with `extra` in a file of `low`.
fn layers_with(extra: &str) -> Result<Vec<Vec<String>>> {
    let src = tempfile::tempdir()?;
    fs::create_dir(src.path().join("low"))?;
    for (name, text) in [
        ("lib.rs", LIB),
        ("error.rs", "use crate::High;"),
        ("high.rs", HIGH),
        ("low/mod.rs", "pub struct Low; use crate::error::Error;"),
        ("low/extra.rs", extra),
    ] {
        fs::write(src.path().join(name), text)?;
    }
    layers(src.path())
}

#[test]
fn finds_a_cycle_however_it_is_written() {
    for (extra, name) in [
        ("use crate::high::High;", "high"),
        ("use crate::{low::Low, High};", "High"),
        ("fn f(_: crate::Alias) {}", "Alias"),
        ("fn f() { vec![crate::High]; }", "High"),
        ("use super::super::High;", "High"),
        ("mod inner { use super::super::super::high; }", "high"),
        ("fn f(low: super::Low) { low.added() }", "added"),
        ("fn f() { let _ = super::Low::added; }", "added"),
        ("fn f() { <super::Low>::added(); }", "added"),
    ] {
        let error = layers_with(extra).expect_err(extra).to_string();
        let cycle: Vec<_> = error.lines().skip(1).map(str::trim).collect();
        let back = format!("low -> high: low/extra.rs uses `{name}`");
        assert_eq!(cycle, ["high -> low: high.rs uses `low`", &back]);
    }
}

#[test]
fn links_strings_and_the_error_module_make_no_cycle() {
    for extra in [
        "/// [`High`](crate::High)\nstruct Documented;",
        "const TEXT: &str = \"crate::High\";",
        "mod inner { use super::super::High; }",
    ] {
        assert_eq!(layers_with(extra).expect(extra), [["low"], ["high"]]);
    }
}
