//! The caching allocator of whichever PyTorch `python3` has, called through `torch.cc`.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::NonNull;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use libloading::Library;
use tempfile::TempDir;

use super::Allocator;
use crate::budget::Budget;

/// Tells a contender's process where the compiled shim is.
const SHIM_VARIABLE: &str = "ACCEL_BENCH_TORCH_SHIM";

/// Finds PyTorch without importing it, which would take seconds.
const FIND_TORCH: &str = "from importlib import metadata, util
print(util.find_spec('torch').submodule_search_locations[0], metadata.version('torch'), sep='\\n')";

/// The exit status of `timeout` when it has ended its command.
const TIMED_OUT: i32 = 124;

pub struct Shim {
    dir: TempDir,
    pub torch_version: String,
}

impl Shim {
    /// `None` if Python has no PyTorch, or one built without CUDA.
    pub fn compile(budget: Budget) -> Result<Option<Self>> {
        let found = Command::new("python3").args(["-c", FIND_TORCH]).output();
        let found = found.map(|found| found.stdout).unwrap_or_default();
        let found = String::from_utf8_lossy(&found);
        let Some((torch, version)) = found.trim_end().split_once('\n') else { return Ok(None) };
        let (torch, libraries) = (Path::new(torch), Path::new(torch).join("lib"));
        if !libraries.join("libc10_cuda.so").exists() {
            return Ok(None);
        }

        let dir = TempDir::new()?;
        fs::write(dir.path().join("torch.cc"), include_str!("torch.cc"))?;
        let mut compiler = Command::new("timeout");
        compiler.args([&budget.whole_seconds(), "g++"]);
        compiler.current_dir(&dir).args(["-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-shared"]);
        for folder in include_folders(torch) {
            compiler.arg("-isystem").arg(folder);
        }
        compiler.args(["torch.cc", "-o", "shim.so", "-L"]).arg(&libraries);
        compiler.args(["-lc10_cuda", "-lc10", "-Xlinker", "-rpath", "-Xlinker"]).arg(&libraries);
        let status = compiler.status().context("cannot run g++")?;
        ensure!(status.code() != Some(TIMED_OUT), "g++ ran out of time on PyTorch's headers");
        ensure!(status.success(), "g++ cannot compile against PyTorch {version}");
        Ok(Some(Self { dir, torch_version: version.to_owned() }))
    }

    /// PyTorch reads its settings once, as it loads.
    pub fn configure(&self, process: &mut Command, settings: &str) {
        process.env(SHIM_VARIABLE, self.dir.path().join("shim.so"));
        process.env("PYTORCH_CUDA_ALLOC_CONF", settings).env_remove("PYTORCH_ALLOC_CONF");
    }
}

/// PyTorch's headers, then CUDA's: from a toolkit, or else from the wheels beside PyTorch.
fn include_folders(torch: &Path) -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let nvcc = env::split_paths(&path).find_map(|dir| dir.join("nvcc").canonicalize().ok());
    let roots = [
        Some(torch.to_owned()),
        env::var_os("CUDA_HOME").map(PathBuf::from),
        nvcc.map(|nvcc| nvcc.with_file_name("..")),
        Some("/usr/local/cuda".into()),
        Some(torch.join("../nvidia/cu13")),
        Some(torch.join("../nvidia/cuda_runtime")),
    ];
    // Passing the compiler's default folder again would break its search order.
    let is_useful = |folder: &PathBuf| folder != Path::new("/usr/include");
    (roots.into_iter().flatten())
        .filter_map(|root| root.join("include").canonicalize().ok())
        .filter(is_useful)
}

pub struct Torch {
    alloc: unsafe extern "C" fn(u64) -> Option<NonNull<c_void>>,
    free: unsafe extern "C" fn(NonNull<c_void>) -> bool,
    empty_cache: unsafe extern "C" fn() -> bool,
}

impl Torch {
    /// Loads the shim that [`Shim::configure`] named to this process.
    pub fn load() -> Result<Self> {
        let path = env::var_os(SHIM_VARIABLE).context("no shim was compiled")?;
        // SAFETY: the library is built from `torch.cc`, whose signatures these are, and it is
        // never unloaded.
        unsafe {
            let library = Box::leak(Box::new(Library::new(&path)?));
            let start = library.get::<unsafe extern "C" fn() -> bool>("torch_start")?;
            ensure!(start(), "PyTorch's allocator did not start");
            Ok(Self {
                alloc: *library.get("torch_alloc")?,
                free: *library.get("torch_free")?,
                empty_cache: *library.get("torch_empty_cache")?,
            })
        }
    }

    /// The process has one allocator, which is empty again once this is dropped.
    pub fn session(&self) -> Session<'_> {
        Session(self)
    }
}

pub struct Session<'a>(&'a Torch);

pub struct Owned(NonNull<c_void>);

impl Allocator for Session<'_> {
    type Block = Owned;

    #[inline]
    fn alloc(&self, bytes: u64) -> Result<Owned> {
        // SAFETY: the allocator has started.
        unsafe { (self.0.alloc)(bytes) }.map(Owned).context("PyTorch could not allocate")
    }

    #[inline]
    fn free(&self, block: Owned) -> Result<()> {
        // SAFETY: the block is live.
        ensure!(unsafe { (self.0.free)(block.0) }, "PyTorch could not free");
        Ok(())
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        // SAFETY: the allocator has started.
        unsafe { (self.0.empty_cache)() };
    }
}
