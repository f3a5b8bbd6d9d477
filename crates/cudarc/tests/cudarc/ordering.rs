//! Buffers on other streams than their own. The simulator reports each race; a GPU shows bad data.

use std::sync::{Arc, Barrier};
use std::thread;

use accel_device_cudarc::{Allocator, Buffer};
use cudarc::driver::{CudaContext, CudaStream, DevicePtr, PinnedHostSlice};

use crate::rig::{LEN, Rig, assert_all};

/// Reads one buffer into another on a stream.
type Read = fn(&Rig, &Arc<CudaStream>, &Buffer<u32>, &mut Buffer<u32>);

const READS: [Read; 4] = [
    |_, stream, from, to| stream.memcpy_dtod(from, to).unwrap(),
    |_, stream, from, to| stream.memcpy_dtod(&from.as_view(stream).unwrap(), to).unwrap(),
    |_, stream, from, to| stream.memcpy_dtod(from, &mut to.as_view_mut(stream).unwrap()).unwrap(),
    |rig, stream, from, to| rig.add(stream, from, to, 0),
];

/// Pinned sources for copies. A copy from pageable memory may wait for its stream, which would let
/// a stall run out and hide a missing fence.
///
/// Allocating or freeing pinned memory may wait too, so a test makes this first and drops it last.
struct Pinned(PinnedHostSlice<u32>);

impl Pinned {
    fn new(rig: &Rig) -> Self {
        // SAFETY: every word is written below.
        let mut rows = unsafe { rig.context.alloc_pinned(10 * LEN) }.unwrap();
        for (row, value) in rows.as_mut_slice().unwrap().chunks_mut(LEN).zip(0..) {
            row.fill(value);
        }
        Self(rows)
    }

    /// A plain slice, since cudarc's event on a pinned one would order the streams that read it.
    fn all(&self, digit: u32) -> &[u32] {
        &self.0.as_slice().unwrap()[digit as usize * LEN..][..LEN]
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // A failure shows again when the rig synchronises.
        _ = self.0.context().synchronize();
    }
}

/// Frees `buffer`, and at once overwrites its memory on its own stream.
fn reuse(allocator: &Allocator, home: &CudaStream, buffer: Buffer<u32>, address: u64) {
    drop(buffer);
    assert_eq!(allocator.alloc_zeros::<u32>(LEN).unwrap().device_ptr(home).0, address);
}

fn buffer_of_sevens(
    pinned: &Pinned,
    allocator: &Allocator,
    home: &CudaStream,
) -> (Buffer<u32>, u64) {
    let buffer = allocator.clone_htod(pinned.all(7)).unwrap();
    let address = buffer.device_ptr(home).0;
    (buffer, address)
}

fn pass_between_streams(rig: &Rig, read: Read) {
    let pinned = Pinned::new(rig);
    let streams: [_; 3] = rig.streams();
    let allocator = rig.allocator(&streams[0]);
    let [mut one, mut other] = [1, 2].map(|value| allocator.clone_htod(pinned.all(value)).unwrap());
    for (turn, stream) in (0..).zip([1, 0, 2, 1, 1, 0, 0, 2]) {
        let (writer, reader) = (&streams[stream], &streams[(stream + 1) % 3]);
        rig.stall(writer);
        writer.memcpy_htod(pinned.all(turn), &mut one).unwrap();
        read(rig, reader, &one, &mut other);
        writer.memset_zeros(&mut one).unwrap();
        assert_all(&streams[0], &other, turn);
    }
}

pub fn copies_on_other_streams_are_ordered(rig: &Rig) {
    READS[..3].iter().for_each(|&read| pass_between_streams(rig, read));
}

pub fn kernels_on_other_streams_are_ordered(rig: &Rig) {
    pass_between_streams(rig, READS[3]);
}

