//! Allocation, virtual memory, contents and peers.

use accel_device::sim::Sim;
use accel_device_sys::cuda::*;
use proptest::prelude::*;

use crate::rig::*;

#[test]
fn memory_runs_out_and_other_processes_take_some() {
    let rig = Rig::with(Sim::builder().memory(4 * PAGE as u64));
    rig.sim.set_foreign_usage(0, PAGE as u64);
    let block = rig.alloc(PAGE + 1);
    assert_eq!(get!(rig, cuMemGetInfo_v2(&mut 0)), PAGE);
    assert_eq!(status!(rig, cuMemCreate(&mut 0, 2 * PAGE, &on_gpu(0), 0)), 2);
    assert_eq!(status!(rig, cuMemAlloc_v2(&mut 0, usize::MAX)), 2);
    ok!(rig, cuMemFree_v2(block));
    rig.create(3 * PAGE);
    rig.assert_clean();
}

#[test]
fn bad_frees_and_overruns_are_refused() {
    let rig = Rig::new();
    let (block, _neighbour) = (rig.alloc(512), rig.alloc(512));
    assert_eq!(status!(rig, cuMemsetD8_v2(block, 0, 513)), 1);
    assert_eq!(status!(rig, cuMemsetD32_v2(block + 2, 0, 1)), 1);
    assert_eq!(status!(rig, cuMemFree_v2(block + 8)), 1);
    ok!(rig, cuMemFree_v2(block));
    assert_eq!(status!(rig, cuMemFree_v2(block)), 1);
    rig.assert_violations(&["past the end", "width", "no allocation", "no allocation"]);
}

#[test]
fn the_default_pool_frees_in_stream_order() {
    let rig = Rig::new();
    let (pool, stream) = (get!(rig, cuDeviceGetDefaultMemPool(0)), rig.stream());
    let block = get!(rig, cuMemAllocAsync(PAGE, stream));
    rig.fill(block, 1, PAGE, stream);
    assert_eq!(rig.sim.used_memory(0), PAGE as u64);
    ok!(rig, cuMemFreeAsync(block, stream));
    ok!(rig, cuMemPoolTrimTo(pool, 0));
    assert_eq!(rig.sim.used_memory(0), 0);
    rig.assert_clean();
}

#[test]
fn mapping_follows_the_rules() {
    let rig = Rig::new();
    let (base, handle, page) = (rig.reserve(4 * PAGE), rig.create(2 * PAGE), PAGE as u64);
    assert_eq!(get!(rig, cuMemGetAllocationGranularity(&on_gpu(0), 0)), PAGE);
    assert_eq!(status!(rig, cuMemAddressReserve(&mut 0, 100, 0, 0, 0)), 1);
    assert_eq!(status!(rig, cuMemAddressReserve(&mut 0, PAGE, 3, 0, 0)), 1);
    assert_eq!(status!(rig, cuMemCreate(&mut 0, PAGE / 2, &on_gpu(0), 0)), 1);
    assert_eq!(status!(rig, cuMemMap(base + 4096, 2 * PAGE, 0, handle, 0)), 1);
    assert_eq!(status!(rig, cuMemMap(base + 3 * page, 2 * PAGE, 0, handle, 0)), 1);
    assert_eq!(status!(rig, cuMemMap(base, PAGE, PAGE, handle, 0)), 801);
    rig.map(base, 2 * PAGE, handle);
    assert_eq!(status!(rig, cuMemMap(base + page, 2 * PAGE, 0, handle, 0)), 1);
    assert_eq!(status!(rig, cuMemUnmap(base, PAGE)), 1);
    assert_eq!(status!(rig, cuMemAddressFree(base, 4 * PAGE)), 1);
    ok!(rig, cuMemUnmap(base, 2 * PAGE));
    assert_eq!(status!(rig, cuMemAddressFree(base, PAGE)), 1);
    ok!(rig, cuMemAddressFree(base, 4 * PAGE));
    ok!(rig, cuMemRelease(handle));
    assert_eq!(status!(rig, cuMemRelease(handle)), 1);
    assert_eq!((rig.sim.violations().len(), rig.sim.leaks().len()), (11, 0));
}

