//! Turns a list of names into a plan, or finds the names that stand in its way.

use super::plan::Schedule;
use super::{Catalogue, Plan, Quantity, Refusal, RefusalKind, shorthand};
use crate::{Error, Library, Result, diagnosis, spelling};

impl Catalogue {
    /// Works out how to measure all of `names`, which are as [the module](super)
    /// describes. Otherwise the error names each one at fault.
    #[doc(alias = "cuptiProfilerHostConfigAddMetrics")]
    pub fn plan(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Plan> {
        let plan = self.plan_what_works(names)?;
        match plan.skipped() {
            [] => Ok(plan),
            refusals => Err(self.refuse(refusals.to_vec())),
        }
    }

    /// Does what [`plan`](Self::plan) does, but the names at fault are [skipped](Plan::skipped),
    /// unless that leaves nothing. Of two that do not go together, the first is kept.
    pub fn plan_what_works(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Plan> {
        let (mut wanted, mut refusals) = (Vec::new(), Vec::new());
        for name in self.split(names) {
            match Quantity::find(self, &name)? {
                Some(quantity) if wanted.contains(&quantity) => {}
                Some(quantity) => wanted.push(quantity),
                None => refusals.push(self.explain_unknown(name)?),
            }
        }
        if let Some(schedule) = self.schedule(&wanted)? {
            return Ok(Plan::new(wanted, refusals, schedule));
        }

        // CUPTI does not say which quantity it refuses, so they are added one by one.
        let (mut kept, mut best) = (Vec::new(), None);
        for quantity in wanted {
            match self.schedule(kept.iter().chain([&quantity]))? {
                Some(schedule) => {
                    kept.push(quantity);
                    best = Some(schedule);
                }
                None => refusals.push(self.explain_conflict(&quantity, &kept)?),
            }
        }
        match best {
            Some(schedule) => Ok(Plan::new(kept, refusals, schedule)),
            None if refusals.is_empty() => Err(Error::NothingToObserve),
            None => Err(self.refuse(refusals)),
        }
    }

    /// Takes lists and sets apart.
    fn split(&self, lists: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
        let mut names = Vec::new();
        for word in spelling::words(lists) {
            if word.eq_ignore_ascii_case(diagnosis::METRICS) && !self.is_for_sampling() {
                names.extend(diagnosis::metrics_for(self));
                continue;
            }
            let members = shorthand::expand(&word, self.is_for_sampling());
            names.extend(members.into_iter().map(str::to_owned));
        }
        names
    }

    /// Schedules the quantities. Returns `None` if there is nothing to measure, or it cannot be
    /// measured together.
    fn schedule<'a>(
        &self,
        quantities: impl IntoIterator<Item = &'a Quantity>,
    ) -> Result<Option<Schedule>> {
        let mut quantities = quantities.into_iter().peekable();
        if quantities.peek().is_none() {
            return Ok(None);
        }
        match Schedule::new(&self.target, quantities) {
            Ok(schedule) if self.is_for_sampling() && schedule.passes > 1 => Ok(None),
            Err(Error::Cupti(call)) if call.function().ends_with("AddMetrics") => Ok(None),
            other => other.map(Some),
        }
    }

    fn explain_unknown(&self, name: String) -> Result<Refusal> {
        let nearest = match self.metric(&name) {
            Err(Error::UnknownMetric { nearest, .. }) => nearest,
            other => vec![other?.name().to_owned()],
        };
        let shorthand = [shorthand::nvprof_names(), shorthand::set_names()].concat();
        let others = (nearest.iter().map(String::as_str).chain(shorthand))
            .filter(|other| !other.eq_ignore_ascii_case(&name));
        let nearest = spelling::nearest(&name, others).join(", ");

        let version = Library::load()?.version();
        let (kind, reason) = if self.is_for_sampling()
            && Quantity::find(&Self::for_chip(self.chip())?, &name)?.is_some()
        {
            let limit = "measures it over a range, but cannot sample it on this chip";
            (
                RefusalKind::Unsupported,
                format!("CUPTI {version} {limit}; a newer one may"),
            )
        } else {
            let limit = "has no such metric for this chip";
            (
                RefusalKind::Unknown,
                format!("CUPTI {version} {limit}; the nearest are {nearest}"),
            )
        };
        Ok(Refusal { name, kind, reason })
    }

    fn explain_conflict(&self, quantity: &Quantity, kept: &[Quantity]) -> Result<Refusal> {
        let refusal = |kind, reason| Refusal {
            kind,
            name: quantity.name().to_owned(),
            reason,
        };
        let how = if self.is_for_sampling() {
            "sampled in one pass"
        } else {
            "measured"
        };
        if self.schedule([quantity])?.is_none() {
            return Ok(refusal(
                RefusalKind::Unsupported,
                format!("it cannot be {how} on this GPU, even alone"),
            ));
        }
        let mut rival = "all of those before it";
        for other in kept {
            if self.schedule([other, quantity])?.is_none() {
                rival = other.name();
                break;
            }
        }
        Ok(refusal(
            RefusalKind::Conflict,
            format!("it cannot be {how} together with {rival}"),
        ))
    }

    fn refuse(&self, refusals: Vec<Refusal>) -> Error {
        Error::MetricsRefused {
            chip: self.chip().to_owned(),
            refusals,
        }
    }
}

/// The metrics that a profiler's builder has been given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    names: Vec<String>,
    pub skips_refused: bool,
}

impl Request {
    pub fn add(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        (self.names).extend(names.into_iter().map(|name| name.as_ref().to_owned()));
    }

    pub fn plan(&self, catalogue: &Catalogue) -> Result<Plan> {
        if self.skips_refused {
            catalogue.plan_what_works(&self.names)
        } else {
            catalogue.plan(&self.names)
        }
    }
}
