//! Deciding which thread a worker thread works for.
//!
//! A thread may wait inside the user's range while another launches its work. For PyTorch's autograd
//! threads, a recording has marks that name the waiting thread. For any other, and in a recording
//! that has no such marks, this module infers it.
//!
//! A thread is *annotated* if it is the main thread, or is ever in a range of the program's own.
//! Every other thread is a *worker*, even if a library opens ranges on it. A worker works for the
//! *lead*, which is the annotated thread that has launched the most kernels lately. That is the
//! trainer, and not a main thread that waits for it, nor a thread that loads data beside it.
//! A thread also becomes the lead if it goes through a whole range with launches while the lead
//! and its workers do nothing. If several threads launch side by side, [`super::employers`] decides.

use std::mem;

use rustc_hash::{FxHashMap, FxHashSet};

use cuprof_format::{AUTOGRAD_THREAD_PREFIX, Label, Process};

/// Ranges in these domains are never the program's own.
const LIBRARY_DOMAINS: [&str; 8] = [
    "NCCL", "nccl", "NVSHMEM", "cuBLAS", "cuBLASLt", "cuDNN", "CCCL", "TSL",
];
/// Each launch by an annotated thread multiplies the weight of all earlier launches by this.
const DECAY: f64 = 0.97;
/// With more threads than this, most have ended, and all but the lead and the main one are forgotten.
const MAX_THREADS: usize = 65_536;

/// How much a thread has launched lately.
#[derive(Clone, Copy, Debug, Default)]
struct Activity {
    weight: f64,
    /// The value of `Threads::launches` when the weight was computed.
    as_of: u64,
    /// The values of `Threads::events` at the start of its latest range and at its latest launch, or 0.
    last_range: u64,
    last_launch: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Threads {
    main: u32,
    lead: u32,
    annotated: FxHashMap<u32, Activity>,
    /// The threads that have been taken for workers. With [`MAX_THREADS`] of them, any may have been.
    workers: FxHashSet<u32>,
    /// How many of the process's `range_threads` have been taken in.
    known_range_threads: usize,
    autograd: FxHashSet<u32>,
    /// The thread whose backward pass each autograd thread is running.
    backward_callers: FxHashMap<u32, u32>,
    /// The default domain once it has had a range. Until then, the first domain that is no library's.
    own_domain: Option<String>,
    /// How many kernels annotated threads have launched.
    launches: u64,
    /// How many launches and starts of ranges there have been.
    events: u64,
    /// The value of `events` at a worker's latest launch.
    last_worker_launch: u64,
}

impl Threads {
    pub fn new(process: &Process) -> Self {
        let main = process.identity.pid;
        let mut threads = Self {
            main,
            lead: main,
            annotated: [(main, Activity::default())].into_iter().collect(),
            workers: FxHashSet::default(),
            known_range_threads: 0,
            autograd: FxHashSet::default(),
            backward_callers: FxHashMap::default(),
            own_domain: None,
            launches: 0,
            events: 0,
            last_worker_launch: 0,
        };
        threads.update(process);
        threads
    }

    /// Takes in which threads will open ranges. Returns false if that changes an earlier answer.
    pub fn update(&mut self, process: &Process) -> bool {
        if mem::replace(&mut self.known_range_threads, process.range_threads.len())
            == process.range_threads.len()
        {
            return true;
        }
        let old_domain = self.own_domain.clone();
        for noted in &process.range_threads {
            self.learn_own_domain(&noted.domain);
        }
        let mut is_unchanged = old_domain.is_none() || old_domain == self.own_domain;
        for noted in &process.range_threads {
            if self.own_domain.as_ref() == Some(&noted.domain) && self.is_worker(noted.thread) {
                self.annotated.insert(noted.thread, Activity::default());
                is_unchanged &=
                    !self.workers.contains(&noted.thread) && self.workers.len() < MAX_THREADS;
            }
        }
        is_unchanged
    }

    pub fn note_if_worker(&mut self, thread: u32) {
        if self.is_worker(thread) && self.workers.len() < MAX_THREADS {
            self.workers.insert(thread);
        }
    }

    pub fn lead(&self) -> u32 {
        self.lead
    }

    pub fn is_worker(&self, thread: u32) -> bool {
        !self.annotated.contains_key(&thread)
    }

    pub fn name(&mut self, thread: u32, name: &str) {
        if name.starts_with(AUTOGRAD_THREAD_PREFIX) && self.autograd.len() < MAX_THREADS {
            self.autograd.insert(thread);
        }
    }

    pub fn mark(&mut self, label: &Label) {
        if let Some(caller) = label.backward_caller()
            && self.backward_callers.len() < MAX_THREADS
        {
            self.backward_callers.insert(label.thread, caller);
            self.note_if_worker(caller);
        }
    }

    pub fn backward_caller(&self, thread: u32) -> Option<u32> {
        self.backward_callers.get(&thread).copied()
    }

    /// Returns whether the range is the program's own.
    pub fn enter_range(&mut self, thread: u32, label: &Label, is_lead_in_range: bool) -> bool {
        if self.autograd.contains(&thread) || label.operator_name().is_some() {
            return false;
        }
        self.learn_own_domain(&label.domain);
        if self.own_domain.as_deref() != Some(&label.domain) {
            return false;
        }
        if self.annotated.len() >= MAX_THREADS {
            let kept = [self.main, self.lead];
            self.annotated.retain(|thread, _| kept.contains(thread));
        }
        self.events += 1;
        let lead = self.annotated.get(&self.lead).copied().unwrap_or_default();
        let quiet_since = lead
            .last_range
            .max(lead.last_launch)
            .max(self.last_worker_launch);
        let activity = self.annotated.entry(thread).or_default();
        let is_new = activity.last_range == 0;
        let is_lead_waiting =
            activity.last_range > quiet_since && activity.last_launch > activity.last_range;
        activity.last_range = self.events;
        if is_lead_waiting && let Some(lead) = self.annotated.get_mut(&self.lead) {
            lead.weight = 0.0;
        }
        // A lead that is in no range may have ended, with the set-up that it was there for.
        let is_successor = !is_lead_in_range && (is_new || thread == self.main);
        if is_successor || self.weight_of(thread) >= self.weight_of(self.lead) {
            self.lead = thread;
        }
        true
    }

    pub fn launch(&mut self, thread: u32) {
        self.events += 1;
        if self.is_worker(thread) {
            self.last_worker_launch = self.events;
            return;
        }
        self.launches += 1;
        let weight = self.weight_of(thread) + 1.0;
        let activity = self.annotated.entry(thread).or_default();
        (activity.weight, activity.as_of) = (weight, self.launches);
        activity.last_launch = self.events;
        // One launch of a newcomer does not outweigh the lead's latest.
        if thread != self.lead && weight > self.weight_of(self.lead) / DECAY {
            self.lead = thread;
        }
    }

    fn weight_of(&self, thread: u32) -> f64 {
        let activity = self.annotated.get(&thread).copied().unwrap_or_default();
        let age = i32::try_from(self.launches - activity.as_of).unwrap_or(i32::MAX);
        activity.weight * DECAY.powi(age)
    }

    fn learn_own_domain(&mut self, domain: &str) {
        let is_first = self.own_domain.is_none() && !LIBRARY_DOMAINS.contains(&domain);
        if domain.is_empty() || is_first {
            self.own_domain = Some(domain.to_owned());
        }
    }
}
