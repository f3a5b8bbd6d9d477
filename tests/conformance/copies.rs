//! Copies and fills.

use std::time::Duration;

use accel_device::Stream;
use fixtures::rig::Rig;
use fixtures::{MIB, message, words};

pub fn stall(rig: &Rig, stream: &Stream) -> Option<impl Sized + use<>> {
    stall_for(rig, &[stream], Duration::from_millis(50))
}

/// Stalls each of `streams`. Loading a module may wait for the device, so one module serves them
/// all. Unloading always waits, so the caller gets the module to keep.
pub fn stall_for(rig: &Rig, streams: &[&Stream], time: Duration) -> Option<impl Sized + use<>> {
    let kernels = rig.kernels()?;
    streams.iter().for_each(|stream| kernels.stall(stream, time).unwrap());
    Some(kernels)
}

pub fn ranges_round_trip(rig: &Rig) {
    let pool = rig.pool(8 * MIB);
    let stream = pool.create_stream().unwrap();
    let (mut first, mut second) = (pool.alloc(16).unwrap(), pool.alloc(16).unwrap());
    stream.upload(&[1u32, 2, 3, 4], &mut first).unwrap();
    stream.upload(&[9u32], first.slice_mut(4..8).unwrap()).unwrap();
    stream.fill(&mut second, 0u8).unwrap();
    stream.copy(first.slice(4..).unwrap(), second.slice_mut(..=11).unwrap()).unwrap();
    assert_eq!(words(&stream, &second), [9, 3, 4, 0]);

    let (low, high) = second.slice_mut(..).unwrap().split_at(8).unwrap();
    stream.copy(low, high).unwrap();
    assert_eq!(words(&stream, &second), [9, 3, 9, 3]);
}

pub fn fills_take_values_of_any_size(rig: &Rig) {
    fn check<T: bytemuck::Pod>(stream: &Stream, value: T) {
        const COUNT: usize = 1001;
        for offset in [0, 1, 4] {
            let bytes = size_of::<T>() * COUNT;
            let mut block = stream.pool().alloc((offset + bytes + 1) as u64).unwrap();
            stream.fill(&mut block, 0xeeu8).unwrap();
            stream
                .fill(block.slice_mut(offset as u64..(offset + bytes) as u64).unwrap(), value)
                .unwrap();
            let mut found = vec![0u8; block.len() as usize];
            stream.download(&block, &mut found).unwrap();
            assert_eq!(
                found,
                [vec![0xee; offset], bytemuck::bytes_of(&value).repeat(COUNT), vec![0xee]].concat()
            );
        }
    }
    let stream = rig.pool(8 * MIB).create_stream().unwrap();
    check(&stream, 7u8);
    check(&stream, 0x0102u16);
    check(&stream, [1u8, 2, 3]);
    check(&stream, 1.5f32);
    check(&stream, -0.1f64);
    check(&stream, 0u128);
}

pub fn bounds_are_checked(rig: &Rig) {
    let pool = rig.pool(8 * MIB);
    let stream = pool.default_stream();
    let (mut block, longer) = (pool.alloc(8).unwrap(), pool.alloc(12).unwrap());
    stream.fill(&mut block, 3u32).unwrap();

    let mismatch = "cannot copy 12 bytes into 8; take a slice of the larger side";
    assert_eq!(message(stream.upload(&[0u32; 3], &mut block)), mismatch);
    assert_eq!(message(stream.copy(&longer, &mut block)), mismatch);
    assert_eq!(message(stream.download(&longer, &mut [0u64])), mismatch);
    assert_eq!(message(block.slice(4..9)), "the range 4..9 is not within a block of 8 bytes");
    assert!(block.slice(9..).is_err() && block.slice(..=u64::MAX).is_err());
    assert!(block.slice_mut(..).unwrap().split_at(9).is_err());
    assert_eq!(
        message(stream.fill(&mut block, [0u8; 3])),
        "8 bytes are no whole number of 3-byte values"
    );
    assert!(stream.fill(&mut block, ()).is_err());
    assert_eq!(words(&stream, &block), [3, 3]);
}

pub fn pinned_copies_are_ordered_with_the_cpu(rig: &Rig) {
    let (pool, pinned) = (rig.pool(8 * MIB), rig.pinned(8 * MIB));
    let stream = pool.create_stream().unwrap();
    let (mut staging, mut on_device) =
        (pinned.alloc(MIB).unwrap(), pool.alloc_on(&stream, MIB).unwrap());
    staging.host_slice_mut().unwrap().fill(1u32);

    // The stall must outlast the next check, even if another process delays the driver.
    let _stalled = stall_for(rig, &[&stream], Duration::from_secs(2));
    stream.copy(&staging, &mut on_device).unwrap();
    assert_eq!(stream.record().unwrap().is_done().unwrap(), rig.device.cuda().is_none());
    staging.host_slice_mut().unwrap().fill(2u32);

    let _stalled = stall(rig, &stream);
    stream.copy(&on_device, &mut staging).unwrap();
    assert!(staging.host_slice::<u32>().unwrap().iter().all(|&word| word == 1));
}

pub fn a_pinned_block_is_not_reused_under_its_copy(rig: &Rig) {
    let (pool, pinned) = (rig.pool(8 * MIB), rig.pinned(2 * MIB));
    let stream = pool.create_stream().unwrap();
    let (mut staging, mut on_device) =
        (pinned.alloc(2 * MIB).unwrap(), pool.alloc(2 * MIB).unwrap());
    staging.host_slice_mut().unwrap().fill(1u32);
    let _stalled = stall(rig, &stream);
    stream.copy(&staging, &mut on_device).unwrap();
    drop(staging);

    pinned.alloc(2 * MIB).unwrap().host_slice_mut().unwrap().fill(2u32);
    assert!(words(&stream, &on_device).iter().all(|&word| word == 1));
}
