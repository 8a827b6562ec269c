//! A made-up file of format 1 with every note, field and variant, and what it means.
//!
//! If this fails, stored recordings have changed their meaning. Never write the file again.

use anyhow::Result;

use super::*;

#[test]
fn format_1_means_what_it_did() -> Result<()> {
    let path = fixtures::workspace().join("cuprof/tests/format-1.cuprof");
    let bytes = std::fs::read(path)?;
    let mut rest = bytes.strip_prefix(b"CUPROF\r\n\x01\0\0\0").unwrap();
    for expected in contents() {
        let block = Block::read(&mut rest)?;
        assert_eq!((block.header.process, block.contents()?), expected);
    }
    assert!(rest.is_empty());
    Ok(())
}

fn contents() -> [(u32, Contents); 4] {
    let run = |api, graphs| {
        Note::Run(Run {
            cuprof: "0.1.0".into(),
            command: "made up".into(),
            host: "host".into(),
            started: 1,
            api,
            measures: true,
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
    let end = Note::End(End {
        time: 5000,
        status: Some(6),
        signal: Some(7),
    });
    let events = (1..).zip(details()).map(|(id, detail)| Event {
        start: 100 * u64::from(id),
        duration: (id % 4 > 0).then_some(u64::from(id)),
        id,
        detail,
    });
    [
        (NO_PROCESS, Contents::Notes(runs)),
        (1, Contents::Notes(notes_of_a_process())),
        (1, Contents::Events(events.collect())),
        (NO_PROCESS, Contents::Notes(vec![end])),
    ]
}

fn notes_of_a_process() -> Vec<Note> {
    vec![
        Note::Process(Identity {
            pid: 10,
            rank: Some(11),
            command: "worker".into(),
            cupti: Some("13.0.85".into()),
            cupti_path: Some("libcupti.so.13".into()),
            driver: Some("13.0".into()),
            ..Identity::default()
        }),
        Note::Device(Device {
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
        Note::Metrics(Metrics {
            device: 1,
            metrics: vec![Metric {
                name: "metric".into(),
                unit: Some("byte".into()),
            }],
        }),
        Note::Name {
            id: 19,
            text: "name".into(),
        },
        Note::WindowStart { time: 20 },
        Note::WindowEnd(WindowEnd {
            time: 4000,
            dropped: Some(21),
            launches: Tally {
                traced: 22,
                skipped: 23,
                in_graphs: 24,
            },
        }),
        Note::Problem {
            text: "problem".into(),
        },
        Note::Finished,
    ]
}

/// In the order that the writer sorts them into.
fn details() -> Vec<Detail> {
    use {Direction::*, Role::*};
    let calls = [Other, Launch, Copy, Allocate, Wait].map(|role| {
        Detail::Call(Call {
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
        Detail::Allocate(allocation(Place::Device(1), Some(pool))),
        Detail::Allocate(allocation(Place::Pinned, None)),
        Detail::Free(allocation(Place::Managed, None)),
    ];

    let work = |task| {
        Detail::Work(Work {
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
        values: vec![46.5],
    };
    let rest = [
        Detail::RangeStart(label()),
        Detail::RangeEnd,
        Detail::Mark(label()),
        Detail::ThreadName(label()),
        Detail::Measurement(counts()),
        Detail::Sample(counts()),
    ];
    [&calls[..], &memory, &copies, &other_work, &rest].concat()
}
