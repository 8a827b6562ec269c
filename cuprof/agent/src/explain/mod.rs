//! Finds out why the heaviest kernels are slow, for `--explain`.
//!
//! Each chosen kernel has its counters read at one launch, and its PCs sampled at the next. A graph's
//! kernels cannot be replayed one by one, so they are only sampled.

mod chooser;
mod results;
mod run_times;
#[cfg(test)]
mod tests;
mod waits;

use std::sync::{Arc, Mutex, Once};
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
use chooser::{Chooser, Policy, Shape, TIME_BUDGET};
use waits::Waits;

/// The waits for records share this time, and it is the first timeout of a wait for an idle GPU.
const WAIT_LIMIT: Duration = Duration::from_secs(5);
const BUSY_GPU: &str = "--explain passed over launches before which the GPU stayed busy, since a collective may have been waiting for them";

#[derive(Debug)]
pub struct Explainer {
    clock: Clock,
    connection: Arc<Connection>,
    stores_source: bool,
    modules: ModuleCapture,
    /// This lock is taken after the translator's, and is never held during a flush.
    chooser: Mutex<Chooser>,
    waits: Waits,
    /// Each of these two problems is sent only once.
    out_of_time: Once,
    busy_gpu: Once,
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
            waits: Waits::new(WAIT_LIMIT),
            out_of_time: Once::new(),
            busy_gpu: Once::new(),
        }))
    }

    /// Takes a kernel's record. `duration` is `None` if the record has no true one.
    pub fn on_record(&self, kernel: activity::Kernel, duration: Option<u64>) {
        // A signal may have stopped a thread that holds the chooser's lock.
        if injection::is_exiting() {
            return;
        }
        let (symbol, bytes) = (kernel.name().mangled(), kernel.dynamic_shared_bytes());
        let shape = Shape::new(symbol, kernel.grid(), kernel.block(), bytes.into());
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
            let has_record = || lock(&self.chooser).has_record_of(awaited);
            self.waits.for_records(|| has_record() || !flush());
        }
        let method = lock(&self.chooser).choose(shape, Instant::now());
        if lock(&self.chooser).is_out_of_time() {
            self.out_of_time.call_once(|| {
                self.send_explain_problem(format!(
                    "--explain had more to measure when its {} s were up\n\
                 Skip the start-up with --delay, or choose kernels with --kernel.",
                    TIME_BUDGET.as_secs()
                ))
            });
        }
        let method = method?;
        // Measuring waits for the GPU, where a collective may be waiting for this very launch.
        if lock(&self.chooser).has_seen_collective() && !self.waits.for_idle_gpu(|| !flush()) {
            self.busy_gpu
                .call_once(|| self.send_explain_problem(BUSY_GPU.into()));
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

    /// Sends a warning. Unlike [`Connection::send_problem`], it leaves the recording complete.
    fn send_explain_problem(&self, text: String) {
        (self.connection).send_metadata(Metadata::ExplainProblem { text });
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
        let (symbol, bytes) = (launch.name().mangled(), launch.dynamic_shared_bytes());
        let shape = Shape::new(symbol, launch.grid(), launch.block(), bytes);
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
            Err(Error::NoPcSamples { .. }) => Vec::new(),
            Err(error @ Error::PcSamplesOverflowed) => {
                self.send_explain_problem(format!("--explain lost a launch's samples: {error}"));
                Vec::new()
            }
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
            send(&shape.symbol.to_string_lossy(), &functions);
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
    let (symbol, bytes) = (kernel.name().mangled(), kernel.dynamic_shared_bytes());
    Some(Shape::new(symbol, kernel.grid(), kernel.block(), bytes))
}
