//! What each tool saw, from what it wrote.
//!
//! The driver says nothing if a tool fails to load, and such a run would look very fast.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::kit::Kit;
use crate::process::stdout_of;
use crate::tool::{OUTPUT, RECORDING, Tool};
use crate::workload::KERNELS_IN_GRAPH;

/// What a tool counted. `None` means that a count is unknown.
#[derive(Debug, Default, Deserialize)]
pub struct Counts {
    pub kernels: u64,
    pub kernel_ns: Option<u64>,
    pub calls: Option<u64>,
    pub dropped: Option<u64>,
}

impl Counts {
    /// Reads the counts from a run's folder. nsys gives none, since its format is not published.
    pub fn of(tool: Tool, folder: &Path, kit: &Kit) -> Result<Option<Self>> {
        let output = folder.join(OUTPUT);
        let counts = match (tool, tool.cuprof(kit)) {
            (_, Some(cuprof)) => Self::of_cuprof(&folder.join(RECORDING), cuprof)?,
            _ if tool.client_variant().is_some() => {
                read_json(&folder.join("counts.json")).context("it counted nothing")?
            }
            (Tool::TorchProfiler, _) => Self::of_torch(&output.join("trace.json"))?,
            (Tool::Proton, _) => Self::of_proton(&output.join("profile.hatchet"))?,
            _ => return Ok(None),
        };
        // All the turns of a process can fall between the windows of `--duty`.
        if tool == Tool::CuprofDuty {
            return Ok(Some(counts));
        }
        ensure!(counts.kernels > 0, "it saw no kernel");
        let records_calls = !matches!(tool, Tool::CuprofNoApi | Tool::CountOnce);
        let lacks_calls = records_calls && counts.calls == Some(0);
        ensure!(!lacks_calls, "it saw no call");
        Ok(Some(counts))
    }

    fn of_cuprof(recording: &Path, cuprof: &Path) -> Result<Self> {
        let mut command = Command::new(cuprof);
        let json = stdout_of(command.args(["report", "--json"]).arg(recording))?;
        let report: Value = serde_json::from_slice(&json)?;
        let sum = |table: &str, field: &str| -> Result<u64> {
            let rows = report[table].as_array().into_iter().flatten();
            let sum: Option<u64> = rows.map(|row| row[field].as_u64()).sum();
            sum.with_context(|| format!("the report's {table} lack {field}"))
        };
        let has_process = report["processes"]
            .as_array()
            .is_some_and(|all| !all.is_empty());
        ensure!(has_process, "it saw no process");
        let dropped = report["loss"]["dropped_records"].as_u64();
        // Records that were dropped are a result. Anything else that is missing spoils the run.
        ensure!(
            report["complete"] == true || dropped.is_some_and(|count| count > 0),
            "the recording is incomplete: {}",
            report["warnings"]
        );
        Ok(Self {
            kernels: match report["recordings"][0]["graphs"].as_str() {
                Some("whole") => sum("graphs", "launches")? * KERNELS_IN_GRAPH,
                _ => sum("gpus", "kernels")?,
            },
            kernel_ns: Some(sum("kernels", "total_ns")?),
            calls: Some(sum("calls", "count")?),
            dropped,
        })
    }

    fn of_torch(file: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Trace {
            trace_events: Vec<Event>,
        }
        #[derive(Deserialize)]
        struct Event {
            #[serde(default)]
            cat: String,
        }
        let trace: Trace = read_json(file).context("cannot read its trace")?;
        let count = |categories: &[&str]| {
            let events = trace.trace_events.iter();
            events
                .filter(|event| categories.contains(&&*event.cat))
                .count() as u64
        };
        Ok(Self {
            kernels: count(&["kernel"]),
            calls: Some(count(&["cuda_runtime", "cuda_driver"])),
            ..Self::default()
        })
    }

    /// Reads Proton's file: a list that starts with a tree, whose leaves are the kernels' totals.
    fn of_proton(file: &Path) -> Result<Self> {
        fn launches(node: &Value) -> u64 {
            match node["children"].as_array() {
                Some(children) if !children.is_empty() => children.iter().map(launches).sum(),
                _ => node["metrics"]["count"].as_u64().unwrap_or(0),
            }
        }
        let profile: Value = read_json(file).context("cannot read its profile")?;
        Ok(Self {
            kernels: launches(&profile[0]),
            ..Self::default()
        })
    }
}

fn read_json<T: DeserializeOwned>(file: &Path) -> Result<T> {
    Ok(serde_json::from_slice(&fs::read(file)?)?)
}
