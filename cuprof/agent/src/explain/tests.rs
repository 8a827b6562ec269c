//! The choice of launches, in made-up programs.

use std::collections::HashMap;
use std::ffi::CString;
use std::time::{Duration, Instant};

use cupti_safe::range_profiler::Method;

use super::chooser::{Chooser, MAX_EARLY_KERNELS, Policy, Shape, TIME_BUDGET};
use crate::kernel_filter::KernelFilter;
use crate::protocol::Measuring;

/// A program whose records reach the chooser only when it waits for them.
struct Program {
    chooser: Chooser,
    now: Instant,
    measuring_time: Duration,
    id: u32,
    /// The name, the blocks, the launch, the duration, and whether a graph ran it.
    unsent: Vec<(CString, u32, u32, Option<u64>, bool)>,
    launches: HashMap<String, u32>,
    /// What was measured, such as `a:3 counted`, where 3 is the number of that kernel's launch.
    log: Vec<String>,
}

fn shape(name: &CString, blocks: u32) -> Shape<'_> {
    Shape::new(name, [blocks, 1, 1], [256, 1, 1], 0)
}

impl Program {
    fn new(policy: Policy, kernel: Option<&str>) -> Self {
        let options = Measuring {
            metrics: Vec::new(),
            explains: true,
            kernel: kernel.map(Into::into),
            skip: None,
            launch_limit: 1,
            collectives: false,
        };
        Self {
            chooser: Chooser::new(policy, KernelFilter::new(&options).unwrap()),
            now: Instant::now(),
            measuring_time: Duration::from_millis(500),
            id: 0,
            unsent: Vec::new(),
            launches: HashMap::new(),
            log: Vec::new(),
        }
    }

    fn choose(&mut self, shape: Option<Shape>) -> Option<Method> {
        self.id += 1;
        if self.chooser.count_launch(shape, self.id).is_some() {
            for (name, blocks, id, duration, is_in_graph) in self.unsent.drain(..) {
                (self.chooser).add_run(self::shape(&name, blocks), id, duration, is_in_graph);
            }
            self.chooser.rank();
        }
        let method = self.chooser.choose(shape, self.now)?;
        self.now += self.measuring_time;
        Some(method)
    }

    fn launch_sized(&mut self, name: &str, blocks: u32, microseconds: u64) {
        let count = self.launches.entry(name.into()).or_default();
        *count += 1;
        let (launch, symbol) = (format!("{name}:{count}"), CString::new(name).unwrap());
        let (shape, mut duration) = (shape(&symbol, blocks), Some(microseconds * 1000));
        match self.choose(Some(shape)) {
            Some(Method::Counters) => {
                (self.chooser).on_counted(shape, duration.take(), self.now);
                self.log.push(format!("{launch} counted"));
            }
            Some(_) => {
                self.chooser.on_sampled(shape, self.now);
                self.log.push(format!("{launch} sampled"));
            }
            None => {}
        }
        (self.unsent).push((symbol, blocks, self.id, duration, false));
    }

    fn run(&mut self, rounds: u32, kernels: &[(&str, u64)]) {
        for _ in 0..rounds {
            for &(name, microseconds) in kernels {
                self.launch_sized(name, 1000, microseconds);
            }
        }
    }

    fn launch_graph(&mut self, kernels: &[(&str, u64)]) {
        if self.choose(None).is_some() {
            let names = kernels.iter().map(|&(name, _)| name);
            for index in self.chooser.on_graph_sampled(names, self.now) {
                self.log.push(format!("{} sampled", kernels[index].0));
            }
        }
        for &(name, microseconds) in kernels {
            let (symbol, duration) = (CString::new(name).unwrap(), Some(microseconds * 1000));
            self.unsent.push((symbol, 1000, self.id, duration, true));
        }
    }
}

