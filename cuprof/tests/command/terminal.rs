//! What cuprof does for a person at a terminal: width, colour, completions and man pages.

use std::fs;
use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, assert_contains, stdout_of};

use crate::{sample, typed};

/// Runs `line` in a shell whose terminal has that many columns, and returns what the terminal got.
fn on_terminal(columns: usize, line: &str) -> Result<String> {
    let cuprof = Cuprof::new()?;
    let mut script = Command::new("script");
    let line = format!("stty cols {columns} rows 50; {line}");
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    script.current_dir(cuprof.folder()).env_clear();
    script.env("PATH", "/usr/bin:/bin").env("TERM", "xterm");
    script.env("cuprof", cuprof.command()?.get_program());
    script.env("sample", sample("classifier/2-graph"));
    Ok(stdout_of(&mut script)?.replace("\r\n", "\n"))
}

/// This shows no progress bar.
const REPORT: &str = "$cuprof $sample 2>/dev/null";

fn widest(text: &str) -> usize {
    let widths = text.lines().map(|line| line.chars().count());
    widths.max().unwrap_or(0)
}

#[test]
fn the_report_fits_the_terminal_and_loses_no_sentence() -> Result<()> {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for columns in [80, 100, 200] {
        let report = on_terminal(columns, &format!("NO_COLOR=1 {REPORT}"))?;
        // The first line has the sample's path, which is never broken.
        let (_, report) = report.split_once("Start-up").unwrap();
        assert_eq!(widest(report), columns, "{report}");
        assert_contains(&words(report), "or launching one, most at train.py:75");
        assert_contains(&words(report), "such as by augmenting on the GPU.");
    }
    Ok(())
}

#[test]
fn only_a_terminal_that_wants_colour_gets_it() -> Result<()> {
    let coloured = on_terminal(90, REPORT)?;
    assert_contains(&coloured, "\x1b[1mFindings\x1b[0m");
    let plain = on_terminal(90, &format!("NO_COLOR=1 {REPORT}"))?;
    assert_eq!(console::strip_ansi_codes(&coloured), plain);
    assert_eq!(on_terminal(90, &format!("TERM=dumb {REPORT}"))?, plain);

    let piped = on_terminal(90, &format!("{REPORT} | cat"))?;
    let alone = stdout_of(Cuprof::new()?.command()?.arg(sample("classifier/2-graph")))?;
    assert_eq!(piped, alone);

    // The summary goes to stderr, so that stream decides.
    assert_contains(
        &on_terminal(90, "$cuprof true >/dev/null")?,
        "\x1b[36m  cuprof doctor",
    );
    assert!(!on_terminal(90, "$cuprof true 2>&1 | cat")?.contains('\x1b'));
    Ok(())
}

#[test]
fn bash_completes_a_flag() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = stdout_of(&mut typed(&cuprof, "completions bash")?)?;
    let ask =
        "COMP_WORDS=(cuprof diff --fa) COMP_CWORD=2; _cuprof cuprof --fa diff; echo $COMPREPLY";
    let answer = stdout_of(Command::new("bash").args(["-c", &format!("{script}\n{ask}")]))?;
    assert_eq!(answer, "--fail-above\n");
    Ok(())
}

/// Types each argument and a tab into an interactive zsh, and prints the lines that result.
const TYPE_INTO_ZSH: &str = r#"
    zmodload zsh/zpty
    zpty shell zsh -f
    zpty -w shell 'autoload -U compinit; compinit -u -D; source ./_cuprof'
    zpty -w shell 'keep() { print -r -- $BUFFER >>lines; BUFFER= }; zle -N keep; bindkey "^T" keep'
    zpty -w shell 'print rea""dy'
    zpty -r shell seen '*ready*'
    for line; do zpty -wn shell $line$'\t\C-t'; done
    zpty -w shell exit
    zpty -r shell >/dev/null
    cat lines
"#;

#[test]
#[ignore = "needs zsh"]
fn zsh_completes_with_and_without_a_subcommand() -> Result<()> {
    let cuprof = Cuprof::new()?;
    let script = stdout_of(&mut typed(&cuprof, "completions zsh")?)?;
    for (name, text) in [("_cuprof", &*script), ("my-run.cuprof", ""), ("job.py", "")] {
        fs::write(cuprof.folder().join(name), text)?;
    }
    let cases = [
        ("cuprof completi", "ons"),
        ("cuprof my-r", "un.cuprof"),
        ("cuprof --expl", "ain"),
        ("cuprof --stacks na", "tive"),
        ("cuprof report my-r", "un.cuprof"),
        ("cuprof my-run.cuprof --who", "le-run"),
        ("cuprof some-python jo", "b.py"),
        ("cuprof --explain some-python jo", "b.py"),
    ];
    let mut zsh = Command::new("timeout");
    zsh.args(["60", "zsh", "-fc", TYPE_INTO_ZSH, "zsh"]);
    zsh.args(cases.map(|(typed, _)| typed));
    let lines = stdout_of(zsh.current_dir(cuprof.folder()).env("TERM", "xterm"))?;
    let expected = cases.map(|(typed, rest)| format!("{typed}{rest} \n"));
    assert_eq!(lines, expected.concat());
    Ok(())
}

#[test]
fn each_subcommand_has_a_man_page() -> Result<()> {
    let cuprof = Cuprof::new()?;
    stdout_of(&mut typed(&cuprof, "man man/man1")?)?;
    let page = |name| fs::read_to_string(cuprof.folder().join("man/man1").join(name));
    assert_contains(&page("cuprof.1")?, r"cuprof\-diff(1)");
    assert_contains(&page("cuprof-diff.1")?, r"\-\-fail\-above");
    Ok(())
}
