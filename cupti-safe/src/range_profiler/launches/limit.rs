//! Counts the launches of each kernel that have been measured.

use std::collections::HashMap;
use std::ffi::CString;

use super::Candidate;
use crate::ContextId;
use crate::callback::LaunchArguments;

#[derive(PartialEq, Eq, Hash)]
struct LaunchShape {
    context: ContextId,
    grid: [u32; 3],
    block: [u32; 3],
}

impl LaunchShape {
    fn new(context: ContextId, launch: &LaunchArguments) -> Self {
        let (grid, block) = (launch.grid().into(), launch.block().into());
        Self {
            context,
            grid,
            block,
        }
    }
}

pub(super) struct Limit {
    /// With `None`, there is no limit, and nothing is counted.
    launches: Option<u32>,
    measured: HashMap<CString, HashMap<LaunchShape, u32>>,
}

impl Limit {
    pub fn new(launches: Option<u32>) -> Self {
        let measured = HashMap::new();
        Self { launches, measured }
    }

    /// Returns whether another such launch may be measured. Graphs have no limit.
    pub fn allows(&self, candidate: &Candidate) -> bool {
        let (context, Some(launch)) = (candidate.context_id, &candidate.kernel()) else {
            return true;
        };
        let shapes = self.measured.get(launch.name().mangled());
        let count = shapes.and_then(|shapes| shapes.get(&LaunchShape::new(context, launch)));
        (self.launches).is_none_or(|limit| count.copied().unwrap_or(0) < limit)
    }

    pub fn count(&mut self, candidate: &Candidate) {
        if let (Some(_), Some(launch)) = (self.launches, &candidate.kernel()) {
            let context = candidate.context_id;
            let shapes = self
                .measured
                .entry(launch.name().mangled().into())
                .or_default();
            *shapes.entry(LaunchShape::new(context, launch)).or_default() += 1;
        }
    }
}
