//! Made-up recordings, and tests that none upsets the reader.

use std::cell::Cell;
use std::io::Write;

use anyhow::Result;
use fastrand::Rng;
use tempfile::NamedTempFile;

use super::block::{EVENTS, NOTES, Output};
use super::*;

pub fn h100() -> Device {
    Device {
        name: "H100".into(),
        compute_capability: [9, 0],
        sms: 132,
        warps_per_sm: 64,
        blocks_per_sm: 32,
        registers_per_sm: 65_536,
        shared_bytes_per_sm: 228 << 10,
        ..Device::default()
    }
}

/// A whole file, in which each of `contents` has a block of its own.
pub fn file_of(contents: impl IntoIterator<Item = (u32, Contents)>) -> Vec<u8> {
    let end = End {
        status: Some(0),
        ..End::default()
    };
    let end = (NO_PROCESS, Contents::Notes(vec![Note::End(end)]));
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, Run::default()).unwrap();
    for (process, contents) in contents.into_iter().chain([end]) {
        writer.add(process, contents).unwrap();
        writer.flush().unwrap();
    }
    bytes
}

pub fn saved(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// A block of process 1 whose checksums are right, whatever it holds.
pub fn block_of(kind: u32, plain: &[u8]) -> Vec<u8> {
    let mut output = Output {
        bytes: Vec::new(),
        process: 1,
        compression: Compression::Usual,
    };
    output.put_block(kind, 0, plain);
    output.bytes
}

/// Often small, so that ids and times meet, and often at a limit.
pub fn any_number(random: &mut Rng) -> u64 {
    match random.u8(..8) {
        0 => u64::MAX - 1 - random.u64(..3),
        1 => random.u64(..) >> random.u32(1..64),
        _ => random.u64(..4),
    }
}

pub fn any_event(random: &mut Rng) -> Event {
    let [a, b, c, d, start, duration, id] = [(); 7].map(|()| any_number(random));
    let label = Label {
        thread: a as u32,
        domain: String::new(),
        text: format!("range {}", b % 3),
    };
    let pool = random.bool().then_some(Pool {
        address: c,
        bytes: d,
    });
    let allocation = Allocation {
        place: Place::Device(0),
        address: a,
        bytes: b,
        pool,
    };
    let task = match random.u8(..5) {
        2 => Task::Graph,
        0 => Task::Memset { bytes: a },
        1 => Task::Copy {
            direction: Direction::HostToDevice,
            is_pageable: random.bool(),
            bytes: a,
        },
        _ => Task::Kernel(Kernel {
            name: a as u32,
            grid: [b as u32; 3],
            block: [c as u32; 3],
            registers: d as u32,
            shared_bytes: b as u32,
            preferred_shared_percent: random.bool().then_some(c as u8),
        }),
    };
    let role = [Role::Launch, Role::Wait, Role::Other][random.usize(..3)];
    let graph = random.bool().then_some(d as u32);
    let values = [f64::MAX, -1.0, b as f64]
        .into_iter()
        .take(d as usize)
        .collect();
    let counts = Counts {
        device: c as u8,
        values,
    };
    let detail = match random.u8(..14) {
        10 => Detail::Measurement(counts),
        11 => Detail::Sample(counts),
        12 => Detail::Mark(label),
        13 => Detail::ThreadName(label),
        0 => Detail::Allocate(allocation),
        1 => Detail::Free(allocation),
        2 => Detail::RangeStart(label),
        3 => Detail::RangeEnd,
        4 | 5 => Detail::Call(Call {
            name: b as u32,
            role,
            thread: a as u32,
        }),
        _ => Detail::Work(Work {
            device: c as u8,
            stream: 0,
            graph,
            task,
        }),
    };
    Event {
        start,
        duration: (random.u8(..8) > 0).then_some(duration),
        id: id as u32,
        detail,
    }
}

/// The same, as bytes of which a few are then changed.
pub fn mangled_events(random: &mut Rng) -> Vec<u8> {
    let mut plain = columns::encode(&mut Vec::from_iter((0..20).map(|_| any_event(random))));
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..plain.len());
        plain[at] = random.u8(..);
    }
    block_of(EVENTS, &plain)
}

/// With the events of its processes, and the count of faults.
fn read(bytes: &[u8]) -> Result<(Recording, Vec<Event>, u64)> {
    let (recording, faults) = (Recording::open(saved(bytes).path(), &|_| {})?, Cell::new(0));
    let timelines = recording
        .processes
        .values()
        .map(|it| recording.timeline(it, &|_| {}, &faults));
    let events = timelines.flatten().collect();
    Ok((recording, events, faults.get()))
}

fn sorted(events: &[Event]) -> Vec<String> {
    let mut events = Vec::from_iter(events.iter().map(|event| format!("{event:?}")));
    events.sort();
    events
}

#[test]
fn any_events_come_back_and_in_order() -> Result<()> {
    let mut random = Rng::with_seed(3);
    let blocks =
        [1, 40_000, 7, 300].map(|count| Vec::from_iter((0..count).map(|_| any_event(&mut random))));
    let (recording, events, faults) =
        read(&file_of(blocks.clone().map(|it| (1, Contents::Events(it)))))?;
    assert_eq!((recording.damaged_bytes, faults), (0, 0));
    assert!(sorted(&events) == sorted(&blocks.concat()));

    let (work, others): (Vec<_>, Vec<_>) = events
        .iter()
        .partition(|it| matches!(it.detail, Detail::Work(_)));
    assert!(others.is_sorted_by_key(|it| it.start));
    assert!(work.is_sorted_by_key(|it| it.start.min(u64::MAX / 2)));
    Ok(())
}

