//! Any path, and the many ways to hold one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use accel_device::Hold::{Descriptor, Lock, Mapping};
use accel_device::{Occupancy, System};
use fixtures::actor::Actor;
use fixtures::host::{holders_of, holds, pids};
use tempfile::TempDir;

fn file(name: &[u8]) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(OsStr::from_bytes(name));
    fs::write(&path, "").unwrap();
    (folder, path)
}

#[test]
fn every_way_of_holding_is_found() {
    for (steps, expected) in [
        ("read @", &[Descriptor][..]),
        ("write @ write @ map", &[Descriptor, Mapping]),
        ("write @ map close", &[Mapping]),
        ("write @ posix-lock", &[Descriptor, Lock]),
        ("write @ ofd-lock", &[Descriptor, Lock]),
        ("read @ flock", &[Descriptor, Lock]),
        ("thread thread own-table write @", &[Descriptor]),
    ] {
        let (_folder, path) = file(b"node");
        let actor = Actor::start(steps, &path);
        let holders = holders_of(&path);
        assert_eq!(holds(&holders), [(actor.pid, expected.to_vec())], "{steps}");
        assert_eq!(holders.state(), Occupancy::Busy);
        drop(actor);
        assert_eq!(pids(&holders_of(&path)), [0u32; 0], "{steps}");
    }
}

#[test]
fn a_process_whose_main_thread_has_exited_still_holds() {
    let (_folder, path) = file(b"node");
    let actor = Actor::start("write @ map thread-alone", &path);
    while !fs::read_to_string(format!("/proc/{}/stat", actor.pid)).unwrap().contains(") Z ") {
        thread::yield_now();
    }
    let holders = holders_of(&path);
    assert_eq!(holds(&holders), [(actor.pid, vec![Descriptor, Mapping])]);
    assert_eq!(holders.processes()[0].command()[1], "write");
}

#[test]
fn a_holder_is_described_whatever_bytes_name_it() {
    let (_folder, path) = file(b"a\xff\n b (deleted)");
    let started = Instant::now();
    let _actor = Actor::start("name x)\x1b(Z write @ map", &path);
    let holders = holders_of(&path);
    let [holder] = holders.processes() else { panic!("{holders:?}") };
    assert_eq!((holder.name(), holder.holds()), ("x)\x1b(Z", &[Descriptor, Mapping][..]));
    assert_eq!(holder.command()[3..], ["write", &path.to_string_lossy(), "map"]);
    assert_eq!(holder.uid(), Some(path.metadata().unwrap().uid()));
    assert!(holder.age().unwrap() < started.elapsed() + Duration::from_secs(1));
    assert!(!holder.to_string().contains("write"), "arguments may be secret: {holder}");
}

#[test]
fn one_call_serves_several_paths_under_any_name() {
    let ((folder, first), (_other, second)) = (file(b"first"), file(b"second"));
    let alias = folder.path().join("alias");
    fs::hard_link(&first, &alias).unwrap();
    let actors = [&first, &alias, &second].map(|path| Actor::start("write @", path));
    let _bystander = Actor::start("path @", &second);
    fs::remove_file(alias).unwrap();

    let all = System::new().holders([&*first, &*second, folder.path()]).unwrap();
    let mut both = vec![actors[0].pid, actors[1].pid];
    both.sort();
    assert_eq!(Vec::from_iter(all.iter().map(pids)), [both, vec![actors[2].pid], vec![]]);
}

#[test]
fn processes_that_come_and_go_disturb_nothing() {
    let (_folder, path) = file(b"node");
    let steady = Actor::start("write @", &path);
    thread::scope(|scope| {
        let churn =
            scope.spawn(|| (0..100).for_each(|_| drop(Actor::start("write @ thread", &path))));
        while !churn.is_finished() {
            assert!(pids(&holders_of(&path)).contains(&steady.pid));
        }
    });
}

#[test]
fn a_missing_path_is_an_error_and_a_missing_proc_is_unknown() {
    let error = System::new().holders([Path::new("/nonexistent")]).unwrap_err().to_string();
    assert!(error.starts_with("/nonexistent: No such file"), "{error}");

    let (root, _) = file(b"node");
    let system = System::builder().root(root.path()).build();
    assert_eq!(system.holders([Path::new("/node")]).unwrap()[0].state(), Occupancy::Unknown);
}
