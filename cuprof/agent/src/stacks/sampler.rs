//! Samples the Python threads that use CUDA, to show where the host was while a GPU was idle.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use cuprof_format::StackSample;
use cupti_safe::stacks::{PythonThread, Stack};
use nix::unistd::gettid;

use crate::clock::Clock;
use crate::lock::lock;

/// The main thread is sampled, and this many of the threads that have called CUDA most lately.
const MAX_THREADS: usize = 7;
/// Each thread says that it is active at most once in this many samples.
const SAMPLES_PER_ROUND: u32 = 10;
/// Only a stalled disk leaves this many unsent. Later samples are then left out.
const MAX_UNSENT: usize = 100_000;
/// A thread with no Python reuses the main thread's stack for this long, since a sample is slow.
const MAIN_STACK_LIFETIME: Duration = Duration::from_micros(500);

/// The first Python thread that has used CUDA. When it ends, the next one to use CUDA takes its place.
static MAIN: Mutex<Option<Thread>> = Mutex::new(None);
/// The other threads that are sampled, from the one that was active last.
static ACTIVE: Mutex<Vec<Thread>> = Mutex::new(Vec::new());
static SAMPLE_COUNT: AtomicU32 = AtomicU32::new(0);
static UNSENT: Mutex<Vec<Run>> = Mutex::new(Vec::new());
static OTHER_THREAD_LABEL: LazyLock<Stack> = LazyLock::new(|| Stack::label("(another thread)"));

thread_local! {
    static LAST_ACTIVE_ROUND: Cell<Option<u32>> = const { Cell::new(None) };
    static MAIN_STACK: Cell<Option<(Instant, Stack)>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Debug)]
struct Thread {
    id: u32,
    python: PythonThread,
}

/// Samples in a row that found one thread at the same stack.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub thread: u32,
    pub stack: Stack,
    pub start: u64,
    pub end: u64,
}

pub fn start(clock: Clock) -> io::Result<()> {
    note_activity();
    let thread = thread::Builder::new().name("cuprof-stacks".into());
    thread.spawn(move || sample_until_stopped(clock)).map(drop)
}

/// Has the calling thread sampled from now on, until other threads have been more active.
#[inline]
pub fn note_activity() {
    let round = Some(SAMPLE_COUNT.load(Ordering::Relaxed) / SAMPLES_PER_ROUND);
    if LAST_ACTIVE_ROUND.replace(round) != round {
        move_to_front();
    }
}

#[cold]
fn move_to_front() {
    let Some(python) = PythonThread::current() else {
        return;
    };
    let id = gettid().as_raw() as u32;
    let thread = Thread { id, python };
    let main = *lock(&MAIN).get_or_insert(thread);
    let mut active = lock(&ACTIVE);
    active.retain(|other| other.id != id);
    if main.python != python {
        active.insert(0, thread);
        active.truncate(MAX_THREADS);
    }
}

/// Returns where the main thread is now, for work that a thread with no Python does on its behalf.
/// JAX copies and launches on such threads.
pub fn of_main_thread() -> Stack {
    if !super::are_on_for_python() {
        return Stack::EMPTY;
    }
    if let Some((time, stack)) = MAIN_STACK.get()
        && time.elapsed() < MAIN_STACK_LIFETIME
    {
        return stack;
    }
    let main = *lock(&MAIN);
    let stack = match main.map_or(Stack::EMPTY, |main| main.python.sample()) {
        Stack::EMPTY => Stack::EMPTY,
        stack => stack.join(*OTHER_THREAD_LABEL),
    };
    MAIN_STACK.set(Some((Instant::now(), stack)));
    stack
}

pub fn take_runs() -> Vec<Run> {
    mem::take(&mut lock(&UNSENT))
}

fn sample_until_stopped(clock: Clock) {
    let random = RandomState::new();
    while super::are_on() {
        // A fixed period could fall in step with the program's loop, and always find the same line.
        let count = SAMPLE_COUNT.fetch_add(1, Ordering::Relaxed);
        let pause = StackSample::PERIOD / 2 + random.hash_one(count) % StackSample::PERIOD;
        thread::sleep(Duration::from_nanos(pause));
        if super::is_in_window() {
            let main = *lock(&MAIN);
            let others = lock(&ACTIVE).clone();
            for thread in main.iter().chain(&others) {
                sample(thread, clock);
            }
        }
    }
}

fn sample(thread: &Thread, clock: Clock) {
    let (time, stack) = (clock.now(), thread.python.sample());
    if stack.is_empty() {
        return forget_if_ended(thread.id);
    }
    let mut unsent = lock(&UNSENT);
    let has_room = unsent.len() < MAX_UNSENT;
    let latest = unsent.iter_mut().rfind(|run| run.thread == thread.id);
    match latest {
        Some(run) if run.stack == stack && time - run.end < 2 * StackSample::PERIOD => {
            run.end = time
        }
        _ if has_room => unsent.push(Run {
            thread: thread.id,
            stack,
            start: time,
            end: time,
        }),
        _ => {}
    }
}

fn forget_if_ended(id: u32) {
    if !Path::new(&format!("/proc/self/task/{id}")).exists() {
        lock(&MAIN).take_if(|main| main.id == id);
        lock(&ACTIVE).retain(|thread| thread.id != id);
    }
}
