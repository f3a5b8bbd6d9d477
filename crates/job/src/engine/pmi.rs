//! PMI-1: lines of `name=value` words, on a socket that the process inherits.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, io};

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, MsgFlags, SockType, SockaddrStorage, sockopt};

use super::store::{self, MAX_VALUE, MISSING_RANK_CAUSES, Store};
use super::{GRACE, Member};
use crate::error::printable;
use crate::{Error, Result};

/// In Base64, a chunk keeps its line below 1024 characters. Servers mishandle longer lines.
const CHUNK_BYTES: usize = 480;
/// Ends a chunk that is not the last.
const MORE: char = '.';
const MAX_LINE: usize = 4096;

const ALREADY_USED: &str = "PMI serves one client in a step, and an earlier exchange or MPI program has \
                     used it; start a new step, or use PMIx or etcd";

pub(super) fn gather(
    member: &Member<'_>,
    record: &[u8],
    deadline: Instant,
) -> Result<Vec<Vec<u8>>> {
    static IS_USED: AtomicBool = AtomicBool::new(false);
    if IS_USED.load(Ordering::Relaxed) {
        return Err(Error::NoEngine(ALREADY_USED.to_owned()));
    }
    let socket = inherited_socket(member)?;
    if IS_USED.swap(true, Ordering::Relaxed) {
        return Err(Error::NoEngine(ALREADY_USED.to_owned()));
    }

    let mut pmi =
        Pmi { socket, deadline, rank: member.rank, kvs_name: String::new(), unread: Vec::new() };
    pmi.ask("init pmi_version=1 pmi_subversion=1", "response_to_init").map_err(
        |error| match error {
            Error::Engine { cause, .. } => Error::NoEngine(format!("{ALREADY_USED} ({cause})")),
            other => other,
        },
    )?;
    pmi.kvs_name = pmi.ask("get_my_kvsname", "my_kvsname")?.required("kvsname")?.to_owned();
    let records = store::gather(&mut pmi, "accel", member.size, record);

    // Hydra kills a job whose rank exits without this. After a timeout a reply is still owed, and
    // the socket stays open so that the error can be shown first.
    if !matches!(records, Err(Error::Timeout { .. })) {
        pmi.deadline = deadline.min(Instant::now()) + GRACE;
        _ = pmi.ask("finalize", "finalize_ack");
    }
    records
}

