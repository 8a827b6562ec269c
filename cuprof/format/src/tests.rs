//! Tests that what is written comes back, and that no file upsets the reader.

use std::io::Write;

use anyhow::Result;
use fastrand::Rng;

use crate::synthetic::*;
use crate::wire::block::{self, EVENTS, EVENTS_OF_FORMAT_1, METADATA, OPTIONAL};
use crate::wire::columns;
use crate::*;

/// Returns the recording, the events of its processes, and their damage.
fn read(bytes: &[u8]) -> Result<(Recording, Vec<Event>, Damage)> {
    let recording = Recording::open(saved(bytes))?;
    let (mut all, mut damage) = (Vec::new(), Damage::default());
    for process in recording.processes.values() {
        let mut events = recording.events(process);
        all.extend(&mut events);
        damage.bad_blocks += events.damage().bad_blocks;
        damage.needs_later_cuprof |= events.damage().needs_later_cuprof;
    }
    Ok((recording, all, damage))
}

fn any_events(random: &mut Rng, count: usize) -> Vec<Event> {
    (0..count).map(|_| any_event(random)).collect()
}

fn sorted(events: &[Event]) -> Vec<String> {
    let mut events: Vec<String> = events.iter().map(|event| format!("{event:?}")).collect();
    events.sort();
    events
}

#[test]
fn any_events_come_back_and_in_order() -> Result<()> {
    let mut random = Rng::with_seed(3);
    let blocks = [1, 40_000, 7, 300].map(|count| any_events(&mut random, count));
    let (recording, events, damage) = read(&file_of(
        blocks.clone().map(|events| (1, Contents::Events(events))),
    ))?;
    assert_eq!((recording.damaged_bytes, damage), (0, Damage::default()));
    assert!(sorted(&events) == sorted(&blocks.concat()));

    let ahead = recording.events(&recording.processes[&1]).read_ahead();
    assert!(ahead.eq(events.clone()));

    let (work, others): (Vec<_>, Vec<_>) = events
        .iter()
        .partition(|event| matches!(event.kind, EventKind::Gpu(_)));
    assert!(others.is_sorted_by_key(|event| event.start));
    assert!(work.is_sorted_by_key(|event| event.start.min(u64::MAX / 2)));
    Ok(())
}

#[test]
fn long_texts_are_split_over_blocks() -> Result<()> {
    let mark = |number| Label::new(1, "", format!("{number:MAX_LABEL_BYTES$}"));
    let marks = (0..5000).map(|number| Event::instant(1, 1, EventKind::Mark(mark(number))));
    let (recording, events, _) = read(&file_of([(1, Contents::Events(marks.collect()))]))?;
    assert_eq!((recording.damaged_bytes, events.len()), (0, 5000));
    Ok(())
}

#[test]
fn the_writer_refuses_what_a_reader_would_leave_out() -> Result<()> {
    let mut writer = Writer::new(std::io::sink(), Run::default())?;
    let mark = Event::instant(1, 1, EventKind::Mark(Label::new(1, "", "x".repeat(5000))));
    let text = "x".repeat(3 << 20);
    for contents in [
        Contents::Events(vec![mark]),
        Contents::Metadata(vec![Metadata::Problem { text }]),
    ] {
        let error = writer.add(1, contents).unwrap_err();
        fixtures::assert_contains(&error.to_string(), "over 4 KiB");
    }
    Ok(())
}

#[test]
fn rows_come_back() -> Result<()> {
    let (events, mut bytes) = (any_events(&mut Rng::with_seed(5), 500), Vec::new());
    for event in &events {
        rows::encode(event, &mut bytes);
    }
    assert_eq!(rows::decode(&bytes)?, events);
    assert!(rows::decode(&bytes[..bytes.len() - 1]).is_err());
    Ok(())
}

#[test]
fn a_file_that_grows_byte_by_byte_gives_each_event_once() -> Result<()> {
    fn check_is_shareable(_: &(impl Send + Sync)) {}
    let (bytes, blocks, _) = small_file();
    let mut file = saved(&bytes[..12]);
    let mut recording = Recording::open(&file)?;
    let (mut events, mut all) = (recording.events(&Process::default()), Vec::new());
    check_is_shareable(&(&recording, &events));
    for byte in &bytes[12..] {
        file.write_all(&[*byte])?;
        recording.refresh()?;
        if let Some(process) = recording.processes.get(&1) {
            events.follow(process);
            all.extend(&mut events);
        }
    }
    assert_eq!(sorted(&all), sorted(&blocks.concat()));
    assert!(recording.end.is_some() && recording.damaged_bytes == 0);
    Ok(())
}

