//! Opening nodes, and the real kernel's refusals. `/dev/null` stands in for a device.

#![cfg(target_os = "linux")]

use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::process::{self, Command};
use std::{fs, io};

use accel_device_sys::tpu::Chip;
use accel_device_sys::vfio::Group;

#[track_caller]
fn assert_open_as(node: impl AsFd, mode: i32) {
    // SAFETY: both commands only read the flags of an open descriptor.
    let flags = |command| unsafe { libc::fcntl(node.as_fd().as_raw_fd(), command) };
    assert_eq!(flags(libc::F_GETFL) & libc::O_ACCMODE, mode);
    assert_eq!(flags(libc::F_GETFD), libc::FD_CLOEXEC);
}

#[test]
fn nodes_open_close_on_exec_in_the_mode_asked_for() {
    assert_open_as(Chip::open_read_only("/dev/null").unwrap(), libc::O_RDONLY);
    assert_open_as(Chip::open_read_write("/dev/null").unwrap(), libc::O_RDWR);
    assert_open_as(Group::open("/dev/null").unwrap(), libc::O_RDWR);
}

#[test]
fn a_failed_open_gives_the_operation_path_and_errno_and_creates_nothing() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("accel0");
    for (error, operation) in [
        (Chip::open_read_only(&path).unwrap_err(), "read-only open"),
        (Chip::open_read_write(&path).unwrap_err(), "read-write open"),
        (Group::open(&path).unwrap_err(), "read-write open"),
    ] {
        assert_eq!((error.operation(), error.path()), (operation, path.as_path()));
        assert_eq!(error.errno(), libc::ENOENT);
        assert_eq!(io::Error::from(error).kind(), io::ErrorKind::NotFound);
    }
    assert_eq!(Chip::open_read_only("accel\0").unwrap_err().errno(), libc::EINVAL);
}

#[test]
fn a_refused_ioctl_is_named() {
    let error = Chip::open_read_only("/dev/null").unwrap().page_table_count().unwrap_err();
    let reason = io::Error::from_raw_os_error(libc::ENOTTY);
    assert_eq!(error.to_string(), format!("/dev/null: NUMBER_PAGE_TABLES failed: {reason}"));

    let error = Group::open("/dev/null").unwrap().status().unwrap_err();
    assert_eq!((error.operation(), error.errno()), ("VFIO_GROUP_GET_STATUS", libc::ENOTTY));
}

#[test]
fn a_fifo_in_place_of_a_node_does_not_block_the_open() {
    let fifo = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fifo-{}", process::id()));
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let outcome = Chip::open_read_only(&fifo).and_then(|chip| chip.page_table_count());
    fs::remove_file(fifo).unwrap();
    assert_eq!(outcome.unwrap_err().operation(), "NUMBER_PAGE_TABLES");
}
