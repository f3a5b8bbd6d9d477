//! What single calls cost on a warm pool that already holds blocks and holes.

use std::hint::black_box;
use std::io::Read;
use std::time::{Duration, Instant};

use accel_device::{Allocation, ByteSize, DryRun, Pool, Stream, Trace};
use criterion::{BenchmarkId, Criterion, Throughput};
use flate2::read::GzDecoder;

const SIZES: [u64; 5] = [256, 4 << 10, 64 << 10, 1 << 20, 256 << 20];

fn empty_pool() -> Pool {
    Pool::builder().limit(80 << 30).build(DryRun::new()).unwrap()
}

/// A pool with a thousand live blocks and as many holes, on the stream that `stream_of` returns.
fn used_pool(stream_of: impl Fn(&Pool) -> Stream) -> (Pool, Stream, Vec<Allocation>) {
    let pool = empty_pool();
    let stream = stream_of(&pool);
    let mut rng = fastrand::Rng::with_seed(0);
    let mut size = || {
        let magnitude = rng.u32(8..24);
        rng.u64(1 << magnitude..2 << magnitude)
    };
    let blocks: Vec<_> = (0..2000).map(|_| pool.alloc_on(&stream, size()).unwrap()).collect();
    (pool, stream, blocks.into_iter().step_by(2).collect())
}

fn by_size(name: &str, bytes: u64) -> BenchmarkId {
    BenchmarkId::new(name, ByteSize(bytes))
}

/// Each iteration is an allocation and its free.
fn hits(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("hit");
    let (pool, _, _blocks) = used_pool(Pool::default_stream);
    for bytes in SIZES {
        group.bench_function(by_size("alloc", bytes), |bencher| {
            bencher.iter(|| pool.alloc(black_box(bytes)).unwrap());
        });
    }
    for align in [4 << 10, 2 << 20] {
        group.bench_function(by_size("aligned", align), |bencher| {
            bencher.iter(|| pool.request(black_box(10_000)).align(align).alloc().unwrap());
        });
    }

    let (pool, stream, _blocks) = used_pool(|pool| pool.create_stream().unwrap());
    for bytes in [4 << 10, 1 << 20] {
        group.bench_function(by_size("alloc_on", bytes), |bencher| {
            bencher.iter(|| pool.alloc_on(&stream, black_box(bytes)).unwrap());
        });
    }
}

/// An allocation and its `free_raw`, while other raw blocks are live.
fn raw(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("raw");
    for others in [1_000, 100_000] {
        let pool = empty_pool();
        let alloc = || pool.alloc(black_box(4096)).unwrap().into_raw();
        let addresses: Vec<u64> = (0..others).map(|_| alloc()).collect();
        group.bench_function(BenchmarkId::new("into_raw and free_raw", others), |bencher| {
            bencher.iter(|| pool.free_raw(alloc()).unwrap());
        });
        addresses.into_iter().for_each(|address| pool.free_raw(address).unwrap());
    }
}

fn streams(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("stream");
    let (pool, _, _blocks) = used_pool(Pool::default_stream);
    group.bench_function("create and drop", |bencher| {
        bencher.iter(|| pool.create_stream().unwrap());
    });
    group.bench_function("create, allocate and drop", |bencher| {
        bencher.iter(|| pool.alloc_on(&pool.create_stream().unwrap(), 4096).unwrap());
    });
}

fn trim(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("trim");
    let (pool, _, _blocks) = used_pool(Pool::default_stream);
    group.bench_function("nothing to give back", |bencher| bencher.iter(|| pool.trim().unwrap()));

    let spare = 8 << 30;
    let grow_and_time_trim = || {
        drop(pool.alloc(spare).unwrap());
        let start = Instant::now();
        assert_ne!(pool.trim().unwrap(), 0);
        start.elapsed()
    };
    group.bench_function(by_size("giving back", spare), |bencher| {
        bencher.iter_custom(|iterations| (0..iterations).map(|_| grow_and_time_trim()).sum());
    });
}

fn stats(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("stats");
    for count in [1, 16] {
        let (pool, _, _blocks) = used_pool(Pool::default_stream);
        let streams: Vec<_> = (1..count).map(|_| pool.create_stream().unwrap()).collect();
        let _more: Vec<_> = streams.iter().map(|it| pool.alloc_on(it, 4096).unwrap()).collect();
        group.bench_function(BenchmarkId::new("streams", count), |bencher| {
            bencher.iter(|| pool.stats());
        });
    }
}

fn trace(criterion: &mut Criterion) {
    let mut text = Vec::new();
    let packed = include_bytes!("traces/gpt2-train.trace.gz");
    GzDecoder::new(&packed[..]).read_to_end(&mut text).unwrap();
    let read = || Trace::read(black_box(&text[..])).unwrap();

    let mut group = criterion.benchmark_group("trace");
    group.throughput(Throughput::Elements(read().events().len() as u64)).sample_size(20);
    group.bench_function("read gpt2-train", |bencher| bencher.iter(read));
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    for group in [hits, raw, streams, trim, stats, trace] {
        group(&mut criterion);
    }
    criterion.final_summary();
}
