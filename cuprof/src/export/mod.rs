//! `cuprof export`: recordings in the formats of other tools.
//!
//! ```text
//!                         table/    -> rows  -> CSV, Parquet
//! events -> join -> items
//!                         timeline/ -> spans -> Perfetto, Chrome's JSON, a page
//!                         kineto/   -> a trace of torch.profiler's for each rank
//!                         the report's times by stack -> stacks/ -> folded stacks, pprof
//! ```
//!
//! Each step hands on what it gets, so a recording of any length takes about the same memory.

mod destination;
mod feed;
pub mod kineto;
mod memo;
mod pipeline;
mod sink;
mod stacks;
mod table;
mod timeline;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::misuse::Misuse;
use crate::options::FilterArgs;
use crate::terminal::say;
use crate::{recordings, report};
use cuprof_analysis::model::Report;
use cuprof_analysis::{Input, Options, units};
pub use destination::Destination;
use feed::feed;
pub use stacks::Time;
use table::{Csv, Parquet, Rows};
pub use timeline::page;
use timeline::{Chrome, Html, Layout, Perfetto};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The recordings, or folders of them. Several, such as one for each rank, make one export
    /// [default: the newest in this folder]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The file to write, or - for stdout. For --format kineto, also a folder
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Replace that file if it exists
    #[arg(short, long)]
    force: bool,
    /// What to write [default: by the ending of OUT]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Which of the GPU's time folded stacks add up, or pprof shows first [default: busy]
    #[arg(long, value_enum, value_name = "KIND")]
    time: Option<Time>,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// A timeline for ui.perfetto.dev (.pftrace)
    Perfetto,
    /// A timeline in the JSON of chrome://tracing (.json)
    Chrome,
    /// A row for each event, for a spreadsheet (.csv)
    Csv,
    /// The same rows, for DuckDB, Spark or pandas (.parquet)
    Parquet,
    /// One offline page, with the report and a timeline (.html)
    Html,
    /// The time of each stack, for flamegraph.pl or speedscope (.folded)
    Folded,
    /// The same, for pprof (.pprof or .pb.gz)
    Pprof,
    /// The JSON of torch.profiler, for Holistic Trace Analysis: a folder gets a file for each rank
    Kineto,
}

impl Format {
    /// Returns the format that the ending of `path` stands for.
    pub fn of(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "pftrace" | "perfetto-trace" => Some(Self::Perfetto),
            "json" => Some(Self::Chrome),
            "csv" => Some(Self::Csv),
            "parquet" => Some(Self::Parquet),
            "html" | "htm" => Some(Self::Html),
            "folded" => Some(Self::Folded),
            "pprof" => Some(Self::Pprof),
            "gz" if Path::new(path.file_stem()?).extension()? == "pb" => Some(Self::Pprof),
            _ => None,
        }
    }

    fn is_of_stacks(self) -> bool {
        matches!(self, Self::Folded | Self::Pprof)
    }

    /// Returns what the format needs of the report. Only the page shows findings.
    pub fn report_options(self) -> Options {
        Options {
            has_steady_state: self == Self::Html,
            keeps_stack_times: self.is_of_stacks(),
            ..Options::default()
        }
    }

    fn is_binary(self) -> bool {
        matches!(self, Self::Perfetto | Self::Parquet | Self::Pprof)
    }

    fn is_timeline(self) -> bool {
        matches!(self, Self::Perfetto | Self::Chrome | Self::Html)
    }

    /// Returns how many events the format's usual reader can be trusted with, and what happens beyond that.
    fn limit(self) -> Option<(u64, &'static str)> {
        match self {
            Self::Perfetto => Some((5_000_000, "Perfetto may run out of memory in a browser")),
            Self::Chrome => Some((500_000, "chrome://tracing may not open it")),
            Self::Csv => Some((1_048_575, "a spreadsheet leaves out the rest")),
            Self::Html => Some((5_000_000, "the page may run out of memory")),
            Self::Parquet | Self::Folded | Self::Pprof | Self::Kineto => None,
        }
    }
}

