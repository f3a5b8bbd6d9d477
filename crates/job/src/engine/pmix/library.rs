//! The few calls that we make into `libpmix.so.2`, declared so that versions 2 to 6 all fit.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::offset_of;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{fmt, ptr, slice};

use libloading::os::unix::{Library as Handle, RTLD_GLOBAL, RTLD_NOW};
use nix::libc;

/// `PMIX_RANK_WILDCARD`: the rank under which job-level keys are stored.
pub(super) const WILDCARD: u32 = 0xffff_fffe;
const SCOPE_GLOBAL: u8 = 3;
const TYPE_BOOL: u16 = 1;
const TYPE_STRING: u16 = 3;
const TYPE_BYTES: u16 = 27;

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Status(c_int);

impl Status {
    const SUCCESS: Self = Self(0);
    pub(super) const TIMEOUT: Self = Self(-24);
    pub(super) const UNREACHABLE: Self = Self(-25);
    const NOT_FOUND: Self = Self(-46);
    /// The operation finished at once, and its callback will not be called.
    const FINISHED: Self = Self(-157);

    pub(super) fn ok(self) -> Result<(), Self> {
        if self == Self::SUCCESS { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::UNREACHABLE => f.write_str("the server cannot be reached"),
            Self(code) => write!(f, "status {code}"),
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [u8; 256],
    rank: u32,
}

/// `pmix_value_t`. In version 2 it is one word shorter.
#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    string: *mut c_char,
    bytes: Bytes,
    words: [u64; 3],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Bytes {
    start: *mut u8,
    length: usize,
}

/// `pmix_info_t`. Its size differs between versions, so no call is given an array of them.
#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

const _: () = assert!(size_of::<Process>() == 260);
#[cfg(target_pointer_width = "64")]
const _: () = assert!(size_of::<Value>() == 32 && offset_of!(Info, value) == 520);

impl Info {
    fn flag(name: &str) -> Self {
        let value = Value { kind: TYPE_BOOL, data: Data { words: [0; 3] } };
        let mut info = Self { key: [0; 512], flags: 0, value };
        info.key[..name.len()].copy_from_slice(name.as_bytes());
        info.value.data.flag = true;
        info
    }
}

type Callback = unsafe extern "C" fn(Status, *mut c_void);

pub(super) struct Library {
    init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> Status,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> Status,
    commit: unsafe extern "C" fn() -> Status,
    fence: unsafe extern "C" fn(
        *const Process,
        usize,
        *const Info,
        usize,
        Callback,
        *mut c_void,
    ) -> Status,
    get: unsafe extern "C" fn(
        *const Process,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> Status,
    finalize: unsafe extern "C" fn(*const Info, usize) -> Status,
}

impl Library {
    /// The library is never unloaded, since its threads outlive our calls.
    pub(super) fn load() -> Result<Self, String> {
        let explain = |error: libloading::Error| match std::error::Error::source(&error) {
            Some(cause) => cause.to_string(),
            None => error.to_string(),
        };
        // SAFETY: the loader's libpmix is trusted, and each symbol is given the type that it has in
        // versions 2 to 6. The plug-ins of old versions need its symbols to be global.
        unsafe {
            let handle =
                Handle::open(Some("libpmix.so.2"), RTLD_NOW | RTLD_GLOBAL).map_err(explain)?;
            let handle = std::mem::ManuallyDrop::new(handle);
            let version: unsafe extern "C" fn() -> *const c_char =
                *handle.get(b"PMIx_Get_version").map_err(explain)?;
            let version = CStr::from_ptr(version()).to_string_lossy();
            if version.trim_start_matches(|c: char| !c.is_ascii_digit()).starts_with("1.") {
                return Err(format!("it is {version}, and version 2 or later is needed"));
            }
            Ok(Self {
                init: *handle.get(b"PMIx_Init").map_err(explain)?,
                put: *handle.get(b"PMIx_Put").map_err(explain)?,
                commit: *handle.get(b"PMIx_Commit").map_err(explain)?,
                fence: *handle.get(b"PMIx_Fence_nb").map_err(explain)?,
                get: *handle.get(b"PMIx_Get").map_err(explain)?,
                finalize: *handle.get(b"PMIx_Finalize").map_err(explain)?,
            })
        }
    }

    /// Blocks for as long as the server is frozen, as every later call may.
    pub(super) fn connect(self) -> Result<Client, Status> {
        let mut own = Process { namespace: [0; 256], rank: 0 };
        // SAFETY: `own` is writable, and there are no options.
        unsafe { (self.init)(&mut own, ptr::null(), 0) }.ok()?;
        Ok(Client { library: self, own })
    }
}

/// A connection, which ends on drop.
pub(super) struct Client {
    library: Library,
    own: Process,
}

impl Client {
    pub(super) fn rank(&self) -> u32 {
        self.own.rank
    }

    pub(super) fn put(&self, key: &str, bytes: &[u8]) -> Result<(), Status> {
        let mut value = Value { kind: TYPE_BYTES, data: Data { words: [0; 3] } };
        value.data.bytes = Bytes { start: bytes.as_ptr().cast_mut(), length: bytes.len() };
        // SAFETY: the client is initialised, and the library copies the key and the bytes.
        unsafe {
            (self.library.put)(SCOPE_GLOBAL, c_key(key).as_ptr(), &value).ok()?;
            (self.library.commit)().ok()
        }
    }

    /// Starts a fence that collects every rank's values. The receiver gets its outcome.
    pub(super) fn fence(&self) -> Receiver<Status> {
        /// The library may read the options, and call back, long after we have given up.
        struct Pending {
            collect: Info,
            outcome: Sender<Status>,
        }
        unsafe extern "C" fn finish(status: Status, pending: *mut c_void) {
            // SAFETY: this is the box below, and it is called once for each.
            let pending = unsafe { Box::from_raw(pending.cast::<Pending>()) };
            _ = pending.outcome.send(status);
        }

        let (outcome, receiver) = mpsc::channel();
        let pending =
            Box::into_raw(Box::new(Pending { collect: Info::flag("pmix.collect"), outcome }));
        // SAFETY: no list of processes means our whole namespace. The box lives until `finish`,
        // which the library calls if and only if it returns success.
        unsafe {
            let collect = &raw const (*pending).collect;
            match (self.library.fence)(ptr::null(), 0, collect, 1, finish, pending.cast()) {
                Status::SUCCESS => {}
                Status::FINISHED => finish(Status::SUCCESS, pending.cast()),
                failure => finish(failure, pending.cast()),
            }
        }
        receiver
    }

    /// At most `most` bytes of what the local server already has, if that is bytes or a string.
    pub(super) fn get(&self, rank: u32, key: &str, most: usize) -> Result<Option<Vec<u8>>, Status> {
        let (process, immediate) = (Process { rank, ..self.own }, Info::flag("pmix.immediate"));
        let mut value = ptr::null_mut();
        // SAFETY: every pointer outlives this blocking call.
        match unsafe {
            (self.library.get)(&process, c_key(key).as_ptr(), &immediate, 1, &mut value)
        } {
            Status::SUCCESS if !value.is_null() => {}
            Status::SUCCESS | Status::NOT_FOUND => return Ok(None),
            failure => return Err(failure),
        }
        let mut copy = Vec::new();
        // SAFETY: the value and its bytes are ours, from `malloc`, and only fields that every
        // version has are read. No function that frees them exists in every version.
        unsafe {
            if (*value).kind == TYPE_BYTES && !(*value).data.bytes.start.is_null() {
                let Bytes { start, length } = (*value).data.bytes;
                copy.extend(slice::from_raw_parts(start, length.min(most)));
                libc::free(start.cast());
            } else if (*value).kind == TYPE_STRING && !(*value).data.string.is_null() {
                copy.extend(CStr::from_ptr((*value).data.string).to_bytes().iter().take(most));
                libc::free((*value).data.string.cast());
            }
            libc::free(value.cast());
        }
        Ok(Some(copy))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: it balances the `PMIx_Init` that made this client.
        _ = unsafe { (self.library.finalize)(ptr::null(), 0) };
    }
}

fn c_key(key: &str) -> CString {
    CString::new(key).expect("our keys have no NUL")
}
