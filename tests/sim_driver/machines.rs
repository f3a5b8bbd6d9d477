//! What is particular to each machine that the simulator poses as.

use std::{fs, ptr};

use accel_device::System;
use accel_device::sim::{Machine, Sim};
use accel_device_sys::cuda::*;

use crate::rig::*;

const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

fn posing_as(machine: Machine) -> Rig {
    Rig::with(Sim::builder().pose_as(machine))
}

fn free(rig: &Rig) -> usize {
    get!(rig, cuMemGetInfo_v2(&mut 0))
}

/// A field of the simulated `/proc/meminfo`, in bytes.
fn meminfo(rig: &Rig, field: &str) -> usize {
    let text = fs::read_to_string(rig.sim.library_path().with_file_name("proc/meminfo")).unwrap();
    let mut words =
        text.split_whitespace().skip_while(|word| word.strip_suffix(':') != Some(field));
    words.nth(1).unwrap().parse::<usize>().unwrap() << 10
}

fn set_access(rig: &Rig, address: u64, gpu: i32) -> u32 {
    let flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    let grant = CUmemAccessDesc { location: on_gpu(gpu).location, flags };
    status!(rig, cuMemSetAccess(address, PAGE, &grant, 1))
}

#[test]
fn a_pose_holds_in_another_process() {
    if is_child() {
        let gpu = System::new().device("cuda:1").unwrap();
        return println!("=> {}, {:?}", gpu.name(), gpu.memory_bytes().map(|bytes| bytes >> 30));
    }
    let sim = Sim::builder().pose_as(Machine::GeForce).build().unwrap();
    let seen = in_new_process(&[("ACCEL_CUDA_LIBRARY", sim.library_path().as_ref())]);
    assert_eq!(seen, "Simulated GeForce RTX 4090, Some(24)");
}

#[test]
fn the_builder_overrides_a_pose_and_the_files_go_with_the_simulator() {
    let rig = Rig::with(Sim::builder().gpus(3).pose_as(Machine::Gb10).memory(GIB as u64));
    assert_eq!((get!(rig, cuDeviceGetCount()), get!(rig, cuDeviceTotalMem_v2(2))), (3, GIB));
    let folder = rig.sim.library_path().parent().unwrap().to_owned();
    drop(rig);
    assert!(!folder.exists());
}

#[test]
fn geforces_reach_each_others_mapped_memory_only_by_a_peer_copy() {
    let rig = posing_as(Machine::GeForce);
    let (owner, block, page) = (rig.enter(0), rig.alloc(8), rig.mapped(1));
    let (peer, local) = (rig.enter(1), rig.alloc(8));
    assert_eq!(get!(rig, cuDeviceCanAccessPeer(1, 0)), 0);
    assert_eq!(status!(rig, cuCtxEnablePeerAccess(owner, 0)), 217);
    assert_eq!(set_access(&rig, page, 1), 101);

    ok!(rig, cuMemcpyAsync(local, block, 8, NULL_STREAM));
    ok!(rig, cuMemcpyDtoDAsync_v2(local, block, 8, NULL_STREAM));
    for from in [block, page] {
        ok!(rig, cuMemcpyPeerAsync(local, peer, from, owner, 8, NULL_STREAM));
        ok!(rig, cuMemcpyPeer(local, peer, from, owner, 8));
    }
    rig.assert_clean();
    assert_eq!(status!(rig, cuMemcpyAsync(local, page, 8, NULL_STREAM)), 1);
    assert_eq!(status!(rig, cuMemcpyDtoDAsync_v2(page, local, 8, NULL_STREAM)), 1);
}

