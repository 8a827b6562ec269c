//! Callback sessions, and their faults, against the fake CUPTI.

use std::ffi::{CStr, c_void};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::time::Duration;
use std::{ptr, thread};

use anyhow::Result;
use cupti_safe::activity::{Kind, Trace};
use cupti_safe::callback::{Arguments, Call, Callbacks, CallbacksBuilder, NvtxAction};
use cupti_safe::sys::*;
use cupti_safe::{Error, Functions, Library};
use fixtures::{CountingAllocator, Fake, Release, assert_contains, cases};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn main() -> ExitCode {
    fixtures::run_cases(Fake::cases(Release::DEFAULT, || {
        cases![
            a_value_goes_from_each_entry_to_its_own_exit,
            only_a_threads_first_call_allocates,
            sessions_share_one_subscription,
            a_foreign_subscriber_is_left_alone,
            a_foreign_subscriber_with_a_name_is_named,
            cuptis_own_trouble_is_passed_on,
            a_failed_start_undoes_itself,
            a_call_that_straddles_an_edge_is_not_half_seen,
            a_handlers_own_calls_reach_no_handler,
            a_panic_stops_only_its_own_session,
            finish_waits_for_a_handler_in_flight,
            a_handler_can_finish_its_own_session,
            a_handler_can_finish_the_last_session_and_start_another,
            a_session_starts_while_the_last_one_waits_for_its_handler,
            the_last_thread_to_leave_a_finished_handler_unsubscribes,
            a_handler_can_end_the_process,
            sessions_come_and_go_while_threads_call,
            a_thread_that_is_ending_still_reaches_handlers,
            junk_in_the_symbol_field_is_out_of_reach,
            a_trace_cannot_flush_in_a_resource_handler,
            nvtx_messages_of_every_width_are_text,
            a_misspelt_function_is_refused,
        ]
    }))
}

