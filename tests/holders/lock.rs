//! libtpu's lock: reading it, and guarding it. `peers.rs` does the same with libtpu itself.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use accel_device::Hold::{Descriptor, Lock};
use accel_device::Occupancy::{Busy, Free, Unknown};
use accel_device::{Refusal, Target};
use fixtures::actor::Actor;
use fixtures::host::{LOCK_FILE, has_host_pids, holds, host, lock_holders, pids, refused};
use fixtures::machine::Machine;

const AS_LIBTPU: &str = "write @ posix-lock";

#[test]
fn only_a_record_lock_counts() {
    let host = host();
    let (system, path) = (host.system(&[]), host.path(LOCK_FILE));
    assert_eq!((lock_holders(&system).state(), path.exists()), (Free, false));

    host.write(LOCK_FILE, "");
    let _harmless = Actor::start("write @ flock", &path);
    let state = lock_holders(&system).state();
    assert!(state == Free || (state == Unknown && !has_host_pids()), "{state}");

    for steps in [AS_LIBTPU, "write @ ofd-lock"] {
        let owner = Actor::start(steps, &path);
        let holders = lock_holders(&system);
        assert_eq!(
            (holders.state(), holds(&holders)),
            (Busy, vec![(owner.pid, vec![Descriptor, Lock])])
        );
    }
    let child = Actor::start("write @ posix-lock fork", &path);
    assert_eq!(pids(&lock_holders(&system)), [child.first_pid()], "a child inherits no lock");
}

#[test]
fn a_container_can_call_only_the_files_of_its_own_image_free() {
    const HOST: &str = "pid:[4026531836]";
    const CONTAINER: &str = "pid:[4026532999]";
    for (namespace, root, has_volume, state) in [
        (HOST, "ext4", true, Free),
        (CONTAINER, "overlay", false, Free),
        (CONTAINER, "overlay", true, Unknown),
        (CONTAINER, "ext4", false, Unknown),
    ] {
        let host = Machine::new();
        for file in [LOCK_FILE, "/proc/1/stat", "/proc/locks"] {
            host.write(file, "");
        }
        host.link("/proc/self/ns/pid", namespace);
        let mut mounts = format!("1 0 0:50 / / rw shared:1 - {root} none rw\n");
        if has_volume {
            let point = host.path("/tmp").canonicalize().unwrap();
            mounts += &format!("2 1 8:1 /tmp {} rw - ext4 /dev/sda1 rw", point.display());
        }
        host.write("/proc/self/mountinfo", &mounts);
        let found = host.system(&[]).holders([Target::TpuLock, Target::Path(LOCK_FILE.into())]);
        let states = Vec::from_iter(found.unwrap().iter().map(|holders| holders.state()));
        assert_eq!(states, [state; 2], "{namespace}\n{mounts}");
    }
}

#[test]
fn the_guard_and_a_posix_lock_exclude_each_other() {
    let host = host();
    let (system, path) = (host.system(&[]), host.path(LOCK_FILE));
    let guard = system.lock_tpu(None).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o666);
    assert!(Actor::try_start(AS_LIBTPU, &path).unwrap_err().starts_with("posix-lock: "));
    assert_eq!(refused(system.lock_tpu(None)).refusal(), Refusal::Held);
    drop(guard);

    let owner = Actor::start(AS_LIBTPU, &path);
    let error = refused(system.lock_tpu(Some(Instant::now() + Duration::from_millis(60))));
    assert_eq!((error.refusal(), pids(error.holders().unwrap())), (Refusal::Held, vec![owner.pid]));
    drop(owner);

    // Old libtpu removes the file as it exits.
    fs::remove_file(&path).unwrap();
    let _guard = system.lock_tpu(None).unwrap();
    assert!(Actor::try_start(AS_LIBTPU, &path).unwrap_err().starts_with("posix-lock: "));
}

#[test]
fn nothing_drops_a_lock_that_libtpu_holds_in_this_process() {
    let host = host();
    let (system, path) = (host.system(&[]), host.path(LOCK_FILE));
    let file = File::create(&path).unwrap();
    // SAFETY: the descriptor is open, and the call takes only integers.
    assert_eq!(unsafe { libc::lockf(file.as_raw_fd(), libc::F_TLOCK, 0) }, 0);

    assert_eq!(pids(&lock_holders(&system)), [std::process::id()]);
    assert_eq!(refused(system.lock_tpu(None)).refusal(), Refusal::Held);
    assert!(Actor::try_start(AS_LIBTPU, &path).is_err());
}

#[test]
fn a_link_in_place_of_the_file_is_not_followed() {
    let host = host();
    host.link(LOCK_FILE, host.path("/victim"));
    let error = refused(host.system(&[]).lock_tpu(None));
    assert_eq!(error.os_error().raw_os_error(), Some(libc::ELOOP));
    assert!(!host.path("/victim").exists());
}
