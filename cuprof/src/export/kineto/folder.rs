//! A folder with a trace for each rank. The traces get their names only when all of them are whole.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cuprof_analysis::{Filter, Input, Options, units};
use tempfile::{Builder, TempDir, TempPath};

use super::{Plan, warn, write};
use crate::export::destination::{ensure_is_no_input, replaced_file};
use crate::misuse::Misuse;
use crate::os::signals;
use crate::permissions::temporary_file_like;
use crate::report;
use crate::terminal::say;

/// Returns whether `-o path` asks for a folder of traces, and not for a single trace.
pub fn names_folder(path: &Path) -> bool {
    let name = path.as_os_str().as_bytes().to_ascii_lowercase();
    name != b"-" && !name.ends_with(b".json")
}

/// Does all of `cuprof export --format kineto -o FOLDER`.
pub fn export_to_folder(
    files: &[Input],
    filter: &Filter,
    path: &Path,
    may_replace: bool,
) -> Result<()> {
    ensure!(
        !path.as_os_str().as_bytes().ends_with(b".gz"),
        Misuse(
            "cuprof does not compress a trace: give -o a folder, or a name that ends in .json"
                .into()
        )
    );
    let mut folder =
        Folder::open(path, may_replace).with_context(|| format!("cannot create {path:?}"))?;
    let report = report::read(files, filter, Options::default())?;
    let plan = Plan::new(&report)?;
    for &rank in plan.ranks.values() {
        ensure_is_no_input(&trace_path(path, rank), files)?;
    }
    let written = write(files, &report, &plan, |rank| folder.create(rank))
        .with_context(|| format!("cannot write {path:?}"))?;
    let size = units::bytes(folder.keep()?);

    let (events, count) = (written.events, plan.ranks.len());
    let noun = if count == 1 { "trace" } else { "traces" };
    say(format_args!(
        "wrote {events} events to {count} {noun} in {path:?} ({size})"
    ));
    for warning in &report.warnings {
        say(format_args!("warning: {warning}"));
    }
    warn(&plan, &written);
    if let Some(other) = other_traces(path, &plan)?.first() {
        say(format_args!(
            "warning: Holistic Trace Analysis also reads the folder's other traces, such as {other:?}"
        ));
    }
    Ok(())
}

fn trace_path(folder: &Path, rank: u32) -> PathBuf {
    folder.join(format!("rank-{rank}.json"))
}

/// Returns the files in `folder` that HTA takes for traces, and that this export has not written.
fn other_traces(folder: &Path, plan: &Plan) -> Result<BTreeSet<PathBuf>> {
    let mut others = BTreeSet::new();
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {folder:?}"))? {
        let path = entry?.path();
        if (path.extension()).is_some_and(|ending| ending == "json" || ending == "gz") {
            others.insert(path);
        }
    }
    for &rank in plan.ranks.values() {
        others.remove(&trace_path(folder, rank));
    }
    Ok(others)
}

struct Folder {
    path: PathBuf,
    may_replace: bool,
    /// Each trace so far, with the path that it is to get.
    traces: Vec<(TempPath, PathBuf)>,
    /// The traces are written here, on the same file system as the folder.
    staging: TempDir,
}

impl Folder {
    fn open(path: &Path, may_replace: bool) -> Result<Self> {
        let place = if path.symlink_metadata().is_ok() {
            ensure!(
                path.is_dir(),
                "it is not a folder. The name of a single trace has to end in .json"
            );
            path.into()
        } else {
            path.with_file_name(".")
        };
        ensure!(place.is_dir(), "its folder does not exist");
        let mut builder = Builder::new();
        builder.prefix("cuprof-export-").suffix(".partial");
        let staging = builder.tempdir_in(place)?;
        let staging_path = staging.path().to_owned();
        signals::before_dying(move || drop(fs::remove_dir_all(staging_path)))?;
        Ok(Self {
            path: path.into(),
            may_replace,
            traces: Vec::new(),
            staging,
        })
    }

    /// Returns the file for a rank's trace. The caller closes it, since a job can have more ranks
    /// than a process can have open files.
    fn create(&mut self, rank: u32) -> Result<File> {
        let path = trace_path(&self.path, rank);
        let old = replaced_file(&path, self.may_replace)
            .with_context(|| format!("cannot create {path:?}"))?;
        let partial = temporary_file_like(old.as_ref(), &mut Builder::new(), self.staging.path())?;
        let (file, partial) = partial.into_parts();
        self.traces.push((partial, path));
        Ok(file)
    }

    /// Gives the traces their names, and returns their size.
    fn keep(self) -> Result<u64> {
        fs::create_dir_all(&self.path).with_context(|| format!("cannot create {:?}", self.path))?;
        let mut bytes = 0;
        for (partial, path) in self.traces {
            bytes += partial.metadata()?.len();
            let kept = if self.may_replace {
                partial.persist(&path)
            } else {
                partial.persist_noclobber(&path)
            };
            (kept.map_err(io::Error::from)).with_context(|| format!("cannot create {path:?}"))?;
        }
        Ok(bytes)
    }
}
