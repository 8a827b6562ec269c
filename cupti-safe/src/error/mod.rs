//! Errors, each with what to do about it.

mod call;
mod diagnosis;

use std::io;
use std::path::PathBuf;

use crate::activity::Loss;
use crate::metrics::Refusal;
use crate::{DeviceId, LoadError, MissingFunction, Version};

pub use call::CallError;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The message's first line says that, and any further lines
/// say what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no usable CUPTI.
    #[error(transparent)]
    Load(#[from] LoadError),

    /// The library in use lacks a function that this one feature needs.
    #[error("{0}\n  Everything else still works. For this, use a newer release.")]
    MissingFunction(#[from] MissingFunction),

    /// NVIDIA's driver is not installed.
    #[error(
        "there is no NVIDIA driver (libcuda.so.1 does not load)\n  \
         Install it, or start the container with `--gpus all`."
    )]
    NoDriver,

    /// The driver is installed, but sees no GPU.
    #[error(
        "the NVIDIA driver sees no GPU\n  \
         Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
    )]
    NoGpu,

    /// There are GPUs, but none with this number.
    #[error("there is no GPU {ordinal}: CUDA sees {count}, numbered from 0")]
    #[non_exhaustive]
    NoSuchDevice {
        /// The number asked for.
        ordinal: usize,
        /// How many GPUs there are.
        count: usize,
    },

    /// This CUPTI has no metrics for the chip.
    #[error(
        "CUPTI {version} has no metrics for a chip called {chip:?}\n  \
         It knows {}.\n  A chip is not named as its GPU is: an H100 has a GH100. A new chip needs a new CUPTI.",
        known.join(", ")
    )]
    #[non_exhaustive]
    UnknownChip {
        /// The name asked for.
        chip: String,
        /// The CUPTI that was asked.
        version: Version,
        /// The chips that this CUPTI has metrics for.
        known: Vec<String>,
    },

    /// The chip has no such metric.
    #[error("{chip} has no metric called {name:?}\n  The nearest are {}.", nearest.join(", "))]
    #[non_exhaustive]
    UnknownMetric {
        /// The name asked for.
        name: String,
        /// The chip whose catalogue was searched.
        chip: String,
        /// The most similar names that the chip does have.
        nearest: Vec<String>,
    },

    /// Some of the metrics asked for cannot be measured on the chip, or not together.
    #[error(
        "some metrics cannot be measured on {chip}{}",
        refusals.iter().map(|refusal| format!("\n  {refusal}")).collect::<String>()
    )]
    #[non_exhaustive]
    MetricsRefused {
        /// The chip.
        chip: String,
        /// Each metric at fault, with its reason.
        refusals: Vec<Refusal>,
    },

    /// A value was looked up that the profiler did not measure.
    #[error("{name:?} was not measured\n  Add it to the profiler's metrics.")]
    #[non_exhaustive]
    NotMeasured {
        /// The name looked up.
        name: String,
    },

    /// A value was looked up for which CUPTI gave NaN.
    #[error("{name:?} is not available\n  The GPU may lack the hardware that it counts.")]
    #[non_exhaustive]
    NotAvailable {
        /// The name looked up.
        name: String,
    },

    /// Only administrators may read this GPU's counters.
    #[error("no permission to read GPU counters: {0}")]
    CountersForbidden(CallError),

    /// Another tool is using the GPU's counters.
    #[error("another tool seems to hold the GPU's counters: {0}")]
    #[doc(alias = "cuptiProfilerGetCounterAvailability")]
    CountersBusy(CallError),

    /// Another session of this crate, in this process, is using the GPU's counters.
    #[error(
        "a profiler of this process has the counters of GPU {device_id} already\n  \
         A GPU can have only one, even with several contexts. Finish that one first."
    )]
    #[non_exhaustive]
    CountersTaken {
        /// The GPU.
        device_id: DeviceId,
    },

    /// The GPU, or the way that it is set up, rules counters out.
    #[error("the counters of {gpu} cannot be read this way: {reason}")]
    #[non_exhaustive]
    #[doc(alias = "cuptiProfilerDeviceSupported")]
    CountersUnsupported {
        /// The GPU's name.
        gpu: String,
        /// What rules the counters out.
        reason: String,
    },

    /// A range profiler has nothing to show.
    #[error(
        "the profiler recorded no range\n  \
         Launch a kernel, or open a named range, in its context while it runs."
    )]
    NoRanges,

    /// A graph was launched under a profiler that works kernel by kernel.
    #[error(
        "a graph was launched, and its kernels cannot be measured one by one\n  \
         Keep it out of the profile, or use a named range or continuous PC sampling."
    )]
    GraphLaunched,

    /// A range profiler was ended, since CUPTI could have crashed at the next launch.
    #[error(
        "a launch followed the unloading of a module, after which CUPTI cannot count {metric}\n  \
         Keep modules loaded until the profiler finishes, or leave out every `sass` metric."
    )]
    #[non_exhaustive]
    ModuleUnloaded {
        /// One of the metrics for which CUPTI changes a kernel's code.
        metric: String,
    },

    /// A range profiler did not start or was ended, since a replay could have undone a copy.
    #[error(
        "another thread's call to CUDA did not return in time, so no kernel can be replayed\n  \
         Raise `replay_timeout`, or profile while other threads do not copy."
    )]
    CallUnderWay,

    /// Another thread's call gave up waiting for a kernel's replay.
    #[error(
        "a kernel's replay took too long, and may have undone what another thread copied meanwhile\n  \
         Do not trust the program's results. Raise `replay_timeout`, or ask for fewer metrics."
    )]
    ReplayTimedOut,

    /// CUPTI failed to end a range profiler, and still has it in that context.
    #[error(
        "CUPTI could not end an earlier range profiler in this context\n  \
         Profile in a new context, or in a new process."
    )]
    ProfilerStuck,

    /// A pass of a user replay opened more ranges than there is room for.
    #[error("a pass has more than {limit} ranges, counting repeats\n  Raise `max_ranges`.")]
    #[non_exhaustive]
    TooManyRanges {
        /// How many ranges there is room for.
        limit: usize,
    },

    /// The passes of a user replay did not have the same ranges.
    #[error(
        "pass {pass} did not have the same ranges as the first\n  \
         Every pass has to do the same work, in the same order."
    )]
    #[non_exhaustive]
    PassesDiffer {
        /// The pass, counted from 1.
        pass: usize,
    },

    /// A user replay was finished too early.
    #[error(
        "only {ran} of {needed} passes have run\n  \
         Repeat the work until `next_pass` gives `None`."
    )]
    #[non_exhaustive]
    PassesMissing {
        /// How many passes have run.
        ran: usize,
        /// How many passes the metrics need.
        needed: usize,
    },

    /// A PM sampler is running, and no samples arrive.
    #[error(
        "the GPU delivers no samples\n  It may lack the hardware that one of the metrics counts."
    )]
    NoPmSamples,

    /// A PC sampler has no sample of any instruction.
    #[error(
        "no instruction was sampled ({dropped} samples were dropped, {unattributed} are unattributed)\n  {}",
        match (dropped, unattributed) {
            (0, 0) => "The kernels are too short for the period. Run them for longer, or shorten it.",
            (_, 0) => "Lengthen the period.",
            _ => "Launch a kernel of your own, and do not unload modules before loading others. \
                  Before CUPTI 13, launch it outside a graph.",
        }
    )]
    #[non_exhaustive]
    NoPcSamples {
        /// How many samples the GPU could not write down.
        dropped: u64,
        /// How many samples have no known instruction.
        unattributed: u64,
    },

    /// PC samples came faster than CUPTI could read them.
    #[error(
        "the GPU's buffer of PC samples overflowed, and all of them are lost\n  \
         Start a new sampler, with a longer period."
    )]
    PcSamplesOverflowed,

    /// SASS metrics were started a second time.
    #[error(
        "CUPTI counts instructions only once in a process\n  Ask for every metric the first time."
    )]
    SassMetricsUsedUp,

    /// A SASS profiler has no counts.
    #[error(
        "no instruction was counted\n  \
         Launch a kernel while the profiler runs, and keep its module loaded until `finish`."
    )]
    NoSassCounts,

    /// Some bytes are not a cubin that can be read.
    #[error(
        "this is not a cubin that can be read: {reason}\n  `nvcc --cubin` makes one, and `cuobjdump --extract-elf all` takes them out of a program."
    )]
    #[non_exhaustive]
    BadCubin {
        /// What is wrong with the bytes.
        reason: String,
    },

    /// A cubin does not say which lines its instructions are from.
    #[error(
        "{function:?} has no line information\n  Compile it with -lineinfo, which does not slow it down."
    )]
    #[non_exhaustive]
    NoLineInfo {
        /// The function that was asked about.
        function: String,
    },

    /// A cubin has no such function.
    #[error("the cubin has no function called {name:?}\n  The nearest are {nearest:?}.")]
    #[non_exhaustive]
    UnknownFunctionInCubin {
        /// The name asked for.
        name: String,
        /// The most similar names that the cubin does have.
        nearest: Vec<String>,
    },

    /// An address is in a cubin that was not captured.
    #[error(
        "the cubin of {function:?} was not captured\n  Start the `ModuleCapture` before the program loads its modules,\n  and see `Cubins::failures`."
    )]
    #[non_exhaustive]
    CubinNotCaptured {
        /// The function that the address is in.
        function: String,
    },

    /// An address fits more than one of the cubins that were captured.
    #[error(
        "two builds of {function:?} were loaded that CUPTI cannot tell apart\n  \
         Give them different names, or profile them in separate runs."
    )]
    #[non_exhaustive]
    CubinAmbiguous {
        /// The function that the address is in.
        function: String,
    },

    /// The process has no OpenACC runtime to follow.
    #[error(
        "no OpenACC runtime is loaded\n  \
         Build the code with `gcc -fopenacc` or `nvc -acc`, and link it or open it with RTLD_GLOBAL."
    )]
    NoOpenAccRuntime,

    /// A builder was given a number that it cannot use.
    #[error("{setting} has to be {allowed}")]
    #[non_exhaustive]
    OutOfBounds {
        /// What the number is for.
        setting: &'static str,
        /// What the number may be.
        allowed: String,
    },

    /// The context has been destroyed, or a launch has none yet.
    #[error("the CUDA context does not exist, or no longer does")]
    NoContext,

    /// CUDA has no such function.
    #[error("CUDA has no function called {name:?}\n  The nearest are {}.", nearest.join(", "))]
    #[non_exhaustive]
    UnknownFunction {
        /// The name asked for.
        name: String,
        /// The most similar names that CUDA does have.
        nearest: Vec<String>,
    },

    /// The CUPTI in use is too old for this one feature.
    #[error(
        "{feature} needs CUPTI {needed}, and {path:?} is {found}\n  \
         Everything else still works. For this, point CUPTI_PATH at a newer one,\n  \
         or update the package that brought it."
    )]
    #[non_exhaustive]
    TooOld {
        /// What was asked for.
        feature: String,
        /// The first release that has the feature.
        needed: Version,
        /// The release in use.
        found: Version,
        /// The library in use.
        path: PathBuf,
    },

    /// The driver is too old for this one feature.
    #[error(
        "{feature} needs a driver for CUDA {needed}, and this one is for {found}\n  \
         Everything else still works. For this, update the driver."
    )]
    #[non_exhaustive]
    DriverTooOld {
        /// What was asked for.
        feature: &'static str,
        /// The first CUDA whose driver has the feature.
        needed: Version,
        /// The newest CUDA that the driver supports.
        found: Version,
    },

    /// Traces of full records and of chosen fields were started in one process.
    #[error(
        "a process cannot use both CUPTI's first activity calls and their `_v2` versions\n  \
         Run a `FieldTrace` in a process with no `Trace`, `Timer` or older profiler.{}",
        call.as_ref().map(|call| format!("\n  {call}")).unwrap_or_default()
    )]
    #[non_exhaustive]
    ActivityApisMixed {
        /// The call that CUPTI refused, if it was CUPTI that noticed.
        call: Option<CallError>,
    },

    /// A session was started with nothing to do.
    #[error(
        "the session would observe nothing\n  Give its builder some kinds, functions, handlers or metrics."
    )]
    NothingToObserve,

    /// A trace or a sampler was given too little memory.
    #[error("a memory limit of {bytes} bytes is too small\n  Allow at least {minimum}.")]
    #[non_exhaustive]
    MemoryLimitTooSmall {
        /// The limit asked for.
        bytes: usize,
        /// The smallest limit that works.
        minimum: usize,
    },

    /// Something else in the process has CUPTI's one subscription to callbacks.
    #[error(
        "another tool has subscribed to CUPTI's callbacks in this process{}\n  \
         It is left alone. Run without it (nsys, ncu, a debugger, PyTorch's profiler), or\n  \
         try again when it has finished.",
        name.as_ref().map(|name| format!(": {name:?}")).unwrap_or_default()
    )]
    #[non_exhaustive]
    ForeignSubscriber {
        /// What the other tool calls itself, which CUPTI can tell from 13.0 on.
        name: Option<String>,
    },

    /// A handler of yours panicked, and was not called again.
    #[error("a handler panicked, and was not called again: {message}")]
    #[non_exhaustive]
    HandlerPanicked {
        /// What the handler panicked with.
        message: String,
    },

    /// A trace was started, flushed or finished where CUPTI cannot flush.
    #[error(
        "a trace cannot start, flush or finish in a resource or synchronize handler, nor flush in its own\n  \
         Do it in an API handler, or on another thread."
    )]
    FlushInHandler,

    /// The kind of a trace of kernels could not be changed safely.
    #[error(
        "another thread's launch of a graph does not return, and this CUPTI could deadlock with it\n  \
         Try again when it has returned, or use CUPTI 13.0 Update 1 or later."
    )]
    GraphLaunchUnderWay,

    /// The system would not start the thread that a streaming trace needs.
    #[error("cannot start a thread: {0}")]
    NoThread(io::ErrorKind),

    /// A trace was started while another was running.
    #[error("a trace is running already, and a process can have only one\n  Finish it first.")]
    TraceRunning,

    /// A trace of whole graphs was started in a process that has a context.
    #[error(
        "a trace of whole graphs has to start before the first context is made\n  \
         CUPTI crashes on an older graph, or leaves it out. Start earlier, or trace kernels instead."
    )]
    GraphTraceTooLate,

    /// Kernels were to be traced under CUPTI 11.8, in a process that made a graph before its first
    /// trace or callbacks.
    #[error(
        "CUPTI 11.8 cannot trace kernels, since the process made a graph before it first used CUPTI\n  \
         CUPTI would hang. Start a trace or callbacks once before the first graph, or use CUPTI 12."
    )]
    GraphOlderThanCupti,

    /// One of the process's settings was changed too late.
    #[error(
        "{setting} cannot be changed after the first trace or sampler\n  Set it at the program's start."
    )]
    #[non_exhaustive]
    AfterFirstTrace {
        /// The setting that was changed.
        setting: &'static str,
    },

    /// CUPTI was not detached, since something relies on it.
    #[error(
        "CUPTI cannot be detached: it is in use by {}\n  \
         Finish or drop each session and log first. What is called earlier lasts until the process ends.",
        by.join(", and by ")
    )]
    #[non_exhaustive]
    InUse {
        /// What relies on CUPTI.
        by: Vec<&'static str>,
    },

    /// The work that was to be timed launched no kernel.
    #[error(
        "there is no kernel to time\n  \
         Launch one in the timer's context in every run. Copies and memsets do not count."
    )]
    NoKernels,

    /// Kernels were to be timed where those of graphs would be missed.
    #[error(
        "after a trace of whole graphs, this CUPTI hides their kernels\n  \
         Time kernels before that trace, or in another process."
    )]
    NodesHidden,

    /// The kernels that were to be timed do not all have their times.
    #[error(
        "some kernels have no times ({loss})\n  Launch fewer at once, and run no other profiler."
    )]
    #[non_exhaustive]
    TimesLost {
        /// What the trace lacks.
        loss: Loss,
    },

    /// The GPU or the CUPTI is too new for the Event and Metric APIs.
    #[error(
        "the Event and Metric APIs do not work with {obstacle}\n  \
         They need CUPTI 12, and a Volta or older GPU. From Turing on, use the Range Profiler:\n  \
         `cupti_safe::range_profiler` takes many of the old names."
    )]
    #[non_exhaustive]
    LegacyUnsupported {
        /// The GPU or the CUPTI.
        obstacle: String,
    },

    /// None of the events or metrics asked for fits in the passes allowed.
    #[error("none of {names:?} can be counted\n  If you have limited the passes, allow more.")]
    #[non_exhaustive]
    EventsRefused {
        /// The names asked for.
        names: Vec<String>,
    },

    /// A capture could not be loaded.
    #[error("cannot load the capture {path:?}: {reason}")]
    #[non_exhaustive]
    BadCapture {
        /// The capture's file.
        path: PathBuf,
        /// What is wrong with the file.
        reason: String,
    },

    /// A capture could not be saved.
    #[error("cannot save the capture {path:?}: {reason}")]
    #[non_exhaustive]
    CaptureNotSaved {
        /// The capture's file.
        path: PathBuf,
        /// What went wrong.
        reason: String,
    },

    /// A replay was given other options than the run that was captured.
    #[error(
        "the capture {path:?} is of a run with other options: {difference}\n  \
         A replay cannot change what the GPU did. Use the capture's options, or run on a GPU."
    )]
    #[non_exhaustive]
    OtherOptions {
        /// The capture's file.
        path: PathBuf,
        /// The first option that differs, with both of its values.
        difference: String,
    },

    /// The environment asks both for a capture and for a replay.
    #[error("CUPTI_CAPTURE and CUPTI_REPLAY are both set\n  Unset one of them.")]
    CaptureAndReplay,

    /// A program tried to capture or to replay a second run.
    #[error(
        "a capture holds one run, and this program has begun a second\n  \
         Gather all results in one call of `run_or_replay`, as a tuple or a struct."
    )]
    SecondCapture,

    /// A record that was made up cannot exist.
    #[error("cannot build the record: {reason}")]
    #[non_exhaustive]
    BadRecord {
        /// What is wrong with the record.
        reason: String,
    },

    /// An NVTX schema or payload cannot be sent.
    #[error("cannot send the NVTX payload: {reason}")]
    #[non_exhaustive]
    BadPayload {
        /// What is wrong with the schema or the values.
        reason: String,
    },

    /// A launch that was to be measured has failed, and so ran no kernel.
    #[error("the launch failed, so there was no kernel to measure")]
    LaunchFailed,

    /// A second kernel ran while a launch was being measured.
    #[error("another kernel ran during a measurement")]
    MeasurementDisturbed,

    /// The process runs a Python whose frames cannot be read.
    #[error(
        "cannot read the stacks of Python {version}\n\
         Stacks need CPython 3.9 to 3.14, in a build that has the GIL."
    )]
    #[non_exhaustive]
    UnknownPython {
        /// The interpreter's version.
        version: String,
    },

    /// A CUPTI function failed.
    #[error(transparent)]
    Cupti(CallError),

    /// A function of the CUDA driver failed.
    #[error(transparent)]
    Cuda(CallError),
}