/// Returns a file with three blocks of three events, those events, and where each block ends.
fn small_file() -> (Vec<u8>, [Vec<Event>; 3], [usize; 3]) {
    let mut random = Rng::with_seed(4);
    let blocks = [(); 3].map(|()| any_events(&mut random, 3));
    let file = |count: usize| {
        file_of(
            blocks[..count]
                .iter()
                .map(|events| (1, Contents::Events(events.clone()))),
        )
    };
    let first = file(0);
    let start = first
        .windows(4)
        .rposition(|bytes| bytes == block::MARKER)
        .unwrap();
    let ends = [1, 2, 3].map(|count| start + file(count).len() - first.len());
    (file(3), blocks.clone(), ends)
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_blocks() -> Result<()> {
    let (bytes, blocks, ends) = small_file();
    for length in 0..bytes.len() {
        match read(&bytes[..length]) {
            Err(error) => assert!(length < 12, "{length}: {error:#}"),
            Ok((recording, events, _)) => {
                let whole = ends.iter().filter(|&&end| end <= length).count();
                assert_eq!(
                    sorted(&events),
                    sorted(&blocks[..whole].concat()),
                    "{length}"
                );
                assert_eq!(recording.end, None);
            }
        }
    }
    Ok(())
}

#[test]
fn any_flipped_bit_is_noticed_and_costs_one_block() -> Result<()> {
    let (whole, blocks, _) = small_file();
    let all = sorted(&blocks.concat());
    for bit in 0..8 * whole.len() {
        let mut bytes = whole.clone();
        bytes[bit / 8] ^= 1 << (bit % 8);
        match read(&bytes) {
            Err(error) => assert!(bit / 8 < 12, "{bit}: {error:#}"),
            Ok((recording, events, _)) => {
                assert!(recording.damaged_bytes > 0 && events.len() >= 6, "{bit}");
                assert!(
                    sorted(&events).iter().all(|event| all.contains(event)),
                    "{bit}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn what_is_no_recording_gets_a_reason() {
    for (bytes, why) in [
        (&b""[..], "it is empty"),
        (b"CUPR", "cut short after 4 bytes"),
        (b"{\"traceEvents\": []}", "not a cuprof recording"),
        (b"CUPROF\r\n\x03\0\0\0", "it is in format 3"),
    ] {
        fixtures::assert_contains(&format!("{:#}", read(bytes).unwrap_err()), why);
    }
}

#[test]
fn joined_recordings_are_refused_wherever_the_first_is_cut() {
    let (whole, ..) = small_file();
    for length in 1..=whole.len() {
        let error = read(&[&whole[..length], &whole].concat()).unwrap_err();
        let why = format!("joined together, as by cat: another starts after {length} bytes");
        fixtures::assert_contains(&format!("{error:#}"), &why);
    }
}

#[test]
fn a_later_cuprof_has_room_for_more() -> Result<()> {
    let metadata = |json: &str| block_of(METADATA, format!("[{json}]").as_bytes());
    let end = Event::instant(7, 1, EventKind::RangeEnd);
    let with_columns = |more: &[(u32, &[u8])]| {
        let mut plain = columns::encode(std::slice::from_ref(&end));
        for (tag, column) in more {
            columns::put_column(&mut plain, *tag, column);
        }
        block_of(EVENTS, &plain)
    };
    let run = serde_json::to_string(&Metadata::Run(Run::default()))?;
    // The first event has the unknown kind 99. The second is `end`, with one more field.
    let two_kinds: [(u32, &[u8]); 5] = [
        (0, &[1, 99, 2, 5, 42]),
        (1, &[0, 1]),
        (2, &[2, 0]),
        (3, &[6, 8]),
        (4, &[1, 1]),
    ];
    for (more, is_missed, has_event) in [
        (
            metadata(r#"{"note": "counters", "names": []}"#),
            false,
            false,
        ),
        (
            metadata(r#"{"note": "name", "id": 0, "text": "a", "new": 1}"#),
            false,
            false,
        ),
        (metadata(&run.replace("nodes", "edges")), true, false),
        (block_of(OPTIONAL | 77, b"new"), false, false),
        (block_of(77, b"new"), true, false),
        (with_columns(&[(65, b"new")]), false, true),
        (with_columns(&[(63, b"new")]), true, true),
        (with_columns(&two_kinds), true, true),
    ] {
        let (recording, events, damage) = read(&[file_of([]), more].concat())?;
        assert_eq!((recording.damaged_bytes, damage.bad_blocks), (0, 0));
        assert_eq!(
            recording.needs_later_cuprof || damage.needs_later_cuprof,
            is_missed
        );
        assert_eq!(events.first(), has_event.then_some(&end));
    }
    Ok(())
}

#[test]
fn a_small_file_cannot_ask_for_much_memory() -> Result<()> {
    let with = |block: &[u8], times| read(&[file_of([]), block.repeat(times)].concat());
    let text = "x".repeat(1 << 20);
    let mark = Event::instant(1, 1, EventKind::Mark(Label::new(1, "", &*text)));
    let ends = |count| vec![Event::instant(1, 1, EventKind::RangeEnd); count];
    for (kind, plain) in [
        (EVENTS, vec![0; (4 << 20) + 1]),
        (EVENTS_OF_FORMAT_1, vec![0xff, 0xff, 0xff, 0xff, 0x7f]),
        (EVENTS, columns::encode(&ends(columns::MAX_EVENTS + 1))),
        (EVENTS, columns::encode(&[mark])),
    ] {
        assert_eq!(with(&block_of(kind, &plain), 1)?.2.bad_blocks, 1);
    }

    let problem = block_of(
        METADATA,
        &serde_json::to_vec(&[Metadata::Problem { text }])?,
    );
    fixtures::assert_contains(
        &format!("{:#}", with(&problem, 65).unwrap_err()),
        "over 64 MiB",
    );

    // Processes share a name, and one that is too long is cut.
    let name = |id, text| {
        block_of(
            METADATA,
            &serde_json::to_vec(&[Metadata::Name { id, text }]).unwrap(),
        )
    };
    let (recording, ..) = with(&name(0, "€".repeat(22_000)), 1100)?;
    assert_eq!(recording.processes[&1].name(0).len(), MAX_NAME_BYTES - 1);
    assert!(!recording.has_too_many_names());

    // These blocks all overlap, so merging would hold them all.
    let block = block_of(EVENTS, &columns::encode(&ends(columns::MAX_EVENTS)));
    let recording = Recording::open(saved(&[file_of([]), block.repeat(1000)].concat()))?;
    let mut events = recording.events(&recording.processes[&1]);
    events.next();
    assert!(events.bytes_read() < 300 * block.len() as u64 && events.damage().bad_blocks > 0);
    Ok(())
}

#[test]
fn the_writer_needs_few_bytes_for_a_real_kernel_and_its_call() -> Result<()> {
    let sample = fixtures::workspace().join("cuprof/samples/train.cuprof");
    let recording = Recording::open(sample)?;
    let (mut file, mut kernels) = (Vec::new(), 0);
    let mut writer = Writer::new(&mut file, Run::default())?;
    for (&number, process) in &recording.processes {
        for event in recording.events(process) {
            let is_kernel = matches!(
                event.kind,
                EventKind::Gpu(GpuActivity {
                    task: Task::Kernel(_),
                    ..
                })
            );
            kernels += usize::from(is_kernel);
            writer.add(number, Contents::Events(vec![event]))?;
        }
    }
    drop(writer);
    assert!(
        kernels > 4000 && file.len() <= 12 * kernels,
        "{} bytes for {kernels}",
        file.len()
    );
    Ok(())
}

#[test]
fn a_kernels_clusters_come_back() -> Result<()> {
    let events = [None, Some(30)].map(|max_active| {
        let kernel = Kernel {
            clusters: Some(Clusters {
                blocks: 8,
                max_active,
            }),
            ..Kernel::default()
        };
        let activity = GpuActivity::new(0, 7, None, Task::Kernel(kernel));
        Event::new(5, Some(9), 1, EventKind::Gpu(activity))
    });
    let (_, read_back, _) = read(&file_of([(1, Contents::Events(events.to_vec()))]))?;
    assert_eq!(sorted(&read_back), sorted(&events));
    Ok(())
}
