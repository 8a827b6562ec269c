//! The tool that the book ports from the Event API. `fake_gpus` runs its old version.

use anyhow::Result;
use cupti_safe::range_profiler::RangeProfiler;
use cupti_safe::{ComputeCapability, Error, legacy};
use fixtures::{Case, NotRun, assert_contains};

use crate::device::gpu;
use crate::example::{Example, error_of, run};

pub const PROGRAM: Example = Example {
    name: "port_after",
    cases,
    captures: &[("port_after", &[])],
};

fn cases() -> Vec<Case> {
    fixtures::cases!["porting":
        the_new_version_counts_each_launch,
        the_old_apis_name_their_replacement_and_leave_it_working,
    ]
}

fn the_new_version_counts_each_launch() -> Result<()> {
    let line = |context: u32, blocks: u32| {
        let warps = 32 * blocks;
        format!(
            "context {context}:  sm__ctas_launched.sum {blocks}  smsp__warps_launched.sum {warps}\n"
        )
    };
    assert_eq!(
        run("port_after", &[])?,
        line(1, 80) + &line(2, 160) + &line(1, 240)
    );
    Ok(())
}

fn the_old_apis_name_their_replacement_and_leave_it_working() -> Result<()> {
    let gpu = gpu()?;
    if gpu.compute_capability() < ComputeCapability::new(7, 5) {
        return Err(NotRun::because("needs Turing or later"));
    }
    for (program, arguments) in [("cupti_query", &["--legacy"][..]), ("port_before", &[])] {
        let error = error_of(program, arguments)?;
        assert_contains(&error, &format!("do not work with {}", gpu.name()));
        assert_contains(&error, "`cupti_safe::range_profiler`");
    }
    let context = cudarc::driver::CudaContext::new(gpu.ordinal())?;
    let counters = legacy::Counters::builder(&context).events(["warps_launched"]);
    assert!(matches!(
        counters.open(),
        Err(Error::LegacyUnsupported { .. })
    ));
    let profiler = RangeProfiler::builder(&context).metrics(["warps_launched"]);
    drop(profiler.start()?);
    Ok(())
}
