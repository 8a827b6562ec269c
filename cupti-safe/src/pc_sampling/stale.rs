//! Cubins whose samples cannot be believed.
//!
//! When a module takes the place in memory of one that was unloaded, `cuptiPCSamplingGetData` often
//! goes on giving the new module's samples to the old one, even in later sessions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use crate::callback::{Module, ModuleChange, ModuleWatch};
use crate::in_use::InUse;
use crate::{CubinCrc, ModuleId, Result, cubin, ffi};

#[derive(Debug, Default)]
struct History {
    loaded: BTreeMap<ModuleId, CubinCrc>,
    unloaded: BTreeSet<CubinCrc>,
    /// These cubins were unloaded, and another has been loaded since.
    stale: BTreeSet<CubinCrc>,
}

impl History {
    fn load(&mut self, module: ModuleId, crc: CubinCrc) {
        self.loaded.insert(module, crc);
        self.stale
            .extend(self.unloaded.iter().filter(|&&other| other != crc));
        self.unloaded.retain(|&other| other == crc);
    }

    fn unload(&mut self, module: ModuleId, crc: Option<CubinCrc>) {
        self.unloaded.extend(self.loaded.remove(&module).or(crc));
    }
}

static HISTORY: Mutex<Option<History>> = Mutex::new(None);

/// Follows the modules from now until the process ends.
pub fn watch() -> Result<()> {
    static WATCH: Mutex<Option<ModuleWatch>> = Mutex::new(None);
    let mut watch = ffi::lock(&WATCH);
    if watch.is_none() {
        *watch = Some(ModuleWatch::changes(on_change)?);
        InUse::forever("an earlier PC sampler");
    }
    Ok(())
}

fn on_change(change: ModuleChange, module: Module) {
    let crc = cubin::crc_of(module.cubin()).ok();
    let mut history = ffi::lock(&HISTORY);
    let history = history.get_or_insert_default();
    match (change, crc) {
        (ModuleChange::Loaded, Some(crc)) => history.load(module.id(), crc),
        (ModuleChange::Unloading, _) => history.unload(module.id(), crc),
        _ => {}
    }
}

pub(super) fn is_stale(crc: CubinCrc) -> bool {
    let history = ffi::lock(&HISTORY);
    history
        .as_ref()
        .is_some_and(|history| history.stale.contains(&crc))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cubin_is_stale_once_another_may_have_taken_its_place() {
        let (mut history, [a, b]) = (History::default(), [CubinCrc(1), CubinCrc(2)]);
        history.unload(ModuleId(1), Some(a));
        history.load(ModuleId(2), a);
        assert!(history.stale.is_empty());
        history.load(ModuleId(3), b);
        assert_eq!(history.stale, [a].into());
        history.unload(ModuleId(3), None);
        history.load(ModuleId(4), a);
        assert_eq!(history.stale, [a, b].into());
    }
}
