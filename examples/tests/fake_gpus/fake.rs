//! Giving a test the fake CUPTI, and reaching its controls.

use anyhow::Result;
use fixtures::{Case, Fake, Release};

/// Gives each case the fake of `release` with these variables, and runs it a
/// second time under valgrind.
pub fn on_fake(
    release: Release,
    variables: &'static [(&str, &str)],
    cases: fn() -> Vec<Case>,
) -> Vec<Case> {
    let prepare = |case: Case| {
        case.prepare(move |command| {
            Fake::select_with_gpus(release, command.envs(variables.iter().copied()))
        })
    };
    let checked = cases().into_iter().map(Case::under_valgrind);
    cases().into_iter().chain(checked).map(prepare).collect()
}

/// Returns the fake's controls.
pub fn fake() -> Result<Fake> {
    cupti_safe::Library::load()?;
    Fake::controls()
}
