//! How a recording stores a command line. Recordings get shared, so it stores no secrets.

mod names;
mod secrets;
#[cfg(test)]
mod tests;
mod words;

use std::ffi::OsStr;
use std::path::Path;

pub use secrets::MASK;
use words::{file_name, joined, quoted};

const MAX_COMMAND_CHARACTERS: usize = 4096;

const INTERPRETERS: [&str; 12] = [
    "Rscript", "bash", "dash", "dotnet", "java", "julia", "lua", "luajit", "node", "perl", "ruby",
    "sh",
];
const SCRIPT_EXTENSIONS: [&str; 10] = [
    "R", "dll", "jar", "jl", "js", "lua", "mjs", "pl", "rb", "sh",
];

/// Returns the words as one line, quoted as for a shell, with secrets masked. A long line is cut.
pub fn command_line(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> String {
    // Words are masked whole and before the cut, since a part of a secret may not look like one.
    let (mut kept, mut length) = (Vec::new(), 0);
    for word in words {
        if length > MAX_COMMAND_CHARACTERS {
            break;
        }
        let word = word.as_ref().to_string_lossy().into_owned();
        length += word.chars().count() + 1;
        kept.push(word);
    }
    let line = joined(&secrets::mask(&kept));
    line.chars().take(MAX_COMMAND_CHARACTERS).collect()
}

/// Shortens a result of [`command_line`] to the program, and its script or Python module.
pub fn without_arguments(line: &str) -> String {
    // The last word of a line that was cut may lack its closing quote, and is then left out.
    let mut words = shlex::Shlex::new(line);
    let Some(program) = words.next() else {
        return String::new();
    };
    // A process can give itself a title, in which its arguments are one word with its name.
    if !program.starts_with(['/', '.'])
        && let Some((title, _)) = program.split_once(char::is_whitespace)
    {
        return quoted(title);
    }
    let name = file_name(&program);
    let script = if name.contains("python") || name.starts_with("pypy") {
        python_script(words)
    } else if INTERPRETERS.contains(&name) {
        let operand = words.find(|word| !word.starts_with('-'));
        operand.into_iter().filter(|word| is_script(word)).collect()
    } else {
        Vec::new()
    };
    joined(&[vec![program], script].concat())
}

/// Returns the script, `-m` with its module, or a bare `-c`.
fn python_script(mut arguments: impl Iterator<Item = String>) -> Vec<String> {
    while let Some(argument) = arguments.next() {
        let Some(letters) = argument.strip_prefix('-').filter(|rest| !rest.is_empty()) else {
            return vec![argument];
        };
        if letters == "-check-hash-based-pycs" {
            arguments.next();
        } else if !letters.starts_with('-')
            && let Some(at) = letters.find(['c', 'm', 'W', 'X'])
        {
            // These options have a value, in the same word or in the next.
            let (letter, attached) = letters[at..].split_at(1);
            let attached = (!attached.is_empty()).then(|| attached.to_owned());
            match (letter, attached.or_else(|| arguments.next())) {
                ("c", _) => return vec!["-c".into()],
                ("m", Some(module)) => return vec!["-m".into(), module],
                _ => {}
            }
        }
    }
    Vec::new()
}

fn is_script(word: &str) -> bool {
    let extension = Path::new(word).extension().and_then(OsStr::to_str);
    !word.contains(char::is_whitespace)
        && extension.is_some_and(|extension| SCRIPT_EXTENSIONS.contains(&extension))
}
