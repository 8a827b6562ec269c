//! A list that only grows, and so needs no lock. A fork cannot leave it locked or half changed.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{iter, ptr};

/// The list never frees a value, so it is meant for statics.
#[derive(Debug, Default)]
pub struct AppendOnlyList<T> {
    newest: AtomicPtr<Node<T>>,
    /// Threads can share the list only if they can share its values.
    values: PhantomData<T>,
}

struct Node<T> {
    value: T,
    older: *const Node<T>,
}

impl<T: Send> AppendOnlyList<T> {
    pub const fn new() -> Self {
        Self {
            newest: AtomicPtr::new(ptr::null_mut()),
            values: PhantomData,
        }
    }

    pub fn push(&self, value: T) {
        let older = ptr::null();
        let node = Box::into_raw(Box::new(Node { value, older }));
        let _ = (self.newest).fetch_update(Ordering::AcqRel, Ordering::Acquire, |newest| {
            // SAFETY: no other thread can reach the node before the update has succeeded.
            unsafe { (*node).older = newest };
            Some(node)
        });
    }

    /// Returns the values, from the newest to the oldest.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let mut next = self.newest.load(Ordering::Acquire).cast_const();
        iter::from_fn(move || {
            // SAFETY: a node that is in the list is never changed or freed.
            let node = unsafe { next.as_ref() }?;
            next = node.older;
            Some(&node.value)
        })
    }
}