/// A function that the fake knows: its domain, its id and its name.
type Function = (CUpti_CallbackDomain, u32, &'static CStr);

const LAUNCH: Function = (
    CUPTI_CB_DOMAIN_DRIVER_API,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel.0,
    c"cuLaunchKernel",
);
const FREE: Function = (
    CUPTI_CB_DOMAIN_DRIVER_API,
    CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2.0,
    c"cuMemFree_v2",
);
const RUNTIME_LAUNCH: Function = (
    CUPTI_CB_DOMAIN_RUNTIME_API,
    CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000.0,
    c"cudaLaunchKernel",
);

/// Plays a call whose arguments are all zero, and which does `inside`.
fn call(function: Function, correlation_id: u32, inside: impl FnOnce()) {
    let (fake, (domain, id, name)) = (Fake::controls().unwrap(), function);
    let (arguments, mut status) = ([0u64; 16], 0u32);
    let junk = ptr::without_provenance_mut::<u64>(8);
    let mut data = CUpti_CallbackData {
        callbackSite: CUPTI_API_ENTER,
        functionName: name.as_ptr(),
        functionParams: arguments.as_ptr().cast(),
        functionReturnValue: junk.cast(),
        symbolName: if function == FREE {
            junk.cast()
        } else {
            c"kernel".as_ptr()
        },
        correlationData: junk,
        correlationId: correlation_id,
        ..Default::default()
    };
    // SAFETY: the junk is only where CUPTI may have some too.
    unsafe { fake.callback(domain.0, id, &data) };
    inside();
    (data.callbackSite, data.functionReturnValue) = (CUPTI_API_EXIT, (&raw mut status).cast());
    // SAFETY: the junk is only where CUPTI may have some too.
    unsafe { fake.callback(domain.0, id, &data) };
}

fn on_entry(functions: Functions, handler: impl Fn() + Send + Sync + 'static) -> CallbacksBuilder {
    Callbacks::builder().on_call(functions, move |_| handler(), |_, ()| {})
}

/// Returns a running session, and how many calls it has seen to their end.
fn counting(functions: Functions) -> Result<(Callbacks, impl Fn() -> usize)> {
    let count = Arc::new(AtomicUsize::new(0));
    let shared = count.clone();
    let on_exit = move |_: &Call, ()| _ = shared.fetch_add(1, Ordering::SeqCst);
    let builder = Callbacks::builder().on_call(functions, |_| (), on_exit);
    Ok((builder.start()?, move || count.load(Ordering::SeqCst)))
}

fn a_value_goes_from_each_entry_to_its_own_exit() -> Result<()> {
    let (sender, seen) = mpsc::channel();
    let callbacks = Callbacks::builder().on_call(
        Functions::all(),
        |call| format!("{} {:?}", call.name(), call.return_code()),
        move |call, entry| {
            sender
                .send((entry, call.name(), call.return_code()))
                .unwrap()
        },
    );
    let callbacks = callbacks.start()?;
    // The runtime's call and the driver's within it have one correlation id.
    call(RUNTIME_LAUNCH, 1, || {
        call(LAUNCH, 1, || {
            thread::spawn(|| call(FREE, 2, || {})).join().unwrap()
        });
    });
    callbacks.finish()?;
    let expected = ["cuMemFree", "cuLaunchKernel", "cudaLaunchKernel"];
    assert_eq!(
        seen.into_iter().collect::<Vec<_>>(),
        expected.map(|name| (format!("{name} None"), name, Some(0)))
    );
    Ok(())
}

fn only_a_threads_first_call_allocates() -> Result<()> {
    let allocations = || ALLOCATOR.count(|| call(LAUNCH, 1, || {})).1;
    allocations();
    let of_the_fake = allocations();
    let (_session, count) = counting(Functions::all())?;
    assert!(allocations() > of_the_fake);
    assert_eq!((allocations(), count()), (of_the_fake, 2));
    Ok(())
}

fn sessions_share_one_subscription() -> Result<()> {
    let fake = Fake::controls()?;
    let (launches, launch_count) = counting(Functions::launches())?;
    let (all, all_count) = counting(Functions::all())?;
    let both = || [LAUNCH, FREE].map(|function| call(function, 1, || {}));
    both();
    assert_eq!(
        (launch_count(), all_count(), fake.enabled_callbacks()),
        (1, 2, 3)
    );
    all.finish()?;
    both();
    assert_eq!(
        (launch_count(), all_count(), fake.enabled_callbacks()),
        (2, 2, 2)
    );
    drop(launches);
    assert_eq!(subscribe_as_another_tool()?.0, CUPTI_SUCCESS);
    Ok(())
}

static FOREIGN_CALLS: AtomicUsize = AtomicUsize::new(0);

fn subscribe_as_another_tool() -> Result<(CUptiResult, CUpti_SubscriberHandle)> {
    unsafe extern "C" fn count(_: *mut c_void, _: CUpti_CallbackDomain, _: u32, _: *const c_void) {
        FOREIGN_CALLS.fetch_add(1, Ordering::SeqCst);
    }
    let (cupti, mut handle) = (Cupti::load()?, ptr::null_mut());
    // SAFETY: the callback reads none of its arguments.
    unsafe {
        let status = cupti.cuptiSubscribe(&mut handle, Some(count), ptr::null_mut())?;
        cupti.cuptiEnableCallback(1, handle, LAUNCH.0, LAUNCH.1)?;
        Ok((status, handle))
    }
}

fn a_foreign_subscriber_is_left_alone() -> Result<()> {
    let (_, handle) = subscribe_as_another_tool()?;
    let error = on_entry(Functions::all(), || {}).start().unwrap_err();
    assert!(matches!(error, Error::ForeignSubscriber { name: None, .. }));
    call(LAUNCH, 1, || {});
    assert_eq!(FOREIGN_CALLS.load(Ordering::SeqCst), 2);

    // SAFETY: the handle is the one from above.
    unsafe { Cupti::load()?.cuptiUnsubscribe(handle) }?;
    let (_callbacks, count) = counting(Functions::all())?;
    call(LAUNCH, 2, || {});
    assert_eq!(count(), 1);
    Ok(())
}

fn a_foreign_subscriber_with_a_name_is_named() -> Result<()> {
    unsafe extern "C" fn ignore(_: *mut c_void, _: CUpti_CallbackDomain, _: u32, _: *const c_void) {
    }
    let (cupti, mut handle) = (Cupti::load()?, ptr::null_mut());
    let mut names = CUpti_SubscriberParams {
        subscriberName: c"other\x1b".as_ptr(),
        ..Default::default()
    };
    // SAFETY: the callback does nothing, and the name outlives the call.
    unsafe { cupti.cuptiSubscribe_v2(&mut handle, Some(ignore), ptr::null_mut(), &mut names) }?;
    let error = on_entry(Functions::all(), || {}).start().unwrap_err();
    assert_contains(&error.to_string(), "process: \"CUPTI for other\\u{1b}\"\n");
    Ok(())
}

fn cuptis_own_trouble_is_passed_on() -> Result<()> {
    let (sender, notices) = mpsc::channel();
    let callbacks = Callbacks::builder().on_notice(move |notice| {
        let text = format!(
            "{} {}: {}",
            notice.severity(),
            notice.code(),
            notice.message()
        );
        sender.send(text).unwrap();
    });
    let (callbacks, mut data) = (callbacks.start()?, CUpti_StateData::default());
    data.__bindgen_anon_1.notification.result = CUPTI_ERROR_OUT_OF_MEMORY;
    for (id, message) in [
        (1, c"no room".as_ptr()),
        (3, ptr::null()),
        (99, ptr::dangling()),
    ] {
        data.__bindgen_anon_1.notification.message = message;
        // SAFETY: the struct is this domain's data. An unknown id's may be anything.
        unsafe { Fake::controls()?.callback(CUPTI_CB_DOMAIN_STATE.0, id, &data) };
    }
    callbacks.finish()?;
    assert_eq!(
        notices.into_iter().collect::<Vec<_>>(),
        ["fatal error 8: no room", "warning 8: "]
    );
    Ok(())
}

fn a_failed_start_undoes_itself() -> Result<()> {
    let fake = Fake::controls()?;
    assert!(matches!(
        Callbacks::builder().start(),
        Err(Error::NothingToObserve)
    ));
    let (_frees, count) = counting(Functions::allocations())?;
    fake.fail(c"cuptiEnableCallback", CUPTI_ERROR_UNKNOWN.0, 1);
    assert!(counting(Functions::all()).is_err());
    call(FREE, 1, || {});
    assert_eq!((fake.enabled_callbacks(), count()), (1, 1));
    Ok(())
}

fn a_call_that_straddles_an_edge_is_not_half_seen() -> Result<()> {
    let (_keeps_it_enabled, _) = counting(Functions::all())?;
    let mut late = None;
    call(LAUNCH, 1, || late = counting(Functions::all()).ok());
    assert_eq!(late.unwrap().1(), 0);

    let value = Arc::new(());
    let carried = Arc::downgrade(&value);
    let builder =
        Callbacks::builder().on_call(Functions::all(), move |_| value.clone(), |_, _| panic!());
    let early = builder.start()?;
    call(LAUNCH, 2, || early.finish().unwrap());
    assert_eq!(carried.strong_count(), 0);
    Ok(())
}

fn a_handlers_own_calls_reach_no_handler() -> Result<()> {
    let (_counter, count) = counting(Functions::all())?;
    let _caller = on_entry(Functions::all(), || call(FREE, 2, || {})).start()?;
    call(LAUNCH, 1, || {});
    assert_eq!(count(), 1);
    Ok(())
}

fn a_panic_stops_only_its_own_session() -> Result<()> {
    static PANICS: AtomicUsize = AtomicUsize::new(0);
    let panic = || panic!("panic {}", PANICS.fetch_add(1, Ordering::SeqCst));
    let panicking = on_entry(Functions::all(), panic).start()?;
    let (healthy, count) = counting(Functions::all())?;
    (1..=3).for_each(|id| call(LAUNCH, id, || {}));

    assert_eq!((PANICS.load(Ordering::SeqCst), count()), (1, 3));
    assert_contains(
        &panicking.finish().unwrap_err().to_string(),
        "panicked, and was not called again: panic 0",
    );
    Ok(healthy.finish()?)
}

fn finish_waits_for_a_handler_in_flight() -> Result<()> {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let (sender, entered) = mpsc::channel();
    let slow = on_entry(Functions::all(), move || {
        sender.send(()).unwrap();
        thread::sleep(Duration::from_millis(200));
        IS_DONE.store(true, Ordering::SeqCst);
    });
    let slow = slow.start()?;
    let caller = thread::spawn(|| call(LAUNCH, 1, || {}));
    entered.recv()?;
    slow.finish()?;
    assert!(IS_DONE.load(Ordering::SeqCst));
    assert_eq!(entered.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    caller.join().unwrap();
    Ok(())
}

fn a_handler_can_finish_its_own_session() -> Result<()> {
    static SESSION: Mutex<Option<Callbacks>> = Mutex::new(None);
    let finish = || SESSION.lock().unwrap().take().unwrap().finish().unwrap();
    *SESSION.lock().unwrap() = Some(on_entry(Functions::all(), finish).start()?);
    call(LAUNCH, 1, || {});
    assert!(SESSION.lock().unwrap().is_none());
    assert_eq!(Fake::controls()?.enabled_callbacks(), 0);
    assert_eq!(subscribe_as_another_tool()?.0, CUPTI_SUCCESS);
    Ok(())
}

fn a_handler_can_finish_the_last_session_and_start_another() -> Result<()> {
    static SESSION: Mutex<Option<Callbacks>> = Mutex::new(None);
    let (sender, started) = mpsc::channel();
    let replace = move || {
        SESSION.lock().unwrap().take().unwrap().finish().unwrap();
        sender.send(counting(Functions::all()).unwrap()).unwrap();
    };
    *SESSION.lock().unwrap() = Some(on_entry(Functions::all(), replace).start()?);
    call(LAUNCH, 1, || {});
    let (_second, count) = started.try_recv()?;
    call(LAUNCH, 2, || {});
    assert_eq!(count(), 1);
    Ok(())
}

fn a_session_starts_while_the_last_one_waits_for_its_handler() -> Result<()> {
    static STEPS: Barrier = Barrier::new(2);
    let wait_twice = || _ = [STEPS.wait(), STEPS.wait()];
    let first = on_entry(Functions::all(), wait_twice).start()?;
    let caller = thread::spawn(|| call(LAUNCH, 1, || {}));
    STEPS.wait();
    let finishing = thread::spawn(|| first.finish());
    while Fake::controls()?.enabled_callbacks() > 0 {
        thread::yield_now();
    }
    let (second, count) = counting(Functions::all())?;
    STEPS.wait();
    caller.join().unwrap();
    finishing.join().unwrap()?;

    call(LAUNCH, 2, || {});
    second.finish()?;
    assert_eq!(count(), 1);
    assert_eq!(subscribe_as_another_tool()?.0, CUPTI_SUCCESS);
    Ok(())
}

fn the_last_thread_to_leave_a_finished_handler_unsubscribes() -> Result<()> {
    static SESSION: Mutex<Option<Callbacks>> = Mutex::new(None);
    static STEPS: Barrier = Barrier::new(2);
    let wait_or_finish = |call: &Call| match call.correlation_id().get() {
        1 => _ = [STEPS.wait(), STEPS.wait()],
        _ => SESSION.lock().unwrap().take().unwrap().finish().unwrap(),
    };
    let builder = Callbacks::builder().on_entry(Functions::all(), wait_or_finish);
    *SESSION.lock().unwrap() = Some(builder.start()?);
    let waiting = thread::spawn(|| call(LAUNCH, 1, || {}));
    STEPS.wait();
    call(LAUNCH, 2, || {});
    // This session neither subscribes nor unsubscribes, since the other thread is still in its handler.
    counting(Functions::all())?.0.finish()?;
    // SAFETY: nothing else uses the fake, and the call is refused.
    let refusal = unsafe { Library::load()?.detach() }.unwrap_err();
    assert_contains(&refusal.to_string(), "another thread's callback");

    STEPS.wait();
    waiting.join().unwrap();
    assert_eq!(subscribe_as_another_tool()?.0, CUPTI_SUCCESS);
    Ok(())
}

fn a_handler_can_end_the_process() -> Result<()> {
    let on_exit = |_: &Call, ()| std::process::exit(0);
    let _session = Callbacks::builder()
        .on_call(Functions::all(), |_| {}, on_exit)
        .start()?;
    call(LAUNCH, 1, || {});
    anyhow::bail!("it is still running")
}

fn sessions_come_and_go_while_threads_call() -> Result<()> {
    let (_steady, count) = counting(Functions::all())?;
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (1..=300).for_each(|id| call(LAUNCH, id, || {})));
        }
        for _ in 0..10 {
            let check = |call: &Call, id| assert_eq!(call.correlation_id(), id);
            let builder =
                Callbacks::builder().on_call(Functions::all(), |call| call.correlation_id(), check);
            builder.start()?.finish()?;
        }
        anyhow::Ok(())
    })?;
    assert_eq!(count(), 900);
    Ok(())
}

