//! The exports that add time up by stack, for flame graphs.

mod folded;
mod pprof;

use anyhow::Result;
use cuprof_analysis::model::{self, Report, TimeUse};
use cuprof_analysis::{Input, Recent};
use cuprof_format::{Frame, FrameKind, Process, symbol};

pub use folded::write as write_folded;
pub use pprof::write as write_pprof;

/// The values of `--time`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Time {
    /// The time of kernels, copies and memsets
    #[default]
    Busy,
    /// The gaps between them
    Idle,
}

/// The time of one stack.
#[derive(Debug)]
struct Sample<'a> {
    /// The frames from the innermost. That is the kernel, the copy or the cause of the idle time.
    frames: Vec<&'a Frame>,
    time: Time,
    nanoseconds: u64,
}

/// Visits each stack of `report`, which is of the same files and has kept its times by stack.
fn for_each_sample(
    files: &[Input],
    report: &Report,
    mut visit: impl FnMut(Sample) -> Result<()>,
) -> Result<()> {
    let has_times = |process: &&model::Process| !process.stack_times.is_empty();
    let has_several_processes = report.processes.iter().filter(has_times).count() > 1;
    for processes in report
        .processes
        .chunk_by(|first, second| first.recording == second.recording)
    {
        let recording = files[processes[0].recording].open()?;
        for reported in processes {
            let Some(process) = recording.processes.get(&reported.number) else {
                continue;
            };
            let root = remark(match reported.rank {
                Some(rank) => format!("rank {rank}"),
                None => format!("process {}", process.identity.pid),
            });
            let mut leaves = Recent::<_, _>::default();
            for row in reported.stack_times.iter().filter(|row| row.total > 0) {
                let time = match row.used_for {
                    TimeUse::Wait => continue,
                    TimeUse::Idle(_) => Time::Idle,
                    _ => Time::Busy,
                };
                let leaf = leaves.get_or_insert_with(row.used_for, || leaf(process, row.used_for));
                let mut frames = vec![&*leaf];
                frames.extend(
                    row.stack
                        .into_iter()
                        .flat_map(|stack| process.stacks.frames(stack)),
                );
                frames.extend(has_several_processes.then_some(&root));
                let nanoseconds = row.total;
                visit(Sample {
                    frames,
                    time,
                    nanoseconds,
                })?;
            }
        }
    }
    Ok(())
}

fn leaf(process: &Process, used_for: TimeUse) -> Frame {
    remark(match used_for {
        TimeUse::Kernel(Some(name)) => symbol::label(process.name(name)),
        TimeUse::Copy(direction) => format!("({})", direction.name().replace('_', " ")),
        TimeUse::Memset => "(memset)".into(),
        TimeUse::Idle(cause) => format!("({})", cause.description()),
        TimeUse::WholeGraph => "(whole graph)".into(),
        _ => cuprof_analysis::OTHERS.into(),
    })
}

fn remark(text: String) -> Frame {
    Frame::new(FrameKind::Remark, text)
}
