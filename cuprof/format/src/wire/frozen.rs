//! Made-up files of each format with every kind of metadata, field and variant, and what they mean.
//!
//! If these tests fail, stored recordings have changed their meaning. Never write the files again.

use std::fs::File;

use anyhow::{Context, Result};

use super::block::{Block, EVENTS, EVENTS_OF_FORMAT_1, HEADER_BYTES, METADATA};
use super::{PREAMBLE_BYTES, columns};
use crate::*;

/// Returns the contents of each block of metadata or events, with its process.
fn blocks_of(version: u8) -> Result<Vec<(u32, Contents)>> {
    let path = format!(
        "{}/tests/format-{version}.cuprof",
        env!("CARGO_MANIFEST_DIR")
    );
    let bytes = std::fs::read(&path)?;
    assert_eq!(
        bytes[..12],
        [&b"CUPROF\r\n"[..], &[version, 0, 0, 0]].concat()
    );
    let (file, mut offset, mut blocks) = (File::open(path)?, PREAMBLE_BYTES, Vec::new());
    while offset < bytes.len() as u64 {
        let block = Block::read_at(&file, offset).context("a block is damaged")?;
        offset += HEADER_BYTES as u64 + u64::from(block.header.length);
        let plain = block.inflate().context("a block does not inflate")?;
        let events = |table: Option<columns::Table>| {
            let table = table.expect("the events are whole");
            Contents::Events(table.rows.iter().map(|&row| table.event(row)).collect())
        };
        let contents = match block.header.kind {
            METADATA => Contents::Metadata(serde_json::from_slice(&plain)?),
            EVENTS_OF_FORMAT_1 => events(columns::decode_format_1(&plain)),
            EVENTS => events(columns::decode(&plain)),
            _ => continue,
        };
        blocks.push((block.header.process, contents));
    }
    Ok(blocks)
}

#[test]
fn format_1_means_what_it_did() -> Result<()> {
    assert_eq!(blocks_of(1)?, contents());
    Ok(())
}

#[test]
fn format_2_means_what_it_did() -> Result<()> {
    let expected = [
        &contents()[..],
        &[(2, Contents::Metadata(metadata_of_format_2()))],
    ]
    .concat();
    assert_eq!(blocks_of(2)?[1..], expected);

    let recording = Recording::open(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/format-2.cuprof"
    ))?;
    // The file also has an optional block of a kind that no cuprof knows.
    assert!(!recording.needs_later_cuprof);
    Ok(())
}

fn metadata_of_format_2() -> Vec<Metadata> {
    let untraced = [
        UntracedWork::ChildKernels,
        UntracedWork::DeviceGraphLaunches,
        UntracedWork::HostFunctions,
        UntracedWork::PageMigrations,
    ];
    let others = [
        Metadata::Process(Identity {
            local_rank: Some(50),
            node_rank: Some(51),
            world_size: Some(52),
            parent_pid: Some(53),
            visible_devices: Some(vec![54]),
            ..Identity::default()
        }),
        Metadata::StreamName {
            stream: 55,
            text: "stream".into(),
        },
        Metadata::RangeHandovers {
            ranges: vec![RangeHandover { id: 56, thread: 57 }],
        },
        Metadata::RangeThread(RangeThread {
            thread: 58,
            domain: "domain".into(),
        }),
        Metadata::Exec {
            window_end: Some(WindowEnd::default()),
        },
        Metadata::ExecFailed,
        Metadata::Unknown,
    ];
    let untraced = untraced.map(|work| Metadata::Untraced { work });
    [&untraced[..], &others].concat()
}

