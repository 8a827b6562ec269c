use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::Result;
use cudarc::driver::LaunchConfig;
use cupti_safe::Timestamp;
use cupti_safe::activity::Kind;
use cupti_safe::pm_sampling::{Batch, PmSampler, PmSamplerBuilder};
use fixtures::Case;

use super::Launcher;
use super::launcher::BLOCKS;
use crate::device::gpu;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["sampler":
        work_at_the_very_start_and_end_is_counted,
        a_kernel_is_in_the_sample_that_its_record_says,
        an_overflow_leaves_a_gap_and_sampling_goes_on,
        a_long_run_takes_no_more_memory_than_a_short_one,
    ]
}

fn every(microseconds: u64) -> Result<PmSamplerBuilder> {
    let builder = PmSampler::builder(&gpu()?).metrics([BLOCKS]);
    Ok(builder.interval(Duration::from_micros(microseconds)))
}

fn launch(launcher: &Launcher, blocks: u32) -> Result<()> {
    let grid_dim = (blocks, 1, 1);
    launcher.launch(
        LaunchConfig {
            grid_dim,
            ..Launcher::ONE_THREAD
        },
        1,
    )?;
    Ok(launcher.stream.synchronize()?)
}

fn blocks(batch: &Batch) -> f64 {
    let samples = batch.samples().iter();
    samples
        .map(|sample| sample.readings().value(BLOCKS).unwrap())
        .sum()
}

fn work_at_the_very_start_and_end_is_counted() -> Result<()> {
    let launcher = Launcher::new()?;
    for microseconds in [100, 10_000, 1_000_000] {
        launch(&launcher, 99)?;
        let sampler = every(microseconds)?.start()?;
        launch(&launcher, 1234)?;
        let batch = sampler.finish()?;
        assert_eq!((blocks(&batch), batch.gaps()), (1234.0, &[][..]));
    }
    Ok(())
}

fn a_kernel_is_in_the_sample_that_its_record_says() -> Result<()> {
    let launcher = Launcher::new()?;
    let sampler = every(200)?.start()?;
    let log = launcher.trace(&[Kind::Kernel], || launch(&launcher, 1))?;
    let_all!([kernel] = Kernel in log);
    let batch = sampler.finish()?;
    let mut samples = batch.samples().iter();
    let sample = samples
        .find(|sample| sample.readings().value(BLOCKS).unwrap() > 0.0)
        .unwrap();
    let apart = sample
        .start()
        .as_nanos()
        .abs_diff(kernel.start().unwrap().as_nanos());
    assert!(apart < 300_000, "{apart} ns");
    Ok(())
}

fn an_overflow_leaves_a_gap_and_sampling_goes_on() -> Result<()> {
    let launcher = Launcher::new()?;
    let mut sampler = every(1000)?.memory_limit(4 << 20).start()?;
    let (start, mut batches) = (Timestamp::now()?, Vec::new());
    // The first wait gives too many samples to decode, and the third too many for the GPU's buffer.
    for milliseconds in [300, 10, 3000, 10, 10] {
        thread::sleep(Duration::from_millis(milliseconds));
        batches.push(sampler.read()?);
    }
    launch(&launcher, 55)?;
    let end = Timestamp::now()?;
    batches.push(sampler.finish()?);
    assert!(
        batches[2].lost_time() > Duration::from_secs(2),
        "{:?}",
        batches[2].gaps()
    );
    assert_eq!(blocks(&batches[5]), 55.0);

    // Between them, the samples and the gaps cover every nanosecond once.
    let samples = batches
        .iter()
        .flat_map(Batch::samples)
        .map(|sample| sample.start()..sample.end());
    let mut all: Vec<_> = samples
        .chain(batches.iter().flat_map(Batch::gaps).cloned())
        .collect();
    all.sort_by_key(|time| time.start);
    assert!(all[0].start <= start && end <= all[all.len() - 1].end);
    assert!(
        all.windows(2).all(|pair| pair[0].end == pair[1].start),
        "{all:?}"
    );
    Ok(())
}

fn a_long_run_takes_no_more_memory_than_a_short_one() -> Result<()> {
    let resident_bytes = || {
        let pages = fs::read_to_string("/proc/self/statm").unwrap();
        4096 * pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap()
    };
    let mut sampler = every(500)?.start()?;
    let mut run_for = |seconds| {
        let (clock, mut count) = (Instant::now(), 0);
        while clock.elapsed() < Duration::from_secs(seconds) {
            thread::sleep(Duration::from_millis(10));
            let batch = sampler.read().unwrap();
            assert_eq!(batch.gaps(), []);
            count += batch.samples().len();
        }
        (count, resident_bytes())
    };
    let ((_, before), (count, after)) = (run_for(1), run_for(5));
    // A leak of a few hundred bytes for each sample would show.
    assert!(
        count > 5000 && after < before + (1 << 20),
        "{count}: {before} {after}"
    );
    Ok(())
}
