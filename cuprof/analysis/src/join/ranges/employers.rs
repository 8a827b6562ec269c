//! Deciding which thread a worker works for when several annotated threads launch kernels.
//!
//! Two threads may train at once, or one may prepare batches on the GPU beside the trainer. The
//! [lead](super::threads) is then often not the thread that waits for the worker. So every thread
//! that may be waiting is a candidate, and the history of the ranges narrows the candidates down.

use rustc_hash::FxHashMap;

/// A thread that trains has launched at least this many kernels.
const MIN_LAUNCHES: u64 = 16;
/// Workers launch at most this many kernels for each of their employer's.
const MAX_WORKER_RATIO: u64 = 16;
/// A worker that has been given work begins before other threads have launched this many kernels.
const MAX_ANSWER_DELAY: u64 = 16;
/// No backward pass lasts through this many of another thread's.
const MAX_SILENT_ROUNDS: u64 = 4;
/// A range such as `backward` ends with no worker's launch at most once in this many times.
const RANGES_PER_EMPTY_ONE: u64 = 32;
/// In a range such as `backward`, workers launch at least this many times as much as the thread itself.
const MIN_WAITING_RATIO: u64 = 4;
/// A range with no history is taken for `backward` while its thread has launched no more than this in it.
const MAX_LAUNCHES_WHILE_WAITING: u64 = 4;

const MAX_CANDIDATES: usize = 64;
const MAX_THREADS: usize = 65_536;
const MAX_NAMES: usize = 65_536;

/// The hash of a range's name.
pub type NameHash = u64;

/// Counts of launches by one thread, and by all workers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launches {
    own: u64,
    by_workers: u64,
}

/// An open range of the program's own.
#[derive(Clone, Copy, Debug)]
pub struct OwnRange {
    pub name: NameHash,
    pub launches_at_start: Launches,
}

/// What the ended ranges of one name had in them.
#[derive(Clone, Debug, Default)]
struct History {
    ranges: u64,
    ranges_without_workers: u64,
    launches: Launches,
}

impl History {
    fn always_has_workers(&self) -> bool {
        self.ranges_without_workers * RANGES_PER_EMPTY_ONE <= self.ranges
    }
}

/// An annotated thread. It *acts* when it launches, or starts or ends a range of the program's own.
#[derive(Clone, Copy, Debug, Default)]
struct Thread {
    innermost_range: Option<OwnRange>,
    launches: u64,
    launches_since_range_changed: u64,
    /// The values of the counters of [`Employers`] at its first launch, and at its latest act.
    worker_launches_at_start: u64,
    annotated_launches_at_act: u64,
    rounds_at_act: u64,
    /// Whether it has launched both before and after another annotated thread.
    has_taken_turns: bool,
    /// Whether a worker launched soon after its latest act. `None` until a worker has launched, or
    /// another thread has gone through a range of launches with none of a worker's.
    is_answered: Option<bool>,
}

#[derive(Clone, Debug, Default)]
pub struct Employers {
    threads: FxHashMap<u32, Thread>,
    /// The latest threads to have launched enough to be training.
    busy_threads: Vec<u32>,
    last_launcher: u32,
    histories: FxHashMap<NameHash, History>,
    annotated_launches: u64,
    worker_launches: u64,
    /// How many ranges such as `backward` have ended. Those that end together count once.
    rounds: u64,
    worker_launches_at_round: u64,
}

impl Employers {
    pub fn on_launch(&mut self, id: u32) {
        self.annotated_launches += 1;
        let follows_another = std::mem::replace(&mut self.last_launcher, id) != id;
        let worker_launches = self.worker_launches;
        let thread = self.act(id);
        if thread.launches == 0 {
            thread.worker_launches_at_start = worker_launches;
        }
        thread.has_taken_turns |= thread.launches > 0 && follows_another;
        thread.launches += 1;
        thread.launches_since_range_changed += 1;
        if thread.launches >= MIN_LAUNCHES && !self.busy_threads.contains(&id) {
            if self.busy_threads.len() == MAX_CANDIDATES {
                self.busy_threads.remove(0);
            }
            self.busy_threads.push(id);
        }
    }

    pub fn on_worker_launch(&mut self) {
        self.worker_launches += 1;
        let now = self.annotated_launches;
        self.judge_answers(|thread| now - thread.annotated_launches_at_act < MAX_ANSWER_DELAY);
    }

