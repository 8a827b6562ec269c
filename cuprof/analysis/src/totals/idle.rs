//! Gives each part of each gap a cause, and the stack that it is charged to.
//!
//! A gap ends when the GPU gets its next work. So what the launching thread did before that launch
//! explains the gap: its calls of CUDA show some of that, and the samples of its stack show the rest.

use std::collections::VecDeque;

use cuprof_format::{Call, Direction, Event, MICROSECOND, MILLISECOND, Process, Role, Task};
use serde::Serialize;

use super::stack_samples::StackSamples;
use crate::attribution::Attributions;
use crate::join::{Activity, Launch, Wait};
use crate::recent::Recent;

/// Work takes up to this long to get from a call that has returned to an idle GPU.
pub const LATENCY: u64 = 50 * MICROSECOND;
/// A longer delay from a launch to its work shows that something held the work up, such as another
/// process on the GPU. A shorter one may be only the error between the GPU's clock and the host's.
const LONGEST_USUAL_DELAY: u64 = MILLISECOND;
/// A host that only launches needs less than this from one launch to the next.
pub const LONGEST_LAUNCH_GAP: u64 = 250 * MICROSECOND;
/// Python often takes this long between two launches.
const LONGEST_UNSAMPLED_LAUNCH_GAP: u64 = MILLISECOND;
/// PyTorch can take this long, as it goes through a large model's parameters.
const LONGEST_PYTORCH_GAP: u64 = 10 * MILLISECOND;
/// A shorter gap is not worth a look at the samples.
const SHORTEST_SAMPLED_GAP: u64 = 100 * MICROSECOND;
/// In a longer gap the host does something else, which removing a wait would not mend.
pub const LONGEST_GAP_AFTER_WAIT: u64 = 10 * MILLISECOND;
/// This many of the latest allocations and loads are kept to explain a gap.
const MAX_STALLS: usize = 1024;

/// Why a GPU had no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IdleCause {
    Host,
    Launches,
    AfterWait,
    BetweenGraphs,
    Allocation,
    ModuleLoad,
    OtherRank,
    /// The work had been launched, and the GPU or the driver took its time.
    Queued,
    /// The launch was not recorded.
    Unknown,
}

impl IdleCause {
    pub fn description(self) -> &'static str {
        match self {
            Self::Host => "the host was busy outside CUDA",
            Self::Launches => "launches came too slowly",
            Self::AfterWait => "the host had just waited for the GPU",
            Self::BetweenGraphs => "the host was between CUDA graphs, or launching one",
            Self::Allocation => "the host allocated or freed memory",
            Self::ModuleLoad => "the host loaded code or prepared a graph",
            Self::OtherRank => "the host waited for another rank",
            Self::Queued => "queued work was about to start",
            Self::Unknown => "the next launch was not recorded",
        }
    }
}

/// A part of a gap.
#[derive(Clone, Copy, Debug)]
pub struct Charge {
    pub cause: IdleCause,
    pub stack: Option<u32>,
    pub duration: u64,
}

/// A call that allocates, frees or loads.
#[derive(Clone, Copy, Debug)]
struct Stall {
    start: u64,
    end: u64,
    thread: u32,
    cause: IdleCause,
    stack: Option<u32>,
}

/// What one GPU's earlier work says about its next gap.
#[derive(Clone, Copy, Debug, Default)]
pub struct GpuHistory {
    /// Without its latest wait, the host would be further ahead by the time that it was blocked. So that
    /// much of the idle time that follows is the wait's. This is what is left of it.
    lost_lead: Option<Charge>,
    last_stack: Option<u32>,
    last_was_graph: bool,
    /// When the call of the latest work returned that was no copy to the host.
    last_launch_end: u64,
    /// When the latest work ended, if it was a copy to the host.
    readback_end: Option<u64>,
}

/// The work that ends a gap.
#[derive(Clone, Copy, Debug)]
pub struct NextWork<'a> {
    pub activity: Activity<'a>,
    /// Whether this is the kernel's first run, whose launch has to load it.
    pub is_first_run: bool,
}

#[derive(Clone, Debug, Default)]
pub struct IdleAccounts {
    stalls: VecDeque<Stall>,
    latest_stall_end: u64,
    /// The cause of each function's stalls, by the id of its name.
    causes: Recent<u32, Option<IdleCause>>,
    pub samples: StackSamples,
}

