//! The GPU's time as a measurement for criterion.

use std::time::Duration;

use criterion::measurement::{Measurement, ValueFormatter, WallTime};

use super::stopwatch::{self, Stopwatch};
use crate::{Context, Result};

/// Makes criterion report the time of the kernels that a benchmark launches in one context.
///
/// ```no_run
/// use criterion::Criterion;
/// use cupti_safe::timing::GpuTime;
///
/// # fn bench(context: &cupti_safe::Context, launch: impl Fn()) {
/// let mut criterion = Criterion::default().with_measurement(GpuTime::new(context));
/// criterion.bench_function("my kernel", |bencher| bencher.iter(|| launch()));
/// # }
/// ```
///
/// # Panics
///
/// A measurement has no way to return an error. So the benchmark panics with the error, as when
/// there is no kernel or one has no time.
#[derive(Debug)]
pub struct GpuTime(Context);

impl GpuTime {
    /// Measures the kernels of `context`.
    pub fn new(context: impl Into<Context>) -> Self {
        Self(context.into())
    }
}

impl Measurement for GpuTime {
    type Intermediate = Stopwatch;
    type Value = Duration;

    fn start(&self) -> Stopwatch {
        or_panic(Stopwatch::start(&self.0))
    }

    fn end(&self, mut stopwatch: Stopwatch) -> Duration {
        let kernels = or_panic(stopwatch.lap());
        or_panic(stopwatch.finish());
        or_panic(stopwatch::total(&kernels))
    }

    fn add(&self, one: &Duration, other: &Duration) -> Duration {
        *one + *other
    }

    fn zero(&self) -> Duration {
        Duration::ZERO
    }

    fn to_f64(&self, time: &Duration) -> f64 {
        WallTime.to_f64(time)
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        WallTime.formatter()
    }
}

fn or_panic<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| panic!("cannot measure the GPU's time: {error}"))
}
