//! Which NVTX ranges were open on a thread at a given time.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::CString;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::activity::{Marker, MarkerEdge, Object};
use crate::{MarkerId, Name, ThreadId, Timestamp};

const MAX_EDGES: usize = 262_144;
/// This many ranges can lack their end, and as many their start.
const MAX_UNPAIRED: usize = 65_536;

/// An NVTX range that was open when some work was launched.
#[derive(Clone, Debug)]
pub struct Range(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    id: MarkerId,
    name: CString,
    domain: Option<CString>,
    start: Timestamp,
    thread: ThreadId,
}

impl Range {
    /// Returns the id that the range's `Marker` and `MarkerData` records have.
    pub fn id(&self) -> MarkerId {
        self.0.id
    }

    /// Returns the range's message.
    pub fn name(&self) -> Name<'_> {
        self.0.name.as_c_str().into()
    }

    /// Returns the range's domain, or `None` for the default one.
    pub fn domain(&self) -> Option<Name<'_>> {
        self.0.domain.as_deref().map(Name::from)
    }

    /// Returns when the range began.
    pub fn start(&self) -> Timestamp {
        self.0.start
    }
}

#[derive(Default)]
pub(super) struct Ranges {
    threads: FxHashMap<ThreadId, History>,
    /// The thread of each edge in `threads`, oldest first.
    arrivals: VecDeque<ThreadId>,
    without_end: FxHashMap<MarkerId, Range>,
    without_start: BTreeMap<MarkerId, Timestamp>,
    /// The ranges that were open before this time are no longer known.
    known_from: Option<Timestamp>,
}

impl Ranges {
    pub fn add(&mut self, marker: Marker) {
        let (Some(time), Some(Object::Thread(thread))) = (marker.timestamp(), marker.object())
        else {
            return;
        };
        let id = marker.id();
        match marker.edge() {
            MarkerEdge::START if self.without_end.len() >= MAX_UNPAIRED => {
                self.known_from = Some(Timestamp(u64::MAX));
            }
            MarkerEdge::START => self.start(Range(Arc::new(Contents {
                id,
                name: marker
                    .name()
                    .map(|name| name.mangled().into())
                    .unwrap_or_default(),
                domain: marker.domain().map(|name| name.mangled().into()),
                start: time,
                thread,
            }))),
            MarkerEdge::END => self.end(id, time),
            _ => {}
        }
    }

    fn start(&mut self, range: Range) {
        let id = range.id();
        self.without_end.insert(id, range.clone());
        self.insert(range.start(), true, range);
        // Another thread may have ended the range, and had its buffer completed first.
        if let Some(end) = self.without_start.remove(&id) {
            self.end(id, end);
        }
    }

    fn end(&mut self, id: MarkerId, time: Timestamp) {
        if let Some(range) = self.without_end.remove(&id) {
            self.insert(time.max(range.start()), false, range);
        } else {
            self.without_start.insert(id, time);
            if self.without_start.len() > MAX_UNPAIRED {
                self.without_start.pop_first();
            }
        }
    }

    fn insert(&mut self, time: Timestamp, is_start: bool, range: Range) {
        let thread = range.0.thread;
        self.arrivals.push_back(thread);
        (self.threads.entry(thread).or_default()).insert(Edge {
            time,
            is_start,
            range,
        });
    }

    /// Returns `None` if the ranges of that time have been forgotten.
    pub fn open_at(&mut self, thread: ThreadId, time: Timestamp) -> Option<&[Range]> {
        if Some(time) < self.known_from {
            return None;
        }
        Some(
            self.threads
                .get_mut(&thread)
                .map_or(&[], |history| history.open_at(time)),
        )
    }

    pub fn forget_oldest(&mut self) {
        let excess = self.arrivals.len().saturating_sub(MAX_EDGES);
        for thread in self.arrivals.drain(..excess) {
            let history = self
                .threads
                .get_mut(&thread)
                .expect("the thread has an edge");
            self.known_from = self.known_from.max(Some(history.forget_oldest()));
            if history.edges.is_empty() && history.open.is_empty() {
                self.threads.remove(&thread);
            }
        }
    }
}

/// The start or the end of a range.
struct Edge {
    time: Timestamp,
    is_start: bool,
    range: Range,
}

/// One thread's edges, and a cursor into them. A thread's calls come nearly in the order of time,
/// so the cursor moves only a little from one call to the next.
#[derive(Default)]
struct History {
    /// The edges are in the order of time.
    edges: VecDeque<Edge>,
    cursor: usize,
    /// The ranges that are open after the edges before the cursor, by their starts.
    open: BTreeMap<(Timestamp, MarkerId), Range>,
    /// A copy of the values of `open`, until those change.
    listed: Option<Vec<Range>>,
}

impl History {
    fn insert(&mut self, edge: Edge) {
        let index = self.edges.partition_point(|other| other.time <= edge.time);
        self.move_to(self.cursor.min(index));
        self.edges.insert(index, edge);
    }

    fn open_at(&mut self, time: Timestamp) -> &[Range] {
        self.move_to(self.edges.partition_point(|edge| edge.time <= time));
        (self.listed).get_or_insert_with(|| self.open.values().cloned().collect())
    }

    /// Forgets the first edge, and returns its time.
    fn forget_oldest(&mut self) -> Timestamp {
        self.move_to(self.cursor.max(1));
        self.cursor -= 1;
        self.edges.pop_front().expect("the cursor was past it").time
    }

    fn move_to(&mut self, index: usize) {
        while self.cursor != index {
            let is_forward = self.cursor < index;
            let passed = if is_forward {
                self.cursor
            } else {
                self.cursor - 1
            };
            let Edge {
                is_start, range, ..
            } = &self.edges[passed];
            // Going back over an end opens the range again.
            if *is_start == is_forward {
                self.open.insert((range.start(), range.id()), range.clone());
            } else {
                self.open.remove(&(range.start(), range.id()));
            }
            self.cursor = passed + usize::from(is_forward);
            self.listed = None;
        }
    }
}
