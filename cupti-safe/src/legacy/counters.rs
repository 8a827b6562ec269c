//! One context's event groups, and taking them through their passes.

use std::mem;
use std::sync::Arc;

use cupti_sys::*;

use super::counts::PassCounts;
use super::groups::{Pass, Sets};
use super::{Catalogue, Counts};
use crate::attached::{Attached, Close};
use crate::in_use::InUse;
use crate::{Context, Error, Result, context, spelling};

/// Chooses what some [`Counters`] count.
#[derive(Clone, Debug)]
#[must_use = "nothing is counted until `open` is called"]
pub struct CountersBuilder {
    context: Context,
    events: Vec<String>,
    metrics: Vec<String>,
    max_passes: usize,
}

impl CountersBuilder {
    /// Adds events. Each string is a name, or a list with commas or spaces.
    pub fn events(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.events.extend(spelling::words(names));
        self
    }

    /// Adds metrics. Each string is a name, or a list with commas or spaces.
    pub fn metrics(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.metrics.extend(spelling::words(names));
        self
    }

    /// Limits how often the kernel has to run. By default there is no limit. The metrics and
    /// then the events are taken in order, and one that does not fit is
    /// [skipped](Counters::skipped).
    pub fn max_passes(mut self, passes: usize) -> Self {
        self.max_passes = passes;
        self
    }

    /// Makes the groups, which then serve for any number of kernels.
    #[doc(
        alias = "cuptiEventGroupSetsCreate",
        alias = "cuptiMetricCreateEventGroupSets"
    )]
    #[doc(alias = "cuptiSetEventCollectionMode")]
    pub fn open(self) -> Result<Counters> {
        let _cupti = InUse::by("event groups");
        let catalogue = Arc::new(Catalogue::of(&self.context.device()?)?);
        let (mut passes, mut skipped) = (0, Vec::new());
        let groups = Attached::new(self.context.clone(), |context| {
            // SAFETY: the context is live until the groups are closed, which drops the sets.
            let sets = unsafe {
                cupti!(cuptiSetEventCollectionMode(
                    context,
                    CUPTI_EVENT_COLLECTION_MODE_KERNEL
                ))?;
                self.fit(context, &catalogue, &mut skipped)?
            };
            passes = count_passes(&sets);
            Ok(Groups {
                context,
                sets,
                pass: 0,
                is_counting: false,
                counts: Vec::new(),
            })
        })?;
        match (passes, skipped) {
            (0, names) if names.is_empty() => Err(Error::NothingToObserve),
            (0, names) => Err(Error::EventsRefused { names }),
            (_, skipped) => Ok(Counters {
                groups,
                catalogue,
                passes,
                skipped,
                _cupti,
            }),
        }
    }

    /// Makes sets for as many of the names as fit. CUPTI does not say which event is the one too
    /// many, so they are added one by one.
    ///
    /// # Safety
    ///
    /// `context` outlives the result.
    unsafe fn fit(
        &self,
        context: CUcontext,
        catalogue: &Catalogue,
        skipped: &mut Vec<String>,
    ) -> Result<Vec<Sets>> {
        let (mut chosen, mut sets) = (Choice::default(), Vec::new());
        let metrics = self.metrics.iter().map(|name| (name, true));
        for (name, is_metric) in metrics.chain(self.events.iter().map(|name| (name, false))) {
            let mut more = chosen.clone();
            if is_metric {
                more.add_metric(catalogue, name)?
            } else {
                more.add_event(catalogue, name)?
            }
            // SAFETY: the caller keeps the contract above.
            match unsafe { more.sets(context) } {
                Ok(new) if count_passes(&new) <= self.max_passes => (chosen, sets) = (more, new),
                Err(error) if !error.is(CUPTI_ERROR_NOT_COMPATIBLE) => return Err(error),
                _ => skipped.push(name.clone()),
            }
        }
        Ok(sets)
    }
}

fn count_passes(sets: &[Sets]) -> usize {
    sets.iter().flat_map(Sets::passes).count()
}

/// What to make sets for. Nothing is counted twice.
#[derive(Clone, Default)]
struct Choice {
    metrics: Vec<CUpti_MetricID>,
    events_of_metrics: Vec<CUpti_EventID>,
    events: Vec<CUpti_EventID>,
}

impl Choice {
    fn add_metric(&mut self, catalogue: &Catalogue, name: &str) -> Result<()> {
        let metric = catalogue.metric(name)?;
        if !self.metrics.contains(&metric.id) {
            self.metrics.push(metric.id);
            self.events_of_metrics.extend(&metric.events);
        }
        Ok(())
    }