fn contents() -> [(u32, Contents); 4] {
    let run = |api, graphs| {
        Metadata::Run(Run {
            is_imported: false,
            cuprof: "0.1.0".into(),
            command: "made up".into(),
            host: "host".into(),
            started: 1,
            api,
            measures: true,
            stacks: StackDetail::default(),
            explained: None,
            graphs,
            delay: 2,
            duty: Some(Duty {
                window: 3,
                period: 4,
            }),
        })
    };
    let runs = vec![
        run(ApiDetail::None, GraphDetail::Nodes),
        run(ApiDetail::Launch, GraphDetail::Nodes),
        run(ApiDetail::All, GraphDetail::Whole),
    ];
    let end = Metadata::End(End {
        time: 5000,
        status: Some(6),
        signal: Some(7),
    });
    let events = (1..).zip(kinds()).map(|(id, kind)| Event {
        start: 100 * u64::from(id),
        duration: (id % 4 > 0).then_some(u64::from(id)),
        correlation_id: id,
        stack: None,
        kind,
    });
    [
        (NO_PROCESS, Contents::Metadata(runs)),
        (1, Contents::Metadata(metadata_of_a_process())),
        (1, Contents::Events(events.collect())),
        (NO_PROCESS, Contents::Metadata(vec![end])),
    ]
}

fn metadata_of_a_process() -> Vec<Metadata> {
    vec![
        Metadata::Process(Identity {
            pid: 10,
            rank: Some(11),
            command: "worker".into(),
            cupti: Some("13.0.85".into()),
            cupti_path: Some("libcupti.so.13".into()),
            driver: Some("13.0".into()),
            ..Identity::default()
        }),
        Metadata::Device(Device {
            id: 1,
            name: "GPU".into(),
            uuid: "ab".into(),
            compute_capability: [9, 0],
            memory_bytes: 12,
            memory_bytes_per_second: 13,
            sms: 14,
            warps_per_sm: 15,
            blocks_per_sm: 16,
            registers_per_sm: 17,
            shared_bytes_per_sm: 18,
        }),
        Metadata::Metrics(Metrics {
            device: 1,
            metrics: vec![Metric {
                name: "metric".into(),
                unit: Some("byte".into()),
            }],
        }),
        Metadata::Name {
            id: 19,
            text: "name".into(),
        },
        Metadata::WindowStart { time: 20 },
        Metadata::WindowEnd(WindowEnd {
            time: 4000,
            dropped: Some(21),
            launches: LaunchCounts {
                traced: 22,
                skipped: 23,
                in_graphs: 24,
            },
        }),
        Metadata::Problem {
            text: "problem".into(),
        },
        Metadata::Finished,
    ]
}

/// Returns the kinds in the order that the writer sorts them into.
fn kinds() -> Vec<EventKind> {
    use {Direction::*, Role::*};
    let calls = [Other, Launch, Copy, Allocate, Wait].map(|role| {
        EventKind::Call(Call {
            name: 19,
            role,
            thread: 30,
        })
    });
    let allocation = |place, pool| Allocation {
        place,
        address: 1 << 40,
        bytes: 31,
        pool,
    };
    let pool = Pool {
        address: 32,
        bytes: 33,
    };
    let memory = [
        EventKind::Allocate(allocation(Place::Device(1), Some(pool))),
        EventKind::Allocate(allocation(Place::Pinned, None)),
        EventKind::Free(allocation(Place::Managed, None)),
    ];

    let work = |task| {
        EventKind::Gpu(GpuActivity {
            device: 1,
            stream: 300,
            graph: Some(34),
            task,
        })
    };
    let directions = [
        Unknown,
        HostToDevice,
        DeviceToHost,
        DeviceToDevice,
        HostToHost,
        PeerToPeer,
    ];
    let copies = directions.map(|direction| {
        work(Task::Copy {
            direction,
            is_pageable: direction == HostToDevice,
            bytes: 35,
        })
    });
    let kernel = Kernel {
        name: 19,
        grid: [36, 37, 38],
        block: [39, 40, 41],
        registers: 42,
        shared_bytes: 43,
        preferred_shared_percent: Some(44),
        clusters: None,
    };
    let other_work = [
        Task::Kernel(kernel),
        Task::Memset { bytes: 45 },
        Task::Graph,
    ]
    .map(work);

    let label = || Label {
        thread: 30,
        domain: "domain".into(),
        text: "text é".into(),
    };
    let counts = || Counts {
        device: 1,
        values: [46.5].into(),
    };
    let rest = [
        EventKind::RangeStart(label()),
        EventKind::RangeEnd,
        EventKind::Mark(label()),
        EventKind::ThreadName(label()),
        EventKind::Measurement(counts()),
        EventKind::Sample(counts()),
    ];
    [&calls[..], &memory, &copies, &other_work, &rest].concat()
}
