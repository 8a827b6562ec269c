//! Peak memory, however the memory comes and goes.

use anyhow::Result;
use fixtures::{Case, Cuprof, Report, stdout_of};
use serde_json::json;

use super::nvcc::compile;

const SOURCE: &str = include_str!("../../../../cuprof/tests/programs/memory.cu");

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof":
        #[shared, slow] the_peak_is_what_the_program_held,
        #[shared] slow_calls_are_recorded_by_default,
    ]
}

fn report(way: &str) -> Result<Report> {
    let (program, cuprof) = (compile(SOURCE, &["-lcuda"])?, Cuprof::new()?);
    stdout_of(cuprof.record(&[])?.arg(program).arg(way))?;
    cuprof.report(&[])
}

fn the_peak_is_what_the_program_held() -> Result<()> {
    let ways = [
        "graph",
        "pools",
        "outlived-pools",
        "virtual",
        "resets",
        "variables",
        "shared",
    ];
    let mut peaks = Vec::new();
    for way in ways {
        peaks.push((way, report(way)?.column("memory", "peak_bytes")));
    }
    assert_eq!(peaks, ways.map(|way| (way, json!([256 << 20]))));
    Ok(())
}

fn slow_calls_are_recorded_by_default() -> Result<()> {
    let report = report("slow-calls")?;
    for (function, count) in [
        ("cudaHostRegister", 1),
        ("cudaMemPrefetchAsync", 1),
        ("cudaGraphInstantiate", 1),
        ("cuMemCreate", 6),
        ("cuMemMap", 9),
        ("cuModuleLoadData", 3),
    ] {
        assert_eq!(report.row("calls", function)?["count"], count, "{function}");
    }
    assert_eq!(report.row("memory", "pinned")?["peak_bytes"], 8 << 20);
    assert_eq!(report.0["untraced_work"], json!(["page_migrations"]));
    Ok(())
}
