//! `cuprof diff`.

use anyhow::Result;
use fixtures::{Cuprof, Report, assert_contains, error_of, stdout_of};
use serde_json::json;

use crate::scripted;

/// `large` and `medium` are in a range, and `tiny` has 0.1% of the time.
const USUAL: &str = "push step launch 10 large 7000 launch 10 medium 2990 pop launch 1 tiny 100";

fn recorded(script: &str) -> Result<Cuprof> {
    let cuprof = Cuprof::new()?;
    scripted(&cuprof, &[], &format!("init {script}"))?.output()?;
    Ok(cuprof)
}

fn failures(diff: &Report) -> Vec<&str> {
    let rows = [&diff.0["total"]].into_iter();
    let rows = rows.chain(diff.rows("kernels")).chain(diff.rows("ranges"));
    let failed = rows.filter(|row| row["fails"] == true);
    failed.filter_map(|row| row["name"].as_str()).collect()
}

#[test]
fn the_check_fails_for_growth_that_matters_and_names_it() -> Result<()> {
    let before = recorded(USUAL)?;
    for (from, to, flags, expected) in [
        ("", "", "0", &[][..]),
        ("2990", "1000", "0", &[]),
        ("2990", "3289", "10", &[]),
        ("2990", "3290", "10%", &["medium"]),
        (
            "10 medium",
            "20 medium",
            "10",
            &["all kernels", "medium", "step"],
        ),
        ("tiny 100", "tiny 900", "10", &[]),
        ("tiny 100", "tiny 900", "10 --ignore-below 0.5", &["tiny"]),
        ("medium", "renamed", "10", &[]),
        (
            "medium 2990",
            "renamed 5000",
            "10",
            &["all kernels", "step"],
        ),
        ("tiny 100", "tiny 90000", "10 --range step", &[]),
    ] {
        let after = recorded(&USUAL.replace(from, to))?;
        let flags: Vec<_> = ["--fail-above"]
            .into_iter()
            .chain(flags.split(' '))
            .collect();
        let (diff, status) = before.diff(&after, &flags)?;
        assert_eq!(failures(&diff), expected, "{to}: {diff}");
        assert_eq!(diff.0["fails"], !expected.is_empty());
        assert_eq!(status, Some(if expected.is_empty() { 0 } else { 3 }));
    }
    Ok(())
}

#[test]
fn different_kernels_of_one_name_are_checked_apart() -> Result<()> {
    let in_file = |file, build| format!("_ZN36_GLOBAL__N__0000000{build}_4_{file}_cu_000000001kEv");
    let same = |symbols: [&str; 2]| [symbols.map(String::from), symbols.map(String::from)];
    let rebuilt = [1, 2].map(|build| [in_file('a', build), in_file('b', build)]);
    for ([[small, large], [new_small, new_large]], expected) in [
        (same(["_ZN2v11kEv", "_ZN2v21kEv"]), "v1::k"),
        (same(["_Z1kPf", "_Z1kPi"]), "k(float*)"),
        (rebuilt, "(anonymous namespace)::k() in a_cu"),
    ] {
        let before = recorded(&format!("launch 1 {small} 200 launch 1 {large} 9800"))?;
        let after = recorded(&format!(
            "launch 1 {new_small} 600 launch 1 {new_large} 9800"
        ))?;
        let (diff, status) = before.diff(&after, &["--fail-above", "10"])?;
        assert_eq!((failures(&diff), status), (vec![expected], Some(3)));
    }
    Ok(())
}

#[test]
fn a_kernel_keeps_its_row_when_it_moves_or_gets_a_namesake() -> Result<()> {
    let before = recorded("launch 1 _ZN2v11kEv 100")?;
    for (script, name) in [
        ("launch 1 _ZN2v21kEi 300", "k"),
        ("launch 1 _ZN2v11kEv 300 launch 1 _ZN2v21kEv 9", "v1::k"),
    ] {
        let (diff, _) = before.diff(&recorded(script)?, &[])?;
        assert_eq!(diff.row("kernels", name)?["change_percent"], 200.0);
    }
    Ok(())
}

#[test]
fn without_a_check_it_shows_the_largest_change_first() -> Result<()> {
    let before = recorded(USUAL)?;
    let after = recorded(&USUAL.replace("2990", "5980").replace("tiny", "\u{1b}[2J"))?;
    let (diff, status) = before.diff(&after, &[])?;
    assert_eq!(status, Some(0));
    let changes = json!([100.0, null, null, 0.0]);
    assert_eq!(diff.column("kernels", "change_percent"), changes);
    assert_eq!(diff.row("ranges", "step")?["after"]["gpu_ns"], 129_800);

    let text = stdout_of(
        before
            .command()?
            .arg("diff")
            .args([before.file(), after.file()]),
    )?;
    assert_contains(&text, "10  29.9 µs  59.8 µs  +100.0%    medium\n");
    assert_contains(&text, "gone    tiny\n");
    assert_contains(&text, r"new    \u{1b}[2J");
    Ok(())
}

#[test]
fn a_run_that_was_cut_short_does_not_pass_for_a_faster_one() -> Result<()> {
    let before = recorded(USUAL)?;
    for (script, why) in [
        ("launch 1 large 9 raise 9", "killed"),
        ("launch 1 large 9 exit 1", "exit status 1"),
        ("", "no work"),
    ] {
        let after = recorded(script)?;
        let mut diff = before.command()?;
        diff.arg("diff").args([before.file(), after.file()]);
        assert_contains(&stdout_of(&mut diff)?, "Warning: after: ");
        assert_contains(&error_of(diff.arg("--fail-above=5"))?, why);
    }
    Ok(())
}

#[test]
fn an_overload_that_gains_a_parameter_is_still_checked() -> Result<()> {
    let before = recorded("launch 10 _Z1kPf 1000 launch 10 _Z1kPd 10000")?;
    let after = recorded("launch 10 _Z1kPfi 3000 launch 10 _Z1kPd 8000")?;
    let (diff, status) = before.diff(&after, &["--fail-above", "5"])?;
    assert_eq!((failures(&diff), status), (vec!["k(float*, int)"], Some(3)));
    Ok(())
}

#[test]
fn compiled_kernels_are_checked_one_by_one_only_while_they_are_the_same() -> Result<()> {
    let compiled = |kernels: &str| recorded(&kernels.replace("gelu", "triton_poi_fused_gelu"));
    let before = compiled("launch 10 gelu_0 9000 launch 10 gelu_2 1000")?;
    for (kernels, expected, warnings) in [
        ("launch 10 gelu_2 9000 launch 10 gelu_3 1000", &[][..], 1),
        ("launch 30 gelu_2 1000 launch 10 gelu_add_0 6000", &[], 1),
        ("launch 10 gelu_2 12000", &["all kernels"], 1),
        (
            "launch 10 gelu_0 8000 launch 10 gelu_2 2000",
            &["triton_poi_fused_gelu_2"],
            0,
        ),
    ] {
        let (diff, _) = before.diff(&compiled(kernels)?, &["--fail-above", "5"])?;
        assert_eq!(failures(&diff), expected, "{kernels}");
        assert_eq!(diff.rows("warnings").len(), warnings, "{kernels}");
    }
    Ok(())
}
