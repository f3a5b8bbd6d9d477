//! Google's own libtpu and tpu-info, with no network and a `/dev`, `/sys` and `/tmp` of their own.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use accel_device::{PlatformKind, Refusal, System};
use fixtures::actor::Actor;
use fixtures::host::{accel_host, lock_holders, pids, refused, vfio_host};

use crate::root::run;

/// Requires the private namespaces. Outside them libtpu would call a cloud's metadata server, and
/// the tests would mount over the real `/dev`.
fn isolated(variable: &str) -> OsString {
    let value = env::var_os("ACCEL_ISOLATED").and(env::var_os(variable));
    value.expect("run `cargo xtask tpu-check` instead")
}

#[test]
#[ignore = "needs libtpu, in an empty network namespace"]
fn libtpu_and_the_guard_exclude_each_other() {
    let system = System::new();
    for library in env::split_paths(&isolated("ACCEL_LIBTPU")) {
        let guard = system.lock_tpu(None).unwrap();
        let complaint = Actor::try_start("libtpu @", &library).unwrap_err();
        assert!(complaint.contains("lockfile") || complaint.contains("in use"), "{complaint}");
        drop(guard);

        let libtpu = Actor::start("libtpu @", &library);
        assert_eq!(pids(&lock_holders(&system)), [libtpu.pid]);
        assert_eq!(refused(system.lock_tpu(None)).refusal(), Refusal::Held);
    }
}

#[test]
#[ignore = "needs tpu-info, in a mount namespace"]
fn tpu_info_sees_the_same_chips_and_holders() {
    const QUESTION: &str = "from tpu_info import device as d; kind, count = d.get_local_chips(); \
        print(f'TPU {kind.value.name}', count, *sum(d.get_chip_owners().items(), ()))";
    let package = isolated("ACCEL_TPU_INFO");
    for (host, node) in [(accel_host(), "/dev/accel1"), (vfio_host(), "/dev/vfio/2")] {
        for slot in [4, 5] {
            host.write(&format!("/sys/bus/pci/devices/0000:00:0{slot}.0/subsystem_device"), "0x0");
        }
        for folder in ["/sys", "/dev"] {
            run(Command::new("mount").arg("--bind").arg(host.path(folder)).arg(folder));
        }
        let _job = Actor::start("write @", node);
        let chips = System::new().platform(PlatformKind::Tpu).devices().unwrap();
        let (name, pid) = (chips[0].name(), pids(&chips[1].holders())[0]);
        let ours = format!("{name} {} {} {pid}\n", chips.len(), chips[1].paths()[0].display());

        let mut python = Command::new("python3");
        python
            .args(["-c", QUESTION])
            .env("PYTHONPATH", &package)
            .stdin(std::process::Stdio::piped());
        let theirs = python.output().unwrap();
        assert_eq!(String::from_utf8_lossy(&theirs.stdout), ours, "{theirs:?}");
        run(Command::new("umount").args(["--lazy", "/sys", "/dev"]));
    }
}