fn a_thread_that_is_ending_still_reaches_handlers() -> Result<()> {
    struct Memory;
    impl Drop for Memory {
        fn drop(&mut self) {
            call(FREE, 2, || {});
        }
    }
    thread_local!(static MEMORY: Memory = const { Memory });

    let (_callbacks, count) = counting(Functions::all())?;
    let work = || MEMORY.with(|_| call(LAUNCH, 1, || {}));
    thread::spawn(work).join().unwrap();
    assert_eq!(count(), 2);
    Ok(())
}

/// Debug reads everything that the safe API can.
fn junk_in_the_symbol_field_is_out_of_reach() -> Result<()> {
    let (sender, seen) = mpsc::channel();
    let on_entry = move |call: &Call| {
        let is_free = matches!(call.arguments(), Some(Arguments::Free(_)));
        sender
            .send((is_free, format!("{call:?}").contains("name: \"kernel\"")))
            .unwrap();
    };
    let callbacks = Callbacks::builder()
        .on_call(Functions::all(), on_entry, |_, ()| {})
        .start()?;
    call(FREE, 1, || {});
    call(LAUNCH, 2, || {});
    callbacks.finish()?;
    assert_eq!(
        seen.into_iter().collect::<Vec<_>>(),
        [(true, false), (false, true)]
    );
    Ok(())
}

