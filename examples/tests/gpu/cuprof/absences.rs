//! Processes that a recording could miss, or could lose the end of.

use anyhow::Result;
use fixtures::{Case, Cuprof, Report, stdout_of};
use serde_json::json;

use super::nvcc::compile;

/// This program runs ten kernels, and then calls `execv` with its arguments. If that fails, it
/// runs five more.
const BRIEF: &str = r#"
#include <unistd.h>
__global__ void tick() {}
int main(int count, char **words) {
    for (int launch = 0; launch < 10; launch++) tick<<<1, 1>>>();
    if (cudaDeviceSynchronize()) return 1;
    if (count > 1 && execv(words[1], words + 1))
        for (int launch = 0; launch < 5; launch++) tick<<<1, 1>>>();
    return cudaDeviceSynchronize();
}"#;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof":
        #[shared] exec_loses_nothing_whether_it_succeeds_or_fails,
        a_brief_process_with_no_environment_is_named,
        nvidia_smi_is_not_taken_for_a_missing_process,
    ]
}

/// Records a shell script whose `$0` is the brief program.
fn report_of(job: &str) -> Result<Report> {
    let (program, cuprof) = (compile(BRIEF, &[])?, Cuprof::new()?);
    stdout_of(cuprof.record(&[])?.args(["sh", "-c", job]).arg(program))?;
    cuprof.report(&[])
}

fn exec_loses_nothing_whether_it_succeeds_or_fails() -> Result<()> {
    let report = report_of(r#"install /dev/null empty; "$0" "$0" empty"#)?;
    report.assert_whole();
    assert_eq!(report.column("gpus", "kernels"), json!([10, 15]));
    Ok(())
}

/// The driver may be in a folder that only `LD_LIBRARY_PATH` names.
const BARE: &str = r#"env -i PATH="$PATH" LD_LIBRARY_PATH="$LD_LIBRARY_PATH""#;

fn a_brief_process_with_no_environment_is_named() -> Result<()> {
    let report = report_of(&format!(r#"for _ in 1 2 3 4 5 6; do {BARE} "$0"; done"#))?;
    report.assert_incomplete("injection failed");
    assert_eq!(report.rows("processes").len(), 6, "{report}");
    Ok(())
}

fn nvidia_smi_is_not_taken_for_a_missing_process() -> Result<()> {
    report_of(&format!(r#""$0"; nvidia-smi; {BARE} nvidia-smi"#))?.assert_whole();
    Ok(())
}
