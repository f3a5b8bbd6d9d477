//! Unpacks vendor packages with each registry's own client. Nothing is installed.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::registry::{ask, require_program};

#[derive(Clone, Copy)]
pub enum Package {
    /// A pinned requirement for pip.
    Pip(&'static str),
    /// A pinned package of conda-forge.
    Conda(&'static str),
    /// conda-forge's build of a Rust release, with the standard library of the host and each target.
    Rust { version: &'static str, targets: &'static [&'static str] },
    /// A package of Debian 12's non-free area, which keeps each one on its driver branch.
    Debian(&'static str),
    /// A pinned program of crates.io, as `NAME@VERSION`. It is compiled into `bin`.
    Program(&'static str),
    /// The source of a pinned crate, as `NAME@VERSION`, ready to be built and tested where it lies.
    Source(&'static str),
}

impl Package {
    /// The folder of `cache` that holds the package's files, fetched if it is not there yet.
    ///
    /// The error is [`Unavailable`](crate::skip::Unavailable) if the package cannot be had.
    pub fn fetch(self, sh: &Shell, cache: &Path) -> Result<PathBuf> {
        let name = match self {
            Self::Pip(name) | Self::Conda(name) | Self::Debian(name) => name,
            Self::Program(name) | Self::Source(name) => name,
            Self::Rust { version, .. } => &format!("rust={version}"),
        };
        let dir = cache.join(name.replace("==", "-").replace(['=', '@'], "-"));
        if dir.exists() {
            return Ok(dir);
        }

        // The folder is renamed once it is complete, so that an interrupted download is not cached.
        let partial = sh.create_dir(cache)?.join("partial");
        sh.remove_path(&partial)?;
        eprintln!("fetching {name}");
        match self {
            Self::Pip(_) => from_pip(sh, name, &partial),
            Self::Conda(_) => from_conda(sh, [name], &partial),
            Self::Rust { version, targets } => {
                let host = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
                let targets = targets.iter().copied().chain([host.as_str()]);
                let std = targets.map(|target| format!("rust-std-{target}={version}"));
                from_conda(sh, std.chain([name.to_owned()]), &partial)
            }
            Self::Debian(_) => from_debian(sh, name, &partial),
            Self::Program(_) => from_crates_io(sh, name, &partial),
            Self::Source(_) => source_from_crates_io(sh, name, &partial),
        }
        .with_context(|| format!("cannot fetch {name}"))?;
        fs::rename(&partial, &dir)?;
        Ok(dir)
    }
}

fn from_pip(sh: &Shell, requirement: &str, dir: &Path) -> Result<()> {
    require_program("pip3")?;
    ask(cmd!(sh, "python3 -m pip install --quiet --no-deps --only-binary=:all: --target {dir}")
        .arg("--no-compile")
        .arg(requirement)
        .env("PIP_ROOT_USER_ACTION", "ignore")
        .env("PIP_DISABLE_PIP_VERSION_CHECK", "1"))
}

fn from_conda(sh: &Shell, specs: impl IntoIterator<Item: AsRef<OsStr>>, dir: &Path) -> Result<()> {
    require_program("micromamba")?;
    // `--quiet` would also hide the reason for a failure.
    ask(cmd!(sh, "micromamba create --yes --no-deps --prefix {dir} {specs...}")
        .args(["--override-channels", "--channel=conda-forge"]))
}

/// Compiles without optimisation, which would cost far more time than it saves.
fn from_crates_io(sh: &Shell, program: &str, dir: &Path) -> Result<()> {
    ask(cmd!(sh, "cargo install --locked --debug --root {dir} {program}")
        .args(["--config", "profile.dev.package.'*'.opt-level=0"])
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("CARGO_INCREMENTAL", "0"))
}

/// Cargo unpacks a crate only as a dependency, so this vendors a package that depends on it.
fn source_from_crates_io(sh: &Shell, pinned: &str, dir: &Path) -> Result<()> {
    let (name, version) = pinned.split_once('@').context("expected NAME@VERSION")?;
    let scratch = tempfile::tempdir_in(dir.parent().context("the cache is a folder")?)?;
    let _inside = sh.push_dir(scratch.path());
    let dependency = format!("{name} = {{ version = '={version}', default-features = false }}");
    let manifest = format!("[package]\nname = 'user'\n[dependencies]\n{dependency}\n[workspace]");
    sh.write_file("Cargo.toml", manifest)?;
    sh.write_file("src/lib.rs", "")?;
    ask(cmd!(sh, "cargo vendor --respect-source-config"))?;
    fs::rename(scratch.path().join("vendor").join(name), dir)?;

    // Without this table, Cargo would take the crate for a stray member of our workspace.
    let manifest = dir.join("Cargo.toml");
    sh.write_file(&manifest, sh.read_file(&manifest)? + "\n[workspace]\n")?;
    ask(cmd!(sh, "cargo fetch --locked --manifest-path {manifest}"))
}

/// Downloads from the machine's own mirror, with sources and lists apart from the system's.
fn from_debian(sh: &Shell, package: &str, dir: &Path) -> Result<()> {
    let mirrors = cmd!(sh, "apt-get indextargets --no-release-info --format $(REPO_URI)").read()?;
    let mirror = mirrors
        .lines()
        .find(|uri| uri.ends_with("/debian/"))
        .context("apt's sources name no Debian mirror")?;

    let scratch = sh.create_temp_dir()?;
    let _inside = sh.push_dir(scratch.path());
    let keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
    sh.write_file(
        "sources.list",
        format!("deb [signed-by={keyring}] {mirror} bookworm non-free\n"),
    )?;
    sh.create_dir("lists/partial")?;
    let root = scratch.path().display();
    let options = &[
        format!("-oDir::Etc::SourceList={root}/sources.list"),
        format!("-oDir::Etc::SourceParts={root}/lists/partial"),
        format!("-oDir::State::Lists={root}/lists"),
        format!("-oDir::Cache={root}"),
        "-oAcquire::Retries=3".to_owned(),
    ];
    ask(cmd!(sh, "apt-get -qq {options...} update"))?;
    ask(cmd!(sh, "apt-get -qq {options...} download {package}"))?;

    let mut files = sh.read_dir(".")?.into_iter();
    let archive = files.find(|file| file.extension().is_some_and(|it| it == "deb"));
    let archive = archive.context("apt downloaded nothing")?;
    cmd!(sh, "dpkg-deb --extract {archive} {dir}").quiet().run()?;
    Ok(())
}
