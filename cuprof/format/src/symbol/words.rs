//! The words in a kernel's name.

/// Splits a name in snake case or camel case into lower-case words, each between spaces.
pub fn words_of(name: &str) -> String {
    let (mut words, mut previous) = (String::from(" "), ' ');
    let mut characters = name.chars().peekable();
    while let Some(character) = characters.next() {
        let precedes_lower_case = characters.peek().is_some_and(|next| next.is_lowercase());
        let starts_word = character.is_numeric() != previous.is_numeric()
            || character.is_uppercase() && (!previous.is_uppercase() || precedes_lower_case);
        if (starts_word || !character.is_alphanumeric()) && !words.ends_with(' ') {
            words.push(' ');
        }
        if character.is_alphanumeric() {
            words.push(character.to_ascii_lowercase());
        }
        previous = character;
    }
    words + " "
}

/// Returns whether `words`, which come from [`words_of`], have any of the phrases.
pub fn has_any<'a>(words: &str, phrases: impl IntoIterator<Item = &'a &'a str>) -> bool {
    let mut phrases = phrases.into_iter();
    phrases.any(|phrase| words.contains(&format!(" {phrase} ")))
}
