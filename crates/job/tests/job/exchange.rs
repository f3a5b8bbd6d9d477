//! The job-wide list, over an all-gather between threads.

#![cfg(target_os = "linux")]

use std::sync::{Barrier, Mutex};
use std::time::Duration;
use std::{fs, thread};

use accel_device::System;
use accel_device::sim::Sim;
use accel_device_job::{Conflict, Engine, Error, Job, Result, Roster};
use serde_json::{Value, json};

use crate::bare;

/// One rank: its system, and its local rank and size.
type Rank<'a> = (&'a System, u32, u32);

fn with_gpus(sim: &Sim) -> System {
    bare().cuda_library(sim.library_path()).build()
}

/// Runs an exchange, and returns the result that all ranks must agree on. The first `sharers` ranks
/// ask to share devices.
fn exchange(ranks: &[Rank], sharers: usize) -> Result<Roster> {
    let (sent, barrier) = (&Mutex::new(vec![Vec::new(); ranks.len()]), &Barrier::new(ranks.len()));
    let run = |rank: usize| {
        let (system, local_rank, local_size) = ranks[rank];
        let job =
            Job::new(rank as u32, ranks.len() as u32)?.with_local_rank(local_rank, local_size)?;
        let engine = Engine::all_gather(|send, receive, _| {
            sent.lock().unwrap()[rank] = send.to_vec();
            barrier.wait();
            receive.copy_from_slice(&sent.lock().unwrap().concat());
            barrier.wait();
            Ok(())
        });
        if rank < sharers { job.with_sharing() } else { job }.exchange(
            system,
            engine,
            Duration::MAX,
        )
    };
    let mut results: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..ranks.len()).map(|rank| scope.spawn(move || run(rank))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(results.iter().all(|result| format!("{result:?}") == format!("{:?}", results[0])));
    results.remove(0)
}

fn conflicts(result: Result<Roster>) -> Vec<Conflict> {
    let Err(Error::Conflicts { conflicts, .. }) = result else { panic!("{result:?}") };
    conflicts
}

#[test]
fn devices_are_numbered_by_rank_and_then_in_each_ranks_order() {
    let sim = Sim::builder().gpus(6).build().unwrap();
    let system = &with_gpus(&sim);
    let all = exchange(&[(system, 2, 3), (system, 0, 2), (&host_only(), 0, 1)], 0).unwrap();
    let list = all
        .devices()
        .iter()
        .map(|it| format!("{} {} {}", it.global_id(), it.process_index(), it.id()));
    assert_eq!(
        Vec::from_iter(list),
        ["0 0 cuda:4", "1 0 cuda:5", "2 1 cuda:0", "3 1 cuda:1", "4 1 cuda:2", "5 2 host:0"]
    );
    assert_eq!(all.devices()[0].uuid(), system.device("cuda:4").unwrap().uuid());
}

fn host_only() -> System {
    bare().environment([("ACCEL_PLATFORMS", "host")]).build()
}

#[test]
fn ranks_that_all_have_the_host_are_no_conflict() {
    let system = &bare().build();
    assert_eq!(exchange(&[(system, 0, 2), (system, 1, 2)], 0).unwrap().devices().len(), 2);
}

#[test]
fn one_gpu_in_two_ranks_is_a_conflict_unless_both_asked_to_share() {
    let sim = Sim::new();
    let system = with_gpus(&sim);
    let ranks = [(&system, 0, 1); 2];
    for sharers in [0, 1] {
        let found = conflicts(exchange(&ranks, sharers));
        assert!(matches!(&found[..], [Conflict::ClaimedTwice { ranks, .. }] if *ranks == [0, 1]));
    }
    assert_eq!(exchange(&ranks, 2).unwrap().devices().len(), 2);
}

#[test]
fn a_rank_that_fell_back_is_reported_with_its_finding() {
    let (good, broken) = (Sim::new(), Sim::builder().init_error(803).build().unwrap());
    let found = conflicts(exchange(&[(&with_gpus(&good), 0, 1), (&with_gpus(&broken), 0, 1)], 0));
    let [Conflict::FellBack { rank: 1, code, finding, .. }] = &found[..] else {
        panic!("{found:?}")
    };
    let own = with_gpus(&broken).choose().unwrap().passed_over()[0].clone();
    assert_eq!((code.as_str(), finding), (own.findings()[0].code(), &own.to_string()));
}

