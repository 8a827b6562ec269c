//! What both kinds of trace do: own CUPTI's activity state from start to finish.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::{mem, ptr};

use super::flush::{self, Flush};
use super::pool::{Pool, SMALLEST_LIMIT};
use super::setting::Applied;
use super::{Kind, Loss, Setting, lending};
use crate::detach::InUse;
use crate::{Api, Error, Functions, Library, Result, Timestamp, functions, settings};

/// CUPTI has one set of enabled kinds for the whole process.
static IS_RUNNING: AtomicBool = AtomicBool::new(false);

/// Numbers the traces from 1.
static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);

#[derive(Debug)]
pub(super) struct Session {
    pub number: u64,
    enabled: Vec<Kind>,
    applied: Vec<Applied>,
    _cupti: InUse,
}

impl Session {
    pub fn start(
        kinds: BTreeSet<Kind>,
        functions: &Functions,
        settings: &[Setting],
        limit: usize,
    ) -> Result<Self> {
        if limit < SMALLEST_LIMIT {
            let (bytes, minimum) = (limit, SMALLEST_LIMIT);
            return Err(Error::MemoryLimitTooSmall { bytes, minimum });
        }
        let functions = functions.resolve()?;
        if kinds.is_empty() && functions.is_empty() {
            return Err(Error::NothingToObserve);
        }
        Self::switch_on(kinds, functions, settings, limit).map_err(Error::blame_missing_driver)
    }

    fn switch_on(
        kinds: BTreeSet<Kind>,
        functions: BTreeSet<(Api, u32)>,
        settings: &[Setting],
        limit: usize,
    ) -> Result<Self> {
        let _cupti = InUse::by("a trace");
        let (cupti, started) = (Library::load()?.version(), Timestamp::now()?);
        if IS_RUNNING.swap(true, Ordering::Acquire) {
            return Err(Error::TraceRunning);
        }
        // From here on, an early return drops `session`, which undoes what was done.
        let mut session = Self {
            number: LAST_NUMBER.fetch_add(1, Ordering::Relaxed) + 1,
            enabled: Vec::new(),
            applied: Vec::new(),
            _cupti,
        };
        settings::freeze();
        for setting in settings {
            session.applied.push(setting.apply()?);
        }
        lending::register()?;
        // What CUPTI still holds from an earlier trace is not this one's.
        flush::now(Flush::Everything)?;
        take_dropped_count();

        lending::open(Pool::new(session.number, started, limit, cupti));
        for &kind in &kinds {
            session.enable(kind)?;
        }
        for (api, kind) in [
            (Api::Driver, Kind::DriverApi),
            (Api::Runtime, Kind::RuntimeApi),
        ] {
            if !kinds.contains(&kind) && functions.iter().any(|function| function.0 == api) {
                // Once CUDA is initialized, CUPTI 13.0 and earlier ignore a function
                // that is enabled by itself. So enable all, and take the others away.
                session.enable(kind)?;
                let others = api
                    .functions()
                    .filter(|&(id, _)| !functions.contains(&(api, id)));
                others
                    .map(|(id, _)| id)
                    .try_for_each(|id| leave_out(api, id))?;
            }
        }
        Ok(session)
    }

    fn enable(&mut self, kind: Kind) -> Result<()> {
        kind.enable()?;
        self.enabled.push(kind);
        Ok(())
    }

    /// Ends the recording. It takes every step even if one fails, and returns the
    /// first error.
    pub fn stop(&mut self) -> Result<()> {
        let enabled = mem::take(&mut self.enabled);
        let mut result = Ok(());
        if !enabled.is_empty() {
            // Disabling unified memory's kind discards the events that CUPTI has not
            // yet fetched from the driver. A flush fetches them.
            result = flush::now(Flush::Finished);
            for kind in enabled {
                result = result.and(kind.disable());
            }
            result = result.and(flush::now(Flush::Everything));
        }
        for setting in self.applied.drain(..).rev() {
            result = result.and(setting.undo());
        }
        lending::close();
        result
    }

    /// After `stop`: the pool, and the records lost on their way into it.
    pub fn take_pool(&mut self) -> (Pool, Loss) {
        let pool = lending::take_pool().expect("a session has a pool until it ends");
        // If CUPTI went without a buffer and counted nothing, do not believe it.
        let by_cupti = take_dropped_count().filter(|&count| count > 0 || !pool.has_declined);
        let loss = Loss::new(
            by_cupti.map(|count| count + pool.discarded_records),
            pool.lent,
        );
        (pool, loss)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.stop();
        lending::take_pool();
        IS_RUNNING.store(false, Ordering::Release);
    }
}

fn leave_out(api: Api, id: u32) -> Result<()> {
    // SAFETY: neither takes a pointer.
    functions::if_the_driver_has_it(unsafe {
        match api {
            Api::Driver => cupti!(cuptiActivityEnableDriverApi(id, 0)),
            Api::Runtime => cupti!(cuptiActivityEnableRuntimeApi(id, 0)),
        }
    })
}

/// How many records CUPTI has dropped since it was last asked.
fn take_dropped_count() -> Option<u64> {
    let (whole_process, mut count) = (ptr::null_mut(), 0);
    // SAFETY: `count` is a place for the answer.
    let asked = unsafe {
        cupti!(cuptiActivityGetNumDroppedRecords(
            whole_process,
            0,
            &mut count
        ))
    };
    asked.ok().map(|()| count as u64)
}
