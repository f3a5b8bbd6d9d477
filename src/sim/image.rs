//! Private copies of the driver library.
//!
//! Two loads of one file share their state, so each simulator gets a file of its own. The
//! configuration is patched into that file, where other processes find it too.

use std::ffi::CStr;
use std::fs::{self, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, Path, PathBuf};
use std::{env, process};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcuda-sim.so"));

/// What `config` in `driver/gate.c` starts with.
const CONFIG_MARKER: &[u8; 16] = b"accel-sim-setup\0";

/// What cudarc asks the loader for first.
pub(super) const LIBCUDA: &CStr = c"libcuda.so";

/// The bytes of the library.
pub(super) struct Image(Vec<u8>);

impl Image {
    pub(super) fn new() -> Self {
        Self(LIBRARY.to_vec())
    }

    pub(super) fn configure(&mut self, fields: [u64; 6]) {
        let marker = self.find(CONFIG_MARKER).expect("the library has a configuration");
        let fields = bytemuck::bytes_of(&fields);
        self.0[marker + CONFIG_MARKER.len()..][..fields.len()].copy_from_slice(fields);
    }

    /// Misspells a name in the dynamic string table, which precedes the library's other strings.
    pub(super) fn hide_symbol(&mut self, name: &str) -> io::Result<()> {
        let entry = ["", "_v2"]
            .iter()
            .find_map(|suffix| self.find(format!("\0{name}{suffix}\0").as_bytes()))
            .filter(|_| name.starts_with("cu"))
            .ok_or_else(|| {
                let why = format!("the simulated driver has no symbol {name:?}");
                io::Error::new(io::ErrorKind::InvalidInput, why)
            })?;
        self.0[entry + 1] = b'_';
        Ok(())
    }

    /// The loader looks among the libraries that it has loaded before it looks for a file.
    pub(super) fn take_libcudas_name(&mut self) {
        let name = LIBCUDA.to_bytes_with_nul();
        let placeholder = self.find(b"libsimu.so\0").expect("the library has a name");
        self.0[placeholder..][..name.len()].copy_from_slice(name);
    }

    fn find(&self, needle: &[u8]) -> Option<usize> {
        self.0.windows(needle.len()).position(|window| window[0] == needle[0] && window == needle)
    }
}

/// An image on disk, deleted on drop.
pub(super) struct LibraryFile {
    path: PathBuf,
    creator: u32,
}

impl LibraryFile {
    pub(super) fn create(image: &Image) -> io::Result<Self> {
        let creator = process::id();
        let name = format!("libcuda-sim-{creator}-{:016x}.so", RandomState::new().hash_one(()));
        let path = path::absolute(env::temp_dir().join(name))?;
        let mut file =
            OpenOptions::new().write(true).create_new(true).mode(0o700).open(&path).map_err(
                |why| {
                    io::Error::new(why.kind(), format!("cannot create {}: {why}", path.display()))
                },
            )?;
        let library = Self { path, creator };
        file.write_all(&image.0)?;
        Ok(library)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for LibraryFile {
    fn drop(&mut self) {
        // A forked child leaves the file to its parent.
        if process::id() == self.creator {
            _ = fs::remove_file(&self.path);
        }
    }
}
