//! Judges by its name whether an option, a variable or a field holds a secret.
//!
//! Machine learning has its own uses for "token", "key" and "pass", and those stay readable.

/// A name that ends in one of these is a secret's, even with no separator, as in `PGPASSWORD`.
const SECRET_ENDINGS: &str = "accesskey accesstoken apikey apitoken authkey authorization \
    authtoken bearer cookie credential credentials creds jwt passphrase passwd password \
    privatekey secret secretkey";
/// These are secrets unless the word before them is one of [`ORDINARY_QUALIFIERS`].
const USUALLY_SECRET: &str = "auth pass pw pwd token";
const ORDINARY_QUALIFIERS: &str = "action add additional audio backward blank bos class cls \
    decoder end eod eol eos eot extra first forward image img initializer instance last mask max \
    media min multi new next num one pad padding per placeholder prefix prompt second sep single \
    sos special start stop suffix think trigger two unk video vision";
/// These are secrets after one of [`SECRET_QUALIFIERS`], or if their value looks random.
const SOMETIMES_SECRET: &str = "key keys pat sas secrets sig signature tokens";
const SECRET_QUALIFIERS: &str = "access account admin amz anthropic api app auth aws client comet \
    consumer encryption goog hf licence license master ngc openai private secret service shared \
    signing subscription wandb";
/// A name that ends in one of these says something about a secret, as in `--token-file`.
const ABOUT_A_SECRET: &str = "dir env file filename folder id ids name path type uri url var";

pub fn is_secret(name: &str, value: &str) -> bool {
    let words = words_of(name);
    let Some((last, earlier)) = words.split_last() else {
        return false;
    };
    let qualifier = earlier.last().map_or("", String::as_str);
    let is_negated = earlier.iter().any(|word| word == "no");
    if is_negated || is_placeholder(value) || has(ABOUT_A_SECRET, last) {
        false
    } else if has_secret_ending(last) {
        true
    } else if has(USUALLY_SECRET, last) {
        let is_folder = last == "pwd" && value.starts_with('/');
        let is_vocabulary = last == "token" && value.starts_with(['<', '[']);
        !has(ORDINARY_QUALIFIERS, qualifier) && !is_folder && !is_vocabulary && !is_count(value)
    } else if has(SOMETIMES_SECRET, last) {
        has(SECRET_QUALIFIERS, qualifier) && !is_count(value) || looks_random(value)
    } else {
        // An earlier word can show a secret, as in `HF_TOKEN_PROD`.
        let is_telling = |word: &String| has_secret_ending(word) || has("key token", word);
        earlier.iter().any(is_telling) && looks_random(value)
    }
}

/// Returns whether the name is a secret's if its value looks like one.
pub fn may_be_secret(name: &str) -> bool {
    is_secret(name, "a1b2c3d4e5f6g7h8")
}

/// Returns whether `value` is long, and mixes letters and digits as no word or path does.
pub fn looks_random(value: &str) -> bool {
    let is_mixed = |run: &str| {
        run.len() >= 16
            && run.contains(|character: char| character.is_ascii_digit())
            && run.contains(|character: char| character.is_ascii_alphabetic())
    };
    let is_uuid = value.len() == 36 && value.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let mut runs = value.split(|character: char| !character.is_ascii_alphanumeric());
    is_uuid || !value.starts_with(['/', '.', '~']) && runs.any(is_mixed)
}

/// Returns whether `value` is a switch's, or a reference to a variable that holds the secret.
fn is_placeholder(value: &str) -> bool {
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        let is_upper_case = |character: char| character.is_ascii_uppercase() || character == '_';
        name.starts_with(['{', '(']) || name.chars().all(is_upper_case)
    });
    value.is_empty() || is_variable || has("false none null true", &value.to_ascii_lowercase())
}

fn is_count(value: &str) -> bool {
    value.len() <= 3 && value.parse::<i32>().is_ok()
}

fn has_secret_ending(word: &str) -> bool {
    let mut endings = SECRET_ENDINGS.split_whitespace();
    endings.any(|ending| word.ends_with(ending))
}

fn has(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|entry| entry == word)
}

/// Splits `--api-key`, `API_KEY_2` and `apiKey` alike into "api" and "key".
fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for character in name.chars() {
        if !character.is_ascii_alphabetic() || character.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        if character.is_ascii_alphabetic() {
            spaced.push(character.to_ascii_lowercase());
        }
        previous = character;
    }
    spaced.split_whitespace().map(String::from).collect()
}
