//! A live report has to end as the report of the finished file does, however late things come.

use anyhow::Result;
use cuprof_analysis::model::Report;
use cuprof_analysis::{Filter, Input, LiveReport};
use cuprof_format::*;
use fastrand::Rng;
use serde_json::json;
use tempfile::NamedTempFile;

const STEP: u64 = 100 * MILLISECOND;
const MAIN: u32 = 1;

/// Contents, with the time at which they reach the file.
type Arrival = (u64, u32, Contents);

fn metadata(time: u64, process: u32, entry: Metadata) -> Arrival {
    (time, process, Contents::Metadata(vec![entry]))
}

/// Returns a range on `thread` around a launch by `launcher`, and the kernel.
fn step(number: u32, thread: u32, launcher: u32, duration: u64) -> Vec<Event> {
    let start = u64::from(number) * STEP;
    let kernel = GpuActivity::new(0, 7, None, Task::Kernel(Kernel::default()));
    let label = Label::new(thread, "", format!("step of {thread}"));
    vec![
        Event::instant(start, number, EventKind::RangeStart(label)),
        Event::new(
            start + 1,
            Some(5),
            number,
            EventKind::Call(Call::new(1, Role::Launch, launcher)),
        ),
        Event::new(start + 9, Some(duration), number, EventKind::Gpu(kernel)),
        Event::instant(start + STEP / 2, number, EventKind::RangeEnd),
    ]
}

/// Returns a process of 20 s. Each kind of surprise comes to some processes, and not to others.
fn any_process(random: &mut Rng, process: u32) -> Vec<Arrival> {
    let mut arrivals = vec![
        metadata(
            0,
            process,
            Metadata::Process(with!(Identity::default(); pid: MAIN)),
        ),
        metadata(0, process, Metadata::WindowStart { time: 0 }),
    ];
    let window_end = |time| WindowEnd::new(time, Some(0), LaunchCounts::default());
    let late_step = random.u32(..600);
    for number in 1..200 {
        let lateness = if number == late_step {
            5 * SECOND
        } else {
            STEP
        };
        let events = step(number, MAIN, random.u32(1..4), random.u64(..STEP));
        arrivals.push((
            events[0].start + lateness,
            process,
            Contents::Events(events),
        ));
    }
    let (early, late) = (random.u64(1..8) * SECOND, random.u64(10..18) * SECOND);
    let long_range = [
        (early, EventKind::RangeStart(Label::new(9, "", "long"))),
        (late, EventKind::RangeEnd),
    ];
    for (time, kind) in long_range {
        arrivals.push((
            time + 1,
            process,
            Contents::Events(vec![Event::instant(time, 999, kind)]),
        ));
    }
    let (thread, domain) = (2, String::new());
    let surprises = [
        vec![(late, Metadata::RangeThread(RangeThread { thread, domain }))],
        vec![(late, Metadata::Device(synthetic::h100()))],
        vec![(
            late,
            Metadata::RangeHandovers {
                ranges: vec![RangeHandover { id: 999, thread: 3 }],
            },
        )],
        vec![
            (late, Metadata::WindowEnd(window_end(early))),
            (late, Metadata::WindowStart { time: late }),
        ],
        vec![
            (
                early,
                Metadata::Exec {
                    window_end: Some(window_end(early)),
                },
            ),
            (early + SECOND, Metadata::ExecFailed),
        ],
    ];
    for (time, entry) in surprises
        .into_iter()
        .filter(|_| random.u8(..4) == 0)
        .flatten()
    {
        arrivals.push(metadata(time, process, entry));
    }
    arrivals.push(metadata(
        30 * SECOND,
        process,
        Metadata::WindowEnd(window_end(20 * SECOND)),
    ));
    arrivals.push(metadata(30 * SECOND, process, Metadata::Finished));
    arrivals
}