#[test]
fn a_rank_with_no_share_tells_its_peers_why() {
    let sim = Sim::new();
    let found = conflicts(exchange(&[(&with_gpus(&sim), 0, 1), (&with_gpus(&sim), 1, 2)], 0));
    let [Conflict::NoDevice { rank: 1, reason, .. }] = &found[..] else { panic!("{found:?}") };
    assert!(reason.starts_with("2 ranks on this machine see only 1 cuda device;"), "{reason}");
}

/// Rank 0's outcome, when rank 1 sends this.
fn with_peer(system: &System, message: &[u8]) -> Result<Roster> {
    let engine = Engine::all_gather(|send, receive, _| {
        let length = (message.len() as u32).to_le_bytes();
        let theirs = if send.len() == length.len() { &length } else { message };
        receive[..send.len()].copy_from_slice(send);
        receive[send.len()..][..theirs.len()].copy_from_slice(theirs);
        Ok(())
    });
    Job::new(0, 2)?.exchange(system, engine, Duration::MAX)
}

fn peer(key: &str, value: Value) -> Vec<u8> {
    let mut message = json!({
        "version": 1, "rank": 1, "size": 2, "host": "b", "sharing": false,
        "devices": [{ "id": "host:0", "name": "CPU" }],
    });
    message[key] = value;
    message.to_string().into()
}

#[test]
fn what_a_peer_sends_is_limited_checked_and_escaped() {
    let system = &host_only();
    for (message, words) in [
        (Vec::new(), "not a list of devices"),
        (b"\xff\x1b".to_vec(), "not a list of devices"),
        (peer("host", "b".repeat(40_000).into()), "longer than 32768 bytes"),
        (peer("version", 2.into()), "version 2"),
        (peer("rank", 0.into()), "calls itself rank 0 of 2"),
        (peer("size", 3.into()), "calls itself rank 1 of 3"),
        (peer("devices", json!([])), "either devices or a reason"),
        (peer("devices", json!([{ "id": "npu:0", "name": "" }])), "not a device id"),
    ] {
        let error = with_peer(system, &message).unwrap_err();
        assert!(matches!(error, Error::InvalidPeer { rank: 1, .. }), "{error:?}");
        assert!(error.to_string().contains(words), "{error}");
    }
    let all = with_peer(system, &peer("host", "é\n\x1b[2J\u{202e}".into())).unwrap();
    assert_eq!(all.devices()[1].host(), r"é\n\u{1b}[2J\u{202e}");
    assert!(with_peer(system, &peer("added later", 1.into())).is_ok());
}

#[test]
fn a_chip_with_no_uuid_is_known_by_its_machine_and_address() {
    let root = tempfile::tempdir().unwrap();
    let chip = root.path().join("sys/bus/pci/devices/0000:00:04.0");
    for (path, text) in [
        (chip.join("vendor"), "0x1ae0"),
        (chip.join("device"), "0x005e"),
        (chip.join("accel/accel0/dev"), "121:0"),
        (root.path().join("dev/accel0"), ""),
    ] {
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }
    let system = &bare().root(root.path()).build();
    let found = conflicts(exchange(&[(system, 0, 1); 2], 0));
    assert!(
        matches!(&found[..], [Conflict::ClaimedTwice { device, .. }] if device == "0000:00:04.0")
    );

    let elsewhere = peer("devices", json!([{ "id": "tpu:0", "name": "", "pci": "0000:00:04.0" }]));
    assert_eq!(with_peer(system, &elsewhere).unwrap().devices().len(), 2);
}

#[test]
fn an_all_gather_that_fails_or_does_nothing_is_an_error() {
    let failure = |engine| {
        let job = Job::new(0, 2).unwrap();
        job.exchange(&host_only(), engine, Duration::MAX).unwrap_err().to_string()
    };
    assert_eq!(
        failure(Engine::all_gather(|_, _, _| Err("no link".into()))),
        "the all-gather failed: no link"
    );
    assert!(
        failure(Engine::all_gather(|_, _, _| Ok(()))).contains("did not put our bytes at rank 0")
    );
}
