//! Saving and restoring a context's memory.

use anyhow::Result;
use cudarc::driver::PushKernelArg;
use cupti_safe::checkpoint::Checkpoint;
use cupti_safe::range_profiler::{RangeMode, RangeProfiler};
use fixtures::Case;

use super::Launcher;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["checkpoints":
        the_gpus_memory_its_pools_and_pinned_memory_are_restored,
        the_copy_can_stay_off_the_gpu,
        each_pass_of_a_user_replay_does_the_same_work,
    ]
}

fn the_gpus_memory_its_pools_and_pinned_memory_are_restored() -> Result<()> {
    let launcher = Launcher::new()?;
    let (context, stream) = (launcher.context(), &launcher.stream);
    let mut old = stream.clone_htod(&[1u8])?;
    // SAFETY: it is written before it is read.
    let mut pinned = unsafe { context.alloc_pinned_with_flags::<u8>(1, 0) }?;
    pinned.as_mut_slice()?[0] = 2;

    let checkpoint = Checkpoint::save(context)?;
    let new = stream.clone_htod(&[3u8])?;
    stream.memset_zeros(&mut old)?;
    pinned.as_mut_slice()?[0] = 0;
    // SAFETY: nothing has been freed, and no slice of the pinned memory is held.
    unsafe { checkpoint.restore() }?;
    let (old, new) = (stream.clone_dtoh(&old)?, stream.clone_dtoh(&new)?);
    assert_eq!([old[0], pinned.as_slice()?[0]], [1, 2]);
    // The new memory is from the same pool as the old, which was saved whole.
    assert_ne!(new[0], 3);
    Ok(())
}

fn the_copy_can_stay_off_the_gpu() -> Result<()> {
    const BYTES: usize = 256 << 20;
    let launcher = Launcher::new()?;
    let (context, stream) = (launcher.context(), &launcher.stream);
    let mut memory = stream.alloc_zeros::<u8>(BYTES)?;
    let free = || anyhow::Ok(context.mem_get_info()?.0);
    let before = free()?;

    let on_the_gpu = Checkpoint::save(context)?;
    assert!(free()? <= before - BYTES);
    drop(on_the_gpu);
    let elsewhere = Checkpoint::save_leaving(context, before - BYTES / 2)?;
    assert!(free()? > before - BYTES, "{} of {before}", free()?);

    stream.memcpy_htod(&[7], &mut memory.slice_mut(BYTES - 1..))?;
    // SAFETY: nothing has been freed, and there is no pinned memory.
    unsafe { elsewhere.restore() }?;
    assert_eq!(stream.clone_dtoh(&memory.slice(BYTES - 1..))?, [0]);
    Ok(())
}

fn each_pass_of_a_user_replay_does_the_same_work() -> Result<()> {
    let launcher = Launcher::new()?;
    let (context, stream) = (launcher.context(), &launcher.stream);
    let ptx = include_str!("../../../../kernels/checkpoint_replay.ptx");
    let kernel = context.load_module(ptx.into())?.load_function("collatz")?;
    let (numbers, steps) = (stream.clone_htod(&[27u64])?, stream.alloc_zeros::<u32>(1)?);

    let checkpoint = Checkpoint::save(context)?;
    let builder = RangeProfiler::builder(context).metrics(["sm__throughput, sm_cta_launched"]);
    let (mut replay, mut results) = (builder.start_user_replay(RangeMode::Named)?, Vec::new());
    while let Some(pass) = replay.next_pass()? {
        // SAFETY: none of the program's memory has been freed, and none is pinned.
        unsafe { checkpoint.restore() }?;
        pass.range("collatz", || {
            let mut launch = stream.launch_builder(&kernel);
            // SAFETY: the arguments match the kernel's, and its one thread has an element.
            unsafe {
                launch
                    .arg(&numbers)
                    .arg(&steps)
                    .launch(Launcher::ONE_THREAD)
            }?;
            anyhow::Ok(())
        })?;
        results.extend(stream.clone_dtoh(&steps)?);
    }
    let profile = replay.finish()?;
    assert!(profile.plan().pass_count() > 1);
    assert_eq!(results, vec![111; profile.plan().pass_count()]);
    assert_eq!(
        profile.ranges()[0].readings().value("sm_cta_launched")?,
        1.0
    );
    Ok(())
}
