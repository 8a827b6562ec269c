//! `--prometheus`: serves the latest interval in Prometheus's text format.
//!
//! The gauges are made from the JSON, so that the two have the same figures under the same names.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;
use tiny_http::{Header, Request, Response, Server};

use super::snapshot::Snapshot;
use crate::terminal::{escaped, say};

const CONTENT_TYPE: &str = "Content-Type: text/plain; version=0.0.4; charset=utf-8";

#[derive(Debug)]
pub struct Exporter {
    /// The text to serve, which is `None` until the first interval has ended.
    latest: Arc<Mutex<Option<String>>>,
    server: thread::JoinHandle<()>,
}

impl Exporter {
    pub fn start(address: SocketAddr) -> Result<Self> {
        let server = Server::http(address)
            .map_err(|error| anyhow!("cannot serve Prometheus at {address}: {error}"))?;
        say(format_args!(
            "serving http://{}/metrics",
            server.server_addr()
        ));
        let latest = Arc::<Mutex<Option<String>>>::default();
        let shared = latest.clone();
        let serve = move || loop {
            let request = match server.recv() {
                Ok(request) => request,
                Err(error) => return say(format_args!("cannot accept a connection: {error}")),
            };
            let text = shared
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone();
            // A client that stalls holds up only its own thread.
            let _ = thread::Builder::new().spawn(move || respond(request, text));
        };
        let server = thread::Builder::new().spawn(serve)?;
        Ok(Self { latest, server })
    }

    /// Fails if the server has stopped, so that whatever supervises `top` can start it again.
    pub fn publish(&self, snapshot: &Snapshot) -> Result<()> {
        ensure!(
            !self.server.is_finished(),
            "the server for Prometheus has stopped"
        );
        let text = exposition(snapshot)?;
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(text);
        Ok(())
    }
}

fn respond(request: Request, text: Option<String>) {
    let (status, body) = match (request.url().split('?').next(), text) {
        (Some("/metrics"), Some(text)) => (200, text),
        (Some("/metrics"), None) => (503, "The first interval has not ended.\n".into()),
        _ => (404, "The figures are at /metrics.\n".into()),
    };
    let content_type: Header = CONTENT_TYPE.parse().expect("the header is valid");
    let response = Response::from_data(body).with_status_code(status);
    // The client may have gone.
    let _ = request.respond(response.with_header(content_type));
}

/// Returns the gauges of a snapshot. A figure that is unknown has no gauge.
pub fn exposition(snapshot: &Snapshot) -> serde_json::Result<String> {
    let mut gauges = Gauges::default();
    for gpu in &snapshot.gpus {
        let gpu = serde_json::to_value(gpu)?;
        let identity = [("gpu", &gpu["gpu"]), ("uuid", &gpu["uuid"])];
        let mut add = |name: &str, labels: &[(&str, &Value)], value: &Value| {
            gauges.add(name, &[&identity, labels].concat(), value);
        };
        for (field, value) in gpu.as_object().into_iter().flatten() {
            if field != "gpu" {
                add(field, &[], value);
            }
        }
        let one = &Value::from(1);
        add("info", &[("name", &gpu["name"])], one);
        add("counters", &[("state", &gpu["counters"]["state"])], one);
        if let Some(kind) = gpu["verdict"].get("kind") {
            add("verdict", &[("kind", kind)], one);
        }
        for reason in gpu["throttling"].as_array().into_iter().flatten() {
            add("throttling", &[("reason", reason)], one);
        }
        for process in gpu["processes"].as_array().into_iter().flatten() {
            let labels = [("pid", &process["pid"]), ("command", &process["command"])];
            add("process_memory_bytes", &labels, &process["memory_bytes"]);
        }
    }
    Ok(gauges.0.into_values().collect())
}

/// The lines of each gauge, which the format wants together.
#[derive(Debug, Default)]
struct Gauges(BTreeMap<String, String>);

impl Gauges {
    /// Adds a line if `value` is a number.
    fn add(&mut self, name: &str, labels: &[(&str, &Value)], value: &Value) {
        let Value::Number(number) = value else {
            return;
        };
        let name = format!("cuprof_gpu_{name}");
        let label = |(name, value): &(&str, &Value)| format!("{name}=\"{}\"", label_value(value));
        let labels = labels.iter().map(label).collect::<Vec<_>>().join(",");
        let lines = self.0.entry(name.clone());
        *lines.or_insert_with(|| format!("# TYPE {name} gauge\n")) +=
            &format!("{name}{{{labels}}} {number}\n");
    }
}

/// Quotes a label's value, which can be another user's text. Control characters are spelt out, since
/// people read this text in terminals too.
fn label_value(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => escaped(text).replace('\\', r"\\").replace('"', "\\\""),
        other => other.to_string(),
    }
}