/// Writes the arrivals in their order. Returns the live report after 10 s, the one at the end, and
/// the report of the finished file.
fn follow(mut arrivals: Vec<Arrival>) -> Result<[Report; 3]> {
    let file = NamedTempFile::new()?;
    let mut writer = Writer::new(file.as_file(), Run::default())?;
    let (mut live, mut early) = (LiveReport::new(Recording::open(&file)?), None);
    arrivals.push(metadata(
        31 * SECOND,
        NO_PROCESS,
        Metadata::End(End::default()),
    ));
    arrivals.sort_by_key(|&(time, ..)| time);
    for batch in arrivals.chunk_by(|first, next| first.0 / (3 * STEP) == next.0 / (3 * STEP)) {
        for (_, process, contents) in batch {
            writer.add(*process, contents.clone())?;
        }
        writer.flush()?;
        let now = batch[0].0;
        live.update(now)?;
        if now >= 10 * SECOND && early.is_none() {
            early = Some(live.report()?);
        }
    }
    let whole = cuprof_analysis::report(
        &[Input::recording(file.path())],
        &Filter::default(),
        Default::default(),
        &|_| {},
    )?;
    Ok([early.unwrap(), live.report()?, whole])
}

#[test]
fn a_live_report_ends_as_the_files_report() -> Result<()> {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let [_, live, whole] = follow([any_process(random, 1), any_process(random, 2)].concat())?;
        assert_eq!(json!(live), json!(whole), "seed {seed}");
        assert_eq!(whole.kernels[0].count, 398);
    }
    Ok(())
}

#[test]
fn totals_can_be_read_while_the_file_grows() -> Result<()> {
    let steps = (1..200).map(|number| step(number, MAIN, MAIN, 1000));
    let mut arrivals = vec![metadata(0, 1, Metadata::WindowStart { time: 0 })];
    arrivals.extend(steps.map(|events| (events[0].start + STEP, 1, Contents::Events(events))));
    let [early, ..] = follow(arrivals)?;
    // That report is made at 10.2 s, and has the kernels that began 1.5 s before.
    assert_eq!((early.kernels[0].count, early.complete), (86, false));
    Ok(())
}

/// The loop is long enough to be found while the file grows.
#[test]
fn a_live_report_has_the_files_steady_state() -> Result<()> {
    const LAUNCHES_IN_STEP: u32 = 100;
    let mut arrivals = vec![metadata(0, 1, Metadata::WindowStart { time: 0 })];
    for step in 0..1500 {
        let start_of = |index: u32| u64::from(step) * STEP / 10 + u64::from(index) * 20_000;
        let events = (0..LAUNCHES_IN_STEP).flat_map(|index| {
            let task = Task::Kernel(with!(Kernel::default(); name: index));
            let kernel = EventKind::Gpu(GpuActivity::new(0, 7, None, task));
            let call = EventKind::Call(Call::new(0, Role::Launch, MAIN));
            let (start, id) = (start_of(index), step * LAUNCHES_IN_STEP + index + 1);
            [
                Event::new(start, Some(5), id, call),
                Event::new(start + 9, Some(9000), id, kernel),
            ]
        });
        arrivals.push((start_of(0) + STEP, 1, Contents::Events(events.collect())));
    }
    let names = (0..LAUNCHES_IN_STEP).map(|id| (id, format!("kernel {id}")));
    arrivals.extend(names.map(|(id, text)| metadata(0, 1, Metadata::Name { id, text })));
    let [_, live, whole] = follow(arrivals)?;
    assert_eq!(json!(live), json!(whole));
    assert_eq!(whole.steps[0].median_ns, STEP / 10);
    assert!(whole.steady.is_some());
    Ok(())
}

#[test]
fn a_block_that_is_being_written_is_no_damage() -> Result<()> {
    let whole = std::fs::read(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../samples/train.cuprof"
    ))?;
    let file = NamedTempFile::new()?;
    std::fs::write(&file, &whole[..30_000])?;
    let mut live = LiveReport::new(Recording::open(file.path())?);
    live.update(u64::MAX)?;
    let is_damaged = |report: Report| {
        let has_warning = report.warnings.iter().any(|text| text.contains("damaged"));
        (has_warning, report.loss.damaged_bytes > 0)
    };
    assert_eq!(is_damaged(live.report_so_far()?), (false, false));
    assert_eq!(is_damaged(live.report()?), (true, true));
    Ok(())
}
