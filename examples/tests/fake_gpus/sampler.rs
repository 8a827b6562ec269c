use std::time::Duration;

use anyhow::Result;
use cupti_safe::pm_sampling::{Batch, PmSampler, PmSamplerBuilder};
use cupti_safe::sys::{CUPTI_ERROR_HARDWARE_BUSY, CUPTI_ERROR_UNKNOWN};
use cupti_safe::{Device, Error, Timestamp};
use fixtures::{Case, Release, assert_contains, cases};

use crate::fake::{fake, on_fake};
use crate::work::BLOCKS;

pub fn cases() -> Vec<Case> {
    let usual = || {
        cases!["sampler":
            it_outlives_its_builder_and_keeps_samples_whatever_stops_the_decoding,
            both_kinds_of_overflow_leave_exact_gaps,
            a_restart_that_fails_loses_nothing_and_is_tried_again,
            a_failure_at_any_step_leaves_nothing_behind,
            samples_that_cannot_be_evaluated_are_a_gap,
            wrong_settings_are_refused,
        ]
    };
    let turing = || cases!["sampler": turing_counts_the_interval_in_cycles];
    let silent = || cases!["sampler": silence_is_an_error];
    let groups = [
        on_fake(Release::DEFAULT, &[], usual),
        on_fake(Release::DEFAULT, &[("FAKE_TURING", "1")], turing),
        on_fake(Release::DEFAULT, &[("FAKE_NO_SAMPLES", "1")], silent),
    ];
    groups.into_iter().flatten().collect()
}

/// Returns a builder with which the fake can decode 340 samples, and its GPU holds 683.
fn builder() -> Result<PmSamplerBuilder> {
    Ok(PmSampler::builder(&Device::get(0)?)
        .metrics([BLOCKS])
        .memory_limit(1 << 20))
}

fn wait(milliseconds: u64) -> Result<()> {
    fake()?.set_clock(Timestamp::now()?.as_nanos() + milliseconds * 1_000_000);
    Ok(())
}

/// Returns how many samples the batch has, and how many milliseconds of gaps.
fn summary(batch: Batch) -> (usize, u128) {
    for sample in batch.samples() {
        assert_eq!(
            sample.end().duration_since(sample.start()),
            Some(Duration::from_millis(1))
        );
        assert_eq!(sample.readings().value(BLOCKS).unwrap(), 1.0);
    }
    (batch.samples().len(), batch.lost_time().as_millis())
}

/// The fake reads the config image at every decoding, and stops for "other".
fn it_outlives_its_builder_and_keeps_samples_whatever_stops_the_decoding() -> Result<()> {
    let mut sampler = Box::new(builder()?.start()?);
    for _ in 0..5 {
        wait(299)?;
        assert_eq!(summary(sampler.read()?), (300, 0));
    }
    wait(9)?;
    assert_eq!(summary(sampler.finish()?), (10, 0));
    assert_eq!(fake()?.enabled_profilers(), 0);
    Ok(())
}

fn both_kinds_of_overflow_leave_exact_gaps() -> Result<()> {
    let mut sampler = builder()?.start()?;
    wait(499)?;
    assert_eq!(summary(sampler.read()?), (340, 0));
    assert_eq!(summary(sampler.read()?), (1, 160));
    wait(4999)?;
    assert_eq!(summary(sampler.read()?), (0, 5000));
    wait(9)?;
    assert_eq!(summary(sampler.read()?), (9, 1));
    wait(4999)?;
    assert_eq!(summary(sampler.finish()?), (0, 5000));
    Ok(())
}

fn a_restart_that_fails_loses_nothing_and_is_tried_again() -> Result<()> {
    let mut sampler = builder()?.start()?;
    fake()?.fail(c"cuptiPmSamplingSetConfig", CUPTI_ERROR_HARDWARE_BUSY.0, 0);
    wait(4999)?;
    assert!(matches!(sampler.read(), Err(Error::CountersBusy(_))));
    wait(100)?;
    assert_eq!(summary(sampler.read()?), (0, 5100));
    wait(9)?;
    assert_eq!(summary(sampler.finish()?), (9, 1));
    Ok(())
}

fn a_failure_at_any_step_leaves_nothing_behind() -> Result<()> {
    let fake = fake()?;
    for function in [
        c"cuptiPmSamplingGetCounterAvailability",
        c"cuptiPmSamplingEnable",
        c"cuptiPmSamplingGetCounterDataSize",
        c"cuptiPmSamplingSetConfig",
        c"cuptiPmSamplingCounterDataImageInitialize",
        c"cuptiPmSamplingStart",
        c"cuptiPmSamplingDecodeData",
        c"cuptiPmSamplingCounterDataGetSampleInfo",
    ] {
        fake.fail(function, CUPTI_ERROR_UNKNOWN.0, 0);
        assert_contains(
            &builder()?.start().unwrap_err().to_string(),
            function.to_str()?,
        );
        assert_eq!(fake.enabled_profilers(), 0);
    }
    assert_eq!(summary(builder()?.start()?.finish()?), (1, 0));
    Ok(())
}

fn wrong_settings_are_refused() -> Result<()> {
    let error = |builder: PmSamplerBuilder| builder.start().unwrap_err().to_string();
    for interval in [Duration::ZERO, Duration::MAX] {
        assert_contains(&error(builder()?.interval(interval)), "from 1µs to 1s");
    }
    assert_contains(
        &error(builder()?.memory_limit(1000)),
        "Allow at least 1048576",
    );
    assert_contains(
        &error(builder()?.metrics(["warps_launched, inst_executed"])),
        "\"inst_executed\": it cannot be sampled in one pass together with all of those before it",
    );
    Ok(())
}

fn turing_counts_the_interval_in_cycles() -> Result<()> {
    let sampler = builder()?.start()?;
    wait(9)?;
    assert_eq!(summary(sampler.finish()?), (10, 0));
    Ok(())
}

fn silence_is_an_error() -> Result<()> {
    assert!(matches!(builder()?.start(), Err(Error::NoPmSamples)));
    Ok(())
}

fn samples_that_cannot_be_evaluated_are_a_gap() -> Result<()> {
    let mut sampler = builder()?.start()?;
    wait(299)?;
    fake()?.fail(
        c"cuptiProfilerHostEvaluateToGpuValues",
        CUPTI_ERROR_UNKNOWN.0,
        7,
    );
    assert!(sampler.read().is_err());
    assert_eq!(summary(sampler.read()?), (1, 300));
    Ok(())
}
