//! Which lines of the kernel take the time? This has the steps of `pc_sampling`, with
//! the hottest lines in place of a whole listing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::CudaContext;
use cupti_safe::cubin::ModuleCapture;
use cupti_safe::pc_sampling::{PcSampler, Stalls};

use crate::plate::{Plate, Version};

const SOURCE: &str = include_str!("../../kernels/case_study.cu");

pub fn look_at(version: Version, context: &Arc<CudaContext>) -> Result<()> {
    // ANCHOR: lines
    let modules = ModuleCapture::start()?;
    let mut plate = Plate::new(context, version)?;
    let sampler = PcSampler::builder(context).start()?;
    plate.run()?;
    let (samples, cubins) = (sampler.finish()?, modules.finish()?);

    let mut lines = BTreeMap::<Option<u32>, Stalls>::new();
    for (address, stalls) in samples.instructions() {
        let line = cubins.source_line(address)?.map(|line| line.number());
        *lines.entry(line).or_default() += stalls;
    }
    // ANCHOR_END: lines

    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort_by_key(|(_, stalls)| Reverse(stalls.total()));
    writeln!(stdout(), " share  a warp here mostly                 line")?;
    for (line, stalls) in lines.iter().take(3) {
        let share = 100.0 * stalls.total() as f64 / samples.total() as f64;
        let text = line.and_then(|number| SOURCE.lines().nth(number as usize - 1));
        let text = text.unwrap_or("(no line)").trim();
        let reasons = stalls.by_reason();
        let reason = reasons.first().map_or("", |(reason, _)| reason.meaning());
        writeln!(stdout(), "{share:5.1}%  {reason:<34} {text}")?;
    }
    let (total, dropped) = (samples.total(), samples.dropped());
    writeln!(stdout(), "\n{total} samples, {dropped} dropped.")?;
    Ok(())
}
