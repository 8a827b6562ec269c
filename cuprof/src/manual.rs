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

pub fn print_completions(args: &CompletionsArgs, command: Command) -> Result<ExitCode> {
    terminal::print(&match args.shell {
        Shell::Zsh => zsh_script(&command)?,
        shell => script(shell, command)?,
    })?;
    Ok(ExitCode::SUCCESS)
}

fn script(shell: Shell, mut command: Command) -> Result<String> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "cuprof", &mut script);
    Ok(String::from_utf8(script)?)
}

/// clap's script for zsh cannot tell a subcommand from a program in the same place. So this function
/// has clap complete the subcommands alone, and supplies a subcommand that was left out.
fn zsh_script(command: &Command) -> Result<String> {
    let subcommands = command.get_subcommands();
    let bare = Command::new("cuprof").subcommands(subcommands.cloned());
    let names: Vec<_> = bare.get_subcommands().map(Command::get_name).collect();
    let supply = include_str!("implied_subcommand.zsh").replace("SUBCOMMANDS", &names.join(" "));
    let start = "_cuprof() {\n";
    let script = script(Shell::Zsh, bare)?.replacen(start, &format!("{start}{supply}"), 1);
    // With two colons, zsh would complete no flag after the first file.
    Ok(script.replace("'*::files", "'*:files"))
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
