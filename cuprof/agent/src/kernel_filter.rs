//! Chooses the launches that `--metrics` measures.

use std::collections::HashMap;
use std::ffi::CString;

use anyhow::Result;
use cuprof_format::symbol;
use cupti_safe::ContextId;
use cupti_safe::callback::LaunchArguments;
use regex_lite::Regex;

use crate::protocol::Measuring;

#[derive(Debug, PartialEq, Eq, Hash)]
struct LaunchShape {
    context: ContextId,
    grid: [u32; 3],
    block: [u32; 3],
}

#[derive(Debug)]
pub struct KernelFilter {
    wanted: Option<Regex>,
    unwanted: Option<Regex>,
    takes_collectives: bool,
    limit: u32,
    /// How often each kernel may still be measured in each shape. An unwanted kernel has `None`.
    kernels: HashMap<CString, Option<HashMap<LaunchShape, u32>>>,
}

impl KernelFilter {
    pub fn new(options: &Measuring) -> Result<Self> {
        Ok(Self {
            wanted: options.kernel.as_deref().map(Regex::new).transpose()?,
            unwanted: options.skip.as_deref().map(Regex::new).transpose()?,
            takes_collectives: options.collectives,
            limit: options.launch_limit,
            kernels: HashMap::new(),
        })
    }

    /// Returns whether the launch is to be measured.
    pub fn wants(&mut self, context: ContextId, launch: &LaunchArguments) -> bool {
        self.remaining_launches(context, launch).is_some()
    }

    /// Returns whether the launch is to be measured, and if so counts it toward the limit.
    pub fn claim(&mut self, context: ContextId, launch: &LaunchArguments) -> bool {
        let Some(remaining) = self.remaining_launches(context, launch) else {
            return false;
        };
        *remaining -= 1;
        true
    }

    /// Returns how many more such launches may be measured, unless that is none. One kernel often
    /// serves tiny tensors and huge ones, so each shape has a limit of its own.
    fn remaining_launches(
        &mut self,
        context: ContextId,
        launch: &LaunchArguments,
    ) -> Option<&mut u32> {
        let name = launch.name().mangled();
        if !self.kernels.contains_key(name) {
            let shapes = self.matches(&name.to_string_lossy()).then(HashMap::new);
            self.kernels.insert(name.into(), shapes);
        }
        let shapes = self.kernels.get_mut(name)?.as_mut()?;
        let shape = LaunchShape {
            context,
            grid: launch.grid().into(),
            block: launch.block().into(),
        };
        Some(shapes.entry(shape).or_insert(self.limit)).filter(|remaining| **remaining > 0)
    }

    /// Returns whether the kernel is wanted. A pattern may have been written for any form of the name
    /// that the report shows.
    fn matches(&self, symbol: &str) -> bool {
        let name = symbol::Demangled::of(symbol);
        let is_match =
            |pattern: &Regex| pattern.is_match(&name.short) || pattern.is_match(&name.declaration);
        self.wanted.as_ref().is_none_or(is_match)
            && !self.unwanted.as_ref().is_some_and(is_match)
            && (self.takes_collectives || !symbol::is_collective(symbol))
    }
}
