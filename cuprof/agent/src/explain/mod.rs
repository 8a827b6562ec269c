//! Finds out why the heaviest kernels are slow, for `--explain`.
//!
//! Each chosen kernel has its counters read at one launch, and its PCs sampled at the next. A graph's
//! kernels cannot be replayed one by one, so they are only sampled.

mod chooser;
mod results;
mod run_times;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use cuprof_format::{Contents, Counts, Event, EventKind, Metadata, SourceFiles};
use cupti_safe::cubin::ModuleCapture;
use cupti_safe::diagnosis::Diagnosis;
use cupti_safe::metrics::Readings;
use cupti_safe::pc_sampling::Samples;
use cupti_safe::range_profiler::{Candidate, Launch, Method};
use cupti_safe::{Error, activity, injection, stacks};

use crate::clock::Clock;
use crate::connection::Connection;
use crate::kernel_filter::KernelFilter;
use crate::lock::lock;
use crate::process::own_identity;
use crate::protocol::{Config, Measuring};
use chooser::{Chooser, Policy, Shape};

/// The program's launches wait for the GPU for at most this long, all together.
const WAIT_BUDGET: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Explainer {
    clock: Clock,
    connection: Arc<Connection>,
    stores_source: bool,
    modules: ModuleCapture,
    /// This lock is taken after the translator's, and is never held during a flush.
    chooser: Mutex<Chooser>,
    time_left_to_wait: Mutex<Duration>,
}

impl Explainer {
    /// Returns `None` if the process is to be left alone. One of several ranks may have a collective
    /// that is not known by its name, and replaying that would hang the job.
    pub fn start(
        config: &Config,
        options: &Measuring,
        connection: Arc<Connection>,
    ) -> Result<Option<Self>> {
        let policy = match (&options.kernel, stacks::python_version()) {
            (Some(_), _) => Policy::Named,
            _ if own_identity().world_size > Some(1) => return Ok(None),
            (None, Ok(None)) => Policy::FirstAndHeaviest,
            (None, _) => Policy::Heaviest,
        };
        Ok(Some(Self {
            clock: config.clock,
            connection,
            stores_source: config.stores_source,
            modules: ModuleCapture::start_with_line_info()?,
            chooser: Mutex::new(Chooser::new(policy, KernelFilter::new(options)?)),
            time_left_to_wait: Mutex::new(WAIT_BUDGET),
        }))
    }

    /// Takes a kernel's record. `duration` is `None` if the record has no true one.
    pub fn on_record(&self, kernel: activity::Kernel, duration: Option<u64>) {
        // A signal may have stopped a thread that holds the chooser's lock.
        if injection::is_exiting() {
            return;
        }
        let sizes = [kernel.grid(), kernel.block()].map(Into::into);
        let dynamic_bytes = kernel.dynamic_shared_bytes().into();
        let shape = Shape::new(kernel.name().mangled(), sizes, dynamic_bytes);
        let (id, is_in_graph) = (kernel.correlation_id().get(), kernel.graph_id().is_some());
        lock(&self.chooser).add_run(shape, id, duration, is_in_graph);
    }

    /// Call this method after each batch of records.
    pub fn on_batch_end(&self) {
        if !injection::is_exiting() {
            lock(&self.chooser).rank();
        }
    }

    /// Says how to measure a launch, if at all. `flush` waits a little for the trace's records, hands
    /// over the finished ones, and returns whether more are to come.
    pub fn choose(&self, candidate: &Candidate, flush: impl Fn() -> bool) -> Option<Method> {
        let (id, shape) = (candidate.correlation_id().get(), shape_of(candidate));
        let awaited = lock(&self.chooser).count_launch(shape, id);
        if let Some(awaited) = awaited {
            // A short program makes all its launches before the trace's first records come.
            self.wait_for_gpu(&flush, || lock(&self.chooser).has_record_of(awaited));
        }
        let method = lock(&self.chooser).choose(shape, Instant::now())?;
        // Measuring waits for the GPU, where a collective may be waiting for this very launch.
        if lock(&self.chooser).has_seen_collective() && !self.wait_for_gpu(&flush, || false) {
            return None;
        }
        if method != Method::Counters {
            // This marks the launch as disturbed, and ties its kernels to their samples.
            let no_counts = EventKind::Measurement(Counts {
                device: 0,
                values: [].into(),
            });
            let event = Event::instant(self.clock.now(), id, no_counts);
            self.connection.send(Contents::Events(vec![event]));
        }
        Some(method)
    }

