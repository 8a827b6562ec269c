//! Writes records to a file in the Trace Event format, which Perfetto opens.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use cupti_safe::activity::{Batch, MarkerEdge, Object, Record};
use cupti_safe::{MarkerId, Timestamp};
use serde_json::{Value, json};

/// The format groups tracks by process. The host's threads get one number, and the GPU's streams
/// another.
const HOST: u32 = 1;
const GPU: u32 = 2;

pub struct Timeline {
    path: String,
    file: BufWriter<File>,
    /// Times count from here, since an `f64` would round the 19 digits of a whole timestamp.
    origin: Timestamp,
    /// The trace's handler cannot return an error, so the first one waits here.
    error: Option<io::Error>,
    /// The event of each range that has started, and when it did.
    open_ranges: HashMap<MarkerId, (Value, Option<Timestamp>)>,
}

impl Timeline {
    pub fn create(path: String) -> io::Result<Self> {
        let cannot_create = |error| io::Error::other(format!("cannot create {path}: {error}"));
        let mut file = BufWriter::new(File::create(&path).map_err(cannot_create)?);
        let title = |pid: u32, name: &str| {
            let args = json!({"name": name});
            json!({"ph": "M", "name": "process_name", "pid": pid, "args": args})
        };
        write!(file, "[{},\n{}", title(HOST, "host"), title(GPU, "GPU"))?;
        Ok(Self {
            path,
            file,
            origin: Timestamp::now().map_err(io::Error::other)?,
            error: None,
            open_ranges: HashMap::new(),
        })
    }

    pub fn add(&mut self, batch: &Batch) {
        for record in batch.records() {
            if let Some((event, start, end)) = self.span_of(record) {
                self.write(event, start, end);
            }
        }
    }

    /// Returns the event that `record` completes, with its start and its end.
    fn span_of(&mut self, record: Record) -> Option<(Value, Timestamp, Timestamp)> {
        let event = match record {
            // An arrow leads from the event with `flow_out` to those with `flow_in` and the same id.
            Record::ApiCall(call) => json!({
                "name": call.name(), "pid": HOST, "tid": call.thread_id(),
                "bind_id": call.correlation_id(), "flow_out": true,
            }),
            Record::Kernel(kernel) => json!({
                "name": kernel.name().short(), "pid": GPU, "tid": kernel.stream_id(),
                "bind_id": kernel.correlation_id(), "flow_in": true,
            }),
            Record::Marker(start) if start.edge() == MarkerEdge::START => {
                let Object::Thread(thread) = start.object()? else {
                    return None;
                };
                let name = start.name().map(|name| name.to_string());
                let event = json!({"name": name, "pid": HOST, "tid": thread});
                self.open_ranges
                    .insert(start.id(), (event, start.timestamp()));
                return None;
            }
            Record::Marker(end) if end.edge() == MarkerEdge::END => {
                let (event, start) = self.open_ranges.remove(&end.id())?;
                return Some((event, start?, end.timestamp()?));
            }
            _ => return None,
        };
        Some((event, record.start()?, record.end()?))
    }

    /// Writes a complete event, whose times are in microseconds.
    fn write(&mut self, mut event: Value, start: Timestamp, end: Timestamp) {
        let origin = self.origin.as_nanos();
        let [start, end] = [start, end].map(|time| time.as_nanos().saturating_sub(origin));
        event["ph"] = json!("X");
        event["ts"] = json!(start as f64 / 1e3);
        event["dur"] = json!(end.saturating_sub(start) as f64 / 1e3);
        if self.error.is_none() {
            self.error = write!(self.file, ",\n{event}").err();
        }
    }

    /// Ends the ranges that are still open, completes the file, and returns its path.
    pub fn finish(&mut self) -> io::Result<&str> {
        let now = Timestamp::now().map_err(io::Error::other)?;
        for (event, start) in std::mem::take(&mut self.open_ranges).into_values() {
            self.write(event, start.unwrap_or(now), now);
        }
        self.error.take().map_or(Ok(()), Err)?;
        writeln!(self.file, "]")?;
        self.file.flush()?;
        Ok(&self.path)
    }
}
