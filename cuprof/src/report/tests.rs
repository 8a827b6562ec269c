//! Reports of made-up recordings. Times are in microseconds.

mod duty;
mod gpus;
mod kernel_names;
mod limits;
mod metadata;
mod ranks;
mod steps;
mod waits;

use anyhow::{Context, Result};
use cuprof_analysis::{Filter, Input, Options};
use cuprof_format::synthetic::{file_of, h100, saved};
use cuprof_format::*;
use fixtures::assert_contains;
use serde_json::json;

use crate::export::{Format, Time, export};
use crate::screen::Screen;

const MAIN: u32 = 100;

/// A builder for what one process of a made-up recording did.
#[derive(Default)]
struct Story {
    /// The process's identity. A pid of 0 stands for `MAIN`.
    identity: Identity,
    host: String,
    started: u64,
    /// When the recording ends. `None` stands for long after everything else.
    end: Option<u64>,
    duty: Option<Duty>,
    /// The traced windows. With none, the process is traced throughout.
    windows: Vec<(u64, u64, LaunchCounts)>,
    names: Vec<String>,
    metadata: Vec<Metadata>,
    events: Vec<Event>,
    last_id: u32,
}

impl Story {
    fn add(&mut self, (start, end): (u64, u64), kind: EventKind) -> &mut Self {
        let (start, duration) = (start * MICROSECOND, Some((end - start) * MICROSECOND));
        self.events
            .push(Event::new(start, duration, self.last_id, kind));
        self
    }

    fn name(&mut self, name: &str) -> u32 {
        if !self.names.iter().any(|known| known == name) {
            self.names.push(name.into());
        }
        self.names.iter().position(|known| known == name).unwrap() as u32
    }

    fn call(&mut self, thread: u32, name: &str, role: Role, times: (u64, u64)) -> &mut Self {
        self.last_id += 1;
        let name = self.name(name);
        self.add(times, EventKind::Call(Call::new(name, role, thread)))
    }

    fn launch(&mut self, thread: u32, time: u64) -> &mut Self {
        self.call(thread, "cudaLaunchKernel", Role::Launch, (time, time + 1))
    }

    /// Adds a kernel that the latest call launched.
    fn kernel_of(&mut self, graph: Option<u32>, name: &str, times: (u64, u64)) -> &mut Self {
        let (name, grid, block) = (self.name(name), [1000, 1, 1], [256, 1, 1]);
        let task = Task::Kernel(with!(Kernel::default(); name: name, grid: grid, block: block));
        self.add(times, EventKind::Gpu(GpuActivity::new(0, 7, graph, task)))
    }

    fn kernel(&mut self, name: &str, times: (u64, u64)) -> &mut Self {
        self.kernel_of(None, name, times)
    }

    fn range(&mut self, thread: u32, text: &str, (start, end): (u64, u64)) -> &mut Self {
        self.last_id += 1;
        let label = Label::new(thread, "", text);
        self.add((start, start), EventKind::RangeStart(label))
            .add((end, end), EventKind::RangeEnd)
    }

    fn contents(&self) -> [Contents; 2] {
        let identity = with!(self.identity.clone(); pid: if self.identity.pid == 0 {
            MAIN
        } else {
            self.identity.pid
        });
        let run =
            with!(Run::default(); duty: self.duty, host: self.host.clone(), started: self.started);
        let mut metadata = vec![
            Metadata::Run(run),
            Metadata::Process(identity),
            Metadata::Device(h100()),
        ];
        let always = (self.windows.is_empty()).then_some((0, 1 << 30, LaunchCounts::default()));
        for (start, end, launches) in self.windows.iter().copied().chain(always) {
            let (time, dropped) = (end * MICROSECOND, Some(0));
            metadata.push(Metadata::WindowStart {
                time: start * MICROSECOND,
            });
            metadata.push(Metadata::WindowEnd(WindowEnd::new(time, dropped, launches)));
        }
        metadata.extend(self.metadata.clone());
        metadata.push(Metadata::Finished);
        metadata.extend(
            (0..)
                .zip(self.names.clone())
                .map(|(id, text)| Metadata::Name { id, text }),
        );
        [
            Contents::Metadata(metadata),
            Contents::Events(self.events.clone()),
        ]
    }

    fn file(&self) -> Vec<u8> {
        file_of_all(std::slice::from_ref(self))
    }

    fn report(&self, filter: &Filter) -> Result<fixtures::Report> {
        report_of(&[self.file()], filter)
    }
}

