//! Decides which launches `--explain` measures. The command runs only once, so each decision rests on
//! the run so far.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::time::{Duration, Instant};

use cuprof_format::{MICROSECOND, symbol};
use cupti_safe::range_profiler::Method;

use super::run_times::{Heavy, RunTimes, Use};
use crate::kernel_filter::KernelFilter;

/// Once measuring has taken this long, nothing more is measured.
pub const TIME_BUDGET: Duration = Duration::from_secs(45);
/// At most this many kernels are measured outside a loop, so that an autotuner's trials leave time.
pub const MAX_EARLY_KERNELS: u32 = 16;
/// A kernel is measured again if its first measurement turns out not to be typical, but only once.
const MAX_MEASUREMENTS: u32 = 2;
/// A kernel has warmed up once it has run this often.
const WARM_UP_RUNS: u64 = 2;
/// The search for a graph's kernel, which may never run again, ends after this many sampled graphs.
const MAX_SAMPLED_GRAPHS: u32 = 200;
/// Later kernels are never chosen.
const MAX_KERNELS: usize = 100_000;
/// A graph can run for long, so its samples are this many cycles apart.
const GRAPH_PERIOD_CYCLES: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Only the heaviest kernels are measured. A Python program starts with a framework's small kernels.
    Heaviest,
    /// The first kernels are measured too, at once, since a small program may launch each only once.
    FirstAndHeaviest,
    /// Each kernel that `--kernel` names is measured.
    Named,
}

/// Triton's variants of a function share a plain name, and differ in their block and its dynamic
/// shared memory. A mangled name has only one variant.
type Variant = Option<([u32; 3], u64)>;

/// What a launch and its kernel's record both say.
#[derive(Clone, Copy, Debug)]
pub struct Shape<'a> {
    pub symbol: &'a CStr,
    variant: Variant,
    /// The base-2 logarithm of the grid's threads.
    size: u32,
}

impl<'a> Shape<'a> {
    pub fn new(
        symbol: &'a CStr,
        grid: impl Into<[u32; 3]>,
        block: impl Into<[u32; 3]>,
        dynamic_shared_bytes: u64,
    ) -> Self {
        let (grid, block) = (grid.into(), block.into());
        let is_plain = symbol::is_plain(symbol.to_bytes());
        let threads = grid.into_iter().chain(block).map(u64::from);
        Self {
            symbol,
            variant: is_plain.then_some((block, dynamic_shared_bytes)),
            size: threads.fold(1, u64::saturating_mul).max(1).ilog2(),
        }
    }
}

#[derive(Debug, Default)]
struct Kernel {
    symbol: CString,
    is_wanted: bool,
    is_collective: bool,
    launches: Launches,
    runs: u64,
    measurements: u32,
    /// The latest launch whose counters were read.
    counted: Option<Counted>,
    is_sampled: bool,
}

#[derive(Clone, Copy, Debug)]
struct Counted {
    size: u32,
    duration: u64,
}

impl Counted {
    /// Counters add a microsecond or two to a duration.
    fn is_typical_of(self, heavy: &Heavy) -> bool {
        let margin = heavy.mean_duration / 4 + 3 * MICROSECOND;
        self.size == heavy.main_use.size && self.duration.abs_diff(heavy.mean_duration) <= margin
    }

    /// Returns the period that gives each SM a few hundred samples.
    fn period_cycles(self) -> u32 {
        let cycles = (self.duration / 256).clamp(64, 1 << 20) as u32;
        cycles.next_power_of_two()
    }
}

/// The launches of one kernel, or of all graphs.
#[derive(Clone, Copy, Debug, Default)]
struct Launches {
    count: u64,
    /// The correlation id of the latest.
    latest_id: u32,
}

#[derive(Debug)]
pub struct Chooser {
    policy: Policy,
    filter: KernelFilter,
    /// The numbers of each symbol's variants, which are indexes into `kernels`.
    numbers: HashMap<CString, HashMap<Variant, usize>>,
    kernels: Vec<Kernel>,
    graph_launches: Launches,
    times: RunTimes,
    heaviest: Vec<Heavy>,
    /// The correlation ids of the latest launch, and of the latest one whose record has come.
    latest_launch: u32,
    latest_record: u32,
    early_kernels: u32,
    sampled_graphs: u32,
    can_sample: bool,
    /// A sampled graph is waited for, which would hang if it waits for another GPU's next launch.
    has_collective_in_graph: bool,
    has_seen_collective: bool,
    chosen_at: Option<Instant>,
    time_spent: Duration,
    is_out_of_time: bool,
}