    /// Waits until `is_enough`, or until the GPU has finished its work. Returns `false` if neither
    /// happens in time. Synchronizing would be simpler, but has no timeout.
    fn wait_for_gpu(&self, flush: impl Fn() -> bool, is_enough: impl Fn() -> bool) -> bool {
        let (start, budget) = (Instant::now(), *lock(&self.time_left_to_wait));
        let mut has_succeeded = false;
        while !has_succeeded && start.elapsed() < budget {
            has_succeeded = is_enough() || !flush();
        }
        *lock(&self.time_left_to_wait) = budget.saturating_sub(start.elapsed());
        has_succeeded
    }

    /// `readings` is `None` if the launch failed, or its measurement did.
    pub fn on_readings(&self, launch: &Launch, readings: Option<&Readings>) {
        let diagnosis = match readings.map(Diagnosis::of).transpose() {
            Ok(diagnosis) => diagnosis.as_ref().map(results::diagnosis),
            Err(error) => {
                (self.connection).send_problem(format!("a kernel has no diagnosis: {error}"));
                None
            }
        };
        let sizes = [launch.grid(), launch.block()].map(Into::into);
        let symbol = launch.name().mangled();
        let shape = Shape::new(symbol, sizes, launch.dynamic_shared_bytes());
        let duration = diagnosis.as_ref().map(|diagnosis| diagnosis.duration_ns);
        lock(&self.chooser).on_counted(shape, duration, Instant::now());
        if let Some(diagnosis) = diagnosis {
            self.connection.send_metadata(Metadata::Diagnosis {
                launch: launch.correlation_id().get(),
                diagnosis: Box::new(diagnosis),
            });
        }
    }

    pub fn on_samples(&self, candidate: &Candidate, samples: cupti_safe::Result<Samples>) {
        let functions = match samples {
            Ok(samples) => samples.by_line(&self.modules.cubins()),
            Err(Error::NoPcSamples { .. } | Error::PcSamplesOverflowed) => Vec::new(),
            Err(error) => {
                let problem = format!("no kernel's lines are sampled from here on: {error}");
                self.connection.send_problem(problem);
                return lock(&self.chooser).stop_sampling();
            }
        };
        let mut files = SourceFiles::default();
        let mut send = |symbol: &str, functions| {
            self.connection.send_metadata(Metadata::PcSamples {
                launch: candidate.correlation_id().get(),
                symbol: results::stored_symbol(symbol),
                samples: results::pc_samples(functions, &mut files, self.stores_source),
            });
        };
        if let Some(shape) = shape_of(candidate) {
            lock(&self.chooser).on_sampled(shape, Instant::now());
            // The functions that a kernel calls count for that kernel.
            if !functions.is_empty() {
                send(&shape.symbol.to_string_lossy(), &functions);
            }
        } else {
            let symbols = functions.iter().map(|function| &*function.function);
            let wanted = lock(&self.chooser).on_graph_sampled(symbols, Instant::now());
            for index in wanted {
                send(&functions[index].function, &functions[index..=index]);
            }
        }
    }
}

/// Returns `None` for a graph.
fn shape_of<'a>(candidate: &Candidate<'a>) -> Option<Shape<'a>> {
    let kernel = candidate.kernel()?;
    let sizes = [kernel.grid(), kernel.block()].map(Into::into);
    let dynamic_bytes = kernel.dynamic_shared_bytes();
    Some(Shape::new(kernel.name().mangled(), sizes, dynamic_bytes))
}
