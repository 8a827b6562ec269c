//! The metrics of one chip, and looking them up by what a person typed.

use cupti_sys::*;

use super::host::{self, Host, Target};
use super::{HardwareUnit, Image, Metric, MetricKind, SubMetric, shorthand};
use crate::{Error, Library, Result, spelling};

/// Returns the chips that this CUPTI has a [`Catalogue`] for, oldest first.
#[doc(alias = "cuptiProfilerHostGetSupportedChips")]
pub fn chips() -> Result<Vec<String>> {
    chips_for(CUPTI_PROFILER_TYPE_RANGE_PROFILER)
}

fn chips_for(profiler: CUpti_ProfilerType) -> Result<Vec<String>> {
    let mut chips = Vec::new();
    for chip in host::listed_chips()? {
        chips.extend(open(chip, profiler)?.map(|(_, target)| target.chip));
    }
    Ok(chips)
}

/// Makes a host object for a chip. Returns `None` for a chip that CUPTI lists and then refuses.
fn open(chip: String, profiler: CUpti_ProfilerType) -> Result<Option<(Host, Target)>> {
    let target = Target {
        chip,
        profiler,
        availability: None,
    };
    match Host::new(&target) {
        Err(error) if error.is(CUPTI_ERROR_NOT_SUPPORTED) => Ok(None),
        other => Ok(Some((other?, target))),
    }
}

/// Every metric of one chip.
///
/// Wherever the catalogue takes a name, letter case and surrounding spaces do not matter.
#[derive(Clone, Debug)]
pub struct Catalogue {
    pub(super) target: Target,
    metrics: Vec<Metric>,
}

impl Catalogue {
    /// Reads the catalogue of one of the [`chips`], such as `GH100`. These are the
    /// metrics of the [range profiler](crate::range_profiler).
    #[doc(alias = "cuptiProfilerHostInitialize")]
    #[doc(alias = "cuptiProfilerHostDeinitialize")]
    pub fn for_chip(name: &str) -> Result<Self> {
        Self::read(name, CUPTI_PROFILER_TYPE_RANGE_PROFILER)
    }

    /// Reads the smaller catalogue of what can be [sampled](crate::pm_sampling) on a chip.
    pub fn for_sampling(name: &str) -> Result<Self> {
        Self::read(name, CUPTI_PROFILER_TYPE_PM_SAMPLING)
    }

    fn read(name: &str, profiler: CUpti_ProfilerType) -> Result<Self> {
        let mut listed = host::listed_chips()?.into_iter();
        if let Some(chip) = listed.find(|chip| chip.eq_ignore_ascii_case(name.trim()))
            && let Some((host, target)) = open(chip, profiler)?
        {
            let metrics = read_metrics(&host)?;
            return Ok(Self { target, metrics });
        }
        Err(Error::UnknownChip {
            chip: name.to_owned(),
            version: Library::load()?.version(),
            known: chips_for(profiler)?,
        })
    }

    /// Makes the catalogue's plans refuse the counters that one particular GPU lacks.
    pub(crate) fn limited_to(mut self, availability: Image) -> Self {
        self.target.availability = Some(availability);
        self
    }

    pub(super) fn is_for_sampling(&self) -> bool {
        self.target.profiler == CUPTI_PROFILER_TYPE_PM_SAMPLING
    }

    /// Returns the chip's name.
    pub fn chip(&self) -> &str {
        &self.target.chip
    }

    /// Returns all of the catalogue's metrics, in order of name.
    #[doc(alias = "cuptiProfilerHostGetBaseMetrics")]
    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    /// Returns the metrics that have each word of `text` in their name or description.
    pub fn search(&self, text: &str) -> Vec<&Metric> {
        let text = text.to_lowercase();
        let matches = |metric: &&Metric| {
            let entry = format!("{} {}", metric.name, metric.description).to_lowercase();
            text.split_whitespace().all(|word| entry.contains(word))
        };
        self.metrics.iter().filter(matches).collect()
    }

    /// Returns the metric called `name`, or the one that the sub-metric `name` belongs to. For an
    /// unknown name, the error suggests the nearest.
    pub fn metric(&self, name: &str) -> Result<&Metric> {
        Ok(self.resolve(name)?.0)
    }

    /// Returns the sub-metric called `name`. A metric's bare name stands for its usual one: `.sum`
    /// for a counter, `.ratio` for a ratio, and `.avg.pct_of_peak_sustained_elapsed` for a
    /// throughput.
    pub fn sub_metric(&self, name: &str) -> Result<SubMetric> {
        Ok(self.resolve(name)?.1)
    }

    /// Returns every value that can be measured of `metric`.
    #[doc(alias = "cuptiProfilerHostGetSubMetrics")]
    pub fn sub_metrics(&self, metric: &Metric) -> Result<Vec<SubMetric>> {
        let host = Host::new(&self.target)?;
        let suffixes = host.suffixes(metric.kind, &metric.usual_sub_metric())?;
        Ok(suffixes
            .iter()
            .map(|suffix| metric.with_suffix(suffix))
            .collect())
    }

    pub(super) fn resolve(&self, typed: &str) -> Result<(&Metric, SubMetric)> {
        let name = typed.trim();
        // Some metrics have dots in their own names, so try each dot as the end.
        let stems = name.rmatch_indices('.').map(|(dot, _)| &name[..dot]);
        let named =
            |stem| (self.metrics.iter()).find(|metric| metric.name.eq_ignore_ascii_case(stem));
        let Some(metric) = [name].into_iter().chain(stems).find_map(named) else {
            return Err(self.unknown(typed, self.metrics.iter().map(Metric::name)));
        };

        let suffix = match &name[metric.name.len()..] {
            "" => metric.kind.usual_suffix(),
            suffix => suffix,
        };
        let all = self.sub_metrics(metric)?;
        match all
            .iter()
            .find(|sub_metric| sub_metric.suffix().eq_ignore_ascii_case(suffix))
        {
            Some(sub_metric) => Ok((metric, sub_metric.clone())),
            None => Err(self.unknown(typed, all.iter().map(SubMetric::name))),
        }
    }

    fn unknown<'a>(&self, typed: &str, known: impl Iterator<Item = &'a str>) -> Error {
        // For a name of nvprof's, the nearest names are those that it is worked out from.
        let translation = shorthand::translations(typed.trim()).find(|translation| {
            translation
                .terms
                .iter()
                .all(|(_, name)| self.resolve(name).is_ok())
        });
        Error::UnknownMetric {
            name: typed.to_owned(),
            chip: self.chip().to_owned(),
            nearest: match translation {
                Some(found) => found.terms.iter().map(|&(_, name)| name.into()).collect(),
                None => spelling::nearest(typed, known),
            },
        }
    }
}

fn read_metrics(host: &Host) -> Result<Vec<Metric>> {
    let mut metrics = Vec::new();
    for kind in MetricKind::ALL {
        for name in host.metric_names(kind)? {
            let properties = host.properties(&format!("{name}{}", kind.usual_suffix()))?;
            metrics.push(Metric {
                name,
                kind,
                description: properties.description,
                hardware_unit: HardwareUnit(properties.hardware_unit),
                unit: properties.unit,
            });
        }
    }
    metrics.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(metrics)
}
