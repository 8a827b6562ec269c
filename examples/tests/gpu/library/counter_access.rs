//! Who gets a GPU's counters.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::Result;
use cupti_safe::Error;
use cupti_safe::pc_sampling::PcSampler;
use cupti_safe::pm_sampling::PmSampler;
use cupti_safe::range_profiler::RangeProfiler;
use fixtures::{Case, assert_contains};

use super::Launcher;
use crate::device::gpu;

/// This flag makes this program sample until its input ends.
pub const HOLD_FLAG: &str = "--hold-counters";
const METRICS: [&str; 1] = ["sm_cta_launched"];
const COUNTING_EXAMPLES: [&str; 7] = [
    "autorange_profiling",
    "userrange_profiling",
    "callback_event",
    "callback_metric",
    "event_sampling",
    "event_multi_gpu",
    "nvlink_bandwidth",
];

pub fn cases() -> Vec<Case> {
    let mut cases = fixtures::cases!["counter_access":
        another_process_is_blamed_and_killing_it_frees_the_counters,
        a_second_session_of_ours_is_refused_and_harms_nothing,
    ];
    cases.extend(fixtures::cases!["without_root": each_example_works_or_names_the_remedies]);
    cases
}

pub fn hold() -> Result<()> {
    let _sampler = PmSampler::builder(&gpu()?).metrics(METRICS).start()?;
    println!("sampling");
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}

fn count_one_block(launcher: &Launcher, profiler: RangeProfiler) -> Result<()> {
    launcher.launch_one()?;
    assert_eq!(
        profiler.finish()?.ranges()[0]
            .readings()
            .value(METRICS[0])?,
        1.0
    );
    Ok(())
}

fn another_process_is_blamed_and_killing_it_frees_the_counters() -> Result<()> {
    let launcher = Launcher::new()?;
    let mut command = Command::new(std::env::current_exe()?);
    let mut holder = command
        .arg(HOLD_FLAG)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let line = BufReader::new(holder.stdout.take().unwrap()).lines().next();
    assert_eq!(line.unwrap()?, "sampling");

    let profiler = RangeProfiler::builder(launcher.context()).metrics(METRICS);
    let sampler = PmSampler::builder(&gpu()?).metrics(METRICS);
    let pc_sampler = PcSampler::builder(launcher.context()).period_cycles(32);
    for error in [
        profiler.clone().start().unwrap_err(),
        sampler.clone().start().unwrap_err(),
        pc_sampler.clone().start().unwrap_err(),
    ] {
        assert!(matches!(error, Error::CountersBusy(_)), "{error}");
        assert_contains(&error.to_string(), "DCGM");
    }
    assert_eq!(all!(Kernel in launcher.trace_launches(1)?).len(), 1);

    holder.kill()?;
    holder.wait()?;
    count_one_block(&launcher, profiler.start()?)?;
    assert!(!sampler.start()?.finish()?.samples().is_empty());
    let pc_sampler = pc_sampler.start()?;
    Launcher::new()?.launch(Launcher::ONE_THREAD, 100_000)?;
    assert!(pc_sampler.finish()?.total() > 0);
    Ok(())
}

fn a_second_session_of_ours_is_refused_and_harms_nothing() -> Result<()> {
    let launcher = Launcher::new()?;
    let builder = RangeProfiler::builder(launcher.context()).metrics(METRICS);
    let first = builder.clone().start()?;
    assert!(matches!(builder.start(), Err(Error::CountersTaken { .. })));
    let sampler = PmSampler::builder(&gpu()?).metrics(METRICS).start();
    assert!(matches!(sampler, Err(Error::CountersTaken { .. })));
    count_one_block(&launcher, first)
}

/// The driver's setting decides whether a user who is not root may read counters.
fn each_example_works_or_names_the_remedies() -> Result<()> {
    gpu()?;
    let is_for_everyone = fixtures::are_counters_for_everyone()?;
    for example in COUNTING_EXAMPLES {
        let mut command = Command::new(fixtures::example(example)?);
        let output = fixtures::output_without_root(command.args(["--metrics", METRICS[0]]))?;
        let stderr = String::from_utf8(output.stderr)?;
        assert_eq!(
            output.status.success(),
            is_for_everyone,
            "{example}: {stderr}"
        );
        if !is_for_everyone {
            assert_contains(&stderr, "NVreg_RestrictProfilingToAdminUsers=0");
        }
    }
    Ok(())
}
