//! The order of the tests, and which of them run at once.

use std::num::NonZeroUsize;
use std::sync::{Mutex, OnceLock};
use std::thread;

use fixtures::Case;

/// Returns half the cores, since a traced program and its profiler each keep one busy.
pub fn default_jobs() -> NonZeroUsize {
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    NonZeroUsize::new(cores / 2).unwrap_or(NonZeroUsize::MIN)
}

/// Calls `run_case` for each case, and returns the results in the order of `cases`.
///
/// The cases that share the GPU run first, `jobs` at a time, beginning with the slow ones. When
/// they have all ended, the others run one at a time.
pub fn run<T: Send + Sync>(
    cases: &[&Case],
    jobs: NonZeroUsize,
    run_case: impl Fn(&Case) -> T + Sync,
) -> Vec<T> {
    let results: Vec<OnceLock<T>> = cases.iter().map(|_| OnceLock::new()).collect();
    let (mut shared, alone): (Vec<_>, Vec<_>) =
        (cases.iter().zip(&results)).partition(|(case, _)| case.shares_gpu());
    shared.sort_by_key(|(case, _)| !case.is_slow());

    for (queue, workers) in [(shared, jobs.get()), (alone, 1)] {
        let workers = workers.min(queue.len());
        let queue = Mutex::new(queue.into_iter());
        let next = || queue.lock().expect("taking a case does not panic").next();
        thread::scope(|scope| {
            for _ in 0..workers {
                scope.spawn(|| {
                    while let Some((case, result)) = next() {
                        result.get_or_init(|| run_case(case));
                    }
                });
            }
        });
    }
    let results = results.into_iter().map(OnceLock::into_inner);
    results
        .map(|result| result.expect("every case has run"))
        .collect()
}
