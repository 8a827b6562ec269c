//! Finds the secrets in a command line, by their place or by their shape, and masks them.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::names::{is_secret, looks_random, may_be_secret};
use super::words::{file_name, quoted};

/// What a stored command line has in place of a secret.
pub const MASK: &str = "REDACTED";
/// How deep to follow commands inside commands, as in `sh -c "ssh host 'train'"`.
const MAX_DEPTH: usize = 4;

/// A short option means something else to each program. These take a password.
const PASSWORD_OPTIONS: [(&str, &str); 10] = [
    ("7z", "-p"),
    ("login", "-p"),
    ("mariadb", "-p"),
    ("mongo", "-p"),
    ("mongosh", "-p"),
    ("mysql", "-p"),
    ("mysqldump", "-p"),
    ("redis-cli", "-a"),
    ("sshpass", "-p"),
    ("unzip", "-P"),
];

/// The group of each of these patterns is a secret, wherever it stands.
static SHAPES: LazyLock<[Regex; 10]> = LazyLock::new(|| {
    [
        // This is the password in a URL.
        r#"://[^\s/:"']*:([^\s/"']+)@"#,
        // This is such a password with a slash in it, if it cannot be taken for a port and a path.
        r#"://[^\s/:"']*:([^\s\d/@"'][^\s@"']*)@"#,
        // This is the signature of Azure's shared URLs.
        r#"[?&]sig=([^\s&"']+)"#,
        r#"\blogin\(\s*(?:key\s*=\s*)?["']([^"']+)"#,
        r#"\b(?:echo|printf)\s+(?:-n\s+)?["']?([^\s|"'$]+)["']?\s*\|[^|;&]*--password-stdin"#,
        r#"(?i)\b(?:authorization|cookie):[ \t]*([^\s"'][^\n"']*)"#,
        r"\bBearer[ \t]+([\w.~+/=-]{8,})",
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]+)",
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----(.*?)(?:-----END|$)",
        r"(?x)\b(
            (?:hf|api_org|gh[pousr]|gsk|npm|r8|[sr]k_live|[sr]k_test)_[A-Za-z0-9]{20,}
            | (?:github_pat_|wandb_v1_|glpat-|nvapi-|pypi-AgE|xox[abeprs]-|ya29\.|AIza)[\w-]{20,}
            | sk-(?:ant|or|proj|svcacct)-[\w-]{20,} | (?:sk|xai)-[A-Za-z0-9]{20,}
            | (?:AKIA|ASIA)[A-Z0-9]{16} | dapi[0-9a-f]{32}
            | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
        )",
    ]
    .map(regex)
});
/// A URL's user, which is a token for some services.
static URL_USER: LazyLock<Regex> = LazyLock::new(|| regex(r#"://([^\s/:@"']+)(?::[^\s/"']*)?@"#));
/// A name and what leads to its value: `name=`, `"name": `, `["name"] = ` or, in a list, `"--name", `.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"(--[\w.-]+)\\?["']\s*,\s*|([\w.-]+)(?:=|\s+=\s*|\\?["']?\s*:\s*|\\?["']\]\s*=\s*)"#)
});
/// One group matches: the value within its quotes or braces, or up to what would end it.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"^(?:"((?:\\.|[^"\\])*)|'([^']*)|\\"([^\\]*)|\{([^}]*)|(\$\{|[^\s"'&;,)}]*))"#)
});
/// An argument that is a name and a value, and nothing else. Hydra's names may start with `+`.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)^([+~]*[\w.@/-]+)=(.*)$"));
static SHELL_WORD: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?s)(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s;&|()])+"#));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the tests use every pattern")
}

pub fn mask(words: &[String]) -> Vec<String> {
    mask_words(words, 0)
}

fn mask_words(words: &[String], depth: usize) -> Vec<String> {
    let mask_word = |(index, word): (usize, &String)| {
        let earlier = &words[..index];
        if let Some(start) = start_of_secret(earlier, word) {
            return format!("{}{MASK}", &word[..start]);
        }
        if depth < MAX_DEPTH && word.contains(char::is_whitespace) {
            mask_text(&mask_script(word, depth + 1))
        } else {
            mask_text(word)
        }
    };
    words.iter().enumerate().map(mask_word).collect()
}