#[test]
fn an_integrated_gpu_takes_the_hosts_memory() {
    for machine in [Machine::Gb10, Machine::Jetson] {
        let rig = posing_as(machine);
        assert_eq!(get!(rig, cuDeviceGetAttribute(CU_DEVICE_ATTRIBUTE_INTEGRATED, 0)), 1);
        let total = get!(rig, cuDeviceTotalMem_v2(0));
        let host = rig.sim.system().device("host").unwrap();
        assert_eq!(host.memory_bytes(), Some(total as u64));

        let block = rig.alloc(GIB);
        rig.create(2 * GIB);
        let pinned = rig.pinned(MIB);
        rig.sim.set_foreign_usage(0, 4 * GIB as u64);
        assert_eq!(meminfo(&rig, "MemAvailable"), total - 7 * GIB - MIB);
        ok!(rig, cuMemFree_v2(block));
        ok!(rig, cuMemFreeHost(pinned));
        let available = meminfo(&rig, "MemAvailable");
        assert_eq!(available, total - 6 * GIB);
        assert_eq!([free(&rig), meminfo(&rig, "MemFree")], [available - total / 4; 2]);

        rig.create(available - 256 * MIB);
        assert_eq!(free(&rig), 0);
        assert_eq!(status!(rig, cuMemAlloc_v2(&mut 0, GIB)), 2);
        rig.assert_clean();
        rig.create(PAGE);
        rig.assert_violations(&["hangs the machine"]);
    }
}

#[test]
fn a_gh200_reclaims_the_page_cache_that_its_free_memory_leaves_out() {
    let rig = posing_as(Machine::Gh200);
    let attributes = [
        CU_DEVICE_ATTRIBUTE_INTEGRATED,
        CU_DEVICE_ATTRIBUTE_NUMA_CONFIG,
        CU_DEVICE_ATTRIBUTE_NUMA_ID,
    ];
    assert_eq!(attributes.map(|it| get!(rig, cuDeviceGetAttribute(it, 0))), [0, 1, 1]);
    assert_eq!(free(&rig), 36 * GIB);
    let block = rig.alloc(50 * GIB);
    assert_eq!(free(&rig), 0);
    assert_eq!(status!(rig, cuMemAlloc_v2(&mut 0, 47 * GIB)), 2);
    ok!(rig, cuMemFree_v2(block));
    assert_eq!(free(&rig), 50 * GIB);
    rig.alloc(96 * GIB);
    rig.assert_clean();
}

#[test]
fn wsl_finds_the_gpu_full_only_when_access_is_granted() {
    let rig = Rig::with(Sim::builder().pose_as(Machine::Wsl).memory(PAGE as u64));
    let first = rig.mapped(1);
    let (address, handle) = (rig.reserve(PAGE), rig.create(PAGE));
    ok!(rig, cuMemMap(address, PAGE, 0, handle, 0));
    assert_eq!(set_access(&rig, address, 0), 600);
    ok!(rig, cuMemRelease(rig.create(PAGE)));
    assert_eq!(rig.sim.used_memory(0), PAGE as u64);

    ok!(rig, cuMemUnmap(first, PAGE));
    assert_eq!(set_access(&rig, address, 0), 0);
    assert_eq!(rig.sim.used_memory(0), PAGE as u64);
    rig.assert_clean();
}

#[test]
fn a_jetson_has_few_addresses_or_none() {
    let rig = posing_as(Machine::Jetson);
    let first = rig.reserve(61 * GIB);
    rig.reserve(15 * GIB);
    assert_eq!(status!(rig, cuMemAddressReserve(&mut 0, GIB, 0, 0, 0)), 2);
    ok!(rig, cuMemAddressFree(first, 61 * GIB));
    rig.reserve(GIB);

    rig.sim.fail_function("cuMemAddressReserve", 801);
    assert_eq!(status!(rig, cuMemAddressReserve(&mut 0, PAGE, 0, 0, 0)), 801);
    rig.assert_clean();
}

/// A loaded soname is visible to the whole process, so no other test here may load the compiler.
#[test]
fn on_gke_ptx_loads_only_once_the_compiler_has_been_loaded_by_its_path() {
    let rig = posing_as(Machine::Gke);
    let ptx = c".version 7.0\n.target sm_80".as_ptr().cast();
    let (mut module, options, values) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    assert_eq!(status!(rig, cuModuleLoadData(&mut module, ptx)), 221);
    assert_eq!(status!(rig, cuModuleLoadDataEx(&mut module, ptx, 0, options, values)), 221);

    let compiler = rig.sim.library_path().with_file_name("libnvidia-ptxjitcompiler.so.1");
    // SAFETY: the stand-in has no initialisers and no functions.
    unsafe { Library::open(compiler) }.unwrap();
    ok!(rig, cuModuleLoadData(&mut module, ptx));
}
