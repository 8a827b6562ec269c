//! Recordings that `gzip` has compressed.

use std::fs;
use std::process::Command;

use anyhow::Result;
use fixtures::{Cuprof, assert_contains, error_of, stdout_of};

use crate::{json_of, sample, typed};

/// Returns a folder with a copy of a sample, `a.cuprof`, in which `script` has run.
fn after_script(script: &str) -> Result<Cuprof> {
    let cuprof = Cuprof::new()?;
    fs::write(
        cuprof.folder().join("a.cuprof"),
        fs::read(sample("classifier/2-graph"))?,
    )?;
    stdout_of(
        Command::new("sh")
            .args(["-c", script])
            .current_dir(cuprof.folder()),
    )?;
    Ok(cuprof)
}

#[test]
fn it_gives_what_the_plain_file_gives() -> Result<()> {
    let halves = "(head -c 999 a.cuprof | gzip; tail -c +1000 a.cuprof | gzip) >halves";
    let cuprof = after_script(&format!("gzip -k a.cuprof; {halves}"))?;
    let without_name = |file: &str| {
        let mut report = json_of(&cuprof, &format!("{file} --json"))?;
        report.0["recordings"][0]["file"].take();
        anyhow::Ok(report.0)
    };
    let plain = without_name("a.cuprof")?;
    assert_eq!(without_name("a.cuprof.gz")?, plain);
    assert_eq!(without_name("halves")?, plain);
    let folded = |file| stdout_of(typed(&cuprof, "export -o - --format folded")?.arg(file));
    assert_eq!(folded("a.cuprof.gz")?, folded("a.cuprof")?);
    Ok(())
}

#[test]
fn a_cut_one_gives_what_is_intact() -> Result<()> {
    let cuprof = after_script("gzip <a.cuprof | head -c 150000 >cut.gz")?;
    let report = json_of(&cuprof, "cut.gz --json")?;
    assert_eq!(report.0["complete"], false);
    let text = stdout_of(&mut typed(&cuprof, "cut.gz")?)?;
    assert_contains(text.lines().nth(1).unwrap(), "incomplete");
    assert!(report.0["gpus"][0]["kernels"].as_u64() > Some(10_000));
    Ok(())
}

#[test]
fn what_cannot_be_done_is_explained() -> Result<()> {
    let padded = "(head -c 99 a.cuprof; head -c 9M /dev/zero) | gzip >padded.gz";
    let cuprof = after_script(&format!(
        "gzip -k a.cuprof; tar czf a.tgz a.cuprof; {padded}"
    ))?;
    for (arguments, why) in [
        ("report a.tgz", "If it is an archive, unpack it"),
        ("report padded.gz", "over 100 times its size"),
        ("report a.cuprof a.cuprof.gz", "is given twice"),
        (
            "export a.cuprof -fo a.cuprof.gz --format csv",
            "it is a recording",
        ),
    ] {
        assert_contains(&error_of(&mut typed(&cuprof, arguments)?)?, why);
    }
    let error = error_of(typed(&cuprof, "a.cuprof.gz")?.env("TMPDIR", "/no/such/folder"))?;
    assert_contains(&error, "TMPDIR");
    Ok(())
}