/// Returns one recording with a process for each story.
fn file_of_all(stories: &[Story]) -> Vec<u8> {
    let processes = (1..).zip(stories);
    let contents =
        processes.flat_map(|(number, story)| story.contents().map(|contents| (number, contents)));
    let end = Metadata::End(End::new(
        stories[0].end.map_or(1 << 40, |end| end * MICROSECOND),
        Some(0),
        None,
    ));
    let end = cuprof_format::synthetic::block_of(1, json!([end]).to_string().as_bytes());
    [file_of(contents), end].concat()
}

fn report_of(files: &[Vec<u8>], filter: &Filter) -> Result<fixtures::Report> {
    let files: Vec<_> = files.iter().map(|bytes| saved(bytes)).collect();
    let paths: Vec<_> = files
        .iter()
        .map(|file| Input::recording(file.path()))
        .collect();
    let report = super::read(&paths, filter, Options::default())?;
    assert!(super::text::render(&report, Screen::plain(3)).ends_with('\n'));
    Ok(fixtures::Report(serde_json::to_value(report)?))
}

/// Returns the text of an export of `files`.
fn export_of(files: &[Vec<u8>], format: Format) -> Result<String> {
    let files: Vec<_> = files.iter().map(|bytes| saved(bytes)).collect();
    let paths: Vec<_> = files
        .iter()
        .map(|file| Input::recording(file.path()))
        .collect();
    let (report, mut text) = (
        super::read(&paths, &Filter::default(), format.report_options())?,
        Vec::new(),
    );
    export(&paths, &report, format, Time::Busy, &mut text)?;
    Ok(String::from_utf8(text)?)
}

/// Returns one column of the CSV export of `files`.
fn exported_column(files: &[Vec<u8>], name: &str) -> Result<Vec<String>> {
    let text = export_of(files, Format::Csv)?;
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let column = reader.headers()?.iter().position(|header| header == name);
    let column = column.context("there is no such column")?;
    let cells = reader.records().map(|row| Ok(row?[column].to_owned()));
    cells.collect()
}

fn in_range(name: &str) -> Filter {
    Filter {
        range: Some(name.into()),
        ..Filter::default()
    }
}

fn busy_and_idle(report: &fixtures::Report) -> [u64; 2] {
    ["busy_ns", "idle_ns"].map(|field| report.0["gpus"][0][field].as_u64().unwrap() / MICROSECOND)
}

fn between(from: u64, to: u64) -> Filter {
    Filter {
        from: Some(from * MICROSECOND),
        to: Some(to * MICROSECOND),
        ..Filter::default()
    }
}

fn warnings(report: &fixtures::Report) -> String {
    report.0["warnings"].to_string()
}

#[test]
fn a_copy_of_a_recording_does_not_count_twice() -> Result<()> {
    let file = |started| {
        let mut story = Story {
            started,
            ..Story::default()
        };
        story.kernel("a", (0, 10)).file()
    };
    report_of(&[file(1), file(2)], &Filter::default())?.assert_whole();
    let error = report_of(&[file(1), file(1)], &Filter::default()).unwrap_err();
    assert_contains(&error.to_string(), "is given twice");
    Ok(())
}

#[test]
fn separate_runs_get_a_warning_and_ranks_that_overlap_get_none() -> Result<()> {
    let warnings = |starts: [u64; 3]| -> Result<String> {
        let files = starts.map(|start| {
            let mut story = Story {
                started: start * MICROSECOND,
                end: Some(100),
                ..Story::default()
            };
            story.kernel("a", (0, 10)).file()
        });
        Ok(report_of(&files, &Filter::default())?.0["warnings"].to_string())
    };
    assert_eq!(warnings([1000, 1099, 1050])?, "[]");
    for starts in [[1000, 1050, 1101], [1101, 1000, 1050]] {
        assert_contains(&warnings(starts)?, "adds up separate runs");
    }
    Ok(())
}