/// If the rest of `word` is a secret from some byte on, returns that byte's index.
fn start_of_secret(earlier: &[String], word: &str) -> Option<usize> {
    let previous = earlier.last().map_or("", String::as_str);
    let is_option = |word: &str| word.starts_with('-') && !word.contains(['=', ' ']);
    // Hydra and YACS take a dotted name, and `aws configure set` a plain one, with no dashes.
    let is_setting = previous.contains(['_', '.']) && !previous.contains(['=', ' ', '/', ':']);
    let has_digit = word.contains(|character: char| character.is_ascii_digit());
    let is_too_long_for_an_option = word.len() > 8 || word.len() > 4 && has_digit;
    let is_value = !word.starts_with('-') || !word.starts_with("--") && is_too_long_for_an_option;
    // In source code, the value comes after `=`, where `mask_text` finds it.
    if (is_option(previous) || is_setting && word != "=") && is_value && is_secret(previous, word) {
        return Some(0);
    }
    // A bare key follows `login`, as in `wandb login KEY`.
    if earlier.iter().rev().take(3).any(|word| word == "login") && is_bare_key(word) {
        return Some(0);
    }
    if matches!(previous, "-u" | "--user" | "--proxy-user") || word.starts_with("--user=") {
        // A container's `--user` is two numbers.
        let (user, password) = word.split_once(':').unwrap_or_default();
        if !password.is_empty() && password.parse::<u32>().is_err() && !password.starts_with("//") {
            return Some(user.len() + 1);
        }
    }
    if let Some(start) = start_of_password(earlier, word) {
        return Some(start);
    }
    // After `sh -c`, an assignment is only the start of a script.
    let is_script = previous.starts_with('-') && previous.len() <= 4 && previous.ends_with('c');
    let assignment = ASSIGNMENT.captures(word);
    let assignment = assignment.filter(|_| !(is_script && word.contains(char::is_whitespace)))?;
    is_secret(&assignment[1], &assignment[2]).then(|| assignment[1].len() + 1)
}

fn is_bare_key(word: &str) -> bool {
    looks_random(word) && !word.contains(['=', '.', '/', ' '])
}

/// Finds the value of the first of a program's [`PASSWORD_OPTIONS`].
fn start_of_password(earlier: &[String], word: &str) -> Option<usize> {
    let previous = earlier.last().map_or("", String::as_str);
    if !word.starts_with('-') && !previous.starts_with('-') {
        return None;
    }
    PASSWORD_OPTIONS.into_iter().find_map(|(program, option)| {
        let start = if previous == option && !word.starts_with('-') {
            0
        } else if word.starts_with(option) && word != option {
            option.len()
        } else {
            return None;
        };
        let before_option = &earlier[..earlier.len() - usize::from(start == 0)];
        let mut nearest_first = before_option.iter().rev();
        let nearest =
            nearest_first.find(|word| file_name(word) == program || word.starts_with(option))?;
        (file_name(nearest) == program).then_some(start)
    })
}

/// Masks `script` as a shell's command line. Words that have no secret keep their spelling.
fn mask_script(script: &str, depth: usize) -> String {
    let places: Vec<_> = SHELL_WORD.find_iter(script).collect();
    let unquoted = |text: &str| match shlex::split(text) {
        Some(parts) if !parts.is_empty() => parts.join(" "),
        _ => text.to_owned(),
    };
    let words: Vec<String> = places.iter().map(|word| unquoted(word.as_str())).collect();
    let mut masked_script = script.to_owned();
    for (index, masked) in mask_words(&words, depth).iter().enumerate().rev() {
        // Masking a word in place keeps its quotes, which may be JSON's or Python's.
        let spelling = places[index].as_str();
        if *masked != words[index] && unquoted(&mask_text(spelling)) != *masked {
            masked_script.replace_range(places[index].range(), &quoted(masked));
        }
    }
    masked_script
}

/// Masks the secrets inside one word, such as a URL, a header, JSON or source code.
fn mask_text(text: &str) -> String {
    let group = |captures: Captures| Some(captures.iter().skip(1).flatten().next()?.range());
    let mut secrets: Vec<Range<usize>> = Vec::new();
    for shape in &*SHAPES {
        secrets.extend(shape.captures_iter(text).filter_map(group));
    }
    let users = URL_USER.captures_iter(text).filter_map(group);
    secrets.extend(users.filter(|user| looks_random(&text[user.clone()])));
    for name in NAME.captures_iter(text) {
        let start = name.get(0).map_or(0, |whole| whole.end());
        if let Some(name) = group(name)
            && may_be_secret(&text[name.clone()])
            && let Some(value) = VALUE.captures(&text[start..]).and_then(group)
            && is_secret(&text[name], &text[start..][value.clone()])
        {
            secrets.push(start + value.start..start + value.end);
        }
    }

    secrets.sort_by_key(|secret| secret.start);
    let (mut masked, mut done) = (String::new(), 0);
    for secret in secrets {
        if secret.start >= done {
            masked += &text[done..secret.start];
            masked += MASK;
        }
        done = done.max(secret.end);
    }
    masked + &text[done..]
}
