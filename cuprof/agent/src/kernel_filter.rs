//! Chooses the kernels that `--metrics` and `--explain` may measure.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::Mutex;

use anyhow::Result;
use cuprof_format::symbol;
use regex_lite::Regex;

use crate::lock::lock;
use crate::protocol::Measuring;

#[derive(Debug)]
pub struct KernelFilter {
    wanted: Option<Regex>,
    unwanted: Option<Regex>,
    takes_collectives: bool,
    /// Whether each kernel that has been launched is wanted.
    verdicts: Mutex<HashMap<CString, bool>>,
}

impl KernelFilter {
    pub fn new(options: &Measuring) -> Result<Self> {
        Ok(Self {
            wanted: options.kernel.as_deref().map(Regex::new).transpose()?,
            unwanted: options.skip.as_deref().map(Regex::new).transpose()?,
            takes_collectives: options.collectives,
            verdicts: Mutex::default(),
        })
    }

    /// Returns whether the kernel with this symbol is to be measured.
    pub fn wants(&self, symbol: &CStr) -> bool {
        let mut verdicts = lock(&self.verdicts);
        if !verdicts.contains_key(symbol) {
            verdicts.insert(symbol.into(), self.matches(&symbol.to_string_lossy()));
        }
        verdicts[symbol]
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
