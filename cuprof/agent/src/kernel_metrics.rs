//! Reads counters around the launches that `--metrics` or `--explain` chooses.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use cuprof_format::{Contents, Event, EventKind, Metadata};
use cupti_safe::Error;
use cupti_safe::metrics::{Plan, Readings};
use cupti_safe::range_profiler::{Launch, LaunchProfiler};

use crate::clock::Clock;
use crate::connection::Connection;
use crate::counters;
use crate::device::ordinal;
use crate::explain::Explainer;
use crate::kernel_filter::KernelFilter;
use crate::lock::lock;
use crate::protocol::{Config, Measuring};
use crate::translator::Translator;

/// How long the edge of a window waits for the measurements that are under way.
pub const MEASUREMENT_TIMEOUT: Duration = Duration::from_secs(2);

/// Starts a profiler, which is paused until a window opens. Returns `None` if nothing in this process
/// is to be measured. `flush` is for [`Explainer::choose`].
pub fn start(
    config: &Config,
    options: &Measuring,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
    flush: impl Fn() -> bool + Send + Sync + 'static,
) -> Result<Option<LaunchProfiler>> {
    let sender = Arc::new(MeasurementSender {
        clock: config.clock,
        connection: connection.clone(),
        translator: translator.clone(),
        described_gpus: Mutex::default(),
    });
    let for_entry = sender.clone();
    let builder = LaunchProfiler::builder()
        .metrics(&options.metrics)
        .before_launch(move |launch, plan| for_entry.expect(launch, plan))
        .paused();
    if !options.explains {
        let filter = KernelFilter::new(options)?;
        let profiler = builder
            .filter(move |launch| filter.wants(launch.name().mangled()))
            .limit(options.launch_limit)
            .start(move |launch, readings| sender.send(launch, &readings))?;
        return Ok(Some(profiler));
    }

    let Some(explainer) = Explainer::start(config, options, connection)?.map(Arc::new) else {
        return Ok(None);
    };
    lock(&translator).explainer = Some(explainer.clone());
    let (for_choice, for_samples) = (explainer.clone(), explainer.clone());
    let profiler = builder
        .choose(move |candidate| for_choice.choose(candidate, &flush))
        .flush_trace()
        .on_samples(move |candidate, samples| for_samples.on_samples(candidate, samples))
        .start(move |launch, readings| {
            sender.send(launch, &readings);
            explainer.on_readings(launch, readings.as_ref().ok());
        })?;
    Ok(Some(profiler))
}

struct MeasurementSender {
    clock: Clock,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
    /// The GPUs whose metrics' names and units have been sent.
    described_gpus: Mutex<HashSet<u8>>,
}

impl MeasurementSender {
    /// Has the kernel's record wait for its true time.
    fn expect(&self, launch: &Launch, plan: &Plan) {
        let device = ordinal(launch.device_id());
        if lock(&self.described_gpus).insert(device) {
            let metrics = counters::metrics_of(device, plan);
            self.connection.send_metadata(Metadata::Metrics(metrics));
        }
        (lock(&self.translator).replays).expect(launch.correlation_id().get());
    }

    /// Sends the measurement. The kernel seems to have run once, at the end of its launch call.
    fn send(&self, launch: &Launch, readings: &cupti_safe::Result<Readings>) {
        let end = self.clock.now();
        let (id, device) = (launch.correlation_id().get(), ordinal(launch.device_id()));
        let counts = match readings {
            Ok(readings) => Some(counters::counts_of(device, readings)),
            Err(Error::LaunchFailed) => None,
            Err(error) => {
                let problem = format!("GPU {device} is not measured from here on: {error}");
                self.connection.send_problem(problem);
                None
            }
        };
        // `cuprof record` always asks for the kernel's duration as the first metric.
        let time = counts.as_ref().map(|counts| counts.values[0]);
        let duration = time.filter(|time| time.is_finite()).map(|time| time as u64);
        let start = end.saturating_sub(duration.unwrap_or(0));
        let kernel = lock(&self.translator).replays.measured(id, start, duration);
        let measurement =
            counts.map(|counts| Event::new(start, Some(0), id, EventKind::Measurement(counts)));
        let events = measurement.into_iter().chain(kernel).collect();
        self.connection.send(Contents::Events(events));
    }
}
