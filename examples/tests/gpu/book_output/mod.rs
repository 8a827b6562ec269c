//! The runs that the book shows, and tests that they still print what it shows.

pub mod shape;

use std::path::PathBuf;
use std::{env, fs, iter};

use anyhow::{Context, Result, bail};
use cupti_safe::{Device, Library, Version};
use fixtures::{Case, NotRun, workspace};

use crate::device::gpu;
use crate::example::{error_of, oldest_cupti, require_machine_for, run};
use crate::kernel_timing::{self, BENCHMARK};
use crate::programs::programs;
use crate::{openacc_trace, pc_sampling_continuous, trace_injection};
use shape::Shape;

/// The chapters show this error, and no others.
const REFUSED: &str = "Error: some metrics cannot be measured";
/// These programs print other lines where there are several GPUs.
const FOR_ONE_GPU: [&str; 2] = ["event_multi_gpu", "nvlink_bandwidth"];
/// These runs use no counters, and a slower GPU changes only their numbers, so they share the GPU.
const SHARED: [&str; 23] = [
    "activity_trace",
    "activity_trace-one-stream",
    "callback_timestamp",
    "case_study",
    "case_study-trace",
    "cuda_graphs_trace",
    "cupti_query-chips",
    "cupti_query-metric",
    "cupti_query-search",
    "external_correlation",
    "find_leak",
    "launch_stacks",
    "first_callback",
    "first_trace",
    "kernel_timing",
    "longest_line",
    "memory_trace",
    "nvtx_payloads",
    "nvtx_ranges",
    "openacc_trace",
    "pinned_copies",
    "single_passes",
    "which_chips",
];

/// One run that the book shows.
#[derive(Clone, Copy)]
pub struct Capture {
    pub name: &'static str,
    pub program: &'static str,
    arguments: &'static [&'static str],
}

pub fn captures() -> impl Iterator<Item = Capture> {
    programs().flat_map(|program| {
        program.captures.iter().map(|(name, arguments)| Capture {
            name,
            program: program.name,
            arguments,
        })
    })
}

pub fn cases() -> Vec<Case> {
    let case = |capture: Capture| {
        let name = format!("book_output::{}", capture.name);
        let case = Case::new(name, move || capture.has_the_shape_that_the_book_shows());
        if SHARED.contains(&capture.name) {
            case.shared()
        } else {
            case
        }
    };
    captures().map(case).collect()
}

impl Capture {
    /// Returns the command as a reader types it.
    pub fn command(&self) -> String {
        match self.arguments {
            _ if self.program == trace_injection::EXAMPLE.name => trace_injection::COMMAND.into(),
            _ if self.program == pc_sampling_continuous::EXAMPLE.name => {
                pc_sampling_continuous::COMMAND.into()
            }
            _ if self.program == BENCHMARK.name => kernel_timing::BENCHMARK_COMMAND.into(),
            [] => format!("cargo run --example {}", self.program),
            all => format!("cargo run --example {} -- {}", self.program, all.join(" ")),
        }
    }

    pub fn run(&self) -> Result<String> {
        require_machine_for(self.program)?;
        if self.program == openacc_trace::EXAMPLE.name {
            openacc_trace::example()?;
        } else if self.program == trace_injection::EXAMPLE.name {
            return trace_injection::capture();
        } else if self.program == pc_sampling_continuous::EXAMPLE.name {
            return pc_sampling_continuous::capture();
        } else if self.program == BENCHMARK.name {
            return kernel_timing::run_benchmark();
        }
        run(self.program, self.arguments).or_else(|error| {
            let text = error_of(self.program, self.arguments)?;
            text.starts_with(REFUSED).then_some(text).ok_or(error)
        })
    }

    /// Returns what the book has for CUPTI 13, and for 12 if the program runs under that: the GPU's
    /// name, and the output.
    pub fn in_the_book(&self) -> Result<Vec<(String, String)>> {
        let read = |folder: &str| {
            let path = output_folder()?.join(format!("{folder}/{}.txt", self.name));
            let text =
                fs::read_to_string(&path).with_context(|| format!("cannot read {path:?}"))?;
            let Some((place, output)) = text.split_once(&format!("\n$ {}\n", self.command()))
            else {
                bail!("{path:?} is not the output of `{}`", self.command());
            };
            let gpu = place.trim_start_matches("# ").split(", CUPTI").next();
            Ok((gpu.unwrap_or_default().to_owned(), output.to_owned()))
        };
        let runs_under_12 = oldest_cupti(self.program).is_none_or(|oldest| oldest.major() <= 12);
        let folders = iter::once("cupti-13").chain(runs_under_12.then_some("cupti-12"));
        folders.map(read).collect()
    }

    fn has_the_shape_that_the_book_shows(&self) -> Result<()> {
        let gpu = gpu()?;
        if FOR_ONE_GPU.contains(&self.program) && Device::all()?.len() > 1 {
            return Err(NotRun::because("the book shows a machine with one GPU"));
        }
        let shape = |gpu: &str, output: &str| Shape::of(self.name, &output.replace(gpu, "GPU"));
        let (output, mut shown) = (self.run()?, self.in_the_book()?);
        // What only CUPTI 12.6 prints is right only for the releases that share its limits.
        if Library::load()?.version() >= Version::new(12, 9) {
            shown.truncate(1);
        }
        let found = shape(gpu.name(), &output);
        let shown: Vec<_> = shown
            .iter()
            .map(|(gpu, output)| shape(gpu, output))
            .collect();
        if !shown.contains(&found) {
            let (command, difference) = (self.command(), shown[0].difference(&found));
            bail!(
                "`{command}` no longer prints what the book shows:\n{difference}\nIt printed:\n{output}"
            );
        }
        Ok(())
    }
}

/// Returns the folder of the book's output, of which the bundle carries a copy.
fn output_folder() -> Result<PathBuf> {
    let in_bundle = env::current_exe()?.with_file_name("../output");
    Ok(if in_bundle.is_dir() {
        in_bundle
    } else {
        workspace().join("book/src/output")
    })
}