fn a_trace_cannot_flush_in_a_resource_handler() -> Result<()> {
    let (fake, (sender, results)) = (Fake::controls()?, mpsc::channel());
    let trace = move || {
        sender
            .send(Trace::builder().kinds([Kind::Kernel]).start().map(drop))
            .unwrap()
    };
    let in_resource = trace.clone();
    let callbacks = on_entry(Functions::all(), trace)
        .on_resource(move |_| in_resource())
        .start()?;

    let id = CUPTI_CBID_RESOURCE_CU_INIT_FINISHED.0;
    // SAFETY: this event has no data to speak of.
    unsafe {
        fake.callback(
            CUPTI_CB_DOMAIN_RESOURCE.0,
            id,
            &CUpti_ResourceData::default(),
        )
    };
    call(LAUNCH, 1, || {});
    callbacks.finish()?;
    assert!(matches!(
        results.into_iter().collect::<Vec<_>>()[..],
        [Err(Error::FlushInHandler), Ok(())]
    ));
    Ok(())
}

fn nvtx_messages_of_every_width_are_text() -> Result<()> {
    let (fake, (sender, seen)) = (Fake::controls()?, mpsc::channel());
    let callbacks = Callbacks::builder().on_nvtx(move |event| {
        sender
            .send((event.action(), event.message().map(str::to_owned)))
            .unwrap();
    });
    let callbacks = callbacks.start()?;

    let wide = ['é' as u32, 0xD800, 0];
    let registered = nvtxEventAttributes_t {
        messageType: NVTX_MESSAGE_TYPE_REGISTERED.0 as i32,
        message: nvtxMessageValue_t {
            registered: ptr::without_provenance_mut(8),
        },
        ..Default::default()
    };
    for (id, argument) in [
        (
            CUPTI_CBID_NVTX_nvtxMarkA,
            c"a\xff".as_ptr().cast::<c_void>(),
        ),
        (CUPTI_CBID_NVTX_nvtxRangePushW, wide.as_ptr().cast()),
        (CUPTI_CBID_NVTX_nvtxRangePushA, ptr::null()),
        (CUPTI_CBID_NVTX_nvtxMarkEx, (&raw const registered).cast()),
        (CUPTI_CBID_NVTX_nvtxDomainDestroy, ptr::null()),
    ] {
        let data = CUpti_NvtxData {
            functionParams: (&raw const argument).cast(),
            ..Default::default()
        };
        // SAFETY: each of these functions has that one argument.
        unsafe { fake.callback(CUPTI_CB_DOMAIN_NVTX.0, id.0, &data) };
    }
    callbacks.finish()?;
    let expected = [
        (NvtxAction::Mark, Some("a\u{fffd}".into())),
        (NvtxAction::Push, Some("é\u{fffd}".into())),
        (NvtxAction::Push, None),
        (NvtxAction::Mark, None),
    ];
    assert_eq!(seen.into_iter().collect::<Vec<_>>(), expected);
    Ok(())
}

fn a_misspelt_function_is_refused() -> Result<()> {
    let (_callbacks, count) = counting(Functions::named([" cuMemFree_v2 ", "cuMemFree"]))?;
    call(FREE, 1, || {});
    assert_eq!(count(), 1);

    let error = on_entry(Functions::named(["cuLunchKernel"]), || {})
        .start()
        .unwrap_err();
    assert_contains(
        &error.to_string(),
        "called \"cuLunchKernel\"\n  The nearest are cuLaunchKernel, ",
    );
    Ok(())
}
