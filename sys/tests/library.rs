//! Loading and calling, against small libraries that the tests compile.

#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{fs, ptr, thread};

use accel_device_sys::cuda::{CUresult, CallError, Library, LoadError};

const DRIVER: &str = "
    int cuInit(unsigned flags) { return flags; }
    int cuMemAlloc_v2(unsigned long long *address, unsigned long bytes) {
        *address = bytes + 1;
        return 0;
    }
    /* Exported only under the name of its old ABI. */
    int cuMemGetInfo(unsigned *free, unsigned *total) { return 0; }
";

/// A folder of one test's own. No path is used twice, since the loader remembers them.
struct Scratch(PathBuf);

impl Scratch {
    fn new(test: &str) -> Self {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{test}-{}", process::id()));
        fs::create_dir_all(&dir).unwrap();
        Self(dir)
    }

    fn compile(&self, name: &str, source: &str) -> PathBuf {
        let (source_path, library) = (self.0.join("source.c"), self.0.join(name));
        fs::write(&source_path, source).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o"]).args([&library, &source_path]);
        assert!(cc.status().expect("these tests need a C compiler").success());
        library
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn open(path: impl AsRef<Path>) -> Result<&'static Library, LoadError> {
    // SAFETY: the tests' libraries have no initialisers, and use the driver's signatures.
    unsafe { Library::open(path.as_ref()) }
}

#[test]
fn arguments_and_results_cross_at_full_width() {
    let cuda = open(Scratch::new("width").compile("libcuda.so.1", DRIVER)).unwrap();
    let mut address = 0;
    // SAFETY: `address` outlives the call.
    unsafe { cuda.cuMemAlloc_v2(&mut address, 80 << 30) }.unwrap();
    assert_eq!(address, (80 << 30) + 1);
}

#[test]
fn a_failure_names_the_function_and_the_status() {
    let cuda = open(Scratch::new("failure").compile("libcuda.so.1", DRIVER)).unwrap();
    // SAFETY: this `cuInit` only returns its argument.
    let [success, known, unknown] = [0, 100, 4242].map(|status| unsafe { cuda.cuInit(status) });
    assert_eq!(success, Ok(()));
    assert_eq!(known.unwrap_err().to_string(), "cuInit failed with CUDA_ERROR_NO_DEVICE (100)");
    assert_eq!(unknown, Err(CallError::Failed { function: "cuInit", status: CUresult(4242) }));
}

#[test]
fn a_missing_symbol_fails_only_its_own_calls() {
    let cuda = open(Scratch::new("missing").compile("libcuda.so.1", DRIVER)).unwrap();
    let present: Vec<_> = Library::SYMBOLS.iter().copied().filter(|name| cuda.has(name)).collect();
    assert_eq!(present, ["cuInit", "cuMemAlloc_v2"]);
    assert!(cuda.has("cuMemGetInfo") && !cuda.has("") && !cuda.has("cu\0Init"));

    let (mut free, mut total) = (0, 0);
    // SAFETY: both pointers are to locals.
    let error = unsafe { cuda.cuMemGetInfo_v2(&mut free, &mut total) }.unwrap_err();
    assert_eq!((error.function(), error.status()), ("cuMemGetInfo_v2", None));
    assert_eq!(error.to_string(), "the CUDA driver library has no cuMemGetInfo_v2");
    // SAFETY: this `cuInit` only returns its argument.
    assert_eq!(unsafe { cuda.cuInit(0) }, Ok(()));
}

#[test]
fn one_library_is_one_value_under_any_name_and_from_any_thread() {
    let scratch = Scratch::new("identity");
    let file = scratch.compile("libcuda.so.595", DRIVER);
    let link = scratch.0.join("libcuda.so.1");
    std::os::unix::fs::symlink(&file, &link).unwrap();

    let opened = thread::scope(|scope| {
        let threads = [&file, &link, &file, &link].map(|path| scope.spawn(move || open(path)));
        threads.map(|thread| thread.join().unwrap().unwrap())
    });
    assert!(opened.iter().all(|library| ptr::eq(*library, opened[0])));
    assert_eq!(opened[0].path().unwrap().canonicalize().unwrap(), file.canonicalize().unwrap());

    let other = scratch.compile("libother.so", DRIVER);
    assert!(!ptr::eq(open(&other).unwrap(), opened[0]));
    assert_eq!(open(&other).unwrap().path(), Some(other));
}

#[test]
fn a_library_that_is_no_driver_loads_and_has_nothing() {
    let library = open(Scratch::new("foreign").compile("libz.so", "int deflate;")).unwrap();
    assert!(!library.has("cuInit"));
    assert_eq!(library.path(), None);
}

#[test]
fn an_unresolvable_import_fails_the_load_and_not_the_first_call() {
    let source = "int absent(void); int cuInit(unsigned flags) { return absent(); }";
    let error = open(Scratch::new("import").compile("libcuda.so.1", source)).unwrap_err();
    assert!(error.message().contains("absent"), "{error}");
}

#[test]
fn a_bad_path_is_an_error_with_the_loaders_reason() {
    let scratch = Scratch::new("paths");
    let text = scratch.0.join("text.so");
    fs::write(&text, "not a library\n".repeat(100)).unwrap();
    for (path, reason) in [
        (scratch.0.join("absent.so"), "No such file"),
        (scratch.0.clone(), "directory"),
        (text, "ELF"),
        (PathBuf::new(), "empty"),
        (PathBuf::from("lib\0cuda.so"), "zero"),
    ] {
        let error = open(&path).unwrap_err();
        assert_eq!(error.path(), path);
        assert!(error.to_string().contains(reason), "{error}");
    }
}
