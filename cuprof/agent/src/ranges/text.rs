//! An NVTX message in the form in which the program gave it.

use std::sync::Arc;

use cuprof_format::{Label, MAX_LABEL_BYTES, text_within};
use cupti_safe::injection::nvtx::{self, Handle, Message};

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

impl<'a> From<Message<'a>> for Text<'a> {
    #[inline]
    fn from(message: Message<'a>) -> Self {
        let (encoding, bytes, character_bytes) = match message {
            Message::Narrow(bytes) => (Encoding::Narrow, bytes, 1),
            Message::Wide(bytes) => (Encoding::Wide, bytes, size_of::<u32>()),
            Message::Registered(handle) => return Self::registered(handle),
        };
        let bytes = &bytes[..bytes.len().min(Self::MAX_CHARACTERS * character_bytes)];
        Self { encoding, bytes }
    }
}

impl<'a> Text<'a> {
    pub const EMPTY: Self = Self::narrow(&[]);
    /// No more characters of a message are kept. The last one shows that the text is cut.
    const MAX_CHARACTERS: usize = MAX_LABEL_BYTES + 1;

    pub const fn narrow(bytes: &'a [u8]) -> Self {
        let encoding = Encoding::Narrow;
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
        let text = match self.encoding {
            Encoding::Narrow => return text_within(self.bytes, MAX_LABEL_BYTES).into(),
            Encoding::Wide => Message::Wide(self.bytes).to_text(),
            Encoding::Registered(handle) => nvtx::text_of(handle),
        };
        if text.len() > MAX_LABEL_BYTES {
            text_within(text.as_bytes(), MAX_LABEL_BYTES).into()
        } else {
            text
        }
    }

    pub(super) fn to_label(self, thread: u32, domain: Handle) -> Label {
        Label::new(thread, Self::registered(domain).decode(), self.decode())
    }

    /// Returns whether the bytes show that PyTorch's `emit_nvtx` made this text. This is a quick
    /// form of [`Label::operator_name`], which needs no decoding.
    pub(super) fn is_operator(self) -> bool {
        const NUMBERS: [&[u8]; 3] = [b" seq = ", b" op_id = ", b" stashed seq = "];
        let mut after_commas = self.bytes.split(|&byte| byte == b',').skip(1);
        after_commas.any(|rest| NUMBERS.iter().any(|number| rest.starts_with(number)))
    }
}
