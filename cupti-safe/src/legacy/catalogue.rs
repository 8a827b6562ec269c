//! The domains, events and metrics of one GPU.

use cupti_sys::*;

use super::query;
use crate::{ComputeCapability, Device, Error, Library, Result, spelling};

const TURING: ComputeCapability = ComputeCapability::new(7, 5);

/// What a Volta or older GPU can count.
#[derive(Clone, Debug)]
pub struct Catalogue {
    pub(super) device: Device,
    domains: Vec<Domain>,
    metrics: Vec<Metric>,
}

impl Catalogue {
    /// Reads the lists of `device`.
    #[doc(
        alias = "cuptiDeviceGetNumEventDomains",
        alias = "cuptiDeviceEnumEventDomains"
    )]
    #[doc(alias = "cuptiDeviceGetNumMetrics", alias = "cuptiDeviceEnumMetrics")]
    pub fn of(device: &Device) -> Result<Self> {
        check_support(device)?;
        let (gpu, mut domains, mut metrics) = (device.handle(), 0, 0);
        // SAFETY: each pointer is a place for the answer, of the size given.
        let (domains, metrics) = unsafe {
            cupti!(cuptiDeviceGetNumEventDomains(gpu, &mut domains))?;
            cupti!(cuptiDeviceGetNumMetrics(gpu, &mut metrics))?;
            (
                query::list(domains, |size, ids| {
                    cupti!(cuptiDeviceEnumEventDomains(gpu, size, ids))
                })?,
                query::list(metrics, |size, ids| {
                    cupti!(cuptiDeviceEnumMetrics(gpu, size, ids))
                })?,
            )
        };
        let domains = domains.into_iter().map(|id| Domain::read(gpu, id));
        Ok(Self {
            device: device.clone(),
            domains: domains.collect::<Result<_>>()?,
            metrics: metrics
                .into_iter()
                .map(Metric::read)
                .collect::<Result<_>>()?,
        })
    }

    /// Returns the domains, which hold the events.
    pub fn domains(&self) -> &[Domain] {
        &self.domains
    }

    /// Returns the metrics.
    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    /// Returns the event with this name. The error for an unknown name suggests the nearest.
    #[doc(alias = "cuptiEventGetIdFromName")]
    pub fn event(&self, name: &str) -> Result<&Event> {
        let events = self.domains.iter().flat_map(Domain::events);
        self.find(name, events, Event::name)
    }

    /// Returns the metric with this name. The error for an unknown name suggests the nearest.
    #[doc(alias = "cuptiMetricGetIdFromName")]
    pub fn metric(&self, name: &str) -> Result<&Metric> {
        self.find(name, self.metrics.iter(), Metric::name)
    }

    fn find<'a, T>(
        &self,
        name: &str,
        all: impl Iterator<Item = &'a T> + Clone,
        name_of: fn(&T) -> &str,
    ) -> Result<&'a T> {
        let found = all
            .clone()
            .find(|entry| name_of(entry).eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::UnknownMetric {
            name: name.to_owned(),
            chip: self.device.name().to_owned(),
            nearest: spelling::nearest(name, all.map(name_of)),
        })
    }
}

/// Fails if the GPU or the CUPTI is too new. `cuptiDeviceGetNumEventDomains` would refuse too. But
/// under CUPTI 12, that refusal alone bars the process from the Range Profiler, which the process
/// should turn to.
fn check_support(device: &Device) -> Result<()> {
    let (capability, cupti) = (device.compute_capability(), Library::load()?.version());
    let obstacle = if capability >= TURING {
        format!("{} (compute capability {capability})", device.name())
    } else if cupti.major() >= 13 {
        format!("CUPTI {cupti}")
    } else {
        return Ok(());
    };
    Err(Error::LegacyUnsupported { obstacle })
}

/// Events that one kind of hardware counts.
#[derive(Clone, Debug)]
#[doc(alias = "cuptiDeviceGetEventDomainAttribute")]
pub struct Domain {
    name: String,
    counted_instances: u32,
    instances: u32,
    events: Vec<Event>,
}

impl Domain {
    fn read(gpu: CUdevice, id: CUpti_EventDomainID) -> Result<Self> {
        let mut events = 0;
        // SAFETY: each pointer is a place for the answer, of the size given.
        unsafe {
            let ask = |attribute| {
                move |size, value| {
                    cupti!(cuptiDeviceGetEventDomainAttribute(
                        gpu, id, attribute, size, value
                    ))
                }
            };
            cupti!(cuptiEventDomainGetNumEvents(id, &mut events))?;
            let events = query::list(events, |size, ids| {
                cupti!(cuptiEventDomainEnumEvents(id, size, ids))
            })?;
            Ok(Self {
                name: query::text(ask(CUPTI_EVENT_DOMAIN_ATTR_NAME))?,
                counted_instances: query::number(ask(CUPTI_EVENT_DOMAIN_ATTR_INSTANCE_COUNT))?,
                instances: query::number(ask(CUPTI_EVENT_DOMAIN_ATTR_TOTAL_INSTANCE_COUNT))?,
                events: events.into_iter().map(Event::read).collect::<Result<_>>()?,
            })
        }
    }