pub fn memory_is_not_reused_under_any_reader(rig: &Rig) {
    let pinned = Pinned::new(rig);
    let [home, slow, quick] = rig.streams();
    let allocator = rig.allocator(&home);
    for read in READS {
        let mut copies = [&slow, &quick].map(|on| rig.allocator(on).alloc_zeros(LEN).unwrap());
        let (buffer, address) = buffer_of_sevens(&pinned, &allocator, &home);
        rig.stall(&slow);
        read(rig, &slow, &buffer, &mut copies[0]);
        read(rig, &quick, &buffer, &mut copies[1]);
        reuse(&allocator, &home, buffer, address);
        copies.iter().for_each(|copy| assert_all(&home, copy, 7));
    }
}

pub fn readers_on_many_threads_are_all_waited_for(rig: &Rig) {
    let pinned = Pinned::new(rig);
    let ([home], streams, gate) = (rig.streams(), rig.streams::<4>(), Barrier::new(4));
    let (allocator, readers) =
        (rig.allocator(&home), streams.each_ref().map(|on| rig.allocator(on)));
    for read in READS.into_iter().cycle().take(12) {
        let mut copies = readers.each_ref().map(|reader| reader.alloc_zeros(LEN).unwrap());
        let (buffer, address) = buffer_of_sevens(&pinned, &allocator, &home);
        thread::scope(|scope| {
            for (stream, copy) in streams.iter().zip(&mut copies) {
                scope.spawn(|| {
                    rig.stall(stream);
                    gate.wait();
                    read(rig, stream, &buffer, copy);
                });
            }
        });
        reuse(&allocator, &home, buffer, address);
        copies.iter().for_each(|copy| assert_all(&home, copy, 7));
    }
}

pub fn a_dropped_stream_is_still_waited_for(rig: &Rig) {
    let pinned = Pinned::new(rig);
    let home = rig.context.default_stream();
    let allocator = rig.allocator(&home);
    for read in READS {
        let mut copy = allocator.alloc_zeros(LEN).unwrap();
        let (buffer, address) = buffer_of_sevens(&pinned, &allocator, &home);
        let [only] = rig.streams();
        rig.stall(&only);
        read(rig, &only, &buffer, &mut copy);
        drop(only);
        let mut second = allocator.alloc_zeros(LEN).unwrap();
        read(rig, &home, &copy, &mut second);
        assert_all(&home, &second, 7);
        reuse(&allocator, &home, buffer, address);
    }
}

pub fn views_for_two_streams_may_be_held_at_once(rig: &Rig) {
    let pinned = Pinned::new(rig);
    let [home, slow, quick] = rig.streams();
    let allocator = rig.allocator(&home);
    let mut copies = [&slow, &quick].map(|on| rig.allocator(on).alloc_zeros(LEN).unwrap());
    let (buffer, address) = buffer_of_sevens(&pinned, &allocator, &home);
    let views = [&slow, &quick].map(|stream| buffer.as_view(stream).unwrap());
    rig.stall(&slow);
    slow.memcpy_dtod(&views[0], &mut copies[0]).unwrap();
    quick.memcpy_dtod(&views[1], &mut copies[1]).unwrap();
    reuse(&allocator, &home, buffer, address);
    copies.iter().for_each(|copy| assert_all(&home, copy, 7));
}

