//! The program repeats its work, once for each pass.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::CString;

use super::object::Object;
use super::session::Session;
use super::tree::Tree;
use super::{Profile, Range};
use crate::attached::Close;
use crate::metrics::Plan;
use crate::{Error, Result};

/// What the ranges of a [`UserReplay`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RangeMode {
    /// Each kernel is a range. This mode suits kernels that CUPTI cannot repeat by itself, because
    /// the host takes part in their work. Under CUPTI 12.6, a kernel that the driver launches
    /// itself, as for a large memset, is a range too.
    Kernels,
    /// The ranges are those that you open with [`Pass::range`], down to the builder's
    /// [`depth`](super::RangeProfilerBuilder::depth).
    #[doc(alias = "CUPTI_UserRange")]
    Named,
}

/// Measures work that you repeat. Nothing is restored in between, so begin each
/// pass by putting its input back.
///
/// ```no_run
/// use cupti_safe::range_profiler::{RangeProfiler, RangeMode};
///
/// # fn reset() {}
/// # fn solve() -> cupti_safe::Result<()> { Ok(()) }
/// # fn measure(context: &cupti_safe::Context) -> cupti_safe::Result<()> {
/// let mut replay = RangeProfiler::builder(context)
///     .metrics(["memory"])
///     .start_user_replay(RangeMode::Named)?;
/// while let Some(pass) = replay.next_pass()? {
///     reset();
///     pass.range("solve", || solve())?;
/// }
/// let profile = replay.finish()?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use = "dropping it stops the profiler"]
#[doc(alias = "CUPTI_UserReplay")]
pub struct UserReplay {
    session: Session,
    mode: RangeMode,
    depth: usize,
    /// How many kernels the first pass launched, where each is a range.
    launches: Option<usize>,
    passes_begun: usize,
    is_in_pass: bool,
    tree: RefCell<Tree>,
    /// The first thing that went wrong. The values would be wrong after a failure.
    failure: RefCell<Option<Error>>,
}

impl UserReplay {
    pub(super) fn new(session: Session, mode: RangeMode, depth: usize) -> Self {
        Self {
            session,
            mode,
            depth,
            launches: None,
            passes_begun: 0,
            is_in_pass: false,
            tree: RefCell::default(),
            failure: RefCell::default(),
        }
    }

    /// Returns what the profiler measures.
    pub fn plan(&self) -> &Plan {
        &self.session.plan
    }

    /// Returns how many times the work has to run: the plan's passes, for each level of ranges.
    pub fn pass_count(&self) -> usize {
        self.plan().pass_count() * self.depth
    }

    /// Ends the pass under way, and begins the next. Returns `None` when all have run.
    #[doc(alias = "cuptiRangeProfilerStart", alias = "cuptiRangeProfilerStop")]
    pub fn next_pass(&mut self) -> Result<Option<Pass<'_>>> {
        self.end_pass()?;
        if self.passes_begun == self.pass_count() {
            return Ok(None);
        }
        if self.passes_begun == 0 {
            self.session.reset()?;
        }
        match self.mode {
            RangeMode::Kernels => self.session.start_for_kernels()?,
            RangeMode::Named => self.session.object.with(Object::start)?,
        }
        self.passes_begun += 1;
        self.is_in_pass = true;
        Ok(Some(Pass(self)))
    }

    /// Gives the counters back, and returns the ranges. If there are none, or a
    /// pass is missing or went wrong, the error says so.
    pub fn finish(mut self) -> Result<Profile> {
        self.end_pass()?;
        let (ran, needed) = (self.passes_begun, self.pass_count());
        if ran < needed {
            return Err(Error::PassesMissing { ran, needed });
        }
        self.session.object.with(Object::close)?;
        match self.mode {
            RangeMode::Kernels => self.session.profile_of_kernels(self.launches.unwrap_or(0)),
            RangeMode::Named => self.named_profile(),
        }?
        .unless_empty()
    }

    fn end_pass(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_in_pass) {
            return self.check(Ok(()));
        }
        let ended = self.session.stop().and_then(|launches| {
            let has_same_kernels = *self.launches.get_or_insert(launches) == launches;
            let pass = self.passes_begun;
            if self.tree.get_mut().end_pass() && has_same_kernels {
                Ok(())
            } else {
                Err(Error::PassesDiffer { pass })
            }
        });
        self.check(ended)
    }

    /// Fails if `result` is an error, or if an earlier result was.
    fn check(&self, result: Result<()>) -> Result<()> {
        let mut failure = self.failure.borrow_mut();
        *failure = failure.take().or(result.err());
        failure.clone().map_or(Ok(()), Err)
    }

    fn enter(&self, name: &str) -> Result<()> {
        let mut tree = self.tree.borrow_mut();
        if tree.opened_in_this_pass() == self.session.max_ranges {
            let limit = self.session.max_ranges;
            return Err(Error::TooManyRanges { limit });
        }
        let index = CString::new(tree.enter(name).to_string()).expect("digits are not zero bytes");
        self.session.object.with(|object| object.push(&index))
    }

    fn named_profile(&self) -> Result<Profile> {
        // CUPTI's name for a range is the indices that lead to it, as in "0/2".
        let mut readings = HashMap::new();
        for (path, values) in self.session.object.with(|object| object.ranges())? {
            let index = path.rsplit('/').next().and_then(|last| last.parse().ok());
            readings.insert(index, values);
        }
        let tree = self.tree.borrow();
        let nodes = tree.in_order();
        let mut ranges = Vec::new();
        for &(index, node) in &nodes {
            if let Some(values) = readings.remove(&Some(index)) {
                ranges.push(Range::new(node.name.clone(), node.ancestors.len(), values));
            }
        }
        let dropped = nodes.len() - ranges.len();
        Ok(Profile::new(self.plan().clone(), ranges, dropped))
    }
}

/// One run of the work of a [`UserReplay`].
#[derive(Clone, Copy, Debug)]
pub struct Pass<'a>(&'a UserReplay);

impl Pass<'_> {
    /// Returns the number of this pass, counted from 1.
    pub fn number(&self) -> usize {
        self.0.passes_begun
    }

    /// Runs `work` inside a range. The range takes in what any thread gives the context to do
    /// meanwhile: kernels, graphs, copies and memsets.
    ///
    /// Ranges of one name, inside the same range, are added up as one. With
    /// [`RangeMode::Kernels`], this only runs `work`.
    #[doc(
        alias = "cuptiRangeProfilerPushRange",
        alias = "cuptiRangeProfilerPopRange"
    )]
    pub fn range<T, E: From<Error>>(
        &self,
        name: &str,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let replay = self.0;
        if replay.mode == RangeMode::Kernels || replay.tree.borrow().open_count() >= replay.depth {
            return work();
        }
        replay.check(Ok(()))?;
        replay.check(replay.enter(name))?;
        let _open = OpenRange(replay);
        work()
    }
}

/// Closes a range, even if its work panics. The next pass reports a failure.
struct OpenRange<'a>(&'a UserReplay);

impl Drop for OpenRange<'_> {
    fn drop(&mut self) {
        self.0.tree.borrow_mut().leave();
        let _ = self.0.check(self.0.session.object.with(Object::pop));
    }
}
