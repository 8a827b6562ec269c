//! Estimates under `--duty`. A period has 1,000 microseconds, and a window 100.

use super::*;

/// A program that runs a kernel of 10 µs at regular times, under cuprof's schedule of windows.
#[derive(Clone, Copy, Debug)]
struct Job {
    work: (u64, u64),
    /// When the recording ends.
    end: u64,
    /// The time from one kernel to the next, between windows and in them.
    untraced_step: u64,
    traced_step: u64,
    graph: Option<u32>,
}

impl Job {
    fn lasting(end: u64) -> Self {
        Self {
            work: (0, end),
            end,
            untraced_step: 20,
            traced_step: 20,
            graph: None,
        }
    }

    /// Returns the recording, and the starts of all kernels, traced or not.
    fn run(self) -> (Story, Vec<u64>) {
        let (window, period) = (100 * MICROSECOND, 1000 * MICROSECOND);
        let mut story = Story {
            duty: Some(Duty { window, period }),
            end: Some(self.end),
            ..Story::default()
        };
        let offset = |number: u64| ((number + 1) as f64 * 1.618_033_988_7).fract() * 900.0;
        let starts = (0..).map(|number| 1000 * number + offset(number) as u64);
        let starts = starts.skip_while(|&start| start < self.work.0);
        for start in starts.take_while(|&start| start < self.end) {
            (story.windows).push((start, self.end.min(start + 100), LaunchCounts::default()));
        }

        let (mut time, mut kernels, mut skipped) = (self.work.0, Vec::new(), None);
        while time < self.work.1 {
            kernels.push(time);
            let mut windows = story.windows.iter_mut();
            let Some((.., counts)) = windows.find(|(start, end, _)| (*start..*end).contains(&time))
            else {
                skipped = skipped.map(|count| count + 1);
                time += self.untraced_step;
                continue;
            };
            if self.graph.is_some() {
                counts.in_graphs += 1;
            } else {
                counts.traced += 1;
                counts.skipped += skipped.replace(0).unwrap_or(0);
            }
            story.range(MAIN, "step", (time, time));
            (story.launch(MAIN, time)).kernel_of(self.graph, "a", (time, time + 10));
            time += self.traced_step;
        }
        (story, kernels)
    }

    fn report(self, filter: &Filter) -> Result<fixtures::Report> {
        self.run().0.report(filter)
    }
}

