//! What an export's format is given.

use anyhow::Result;
use cuprof_analysis::GpuNames;
use cuprof_analysis::join::{Item, SampledTimes, Selection};
use cuprof_analysis::model::ThreadNames;
use cuprof_analysis::steps::Step;
use cuprof_format::{Call, Counts, Event, Process, Recording, Task};

/// A format. It gets one process's items after another's, each in the order of time.
pub trait Sink {
    fn start_process(&mut self, origin: &Origin);

    /// Calls and GPU activity come only if they are selected.
    /// `name` is the item's name in the report.
    fn add(&mut self, origin: &Origin, event: &Event, item: Item, name: &str) -> Result<()>;

    /// Takes a call that starts GPU activity and is not selected. Its activity may be selected.
    fn add_unselected_launch(&mut self, _: &Origin, _: &Event, _: Call) -> Result<()> {
        Ok(())
    }

    /// Takes every item of the join, selected or not, before [`Self::add`] does.
    fn observe(&mut self, _: &Origin, _: &Selection, _: &Event, _: Item) -> Result<()> {
        Ok(())
    }

    /// Takes the times in which the process was traced and selected, after its last item.
    fn add_coverage(&mut self, _: &Origin, _: &SampledTimes) -> Result<()> {
        Ok(())
    }

    fn add_sample(&mut self, origin: &Origin, event: &Event, counts: &Counts) -> Result<()>;

    fn end_process(&mut self) -> Result<()> {
        Ok(())
    }

    fn finish(self) -> Result<()>;
}

/// The process that an item is from.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    pub recording: &'a Recording,
    /// For samples, this is the recording's sampler.
    pub process: &'a Process,
    /// The process's index in the report, if the report has it.
    pub index: Option<usize>,
    pub thread_names: &'a ThreadNames,
    /// The process's rank, as in the report.
    pub rank: Option<u32>,
    pub gpus: &'a GpuNames,
    pub steps: &'a [Step],
    /// Where the recording starts on a timeline of all the report's recordings.
    pub timeline_offset: u64,
}

impl Origin<'_> {
    pub fn host(&self) -> Option<&str> {
        Some(&*self.recording.run.as_ref()?.host).filter(|host| !host.is_empty())
    }

    /// Returns when the recording's clock read 0, in nanoseconds since 1970.
    pub fn started(&self) -> Option<u64> {
        Some(self.recording.run.as_ref()?.started).filter(|&started| started != 0)
    }
}

/// Returns what the exports call this kind of GPU activity.
pub fn kind_of(task: Task) -> &'static str {
    match task {
        Task::Kernel(_) => "kernel",
        Task::Copy { .. } => "copy",
        Task::Memset { .. } => "memset",
        Task::Graph => "graph",
        _ => "other",
    }
}