impl GpuHistory {
    /// Takes each piece of work before its gap is charged. Returns the wait that came before it.
    pub fn note_wait(&mut self, activity: Activity) -> Option<Wait> {
        // JAX waits for a copy with no call of CUDA. That shows only in a host that was well ahead of
        // the GPU, and yet launched nothing until the copy had ended.
        let unseen = self
            .readback_end
            .zip(activity.launch)
            .filter(|(end, launch)| {
                launch.start >= *end
                    && end.saturating_sub(self.last_launch_end) > LONGEST_LAUNCH_GAP
            });
        let wait = activity.wait.or(unseen.map(|(end, _)| Wait {
            stack: self.last_stack,
            duration: end.saturating_sub(self.last_launch_end),
        }))?;
        self.lose_lead(
            IdleCause::AfterWait,
            wait.stack,
            wait.duration.saturating_add(LATENCY),
        );
        Some(wait)
    }

    fn lose_lead(&mut self, cause: IdleCause, stack: Option<u32>, duration: u64) {
        // Of two waits in a row, the first does the waiting.
        let is_shorter = |earlier: Charge| duration < earlier.duration && duration <= 2 * LATENCY;
        if !self.lost_lead.is_some_and(is_shorter) {
            self.lost_lead = Some(Charge {
                cause,
                stack,
                duration,
            });
        }
    }

    /// Takes each piece of work after its gap has been charged.
    pub fn note_work(&mut self, event: &Event, activity: Activity) {
        let is_readback = matches!(
            activity.gpu.task,
            Task::Copy {
                direction: Direction::DeviceToHost,
                ..
            }
        );
        // A wait in the warm-up is no fault of the steady steps.
        if activity.interval.is_none() {
            self.lost_lead = None;
        }
        self.readback_end = is_readback.then(|| event.end());
        if let Some(launch) = activity.launch {
            self.last_stack = launch.stack;
            if !is_readback {
                self.last_launch_end = launch.end;
            }
        }
        self.last_was_graph = activity.gpu.graph.is_some();
    }
}

impl IdleAccounts {
    #[inline]
    pub fn add_call(&mut self, process: &Process, event: &Event, call: Call) {
        let cause = match call.role {
            Role::Allocate => Some(IdleCause::Allocation),
            Role::Other => *(self.causes).get_or_insert_with(call.name, || {
                prepares_work(process.name(call.name)).then_some(IdleCause::ModuleLoad)
            }),
            _ => None,
        };
        // The driver's call inside the runtime's is left out.
        let is_inside = |last: &Stall| last.thread == call.thread && event.start < last.end;
        if let Some(cause) = cause.filter(|_| !self.stalls.back().is_some_and(is_inside)) {
            if self.stalls.len() == MAX_STALLS {
                self.stalls.pop_front();
            }
            self.latest_stall_end = self.latest_stall_end.max(event.end());
            self.stalls.push_back(Stall {
                start: event.start,
                end: event.end(),
                thread: call.thread,
                cause,
                stack: event.stack,
            });
        }
    }

