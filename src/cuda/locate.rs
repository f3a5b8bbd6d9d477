//! Where the driver library may be.

use std::path::PathBuf;

use crate::machine::Machine;
use crate::os::privilege;

pub(super) const LIBRARY_VARIABLE: &str = "ACCEL_CUDA_LIBRARY";

/// Never `libcuda.so`, which is often the toolkit's stub.
pub(super) const LIBRARY_NAME: &str = "libcuda.so.1";

/// Where drivers are installed without the loader being told: GKE, WSL, NixOS and Jetson.
pub(super) const KNOWN_FOLDERS: [&str; 5] = [
    "/usr/local/nvidia/lib64",
    "/usr/lib/wsl/lib",
    "/run/opengl-driver/lib",
    "/usr/lib/aarch64-linux-gnu/nvidia",
    "/usr/lib/aarch64-linux-gnu/tegra",
];

/// Stands in for the loader's search under another root, where the loader must not be asked.
const STANDARD_FOLDERS: [&str; 4] =
    ["/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"];

/// A library to try.
#[derive(Debug)]
pub(super) struct Candidate {
    pub(super) path: PathBuf,
    pub(super) place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// Named by the program or its user, through this setting.
    Chosen(&'static str),
    LoaderPath,
    KnownFolder(&'static str),
}

/// The libraries to try, in order. The first that exists is the driver, whether or not it works.
pub(super) fn candidates(machine: &Machine) -> Vec<Candidate> {
    if let Some(chosen) = chosen(machine) {
        return vec![chosen];
    }
    let inside = |folder| Some(machine.path(folder).join(LIBRARY_NAME)).filter(|at| at.exists());
    let on_path = match machine.root {
        None => Some(LIBRARY_NAME.into()),
        Some(_) => STANDARD_FOLDERS.into_iter().find_map(inside),
    };
    let off_path = KNOWN_FOLDERS.into_iter().filter_map(|folder| {
        Some(Candidate { path: inside(folder)?, place: Place::KnownFolder(folder) })
    });
    let on_path = on_path.map(|path| Candidate { path, place: Place::LoaderPath });
    on_path.into_iter().chain(off_path).collect()
}

fn chosen(machine: &Machine) -> Option<Candidate> {
    if let Some(path) = machine.cuda_library.clone() {
        return Some(Candidate { path, place: Place::Chosen("SystemBuilder::cuda_library") });
    }
    let path = machine.environment.get_os(LIBRARY_VARIABLE)?;
    // A set-uid program must not run code that its caller picks.
    let heeded = !path.is_empty() && !privilege::is_raised();
    heeded.then(|| Candidate { path: path.into(), place: Place::Chosen(LIBRARY_VARIABLE) })
}
