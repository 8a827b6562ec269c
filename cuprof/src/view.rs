//! `cuprof view`: writes the page of recordings, and opens it in the browser.

use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::export::{self, page};
use crate::options::FilterArgs;
use crate::recordings;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The recordings, or folders of them. Several, such as one for each rank, make one page
    /// [default: the newest in this folder]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where to write the page [default: the first FILE's name with .html added, in this folder]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let files = match args.files {
        files if files.is_empty() => {
            let newest = recordings::open_or_newest(&[])?;
            newest.into_iter().map(|input| input.path).collect()
        }
        files => files,
    };
    // The page is not temporary, since the browser reads it after cuprof has ended, and at each reload.
    let output = match args.output {
        Some(output) => output,
        None => {
            let first = path::absolute(&files[0])?;
            let mut name = first.file_name().unwrap_or("cuprof".as_ref()).to_owned();
            name.push(".html");
            name.into()
        }
    };
    ensure!(
        !output.exists() || page::is_page(&output),
        "{output:?} exists, and is not a page of cuprof's. Name another file with -o"
    );
    // No browser takes an absolute path for a flag or an address.
    let output = path::absolute(output)?;
    export::main(&export::Args::of_page(files, args.filter, output.clone()))?;
    open::that(&output).with_context(|| {
        format!("cannot start a browser. Open {output:?} in one, on any machine")
    })?;
    Ok(ExitCode::SUCCESS)
}
