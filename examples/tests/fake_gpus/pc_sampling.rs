use anyhow::Result;
use cudarc::driver::CudaContext;
use cupti_safe::Error;
use cupti_safe::pc_sampling::{Mode, PcSampler, Samples, Stalls};
use cupti_safe::sys::CUPTI_ERROR_UNKNOWN;
use fixtures::{Case, Release, assert_contains, cases};

use crate::fake::{fake, on_fake};

pub fn cases() -> Vec<Case> {
    let usual = || {
        cases!["pc_sampling":
            samples_are_counted_once_however_many_buffers_they_fill,
            a_failure_at_any_step_leaves_nothing_behind,
        ]
    };
    let full = || cases!["pc_sampling": an_overflow_is_an_error];
    let mut cases = on_fake(Release::DEFAULT, &[], usual);
    cases.extend(on_fake(Release::DEFAULT, &[("FAKE_NO_SAMPLES", "1")], full));
    cases
}

fn sample() -> Result<Samples, Error> {
    PcSampler::builder(&CudaContext::new(0).unwrap())
        .start()?
        .finish()
}

fn samples_are_counted_once_however_many_buffers_they_fill() -> Result<()> {
    let samples = sample()?;
    assert_eq!(
        (samples.total(), samples.dropped(), samples.unattributed()),
        (10110, 100, 10)
    );
    let offsets = samples.instructions().map(|(address, _)| address.offset());
    assert!(offsets.eq((0..2500).map(|at| 16 * at)));

    let serialized = PcSampler::builder(&CudaContext::new(0)?).mode(Mode::Serialized);
    assert_eq!(serialized.start()?.finish()?.dropped(), 0);

    let mut all = Stalls::default();
    samples.instructions().for_each(|(_, stalls)| all += stalls);
    let reasons = all
        .by_reason()
        .into_iter()
        .map(|(reason, count)| (reason.name(), reason.meaning(), count));
    assert!(reasons.eq([
        ("long_scoreboard", "waits for memory", 7500),
        ("selected", "runs", 2500)
    ]));
    Ok(())
}

fn a_failure_at_any_step_leaves_nothing_behind() -> Result<()> {
    let fake = fake()?;
    for function in [
        c"cuptiPCSamplingEnable",
        c"cuptiPCSamplingGetNumStallReasons",
        c"cuptiPCSamplingGetStallReasons",
        c"cuptiPCSamplingSetConfigurationAttribute",
        c"cuptiPCSamplingStart",
        c"cuptiPCSamplingStop",
        c"cuptiPCSamplingGetData",
    ] {
        fake.fail(function, CUPTI_ERROR_UNKNOWN.0, 0);
        assert_contains(&sample().unwrap_err().to_string(), function.to_str()?);
        assert_eq!(fake.enabled_profilers(), 0);
    }
    Ok(sample().map(drop)?)
}

fn an_overflow_is_an_error() -> Result<()> {
    let mut sampler = PcSampler::builder(&CudaContext::new(0)?).start()?;
    for error in [
        sampler.pause().err(),
        sampler.pause().err(),
        sampler.resume().err(),
        sampler.finish().err(),
    ] {
        assert!(
            matches!(error, Some(Error::PcSamplesOverflowed)),
            "{error:?}"
        );
    }
    Ok(())
}
