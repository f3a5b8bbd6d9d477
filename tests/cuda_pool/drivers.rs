//! Old drivers, full devices and the calls that the pool makes.

use accel_device::Pool;
use accel_device::sim::Sim;
use fixtures::rig::{Rig, simulated};
use fixtures::{GIB, MIB, message, out_of_memory, samples};

#[test]
fn falls_back_to_regions_without_virtual_memory() {
    for builder in
        [Sim::builder().virtual_memory(false), Sim::builder().without_symbol("cuMemSetAccess")]
    {
        let sim = builder.build().unwrap();
        let _block = Rig::on(&sim, true).pool(GIB).alloc(MIB).unwrap();
        assert_eq!((sim.calls_to("cuMemAlloc"), sim.calls_to("cuMemCreate")), (1, 0));
    }
}

#[test]
fn a_missing_symbol_disables_only_what_needs_it() {
    let sim = Sim::builder().without_symbol("cuMemHostAlloc").build().unwrap();
    let rig = Rig::on(&sim, true);
    assert_eq!(message(rig.pinned(GIB).alloc(4)), "the CUDA driver library has no cuMemHostAlloc");
    assert_eq!(rig.pool(GIB).alloc(4).unwrap().len(), 4);
}

#[test]
fn moves_pages_when_another_process_has_filled_the_device() {
    simulated(true, |rig, sim| {
        let pool = Pool::builder().build_on(&rig.device).unwrap();
        let stream = pool.default_stream();
        sim.set_foreign_usage(0, 76 * GIB);
        let mut blocks: Vec<_> =
            std::iter::from_fn(|| pool.alloc(64 * MIB).ok()).enumerate().collect();
        blocks.retain(|(index, _)| index % 2 == 0);
        blocks.iter_mut().for_each(|(index, block)| {
            stream.upload(&[*index as u32], block.slice_mut(..4).unwrap()).unwrap()
        });

        let _large = pool.alloc(2 * GIB).unwrap();
        assert!(
            blocks
                .iter()
                .all(|(index, block)| samples(&stream, block).unwrap()[0] == *index as u32)
        );
        let error = out_of_memory(pool.alloc(1));
        assert!(error.to_string().ends_with("\nused on the device outside this pool: 76.00 GiB"));
        assert_eq!(
            (error.in_use, error.limit, error.device_free),
            (4 * GIB, Some(80 * GIB), Some(0))
        );
    });
}

#[test]
fn a_request_that_cannot_fit_does_not_fill_the_device_first() {
    simulated(true, |rig, sim| {
        sim.set_foreign_usage(0, 20 * GIB);
        out_of_memory(Pool::builder().build_on(&rig.device).unwrap().alloc(61 * GIB));
        assert_eq!(sim.calls_to("cuMemCreate"), 0);
    });
}

#[test]
fn a_warm_pinned_pool_does_not_gather_events() {
    simulated(true, |rig, sim| {
        let (stream, pinned) = (rig.pool(GIB).create_stream().unwrap(), rig.pinned(GIB));
        let mut block = stream.pool().alloc_on(&stream, 256).unwrap();
        for _ in 0..1000 {
            stream.copy(&pinned.alloc(256).unwrap(), &mut block).unwrap();
            stream.synchronize().unwrap();
        }
        assert_eq!(sim.calls_to("cuEventCreate") - sim.calls_to("cuEventDestroy"), 1);
    });
}

#[test]
fn a_dropped_stream_lasts_until_its_last_block_is_handed_down() {
    simulated(true, |rig, sim| {
        let pool = rig.pool(GIB);
        let results: Vec<_> = (0..1000)
            .map(|_| pool.alloc_on(&pool.create_stream().unwrap(), 256).unwrap())
            .collect();
        let _miss = pool.alloc(4 * MIB).unwrap();
        assert_eq!((pool.stats().reserved, sim.calls_to("cuStreamDestroy")), (6 * MIB, 0));
        drop(results);
        let _miss = pool.alloc(4 * MIB).unwrap();
        assert_eq!(sim.calls_to("cuStreamDestroy"), 1000);
    });
}

#[test]
fn taking_another_streams_memory_does_not_block_the_caller() {
    simulated(true, |rig, _| {
        let pool = rig.pool(2 * MIB);
        let (one, two) = (pool.create_stream().unwrap(), pool.create_stream().unwrap());
        one.fill(&mut pool.alloc_on(&one, 2 * MIB).unwrap(), 1u8).unwrap();
        let filled = one.record().unwrap();
        two.fill(&mut pool.alloc_on(&two, 2 * MIB).unwrap(), 2u8).unwrap();
        assert!(!filled.is_done().unwrap());
    });
}

#[test]
fn a_block_used_elsewhere_is_passed_over_until_that_work_is_done() {
    simulated(true, |rig, _| {
        let pool = rig.pool(GIB);
        let other = pool.create_stream().unwrap();
        let block = pool.alloc(2 * MIB).unwrap();
        let address = block.address();
        other.fill(&mut pool.alloc_on(&other, 4).unwrap(), 0u8).unwrap();
        block.used_on(&other).unwrap();
        drop(block);

        let meanwhile = pool.alloc(2 * MIB).unwrap();
        assert_ne!(meanwhile.address(), address);
        other.synchronize().unwrap();
        assert_eq!(pool.alloc(2 * MIB).unwrap().address(), address);
    });
}