    /// Returns the domain's name, such as `domain_a`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns how many copies of the domain's hardware the GPU has.
    pub fn instance_count(&self) -> u32 {
        self.instances
    }

    /// Returns how many of the domain's instances can be counted.
    pub fn counted_instance_count(&self) -> u32 {
        self.counted_instances
    }

    /// Returns the domain's events.
    #[doc(
        alias = "cuptiEventDomainGetNumEvents",
        alias = "cuptiEventDomainEnumEvents"
    )]
    pub fn events(&self) -> &[Event] {
        &self.events
    }
}

/// A raw counter.
#[derive(Clone, Debug)]
#[doc(alias = "cuptiEventGetAttribute")]
pub struct Event {
    pub(super) id: CUpti_EventID,
    name: String,
    description: String,
}

impl Event {
    fn read(id: CUpti_EventID) -> Result<Self> {
        let text = |attribute| {
            // SAFETY: `value` is a place for the answer, of the size given.
            query::text(|size, value| unsafe {
                cupti!(cuptiEventGetAttribute(id, attribute, size, value))
            })
        };
        Ok(Self {
            id,
            name: text(CUPTI_EVENT_ATTR_NAME)?,
            description: text(CUPTI_EVENT_ATTR_LONG_DESCRIPTION)?,
        })
    }

    /// Returns the event's name, such as `warps_launched`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns what the event counts, in CUPTI's words.
    pub fn description(&self) -> &str {
        &self.description
    }
}

/// A value that is worked out from events.
#[derive(Clone, Debug)]
#[doc(alias = "cuptiMetricGetAttribute")]
#[doc(alias = "cuptiMetricGetNumEvents", alias = "cuptiMetricEnumEvents")]
pub struct Metric {
    pub(super) id: CUpti_MetricID,
    name: String,
    description: String,
    kind: ValueKind,
    /// Whether the metric takes the whole GPU's counts. If not, it takes one instance's.
    pub(super) takes_totals: bool,
    pub(super) events: Vec<CUpti_EventID>,
}

impl Metric {
    fn read(id: CUpti_MetricID) -> Result<Self> {
        let mut events = 0;
        // SAFETY: each pointer is a place for the answer, of the size given.
        unsafe {
            let ask = |attribute| {
                move |size, value| cupti!(cuptiMetricGetAttribute(id, attribute, size, value))
            };
            cupti!(cuptiMetricGetNumEvents(id, &mut events))?;
            let modes = query::number(ask(CUPTI_METRIC_ATTR_EVALUATION_MODE))?;
            Ok(Self {
                id,
                name: query::text(ask(CUPTI_METRIC_ATTR_NAME))?,
                description: query::text(ask(CUPTI_METRIC_ATTR_LONG_DESCRIPTION))?,
                kind: ValueKind(query::number(ask(CUPTI_METRIC_ATTR_VALUE_KIND))?),
                takes_totals: modes & CUPTI_METRIC_EVALUATION_MODE_AGGREGATE.0 != 0,
                events: query::list(events, |size, ids| {
                    cupti!(cuptiMetricEnumEvents(id, size, ids))
                })?,
            })
        }
    }

    /// Returns the metric's name, such as `ipc`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns what the metric is, in CUPTI's words.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// Returns the kind of [`Value`](super::Value) that the metric has.
    pub fn kind(&self) -> ValueKind {
        self.kind
    }
}

open_enum! {
    /// The kind of a metric's value.
    #[doc(alias = "CUpti_MetricValueKind")]
    pub struct ValueKind {
        FLOAT = CUPTI_METRIC_VALUE_KIND_DOUBLE => "number",
        UNSIGNED = CUPTI_METRIC_VALUE_KIND_UINT64 => "count",
        SIGNED = CUPTI_METRIC_VALUE_KIND_INT64 => "signed count",
        PERCENT = CUPTI_METRIC_VALUE_KIND_PERCENT => "percent",
        THROUGHPUT = CUPTI_METRIC_VALUE_KIND_THROUGHPUT => "throughput",
        UTILIZATION = CUPTI_METRIC_VALUE_KIND_UTILIZATION_LEVEL => "utilization",
    }
}
