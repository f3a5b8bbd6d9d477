//! Packages the crates, and uses them as someone with no checkout would.
//!
//! Each run builds in a new folder. Cargo caches packaged crates by folder, name and version, so in
//! an old folder it would build against the crates of an earlier run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

use crate::cargo;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The first TOML and Rust examples of this page make a complete crate.
const GUIDE: &str = "docs/simulator.md";

pub fn check(checkout: &Shell) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let sh = Shell::new()?;
    sh.change_dir(scratch.path());
    // The builds share their dependencies, and are as cheap as can be.
    sh.set_var("CARGO_TARGET_DIR", scratch.path().join("target"));
    sh.set_var("CARGO_PROFILE_DEV_OPT_LEVEL", "0");
    sh.set_var("CARGO_PROFILE_DEV_DEBUG", "false");
    sh.set_var("CARGO_INCREMENTAL", "0");
    sh.set_var("CARGO_TERM_QUIET", "true");

    let repository = scratch.path().join("repository");
    snapshot(checkout, &repository)?;
    let crates = Unpacked::package(&sh, &repository, &cargo::published_packages(checkout)?)?;

    let url = format!("file://{}", repository.display());
    install(&sh, "git", cmd!(sh, "cargo install --git {url} accel-device-cli"))?;

    let cli = crates.folder("accel-device-cli");
    crates.stand_in_for_registry(&sh, &cli, &["accel-device-cli"])?;
    install(&sh, "packages", cmd!(sh, "cargo install --path {cli}"))?;

    test_outside_crate(&sh, &crates, &checkout.read_file(GUIDE)?)
}

/// Commits a copy of the working tree, so that changes are checked before they are committed.
fn snapshot(checkout: &Shell, to: &Path) -> Result<()> {
    let git = |work_tree: &Path, arguments: &[&str]| {
        (cmd!(checkout, "git -c user.name=xtask -c user.email= {arguments...}"))
            .env("GIT_DIR", to.join(".git"))
            .env("GIT_INDEX_FILE", to.join(".git/index"))
            .env("GIT_WORK_TREE", work_tree)
            // No signing key or hook of the user's is wanted here.
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .read()
    };
    git(&checkout.create_dir(to)?, &["init", "--quiet"])?;
    git(&checkout.current_dir(), &["add", "--all"])?;
    git(to, &["commit", "--message=Snapshot"])?;
    git(to, &["reset", "--hard"])?;
    Ok(())
}

/// The published crates, each unpacked from its archive.
struct Unpacked {
    root: PathBuf,
    names: Vec<String>,
}

impl Unpacked {
    fn package(sh: &Shell, repository: &Path, published: &[Value]) -> Result<Self> {
        let root = sh.create_dir("crates")?;
        let archives = sh.current_dir().join("target/package");
        let _inside = sh.push_dir(repository);
        let names = published.iter().filter_map(|package| package["name"].as_str());
        cmd!(sh, "cargo package").args(names.map(|name| format!("--package={name}"))).run()?;

        for archive in sh.read_dir(archives)?.into_iter().filter(|path| path.is_file()) {
            let files = cmd!(sh, "tar -xvzf {archive} -C {root}").read()?;
            ensure!(!files.contains(".trace.gz"), "{} holds a trace", archive.display());
        }
        let mut crates = Self { root, names: Vec::new() };
        for package in published {
            let name = package["name"].as_str().context("a package has no name")?;
            for key in ["description", "license", "rust_version", "keywords", "categories"] {
                let value = &package[key];
                ensure!(value.is_string() || value.get(0).is_some(), "{name} has no {key}");
            }
            for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
                ensure!(crates.folder(name).join(file).is_file(), "{name} ships without {file}");
            }
            crates.names.push(name.to_owned());
        }
        println!("packaged {}", crates.names.join(", "));
        Ok(crates)
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.root.join(format!("{name}-{VERSION}"))
    }

    /// Patches the package in `user` to use our unpacked crates, except those in `except`. Its
    /// other dependencies keep their locked versions.
    fn stand_in_for_registry(&self, sh: &Shell, user: &Path, except: &[&str]) -> Result<()> {
        let _inside = sh.push_dir(user);
        let lock = sh.read_file("Cargo.lock")?;
        let patches: String = (self.names.iter())
            .filter(|name| lock.contains(&format!("{name:?}")) && !except.contains(&name.as_str()))
            .map(|name| format!("patch.crates-io.{name}.path = {:?}\n", self.folder(name)))
            .collect();
        sh.write_file(".cargo/config.toml", patches)?;
        Ok(cmd!(sh, "cargo update --workspace").quiet().run()?)
    }
}

fn install(sh: &Shell, origin: &str, cargo_install: Cmd) -> Result<()> {
    let root = sh.current_dir().join(format!("from-{origin}"));
    cargo_install.args(["--locked", "--debug", "--root"]).arg(&root).run()?;
    // This machine's own driver is left alone.
    let list = (cmd!(sh, "{root}/bin/devices list"))
        .env_clear()
        .env("ACCEL_CUDA_LIBRARY", "/nonexistent/libcuda.so.1")
        .read()?;
    ensure!(list.contains("host:0"), "installed from {origin}, `devices list` printed:\n{list}");
    println!("installed from {origin}, `devices list` works");
    Ok(())
}

/// The guide's tests use `sim`, so they also show that the C sources ship.
fn test_outside_crate(sh: &Shell, crates: &Unpacked, guide: &str) -> Result<()> {
    let example = |language: &str| {
        let (_, rest) = guide.split_once(&format!("```{language}"))?;
        Some(rest.split_once('\n')?.1.split_once("```")?.0)
    };
    let (dependencies, code) = (example("toml").zip(example("rust")))
        .with_context(|| format!("{GUIDE} lacks its example"))?;

    let folder = sh.create_dir("runtime")?;
    let _inside = sh.push_dir(&folder);
    let package = "[package]\nname = \"runtime\"\nedition = \"2024\"\n";
    sh.write_file("Cargo.toml", format!("{package}{dependencies}"))?;
    sh.write_file("src/lib.rs", code)?;
    sh.copy_file(crates.folder("accel-device").join("Cargo.lock"), "Cargo.lock")?;
    crates.stand_in_for_registry(sh, &folder, &[])?;

    let report = cmd!(sh, "cargo test --lib").ignore_status().read()?;
    let passed = format!("ok. {} passed", code.matches("#[test]").count());
    ensure!(report.contains(&passed), "the tests of {GUIDE} failed in their own crate:\n{report}");
    println!("the tests of {GUIDE} pass in a crate of their own");
    Ok(())
}
