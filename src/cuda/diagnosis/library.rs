//! A `libcuda` that is missing, broken, a stub or too old.

use std::path::Path;

use crate::Finding;
use crate::cuda::driver::{OLDEST_VERSION, split_version};
use crate::cuda::locate::{Candidate, KNOWN_FOLDERS, LIBRARY_NAME, LIBRARY_VARIABLE, Place};
use crate::finding::Code;
use crate::os::machine::Machine;

pub(super) fn chosen_is_missing(path: &Path, setting: &str) -> Finding {
    Finding::error(Code::CudaLibraryMissing, format!("{} does not exist", path.display()))
        .with_evidence([format!("{setting} names it, so no other library is tried")])
        .with_remedy(format!("correct {setting}, or leave it unset"))
}

/// `gpus` is the evidence that the machine has a GPU.
pub(super) fn not_installed(machine: &Machine, gpus: Vec<String>) -> Finding {
    let remedy = if machine.is_container() {
        "start the container through NVIDIA's runtime, as with `--gpus all`"
    } else {
        "install NVIDIA's driver"
    };
    Finding::error(
        Code::CudaLibraryMissing,
        format!("there is an NVIDIA GPU but no {LIBRARY_NAME}"),
    )
    .with_evidence(gpus)
    .with_evidence([places_searched()])
    .with_remedy(format!("{remedy}, or set {LIBRARY_VARIABLE} to the library's path"))
}

pub(super) fn places_searched() -> String {
    format!("{LIBRARY_NAME} is not on the loader's path, nor in {}", KNOWN_FOLDERS.join(", "))
}

pub(crate) fn off_path(folder: &str) -> Finding {
    Finding::info(Code::CudaLibraryOffPath, format!("using {LIBRARY_NAME} from {folder}"))
        .with_evidence([format!("the dynamic loader does not find {LIBRARY_NAME}")])
        .with_remedy(format!("add {folder} to LD_LIBRARY_PATH, so that other programs find it too"))
}

pub(super) fn invalid(library: &Candidate, reason: String) -> Finding {
    let summary = format!("{} is not a working CUDA driver", library.path.display());
    Finding::error(Code::CudaLibraryInvalid, summary)
        .with_evidence([reason])
        .with_remedy(remedy(library, "reinstall NVIDIA's driver"))
}

pub(super) fn stub(library: &Candidate, answer: String) -> Finding {
    let summary = format!("{} is the toolkit's stub, not a driver", library.path.display());
    let if_installed = "take the `stubs` folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d";
    Finding::error(Code::CudaLibraryStub, summary)
        .with_evidence([answer])
        .with_remedy(remedy(library, if_installed))
}

fn remedy(library: &Candidate, if_installed: &str) -> String {
    match library.place {
        Place::Chosen(setting) => format!("point {setting} at NVIDIA's {LIBRARY_NAME}"),
        Place::LoaderPath | Place::KnownFolder(_) => if_installed.to_owned(),
    }
}

pub(super) fn too_old(library: &Candidate, version: u32) -> Finding {
    let [found, needed] = [version, OLDEST_VERSION].map(|version| {
        let (major, minor) = split_version(version);
        format!("CUDA {major}.{minor}")
    });
    Finding::error(
        Code::CudaDriverTooOld,
        format!("the driver supports {found}, but {needed} is needed"),
    )
    .with_evidence([format!("cuDriverGetVersion of {} gave {version}", library.path.display())])
    .with_remedy("install NVIDIA driver 525 or later")
}
