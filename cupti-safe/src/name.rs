//! Names that come from the profiled program.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// The prefix of a static kernel's name holds a file's name, which has at most 255 bytes.
const MAX_STATIC_PREFIX_BYTES: usize = 320;

/// A name from the profiled program: a kernel's, a range's, a file's.
///
/// A name costs nothing until it is shown, so it makes a cheap key for a map. `Display` demangles
/// it and escapes control characters, which makes it safe for a terminal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name<'a>(pub(crate) &'a CStr);

impl<'a> Name<'a> {
    /// # Safety
    ///
    /// `text` is null, or a C string that lives for `'a`.
    pub(crate) unsafe fn from_ptr(text: *const c_char) -> Self {
        if text.is_null() {
            return Self(c"");
        }
        // SAFETY: the caller keeps the contract above.
        Self(unsafe { CStr::from_ptr(text) })
    }

    pub(crate) fn if_any(self) -> Option<Self> {
        (!self.0.is_empty()).then_some(self)
    }

    /// Returns the text as it is, with U+FFFD for any invalid UTF-8.
    pub(crate) fn text(self) -> Cow<'a, str> {
        self.0.to_string_lossy()
    }

    /// Returns the name as CUPTI gave it, such as `_Z5scaleIfEvPT_i`. The name is empty if CUPTI
    /// gave none.
    pub fn mangled(self) -> &'a CStr {
        self.0
    }

    /// Returns the C++ declaration, such as `void scale<float>(float*, int)`. A name that is not
    /// mangled, or would pass 64 KiB, stays as it is, with U+FFFD for any invalid UTF-8.
    pub fn demangled(self) -> Cow<'a, str> {
        self.demangle(DemangleOptions::new())
    }

    /// Returns the demangled name without return type and parameters, such as `scale<float>`.
    pub fn short(self) -> Cow<'a, str> {
        self.demangle(DemangleOptions::new().no_params().no_return_type())
    }

    fn demangle(self, options: DemangleOptions) -> Cow<'a, str> {
        let mut text = Limited(String::new());
        match parse(self.0.to_bytes()) {
            Some(symbol) if symbol.structured_demangle(&mut text, &options).is_ok() => {
                text.0.into()
            }
            _ => self.text(),
        }
    }
}

/// Parses a mangled C++ name, or returns `None` if `name` is not one.
fn parse(name: &[u8]) -> Option<Symbol<&[u8]>> {
    // Under separate compilation, nvcc puts this prefix and an id of the source file before
    // the mangled name of a kernel with internal linkage.
    let last_start = if name.starts_with(b"__nv_static_") {
        name.len().min(MAX_STATIC_PREFIX_BYTES)
    } else {
        0
    };
    let mut suffixes = (0..=last_start).map(|start| &name[start..]);
    // The demangler also takes bare types: it would turn a kernel `f` into `float`.
    suffixes.find_map(|suffix| {
        suffix
            .starts_with(b"_Z")
            .then(|| Symbol::new(suffix).ok())?
    })
}

/// This conversion is for a name that was stored, and is read later. It needs no CUPTI.
impl<'a> From<&'a CStr> for Name<'a> {
    fn from(mangled: &'a CStr) -> Self {
        Self(mangled)
    }
}

/// A string that refuses to grow beyond 64 KiB. A mangled name refers back to its own parts, so a
/// short one can stand for gigabytes.
struct Limited(String);

impl fmt::Write for Limited {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > 64 << 10 {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        for character in self.demangled().chars() {
            if character.is_control() {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        f.pad(&text)
    }
}

impl fmt::Debug for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.demangled(), f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpp_names_are_demangled() {
        let name = Name(c"_Z5scaleIfEvPT_i");
        assert_eq!(name.demangled(), "void scale<float>(float*, int)");
        assert_eq!(name.short(), "scale<float>");
    }

    #[test]
    fn a_static_kernels_prefix_is_left_out() {
        let name = Name(c"__nv_static_28__0a1b2c3d_7_a_Zb_cu_4e5f6a7b__Z5scaleIfEvPT_i");
        assert_eq!(name.demangled(), "void scale<float>(float*, int)");
        assert_eq!(name.short(), "scale<float>");
    }

    #[test]
    fn other_names_stay_as_they_are() {
        for name in [
            c"saxpy",
            c"f",
            c"i",
            c"_Zbroken",
            c"a_Z1fv",
            c"__nv_static_",
            c"",
        ] {
            assert_eq!(Name(name).demangled(), name.to_str().unwrap());
        }
    }

    #[test]
    fn a_name_that_doubles_with_each_parameter_stays_mangled() {
        let doubling = |times: usize| {
            let pairs = ('0'..='9').chain('A'..='Z').take(times);
            let pairs: String = pairs.map(|last| format!("S_IS{last}_S{last}_E")).collect();
            std::ffi::CString::new(format!("_Z1f1PIiiE{pairs}")).unwrap()
        };
        let (small, huge) = (doubling(1), doubling(30));
        assert_eq!(
            Name(&small).demangled(),
            "f(P<int, int>, P<P<int, int>, P<int, int> >)"
        );
        assert_eq!(Name(&huge).demangled(), huge.to_str().unwrap());
    }

    #[test]
    fn a_hostile_name_is_shown_as_text() {
        let name = Name(c"a\x1b[2J\n\xff\"<b>");
        assert_eq!(name.to_string(), "a\\u{1b}[2J\\n\u{fffd}\"<b>");
        assert_eq!(format!("{:>4}|", Name(c"ab")), "  ab|");
    }
}
