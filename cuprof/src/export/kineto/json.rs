//! The text of a trace, with one event on each line.

use std::fmt::{self, Display};
use std::io::{BufWriter, Write};

use anyhow::Result;
use cuprof_format::{Device, Process};
use serde_json::{Value, json};

use super::plan::Plan;
use crate::export::memo::Memo;
use crate::terminal::escaped_json;

const WARP_SIZE: u32 = 32;

/// A thread of the process, or a stream of a GPU. For a stream, `pid` is the GPU's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Track {
    pub pid: u32,
    pub tid: u32,
}

#[derive(Debug)]
pub struct TraceEvent<'a> {
    pub category: &'static str,
    pub name: &'a str,
    pub track: Track,
    /// The start counts from the recording's 0.
    pub start: u64,
    /// An event with no duration is written as an instant, which HTA skips.
    pub duration: Option<u64>,
    /// The fields of `args`, as JSON with no braces.
    pub arguments: &'a str,
}

#[derive(Debug)]
pub struct JsonWriter<W: Write> {
    out: BufWriter<W>,
    /// Where the recording's 0 is in the trace.
    offset: u64,
    quoted_names: Memo<String>,
}

impl<W: Write> JsonWriter<W> {
    /// Writes the trace's metadata, and a first event that names the process.
    pub fn new(out: W, process: &Process, plan: &Plan, rank: u32, offset: u64) -> Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        let world_size = (plan.world_size).map(|size| format!(r#", "world_size": {size}"#));
        let world_size = world_size.unwrap_or_default();
        let devices: Value = process.devices.values().map(device_properties).collect();
        writeln!(out, r#"{{"schemaVersion": 1,"#)?;
        // HTA finds the rank with a regular expression, which needs the space after the colon.
        writeln!(out, r#""distributedInfo": {{"rank": {rank}{world_size}}},"#)?;
        writeln!(out, r#""deviceProperties": {},"#, encoded(devices))?;
        writeln!(out, r#""baseTimeNanoseconds": {},"#, plan.base_time)?;
        writeln!(out, r#""displayTimeUnit": "ms","#)?;
        writeln!(out, r#""traceEvents": ["#)?;
        // HTA takes the index 0 to mean "no event", so the first event must not be a call.
        let (pid, command) = (process.identity.pid, &process.identity.command);
        let first = naming_event("process_name", Track { pid, tid: 0 }, command, offset);
        write!(out, "{first}")?;
        Ok(Self {
            out,
            offset,
            quoted_names: Memo::default(),
        })
    }

    /// `kind` is `process_name` or `thread_name`.
    pub fn name(&mut self, kind: &str, track: Track, name: &str) -> Result<()> {
        let event = naming_event(kind, track, name, self.offset);
        Ok(write!(self.out, ",\n{event}")?)
    }

    pub fn event(&mut self, event: &TraceEvent) -> Result<()> {
        let (out, category, Track { pid, tid }) = (&mut self.out, event.category, event.track);
        let name = (self.quoted_names).get(event.name.as_bytes(), || encoded(event.name));
        let start = Microseconds(event.start.saturating_add(self.offset));
        let phase = if event.duration.is_some() { "X" } else { "i" };
        writeln!(out, ",")?;
        write!(
            out,
            r#"{{"ph":"{phase}","cat":"{category}","name":{name},"pid":{pid},"tid":{tid},"ts":{start}"#
        )?;
        if let Some(duration) = event.duration {
            write!(out, r#","dur":{}"#, Microseconds(duration))?;
        }
        Ok(write!(out, r#","args":{{{}}}}}"#, event.arguments)?)
    }

    pub fn finish(mut self) -> Result<()> {
        writeln!(self.out, "\n]}}")?;
        Ok(self.out.flush()?)
    }
}

fn naming_event(kind: &str, Track { pid, tid }: Track, name: &str, time: u64) -> String {
    let (name, time) = (encoded(name), Microseconds(time));
    format!(
        r#"{{"ph":"M","name":"{kind}","pid":{pid},"tid":{tid},"ts":{time},"args":{{"name":{name}}}}}"#
    )
}

/// Returns those of Kineto's properties that a recording has.
fn device_properties(device: &Device) -> Value {
    json!({
        "id": device.id,
        "name": device.name,
        "totalGlobalMem": device.memory_bytes,
        "computeMajor": device.compute_capability[0],
        "computeMinor": device.compute_capability[1],
        "maxThreadsPerMultiprocessor": device.warps_per_sm.saturating_mul(WARP_SIZE),
        "regsPerMultiprocessor": device.registers_per_sm,
        "sharedMemPerMultiprocessor": device.shared_bytes_per_sm,
        "warpSize": WARP_SIZE,
        "numSms": device.sms,
    })
}

/// Every text from a recording goes through this function.
fn encoded(value: impl Into<Value>) -> String {
    escaped_json(&value.into().to_string())
}

/// Shows nanoseconds as microseconds, exactly.
struct Microseconds(u64);

impl Display for Microseconds {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}
