//! Loads the real library of every supported release, and calls it.

use std::ffi::CStr;
use std::process::ExitCode;
use std::{fs, ptr};

use anyhow::Result;
use cupti_sys::*;
use fixtures::{Case, Release, assert_contains};

fn main() -> ExitCode {
    let case = |release| Case::new("the_library_answers", move || answers(release)).under(release);
    fixtures::run_cases(Release::all().map(case).collect())
}

fn answers(release: Release) -> Result<()> {
    let cupti = Cupti::load()?;
    assert_eq!(cupti.version(), Version::new(release.major, release.minor));
    assert_eq!(cupti.path(), release.library()?.canonicalize()?);

    let has_counter_libraries =
        || anyhow::Ok(fs::read_to_string("/proc/self/maps")?.contains("libnvperf_host"));
    // SAFETY: the argument is a place for the answer.
    unsafe { cupti.cuptiGetTimestamp(&mut 0) }?;
    assert!(!has_counter_libraries()?, "tracing pays for them");
    // SAFETY: CUPTI refuses a null argument.
    let answer = unsafe { cupti.cuptiProfilerHostInitialize(ptr::null_mut()) };
    assert_eq!(answer.is_ok(), release.has_counters());
    assert!(has_counter_libraries()? || !release.has_counters());

    let mut name = ptr::null();
    // SAFETY: on success `name` points to a static string.
    let name = unsafe {
        let status = cupti.cuptiGetResultString(CUPTI_ERROR_HARDWARE_BUSY, &mut name)?;
        assert_eq!(status, CUPTI_SUCCESS);
        CStr::from_ptr(name)
    };
    assert_eq!(name, c"CUPTI_ERROR_HARDWARE_BUSY");

    // This function is in a library of its own.
    // SAFETY: CUPTI refuses a null argument.
    let status = unsafe { cupti.cuptiCheckpointFree(ptr::null_mut()) }?;
    assert_eq!(status, CUPTI_ERROR_INVALID_PARAMETER);

    let mut is_running = 0;
    // SAFETY: the argument is a place for the answer.
    match unsafe { cupti.cuptiIsTracingSessionRunning(&mut is_running) } {
        Ok(_) => assert!(release >= Release::new(13, 3)),
        Err(missing) => {
            assert!(release < Release::new(13, 3));
            assert_eq!(missing.function(), "cuptiIsTracingSessionRunning");
            assert_contains(&missing.to_string(), &format!("(version {release})"));
        }
    }
    Ok(())
}