    /// Splits the gap from `start` to `end` into charges that add up to it.
    pub fn charge(
        &mut self,
        (process, attributions): (&Process, &mut Attributions),
        history: &mut GpuHistory,
        (start, end): (u64, u64),
        next: NextWork,
        mut add: impl FnMut(Charge),
    ) {
        let mut left = end - start;
        let mut take = |cause, stack, most: u64| {
            let duration = most.min(left);
            left -= duration;
            if duration > 0 {
                add(Charge {
                    cause,
                    stack,
                    duration,
                });
            }
            left
        };
        let Some(launch) = next.activity.launch else {
            take(IdleCause::Unknown, next.activity.stack, u64::MAX);
            return;
        };
        let is_graph = next.activity.gpu.graph.is_some();
        if was_queued(launch, start, is_graph) {
            take(IdleCause::Queued, next.activity.stack, u64::MAX);
            return;
        }

        let gap_end = end;
        let end = end_of_hosts_part(next.activity, (start, gap_end));
        take(IdleCause::Queued, next.activity.stack, gap_end - end);

        let overlap = |from: u64, to: u64| to.min(end).saturating_sub(from.max(start));
        for stall in self.stalls_of(launch.thread, start) {
            take(stall.cause, stall.stack, overlap(stall.start, stall.end));
            // A free waits for the GPU.
            if (stall.start.saturating_add(LATENCY)..stall.end).contains(&start) {
                history.lose_lead(stall.cause, stall.stack, start - stall.start);
            }
        }
        let in_launch = overlap(launch.start, launch.end);
        let is_loading = next.is_first_run && !is_graph && in_launch >= LONGEST_LAUNCH_GAP;
        let rest = take(
            IdleCause::ModuleLoad,
            launch.stack,
            if is_loading { in_launch } else { 0 },
        );

        let sampled = if rest >= SHORTEST_SAMPLED_GAP {
            (self.samples).during(
                (start, end),
                launch.thread,
                (history.last_stack, launch.stack),
            )
        } else {
            Vec::new()
        };
        let is_loading_data = (sampled.first())
            .is_some_and(|&(stack, _)| attributions.of(process, Some(stack)).is_in_data_loader);
        if let Some(lead) = &mut history.lost_lead
            && rest < LONGEST_GAP_AFTER_WAIT
            && !is_loading_data
        {
            take(lead.cause, lead.stack, lead.duration);
            lead.duration = lead.duration.saturating_sub(rest);
        }

        let short_cause = if is_graph || history.last_was_graph {
            IdleCause::BetweenGraphs
        } else {
            IdleCause::Launches
        };
        let outside_cuda = take(
            short_cause,
            launch.stack,
            if is_loading { 0 } else { in_launch },
        );
        let launches = [history.last_stack, launch.stack];
        let longest_launch_gap = sampled
            .first()
            .map_or(LONGEST_UNSAMPLED_LAUNCH_GAP, |&(stack, _)| {
                longest_launch_gap(process, attributions, stack, launches)
            });
        if rest.saturating_sub(in_launch) < longest_launch_gap {
            take(short_cause, launch.stack, u64::MAX);
            return;
        }
        for &(stack, share) in &sampled {
            let is_waiting = attributions.of(process, Some(stack)).is_in_distributed;
            let cause = if is_waiting && process.identity.world_size != Some(1) {
                IdleCause::OtherRank
            } else {
                IdleCause::Host
            };
            take(
                cause,
                Some(stack),
                (outside_cuda as f64 * share).ceil() as u64,
            );
        }
        take(IdleCause::Host, launch.stack, u64::MAX);
    }

    /// Returns the thread's stalls that ended after `time`. A thread's calls end in their order.
    fn stalls_of(&self, thread: u32, time: u64) -> impl Iterator<Item = &Stall> {
        let may_have_any = self.latest_stall_end > time;
        let stalls = self.stalls.iter().rev().take_while(move |_| may_have_any);
        stalls
            .filter(move |stall| stall.thread == thread)
            .take_while(move |stall| stall.end > time)
    }
}

/// Returns how long a gap can be and still be the cost of launching, given where a sample found the host.
fn longest_launch_gap(
    process: &Process,
    attributions: &mut Attributions,
    sample: u32,
    launches: [Option<u32>; 2],
) -> u64 {
    let sampled = attributions.of(process, Some(sample)).clone();
    let is_launchers = |stack| attributions.of(process, stack).frame == sampled.frame;
    if sampled.is_in_data_loader {
        0
    } else if sampled.is_in_pytorch {
        LONGEST_PYTORCH_GAP
    } else if sampled.is_in_module || launches.into_iter().any(is_launchers) {
        LONGEST_UNSAMPLED_LAUNCH_GAP
    } else {
        0
    }
}

/// Returns until when the host is to blame for a gap. From then on, the next work was queued.
pub fn end_of_hosts_part(next: Activity, (start, end): (u64, u64)) -> u64 {
    let is_held_up = |launch: &&Launch| end.saturating_sub(launch.end) > LONGEST_USUAL_DELAY;
    (next.launch.filter(is_held_up)).map_or(end, |launch| launch.end.max(start))
}

/// Returns whether the work had reached the GPU when that fell idle. A graph's nodes are all there once
/// its launch has returned.
fn was_queued(launch: &Launch, idle_since: u64, is_graph: bool) -> bool {
    launch
        .end
        .saturating_add(if is_graph { 0 } else { LATENCY })
        < idle_since
}

fn prepares_work(function: &str) -> bool {
    let words = [
        "Load",
        "Unload",
        "cuLink",
        "Instantiate",
        "Upload",
        "ExecUpdate",
        "CtxCreate",
        "CtxRetain",
    ];
    words.iter().any(|word| function.contains(word))
}
