//! The ranges that one thread has pushed in one domain, and has not popped.

use std::collections::VecDeque;

use cupti_safe::injection::nvtx::Handle;

use super::queue::Moment;
use super::text::{Encoding, Text};

#[derive(Clone, Copy, Debug)]
pub struct PushedRange {
    pub id: u32,
    pub start: Moment,
    /// Whether the range's start is in the queue, or has been sent in this window.
    pub is_queued: bool,
}

#[derive(Debug)]
struct Frame {
    range: PushedRange,
    encoding: Encoding,
    text_bytes: usize,
}

/// A stack keeps its ranges' texts, since each window that a range reaches into needs its start.
#[derive(Debug, Default)]
pub struct Stack {
    pub domain: Handle,
    /// Whether the registry needs to hear no more of this thread's ranges in this domain.
    pub is_announced: bool,
    frames: VecDeque<Frame>,
    /// The frames' texts, one after the other.
    texts: VecDeque<u8>,
    /// How many ranges below the frames have been evicted. The program may still pop them.
    evicted: usize,
}

impl Stack {
    pub fn new(domain: Handle) -> Self {
        Self {
            domain,
            ..Self::default()
        }
    }

    pub fn depth(&self) -> usize {
        self.evicted + self.frames.len()
    }

    #[inline]
    pub fn push(&mut self, range: PushedRange, text: Text) {
        self.texts.extend(text.bytes);
        self.frames.push_back(Frame {
            range,
            encoding: text.encoding,
            text_bytes: text.bytes.len(),
        });
    }

    /// Removes the innermost range. Returns `None` if that was evicted, or if there is none.
    #[inline]
    pub fn pop(&mut self) -> Option<PushedRange> {
        let Some(frame) = self.frames.pop_back() else {
            self.evicted = self.evicted.saturating_sub(1);
            return None;
        };
        self.texts.truncate(self.texts.len() - frame.text_bytes);
        Some(frame.range)
    }

    pub fn oldest(&self) -> Option<PushedRange> {
        self.frames.front().map(|frame| frame.range)
    }

    pub fn evict_oldest(&mut self) -> Option<PushedRange> {
        let frame = self.frames.pop_front()?;
        self.texts.drain(..frame.text_bytes);
        self.evicted += 1;
        Some(frame.range)
    }

    /// Returns each range with its text, from the outermost.
    pub fn ranges(&mut self) -> impl Iterator<Item = (&mut PushedRange, Text<'_>)> {
        let mut texts = &*self.texts.make_contiguous();
        self.frames.iter_mut().map(move |frame| {
            let (bytes, rest) = texts.split_at(frame.text_bytes);
            texts = rest;
            let encoding = frame.encoding;
            (&mut frame.range, Text { encoding, bytes })
        })
    }
}
