//! Checks that the library crates keep the API of the last release.
//!
//! Both versions are read from rustdoc's JSON, by their public paths.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::cargo;
use crate::fetch::Package;
use crate::skip::Report;

/// The commit of the last release.
const RELEASE: &str = "a16b618942c4307416f6b8fad23a13826979b16a";

const SEMVER_CHECKS: Package = Package::Program("cargo-semver-checks@0.51.0");

/// A crate as its users build it.
struct Library {
    package: &'static str,
    feature: Option<&'static str>,
}

const LIBRARIES: &[Library] = &[
    Library { package: "accel-device", feature: None },
    Library { package: "accel-device", feature: Some("sim") },
    Library { package: "accel-device-sys", feature: None },
    Library { package: "accel-device-cudarc", feature: None },
    Library { package: "accel-device-job", feature: None },
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Part {
    /// The lints of cargo-semver-checks, which is compiled on first use
    Semver,
}

pub fn check(sh: &Shell, parts: &[Part]) -> Result<()> {
    let parts = if parts.is_empty() { Part::value_variants() } else { parts };
    let target_dir = cargo::target_dir(sh)?;
    let work_dir = sh.create_dir(target_dir.join("release-check"))?;
    let released_tree = unpack(sh, RELEASE, &work_dir)?;

    let mut versions = Vec::new();
    for library in LIBRARIES {
        let released = library.document(sh, &released_tree, &work_dir, "released")?;
        let current = library.document(sh, &sh.current_dir(), &work_dir, "current")?;
        versions.push((library.name(), released, current));
    }

    let mut report = Report::new("release-check");
    if parts.contains(&Part::Semver) {
        match SEMVER_CHECKS.fetch(sh, &target_dir.join("vendor")) {
            Ok(tool) => {
                for (name, released, current) in &versions {
                    report.add(name, lint(sh, &tool, released, current));
                }
            }
            Err(error) => report.add("cargo-semver-checks", Err(error)),
        }
    }
    report.finish()
}

/// Copies the files of `commit` into a folder of `work_dir`.
fn unpack(sh: &Shell, commit: &str, work_dir: &Path) -> Result<PathBuf> {
    let has_commit = cmd!(sh, "git cat-file -e {commit}").quiet().run().is_ok();
    ensure!(
        has_commit,
        "this clone lacks the released commit {commit}. \
         If it is shallow, run `git fetch --unshallow`"
    );
    let tree = sh.create_dir(work_dir.join(commit))?;
    let archive = cmd!(sh, "git archive {commit}").output()?.stdout;
    cmd!(sh, "tar -x -C {tree}").stdin(archive).quiet().run()?;
    Ok(tree)
}

impl Library {
    fn name(&self) -> String {
        match self.feature {
            Some(feature) => format!("{}+{feature}", self.package),
            None => self.package.to_owned(),
        }
    }

    /// Writes rustdoc's JSON for this library in the workspace `tree`, and returns its path.
    fn document(&self, sh: &Shell, tree: &Path, work_dir: &Path, side: &str) -> Result<PathBuf> {
        let Self { package, feature } = self;
        let feature = feature.map(|feature| format!("--features={feature}"));
        // Cargo would take the crates of one tree for those of the other in a shared folder.
        let target_dir = work_dir.join(side);
        let _inside = sh.push_dir(tree);
        cmd!(sh, "cargo doc --quiet --locked --lib --no-deps --package {package} {feature...}")
            .env("CARGO_TARGET_DIR", &target_dir)
            .env("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
            .env("CARGO_INCREMENTAL", "0")
            // The JSON output is unstable. cargo-semver-checks asks for it in the same way.
            .env("RUSTC_BOOTSTRAP", "1")
            .env("RUSTDOCFLAGS", RUSTDOC_FLAGS)
            .quiet()
            .run()
            .with_context(|| format!("cannot document the {side} {}", self.name()))?;
        let json = target_dir.join(format!("{}.json", self.name()));
        sh.copy_file(target_dir.join(format!("doc/{}.json", package.replace('-', "_"))), &json)?;
        Ok(json)
    }
}

const RUSTDOC_FLAGS: &str = "-Zunstable-options --output-format=json --document-private-items \
                             --document-hidden-items --cap-lints=allow";

fn lint(sh: &Shell, tool: &Path, released: &Path, current: &Path) -> Result<String> {
    // A minor release may break nothing, whatever the version numbers are.
    let output = cmd!(sh, "{tool}/bin/cargo-semver-checks semver-checks --release-type=minor")
        .args([Path::new("--baseline-rustdoc"), released, Path::new("--current-rustdoc"), current])
        .arg("--color=never")
        .ignore_status()
        .output()?;
    let said = String::from_utf8([output.stderr, output.stdout].concat())?;
    ensure!(output.status.success(), "cargo-semver-checks says:\n{said}");
    let tally =
        said.lines().find_map(|line| line.trim().strip_prefix("Checked ")?.split_once("] "));
    Ok(format!("cargo-semver-checks: {}", tally.context("cargo-semver-checks ran no lint")?.1))
}
