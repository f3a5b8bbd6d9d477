//! The libraries that libcuda opens by their bare names when it compiles PTX.
//!
//! Where the driver's folder is off the loader's path, as on GKE, those names find nothing. A
//! library that is loaded already answers to its name, so we load them by their full paths first.

use std::path::Path;

use crate::os::loader;

/// By the start of the file's name, each before those that need it.
const COMPANIONS: [&str; 4] = [
    "libnvidia-gpucomp.so.",
    "libnvidia-nvvm.so.4",
    "libnvidia-nvvm70.so.4",
    "libnvidia-ptxjitcompiler.so.1",
];

/// Does nothing for a bare name, which the loader found where it will find the others.
pub(super) fn load_beside(library: &Path) {
    let Some(Ok(folder)) = library.parent().map(Path::read_dir) else { return };
    let files: Vec<_> = folder.flatten().collect();
    for start in COMPANIONS {
        for file in &files {
            if file.file_name().to_string_lossy().starts_with(start) {
                loader::load_if_same_owner(&file.path(), library);
            }
        }
    }
}
