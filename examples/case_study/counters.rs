//! What holds the kernel back? This has the steps of `autorange_profiling`, with
//! the two counts of `callback_metric`.

use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::CudaContext;
use cupti_safe::range_profiler::RangeProfiler;

use crate::plate::Plate;

const SECTORS: &str = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld";
const REQUESTS: &str = "l1tex__t_requests_pipe_lsu_mem_global_op_ld";

pub fn look_at(mut plate: Plate, context: &Arc<CudaContext>) -> Result<()> {
    // ANCHOR: counters
    let profiler = RangeProfiler::builder(context)
        .metrics(["sm__throughput", "dram__throughput", SECTORS, REQUESTS])
        .metrics(["inst_fp_64"])
        .start()?;
    plate.step()?; // Every step is alike, so one is enough.
    let profile = profiler.finish()?;

    let readings = profile.ranges()[0].readings();
    let sm = readings.value("sm__throughput")?;
    let dram = readings.value("dram__throughput")?;
    let sectors = readings.value(SECTORS)? / readings.value(REQUESTS)?;
    let doubles = readings.value("inst_fp_64")? / Plate::CELLS as f64;
    // ANCHOR_END: counters

    writeln!(stdout(), "multiprocessors  {sm:5.1} % of their peak")?;
    writeln!(stdout(), "device memory    {dram:5.1} % of its peak")?;
    writeln!(
        stdout(),
        "loads            {sectors:5.1} sectors for each request"
    )?;
    writeln!(
        stdout(),
        "double precision {doubles:5.1} instructions for each cell"
    )?;
    Ok(())
}
