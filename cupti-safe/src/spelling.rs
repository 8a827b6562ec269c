//! Names as people type them.

/// Returns the names in some lists, which have commas or spaces between them.
pub(crate) fn words(lists: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let mut names = Vec::new();
    for list in lists {
        let words = list.as_ref().split(|c: char| c == ',' || c.is_whitespace());
        names.extend(words.filter(|word| !word.is_empty()).map(str::to_owned));
    }
    names
}

/// Returns the three of `known` that are most like `typed`, the nearest first.
pub(crate) fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    // No real name is this long, and the distance takes quadratic time.
    let typed: String = typed.trim().to_lowercase().chars().take(200).collect();
    let mut known: Vec<_> = known.into_iter().collect();
    known.sort_by_cached_key(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), *name));
    known.dedup();
    known.into_iter().take(3).map(str::to_owned).collect()
}