    fn add_event(&mut self, catalogue: &Catalogue, name: &str) -> Result<()> {
        let id = catalogue.event(name)?.id;
        if !self.events.contains(&id) && !self.events_of_metrics.contains(&id) {
            self.events.push(id);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// `context` outlives the result.
    unsafe fn sets(&mut self, context: CUcontext) -> Result<Vec<Sets>> {
        let mut sets = Vec::new();
        // SAFETY: the caller keeps the contract above.
        unsafe {
            if !self.metrics.is_empty() && !self.events.is_empty() {
                // Sets of both kinds cannot share a pass. But one pass keeps every metric's
                // events together, so there a set of plain events will do.
                let all = self.events_of_metrics.iter().chain(&self.events).copied();
                let mut ids: Vec<_> = all.collect();
                ids.sort();
                ids.dedup();
                let all = Sets::for_events(context, &mut ids)?;
                if all.passes().count() == 1 {
                    return Ok(vec![all]);
                }
            }
            if !self.metrics.is_empty() {
                sets.push(Sets::for_metrics(context, &mut self.metrics)?);
            }
            if !self.events.is_empty() {
                sets.push(Sets::for_events(context, &mut self.events)?);
            }
        }
        Ok(sets)
    }
}

/// The event groups of one context. Keep one for each context that launches.
///
/// If the program destroys the context, the groups go first, and the methods then fail with
/// [`Error::NoContext`]. Any other failure closes them too, so to try again, open new ones.
#[derive(Debug)]
#[doc(alias = "CUpti_EventGroupSets", alias = "cuptiEventGroupSetsDestroy")]
pub struct Counters {
    groups: Attached<Groups>,
    catalogue: Arc<Catalogue>,
    passes: usize,
    skipped: Vec<String>,
    _cupti: InUse,
}

impl Counters {
    /// Begins to choose what to count in `context`.
    pub fn builder(context: impl Into<Context>) -> CountersBuilder {
        CountersBuilder {
            context: context.into(),
            events: Vec::new(),
            metrics: Vec::new(),
            max_passes: usize::MAX,
        }
    }

    /// Returns how many times a kernel has to run for one set of [`Counts`].
    pub fn pass_count(&self) -> usize {
        self.passes
    }

    /// Returns the names that cannot be counted together with those before them.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    /// Waits for the context's work, and starts the next pass. Then launch **one** kernel:
    /// each sets the counters to zero as it begins.
    #[doc(
        alias = "cuptiEventGroupSetEnable",
        alias = "cuptiEventGroupSetAttribute"
    )]
    pub fn start(&mut self) -> Result<()> {
        self.groups.with(Groups::start)
    }

    /// Waits for the kernel, and ends the pass. Returns the counts after the last pass, and the
    /// next pass is then the first again. Returns `None` if no pass was started.
    #[doc(
        alias = "cuptiEventGroupReadEvent",
        alias = "cuptiEventGroupGetAttribute"
    )]
    #[doc(alias = "cuptiEventGroupSetDisable")]
    pub fn stop(&mut self) -> Result<Option<Counts>> {
        let gpu = self.catalogue.device.handle();
        let counts = self.groups.with(|groups| groups.stop(gpu))?;
        Ok(counts.map(|passes| Counts {
            catalogue: self.catalogue.clone(),
            passes,
        }))
    }
}

#[derive(Debug)]
struct Groups {
    context: CUcontext,
    /// This is empty once the groups are closed, when the context may be gone.
    sets: Vec<Sets>,
    pass: usize,
    is_counting: bool,
    /// The counts of the passes so far.
    counts: Vec<PassCounts>,
}

// SAFETY: neither a context nor its groups are tied to a thread.
unsafe impl Send for Groups {}

impl Groups {
    fn pass(&self) -> Result<Pass<'_>> {
        let mut passes = self.sets.iter().flat_map(Sets::passes);
        passes.nth(self.pass).ok_or(Error::NoContext)
    }

    /// Returns the current pass, once the context is idle.
    fn settled_pass(&self) -> Result<Pass<'_>> {
        let pass = self.pass()?;
        // SAFETY: there is a pass, so the groups are open and the context is live.
        unsafe { context::synchronize(self.context) }?;
        Ok(pass)
    }

    fn start(&mut self) -> Result<()> {
        self.disable()?;
        // Enabling may fail with some of the groups on.
        self.is_counting = true;
        self.settled_pass()?.enable()
    }

    fn stop(&mut self, gpu: CUdevice) -> Result<Option<Vec<PassCounts>>> {
        if !self.is_counting {
            return self.pass().map(|_| None);
        }
        let counts = self.settled_pass()?.read(gpu)?;
        self.counts.push(counts);
        self.disable()?;
        self.pass = (self.pass + 1) % count_passes(&self.sets);
        Ok((self.pass == 0).then(|| mem::take(&mut self.counts)))
    }

    fn disable(&mut self) -> Result<()> {
        if self.is_counting {
            self.pass()?.disable()?;
            self.is_counting = false;
        }
        Ok(())
    }
}

impl Close for Groups {
    fn close(&mut self) -> Result<()> {
        let disabled = self.disable();
        self.sets.clear();
        self.is_counting = false;
        disabled
    }
}
