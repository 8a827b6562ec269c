//! Callbacks from the real driver.

use std::sync::{Mutex, mpsc};
use std::time::Duration;
use std::{ptr, thread};

use anyhow::Result;
use cudarc::driver::{DevicePtr, LaunchConfig, result, sys};
use cupti_safe::activity::{CopyDirection, Kind, Trace};
use cupti_safe::callback::{Arguments, Call, Callbacks, ResourceAction};
use cupti_safe::{Dim3, Error, Functions};
use fixtures::Case;

use super::Launcher;
use crate::device::gpu;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["callbacks":
        #[shared] a_launch_has_the_arguments_and_ids_of_its_record,
        #[shared] copies_and_allocations_have_their_addresses,
        #[shared] resources_and_waits_are_named,
        #[shared] two_sessions_share_the_subscription,
        #[shared] a_handler_can_start_a_trace_and_finish_its_session,
        #[shared] a_session_starts_while_the_last_one_waits_for_its_handler,
        #[shared] a_session_starts_while_a_handler_finishes_the_last_one,
        #[shared] a_foreign_subscriber_is_left_alone,
    ]
}

/// Returns what `see` makes of each call of `functions` in `work`, at its exit.
pub fn exits<T: Send + 'static>(
    functions: Functions,
    see: fn(&Call) -> T,
    work: impl FnOnce() -> Result<()>,
) -> Result<Vec<T>> {
    let (sender, seen) = mpsc::channel();
    let on_exit = move |call: &Call, ()| sender.send(see(call)).unwrap();
    let callbacks = Callbacks::builder()
        .on_call(functions, |_| (), on_exit)
        .start()?;
    work()?;
    callbacks.finish()?;
    Ok(seen.into_iter().collect())
}

fn a_launch_has_the_arguments_and_ids_of_its_record() -> Result<()> {
    let launcher = Launcher::new()?;
    let see = |call: &Call| {
        let Some(Arguments::Launch(launch)) = call.arguments() else {
            panic!("{call:?}");
        };
        let shape = (launch.grid(), launch.block(), launch.dynamic_shared_bytes());
        let ids = (call.correlation_id(), call.context_id(), launch.stream_id());
        (launch.name().to_string(), shape, ids, call.return_code())
    };
    let config = LaunchConfig {
        grid_dim: (7, 5, 3),
        block_dim: (8, 4, 2),
        shared_mem_bytes: 4096,
    };
    let per_thread = Launcher {
        stream: launcher.context().per_thread_stream(),
        ..Launcher::new()?
    };

    let mut seen = Vec::new();
    let log = per_thread.trace(&[Kind::Kernel], || {
        seen = exits(Functions::launches(), see, || {
            launcher.launch(config, 1)?;
            launcher.stream.synchronize()?;
            per_thread.launch(config, 1)
        })?;
        Ok(())
    })?;
    let expected = all!(Kernel in log).into_iter().map(|kernel| {
        let shape = (Dim3::new(7, 5, 3), Dim3::new(8, 4, 2), 4096);
        let ids = (
            kernel.correlation_id(),
            Some(kernel.context_id()),
            Some(kernel.stream_id()),
        );
        (kernel.name().to_string(), shape, ids, Some(0))
    });
    assert_eq!((seen.len(), seen), (2, expected.collect::<Vec<_>>()));
    Ok(())
}

fn copies_and_allocations_have_their_addresses() -> Result<()> {
    let launcher = Launcher::new()?;
    let (source, _in_use) = launcher.memory.device_ptr(&launcher.stream);
    let see = |call: &Call| match call.arguments() {
        Some(Arguments::Allocate(memory)) => (memory.address(), memory.bytes(), None),
        Some(Arguments::Memcpy(copy)) => {
            let rest = (copy.source_address(), copy.direction(), copy.stream_id());
            (Some(copy.destination_address()), copy.bytes(), Some(rest))
        }
        Some(Arguments::Free(memory)) => (Some(memory.address()), 0, None),
        _ => panic!("{call:?}"),
    };
    let mut address = 0;
    let seen = exits(Functions::allocations() | Functions::copies(), see, || {
        // SAFETY: the copy stays within both allocations, and ends before the free.
        unsafe {
            assert!(result::malloc_sync(1 << 50).is_err());
            address = result::malloc_sync(300)?;
            sys::cuMemcpyDtoDAsync_v2(address, source, 200, launcher.stream.cu_stream())
                .result()?;
            launcher.stream.synchronize()?;
            Ok(result::free_sync(address)?)
        }
    })?;
    let copy = (
        source,
        CopyDirection::DEVICE_TO_DEVICE,
        Some(launcher.stream_id()?),
    );
    let at = Some(address);
    assert_eq!(
        seen,
        [
            (None, 1 << 50, None),
            (at, 300, None),
            (at, 200, Some(copy)),
            (at, 0, None)
        ]
    );
    Ok(())
}