#[test]
fn the_heavy_kernels_are_measured_once_after_their_warm_up() {
    let mut program = Program::new(Policy::Heaviest, None);
    program.run(1, &[("fill", 5000)]);
    program.run(
        100,
        &[
            ("a", 900),
            ("tiny", 2),
            ("b", 300),
            ("ncclDevKernel_AllReduce", 900),
        ],
    );
    let expected = ["a:3 counted", "b:3 counted", "a:4 sampled", "b:4 sampled"];
    assert_eq!(program.log, expected);
}

#[test]
fn a_first_launch_counts_unless_the_later_ones_differ() {
    let mut program = Program::new(Policy::FirstAndHeaviest, None);
    program.run(1, &[("once", 50), ("steady", 500), ("cold", 5000)]);
    let first = ["once:1 counted", "steady:1 counted", "cold:1 counted"];
    assert_eq!(program.log, first);
    program.run(20, &[("steady", 500), ("cold", 500)]);
    let later = [
        "steady:2 sampled",
        "cold:2 sampled",
        "cold:3 counted",
        "cold:4 sampled",
    ];
    assert_eq!(program.log[3..], later);
}

#[test]
fn a_kernel_is_measured_at_the_size_that_has_most_of_its_time() {
    let mut program = Program::new(Policy::Heaviest, None);
    for _ in 0..10 {
        program.launch_sized("_Z3addv", 1, 2);
        program.launch_sized("_Z3addv", 100_000, 400);
    }
    assert_eq!(program.log, ["_Z3addv:4 counted", "_Z3addv:6 sampled"]);
}

#[test]
fn an_autotuners_trials_leave_time_for_the_loop() {
    let mut program = Program::new(Policy::Heaviest, None);
    for trial in 0..200 {
        program.run(50, &[(&format!("trial{trial}"), 500)]);
    }
    assert_eq!(program.log.len(), 2 * MAX_EARLY_KERNELS as usize);
    program.run(70, &[("trial150", 500), ("a", 200), ("b", 200)]);
    for kernel in ["trial150:", "a:", "b:"] {
        let entries = program.log.iter().filter(|entry| entry.starts_with(kernel));
        assert_eq!(entries.count(), 2, "{kernel} {:?}", program.log);
    }
}

#[test]
fn named_kernels_are_measured_however_light_until_the_time_is_up() {
    let mut program = Program::new(Policy::Named, Some("^tiny"));
    program.run(9, &[("a", 900), ("tiny", 1)]);
    assert_eq!(program.log, ["tiny:1 counted", "tiny:2 sampled"]);
    assert!(!program.chooser.is_out_of_time());
    program.measuring_time = TIME_BUDGET;
    program.run(9, &[("tiny2", 1), ("tiny3", 1)]);
    assert_eq!(program.log[2..], ["tiny2:1 counted"]);
    assert!(program.chooser.is_out_of_time());
}

#[test]
fn graphs_are_sampled_until_their_heavy_kernels_have_been_seen() {
    let mut program = Program::new(Policy::Heaviest, None);
    for _ in 0..50 {
        program.launch_graph(&[("a", 900), ("tiny", 1)]);
        program.launch_graph(&[("b", 900)]);
    }
    program.log.sort();
    assert_eq!(program.log, ["a sampled", "b sampled"]);

    let mut program = Program::new(Policy::Heaviest, None);
    (0..50).for_each(|_| program.launch_graph(&[("a", 900), ("ncclDevKernel_AllReduce", 1)]));
    assert_eq!(program.log, [""; 0]);
}

#[test]
fn a_launch_that_always_fails_is_tried_once() {
    let (mut program, name) = (Program::new(Policy::Named, Some(".")), c"bad".into());
    let mut attempts = 0;
    for _ in 0..100 {
        if program.choose(Some(shape(&name, 1))).is_some() {
            (program.chooser).on_counted(shape(&name, 1), None, program.now);
            attempts += 1;
        }
    }
    assert_eq!(attempts, 1);
}
