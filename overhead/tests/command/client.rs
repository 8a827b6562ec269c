//! The count-only client's user-defined records, whose fake CUPTI has no GPU for `overhead` to find.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use fixtures::{Fake, Release, stdout_of};
use serde_json::{Value, json};
use tempfile::tempdir;

/// The program fills several buffers.
const PROGRAM: &str = "
import ctypes, os, sys
assert ctypes.CDLL(sys.argv[1]).InitializeInjection() == 1
cupti = ctypes.CDLL(os.environ['CUPTI_PATH'])
for _ in range(3000):
    cupti.fakeCallLaunch(), cupti.fakeRunKernel(), cupti.fakeRunCopy()
cupti.fakeDropForFirstSubscriber()
";

#[test]
fn user_defined_records_are_counted() -> Result<()> {
    let overhead = Path::new(env!("CARGO_BIN_EXE_overhead"));
    let client = overhead.with_file_name("examples/libcount_only.so");
    // CUPTI 13.2 takes no list of functions, and has no count of a subscriber's dropped records.
    for (release, dropped) in [(Release::new(13, 2), None), (Release::newest(), Some(1))] {
        let folder = tempdir()?;
        let mut python = Command::new("python3");
        python.args(["-c", PROGRAM]).arg(&client);
        python.env("COUNT_ONLY_VARIANT", "user-defined");
        Fake::select_with_subscribers(release, 13000, &mut python)?;
        stdout_of(python.current_dir(&folder))?;
        let counts: Value = serde_json::from_slice(&fs::read(folder.path().join("counts.json"))?)?;
        assert_eq!(
            counts,
            json!({ "kernels": 3000, "calls": 3000, "dropped": dropped })
        );
    }
    Ok(())
}