fn resources_and_waits_are_named() -> Result<()> {
    gpu()?;
    let ((resource_sender, resources), (wait_sender, waits)) = (mpsc::channel(), mpsc::channel());
    let callbacks = Callbacks::builder()
        .on_resource(move |event| {
            let is_elf = event
                .module()
                .map(|module| module.cubin().starts_with(b"\x7fELF"));
            resource_sender
                .send((
                    event.action(),
                    event.context_id(),
                    event.stream_id(),
                    is_elf,
                ))
                .unwrap();
        })
        .on_synchronized(move |wait| {
            wait_sender
                .send((wait.context_id(), wait.stream_id()))
                .unwrap()
        })
        .start()?;
    let launcher = Launcher::new()?;
    launcher.launch_one()?;
    launcher.stream.synchronize()?;
    let (context, stream) = (Some(launcher.context_id()?), Some(launcher.stream_id()?));
    drop(launcher);
    callbacks.finish()?;

    let resources: Vec<_> = resources.into_iter().collect();
    for expected in [
        (ResourceAction::CONTEXT_CREATED, context, None, None),
        (ResourceAction::MODULE_LOADED, context, None, Some(true)),
        (ResourceAction::STREAM_CREATED, context, stream, None),
        (ResourceAction::STREAM_DESTROYING, context, stream, None),
        (ResourceAction::MODULE_UNLOADING, context, None, Some(true)),
        (ResourceAction::CONTEXT_DESTROYING, context, None, None),
    ] {
        assert!(
            resources.contains(&expected),
            "no {expected:?} in {resources:?}"
        );
    }
    let waits: Vec<_> = waits.into_iter().collect();
    assert!(
        waits.contains(&(context, None)) && waits.contains(&(context, stream)),
        "{waits:?}"
    );
    Ok(())
}

fn two_sessions_share_the_subscription() -> Result<()> {
    let launcher = Launcher::new()?;
    let launch_and_wait = || {
        launcher.launch_one()?;
        Ok(launcher.stream.synchronize()?)
    };
    let mut inner = Vec::new();
    let outer = exits(
        Functions::launches(),
        |call| call.name(),
        || {
            inner = exits(
                Functions::launches() | Functions::waits(),
                |call| call.name(),
                launch_and_wait,
            )?;
            launch_and_wait()
        },
    )?;
    assert_eq!(inner, ["cuLaunchKernel", "cuStreamSynchronize"]);
    assert_eq!(outer, ["cuLaunchKernel"; 2]);
    Ok(())
}

fn a_handler_can_start_a_trace_and_finish_its_session() -> Result<()> {
    static SESSION: Mutex<Option<Callbacks>> = Mutex::new(None);
    let (launcher, (sender, traces)) = (Launcher::new()?, mpsc::channel());
    let on_exit = move |_: &Call, ()| {
        sender
            .send(Trace::builder().kinds([Kind::Kernel]).start())
            .unwrap();
        SESSION.lock().unwrap().take().unwrap().finish().unwrap();
    };
    let builder = Callbacks::builder().on_call(Functions::launches(), |_| (), on_exit);
    *SESSION.lock().unwrap() = Some(builder.start()?);

    (0..3).try_for_each(|_| launcher.launch_one())?;
    launcher.stream.synchronize()?;
    assert_eq!(traces.try_recv()??.finish()?.len(), 2);
    assert!(matches!(
        traces.try_recv(),
        Err(mpsc::TryRecvError::Disconnected)
    ));
    Ok(())
}

/// Starts a session on one thread while another is in the callback of a launch, and checks that the
/// new session works. `finish` is given the first session on a third thread, once its handler runs.
fn start_during_a_callback(in_handler: fn(), finish: fn(Callbacks)) -> Result<()> {
    const STEP: Duration = Duration::from_millis(100);
    let (launcher, (has_entered, entry)) = (Launcher::new()?, mpsc::channel());
    let on_entry = move |_: &Call| {
        has_entered.send(()).unwrap();
        thread::sleep(STEP);
        in_handler();
        thread::sleep(3 * STEP);
    };
    let builder = Callbacks::builder().on_entry(Functions::launches(), on_entry);
    let first = builder.start()?;
    thread::scope(|scope| {
        let launching = scope.spawn(|| launcher.launch_one());
        entry.recv()?;
        scope.spawn(move || finish(first));
        thread::sleep(2 * STEP);
        let launch_again = || {
            launching.join().expect("the launching thread failed")?;
            launcher.launch_one()
        };
        assert_eq!(exits(Functions::launches(), |_| (), launch_again)?.len(), 1);
        Ok(())
    })
}

fn a_session_starts_while_the_last_one_waits_for_its_handler() -> Result<()> {
    start_during_a_callback(|| {}, |session| session.finish().unwrap())
}

fn a_session_starts_while_a_handler_finishes_the_last_one() -> Result<()> {
    static SESSION: Mutex<Option<Callbacks>> = Mutex::new(None);
    start_during_a_callback(
        || SESSION.lock().unwrap().take().unwrap().finish().unwrap(),
        |session| *SESSION.lock().unwrap() = Some(session),
    )
}

fn a_foreign_subscriber_is_left_alone() -> Result<()> {
    use cupti_safe::sys::{CUPTI_SUCCESS, CUpti_CallbackDomain, Cupti};
    unsafe extern "C" fn foreign(
        _: *mut std::ffi::c_void,
        _: CUpti_CallbackDomain,
        _: u32,
        _: *const std::ffi::c_void,
    ) {
    }

    let (launcher, cupti, mut handle) = (Launcher::new()?, Cupti::load()?, ptr::null_mut());
    let count =
        || exits(Functions::launches(), |_| (), || launcher.launch_one()).map(|seen| seen.len());
    // SAFETY: the callback does nothing.
    let status = unsafe { cupti.cuptiSubscribe(&mut handle, Some(foreign), ptr::null_mut()) }?;
    assert_eq!(status, CUPTI_SUCCESS);
    assert!(matches!(
        count().unwrap_err().downcast()?,
        Error::ForeignSubscriber { name: None, .. }
    ));
    assert_eq!(launcher.trace_launches(1)?.len(), 1);
    // SAFETY: the handle is the one from above. Success shows that it was still good.
    assert_eq!(unsafe { cupti.cuptiUnsubscribe(handle) }?, CUPTI_SUCCESS);
    assert_eq!(count()?, 1);
    Ok(())
}
