//! What a kernel's symbol says.

mod collectives;
mod distinct;

use std::ffi::CString;
use std::sync::LazyLock;

use cupti_safe::Name;
use regex_lite::Regex;

pub use collectives::{is_collective, is_nccl};
pub use distinct::KernelNames;

/// A longer name or declaration is cut.
const MAX_CHARACTERS: usize = 4096;

/// A kernel's symbol in the forms that people read.
struct Demangled {
    /// The name without return type, parameters and namespaces.
    short: String,
    /// The name with its namespaces.
    qualified: String,
    declaration: String,
}

impl Demangled {
    fn of(symbol: &str) -> Self {
        static NAMESPACE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(\w+|\(anonymous namespace\))::").expect("it is valid"));
        let cut = |text: &str| -> String { text.chars().take(MAX_CHARACTERS).collect() };
        let mangled = CString::new(symbol).unwrap_or_default();
        let name = Name::from(&*mangled);
        let declaration = name.demangled();
        if declaration.is_empty() || declaration == symbol {
            return Self {
                short: cut(symbol),
                qualified: cut(symbol),
                declaration: cut(symbol),
            };
        }
        let qualified = cut(&name.short());
        Self {
            short: NAMESPACE.replace_all(&qualified, "").into(),
            qualified,
            declaration: cut(&declaration),
        }
    }
}

/// Returns a kernel's shortest name and its whole declaration. Long ones are cut.
///
/// Different kernels can have the same shortest name. [`KernelNames`] tells them apart.
pub fn readable(symbol: &str) -> (String, String) {
    let demangled = Demangled::of(symbol);
    (demangled.short, demangled.declaration)
}
