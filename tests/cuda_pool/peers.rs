//! Two GPUs.

use accel_device::sim::Sim;
use accel_device::{Device, Pool, Stream};
use fixtures::kernels::Kernels;
use fixtures::rig::{Rig, simulated};
use fixtures::{MIB, message, samples};

fn second_gpu(rig: &Rig, sim: &Sim) -> (Device, Pool) {
    let device = sim.system().device("cuda:1").unwrap();
    let pool = rig.builder().limit(16 * MIB).build_on(&device).unwrap();
    (device, pool)
}

#[test]
fn copies_between_gpus_need_no_grant() {
    for maps_pages in [true, false] {
        simulated(maps_pages, |rig, sim| {
            let (first, (_, second)) = (rig.pool(16 * MIB), second_gpu(rig, sim));
            let (near, far) = (first.create_stream().unwrap(), second.create_stream().unwrap());
            for (word, copier) in [(1u32, &near), (2, &far)] {
                let (mut from, mut to) =
                    (first.alloc_on(&near, MIB).unwrap(), second.alloc_on(&far, MIB).unwrap());
                near.fill(&mut from, word).unwrap();
                copier.copy(&from, &mut to).unwrap();
                drop(from);
                near.fill(&mut first.alloc_on(&near, MIB).unwrap(), 0u8).unwrap();
                assert_eq!(samples(&far, &to).unwrap(), [word; 3]);
            }
        });
    }
}

#[test]
fn a_grant_covers_memory_from_before_and_after_it() {
    for maps_pages in [true, false] {
        simulated(maps_pages, |rig, sim| {
            let (pool, (peer, peer_pool)) = (rig.pool(16 * MIB), second_gpu(rig, sim));
            let mut before = pool.alloc(4 * MIB).unwrap();
            pool.default_stream().fill(&mut before, 1u32).unwrap();
            pool.grant_access(&peer).unwrap();
            pool.grant_access(&peer).unwrap();
            pool.grant_access(&rig.device).unwrap();
            let mut after = pool.alloc(4 * MIB).unwrap();

            Kernels::load(&peer).add(&peer_pool.default_stream(), &before, &mut after, 1).unwrap();
            assert_eq!(samples(&pool.default_stream(), &after).unwrap(), [2; 3]);
        });
    }
}

#[test]
fn mixing_up_devices_is_named() {
    simulated(true, |rig, sim| {
        let (pool, (peer, peer_pool)) = (rig.pool(16 * MIB), second_gpu(rig, sim));
        let (host, far) = (Rig::host(), peer_pool.create_stream().unwrap());
        let (mut block, host_pool) = (pool.alloc(4).unwrap(), host.pool(MIB));

        assert_eq!(
            message(far.fill(&mut block, 0u8)),
            "a fill needs a stream of the block's own device"
        );
        assert_eq!(
            message(host_pool.default_stream().upload(&[0u32], &mut block)),
            "a host stream cannot reach a GPU's memory; use a stream of the GPU"
        );
        assert_eq!(
            message(rig.kernels().unwrap().stall(&far, Default::default())),
            "the kernel was loaded on cuda:0, and the stream is not there"
        );
        assert_eq!(
            message(far.upload(&[0u32], &mut block)),
            "a copy between the host and a GPU needs a stream of that GPU"
        );
        assert_eq!(message(pool.grant_access(&host.device)), "host:0 is not a CUDA GPU");
        assert_eq!(
            message(host_pool.grant_access(&peer)),
            "only a GPU's memory can be shared with another GPU"
        );
        // SAFETY: `far` outlives the call, which keeps nothing when it fails.
        let borrowed = unsafe { Stream::from_raw(&pool, far.as_raw().unwrap(), ()) };
        assert_eq!(message(borrowed), "the stream is not of the primary context of cuda:0");
    });
}
