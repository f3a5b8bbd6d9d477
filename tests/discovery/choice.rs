//! The host, device ids, and the choice among platforms.

use accel_device::PlatformKind::{Cuda, Host, Tpu};
use accel_device::{Device, Error, Platform, Pool, System};
use fixtures::machine::{GOOGLE, Machine, codes};

fn with_a_tpu() -> Machine {
    let machine = Machine::new();
    machine.pci("0000:00:04.0", GOOGLE, 0x006f).vfio(0);
    machine
}

#[test]
fn handles_can_be_kept_and_shared() {
    fn shareable<T: Clone + Send + Sync + 'static>() {}
    shareable::<(System, Platform, Device)>();
}

#[test]
fn the_host_is_there_even_with_no_proc() {
    let machine = Machine::new();
    let host = machine.system(&[]).device("host").unwrap();
    assert_eq!((host.id().to_string(), host.memory_bytes()), ("host:0".to_owned(), None));

    machine.write("/proc/cpuinfo", "processor\t: 0\nmodel\t\t: 1\nmodel name\t: Z80: 4 MHz");
    machine.write("/proc/meminfo", "MemTotal:             64 kB\nMemFree:  1 kB");
    let host = machine.system(&[]).device("host:0").unwrap();
    assert_eq!((host.name(), host.memory_bytes()), ("Z80: 4 MHz", Some(64 << 10)));
}

#[test]
fn a_host_pool_stays_within_its_cgroup() {
    const GIB: u64 = 1 << 30;
    const V1_UNLIMITED: &str = "9223372036854771712";
    for (cgroups, files, limit) in [
        ("0::/", &[("memory.max", "1073741824")][..], GIB),
        (
            "0::/job/step",
            &[("job/step/memory.max", "max"), ("job/memory.max", "2147483648")],
            2 * GIB,
        ),
        ("0::/job", &[("job/memory.max", "max"), ("other/memory.max", "4096")], 8 * GIB),
        ("4:memory:/docker/1f\n0::/", &[("memory/memory.limit_in_bytes", "1073741824")], GIB),
        ("4:cpu,memory:/job", &[("memory/job/memory.limit_in_bytes", "1073741824")], GIB),
        ("4:memory:/", &[("memory/memory.limit_in_bytes", V1_UNLIMITED)], 8 * GIB),
    ] {
        let machine = Machine::new();
        machine.write("/proc/meminfo", "MemTotal: 8388608 kB");
        machine.write("/proc/self/cgroup", cgroups);
        for (file, text) in files {
            machine.write(&format!("/sys/fs/cgroup/{file}"), text);
        }
        let host = machine.system(&[]).device("host").unwrap();
        let pool = Pool::builder().build_on(&host).unwrap();
        assert_eq!((pool.stats().limit, host.memory_bytes()), (Some(limit), Some(8 * GIB)));
        assert!(matches!(pool.alloc(limit + 1), Err(Error::OutOfMemory(_))), "{cgroups}");
    }
}

#[test]
fn a_wrong_id_is_explained() {
    let machine = with_a_tpu();
    for (id, message) in [
        ("tpu:1", "there is no device tpu:1, only tpu:0"),
        ("cuda:0", "cuda is unavailable: no NVIDIA GPU found [cuda.no-gpu]"),
        ("gpu:0", "\"gpu:0\" is not a device id; write cuda:N, tpu:N or host"),
        ("tpu:-1", "\"tpu:-1\" is not a device id; write cuda:N, tpu:N or host"),
    ] {
        assert_eq!(machine.system(&[]).device(id).unwrap_err().to_string(), message);
    }
}

#[test]
fn falling_back_to_the_host_comes_with_the_reasons() {
    let machine = Machine::new();
    machine.gpu("0000:00:05.0");
    machine.gpu_nodes();
    let choice = machine.system(&[]).choose().unwrap();
    assert_eq!(choice.platform(), Host);
    let reasons = choice.passed_over().iter().map(|why| (why.platform(), codes(why.findings())));
    assert_eq!(
        reasons.collect::<Vec<_>>(),
        [(Cuda, vec!["cuda.library-missing"]), (Tpu, vec!["tpu.no-chip"])]
    );
}

#[test]
fn a_tpu_whose_chips_are_all_dead_is_passed_over() {
    let machine = Machine::new();
    let set_status = |chip: u32, status| {
        let folder = format!("/sys/bus/pci/devices/0000:00:1{chip}.0/accel/accel{chip}");
        machine.write(&format!("{folder}/status"), status);
    };
    for chip in 0..2 {
        let function = machine.pci(&format!("0000:00:1{chip}.0"), GOOGLE, 0x005e);
        function.accel("tpu_v4", &format!("/dev/accel{chip}"));
    }
    set_status(0, "DEAD");
    assert_eq!(machine.system(&[]).choose().unwrap().platform(), Tpu);

    set_status(1, "DEAD");
    let choice = machine.system(&[]).choose().unwrap();
    assert_eq!(choice.platform(), Host);
    assert_eq!(codes(choice.passed_over()[1].findings()), ["tpu.dead"; 2]);
    let demanded = machine.system(&[("ACCEL_PLATFORMS", "tpu")]).choose();
    assert!(matches!(demanded, Err(Error::Unavailable(why)) if why.platform() == Tpu));
    assert!(machine.system(&[]).device("tpu:0").is_ok(), "a claim may still revive it");
}

#[test]
fn accel_platforms_sets_the_order() {
    let machine = with_a_tpu();
    for (value, chosen) in [("", Tpu), ("host", Host), ("HOST, tpu,", Host), ("tpu,host", Tpu)] {
        let choice = machine.system(&[("ACCEL_PLATFORMS", value)]).choose().unwrap();
        assert_eq!(choice.platform(), chosen, "{value}");
    }
}

#[test]
fn a_listed_platform_that_fails_or_is_unknown_is_an_error() {
    let machine = with_a_tpu();
    let refusal = |value| machine.system(&[("ACCEL_PLATFORMS", value)]).choose().unwrap_err();
    for value in ["cuda,host", "tpu,cuda"] {
        assert!(matches!(refusal(value), Error::Unavailable(why) if why.platform() == Cuda));
    }
    assert_eq!(
        refusal("host,gpu").to_string(),
        "ACCEL_PLATFORMS=\"host,gpu\": \"gpu\" is not a platform; the platforms are cuda, tpu, host"
    );
}