#[test]
fn data_follows_the_handle_and_access_does_not() {
    let rig = Rig::new();
    let (first, second, handle) = (rig.reserve(PAGE), rig.reserve(PAGE), rig.create(PAGE));
    rig.map(first, PAGE, handle);
    assert_ne!(rig.read(first, 4, NULL_STREAM), [0; 4]);
    rig.write(first + 9, b"moved", NULL_STREAM);
    ok!(rig, cuCtxSynchronize());
    ok!(rig, cuMemUnmap(first, PAGE));
    ok!(rig, cuMemMap(second, PAGE, 0, handle, 0));
    assert_eq!(status!(rig, cuMemsetD8_v2(second, 0, 1)), 1);
    rig.grant(second, PAGE, 0, CU_MEM_ACCESS_FLAGS_PROT_READ);
    assert_eq!(status!(rig, cuMemsetD8_v2(second, 0, 1)), 1);
    assert_eq!(status!(rig, cuMemsetD8_v2(first, 0, 1)), 1);
    assert_eq!(rig.read(second + 9, 5, NULL_STREAM), b"moved");
    rig.assert_violations(&["not granted", "not granted", "not mapped"]);
}

#[test]
fn memory_is_freed_once_both_released_and_unmapped() {
    let rig = Rig::new();
    let base = rig.mapped(2);
    assert_eq!(rig.sim.used_memory(0), 2 * PAGE as u64);
    ok!(rig, cuMemUnmap(base, 2 * PAGE));
    assert_eq!(rig.sim.used_memory(0), 0);
}

#[test]
fn virtual_memory_can_be_unsupported() {
    let rig = Rig::with(Sim::builder().virtual_memory(false));
    let attribute = CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED;
    assert_eq!(get!(rig, cuDeviceGetAttribute(attribute, 0)), 0);
    assert_eq!(status!(rig, cuMemCreate(&mut 0, PAGE, &on_gpu(0), 0)), 801);
}

#[test]
fn peer_access_covers_allocations_but_not_mappings() {
    let rig = Rig::with(Sim::builder().gpus(2));
    let (owner, block, page) = (rig.enter(0), rig.alloc(512), rig.mapped(1));
    let (peer, local) = (rig.enter(1), rig.alloc(512));
    assert_eq!(get!(rig, cuDeviceCanAccessPeer(1, 0)), 1);
    ok!(rig, cuMemcpyPeerAsync(local, peer, page, owner, 512, NULL_STREAM));
    assert_eq!(status!(rig, cuMemsetD8_v2(block, 0, 1)), 1);
    ok!(rig, cuCtxEnablePeerAccess(owner, 0));
    assert_eq!(status!(rig, cuCtxEnablePeerAccess(owner, 0)), 704);
    ok!(rig, cuMemsetD8_v2(block, 0, 1));
    assert_eq!(status!(rig, cuMemsetD8_v2(page, 0, 1)), 1);
    rig.grant(page, PAGE, 1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    ok!(rig, cuMemsetD8_v2(page, 0, 1));
    rig.assert_violations(&["peer access is not enabled", "not granted"]);
}

#[test]
fn leaks_name_each_kind() {
    let rig = Rig::new();
    rig.record(rig.stream());
    rig.map(rig.reserve(PAGE), PAGE, rig.create(PAGE));
    rig.alloc(1);
    rig.pinned(1);
    let leaks = rig.sim.leaks();
    let kinds = leaks.iter().map(|leak| leak.split(' ').next().unwrap()).collect::<Vec<_>>();
    assert_eq!(
        kinds,
        ["stream", "event", "memory", "pinned", "mapping", "allocation", "reservation"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..Default::default() })]

    #[test]
    fn contents_match_a_byte_array_across_two_mappings(
        steps in prop::collection::vec((0..4u8, 0..256usize, 1..64usize, any::<u32>()), 1..60),
    ) {
        let rig = Rig::new();
        let base = rig.mapped(2) + PAGE as u64 - 256;
        let mut model = rig.read(base, 1024, NULL_STREAM);
        for (kind, start, count, value) in steps {
            let pattern = &value.to_le_bytes()[..[1, 2, 4, 3][usize::from(kind)]];
            let (start, bytes) = (start * pattern.len() % 512, pattern.repeat(count));
            let address = base + start as u64;
            match kind {
                0 => rig.fill(address, value as u8, count, NULL_STREAM),
                1 => ok!(rig, cuMemsetD16Async(address, value as u16, count, NULL_STREAM)),
                2 => ok!(rig, cuMemsetD32Async(address, value, count, NULL_STREAM)),
                _ => rig.write(address, &bytes, NULL_STREAM),
            }
            model[start..][..bytes.len()].copy_from_slice(&bytes);
        }
        let copy = rig.alloc(1024);
        ok!(rig, cuMemcpyDtoDAsync_v2(copy, base, 1024, NULL_STREAM));
        prop_assert_eq!(rig.read(copy, 1024, NULL_STREAM), model);
        rig.assert_clean();
    }
}