    fn judge_answers(&mut self, is_answered: impl Fn(Thread) -> bool) {
        for id in &self.busy_threads {
            if let Some(thread) = self.threads.get_mut(id) {
                thread.is_answered = thread.is_answered.or(Some(is_answered(*thread)));
            }
        }
    }

    /// Notes that a range of the program's own has started or ended on the thread.
    pub fn on_range_change(&mut self, id: u32, innermost_range: Option<OwnRange>) {
        let thread = self.act(id);
        thread.innermost_range = innermost_range;
        thread.launches_since_range_changed = 0;
    }

    pub fn launches_so_far(&self, id: u32) -> Launches {
        Launches {
            own: self.thread(id).launches,
            by_workers: self.worker_launches,
        }
    }

    pub fn learn_from_range(&mut self, id: u32, range: OwnRange) {
        let at_start = range.launches_at_start;
        if self.histories.len() >= MAX_NAMES {
            self.histories.clear();
        }
        let own = self.thread(id).launches.saturating_sub(at_start.own);
        let by_workers = self.worker_launches - at_start.by_workers;
        if own > 0 && by_workers == 0 {
            self.judge_answers(|_| false);
        }
        let history = self.histories.entry(range.name).or_default();
        history.ranges += 1;
        history.ranges_without_workers += u64::from(by_workers == 0);
        history.launches.own += own;
        history.launches.by_workers += by_workers;
        if history.always_has_workers() && self.worker_launches > self.worker_launches_at_round {
            self.rounds += 1;
            self.worker_launches_at_round = self.worker_launches;
        }
    }

    /// Fills `candidates` with the threads that may be waiting for a worker now. There is at least one.
    pub fn add_candidates(&self, lead: u32, candidates: &mut Vec<u32>) {
        let others = (self.busy_threads.iter().copied())
            .filter(|&id| id != lead && self.may_be_training(self.thread(id)));
        candidates.push(lead);
        candidates.extend(others);
        // A test that no candidate passes says nothing.
        for test in [
            Self::is_where_workers_run,
            Self::is_recent,
            Self::only_waits,
        ] {
            let passes = |id: &u32| test(self, self.thread(*id));
            if candidates.len() > 1 && candidates.iter().any(passes) {
                candidates.retain(passes);
            }
        }
    }

    /// A thread that only set the job up launched before the others began, and no worker answered it.
    fn may_be_training(&self, thread: Thread) -> bool {
        let by_workers = self.worker_launches - thread.worker_launches_at_start;
        let is_idle = thread.innermost_range.is_none() && thread.launches_since_range_changed == 0;
        !is_idle
            && (thread.has_taken_turns || thread.is_answered != Some(false))
            && by_workers <= thread.launches * MAX_WORKER_RATIO
    }

    /// Outside any range, the sign is the one kernel that PyTorch's `backward` launches before it waits.
    fn is_where_workers_run(&self, thread: Thread) -> bool {
        match thread.innermost_range {
            Some(_) => self.history(thread).is_none_or(History::always_has_workers),
            None => thread.launches_since_range_changed > 0,
        }
    }

    fn is_recent(&self, thread: Thread) -> bool {
        self.rounds - thread.rounds_at_act < MAX_SILENT_ROUNDS
    }

    /// Returns whether the thread is in a range in which it launches little itself.
    fn only_waits(&self, thread: Thread) -> bool {
        match self.history(thread) {
            Some(History { launches, .. }) => {
                launches.own * MIN_WAITING_RATIO <= launches.by_workers
            }
            None => thread.innermost_range.is_some_and(|range| {
                thread.launches.saturating_sub(range.launches_at_start.own)
                    <= MAX_LAUNCHES_WHILE_WAITING
            }),
        }
    }

    fn history(&self, thread: Thread) -> Option<&History> {
        self.histories.get(&thread.innermost_range?.name)
    }

    fn thread(&self, id: u32) -> Thread {
        self.threads.get(&id).copied().unwrap_or_default()
    }

    fn act(&mut self, id: u32) -> &mut Thread {
        if self.threads.len() >= MAX_THREADS {
            self.threads.retain(|id, _| self.busy_threads.contains(id));
        }
        let thread = self.threads.entry(id).or_default();
        thread.annotated_launches_at_act = self.annotated_launches;
        thread.rounds_at_act = self.rounds;
        thread.is_answered = None;
        thread
    }
}
