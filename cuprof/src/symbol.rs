//! What a kernel's symbol says.

use std::ffi::CString;
use std::sync::LazyLock;

use cupti_safe::Name;
use regex_lite::Regex;

/// NCCL's kernels mostly wait for other ranks. Their names may be mangled.
pub fn is_nccl(symbol: &str) -> bool {
    let name = symbol.strip_prefix("_Z").unwrap_or(symbol);
    name.trim_start_matches(|it: char| it.is_ascii_digit() || matches!(it, 'L' | 'N'))
        .starts_with("nccl")
}

/// The name for a table, and the whole declaration. Long ones are cut.
pub fn readable(symbol: &str) -> (String, String) {
    const MAX_CHARACTERS: usize = 4096;
    static NAMESPACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\w+|\(anonymous namespace\))::").expect("it is valid"));
    let cut = |text: &str| String::from_iter(text.chars().take(MAX_CHARACTERS));
    match CString::new(symbol) {
        Ok(mangled) if symbol.starts_with("_Z") => {
            let name = Name::from(&*mangled);
            (
                NAMESPACE.replace_all(&cut(&name.short()), "").into(),
                cut(&name.demangled()),
            )
        }
        _ => (cut(symbol), cut(symbol)),
    }
}
