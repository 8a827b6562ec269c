//! Names, sets and schedules, against every release's real library.

use std::process::ExitCode;

use anyhow::Result;
use cupti_safe::metrics::{self, Catalogue, Plan, Quantity, RefusalKind};
use cupti_safe::{Error, Library, Version};
use fixtures::{assert_contains, cases};

fn main() -> ExitCode {
    let each = || {
        cases![
            every_name_and_set_can_be_measured_from_turing_on,
            what_cannot_be_sampled_is_named,
        ]
    };
    let once = cases![
        lists_are_read_as_people_type_them,
        a_name_of_nvprof_follows_the_chip,
        metrics_that_do_not_go_together_are_named,
        every_misspelt_name_is_refused_with_the_nearest,
    ];
    fixtures::run_under_releases(each, once)
}

fn names(plan: &Plan) -> Vec<&str> {
    plan.quantities().iter().map(Quantity::name).collect()
}

fn refusals(plan: cupti_safe::Result<Plan>) -> Vec<String> {
    match plan {
        Err(Error::MetricsRefused { refusals, .. }) => {
            refusals.iter().map(|r| r.to_string()).collect()
        }
        other => panic!("{other:?}"),
    }
}

fn every_name_and_set_can_be_measured_from_turing_on() -> Result<()> {
    let (nvprof, sets) = (metrics::nvprof_names(), metrics::set_names());
    assert!(nvprof.len() >= 40);
    assert_eq!(sets, ["memory", "compute", "occupancy"]);

    let mut chips = vec!["TU104", "GA100", "GA102", "AD102", "GH100"];
    let version = Library::load()?.version();
    if version >= Version::new(12, 8) {
        chips.extend(["GB100", "GB202"]);
    }
    for chip in chips {
        let catalogue = Catalogue::for_chip(chip)?;
        assert_eq!(names(&catalogue.plan(&nvprof)?), nvprof, "{chip}");
        assert_eq!(names(&catalogue.plan(&sets)?).len(), 14, "{chip}");
        let of_diagnosis = catalogue.plan([cupti_safe::diagnosis::METRICS])?;
        let of_diagnosis = names(&of_diagnosis);
        assert_eq!(of_diagnosis[0], "gpu__time_duration.sum");
        // From Ampere on, a path's own peak is for sparse matrices.
        let is_fp16_peak = |name: &&&str| name.contains("src_fp16") && name.ends_with("sustained");
        let peak = of_diagnosis.iter().find(is_fp16_peak);
        let is_dense = peak.map(|peak| chip == "TU104" || peak.contains("sparsity_off"));
        assert_eq!(is_dense, Some(true), "{chip} {of_diagnosis:?}");
        let sampled = Catalogue::for_sampling(chip)?.plan_what_works(&sets)?;
        // The oldest two releases cannot sample DRAM's bytes.
        let expected = if version < Version::new(12, 9) {
            (3, 2)
        } else {
            (5, 0)
        };
        assert_eq!(
            (names(&sampled).len(), sampled.skipped().len()),
            expected,
            "{chip}: {sampled:?}"
        );
    }
    Ok(())
}

fn metrics_that_do_not_go_together_are_named() -> Result<()> {
    let catalogue = Catalogue::for_chip("GH100")?;
    let list = ["flop_count_sp_fma, pcie__read_bytes, ipc"];
    let reason = "\"pcie__read_bytes.sum\": it cannot be measured together with flop_count_sp_fma";
    assert_eq!(refusals(catalogue.plan(list)), [reason]);

    let plan = catalogue.plan_what_works(list)?;
    assert_eq!(names(&plan), ["flop_count_sp_fma", "ipc"]);
    assert_eq!(plan.skipped()[0].to_string(), reason);
    assert_eq!(plan.skipped()[0].kind(), RefusalKind::Conflict);
    assert_eq!(
        plan.config_image(),
        catalogue.plan(names(&plan))?.config_image()
    );
    Ok(())
}

fn what_cannot_be_sampled_is_named() -> Result<()> {
    let (catalogue, version) = (
        Catalogue::for_sampling("GH100")?,
        Library::load()?.version(),
    );
    let expected = [
        &format!(
            "\"flop_count_sp\": CUPTI {version} measures it over a range, but cannot sample it on this chip; a newer one may"
        ),
        "\"sm__throughput.avg.pct_of_peak_sustained_elapsed\": it cannot be sampled in one pass on this GPU, even alone",
    ];
    assert_eq!(
        refusals(catalogue.plan(["flop_count_sp sm_efficiency sm__throughput"])),
        expected
    );
    Ok(())
}

fn lists_are_read_as_people_type_them() -> Result<()> {
    let catalogue = Catalogue::for_chip("GH100")?;
    let plan = catalogue.plan([
        " IPC ,, Dram__Bytes_Read,",
        "dram__bytes_read.sum\tOccupancy ipc",
    ])?;
    let expected = [
        "ipc",
        "dram__bytes_read.sum",
        "achieved_occupancy",
        "eligible_warps_per_cycle",
        "sm_efficiency",
        "warps_launched",
    ];
    assert_eq!(names(&plan), expected);
    let additive = plan.quantities().iter().map(Quantity::is_additive);
    assert!(additive.eq([false, true, false, false, false, true]));
    let plan = catalogue.plan(["sm__cycles_elapsed.avg sm__cycles_elapsed.max gpu__time_start"])?;
    assert!(
        plan.quantities()
            .iter()
            .map(Quantity::is_additive)
            .eq([true, false, false])
    );
    assert!(matches!(
        catalogue.plan([" , "]),
        Err(Error::NothingToObserve)
    ));
    Ok(())
}

fn a_name_of_nvprof_follows_the_chip() -> Result<()> {
    let formula =
        |chip, name| anyhow::Ok(Catalogue::for_chip(chip)?.plan([name])?.quantities()[0].formula());
    let error = Catalogue::for_chip("GH100")?.metric("ipc").unwrap_err();
    assert_contains(
        &error.to_string(),
        "are sm__inst_executed.avg.per_cycle_active.",
    );
    assert_eq!(formula("GH100", "dram_read_bytes")?, "dram__bytes_read.sum");
    assert_eq!(
        formula("GB202", "dram_read_bytes")?,
        "dram__bytes_op_read.sum"
    );
    assert_contains(
        &formula("TU104", "flop_count_sp")?,
        "fmul_pred_on.sum + 2 * smsp__sass_thread_inst_executed_op_ffma",
    );
    Ok(())
}

fn every_misspelt_name_is_refused_with_the_nearest() -> Result<()> {
    let catalogue = Catalogue::for_chip("GH100")?;
    let mistakes = [
        ("dram__bytes_raed", "dram__bytes_read"),
        ("dram__bytes_read.summ", "dram__bytes_read.sum"),
        ("acheived_occupancy", "achieved_occupancy"),
        ("memroy", "memory"),
        ("ipc\0\x1b", "ipc"),
    ];
    let refusals = refusals(catalogue.plan_what_works(mistakes.map(|(typed, _)| typed)));
    assert_eq!(refusals.len(), mistakes.len());
    for (refusal, (typed, meant)) in refusals.iter().zip(mistakes) {
        assert!(refusal.starts_with(&format!("{typed:?}: ")), "{refusal}");
        assert_contains(refusal, &format!("the nearest are {meant}, "));
    }
    Ok(())
}
