//! No recording upsets the report or an export, or makes them disagree.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;

use clap::ValueEnum;
use fastrand::Rng;

use crate::export::{Format, Time, export, kineto};
use crate::report;
use crate::screen::Screen;
use cuprof_analysis::bound;
use cuprof_analysis::{Filter, Input, Options};
use cuprof_format::synthetic::{any_event, any_number, file_of, h100, mangled_events, saved};
use cuprof_format::*;

/// Checks that each process with GPU activity gets a trace, which is JSON and has a rank of its own.
fn check_kineto_traces(paths: &[Input], report: &cuprof_analysis::model::Report, seed: u64) {
    let Ok(plan) = kineto::Plan::new(report) else {
        return assert!(report.gpus.is_empty(), "seed {seed}");
    };
    let folder = tempfile::tempdir().unwrap();
    let path_of = |rank: u32| folder.path().join(rank.to_string());
    let create = |rank| Ok(File::create_new(path_of(rank))?);
    kineto::write(paths, report, &plan, create).unwrap();
    for gpu in &report.gpus {
        let rank = plan.ranks[&gpu.process];
        let text = fs::read(path_of(rank)).unwrap();
        let trace: serde_json::Value = serde_json::from_slice(&text).unwrap();
        assert_eq!(trace["distributedInfo"]["rank"], rank, "seed {seed}");
    }
}

/// Returns how many rows of each kind the CSV export has.
fn count_rows(paths: &[Input], report: &cuprof_analysis::model::Report) -> HashMap<String, u64> {
    let (mut table, mut counts) = (Vec::new(), HashMap::new());
    export(paths, report, Format::Csv, Time::Busy, &mut table).unwrap();
    let mut reader = csv::Reader::from_reader(&table[..]);
    let kind = reader
        .headers()
        .unwrap()
        .iter()
        .position(|name| name == "kind");
    for row in reader.records() {
        *counts
            .entry(row.unwrap()[kind.unwrap()].to_owned())
            .or_default() += 1;
    }
    counts
}

/// Returns a frame and a stack. The stack can be its own caller.
fn any_stack(random: &mut Rng, id: u32) -> [Metadata; 2] {
    let kinds = [
        FrameKind::Python,
        FrameKind::Native,
        FrameKind::Backward,
        FrameKind::Operation,
    ];
    let functions = ["", "é.forward", "torch_dynamo_resume_in_f_at_9", "a;b\n"];
    let files = [
        "",
        "/",
        "/dev/stdin",
        "/a/site-packages/torch/utils/data/é.py",
        "<string>",
    ];
    let frame = with!(Frame::new(random.choice(kinds).unwrap(), random.choice(functions).unwrap());
        file: random.choice(files).map(Into::into), line: Some(any_number(random) as u32), checksum: Some(0));
    let caller = (random.u8(..50) == 0).then_some(id).or(id.checked_sub(1));
    [
        Metadata::Frame { id, frame },
        Metadata::Stack(StackNode {
            id,
            caller,
            frame: id,
        }),
    ]
}

/// Returns random events, or at times a few of them over and over, which makes a loop.
fn any_events(random: &mut Rng) -> Vec<Event> {
    let events: Vec<Event> = (0..random.usize(..150))
        .map(|_| any_event(random))
        .collect();
    if random.u8(..4) > 0 {
        return events;
    }
    let pace = any_number(random) / 100 + 1;
    let looped = events[..events.len().min(12)]
        .iter()
        .cycle()
        .take(100)
        .zip(0..);
    looped
        .map(|(event, index)| with!(event.clone(); start: pace * index))
        .collect()
}

/// The checksums are right, so the nonsense gets all the way to the output.
#[test]
fn fuzzed_recordings_give_results_or_an_error() {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap());
    let mut reports = 0;
    for seed in 0..rounds {
        let random = &mut Rng::with_seed(seed);
        let [a, b, c, d, e, f] = [(); 6].map(|()| any_number(random));
        let device = with!(h100(); sms: a as u32, warps_per_sm: b as u32, blocks_per_sm: c as u32, registers_per_sm: d as u32, shared_bytes_per_sm: e as u32);
        let metric = |name: &str| Metric::new(name.into(), None);
        let metrics = Metrics {
            device: 0,
            metrics: bound::METRICS.map(metric).into(),
        };
        let mut metadata = vec![
            Metadata::Device(device),
            Metadata::Metrics(metrics.clone()),
            Metadata::Name {
                id: 0,
                text: "_Z1fIiE\0".into(),
            },
        ];
        for (start, time) in [(a, b), (c, d), (e, f)].into_iter().take(random.usize(..4)) {
            metadata.extend([
                Metadata::WindowStart { time: start },
                Metadata::WindowEnd(WindowEnd::new(
                    time,
                    Some(a),
                    LaunchCounts {
                        traced: b,
                        skipped: c,
                        in_graphs: d,
                    },
                )),
            ]);
        }
        metadata.extend((0..4).flat_map(|id| any_stack(random, id)));
        metadata.push(Metadata::TensorPeak(with!(TensorPeak::default();
            bytes: a, shares: vec![Share { stack: Some(0), bytes: b }; 2])));
        let events = any_events(random);
        let run = with!(Run::default(); duty: random.bool().then_some(Duty {
            window: e,
            period: f,
        }));
        let file = file_of([
            (NO_PROCESS, Contents::Metadata(vec![Metadata::Run(run)])),
            (
                NO_PROCESS,
                Contents::Metadata(vec![Metadata::Metrics(metrics)]),
            ),
            (NO_PROCESS, Contents::Events(events.clone())),
            (1, Contents::Metadata(metadata)),
            (1, Contents::Events(events)),
        ]);
        let file = [file, mangled_events(random)].concat();
        let filter = match random.u8(..3) {
            0 => Filter {
                range: Some("range 1".into()),
                ..Filter::default()
            },
            1 => Filter {
                from: Some(a),
                to: Some(f),
                ..Filter::default()
            },
            2 if random.u8(..4) == 0 => Filter {
                steps: "1..4".parse().ok(),
                ..Filter::default()
            },
            _ => Filter::default(),
        };
        let files = [saved(&file), saved(&file)];
        let paths = files.each_ref().map(|file| Input::recording(file.path()));
        let options = Options {
            keeps_stack_times: true,
            ..Options::default()
        };
        if let Ok(report) = report::read(&paths, &filter, options) {
            assert!(report::text::render(&report, Screen::plain(3)).ends_with('\n'));
            let format = *random.choice(Format::value_variants()).unwrap();
            if format == Format::Kineto {
                check_kineto_traces(&paths, &report, seed);
            } else {
                export(&paths, &report, format, Time::Idle, io::sink()).unwrap();
            }
            if !report.estimated {
                let rows = count_rows(&paths, &report);
                let kernels: u64 = report.kernels.iter().map(|kernel| kernel.count).sum();
                let calls: u64 = report.calls.iter().map(|calls| calls.count).sum();
                let exported = ["kernel", "call"].map(|kind| rows.get(kind).copied().unwrap_or(0));
                assert_eq!(exported, [kernels, calls], "seed {seed}");
            }
            reports += 1;
        }
    }
    assert!(
        reports > rounds / 2,
        "only {reports} got as far as a report"
    );
}