impl Args {
    /// Returns the arguments that write a page to `output`, in place of any earlier file.
    pub fn of_page(files: Vec<PathBuf>, filter: FilterArgs, output: PathBuf) -> Self {
        Self {
            files,
            output,
            force: true,
            format: Some(Format::Html),
            time: None,
            filter,
        }
    }
}

pub fn main(args: &Args) -> Result<ExitCode> {
    let path = &args.output;
    let format = args.format.or(Format::of(path)).ok_or_else(|| {
        Misuse(format!("{path:?} does not say what to write: give --format perfetto, chrome, csv, parquet, html, folded, pprof or kineto"))
    })?;
    ensure!(
        args.time.is_none() || format.is_of_stacks(),
        Misuse("--time is only for --format folded and pprof".into())
    );
    ensure!(
        !(path == Path::new("-") && format.is_binary() && io::stdout().is_terminal()),
        "this format is not for a terminal: give -o a file, or a pipe to write to"
    );
    let files = recordings::open_or_newest(&args.files)?;
    if format == Format::Kineto && kineto::names_folder(path) {
        kineto::export_to_folder(&files, &args.filter.filter()?, path, args.force)?;
        return Ok(ExitCode::SUCCESS);
    }
    destination::ensure_is_no_input(path, &files)?;
    let mut destination =
        Destination::open(path, args.force).with_context(|| format!("cannot create {path:?}"))?;
    // This finds what is wrong with the request before anything is written.
    let report = report::read(&files, &args.filter.filter()?, format.report_options())?;
    if format == Format::Html {
        report::ensure_one_kind(&report)?;
    }
    let time = args.time.unwrap_or_default();
    let events = match export(&files, &report, format, time, destination.writer()) {
        Err(error) if is_broken_pipe(&error) => return Ok(ExitCode::SUCCESS),
        events => events.with_context(|| format!("cannot write {path:?}"))?,
    };
    let kept = destination.keep();
    if let Some(bytes) = kept.with_context(|| format!("cannot create {path:?}"))? {
        let size = units::bytes(bytes);
        let things = if format.is_of_stacks() {
            "stacks"
        } else {
            "events"
        };
        say(format_args!("wrote {events} {things} to {path:?} ({size})"));
    }

    if format.is_of_stacks() && report.lines.is_empty() {
        say(
            "warning: no stacks were recorded, so each has only its kernel or its cause\n\
             Record a Python program, or give --stacks native. torch.profiler needs with_stack=True.",
        );
    }
    for warning in &report.warnings {
        say(format_args!("warning: {warning}"));
    }
    if format.is_timeline() && files.len() > 1 && report.filter.from.or(report.filter.to).is_some()
    {
        say(
            "warning: --from and --to count from each file's own start, and the timeline from the earliest",
        );
    }
    if let Some((limit, trouble)) = format.limit().filter(|&(limit, _)| events > limit) {
        say(format_args!(
            "warning: with over {limit} events, {trouble}\n\
             Choose a part with --from, --to or --range, or query a --format parquet."
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the number of events or stacks. `report` is of the same files.
pub fn export(
    files: &[Input],
    report: &Report,
    format: Format,
    time: Time,
    out: impl Write + Send,
) -> Result<u64> {
    let mut out = BufWriter::with_capacity(1 << 20, out);
    let events = match format {
        Format::Perfetto => feed(files, report, Layout::new(Perfetto::new(&mut out))),
        Format::Chrome => feed(files, report, Layout::new(Chrome::new(&mut out)?)),
        Format::Html => feed(files, report, Layout::new(Html::new(&mut out, report)?)),
        Format::Csv => feed(files, report, Rows::new(Csv::new(&mut out)?)),
        Format::Parquet => feed(files, report, Rows::new(Parquet::new(&mut out)?)),
        Format::Folded => stacks::write_folded(files, report, time, &mut out),
        Format::Pprof => stacks::write_pprof(files, report, time, &mut out),
        Format::Kineto => kineto::write_single(files, report, &mut out),
    }?;
    out.flush()?;
    Ok(events)
}

/// An export ends quietly under `| head`.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