fn number(value: &serde_json::Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_near(value: &serde_json::Value, expected: f64) {
    let ratio = number(value) / expected;
    assert!((0.95..1.05).contains(&ratio), "{value}, not {expected}");
}

#[test]
fn a_short_job_gets_no_estimate() -> Result<()> {
    for end in [700, 2000, 2700, 3300] {
        let (story, _) = Job::lasting(end).run();
        let report = story.report(&Filter::default())?;
        let traced: u64 = story.windows.iter().map(|window| window.2.traced).sum();
        assert_eq!(report.0["estimated"], false);
        assert_eq!(report.column("kernels", "count"), json!([traced]));
        assert_contains(&warnings(&report), "too short to estimate");
    }
    Ok(())
}

#[test]
fn a_burst_that_no_window_saw_gets_no_estimate() -> Result<()> {
    let (mut story, kernels) = Job::lasting(30_000).run();
    assert_eq!(story.report(&Filter::default())?.0["estimated"], true);
    story.windows[15].2.skipped += kernels.len() as u64;
    assert_eq!(story.report(&Filter::default())?.0["estimated"], false);
    Ok(())
}

#[test]
fn every_estimate_is_as_close_as_it_claims() -> Result<()> {
    let (mut random, mut estimates) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..200 {
        let (start, length) = (random.u64(..4000), random.u64(1000..20_000));
        let graph = (random.u8(..4) == 0).then_some(1);
        let job = Job {
            work: (start, start + length),
            end: start + length + random.u64(..3) * random.u64(..2000),
            traced_step: if graph.is_some() {
                20
            } else {
                random.u64(20..50)
            },
            graph,
            ..Job::lasting(0)
        };
        let selection = if random.bool() {
            0..job.end
        } else {
            random.u64(..job.end / 2)..random.u64(job.end / 2..job.end)
        };
        let (story, kernels) = job.run();
        let report = story.report(&between(selection.start, selection.end))?;
        if report.0["estimated"] == true {
            let truth = kernels
                .iter()
                .filter(|time| selection.contains(time))
                .count() as f64;
            let estimate = number(&report.row("kernels", "a")?["count"]);
            let claimed = number(&report.0["duty"]["error_percent"]);
            // The selection's edge can cut a window, in which one kernel stands for many.
            let allowed = estimate * claimed / 100.0 + number(&report.0["duty"]["scale"]);
            assert!(claimed <= 20.0);
            assert!(
                (estimate - truth).abs() <= allowed,
                "{job:?} {selection:?}: {estimate}, not {truth}"
            );
            estimates += 1;
        }
    }
    assert!(estimates > 80, "only {estimates} were estimated");
    Ok(())
}

#[test]
fn totals_go_by_the_launches_that_the_driver_counted() -> Result<()> {
    // The windows have 10% of the time, but only 6% of the kernels.
    let job = Job {
        traced_step: 34,
        ..Job::lasting(30_000)
    };
    let (story, kernels) = job.run();
    let (report, truth) = (story.report(&Filter::default())?, kernels.len() as f64);
    let kernel = report.row("kernels", "a")?;
    assert_near(&kernel["count"], truth);
    assert_near(&kernel["total_ns"], truth * 10_000.0);
    assert_eq!(kernel["median_ns"], 10_000);
    assert_near(&report.0["calls"][0]["count"], truth);
    assert_near(&report.0["ranges"][0]["count"], truth);
    assert_near(&report.0["gpus"][0]["idle_ns"], 30e6 - truth * 10_000.0);
    // The time at the start of a window is no gap.
    assert_eq!(report.0["gaps"][0]["duration_ns"], 24_000);
    assert_eq!(report.rows("warnings").len(), 1);
    Ok(())
}

#[test]
fn a_selection_needs_five_windows() -> Result<()> {
    let job = Job::lasting(30_000);
    let short = job.report(&between(10_000, 14_000))?;
    assert_eq!(short.0["estimated"], false);
    assert_eq!(short.column("kernels", "count"), json!([20]));

    let long = job.report(&between(10_000, 15_000))?;
    assert_near(&long.row("kernels", "a")?["count"], 250.0);
    let gpu = &long.0["gpus"][0];
    assert_eq!(number(&gpu["busy_ns"]) + number(&gpu["idle_ns"]), 5e6);

    // A selection that is long only because it reaches beyond the work is no better.
    assert_eq!(job.report(&between(28_000, 90_000))?.0["estimated"], false);
    Ok(())
}

#[test]
fn times_stay_within_the_selection() -> Result<()> {
    let job = Job {
        untraced_step: 2,
        ..Job::lasting(12_000)
    };
    assert_eq!(busy_and_idle(&job.report(&between(2000, 9000))?), [7000, 0]);
    Ok(())
}

#[test]
fn each_process_has_its_own_scale_and_a_difference_is_named() -> Result<()> {
    let steady = Job::lasting(30_000);
    let runs = [
        steady,
        Job {
            untraced_step: 4,
            ..steady
        },
    ]
    .map(Job::run);
    let files = runs.each_ref().map(|(story, _)| story.file());
    let report = report_of(&files, &Filter::default())?;
    for (gpu, (_, kernels)) in report.rows("gpus").iter().zip(&runs) {
        assert_near(&gpu["kernels"], kernels.len() as f64);
    }
    assert_contains(&warnings(&report), "not typical");
    Ok(())
}

#[test]
fn many_short_processes_support_no_estimate() -> Result<()> {
    let story = |start| {
        Job {
            work: (start, start + 2000),
            ..Job::lasting(start + 2000)
        }
        .run()
        .0
    };
    let stories: Vec<_> = (0..10).rev().map(|number| story(2000 * number)).collect();
    let report = report_of(&[file_of_all(&stories)], &Filter::default())?;
    assert_eq!(report.0["estimated"], false);
    Ok(())
}

#[test]
fn graphs_go_by_the_time_unless_tracing_slows_them_much() -> Result<()> {
    let job = Job {
        graph: Some(1),
        ..Job::lasting(30_000)
    };
    assert_near(
        &job.report(&Filter::default())?.0["graphs"][0]["kernels"],
        1500.0,
    );
    // Tracing slows each of these kernels by 2 µs, which is the most that the estimate allows for.
    let slowed = Job {
        untraced_step: 18,
        ..job
    };
    let (story, kernels) = slowed.run();
    let report = story.report(&Filter::default())?;
    let estimate = number(&report.0["graphs"][0]["kernels"]);
    let error_percent = 100.0 * (kernels.len() as f64 - estimate).abs() / estimate;
    let claimed = number(&report.0["duty"]["error_percent"]);
    assert!(error_percent <= claimed, "{error_percent}% > {claimed}%");

    let empty_kernels = Job {
        untraced_step: 1,
        traced_step: 2,
        ..job
    };
    assert_eq!(
        empty_kernels.report(&Filter::default())?.0["estimated"],
        false
    );
    Ok(())
}

#[test]
fn a_short_phase_of_quick_graphs_leaves_a_long_job_its_estimate() -> Result<()> {
    let (mut story, _) = Job::lasting(300_000).run();
    story.windows[150].2.in_graphs = 60;
    assert_eq!(story.report(&Filter::default())?.0["estimated"], true);
    Ok(())
}

#[test]
fn estimates_are_not_added_to_counts() {
    let (sampled, full) = (Job::lasting(3000).run().0.file(), Story::default().file());
    for files in [[sampled.clone(), full.clone()], [full, sampled]] {
        let error = report_of(&files, &Filter::default()).unwrap_err();
        assert_contains(&error.to_string(), "differ in --duty");
    }
}