pub fn a_stream_that_cudarc_does_not_track_is_waited_for(rig: &Rig) {
    let pinned = Pinned::new(rig);
    // A second handle to the context counts its streams apart from the first.
    let unseen = CudaContext::new(0).unwrap().new_stream().unwrap();
    let home = rig.context.default_stream();
    let allocator = rig.allocator(&home);
    let writer = |is_new| if is_new { rig.context.new_stream().unwrap() } else { home.clone() };
    for (read, has_streams) in READS[..3].iter().flat_map(|read| [(read, false), (read, true)]) {
        let writer = writer(has_streams);
        let (mut buffer, address) = buffer_of_sevens(&pinned, &allocator, &home);
        let mut copy = allocator.alloc_zeros(LEN).unwrap();
        rig.stall(&writer);
        writer.memset_zeros(&mut copy).unwrap();
        writer.memcpy_htod(pinned.all(8), &mut buffer).unwrap();
        read(rig, &unseen, &buffer, &mut copy);
        rig.stall(&unseen);
        read(rig, &unseen, &buffer, &mut copy);
        reuse(&allocator, &home, buffer, address);
        assert_all(&home, &copy, 8);

        rig.stall(&unseen);
        read(rig, &unseen, &allocator.clone_htod(pinned.all(9)).unwrap(), &mut copy);
        unseen.memset_zeros(&mut copy.as_view_mut(&unseen).unwrap()).unwrap();
        assert_all(&home, &copy, 0);
    }

    // The test has no second buffer, whose waits would hide a missing one.
    for has_streams in [false, true] {
        let (writer, (mut buffer, address)) =
            (writer(has_streams), buffer_of_sevens(&pinned, &allocator, &home));
        let mut theirs = unseen.alloc_zeros(LEN).unwrap();
        rig.stall(&writer);
        writer.memset_zeros(&mut buffer).unwrap();
        unseen.memcpy_htod(pinned.all(8), &mut buffer).unwrap();
        rig.stall(&unseen);
        unseen.memcpy_dtod(&buffer.as_view(&unseen).unwrap(), &mut theirs).unwrap();
        reuse(&allocator, &home, buffer, address);
        assert_eq!(unseen.clone_dtoh(&theirs).unwrap(), [8; LEN]);
    }
}

pub fn the_default_stream_of_a_second_handle_is_ordered(rig: &Rig) {
    let pinned = Pinned::new(rig);
    let ([reader], home) = (rig.streams(), rig.context.default_stream());
    let twin = CudaContext::new(0).unwrap().default_stream();
    for (is_read_before, by_view) in [(false, false), (false, true), (true, false), (true, true)] {
        let (mut buffer, _) = buffer_of_sevens(&pinned, &rig.allocator(&home), &home);
        let mut copy = reader.alloc_zeros::<u32>(LEN).unwrap();
        if is_read_before {
            reader.memcpy_dtod(&buffer, &mut copy).unwrap();
        }
        rig.stall(&home);
        if by_view {
            twin.memset_zeros(&mut buffer.as_view_mut(&twin).unwrap()).unwrap();
        } else {
            twin.memset_zeros(&mut buffer).unwrap();
        }
        reader.memcpy_dtod(&buffer, &mut copy).unwrap();
        assert_eq!(reader.clone_dtoh(&copy).unwrap(), [0; LEN]);
    }
}

pub fn a_per_thread_buffer_may_change_threads(rig: &Rig) {
    let pinned = Pinned::new(rig);
    let stream = rig.context.per_thread_stream();
    let allocator = rig.allocator(&stream);
    for read in READS {
        let mut copy = allocator.alloc_zeros(LEN).unwrap();
        rig.stall(&stream);
        let (buffer, address) = buffer_of_sevens(&pinned, &allocator, &stream);
        thread::scope(|scope| {
            scope.spawn(|| {
                let refusal = allocator.alloc_zeros::<u8>(1).unwrap_err().to_string();
                assert_eq!(refusal, "a per-thread stream serves only the thread that made it");
                read(rig, &stream, &buffer, &mut copy);
                rig.stall(&stream);
                read(rig, &stream, &buffer, &mut copy);
            });
        });
        reuse(&allocator, &stream, buffer, address);
        assert_all(&stream, &copy, 7);
    }
}

pub fn a_per_thread_buffer_may_be_written_and_dropped_elsewhere(rig: &Rig) {
    let pinned = Pinned::new(rig);
    let home = rig.context.per_thread_stream();
    let allocator = rig.allocator(&home);
    rig.stall(&home);
    let (mut buffer, _) = buffer_of_sevens(&pinned, &allocator, &home);
    thread::scope(|scope| _ = scope.spawn(|| home.memset_zeros(&mut buffer).unwrap()));
    assert_all(&home, &buffer, 0);
    drop(buffer);

    let ([other], (mut buffer, address)) =
        (rig.streams(), buffer_of_sevens(&pinned, &allocator, &home));
    rig.stall(&other);
    other.memcpy_htod(pinned.all(8), &mut buffer).unwrap();
    thread::spawn(|| drop(buffer)).join().unwrap();
    assert_eq!(allocator.alloc_zeros::<u32>(LEN).unwrap().device_ptr(&home).0, address);
}