#[test]
fn overlapping_kernels_count_once_as_busy_and_a_gap_has_its_cause() -> Result<()> {
    let mut story = Story::default();
    story
        .kernel("a", (100, 200))
        .kernel("a", (150, 300))
        .kernel("a", (160, 170));
    story.kernel("a", (310, 320)).kernel("a", (1320, 1330));
    story
        .range(MAIN, "outer", (0, 2000))
        .range(MAIN, "inner", (400, 1200))
        .range(MAIN, "brief", (330, 340));
    story
        .call(MAIN, "cudaFree", Role::Allocate, (250, 420))
        .call(MAIN, "cudaMalloc", Role::Allocate, (500, 1100));

    let report = story.report(&Filter::default())?;
    report.assert_whole();
    assert_eq!(busy_and_idle(&report), [220, 1010]);
    assert_eq!(report.column("kernels", "total_ns"), json!([280_000]));
    assert_eq!(
        report.column("gaps", "duration_ns"),
        json!([1_000_000, 10_000])
    );
    assert_eq!(
        report.column("gaps", "call"),
        json!(["cudaMalloc", "cudaFree"])
    );
    assert_eq!(report.column("gaps", "call_ns"), json!([600_000, 10_000]));
    assert_eq!(report.column("gaps", "range"), json!(["inner", "outer"]));

    let (from, to) = (Some(305 * MICROSECOND), Some(1000 * MICROSECOND));
    let selection = story.report(&Filter {
        steps: None,
        from,
        to,
        range: None,
    })?;
    assert_eq!(busy_and_idle(&selection), [10, 5 + 680]);
    assert_eq!(selection.column("calls", "name"), json!(["cudaMalloc"]));
    assert_eq!(selection.row("ranges", "outer")?["host_ns"], 695_000);
    Ok(())
}

#[test]
fn the_median_and_the_p99_are_durations_that_occurred() -> Result<()> {
    let mut story = Story::default();
    for index in 1..=200 {
        story.kernel("a", (1000 * index, 1000 * index + index));
    }
    let report = story.kernel("b", (0, 12_345)).report(&Filter::default())?;
    assert_eq!(
        report.column("kernels", "median_ns"),
        json!([100_000, 12_300_000])
    );
    assert_eq!(
        report.column("kernels", "p99_ns"),
        json!([198_000, 12_300_000])
    );
    Ok(())
}

#[test]
fn work_belongs_to_the_ranges_that_it_was_launched_in() -> Result<()> {
    let mut story = Story::default();
    story
        .range(MAIN, "step, op_id = 7", (100, 200))
        .range(MAIN, "step", (110, 190))
        .range(2, "loader", (0, 900));
    story.launch(MAIN, 50).kernel("before", (105, 500));
    // The GPU's clock can be a little ahead.
    story.launch(MAIN, 120).kernel("own", (118, 119));
    story.launch(1, 130).kernel("backward", (500, 520));
    story.launch(2, 140).kernel("another's", (530, 830));
    story.launch(MAIN, 250).kernel("after", (900, 910));

    let report = story.report(&Filter::default())?;
    assert_eq!(report.column("ranges", "name"), json!(["loader", "step"]));
    assert_eq!(report.column("ranges", "gpu_ns"), json!([300_000, 21_000]));

    let step = story.report(&in_range("step"))?;
    assert_eq!(
        step.column("kernels", "name"),
        json!(["another's", "backward", "own"])
    );
    assert_eq!(busy_and_idle(&step), [321, 10]);
    let error = story.report(&in_range("stpe")).unwrap_err().to_string();
    assert_eq!(
        error,
        r#"no NVTX range is called "stpe". There are "loader", "step""#
    );
    Ok(())
}

#[test]
fn a_graphs_launches_are_counted_in_whatever_order_their_work_comes() -> Result<()> {
    let mut story = Story::default();
    for (time, start) in [(0, 300), (10, 200), (20, 100)] {
        story.call(MAIN, "cudaGraphLaunch", Role::Launch, (time, time + 1));
        story.kernel_of(Some(1), "a", (start, start + 1));
        story.kernel_of(Some(1), "a", (start + 150, start + 151));
    }
    let report = story.report(&Filter::default())?;
    assert_eq!(report.column("graphs", "launches"), json!([3]));
    Ok(())
}

#[test]
fn a_graphs_kernels_are_tied_to_its_launch() -> Result<()> {
    let mut story = Story::default();
    story.range(MAIN, "first", (0, 5));
    for (call, start) in [(1, 5000), (10, 9000)] {
        story.call(MAIN, "cudaGraphLaunch", Role::Launch, (call, call + 1));
        for node in 0..3 {
            story.kernel_of(Some(4), "a", (start + 10 * node, start + 10 * node + 2));
        }
    }
    let report = story.report(&Filter::default())?;
    let graph = json!({"process": 0, "id": 4, "launches": 2, "kernels": 6, "gpu_ns": 12_000,
        "file": null, "line": null, "function": null, "text": null});
    assert_eq!(report.rows("graphs"), [graph]);
    assert_eq!(report.column("ranges", "kernels"), json!([3]));
    Ok(())
}