impl Chooser {
    pub fn new(policy: Policy, filter: KernelFilter) -> Self {
        Self {
            policy,
            filter,
            numbers: HashMap::new(),
            kernels: Vec::new(),
            graph_launches: Launches::default(),
            times: RunTimes::default(),
            heaviest: Vec::new(),
            latest_launch: 0,
            latest_record: 0,
            early_kernels: 0,
            sampled_graphs: 0,
            can_sample: true,
            has_collective_in_graph: false,
            has_seen_collective: false,
            chosen_at: None,
            time_spent: Duration::ZERO,
            is_out_of_time: false,
        }
    }

    fn number_of(&mut self, shape: Shape) -> Option<usize> {
        let variants = self.numbers.get(shape.symbol);
        let known = variants.and_then(|variants| variants.get(&shape.variant));
        if known.is_some() || self.kernels.len() == MAX_KERNELS {
            return known.copied();
        }
        let number = self.kernels.len();
        let variants = self.numbers.entry(shape.symbol.into()).or_default();
        variants.insert(shape.variant, number);
        let is_collective = symbol::is_collective(&shape.symbol.to_string_lossy());
        self.has_seen_collective |= is_collective;
        self.kernels.push(Kernel {
            symbol: shape.symbol.into(),
            is_wanted: self.filter.wants(shape.symbol),
            is_collective,
            ..Kernel::default()
        });
        Some(number)
    }

    /// Takes a kernel's record. `id` is its launch's.
    pub fn add_run(&mut self, shape: Shape, id: u32, duration: Option<u64>, is_in_graph: bool) {
        self.latest_record = self.latest_record.max(id);
        let Some(number) = self.number_of(shape) else {
            return;
        };
        let kernel = &mut self.kernels[number];
        self.has_collective_in_graph |= is_in_graph && kernel.is_collective;
        kernel.runs += 1;
        if kernel.runs == 1 {
            self.times.start_stretch();
        }
        if let Some(duration) = duration.filter(|_| kernel.is_wanted) {
            let size = shape.size;
            self.times.add(number, Use { size, is_in_graph }, duration);
        }
    }

    /// Brings the choice up to date with the runs so far.
    pub fn rank(&mut self) {
        self.heaviest = self.times.heaviest(self.policy == Policy::Named);
        (self.heaviest).retain(|heavy| self.kernels[heavy.kernel].runs >= WARM_UP_RUNS);
    }

    pub fn has_seen_collective(&self) -> bool {
        self.has_seen_collective
    }

    pub fn has_record_of(&self, id: u32) -> bool {
        self.latest_record >= id
    }

    /// Counts a launch, which is a graph's if there is no `shape`. Returns the id of an earlier launch,
    /// if its record should come before the choice is made. That is so each time the kernel's
    /// launches have doubled, unless the trace has seen the last of them.
    pub fn count_launch(&mut self, shape: Option<Shape>, id: u32) -> Option<u32> {
        let previous = std::mem::replace(&mut self.latest_launch, id);
        let launches = match shape {
            Some(shape) => {
                let number = self.number_of(shape)?;
                let kernel = Some(&mut self.kernels[number]).filter(|kernel| kernel.is_wanted)?;
                &mut kernel.launches
            }
            None => &mut self.graph_launches,
        };
        let earlier = *launches;
        (launches.count, launches.latest_id) = (earlier.count + 1, id);
        let is_due = earlier.count >= WARM_UP_RUNS && earlier.count.is_power_of_two();
        let is_behind = !self.has_record_of(earlier.latest_id);
        (is_due && is_behind && self.time_spent < TIME_BUDGET).then_some(previous)
    }

