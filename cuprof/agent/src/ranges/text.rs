//! An NVTX message in the form in which the program gave it.

use std::sync::Arc;

use cuprof_format::{Label, MAX_LABEL_BYTES, text_within};

use super::strings::{self, Handle};

#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    /// The bytes should be UTF-8, and have not been checked.
    Narrow,
    /// The bytes are those of `wchar_t`s.
    Wide,
    /// There are no bytes, since the text is a registered string.
    Registered(Handle),
}

#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    pub(super) encoding: Encoding,
    pub(super) bytes: &'a [u8],
}

impl<'a> Text<'a> {
    pub const EMPTY: Self = Self::narrow(&[]);
    /// No more characters need to be read from a message. The last one shows that the text is cut.
    pub const MAX_CHARACTERS: usize = MAX_LABEL_BYTES + 1;

    pub const fn narrow(bytes: &'a [u8]) -> Self {
        let encoding = Encoding::Narrow;
        Self { encoding, bytes }
    }

    pub fn wide(bytes: &'a [u8]) -> Self {
        let encoding = Encoding::Wide;
        Self { encoding, bytes }
    }

    pub fn registered(handle: Handle) -> Self {
        Self {
            encoding: Encoding::Registered(handle),
            bytes: &[],
        }
    }

    /// Returns the text as UTF-8. A long text is cut.
    pub fn decode(self) -> Arc<str> {
        match self.encoding {
            Encoding::Narrow => text_within(self.bytes, MAX_LABEL_BYTES).into(),
            Encoding::Wide => {
                let (codes, _) = self.bytes.as_chunks();
                let text: String = (codes.iter())
                    .map(|&code| char::from_u32(u32::from_ne_bytes(code)))
                    .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect();
                text_within(text.as_bytes(), MAX_LABEL_BYTES).into()
            }
            Encoding::Registered(handle) => strings::text_of(handle),
        }
    }

    pub(super) fn to_label(self, thread: u32, domain: Handle) -> Label {
        Label::new(thread, strings::text_of(domain), self.decode())
    }

    /// Returns whether the bytes show that PyTorch's `emit_nvtx` made this text. This is a quick
    /// form of [`Label::operator_name`], which needs no decoding.
    pub(super) fn is_operator(self) -> bool {
        const NUMBERS: [&[u8]; 3] = [b" seq = ", b" op_id = ", b" stashed seq = "];
        let mut after_commas = self.bytes.split(|&byte| byte == b',').skip(1);
        after_commas.any(|rest| NUMBERS.iter().any(|number| rest.starts_with(number)))
    }
}