#[test]
fn long_texts_are_split_over_blocks() -> Result<()> {
    let label = Label {
        thread: 1,
        domain: String::new(),
        text: "x".repeat(MAX_LABEL_BYTES),
    };
    let mark = Event {
        start: 1,
        duration: Some(0),
        id: 1,
        detail: Detail::Mark(label),
    };
    let (recording, events, _) = read(&file_of([(1, Contents::Events(vec![mark; 10_000]))]))?;
    assert_eq!((recording.damaged_bytes, events.len()), (0, 10_000));
    Ok(())
}

/// Three blocks of three events, and where each ends.
fn small_file() -> (Vec<u8>, [Vec<Event>; 3], [usize; 3]) {
    let mut random = Rng::with_seed(4);
    let blocks = [(); 3].map(|()| Vec::from_iter((0..3).map(|_| any_event(&mut random))));
    let file = |count: usize| {
        file_of(
            blocks[..count]
                .iter()
                .map(|it| (1, Contents::Events(it.clone()))),
        )
    };
    let first = file(0);
    let start = first
        .windows(4)
        .rposition(|it| it == block::MARKER)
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
        (b"CUPROF\r\n\x02\0\0\0", "it is in format 2"),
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
    let notes = |other: &str| {
        let notes = format!(r#"[{other}, {{"note": "name", "id": 0, "text": "a", "new": 1}}]"#);
        block_of(NOTES, notes.as_bytes())
    };
    let unknown_note = notes(r#"{"note": "counters", "names": []}"#);
    let unknown_value =
        notes(&serde_json::to_string(&Note::Run(Run::default()))?.replace("nodes", "edges"));
    let fifth_column = [columns::encode(&mut []), b"more".to_vec()].concat();
    for (more, is_missed) in [
        (
            [unknown_note.clone(), block_of(EVENTS, &fifth_column)].concat(),
            false,
        ),
        ([unknown_note, block_of(77, b"samples")].concat(), true),
        (unknown_value, true),
    ] {
        let bytes = [file_of([]), more].concat();
        let (recording, _, faults) = read(&bytes)?;
        assert_eq!((recording.damaged_bytes, faults), (0, 0));
        assert_eq!(recording.processes[&1].name(0), "a");
        let report = crate::report::report(&[saved(&bytes).path().into()], &Default::default())?;
        let warnings = report.warnings.concat();
        assert_eq!(
            warnings.contains("incomplete: it has data that needs a later cuprof"),
            is_missed
        );
    }
    Ok(())
}

#[test]
fn a_small_file_cannot_ask_for_much_memory() -> Result<()> {
    let with = |block: &[u8], times| read(&[file_of([]), block.repeat(times)].concat());
    let text = "x".repeat(1 << 20);
    let label = Label {
        thread: 1,
        domain: String::new(),
        text: text.clone(),
    };
    let mark = Event {
        start: 1,
        duration: None,
        id: 1,
        detail: Detail::Mark(label),
    };
    for plain in [
        vec![0; (4 << 20) + 1],
        vec![0xff, 0xff, 0xff, 0xff, 0x7f],
        columns::encode(&mut [mark]),
    ] {
        assert_eq!(with(&block_of(EVENTS, &plain), 1)?.2, 1);
    }

    let note = block_of(NOTES, &serde_json::to_vec(&[Note::Problem { text }])?);
    fixtures::assert_contains(
        &format!("{:#}", with(&note, 65).unwrap_err()),
        "over 64 MiB",
    );

    // Processes share a name, and one that is too long is cut.
    let name = |id, text| {
        block_of(
            NOTES,
            &serde_json::to_vec(&[Note::Name { id, text }]).unwrap(),
        )
    };
    let (recording, ..) = with(&name(0, "€".repeat(22_000)), 1100)?;
    assert_eq!(recording.processes[&1].name(0).len(), MAX_NAME_BYTES - 1);
    assert!(!recording.has_too_many_names());
    let mut names = names::Names::default();
    let kept = (0..1100).filter_map(|it| names.share(&(it.to_string() + &"x".repeat(1 << 16))));
    assert_eq!(kept.count(), 1023);

    // They all overlap, so merging would hold them all.
    let end = Event {
        start: 1,
        duration: None,
        id: 1,
        detail: Detail::RangeEnd,
    };
    let block = block_of(
        EVENTS,
        &columns::encode(&mut vec![end; columns::MAX_EVENTS]),
    );
    let (recording, faults) = (
        Recording::open(
            saved(&[file_of([]), block.repeat(1000)].concat()).path(),
            &|_| {},
        )?,
        Cell::new(0),
    );
    let loaded = Cell::new(0);
    let count = |_| loaded.set(loaded.get() + 1);
    recording
        .timeline(&recording.processes[&1], &count, &faults)
        .next();
    assert!(loaded.get() < 100 && faults.get() > 0, "{loaded:?}");
    Ok(())
}

#[test]
fn the_writer_needs_few_bytes_for_a_real_kernel_and_its_call() -> Result<()> {
    let sample = fixtures::workspace().join("cuprof/samples/train.cuprof");
    let (recording, faults) = (Recording::open(&sample, &|_| {})?, Cell::new(0));
    let (mut file, mut kernels) = (Vec::new(), 0);
    let mut writer = Writer::new(&mut file, Run::default())?;
    for (&number, process) in &recording.processes {
        for event in recording.timeline(process, &|_| {}, &faults) {
            let is_kernel = matches!(
                event.detail,
                Detail::Work(Work {
                    task: Task::Kernel(_),
                    ..
                })
            );
            kernels += usize::from(is_kernel);
            writer.add(number, Contents::Events(vec![event]))?;
        }
    }
    writer.flush()?;
    assert!(
        kernels > 4000 && file.len() <= 12 * kernels,
        "{} bytes for {kernels}",
        file.len()
    );
    Ok(())
}
