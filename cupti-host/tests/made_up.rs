use std::process::Command;

use cupti_safe::activity::{RecordBuilder, TraceLog};

#[test]
fn a_kernel_is_charged_to_its_range() -> anyhow::Result<()> {
    let host = env!("CARGO_BIN_EXE_cupti-host");
    let library = fixtures::example("libstep3.so")?;

    let call = RecordBuilder::call("cudaLaunchKernel").times(200..300);
    let kernel = RecordBuilder::kernel("saxpy").times(1000..3500);
    let start = RecordBuilder::range_start(1, "step", 100);
    let log = TraceLog::from_iter([
        start.thread_id(7).build()?,
        call.thread_id(7).correlation_id(1).build()?,
        RecordBuilder::range_end(1, 400).thread_id(7).build()?,
        kernel.correlation_id(1).build()?,
    ]);
    let folder = tempfile::tempdir()?;
    cupti_safe::capture::save(folder.path().join("run.json"), &log)?;

    let output = Command::new(host)
        .args(["replay", "run.json", "--inject"])
        .arg(library)
        .current_dir(&folder)
        .output()?;
    let report = String::from_utf8(output.stderr)?;
    let expected = "step\n     2.5µs     1 x saxpy\nlost: nothing\n";
    assert!(report.contains(expected), "{report}");
    Ok(())
}
