//! A loop's steps, the causes of idle time, and the findings about them.

use fixtures::Report;

use super::*;

/// A program whose host runs each kernel to its end before it goes on.
#[derive(Default)]
struct Program {
    story: Story,
    now: u64,
}

impl Program {
    fn run(&mut self, kernel: &str, microseconds: u64) -> &mut Self {
        let times = (self.now + 2, self.now + 2 + microseconds);
        self.story.launch(MAIN, self.now).kernel(kernel, times);
        self.now = times.1;
        self
    }

    fn call(&mut self, function: &str, role: Role, microseconds: u64) -> &mut Self {
        let times = (self.now, self.now + microseconds);
        self.story.call(MAIN, function, role, times);
        self.pause(microseconds)
    }

    fn pause(&mut self, microseconds: u64) -> &mut Self {
        self.now += microseconds;
        self
    }

    /// Adds a step of 12 equal layers, which takes 5,052 µs.
    fn step(&mut self) -> &mut Self {
        self.run("embed", 100);
        for _ in 0..12 {
            self.run("product", 300).run("norm", 100);
        }
        self.run("loss", 100)
    }

    fn of_steps(count: u64, mut before: impl FnMut(&mut Self, u64)) -> Self {
        let mut program = Self::default();
        program.run("initialize", 50).pause(2_000_000);
        for number in 0..count {
            before(&mut program, number);
            program.step();
        }
        program
    }

    fn report(&self) -> Result<Report> {
        self.story.report(&Filter::default())
    }
}

fn steady_steps(report: &Report) -> [u64; 2] {
    ["count", "mean_ns"].map(|field| report.0["steps"][0][field].as_u64().unwrap_or(0))
}

#[test]
fn a_step_is_no_layer_and_start_up_is_no_step() -> Result<()> {
    let report = Program::of_steps(40, |_, _| {}).report()?;
    assert_eq!(steady_steps(&report), [39, 5_052_000]);
    assert_eq!(report.0["findings"], json!([]));
    assert_eq!(report.row("kernels", "product")?["count"], 40 * 12);
    let steady = Report(report.0["steady"].clone());
    assert_eq!(steady.row("kernels", "product")?["count"], 39 * 12);
    Ok(())
}

#[test]
fn logging_and_one_checkpoint_leave_the_step_as_it_is() -> Result<()> {
    let program = Program::of_steps(100, |program, number| {
        if number % 10 == 9 {
            program.run("log", 8);
        } else if number == 70 {
            program.pause(900_000);
        }
    });
    let report = program.report()?;
    let [count, mean] = steady_steps(&report);
    assert_eq!((count, mean / 10_000), (97, 505));
    assert_eq!(report.0["steps"][0]["left_out_ns"], 905_052_000);
    Ok(())
}

#[test]
fn a_loader_that_delivers_in_bursts_is_part_of_the_step() -> Result<()> {
    let program = Program::of_steps(81, |program, number| {
        program.pause(if number % 4 == 0 { 80_000 } else { 0 });
    });
    let report = program.report()?;
    assert_eq!(steady_steps(&report), [80, 25_052_000]);
    assert_eq!(report.column("findings", "kind"), json!(["starved"]));
    let bound = report.0["findings"][0]["most_saved_ns"].as_u64();
    // The loader costs 20 ms a step, and the 5 ms of kernels could get 3% faster.
    assert!((Some(20_150_000)..Some(20_250_000)).contains(&bound));
    Ok(())
}

#[test]
fn a_wait_in_the_warm_up_explains_no_later_gap() -> Result<()> {
    let program = Program::of_steps(21, |program, number| {
        if number == 0 {
            program.call("cudaDeviceSynchronize", Role::Wait, 500_000);
        }
        program.pause(3000);
    });
    assert_eq!(
        program.report()?.column("findings", "kind"),
        json!(["starved"])
    );
    Ok(())
}

/// The slow loader's first steps are quick, since their batches were loaded during the start-up.
#[test]
fn only_a_step_that_is_slower_beyond_its_noise_fails_the_check() -> Result<()> {
    use cuprof_analysis::diff::{Check, Comparison};
    let fails = |pauses: [fn(u64) -> u64; 2]| {
        let [before, after] = pauses.map(|pause| {
            let program = Program::of_steps(30, |program, number| {
                program.pause(pause(number));
            });
            let file = saved(&program.story.file());
            crate::report::read(
                &[Input::recording(file.path())],
                &Filter::default(),
                Options::default(),
            )
        });
        let check = Check {
            fail_above_percent: 5.0,
            ignore_below_percent: 1.0,
        };
        anyhow::Ok(Comparison::of(before?, after?, Some(check)).fails)
    };
    let starved = |number| if (9..26).contains(&number) { 12_000 } else { 0 };
    assert!(fails([|_| 0, starved])?);
    assert!(!fails([
        |number| number % 2 * 9000,
        |number| number % 2 * 11_000
    ])?);
    Ok(())
}

#[test]
fn a_program_with_no_loop_has_no_steps() -> Result<()> {
    let mut program = Program::default();
    for number in 0..50 {
        program.run(&format!("kernel {number}"), 100);
    }
    let report = program.report()?;
    assert_eq!(
        [&report.0["steps"], &report.0["steady"]],
        [&json!([]), &json!(null)]
    );
    Ok(())
}

