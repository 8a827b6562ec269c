//! Made-up recordings, for the tests of cuprof's crates.

use std::io::Write;

use fastrand::Rng;
use tempfile::NamedTempFile;

use crate::wire::block::{self, EVENTS};
use crate::wire::columns;
use crate::*;

/// Returns `$base` with some fields changed. Other crates cannot write `..base` for a struct that is
/// `#[non_exhaustive]`.
#[doc(hidden)]
#[macro_export]
macro_rules! with {
    ($base:expr; $($field:ident: $value:expr),* $(,)?) => {{
        let mut changed = $base;
        $(changed.$field = $value;)*
        changed
    }};
}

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

/// Returns a whole file, in which each of `contents` has a block of its own.
pub fn file_of(contents: impl IntoIterator<Item = (u32, Contents)>) -> Vec<u8> {
    let end = End {
        status: Some(0),
        ..End::default()
    };
    let end = (NO_PROCESS, Contents::Metadata(vec![Metadata::End(end)]));
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, Run::default()).unwrap();
    for (process, contents) in contents.into_iter().chain([end]) {
        writer.add(process, contents).unwrap();
        writer.flush().unwrap();
    }
    drop(writer);
    bytes
}

pub fn saved(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// Returns a block of process 1 whose checksums are right, whatever it holds.
pub fn block_of(kind: u32, plain: &[u8]) -> Vec<u8> {
    block::encode(kind, 1, 0, plain)
}

/// Returns a number that is often small, so that ids and times meet, and often at a limit.
pub fn any_number(random: &mut Rng) -> u64 {
    match random.u8(..8) {
        0 => u64::MAX - 1 - random.u64(..3),
        1 => random.u64(..) >> random.u32(1..64),
        _ => random.u64(..4),
    }
}

pub fn any_event(random: &mut Rng) -> Event {
    let [a, b, c, d, start, duration, id] = [(); 7].map(|()| any_number(random));
    let label = Label::new(a as u32, "", format!("range {}", b % 3));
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
            clusters: None,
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
    let kind = match random.u8(..15) {
        14 => EventKind::StackSample(StackSample::new(a as u32)),
        10 => EventKind::Measurement(counts),
        11 => EventKind::Sample(counts),
        12 => EventKind::Mark(label),
        13 => EventKind::ThreadName(label),
        0 => EventKind::Allocate(allocation),
        1 => EventKind::Free(allocation),
        2 => EventKind::RangeStart(label),
        3 => EventKind::RangeEnd,
        4 | 5 => EventKind::Call(Call {
            name: b as u32,
            role,
            thread: a as u32,
        }),
        _ => EventKind::Gpu(GpuActivity {
            device: c as u8,
            stream: 0,
            graph,
            task,
        }),
    };
    Event {
        start,
        duration: (random.u8(..8) > 0).then_some(duration),
        correlation_id: id as u32,
        kind,
        stack: random.bool().then(|| random.u32(..4)),
    }
}

/// Returns a block of random events, in which a few bytes have been changed.
pub fn mangled_events(random: &mut Rng) -> Vec<u8> {
    let events: Vec<Event> = (0..20).map(|_| any_event(random)).collect();
    let mut plain = columns::encode(&events);
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..plain.len());
        plain[at] = random.u8(..);
    }
    block_of(EVENTS, &plain)
}
