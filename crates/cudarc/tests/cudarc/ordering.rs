//! Buffers on other streams than their own. The simulator reports each race; a GPU shows bad data.

use std::sync::{Arc, Barrier};
use std::thread;

use accel_device_cudarc::{Allocator, Buffer};
use cudarc::driver::{CudaContext, CudaStream, DevicePtr};

use crate::rig::{LEN, Rig, assert_all};

/// Reads one buffer into another on a stream.
type Read = fn(&Rig, &Arc<CudaStream>, &Buffer<u32>, &mut Buffer<u32>);

const READS: [Read; 3] = [
    |_, stream, from, to| stream.memcpy_dtod(from, to).unwrap(),
    |_, stream, from, to| stream.memcpy_dtod(&from.as_view().unwrap(), to).unwrap(),
    |rig, stream, from, to| rig.add(stream, from, to, 0),
];

/// Frees `buffer`, and at once overwrites its memory on its own stream.
fn reuse(allocator: &Allocator, home: &CudaStream, buffer: Buffer<u32>, address: u64) {
    drop(buffer);
    assert_eq!(allocator.alloc_zeros::<u32>(LEN).unwrap().device_ptr(home).0, address);
}

fn sevens(allocator: &Allocator, home: &CudaStream) -> (Buffer<u32>, u64) {
    let buffer = allocator.clone_htod(&[7; LEN]).unwrap();
    let address = buffer.device_ptr(home).0;
    (buffer, address)
}

fn hand_round(rig: &Rig, read: Read) {
    let streams: [_; 3] = rig.streams();
    let allocator = rig.allocator(&streams[0]);
    let [mut one, mut other] = [1, 2].map(|value| allocator.clone_htod(&[value; LEN]).unwrap());
    for (turn, stream) in (0..).zip([1, 0, 2, 1, 1, 0, 0, 2]) {
        let (writer, reader) = (&streams[stream], &streams[(stream + 1) % 3]);
        rig.stall(writer);
        writer.memcpy_htod(&[turn; LEN], &mut one).unwrap();
        read(rig, reader, &one, &mut other);
        writer.memset_zeros(&mut one).unwrap();
        assert_all(&streams[0], &other, turn);
    }
}

pub fn copies_on_other_streams_are_ordered(rig: &Rig) {
    READS[..2].iter().for_each(|&read| hand_round(rig, read));
}

pub fn kernels_on_other_streams_are_ordered(rig: &Rig) {
    hand_round(rig, READS[2]);
}

pub fn memory_is_not_reused_under_any_reader(rig: &Rig) {
    let [home, slow, quick] = rig.streams();
    let allocator = rig.allocator(&home);
    for read in READS {
        let mut copies = [&slow, &quick].map(|on| rig.allocator(on).alloc_zeros(LEN).unwrap());
        let (buffer, address) = sevens(&allocator, &home);
        rig.stall(&slow);
        read(rig, &slow, &buffer, &mut copies[0]);
        read(rig, &quick, &buffer, &mut copies[1]);
        reuse(&allocator, &home, buffer, address);
        copies.iter().for_each(|copy| assert_all(&home, copy, 7));
    }
}

pub fn readers_on_many_threads_are_all_waited_for(rig: &Rig) {
    let ([home], streams, gate) = (rig.streams(), rig.streams::<4>(), Barrier::new(4));
    let (allocator, readers) =
        (rig.allocator(&home), streams.each_ref().map(|on| rig.allocator(on)));
    for read in READS.into_iter().cycle().take(12) {
        let mut copies = readers.each_ref().map(|reader| reader.alloc_zeros(LEN).unwrap());
        let (buffer, address) = sevens(&allocator, &home);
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
    let home = rig.context.default_stream();
    let allocator = rig.allocator(&home);
    for read in READS {
        let mut copy = allocator.alloc_zeros(LEN).unwrap();
        let (buffer, address) = sevens(&allocator, &home);
        let [only] = rig.streams();
        rig.stall(&only);
        read(rig, &only, &buffer, &mut copy);
        drop(only);
        reuse(&allocator, &home, buffer, address);
        assert_all(&home, &copy, 7);
    }
}

pub fn a_stream_that_cudarc_does_not_track_is_waited_for(rig: &Rig) {
    // A second handle to the context counts its streams apart from the first.
    let unseen = CudaContext::new(0).unwrap().new_stream().unwrap();
    let home = rig.context.default_stream();
    let allocator = rig.allocator(&home);
    let mut copy = allocator.alloc_zeros(LEN).unwrap();
    rig.stall(&home);
    let (buffer, address) = sevens(&allocator, &home);
    unseen.memcpy_dtod(&buffer, &mut copy).unwrap();
    reuse(&allocator, &home, buffer, address);
    assert_all(&home, &copy, 7);
}

pub fn a_per_thread_buffer_may_change_threads(rig: &Rig) {
    let stream = rig.context.per_thread_stream();
    let allocator = rig.allocator(&stream);
    for read in READS {
        let mut copy = allocator.alloc_zeros(LEN).unwrap();
        rig.stall(&stream);
        let (buffer, address) = sevens(&allocator, &stream);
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
