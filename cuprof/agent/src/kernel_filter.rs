//! Which launches `--metrics` measures.

use std::collections::HashMap;
use std::ffi::CString;

use anyhow::Result;
use cupti_safe::ContextId;
use cupti_safe::callback::LaunchArguments;
use regex_lite::Regex;

use crate::protocol::Measuring;
use cuprof_format::symbol;

/// A context, a grid and a block.
type Size = (ContextId, [u32; 3], [u32; 3]);

#[derive(Debug)]
pub struct KernelFilter {
    wanted: Option<Regex>,
    unwanted: Option<Regex>,
    takes_collectives: bool,
    limit: u32,
    /// How often each kernel may still be measured at each size. `None` for one that is not wanted.
    kernels: HashMap<CString, Option<HashMap<Size, u32>>>,
}

impl KernelFilter {
    pub fn new(wishes: &Measuring) -> Result<Self> {
        Ok(Self {
            wanted: wishes.kernel.as_deref().map(Regex::new).transpose()?,
            unwanted: wishes.skip.as_deref().map(Regex::new).transpose()?,
            takes_collectives: wishes.collectives,
            limit: wishes.launch_limit,
            kernels: HashMap::new(),
        })
    }

    pub fn wants(&mut self, context: ContextId, launch: &LaunchArguments) -> bool {
        self.turns_left(context, launch).is_some()
    }

    /// The same, and the launch counts toward the limit.
    pub fn takes(&mut self, context: ContextId, launch: &LaunchArguments) -> bool {
        let turns = self.turns_left(context, launch);
        turns.map(|it| *it -= 1).is_some()
    }

    /// One kernel often serves tiny tensors and huge ones, so each size has a limit of its own.
    fn turns_left(&mut self, context: ContextId, launch: &LaunchArguments) -> Option<&mut u32> {
        let name = launch.name().mangled();
        if !self.kernels.contains_key(name) {
            let sizes = self.matches(&name.to_string_lossy()).then(HashMap::new);
            self.kernels.insert(name.into(), sizes);
        }
        let sizes = self.kernels.get_mut(name)?.as_mut()?;
        let size = (context, launch.grid().into(), launch.block().into());
        Some(sizes.entry(size).or_insert(self.limit)).filter(|turns| **turns > 0)
    }

    /// A pattern may have been written for any form of the name that the report shows.
    fn matches(&self, symbol: &str) -> bool {
        let name = symbol::Demangled::of(symbol);
        let is_match =
            |pattern: &Regex| pattern.is_match(&name.short) || pattern.is_match(&name.declaration);
        self.wanted.as_ref().is_none_or(is_match)
            && !self.unwanted.as_ref().is_some_and(is_match)
            && (self.takes_collectives || !symbol::is_collective(symbol))
    }
}
