use std::time::Duration;

use anyhow::{Result, bail};
use cudarc::driver::CudaContext;
use cupti_safe::Error;
use cupti_safe::activity::{Kind, Trace};
use cupti_safe::timing::Timer;
use fixtures::{Case, Release, cases};

use crate::fake::{fake, on_fake};
use crate::work::launch;

pub fn cases() -> Vec<Case> {
    let mut cases = on_fake(Release::DEFAULT, &[], || {
        cases!["timing":
            runs_are_summed_and_the_warm_up_is_left_out,
            each_run_comes_after_a_flush_if_asked,
            no_other_clock_stands_in_for_a_missing_time,
            an_error_of_the_work_ends_it_and_frees_the_trace,
        ]
    });
    let newest = || cases!["timing": it_is_refused_where_graphs_would_be_missed];
    cases.extend(on_fake(Release::newest(), &[], newest));
    cases
}

/// A fake kernel takes a nanosecond for each block.
fn runs_are_summed_and_the_warm_up_is_left_out() -> Result<()> {
    let (context, other) = (CudaContext::new(0)?, CudaContext::new_non_primary(0, 0)?);
    let mut blocks = [9000, 9000, 40, 10, 900, 20].into_iter();
    let timer = Timer::new(&context).warm_up(2).runs(4);
    let times = timer.measure(|| {
        launch(&context, blocks.next().unwrap())?;
        launch(&other, 5000)?;
        launch(&context, 2)
    })?;
    assert_eq!(times.runs(), [42, 12, 902, 22].map(Duration::from_nanos));
    assert_eq!(
        [times.min(), times.median(), times.max()],
        [12, 32, 902].map(Duration::from_nanos)
    );
    assert_eq!(times.kernel_count(), 8);
    Ok(())
}

fn no_other_clock_stands_in_for_a_missing_time() -> Result<()> {
    let (context, fake) = (CudaContext::new(0)?, fake()?);
    let timer = Timer::new(&context).warm_up(0).runs(2);
    let error_of = |timer: &Timer, work: &mut dyn FnMut() -> Result<()>| {
        timer
            .measure(work)
            .unwrap_err()
            .downcast::<Error>()
            .unwrap()
    };
    let mut only_once = [7].into_iter();
    let error = error_of(&timer, &mut || match only_once.next() {
        Some(blocks) => launch(&context, blocks),
        None => Ok(()),
    });
    assert!(matches!(error, Error::NoKernels), "{error}");

    let error = error_of(&timer, &mut || launch(&context, 7).and(launch(&context, 0)));
    assert!(
        matches!(error, Error::TimesLost { loss, .. } if loss.untimed() == 1),
        "{error}"
    );

    let error = error_of(&timer, &mut || {
        launch(&context, 7).map(|()| fake.drop_records(3))
    });
    assert!(
        matches!(error, Error::TimesLost { loss, .. } if loss.dropped() == Some(6)),
        "{error}"
    );

    let error = error_of(&timer.clone().runs(0), &mut || launch(&context, 7));
    assert_eq!(error.to_string(), "the number of runs has to be 1 or more");

    let _trace = Trace::builder().kinds([Kind::Memset]).start()?;
    assert!(matches!(
        error_of(&timer, &mut || launch(&context, 7)),
        Error::TraceRunning
    ));
    Ok(())
}

fn an_error_of_the_work_ends_it_and_frees_the_trace() -> Result<()> {
    let (context, mut calls) = (CudaContext::new(0)?, 0);
    let result = Timer::new(&context).measure(|| {
        calls += 1;
        bail!("mine")
    });
    assert_eq!((result.unwrap_err().to_string(), calls), ("mine".into(), 1));
    assert!(fake()?.enabled_kinds().is_empty());
    Ok(())
}

/// A fake kernel takes 1000 ns longer after a memset.
fn each_run_comes_after_a_flush_if_asked() -> Result<()> {
    let context = CudaContext::new(0)?;
    for (flush, nanoseconds) in [(false, 7), (true, 1007)] {
        let timer = Timer::new(&context).flush_l2(flush);
        let times = timer.measure(|| launch(&context, 7))?;
        assert_eq!(times.runs(), [Duration::from_nanos(nanoseconds); 20]);
    }
    Ok(())
}

fn it_is_refused_where_graphs_would_be_missed() -> Result<()> {
    Trace::builder().kinds([Kind::Graph]).start()?.finish()?;
    let context = CudaContext::new(0)?;
    let error = Timer::new(&context).measure(|| launch(&context, 7));
    assert!(matches!(error.unwrap_err().downcast()?, Error::NodesHidden));
    Ok(())
}
