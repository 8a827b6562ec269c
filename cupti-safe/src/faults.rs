//! The table of CUPTI's faults that this crate works around, by release.
//!
//! Code that works around a fault asks this table, and compares no versions itself. Some remedies
//! do no harm under other releases. Their rows say "always", and their code names the row in a
//! comment. A test checks that "Where releases differ" in the book's `records.md` has every row.

use crate::{Library, Version};

/// The releases that have a fault, or that are suspected of it.
#[derive(Clone, Copy, Debug)]
enum Releases {
    All,
    Before(Version),
    Before13Update1,
    /// Both ends are included.
    Between(Version, Version),
    /// The releases before the first and after the second have the fault.
    Outside(Version, Version),
    Since(Version),
}

/// `cuptiGetVersion` gives this number for CUPTI 13.0 Update 1.
const API_VERSION_13_UPDATE_1: u32 = 130_001;

macro_rules! faults {
    ($($name:ident {
        releases: $releases:expr,
        functions: [$($function:ident),+],
        fault: $fault:literal,
        remedy: $remedy:literal,
    })*) => {
        #[derive(Clone, Copy, Debug)]
        #[allow(dead_code, reason = "no code asks about a fault whose remedy is always applied")]
        pub(crate) enum Fault {
            $(#[doc = concat!($fault, ". This crate ", $remedy, ".")] $name,)*
        }

        impl Fault {
            #[inline]
            fn releases(self) -> Releases {
                use Releases::*;
                match self {
                    $(Self::$name => $releases,)*
                }
            }

            /// Returns the table in Markdown, as the book has it.
            #[cfg(test)]
            fn markdown_rows() -> Vec<String> {
                vec![$(format!(
                    "| {} | `{}` | {} | {} |",
                    Self::$name.releases(),
                    [$(stringify!($function)),+].join("`, `"),
                    $fault,
                    $remedy,
                )),*]
            }
        }
    };
}

faults! {
    RefusedBufferCrash {
        releases: Before(Version::new(12, 9)),
        functions: [cuptiActivityRegisterCallbacks],
        fault: "CUPTI can crash if it asks for a buffer and gets none",
        remedy: "gives CUPTI a buffer even at the memory limit",
    }
    GraphLaunchDeadlock {
        releases: Before13Update1,
        functions: [cuptiActivityDisable],
        fault: "CUPTI can deadlock if a trace of kernels stops while another thread launches a \
            graph",
        remedy: "holds back graph launches as the trace stops",
    }
    ModuleLoadDeadlock {
        releases: Before(Version::new(13, 0)),
        functions: [cuptiActivityEnable, cuptiActivityDisable],
        fault: "CUPTI can deadlock if the tracing of kernels is switched while another thread \
            loads a module. 12.6 does this, and the others are suspect",
        remedy: "holds back the calls that can load a module as a trace starts or stops, and while \
            a launch is measured",
    }
    StuckCorrelationId {
        releases: Between(Version::new(12, 8), Version::new(13, 4)),
        functions: [cuptiActivityDisable],
        fault: "If a trace stops while a thread is in a call, that thread's later calls all \
            get one correlation id. 13.0 does this, 12.6 and 13.5 do not, and those \
            between are suspect",
        remedy: "keeps a callback on the traced functions until their calls have returned",
    }
    InterruptedCopyCrash {
        releases: All,
        functions: [cuptiActivityEnable, cuptiActivityDisable],
        fault: "If the tracing of copies is switched while another thread is in a copy, CUPTI can \
            crash in a later flush. 13.0 and 13.2 to 13.4 do this, and the others are suspect",
        remedy: "always holds back copies and memsets as a trace of them starts or stops, unless \
            another tool has the subscription",
    }
    GraphTimesOverwritten {
        releases: Outside(Version::new(12, 6), Version::new(12, 9)),
        functions: [cuptiActivityDisable],
        fault: "If a trace stops while a graph is running, that graph's later launches overwrite the \
            end times of its kernels",
        remedy: "holds back graphs until the running work has finished. Work that takes over 5 s \
            gets no times",
    }
    OlderGraphHang {
        releases: Before(Version::new(12, 0)),
        functions: [cuptiActivityFlushAll],
        fault: "CUPTI hangs if it has traced the kernels of a graph that was made before the first \
            trace or subscription",
        remedy: "refuses to trace kernels while such a graph may exist",
    }
    MarkerDataRefused {
        releases: Before(Version::new(12, 0)),
        functions: [cuptiActivityEnable],
        fault: "CUPTI refuses the kind `MarkerData`, whose records come with those of `Marker`",
        remedy: "does not pass that kind on",
    }
    FirstAllocationsLost {
        releases: Before(Version::new(12, 6)),
        functions: [cuptiActivityEnable],
        fault: "In a context that is older than the trace, CUPTI records no allocation until the first \
            launch or traced call",
        remedy: "records every call while it traces memory, and leaves out those that you did not choose",
    }
    NoFunctionSwitch {
        releases: Before(Version::new(12, 5)),
        functions: [cuptiActivityEnableDriverApi, cuptiActivityEnableRuntimeApi],
        fault: "CUPTI lacks these functions, and records either every call of an API or none",
        remedy: "records the whole API, and leaves out the calls that you did not choose",
    }
    LateFunctionIgnored {
        releases: Before(Version::new(13, 1)),
        functions: [cuptiActivityEnableDriverApi, cuptiActivityEnableRuntimeApi],
        fault: "CUPTI ignores a function that is enabled by itself once CUDA is initialized",
        remedy: "always enables the whole API and disables the rest, unless you ask for \
            `one_by_one`",
    }
    FunctionNeedsKind {
        releases: Since(Version::new(13, 5)),
        functions: [cuptiActivityEnableDriverApi, cuptiActivityEnableRuntimeApi],
        fault: "CUPTI records no function that is enabled by itself until some kind has been \
            on",
        remedy: "always switches a kind on and off first",
    }
    UnknownFunctionRefused {
        releases: Since(Version::new(13, 5)),
        functions: [cuptiActivityEnableDriverApi, cuptiEnableCallback],
        fault: "CUPTI refuses to switch a function that the driver lacks",
        remedy: "always skips such functions",
    }
    UnifiedMemoryEventsLost {
        releases: Before(Version::new(13, 1)),
        functions: [cuptiActivityDisable],
        fault: "CUPTI loses the last unified-memory events when that kind is disabled",
        remedy: "always flushes first",
    }
    OlderGraphCrash {
        releases: Before(Version::new(13, 1)),
        functions: [cuptiActivityEnable],
        fault: "Under `Graph`, CUPTI crashes on a graph that is older than the trace. 13.5 \
            leaves such a graph out",
        remedy: "always refuses `Graph` once there is a context",
    }
    GraphNodesHidden {
        releases: Since(Version::new(13, 1)),
        functions: [cuptiActivityEnable],
        fault: "Once `Graph` has been on, CUPTI gives no records of a graph's nodes. 13.5 does \
            this, 13.0 does not, and those between are suspect",
        remedy: "refuses to time kernels from then on",
    }
    CacheConfigSwapped {
        releases: Since(Version::new(13, 2)),
        functions: [cuptiActivityGetNextRecord],
        fault: "A kernel's record swaps the requested and the executed cache configuration, \
            against the headers",
        remedy: "swaps the two configurations back",
    }
    StaleQueueTime {
        releases: Since(Version::new(13, 5)),
        functions: [cuptiActivityEnableLatencyTimestamps],
        fault: "Once this setting has been on, a kernel's record keeps an old `queued` time",
        remedy: "always ignores that time unless `submitted` is set",
    }
    EnabledKindsCrash {
        releases: Between(Version::new(13, 2), Version::new(13, 2)),
        functions: [cuptiActivityGetEnabledKinds],
        fault: "The function crashes",
        remedy: "does not call the function when it looks for another tracer",
    }
    FieldListFreed {
        releases: Before(Version::new(13, 3)),
        functions: [cuptiActivityEnable_v2],
        fault: "Between two traces of chosen fields, CUPTI can free a list of fields while another \
            thread writes a record from it. That thread crashes. 13.2 does this, and earlier \
            releases lack the function",
        remedy: "refuses to start a `FieldTrace`",
    }
    ReattachCrash {
        releases: Before(Version::new(12, 8)),
        functions: [cuptiFinalize],
        fault: "Once it is attached again, CUPTI crashes under launches from several threads",
        remedy: "refuses to detach",
    }
    BusyCountersUnexplained {
        releases: Before(Version::new(12, 9)),
        functions: [cuptiRangeProfilerStart, cuptiPmSamplingSetConfig, cuptiPCSamplingStart],
        fault: "When another process has the counters, CUPTI says only \"unknown error\"",
        remedy: "reports that the counters seem to be busy",
    }
    BusyCountersFatal {
        releases: Since(Version::new(13, 5)),
        functions: [cuptiPCSamplingStart],
        fault: "If PC sampling finds the counters busy, every later call to CUPTI fails",
        remedy: "always asks first whether they are free",
    }
    PcieTraceBarsCounters {
        releases: Before(Version::new(13, 1)),
        functions: [cuptiActivityEnableAndDump],
        fault: "After a trace of PCI Express links, CUPTI refuses counters for the rest of the \
            process",
        remedy: "always calls `cuptiProfilerInitialize` first",
    }
    KernelsNeedRange {
        releases: Before(Version::new(13, 0)),
        functions: [cuptiRangeProfilerStart],
        fault: "CUPTI measures kernels only inside a pushed range, and reports no error",
        remedy: "always pushes a range",
    }
    TraceSpoilsRange {
        releases: Since(Version::new(13, 2)),
        functions: [cuptiRangeProfilerStart],
        fault: "While `Kernel` is traced, a range's `sass` metric reads 0, and its counters \
            include the instructions that the trace adds to a kernel",
        remedy: "traces `SerialKernel` in its place while it measures. That holds for every \
            GPU, and what another thread launches meanwhile can be missed",
    }
    SassMetricsReadZero {
        releases: All,
        functions: [cuptiSassMetricsEnable],
        fault: "SASS metrics read 0 while `Kernel` is traced",
        remedy: "traces `SerialKernel` in its place while it counts",
    }
    ReplayHoldsBuffer {
        releases: Before(Version::new(13, 2)),
        functions: [cuptiActivityFlushAll],
        fault: "A replayed kernel's record is never finished, so only a forced flush returns its \
            buffer",
        remedy: "forces a flush after each replay, if you ask a `LaunchProfiler` to `flush_trace`",
    }
    ForcedBufferInUse {
        releases: All,
        functions: [cuptiActivityFlushAll],
        fault: "A forced flush can return a buffer while another thread is writing a record to it. \
            Every release is suspect of finishing that write afterwards",
        remedy: "always reads copies of the buffers that it forces out, and keeps the latest \
            of those buffers allocated",
    }
    TraceHidesSamples {
        releases: Before(Version::new(13, 0)),
        functions: [cuptiPCSamplingGetData],
        fault: "While `Kernel` is traced, the samples of a kernel outside a graph are at no \
            instruction. 12.6 does this, and the others are suspect",
        remedy: "traces `SerialKernel` in its place while a `LaunchProfiler` samples a kernel",
    }
    UntracedGraphHasNoSamples {
        releases: Before(Version::new(13, 0)),
        functions: [cuptiPCSamplingGetData],
        fault: "A graph's samples are at no instruction, unless `Kernel` is traced. 12.6 does this, \
            and the others are suspect",
        remedy: "always counts those samples as unattributed",
    }
    LateSamplerMissesGraphs {
        releases: Since(Version::new(13, 0)),
        functions: [cuptiPCSamplingEnable],
        fault: "A graph's samples can be at no instruction, unless a sampler was enabled as its \
            kernels were loaded",
        remedy: "always keeps a sampler enabled while a `LaunchProfiler` that samples is running",
    }
    ReplayHidesSamples {
        releases: Since(Version::new(13, 2)),
        functions: [cuptiRangeProfilerStart],
        fault: "If a kernel's first launch is replayed, its later samples are at no instruction. \
            13.5 does this, and the others are suspect",
        remedy: "never replays a kernel's first launch in a `LaunchProfiler` that samples",
    }
    FirstSubscriptionRace {
        releases: All,
        functions: [cuptiSubscribe],
        fault: "CUPTI marks a process's first subscriber as active before it allocates that \
            subscriber's tables. Another thread that loads a module or creates a stream in between \
            crashes",
        remedy: "always warms the allocator first, which shortens that moment but cannot remove it",
    }
    SubscriberFreedInCallback {
        releases: All,
        functions: [cuptiUnsubscribe],
        fault: "CUPTI frees a subscriber while threads are in its callback. Such a thread crashes if \
            it returns after the next subscription. 13.0 does this, and the others are suspect",
        remedy: "always waits for the callbacks that are running before it unsubscribes. A thread \
            that CUPTI is about to call back cannot be seen",
    }
    UnloadedModuleCrash {
        releases: All,
        functions: [cuptiRangeProfilerStart],
        fault: "With a `sass` metric, CUPTI can crash at a launch that follows a module's \
            unload",
        remedy: "ends the profiler before that launch",
    }
    BareMetricNameRefused {
        releases: Before(Version::new(13, 0)),
        functions: [cuptiProfilerHostGetSubMetrics, cuptiProfilerHostGetMetricProperties],
        fault: "CUPTI refuses a metric's bare name",
        remedy: "always passes a sub-metric's name",
    }
    RateHasCountUnit {
        releases: Since(Version::new(13, 1)),
        functions: [cuptiProfilerHostGetMetricProperties],
        fault: "CUPTI gives a rate the unit of its count",
        remedy: "always works the unit out from the suffix",
    }
}

impl Fault {
    /// Returns whether any update of `release` has the fault.
    #[inline]
    pub fn affects(self, release: Version) -> bool {
        match self.releases() {
            Releases::All => true,
            Releases::Before(fixed) => release < fixed,
            Releases::Before13Update1 => release <= Version::new(13, 0),
            Releases::Between(first, last) => (first..=last).contains(&release),
            Releases::Outside(first, last) => !(first..=last).contains(&release),
            Releases::Since(first) => release >= first,
        }
    }

    /// Returns whether the CUPTI in use has the fault. Returns `false` if there is no CUPTI.
    pub fn is_present(self) -> bool {
        Library::load().is_ok_and(|cupti| match self.releases() {
            Releases::Before13Update1 => {
                let number = cupti.api_version();
                number.is_ok_and(|number| number < API_VERSION_13_UPDATE_1)
            }
            _ => self.affects(cupti.version()),
        })
    }

    /// Returns the first release without the fault, if all the earlier ones have it.
    pub fn fixed_in(self) -> Option<Version> {
        match self.releases() {
            Releases::Before(fixed) => Some(fixed),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{fmt, fs};

    use super::*;

    impl fmt::Display for Releases {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            match self {
                Self::All => write!(f, "all"),
                Self::Before(fixed) => write!(f, "before {fixed}"),
                Self::Before13Update1 => write!(f, "before 13.0 Update 1"),
                Self::Between(first, last) if first == last => write!(f, "{first}"),
                Self::Between(first, last) => write!(f, "{first} to {last}"),
                Self::Outside(first, last) => write!(f, "all but {first} to {last}"),
                Self::Since(first) => write!(f, "from {first}"),
            }
        }
    }

    /// Replaces each `[text](target)` with its text.
    fn without_links(line: &str) -> String {
        let mut text = line.to_owned();
        while let Some((before, rest)) = text.split_once("](")
            && let Some((_, after)) = rest.split_once(')')
        {
            text = before.replace('[', "") + after;
        }
        text
    }

    #[test]
    fn the_book_has_the_same_table() -> std::io::Result<()> {
        let page = fs::read_to_string(fixtures::workspace().join("book/src/records.md"))?;
        let table = page
            .lines()
            .skip_while(|line| !line.starts_with("| CUPTI | C function |"));
        let rows = table.skip(2).take_while(|line| line.starts_with('|'));
        let rows: Vec<String> = rows.map(without_links).collect();
        assert_eq!(rows, Fault::markdown_rows());
        Ok(())
    }

    #[test]
    fn each_kind_of_range_ends_at_the_right_release() {
        let releases = [
            (12, 6),
            (12, 8),
            (12, 9),
            (13, 0),
            (13, 1),
            (13, 4),
            (13, 5),
        ];
        let releases = releases.map(|(major, minor)| Version::new(major, minor));
        for (fault, expected) in [
            (Fault::RefusedBufferCrash, &releases[..2]),
            (Fault::GraphLaunchDeadlock, &releases[..4]),
            (Fault::StuckCorrelationId, &releases[1..6]),
            (Fault::GraphNodesHidden, &releases[4..]),
            (Fault::GraphTimesOverwritten, &releases[3..]),
        ] {
            let mut affected = releases.to_vec();
            affected.retain(|&release| fault.affects(release));
            assert_eq!(affected, expected, "{fault:?}");
        }
    }
}
