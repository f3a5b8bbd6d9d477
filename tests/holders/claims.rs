//! Claims on nodes that are plain files. `guest.rs` has the drivers' refusals.

use std::time::{Duration, Instant};
use std::{fs, process, thread};

use accel_device::{Claim, Error, Refusal, System};
use fixtures::actor::Actor;
use fixtures::host::{accel_host, pids, refused, vfio_host};

#[test]
fn a_claim_excludes_this_process_too_and_does_not_survive_exec() {
    let host = accel_host();
    let claim = host.chip(0).claim().unwrap();
    let child = Actor::start("", "");
    let error = refused(host.chip(0).claim());
    assert_eq!((error.refusal(), error.device()), (Refusal::Held, Some(host.chip(0).id())));
    let holders = pids(error.holders().unwrap());
    assert!(holders.contains(&process::id()) && !holders.contains(&child.pid));
    assert!(error.to_string().starts_with("cannot claim tpu:0: /dev/accel0 is held by "));
    drop(claim);
    drop(host.chip(0).claim().unwrap());
}

#[test]
fn several_chips_are_taken_all_or_not_at_all() {
    let host = vfio_host();
    let chips = [host.chip(1), host.chip(0), host.chip(1)];
    let claim = Claim::all(&chips, None).unwrap();
    let nodes = claim.nodes().map(|(path, _)| path.to_str().unwrap());
    assert_eq!(Vec::from_iter(nodes), ["/dev/vfio/1", "/dev/vfio/2"]);
    drop(claim);

    fs::remove_file(host.path("/dev/vfio/2")).unwrap();
    // A missing node fails the claim at once, without waiting for the deadline.
    let error = refused(Claim::all(&chips, Some(Instant::now() + Duration::from_secs(3600))));
    assert_eq!((error.refusal(), error.device()), (Refusal::Missing, Some(chips[0].id())));
    drop(chips[1].claim().unwrap());
}

#[test]
fn a_deadline_is_waited_for() {
    let host = accel_host();
    let chip = &host.chip(0);
    let first = chip.claim().unwrap();
    let soon = Instant::now() + Duration::from_millis(100);
    assert_eq!(refused(Claim::all([chip], Some(soon))).refusal(), Refusal::Held);
    assert!(Instant::now() >= soon);

    thread::scope(|scope| {
        let waiter = scope.spawn(|| Claim::all([chip], Some(soon + Duration::from_secs(600))));
        thread::sleep(Duration::from_millis(60));
        drop(first);
        drop(waiter.join().unwrap().unwrap());
    });
}

#[test]
fn only_a_tpu_can_be_claimed() {
    assert!(matches!(System::new().device("host").unwrap().claim(), Err(Error::Unsupported(_))));
}