    pub fn choose(&mut self, shape: Option<Shape>, now: Instant) -> Option<Method> {
        let method = match shape {
            Some(shape) => self.method_for_kernel(shape)?,
            None => self.method_for_graph()?,
        };
        if self.time_spent >= TIME_BUDGET {
            self.is_out_of_time = true;
            return None;
        }
        self.chosen_at = Some(now);
        Some(method)
    }

    /// Returns whether a launch was passed over because measuring had taken all its time.
    pub fn is_out_of_time(&self) -> bool {
        self.is_out_of_time
    }

    fn method_for_kernel(&mut self, shape: Shape) -> Option<Method> {
        let number = self.number_of(shape)?;
        let kernel = Some(&self.kernels[number]).filter(|kernel| kernel.is_wanted)?;
        if let Some(counted) = kernel.counted.filter(|counted| counted.size == shape.size)
            && self.can_sample
            && !kernel.is_sampled
        {
            let period_cycles = counted.period_cycles();
            return Some(Method::PcSampling { period_cycles });
        }
        let may_be_early = self.policy == Policy::Named || self.early_kernels < MAX_EARLY_KERNELS;
        let is_first = self.policy != Policy::Heaviest && kernel.measurements == 0;
        let is_due = self.heaviest.iter().any(|heavy| {
            (heavy.kernel, heavy.main_use.size) == (number, shape.size)
                && kernel.measurements < MAX_MEASUREMENTS
                && !(kernel.counted).is_some_and(|counted| counted.is_typical_of(heavy))
        });
        let is_chosen = is_due && self.times.is_loop() || (is_due || is_first) && may_be_early;
        is_chosen.then_some(Method::Counters)
    }

    fn method_for_graph(&self) -> Option<Method> {
        let may_sample = self.can_sample
            && !self.has_collective_in_graph
            && self.sampled_graphs < MAX_SAMPLED_GRAPHS;
        let period_cycles = GRAPH_PERIOD_CYCLES;
        (may_sample && !self.unsampled_in_graphs().is_empty())
            .then_some(Method::PcSampling { period_cycles })
    }

    fn unsampled_in_graphs(&self) -> Vec<usize> {
        let in_graphs = (self.heaviest.iter()).filter(|heavy| heavy.main_use.is_in_graph);
        let numbers = in_graphs.map(|heavy| heavy.kernel);
        numbers
            .filter(|&number| !self.kernels[number].is_sampled)
            .collect()
    }

    /// `duration` is `None` if the launch has given no counters.
    pub fn on_counted(&mut self, shape: Shape, duration: Option<u64>, now: Instant) {
        self.charge_time(now);
        let Some(number) = self.number_of(shape) else {
            return;
        };
        let is_heavy = self.heaviest.iter().any(|heavy| heavy.kernel == number);
        self.early_kernels += u32::from(!(is_heavy && self.times.is_loop()));
        let (kernel, size) = (&mut self.kernels[number], shape.size);
        kernel.measurements += 1;
        kernel.counted = duration.map(|duration| Counted { size, duration });
        kernel.is_sampled = false;
    }

    pub fn on_sampled(&mut self, shape: Shape, now: Instant) {
        self.charge_time(now);
        if let Some(number) = self.number_of(shape) {
            self.kernels[number].is_sampled = true;
        }
    }

    /// Takes the functions that a graph's samples are in. Returns the indexes of those that were sought.
    pub fn on_graph_sampled<'a>(
        &mut self,
        functions: impl Iterator<Item = &'a str>,
        now: Instant,
    ) -> Vec<usize> {
        self.charge_time(now);
        self.sampled_graphs += 1;
        let (sought, mut found) = (self.unsampled_in_graphs(), Vec::new());
        for (index, function) in functions.enumerate() {
            for &number in &sought {
                let kernel = &mut self.kernels[number];
                if kernel.symbol.to_bytes() == function.as_bytes() {
                    kernel.is_sampled = true;
                    found.push(index);
                }
            }
        }
        found.dedup();
        found
    }

    pub fn stop_sampling(&mut self) {
        self.can_sample = false;
    }

    fn charge_time(&mut self, now: Instant) {
        if let Some(start) = self.chosen_at.take() {
            self.time_spent += now - start;
        }
    }
}