#[test]
fn a_driver_call_inside_a_runtime_call_counts_once() -> Result<()> {
    let mut story = Story::default();
    story
        .call(MAIN, "cudaMalloc", Role::Allocate, (0, 10))
        .call(MAIN, "cuMemAlloc", Role::Allocate, (1, 9));
    story.call(1, "cuMemFree", Role::Allocate, (2, 3));
    assert_eq!(
        story.report(&Filter::default())?.column("calls", "name"),
        json!(["cudaMalloc", "cuMemFree"])
    );
    Ok(())
}

#[test]
fn a_pool_counts_whole_and_an_unknown_free_for_nothing() -> Result<()> {
    let at = |address, bytes, pool| Allocation::new(Place::Device(0), address, bytes, pool);
    let pool = Some(Pool {
        address: 1,
        bytes: 500,
    });
    let mut story = Story::default();
    for (time, kind) in (1..).zip([
        EventKind::Allocate(at(1, 100, None)),
        EventKind::Free(at(9, 70, None)),
        EventKind::Allocate(at(2, 10, pool)),
        EventKind::Allocate(at(3, 10, pool)),
        EventKind::Free(at(1, 100, None)),
        EventKind::Allocate(at(4, 20, None)),
    ]) {
        story.add((time, time), kind);
    }
    let peak = |from| {
        story
            .report(&Filter {
                from,
                ..Filter::default()
            })
            .map(|report| report.column("memory", "peak_bytes"))
    };
    assert_eq!(
        [peak(None)?, peak(Some(6 * MICROSECOND))?],
        [json!([600]), json!([520])]
    );
    Ok(())
}

#[test]
fn memory_that_may_be_freed_between_windows_does_not_pile_up() -> Result<()> {
    let mut story = Story::default();
    for start in [0, 100, 200] {
        let allocation = Allocation::new(Place::Device(0), 1 + start, 64, None);
        story
            .windows
            .push((start, start + 50, LaunchCounts::default()));
        story.add((start + 1, start + 1), EventKind::Allocate(allocation));
    }
    let report = story.report(&Filter::default())?;
    assert_eq!(report.column("memory", "peak_bytes"), json!([64]));
    assert_eq!(exported_column(&[story.file()], "value")?, ["64"; 3]);
    Ok(())
}

#[test]
fn findings_need_numbers_behind_them() -> Result<()> {
    let findings = |count: u64, period: u64, duration: u64, waits| {
        let mut story = Story::default();
        for start in (0..count).map(|step| step * period) {
            story
                .launch(MAIN, start)
                .kernel("a", (start + 2, start + 2 + duration));
            if waits {
                story.call(
                    MAIN,
                    "cudaStreamSynchronize",
                    Role::Wait,
                    (start + 2, start + 3 + duration),
                );
            }
        }
        story
            .report(&Filter::default())
            .map(|report| report.column("findings", "kind"))
    };
    assert_eq!(findings(500, 20, 3, false)?, json!(["launch_bound"]));
    assert_eq!(findings(500, 20, 3, true)?, json!(["waits_in_a_loop"]));
    // These have too few launches, a busy GPU (twice), and a host that is at other work.
    for healthy @ (count, period, duration, waits) in [
        (10, 20, 3, false),
        (500, 20, 18, false),
        (500, 900, 890, true),
        (500, 50_000, 3, false),
    ] {
        assert_eq!(
            findings(count, period, duration, waits)?,
            json!([]),
            "{healthy:?}"
        );
    }
    Ok(())
}

#[test]
fn gaps_between_work_that_was_queued_are_not_the_hosts_fault() -> Result<()> {
    let (mut graph, mut queued) = (Story::default(), Story::default());
    graph.call(MAIN, "cudaStreamSynchronize", Role::Wait, (0, 1));
    graph.call(MAIN, "cudaGraphLaunch", Role::Launch, (2, 3));
    for index in 0..500 {
        let times = (9000 + 5 * index, 9003 + 5 * index);
        graph.kernel_of(Some(1), "a", times);
        queued.launch(MAIN, 2 * index).kernel("a", times);
    }
    for story in [graph, queued] {
        assert_eq!(story.report(&Filter::default())?.0["findings"], json!([]));
    }
    Ok(())
}

#[test]
fn without_calls_no_gap_is_blamed_on_the_host() -> Result<()> {
    let mut story = Story::default();
    for index in 0..500 {
        story.kernel("a", (20 * index, 20 * index + 3));
    }
    assert_eq!(story.report(&Filter::default())?.0["findings"], json!([]));
    Ok(())
}
