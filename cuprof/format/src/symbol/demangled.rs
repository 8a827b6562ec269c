//! A kernel's symbol in the forms that people read.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// A longer name or declaration is cut.
const MAX_CHARACTERS: usize = 4096;
/// A symbol stays mangled if its text is longer. The text can double with each parameter.
const MAX_DEMANGLED_BYTES: usize = 64 << 10;
/// Under separate compilation, nvcc puts this prefix and an id of the source file before the
/// mangled name of a kernel with internal linkage.
const STATIC_PREFIX: &str = "__nv_static_";
const MAX_STATIC_PREFIX_BYTES: usize = 320;
const ANONYMOUS: &str = "(anonymous namespace)";

/// A kernel's symbol in the forms that people read. Each is cut to 4,096 characters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Demangled {
    /// The name without return type, parameters and namespaces. Other kernels can have the same.
    pub short: String,
    /// The name with its namespaces.
    pub qualified: String,
    /// The whole declaration.
    pub declaration: String,
}

impl Demangled {
    /// Demangles `symbol`, which can also be a C++ declaration, as other profilers give it. If it
    /// is neither, each form is the symbol itself.
    pub fn of(symbol: &str) -> Self {
        let cut = |text: &str| -> String { text.chars().take(MAX_CHARACTERS).collect() };
        let declared = || Some((without_return_types(declared_name(symbol)?), symbol.into()));
        let Some((qualified, declaration)) = demangle(symbol).or_else(declared) else {
            return Self {
                short: cut(symbol),
                qualified: cut(symbol),
                declaration: cut(symbol),
            };
        };
        let qualified = cut(&qualified);
        Self {
            short: without_namespaces(&qualified),
            qualified,
            declaration: cut(&declaration),
        }
    }
}

fn is_in_identifier(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn without_namespaces(name: &str) -> String {
    let mut short = String::new();
    for piece in name.split_inclusive("::") {
        let before_namespace = piece.strip_suffix("::").and_then(|scope| {
            let named = Some(scope.trim_end_matches(is_in_identifier));
            (scope.strip_suffix(ANONYMOUS)).or(named.filter(|&before| before != scope))
        });
        short += before_namespace.unwrap_or(piece);
    }
    short
}

/// Returns the name without the `void` that a function inside a template's argument can have.
fn without_return_types(name: &str) -> String {
    let mut pieces = name.split("void ");
    let mut text = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let after_name = piece.strip_prefix(ANONYMOUS);
        let after_name = after_name.unwrap_or(piece.trim_start_matches(is_in_identifier));
        if text.ends_with(is_in_identifier) || !after_name.starts_with([':', '<']) {
            text += "void ";
        }
        text += piece;
    }
    text
}

/// Returns the qualified name and the declaration.
fn demangle(symbol: &str) -> Option<(String, String)> {
    let last_start = if symbol.starts_with(STATIC_PREFIX) {
        MAX_STATIC_PREFIX_BYTES
    } else {
        0
    };
    // The demangler also takes bare types, and would turn a kernel `f` into `float`.
    let starts = symbol.match_indices("_Z").map(|(start, _)| start);
    let parsed = starts
        .take_while(|&start| start <= last_start)
        .find_map(|start| Symbol::new(&symbol[start..]).ok())?;
    let print = |options: DemangleOptions| {
        let mut text = BoundedText::default();
        parsed.structured_demangle(&mut text, &options).ok()?;
        Some(text.0)
    };
    let whole = DemangleOptions::new();
    print(whole.no_params().no_return_type()).zip(print(whole))
}

/// Returns a declaration's qualified name, which is between its return type and its parameters.
fn declared_name(declaration: &str) -> Option<&str> {
    let is_name = |name: &&str| name.starts_with(is_in_identifier) || name.starts_with(ANONYMOUS);
    let (mut depth, mut end) = (0, None);
    // Going backwards, the parameters come first. A return type can have any operator in it.
    for (index, character) in declaration.strip_suffix(')')?.char_indices().rev() {
        match (character, depth, end) {
            ('(', 0, None) => end = Some(index),
            (')' | '>', ..) => depth += 1,
            ('(' | '<', ..) => depth -= 1,
            (' ', 0, Some(end)) => {
                return Some(&declaration[index + 1..end]).filter(is_name);
            }
            _ => {}
        }
    }
    Some(&declaration[..end?]).filter(is_name)
}

#[derive(Default)]
struct BoundedText(String);

impl fmt::Write for BoundedText {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.0 += more;
        (self.0.len() <= MAX_DEMANGLED_BYTES)
            .then_some(())
            .ok_or(fmt::Error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cpp_symbols_are_demangled() {
        for (symbol, short) in [
            ("_ZN2v15scaleIfEEvPT_i", "scale<float>"),
            ("__nv_static_28__0a1b2c3d_7_a_Zb_cu_4e5f6a7b__Z1kv", "k"),
            ("f", "f"),
            ("a_Z1fv", "a_Z1fv"),
            ("_Zbroken", "_Zbroken"),
            (
                "void v::scale<float, 4>(float*, void (*)(int))",
                "scale<float, 4>",
            ),
            ("(anonymous namespace)::fill(int*)", "fill"),
            (
                "std::enable_if<(N)<(2), void>::type a::k<int>(int)",
                "k<int>",
            ),
            (
                "void k<void a::f<int>()::{lambda()#1}, void const*>()",
                "k<f<int>()::{lambda()#1}, void const*>",
            ),
            ("@SUM(1,1)", "@SUM(1,1)"),
            ("Memcpy (peer)", "Memcpy (peer)"),
        ] {
            assert_eq!(Demangled::of(symbol).short, short);
        }
    }

    #[test]
    fn a_declaration_that_doubles_with_each_parameter_stays_mangled() {
        let digits = ('0'..='9').chain('A'..='T');
        let pairs: String = digits.map(|last| format!("S_IS{last}_S{last}_E")).collect();
        let symbol = format!("_Z1f1PIiiE{pairs}");
        assert_eq!(Demangled::of(&symbol).declaration, symbol);
    }
}
