//! What each method sends to the kernel.
//!
//! This program defines `ioctl` itself, and the linker prefers that to libc's. The expected
//! numbers and layouts are written out, as a C compiler gives them for the drivers' own headers.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

use std::cell::RefCell;
use std::ffi::{c_int, c_ulong};
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::NonNull;
use std::slice;

use accel_device_sys::NodeError;
use accel_device_sys::tpu::{Chip, ResetKind};
use accel_device_sys::vfio::Group;

#[derive(Clone, Copy)]
enum Argument<'a> {
    Value(u64),
    /// A pointer to these words.
    Words(&'a [u64]),
}
use Argument::{Value, Words};

/// One call, as the stand-in kernel sees it.
#[derive(Default)]
struct Call {
    /// How many words the argument points to, if it is a pointer.
    word_count: Option<usize>,
    reply: Vec<u64>,
    received: Option<(c_int, c_ulong, Vec<u64>)>,
}

/// The page tables of a stand-in chip, and the requests to partition one that it has had.
#[derive(Default)]
struct Tables {
    count: u64,
    partitions: Vec<[u64; 4]>,
}

impl Tables {
    /// Returns the errno of a request that fails.
    ///
    /// # Safety
    ///
    /// `payload` must point to the request's payload.
    unsafe fn serve(&mut self, request: c_ulong, payload: *mut u64) -> Option<c_int> {
        // SAFETY: each payload starts with a word, and that of a partition has four.
        unsafe {
            match request {
                0x8008dc04 if self.count == 0 => return Some(libc::ENOSYS),
                0x8008dc04 => *payload = 0xdead_beef << 32 | self.count,
                0x4020dc07 => self.partitions.push(*payload.cast()),
                _ => return Some(libc::ENOTTY),
            }
        }
        None
    }
}

thread_local!(static TABLES: RefCell<Option<Tables>> = const { RefCell::new(None) });
thread_local!(static CALL: RefCell<Option<Call>> = const { RefCell::new(None) });

/// On these two architectures a variadic argument is passed like a fixed one.
#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut u8) -> c_int {
    // SAFETY: the caller passes the request's payload, and errno is this thread's own.
    let served = TABLES.with_borrow_mut(|tables| unsafe {
        let errno = tables.as_mut()?.serve(request, argument.cast());
        Some(errno.inspect(|&errno| *libc::__errno_location() = errno).map_or(0, |_| -1))
    });
    if let Some(status) = served {
        return status;
    }
    CALL.with_borrow_mut(|call| {
        let Some(call) = call else {
            // SAFETY: the caller's own request goes on unchanged.
            return unsafe { libc::syscall(libc::SYS_ioctl, fd, request, argument) } as c_int;
        };
        let mut words = vec![argument.addr() as u64];
        if let Some(count) = call.word_count {
            // SAFETY: the test gave the size of the payload, which the caller lends mutably.
            let payload = unsafe { slice::from_raw_parts_mut(argument.cast::<[u8; 8]>(), count) };
            words = payload.iter().copied().map(u64::from_le_bytes).collect();
            payload.iter_mut().zip(&call.reply).for_each(|(to, word)| *to = word.to_le_bytes());
        }
        call.received = Some((fd, request, words));
        0
    })
}

/// Checks the ioctl that `action` sends to `node`, and writes `reply` over its payload.
#[track_caller]
fn exchange<N: AsFd, T>(
    node: &N,
    (request, argument): (c_ulong, Argument),
    reply: &[u64],
    action: impl FnOnce(&N) -> Result<T, NodeError>,
) -> T {
    let (word_count, words) = match argument {
        Value(value) => (None, vec![value]),
        Words(words) => (Some(words.len()), words.to_vec()),
    };
    CALL.set(Some(Call { word_count, reply: reply.to_vec(), received: None }));
    let outcome = action(node);
    let received = CALL.take().unwrap().received;
    assert_eq!(received, Some((node.as_fd().as_raw_fd(), request, words)));
    outcome.unwrap()
}

fn chip() -> Chip {
    Chip::open_read_write("/dev/null").unwrap()
}

#[track_caller]
fn sends(request: c_ulong, argument: Argument, action: impl Fn(&Chip) -> Result<(), NodeError>) {
    exchange(&chip(), (request, argument), &[], action);
}

