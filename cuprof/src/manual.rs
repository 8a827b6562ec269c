//! `cuprof completions` and `cuprof man`, which clap makes from the flags.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

use crate::terminal;

#[derive(clap::Args, Debug)]
pub struct CompletionsArgs {
    /// The shell that is to read the script
    shell: Shell,
}

#[derive(clap::Args, Debug)]
pub struct ManArgs {
    /// The folder for the pages, such as ~/.local/share/man/man1
    folder: PathBuf,
}

pub fn print_completions(args: &CompletionsArgs, mut command: Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "cuprof", &mut script);
    terminal::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}

pub fn write_pages(ManArgs { folder }: &ManArgs, command: Command) -> Result<ExitCode> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .with_context(|| format!("cannot write the pages into {folder:?}"))?;
    terminal::say(format_args!(
        "wrote cuprof.1 and a page for each subcommand into {folder:?}"
    ));
    Ok(ExitCode::SUCCESS)
}
