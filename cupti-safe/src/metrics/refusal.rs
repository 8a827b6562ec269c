//! Why a metric cannot be measured.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A metric that cannot be measured. A refusal prints as the metric's name and the reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub(crate) name: String,
    pub(crate) kind: RefusalKind,
    pub(crate) reason: String,
}

impl Refusal {
    /// Returns the metric's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns why the metric cannot be measured.
    pub fn kind(&self) -> RefusalKind {
        self.kind
    }

    /// Returns why the metric cannot be measured, for a person to read.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.name, self.reason)
    }
}

/// What stands in a metric's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RefusalKind {
    /// This CUPTI has no such metric for the chip. The name may be misspelt.
    Unknown,
    /// The metric exists, but cannot be measured in this way, or on this GPU.
    Unsupported,
    /// The metric cannot be measured together with those before it.
    Conflict,
}