#[test]
fn steps_can_be_selected() -> Result<()> {
    let story = Program::of_steps(40, |_, _| {}).story;
    let report = story.report(&Filter {
        steps: "10..20".parse().ok(),
        ..Filter::default()
    })?;
    assert_eq!(steady_steps(&report), [10, 5_052_000]);
    assert_eq!(report.row("kernels", "product")?["count"], 120);
    Ok(())
}

#[test]
fn each_cause_of_idle_time_has_its_finding() -> Result<()> {
    for (function, role, cause, finding) in [
        (
            "cudaMalloc",
            Role::Allocate,
            "allocation",
            "allocates_in_a_loop",
        ),
        (
            "cuModuleLoadData",
            Role::Other,
            "module_load",
            "loads_in_a_loop",
        ),
        ("cudaGetDevice", Role::Other, "host", "starved"),
    ] {
        let program = Program::of_steps(21, |program, _| {
            program.call(function, role, 3000);
        });
        let report = program.report()?;
        assert_eq!(report.column("findings", "kind"), json!([finding]));
        let idle = &report.0["steady"]["idle"][0];
        assert_eq!(idle["cause"], cause);
        assert_eq!(
            idle["idle_ns"].as_u64().map(|ns| ns / 1_000_000),
            Some(20 * 3)
        );
    }
    Ok(())
}

#[test]
fn a_host_in_a_collective_waits_for_another_rank() -> Result<()> {
    let mut program = Program::of_steps(21, |program, _| {
        let times = (program.now + 1000, program.now + 29_000);
        let story = program
            .story
            .add(times, EventKind::StackSample(StackSample::new(MAIN)));
        story.events.last_mut().unwrap().stack = Some(1);
        program.pause(30_000);
    });
    for (id, file) in (0u32..).zip(["/my/train.py", "/site-packages/torch/distributed_c10d.py"]) {
        let frame = Frame::new(FrameKind::Python, "f");
        let frame = with!(frame; file: Some(file.into()), line: Some(40 + id));
        let node = StackNode {
            id,
            caller: id.checked_sub(1),
            frame: id,
        };
        (program.story.metadata).extend([Metadata::Frame { id, frame }, Metadata::Stack(node)]);
    }
    let report = program.report()?;
    assert_eq!(
        report.column("findings", "kind"),
        json!(["waits_for_a_rank"])
    );
    assert_eq!(report.column("findings", "line"), json!([40]));
    Ok(())
}

#[test]
fn a_short_gap_between_two_samples_of_one_line_is_not_that_lines() -> Result<()> {
    let mut program = Program::default();
    for _ in 0..21 {
        // The samples before and after a step's kernels both find the host loading data.
        let times = (program.now + 1000, program.now + 31_000);
        let story = (program.story).add(times, EventKind::StackSample(StackSample::new(MAIN)));
        story.events.last_mut().unwrap().stack = Some(0);
        program.pause(26_000).run("embed", 100).run("norm", 100);
        program.pause(400).run("product", 1000).run("loss", 3400);
    }
    let events = program.story.events.iter_mut();
    let launches = events.filter(|event| matches!(event.kind, EventKind::Call(_)));
    for (launch, stack) in launches.zip((1..5).cycle()) {
        launch.stack = Some(stack);
    }
    for id in 0..5 {
        let frame = Frame::new(FrameKind::Python, "main");
        let frame = with!(frame; file: Some("/my/train.py".into()), line: Some(9 + id));
        let node = StackNode {
            id,
            caller: None,
            frame: id,
        };
        (program.story.metadata).extend([Metadata::Frame { id, frame }, Metadata::Stack(node)]);
    }
    let report = program.report()?;
    let idle = report.rows("idle").iter().take(2);
    let idle: Vec<_> = idle
        .map(|row| json!([row["cause"], row["idle_ns"].as_u64().unwrap() / 1_000_000]))
        .collect();
    assert_eq!(idle, [json!(["host", 20 * 26]), json!(["launches", 8])]);
    Ok(())
}

#[test]
fn the_causes_add_up_to_the_idle_time() -> Result<()> {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let program = Program::of_steps(12, |program, _| {
            for _ in 0..4 {
                let length = 1 << random.u32(..15);
                match random.u8(..4) {
                    0 => program.call("cudaFree", Role::Allocate, length),
                    1 => program.call("cudaStreamSynchronize", Role::Wait, length),
                    2 => program.run("extra", length),
                    _ => program.pause(length),
                };
            }
        });
        let report = program.report()?;
        let causes = report
            .rows("idle")
            .iter()
            .flat_map(|row| row["idle_ns"].as_u64());
        assert_eq!(
            report.0["gpus"][0]["idle_ns"],
            causes.sum::<u64>(),
            "seed {seed}"
        );
    }
    Ok(())
}

/// Each loop is long enough to be found halfway through the file, and the second takes the first's place.
#[test]
fn the_readings_give_the_same_report_at_once_and_in_turn() -> Result<()> {
    let mut program = Program::of_steps(5500, |_, _| {});
    for _ in 0..70_000 {
        program
            .run("decode", 900)
            .run("attend", 50)
            .run("sample", 9);
    }
    let at_once = program.report()?;
    // On one of rayon's threads, the readings run in turn.
    let (in_turn, ()) = rayon::join(|| program.report(), || ());
    let in_turn = in_turn?;
    assert_eq!(steady_steps(&at_once), [70_000, 965_000]);
    for field in ["steps", "steady", "findings"] {
        assert_eq!(at_once.0[field], in_turn.0[field]);
    }
    Ok(())
}
