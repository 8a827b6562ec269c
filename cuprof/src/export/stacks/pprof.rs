//! The format of `pprof`: one gzipped protocol buffer, with both the busy and the idle time.
//!
//! Its reference is at <https://github.com/google/pprof/blob/main/proto/profile.proto>.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use cuprof_analysis::Input;
use cuprof_analysis::model::Report;
use cuprof_format::Frame;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::{Time, for_each_sample};
use crate::terminal::escaped;

/// Profiles that are written one after the other make one, in which each list has all their items.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    /// Every other text is an index into this list.
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// The innermost location comes first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// Gives ids to what a profile refers to, and gathers what is new until that is written.
#[derive(Default)]
struct Builder {
    unwritten: Profile,
    strings: HashMap<String, u64>,
    /// The keys are the indexes of a name and a file.
    functions: HashMap<(u64, u64), u64>,
    locations: HashMap<Frame, u64>,
}

/// Returns the number of stacks. pprof shows `time` unless it is told otherwise.
pub fn write(files: &[Input], report: &Report, time: Time, out: impl Write) -> Result<u64> {
    let (mut out, mut builder) = (
        GzEncoder::new(out, Compression::default()),
        Builder::default(),
    );
    let [_, busy, idle, unit] =
        ["", "busy", "idle", "nanoseconds"].map(|text| builder.string(text));
    builder.unwritten.sample_types = [busy, idle].map(|name| ValueType { name, unit }).into();
    builder.unwritten.default_sample_type = if time == Time::Busy { busy } else { idle };
    out.write_all(&builder.take_bytes())?;

    let mut count = 0;
    for_each_sample(files, report, |sample| {
        let nanoseconds = i64::try_from(sample.nanoseconds).unwrap_or(i64::MAX);
        let values =
            [Time::Busy, Time::Idle].map(|time| nanoseconds * i64::from(time == sample.time));
        let locations = sample
            .frames
            .iter()
            .map(|frame| builder.location(frame))
            .collect();
        builder.unwritten.samples.push(Sample {
            locations,
            values: values.into(),
        });
        count += 1;
        Ok(out.write_all(&builder.take_bytes())?)
    })?;
    out.finish()?;
    Ok(count)
}

impl Builder {
    fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unwritten).encode_to_vec()
    }

    fn string(&mut self, text: &str) -> u64 {
        let index = self.strings.len() as u64;
        *self.strings.entry(text.into()).or_insert_with(|| {
            self.unwritten.strings.push(escaped(text));
            index
        })
    }

    /// Ids count from 1.
    fn location(&mut self, frame: &Frame) -> u64 {
        if let Some(&id) = self.locations.get(frame) {
            return id;
        }
        let name = self.string(&frame.function);
        let file = self.string(frame.file.as_deref().unwrap_or_default());
        let id = self.functions.len() as u64 + 1;
        let function = *self.functions.entry((name, file)).or_insert_with(|| {
            self.unwritten.functions.push(Function { id, name, file });
            id
        });
        let (id, line) = (
            self.locations.len() as u64 + 1,
            frame.line.unwrap_or(0).into(),
        );
        let lines = vec![Line { function, line }];
        self.unwritten.locations.push(Location { id, lines });
        self.locations.insert(frame.clone(), id);
        id
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use cuprof_analysis::Filter;

    use super::*;
    use crate::export::Format;

    #[test]
    fn a_profile_has_the_reports_busy_and_idle_time() -> Result<()> {
        let files = [Input::recording(
            fixtures::workspace().join("cuprof/samples/compiled.cuprof"),
        )];
        let options = Format::Pprof.report_options();
        let report = crate::report::read(&files, &Filter::default(), options)?;
        let mut zipped = Vec::new();
        write(&files, &report, Time::Idle, &mut zipped)?;
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(&zipped[..]).read_to_end(&mut bytes)?;
        let profile = Profile::decode(&bytes[..])?;

        let busy: u64 = report.kinds.iter().map(|kind| kind.gpu_ns).sum();
        let total = |index: usize| {
            profile
                .samples
                .iter()
                .map(move |sample| sample.values[index] as u64)
        };
        assert_eq!(
            [0, 1].map(|index| total(index).sum::<u64>()),
            [busy, report.gpus[0].idle_ns]
        );
        assert_eq!(
            profile.strings[profile.default_sample_type as usize],
            "idle"
        );
        assert!(
            profile
                .strings
                .iter()
                .any(|text| text.ends_with("planted.py"))
        );
        Ok(())
    }
}
