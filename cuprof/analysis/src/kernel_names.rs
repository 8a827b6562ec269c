//! Giving different kernels different names, each as short as that allows.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::LazyLock;

use cuprof_format::symbol::Demangled;
use regex_lite::Regex;

/// The names that are ambiguous among a set of symbols.
///
/// Only hashes are kept, since a demangled name can be far longer than its symbol.
#[derive(Clone, Debug, Default)]
pub struct KernelNames {
    /// The hashes of each symbol's candidate names, by the hash of the symbol.
    symbols: HashMap<u64, [u64; 4]>,
    /// How many symbols have each candidate name.
    uses: HashMap<u64, u32>,
}

impl KernelNames {
    pub fn add(&mut self, symbol: &str) {
        if !self.symbols.contains_key(&hash(symbol)) {
            let candidates = candidates(symbol);
            let hashes = std::array::from_fn(|index| hash((index, &candidates[index])));
            self.insert(hash(symbol), hashes);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (symbol, candidates) in other.symbols {
            self.insert(symbol, candidates);
        }
    }

    fn insert(&mut self, symbol: u64, candidates: [u64; 4]) {
        if self.symbols.insert(symbol, candidates).is_none() {
            for candidate in candidates {
                *self.uses.entry(candidate).or_default() += 1;
            }
        }
    }

    /// Returns names that are unambiguous within each of two recordings. A kernel that only
    /// moved to another namespace, or got another parameter, has the same name in both.
    pub fn for_both(first: &Self, second: &Self) -> Self {
        let mut both = first.clone();
        for (&candidate, &uses) in &second.uses {
            let most = both.uses.entry(candidate).or_default();
            *most = uses.max(*most);
        }
        both
    }

    /// Returns the shortest name that no other kernel has.
    pub fn name(&self, symbol: &str) -> String {
        let candidates = candidates(symbol);
        for candidate @ (_, name) in candidates.iter().enumerate() {
            if self
                .uses
                .get(&hash(candidate))
                .is_none_or(|&uses| uses == 1)
            {
                return name.clone();
            }
        }
        let [.., longest] = candidates;
        format!("{longest} #{:08x}", crc32fast::hash(symbol.as_bytes()))
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Returns a kernel's possible names, from the shortest. None has the ids that nvcc makes up
/// for a source file, since those change from one build to the next.
fn candidates(symbol: &str) -> [String; 4] {
    static FILE_NAMESPACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b_INTERNAL_\w+::").expect("it is valid"));
    let demangled = Demangled::of(symbol);
    // The searches for plain text are far quicker than the patterns, which few symbols need.
    let [qualified, declaration] = [demangled.qualified, demangled.declaration].map(|name| {
        if name.contains("_INTERNAL_") {
            FILE_NAMESPACE.replace_all(&name, "").into_owned()
        } else {
            name
        }
    });
    let with_file = match source_file(symbol) {
        Some(file) => format!("{declaration} in {file}"),
        None => declaration.clone(),
    };
    [demangled.short, qualified, declaration, with_file]
}

/// Returns the file that nvcc names in the symbol of a kernel with internal linkage, such as
/// `main_cu`.
fn source_file(symbol: &str) -> Option<&str> {
    static FILE_ID: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?:_GLOBAL__N__|_INTERNAL_|__nv_static_\d+__)[0-9a-f]{8}_(\d{1,3})_";
        Regex::new(pattern).expect("it is valid")
    });
    let marks = ["_GLOBAL__N__", "_INTERNAL_", "__nv_static_"];
    let start = marks.iter().filter_map(|mark| symbol.find(mark)).min()?;
    let id = FILE_ID.captures_at(symbol, start)?;
    symbol[id.get(0)?.end()..].get(..id[1].parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_of<const N: usize>(symbols: [&str; N]) -> [String; N] {
        let mut names = KernelNames::default();
        for symbol in symbols.iter().chain(&symbols) {
            names.add(symbol);
        }
        symbols.map(|symbol| names.name(symbol))
    }

    #[test]
    fn a_name_grows_only_as_far_as_it_has_to() {
        assert_eq!(
            names_of(["_ZN2v11kEv", "_ZN2v21kEv", "_Z1kv", "k", "_ZN2v11fEv"]),
            ["v1::k", "v2::k", "k()", "k", "f"]
        );
        assert_eq!(names_of(["_Z1kPf", "_Z1kPi"]), ["k(float*)", "k(int*)"]);
        assert_eq!(
            names_of(["_Z1kIN1a2OpEEvv", "_Z1kIN1b2OpEEvv", "_Z1kIfEvv"]),
            ["k<a::Op>", "k<b::Op>", "k<float>"]
        );
    }

    #[test]
    fn anonymous_namespaces_are_told_apart_by_their_files() {
        let [first, second, third] = names_of([
            "_ZN36_GLOBAL__N__00000001_4_a_cu_000000021kEv",
            "_ZN36_GLOBAL__N__00000003_4_b_cu_000000041kEv",
            "_ZN36_GLOBAL__N__00000005_4_b_cu_000000061kEv",
        ]);
        assert_eq!(first, "(anonymous namespace)::k() in a_cu");
        assert!(second.starts_with("(anonymous namespace)::k() in b_cu #"));
        assert_ne!(second, third);
    }

    #[test]
    fn names_that_differ_only_where_they_are_cut_stay_apart() {
        let [first, second] = ["1", "2"].map(|end| "k".repeat(5000) + end);
        let [first, second] = names_of([&first, &second]);
        assert_ne!(first, second);
    }
}
