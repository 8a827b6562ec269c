//! The project's chores. Run `cargo xtask --help`.

mod bindings;
mod bundle;
mod captures;
mod coverage;
mod driver_sys;
mod exercises;
mod generated;
mod metadata;
mod new;
mod openacc;
mod packages;
mod pictures;
mod ptx;
mod readme;
mod transcript;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "The project's chores")]
enum Task {
    /// Regenerate cupti-sys from the pinned headers (needs libclang)
    Bindings(Regenerate),
    /// Regenerate kernels/*.ptx and *.cubin with the pinned NVRTC
    Ptx(Regenerate),
    /// Regenerate the book's pictures and the README's output from the captured runs
    Figures(Regenerate),
    /// Regenerate the book's page of what is wrapped, and fail if anything is unaccounted for
    Coverage(Regenerate),
    /// Write a crate of its own for one example
    New(new::Request),
    /// Write the starter of one of the book's exercises into answers/
    Exercise { name: Option<String> },
    /// Check the answer to an exercise, with no GPU
    Check { name: Option<String> },
    /// Build target/gpu-bundle, which runs the GPU tests where there is no Rust
    Bundle,
    /// Put the output that the bundle's `run.sh --capture` wrote into the book
    ImportCaptures {
        #[arg(required = true)]
        archives: Vec<PathBuf>,
    },
    /// Test the cuda-driver-sys feature, which needs a libcuda to link against
    TestDriverSys,
    /// Package every published crate into target/package
    Package,
    /// Package every published crate, and use them from their packages and from git
    TestPackages,
}

#[derive(clap::Args)]
struct Regenerate {
    /// Write nothing, and fail if a checked-in file differs
    #[arg(long)]
    check: bool,
}

impl Regenerate {
    fn apply(&self, files: &[generated::Generated]) -> Result<()> {
        if self.check {
            generated::check(files)
        } else {
            generated::write(files)
        }
    }
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bindings(how) => how.apply(&bindings::generate()?),
        Task::Ptx(how) => how.apply(&ptx::generate()?),
        Task::Figures(how) => how.apply(&figures()?),
        Task::Coverage(how) => how.apply(&coverage::generate()?),
        Task::New(request) => new::run(request),
        Task::Exercise { name } => exercises::start(&name.unwrap_or_default()),
        Task::Check { name } => exercises::check(&name.unwrap_or_default()),
        Task::Bundle => bundle::build(),
        Task::ImportCaptures { archives } => {
            generated::write(&captures::read(&archives)?)?;
            generated::write(&figures()?)
        }
        Task::TestDriverSys => driver_sys::test(),
        Task::Package => packages::build(),
        Task::TestPackages => packages::test(),
    }
}

fn figures() -> Result<Vec<generated::Generated>> {
    let mut files = pictures::draw()?;
    files.push(readme::with_current_output()?);
    Ok(files)
}