#[test]
fn queries_return_what_the_driver_writes() {
    let (chip, query) = (chip(), Words(&[1, 0, 0, 0]));
    let junk_above_two = 0xdead_beef_0000_0002;
    let count =
        exchange(&chip, (0x8008dc04, Words(&[0])), &[junk_above_two], Chip::page_table_count);
    let size = exchange(&chip, (0xc020dc05, query), &[1, 65536], |c| c.page_table_size(1));
    let simple = exchange(&chip, (0xc020dc06, query), &[1, 512], |c| c.simple_page_table_size(1));
    assert_eq!((count, size, simple), (2, 65536, 512));
}

#[test]
fn some_arguments_go_by_value_though_their_requests_have_a_size() {
    sends(0x4008dc00, Value(3), |chip| chip.reset(ResetKind::V2_V3));
    sends(0x4008dc00, Value(1), |chip| chip.reset(ResetKind::V4));
    sends(0x4008dc02, Value(7), |chip| chip.clear_eventfd(7));
    sends(0x4008dc0c, Value(9), |chip| chip.unregister_interrupt(9));
    sends(0xdc0a, Value(0), Chip::clear_interrupt_counts);
}

#[test]
fn interrupt_and_debug_payloads_are_in_the_drivers_order() {
    let file = File::open("/dev/null").unwrap();
    let fd = file.as_raw_fd() as u64;
    sends(0x4010dc01, Words(&[70, fd]), |chip| chip.set_eventfd(70, &file));
    // SAFETY: no device receives this.
    let register = |chip: &Chip| unsafe { chip.register_interrupt(70, &file, 2, 0x4800) };
    sends(0x4020dc0b, Words(&[70, fd, 2, 0x4800]), register);
    sends(0x40087f01, Words(&[5 | 1 << 32]), |chip| chip.set_debug_access(5, true));
}

#[test]
fn page_table_payloads_are_in_the_drivers_order() {
    let file = File::open("/dev/null").unwrap();
    let mut buffer = [0u8; 4096];
    let host = NonNull::from(buffer.as_mut_slice());
    let mapping = Words(&[1, 4096, host.addr().get() as u64, 1 << 40]);
    let dma_buf = Words(&[1, 1 << 40, file.as_raw_fd() as u64]);

    // SAFETY: no device receives these.
    unsafe {
        sends(0x4020dc08, mapping, |chip| chip.map_buffer(1, host, 1 << 40));
        sends(0x4020dc09, mapping, |chip| chip.unmap_buffer(1, host, 1 << 40));
        sends(0x4018dc0d, dma_buf, |chip| chip.map_dma_buf(1, &file, 1 << 40));
    }
}

/// Partitions `table` on a chip with `count` tables. Returns the result and the requests sent.
fn partition(count: u64, table: u32) -> (Result<(), NodeError>, Vec<[u64; 4]>) {
    TABLES.set(Some(Tables { count, ..Tables::default() }));
    let outcome = chip().partition_page_table(table, 1024);
    (outcome, TABLES.take().unwrap().partitions)
}

#[test]
fn only_a_chip_with_two_page_tables_is_asked_to_partition_one() {
    assert_eq!(partition(2, 1), (Ok(()), vec![[1, 1024, 0, 0]]));
    // v4 has one table. A kernel that reports no count, such as gVisor, may also be running a v4.
    for count in [1, 3, 0] {
        let (outcome, sent) = partition(count, 0);
        assert!(outcome.is_err() && sent.is_empty(), "{count} tables: {sent:?}");
    }
    let error = partition(1, 0).0.unwrap_err();
    assert_eq!((error.operation(), error.errno()), ("PARTITION_PAGE_TABLE", libc::EINVAL));
    assert!(error.to_string().contains("was not sent: only v2 and v3"), "{error}");
}

#[test]
fn a_groups_status_is_read_from_its_flags() {
    let group = Group::open("/dev/null").unwrap();
    for (flags, expected) in [(0, (false, false)), (1, (true, false)), (3, (true, true))] {
        let status = exchange(&group, (0x3b67, Words(&[8])), &[8 | flags << 32], Group::status);
        assert_eq!((status.is_viable(), status.has_container()), expected);
    }
}