/// Reads `PMI_FD` from the real environment, so that safe code cannot name an arbitrary descriptor.
#[allow(unsafe_code)]
fn inherited_socket(member: &Member<'_>) -> Result<BorrowedFd<'static>> {
    let number = env::var("PMI_FD").ok().and_then(|text| text.trim().parse::<RawFd>().ok());
    let number = number.filter(|number| *number >= 0);
    let number = number.ok_or_else(|| member.no_engine(Some(crate::launcher::Service::Pmi)))?;
    // This call takes a bare number, and fails unless that is an open socket.
    if socket::getsockname::<SockaddrStorage>(number).is_ok() {
        // SAFETY: it is open. It is kept only if the launcher gave it to this process for PMI, and
        // we never close it.
        let socket = unsafe { BorrowedFd::borrow_raw(number) };
        // An inherited descriptor lacks close-on-exec, unlike one that has since reused its number.
        let is_inherited = fcntl(socket, FcntlArg::F_GETFD)
            .is_ok_and(|flags| !FdFlag::from_bits_retain(flags).contains(FdFlag::FD_CLOEXEC));
        if is_inherited && socket::getsockopt(&socket, sockopt::SockType) == Ok(SockType::Stream) {
            return Ok(socket);
        }
    }
    Err(Error::NoEngine(format!(
        "PMI_FD={number} is not an inherited socket; a parent has closed it, as Python's subprocess \
         and container runtimes do, so pass it on, or use PMIx or etcd"
    )))
}

struct Pmi {
    socket: BorrowedFd<'static>,
    deadline: Instant,
    rank: u32,
    kvs_name: String,
    unread: Vec<u8>,
}

impl Store for Pmi {
    const NAME: &str = "PMI";

    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        let chunks = value.chunks(CHUNK_BYTES);
        let last = chunks.len() - 1;
        for (index, chunk) in chunks.enumerate() {
            let mut text = BASE64.encode(chunk);
            text.extend((index < last).then_some(MORE));
            let Self { kvs_name, rank, .. } = self;
            let request = format!("put kvsname={kvs_name} key={key}.{rank}.{index} value={text}");
            self.ask(&request, "put_result")?;
        }
        Ok(())
    }

    fn fence(&mut self, _: &str) -> Result<()> {
        self.ask("barrier_in", "barrier_out").map(drop).map_err(|error| match error {
            Error::Timeout { .. } => Self::timed_out(
                Vec::new(),
                format!("{MISSING_RANK_CAUSES} (PMI cannot tell which)"),
            ),
            other => other,
        })
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Option<Vec<u8>>> {
        let mut value = Vec::new();
        for index in 0.. {
            let request = format!("get kvsname={} key={key}.{rank}.{index}", self.kvs_name);
            let reply = self.reply_to(&request, "get_result")?;
            if !reply.is_success() {
                return Ok(None);
            }
            let text = reply.required("value")?;
            BASE64.decode_vec(text.trim_end_matches(MORE), &mut value).map_err(|why| {
                Error::InvalidPeer { rank, reason: format!("it is not Base64: {why}") }
            })?;
            if !text.ends_with(MORE) || value.len() > MAX_VALUE || index > MAX_VALUE / CHUNK_BYTES {
                break;
            }
        }
        Ok(Some(value))
    }
}

impl Pmi {
    fn ask(&mut self, request: &str, expected: &str) -> Result<Reply> {
        let reply = self.reply_to(request, expected)?;
        if reply.is_success() { Ok(reply) } else { Err(reply.unexpected()) }
    }

    fn reply_to(&mut self, request: &str, expected: &str) -> Result<Reply> {
        let line = self.send(format!("cmd={request}\n").as_bytes()).and_then(|()| self.read_line());
        let reply = Reply(line.map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => Self::timed_out(Vec::new(), "the launcher does not answer"),
            _ => Self::failed(error.to_string()),
        })?);
        if reply.field("cmd") == Some(expected) { Ok(reply) } else { Err(reply.unexpected()) }
    }

    fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        while !bytes.is_empty() {
            let send = || socket::send(self.socket.as_raw_fd(), bytes, flags);
            bytes = &bytes[self.when_ready(PollFlags::POLLOUT, send)?..];
        }
        Ok(())
    }

    fn read_line(&mut self) -> io::Result<String> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                return Ok(String::from_utf8_lossy(self.unread.drain(..=end).as_slice()).into());
            } else if self.unread.len() > MAX_LINE {
                return Err(io::Error::other("the launcher sent an endless line"));
            }
            let mut buffer = [0; 1024];
            let receive =
                || socket::recv(self.socket.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT);
            match self.when_ready(PollFlags::POLLIN, receive)? {
                0 => return Err(io::Error::other("the launcher closed the socket")),
                count => self.unread.extend(&buffer[..count]),
            }
        }
    }

    /// Polls, since a timeout set on the socket would affect the other processes that share it.
    fn when_ready<T>(
        &self,
        event: PollFlags,
        mut call: impl FnMut() -> Result<T, Errno>,
    ) -> io::Result<T> {
        loop {
            let left = self.deadline.checked_duration_since(Instant::now());
            // `poll` rounds down to milliseconds, and would spin through the last one.
            let left = left.ok_or(io::ErrorKind::TimedOut)? + Duration::from_millis(1);
            let timeout = PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX);
            match poll(&mut [PollFd::new(self.socket, event)], timeout).and_then(|_| call()) {
                Err(Errno::EAGAIN | Errno::EINTR) => {}
                result => return Ok(result?),
            }
        }
    }
}

/// Servers differ in the order of the fields, and in which they send.
struct Reply(String);

impl Reply {
    fn field(&self, name: &str) -> Option<&str> {
        self.0.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
    }

    fn required(&self, name: &str) -> Result<&str> {
        self.field(name).ok_or_else(|| self.unexpected())
    }

    fn is_success(&self) -> bool {
        matches!(self.field("rc"), None | Some("0"))
    }

    fn unexpected(&self) -> Error {
        Pmi::failed(format!("the launcher answered `{}`", printable(self.0.trim())))
    }
}
