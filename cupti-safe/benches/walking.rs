//! Adds up kernels' times through `cupti-safe`, and in a bare loop over the same buffers. The real
//! CUPTI steps through the records, and needs no GPU for that.
//!
//! ```text
//! cargo bench --package cupti-safe --bench walking
//! ```

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, ptr};

use anyhow::{Result, ensure};
use criterion::{Criterion, Throughput};
use cupti_safe::activity::{Kind, Record, Trace, TraceLog};
use cupti_sys::*;
use fixtures::{CountingAllocator, Fake, Release};
use libloading::Library;

const BUFFERS: usize = 4;
const IS_CHILD: &str = "WALKING_HAS_ITS_CUPTI";

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// A way to add up the kernels' nanoseconds. The function returns how long that took, too.
type Walk = fn(Filled) -> Result<(u64, Duration)>;

const WALKS: [(&str, Walk); 3] = [
    ("bare_loop", bare_loop),
    ("taking_and_reading", taking_and_reading),
    ("reading", reading),
];

fn main() -> Result<()> {
    if env::var_os(IS_CHILD).is_none() {
        let mut again = Command::new(env::current_exe()?);
        again.args(env::args_os().skip(1)).env(IS_CHILD, "1");
        Fake::select_over_real(Release::DEFAULT, include_str!("walking.cpp"), &mut again)?;
        ensure!(again.status()?.success(), "the benchmark failed");
        return Ok(());
    }

    let records = count_allocations()?;
    compare_in_turns()?;
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("walking");
    group.throughput(Throughput::Elements(records as u64));
    for (name, walk) in WALKS {
        let once = |_| {
            let filled = Filled::new().expect("the fake can be traced");
            let launches = filled.launches as u64;
            let (nanoseconds, took) = walk(filled).expect("the fake can be traced");
            assert_eq!(nanoseconds, launches);
            took
        };
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|n| (0..n).map(once).sum())
        });
    }
    Ok(())
}

fn bare_loop(filled: Filled) -> Result<(u64, Duration)> {
    let cupti = Cupti::load()?;
    let (start, mut nanoseconds) = (Instant::now(), 0);
    for Records { bytes, used } in filled.buffers {
        let mut record = ptr::null_mut();
        // SAFETY: the buffer holds `used` bytes of CUPTI 13.0's records, and is still in flight.
        unsafe {
            while cupti.cuptiActivityGetNextRecord(bytes, used, &mut record)? == CUPTI_SUCCESS {
                if (*record).kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL {
                    let kernel = record.cast::<CUpti_ActivityKernel10>();
                    nanoseconds += (*kernel).end - (*kernel).start;
                }
            }
        }
    }
    let took = start.elapsed();
    filled.finish()?;
    Ok((nanoseconds, took))
}

/// Does all that `cupti-safe` does: finds the records, copies their strings and counts the loss
/// too.
fn taking_and_reading(filled: Filled) -> Result<(u64, Duration)> {
    let start = Instant::now();
    let log = filled.finish()?;
    Ok((kernel_nanoseconds(&log), start.elapsed()))
}

fn reading(filled: Filled) -> Result<(u64, Duration)> {
    let log = filled.finish()?;
    let start = Instant::now();
    Ok((kernel_nanoseconds(&log), start.elapsed()))
}

fn kernel_nanoseconds(log: &TraceLog) -> u64 {
    let duration = |record| match record {
        Record::Kernel(kernel) => Some(kernel.duration()?.as_nanos() as u64),
        _ => None,
    };
    log.records().filter_map(duration).sum()
}

/// Times the ways in turns. Criterion times one way after the other, and a shared machine's speed
/// changes in between.
fn compare_in_turns() -> Result<()> {
    let turns = if cfg!(debug_assertions) { 4 } else { 4000 };
    let time = |walk: Walk| anyhow::Ok(walk(Filled::new()?)?.1.as_secs_f64());
    for (name, walk) in &WALKS[1..] {
        let ratios = (0..turns).map(|_| Ok(time(*walk)? / time(bare_loop)?));
        let mut ratios: Vec<f64> = ratios.collect::<Result<_>>()?;
        ratios.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| ratios[turns * quarter / 4]);
        println!("{name}: {median:.2} times the bare loop; quartiles {low:.2} and {high:.2}");
    }
    Ok(())
}

/// Prints the allocations, and returns how many records the buffers hold.
fn count_allocations() -> Result<usize> {
    let filled = Filled::new()?;
    let (log, taking) = ALLOCATOR.count(|| filled.finish());
    let log = log?;
    let (_, reading) = ALLOCATOR.count(|| std::hint::black_box(kernel_nanoseconds(&log)));
    let records = log.len();
    println!(
        "{records} records in {BUFFERS} buffers: {taking} allocations to take them, {reading} to read"
    );
    ensure!(
        reading == 0 && (1..records / 4).contains(&taking),
        "that is not as expected"
    );
    Ok(records)
}

/// A trace whose buffers are full, and still CUPTI's.
struct Filled {
    trace: Trace,
    buffers: [Records; BUFFERS],
    launches: usize,
    return_buffers: extern "C" fn(),
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Records {
    bytes: *mut u8,
    used: usize,
}

impl Filled {
    fn new() -> Result<Self> {
        let trace = Trace::builder().kinds([Kind::Kernel]).start()?;
        let (bytes, used) = (ptr::null_mut(), 0);
        let mut buffers = [Records { bytes, used }; BUFFERS];
        // SAFETY: the library is loaded already, and stays so. The types are `walking.cpp`'s, and
        // the array has that many places.
        unsafe {
            let fake = Library::new(Cupti::load()?.path())?;
            let fill =
                fake.get::<unsafe extern "C" fn(*mut Records, usize) -> usize>("fillBuffers")?;
            Ok(Self {
                launches: fill(buffers.as_mut_ptr(), BUFFERS),
                return_buffers: *fake.get("returnBuffers")?,
                trace,
                buffers,
            })
        }
    }

    fn finish(self) -> Result<TraceLog> {
        (self.return_buffers)();
        Ok(self.trace.finish()?)
    }
}
