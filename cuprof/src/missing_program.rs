//! Guesses what was meant by a program that cannot be run.

use std::ffi::OsStr;
use std::path::Path;

/// Returns advice about `program`, which is not in `PATH`.
pub fn tip(program: &OsStr, subcommands: &[String]) -> Option<String> {
    let word = program.to_str()?;
    let is_like = |name: &&String| strsim::damerau_levenshtein(name, word) <= name.len() / 4;
    let quoted = shlex::try_quote(word).ok()?;
    Some(match subcommands.iter().find(is_like) {
        Some(name) if name == word => {
            format!("A subcommand goes before any flag: cuprof {name} ...")
        }
        Some(name) => format!("Did you mean `cuprof {name}`?"),
        None if is_python_script(word) => tip_for_script(program)?,
        None if word.contains('/') && Path::new(word).exists() => {
            "The file exists, so the interpreter that it names is missing.".into()
        }
        None if Path::new(word).is_file() => {
            format!("A program in this folder needs its path: cuprof ./{quoted}")
        }
        None if word.contains(' ') => "Leave out the quotes around the command.".into(),
        None if word.contains('=') => "Set variables before the word cuprof.".into(),
        None => return None,
    })
}

/// Returns advice about `program` if it is a Python script, which may not be executable by itself.
pub fn tip_for_script(program: &OsStr) -> Option<String> {
    let word = program.to_str().filter(|word| is_python_script(word))?;
    let quoted = shlex::try_quote(word).ok()?;
    Some(format!("Name the interpreter too: cuprof python {quoted}"))
}

fn is_python_script(word: &str) -> bool {
    word.ends_with(".py") && Path::new(word).is_file()
}
