//! Copies to and from pinned memory, which go on after their call returns.

use std::sync::Arc;

use cudarc::driver::CudaStream;

use crate::rig::{LEN, Rig, assert_all};

/// Runs `test` on each kind of stream. cudarc records events only in the last run.
fn in_each_mode(rig: &Rig, test: impl Fn(&Arc<CudaStream>)) {
    test(&rig.context.default_stream());
    test(&rig.context.per_thread_stream());
    let [stream] = rig.streams();
    // SAFETY: a test orders its other streams by the pinned buffer's own promises.
    unsafe { rig.context.disable_event_tracking() };
    test(&stream);
    // SAFETY: no buffer of the test is left.
    unsafe { rig.context.enable_event_tracking() };
    test(&stream);
}

pub fn an_upload_from_a_pinned_slice_sees_no_later_write(rig: &Rig) {
    in_each_mode(rig, |stream| {
        let allocator = rig.allocator(stream);
        let mut ours = rig.pinned.alloc(4 * LEN as u64).unwrap();
        ours.host_slice_mut::<u32>().unwrap().fill(1);
        rig.stall(stream);
        let uploaded = allocator.clone_htod(ours.host_slice::<u32>().unwrap()).unwrap();
        ours.host_slice_mut::<u32>().unwrap().fill(2);
        assert_all(stream, &uploaded, 1);

        // SAFETY: it is filled before it is read.
        let mut cudarcs = unsafe { rig.context.alloc_pinned_with_flags::<u32>(LEN, 0) }.unwrap();
        cudarcs.as_mut_slice().unwrap().fill(3);
        rig.stall(stream);
        let uploaded = allocator.clone_htod(&cudarcs).unwrap();
        cudarcs.as_mut_slice().unwrap().fill(4);
        assert_all(stream, &uploaded, 3);
    });
}

pub fn a_pinned_buffer_is_ordered_with_the_cpu(rig: &Rig) {
    in_each_mode(rig, |stream| {
        let allocator = rig.allocator(stream);
        let mut staging = allocator.alloc_pinned::<u32>(&rig.pinned, LEN).unwrap();
        assert!(staging.as_slice().unwrap() == [0; LEN]);
        staging.as_mut_slice().unwrap().fill(1);
        rig.stall(stream);
        let ones = allocator.clone_htod(&staging).unwrap();
        staging.as_mut_slice().unwrap().fill(2);

        rig.stall(stream);
        stream.memcpy_dtoh(&ones, &mut staging).unwrap();
        assert!(staging.as_slice().unwrap() == [1; LEN]);

        // The order is a download on the buffer's stream, an upload on another, then the CPU.
        let other = rig.context.new_stream().unwrap();
        let threes = allocator.clone_htod(&[3; LEN]).unwrap();
        rig.stall(stream);
        stream.memcpy_dtoh(&threes, &mut staging).unwrap();
        let copy = rig.allocator(&other).clone_htod(&staging).unwrap();
        staging.as_mut_slice().unwrap().fill(4);
        assert_all(&other, &copy, 3);

        let mut empty = allocator.alloc_pinned::<u64>(&rig.pinned, 0).unwrap();
        assert!(empty.as_mut_slice().unwrap().is_empty());
        assert!(allocator.clone_htod(&empty).unwrap().is_empty());
        assert!(allocator.alloc_pinned::<u8>(&rig.pool, 1).is_err());
    });
}

pub fn a_pinned_buffer_is_not_reused_under_its_copy(rig: &Rig) {
    const WHOLE_POOL: usize = (2 << 20) / 4;
    in_each_mode(rig, |stream| {
        let allocator = rig.allocator(stream);
        let mut staging = allocator.alloc_pinned::<u32>(&rig.pinned, WHOLE_POOL).unwrap();
        staging.as_mut_slice().unwrap().fill(1);
        rig.stall(stream);
        let ones = allocator.clone_htod(&staging).unwrap();
        drop(staging);
        drop(allocator.alloc_pinned::<u32>(&rig.pinned, WHOLE_POOL).unwrap());
        assert_all(stream, &ones, 1);
    });
}
