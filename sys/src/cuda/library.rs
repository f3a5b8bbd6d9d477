//! One value for each loaded driver library.

use std::error::Error;
use std::ffi::{OsStr, c_void};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use super::functions::Functions;
use super::{LoadError, loader};

/// A loaded CUDA driver library.
///
/// It is never unloaded: the driver starts threads and registers exit handlers that would outlive
/// its code. There is one `Library` for each library in the process, however it was named, so its
/// address can key process-wide state.
pub struct Library {
    library: libloading::Library,
    handle: usize,
    pub(super) functions: Functions,
}

static LOADED: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());

impl Library {
    /// Loads the library at `path`, or by the loader's search if `path` is a bare file name.
    ///
    /// This calls no driver function and resolves none.
    ///
    /// # Safety
    ///
    /// Loading runs the library's initialisers, which must be sound. Each of [`Self::SYMBOLS`]
    /// that it exports must have the signature that it has in NVIDIA's driver.
    pub unsafe fn open(path: impl AsRef<OsStr>) -> Result<&'static Self, LoadError> {
        let path = path.as_ref();
        let error = |message| LoadError { path: path.into(), message };
        if path.is_empty() {
            // The loader would take this to mean the running program.
            return Err(error("the path is empty".to_owned()));
        }
        // SAFETY: the caller vouches for the initialisers.
        let (library, handle) = unsafe { loader::open(path) }.map_err(|e| error(root_cause(&e)))?;

        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = loaded.iter().find(|known| known.handle == handle) {
            return Ok(known);
        }
        let new = Box::leak(Box::new(Self { library, handle, functions: Functions::default() }));
        loaded.push(new);
        Ok(new)
    }

    /// Whether the library exports `symbol`, which need not be one of [`Self::SYMBOLS`].
    pub fn has(&self, symbol: &str) -> bool {
        self.address_of(symbol).is_some()
    }

    /// The file that the driver's functions come from, with symbolic links unresolved.
    ///
    /// `None` if the library has none of [`Self::SYMBOLS`], and on Windows.
    pub fn path(&self) -> Option<PathBuf> {
        loader::file_containing(Self::SYMBOLS.iter().find_map(|symbol| self.address_of(symbol))?)
    }

    /// Where `symbol` is, for calling a function that has no method here.
    pub fn address_of(&self, symbol: &str) -> Option<*const c_void> {
        // SAFETY: any symbol's address is a valid raw pointer.
        unsafe { self.resolve::<*const c_void>(symbol) }.filter(|address| !address.is_null())
    }

    /// # Safety
    ///
    /// `T` must be the type of a pointer to `symbol`.
    pub(crate) unsafe fn resolve<T: Copy>(&self, symbol: &str) -> Option<T> {
        // SAFETY: the caller vouches for the type. The copy may outlive the borrow, because the
        // library is never unloaded.
        unsafe { self.library.get::<T>(symbol) }.ok().map(|pointer| *pointer)
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library").field("path", &self.path()).finish_non_exhaustive()
    }
}

/// libloading's own message is "dlopen failed"; the loader's is at the end of the chain.
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
