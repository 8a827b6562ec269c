//! Has the agent step aside when the program starts a profiler of its own.
//!
//! CUPTI serves one tool: it has one subscriber, and gives its records to whoever asked last. So
//! the functions with which a profiler begins are redirected. The first such call has the agent
//! finish its recording and leave, and only then goes on to CUPTI.
//!
//! A second copy of CUPTI is another matter. Once one copy has attached to the driver, every other
//! gets `CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED`, under 13.0 even after `cuptiFinalize`.
//! Triton's profiler, Proton, brings its own copy, so it is handed the one that is attached.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Once, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use cupti_safe::activity::TraceGuards;
use cupti_safe::injection;
use cupti_safe::os::fork;
use cupti_safe::os::redirect::{self, Redirection, Redirections};
use cupti_safe::sys::*;
use nix::libc;

use super::detour::Detour;
use super::xla;

static DETOURS: OnceLock<Vec<Detour>> = OnceLock::new();
static HAS_STARTED: AtomicBool = AtomicBool::new(false);
/// The file of the CUPTI that cuprof has attached.
static ATTACHED_CUPTI: OnceLock<CString> = OnceLock::new();

/// Makes the redirection of each of CUPTI's functions to one that first steps aside.
macro_rules! redirections {
    ($cupti:ident; $(fn $name:ident($($argument:ident: $type:ty),*);)*) => {[$({
        static ORIGINAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        unsafe extern "C" fn replacement($($argument: $type),*) -> CUptiResult {
            type Function = unsafe extern "C" fn($($type),*) -> CUptiResult;
            step_aside();
            if DETOURS.wait().iter().try_for_each(Detour::remove).is_err() {
                return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
            }
            // SAFETY: this is the program's own call, of a function that has this type.
            unsafe { mem::transmute::<*mut c_void, Function>(ORIGINAL.load(Ordering::Acquire))($($argument),*) }
        }
        $cupti.pin_function(stringify!($name)).map(|original| {
            ORIGINAL.store(original, Ordering::Release);
            Redirection { original: original.cast(), replacement: replacement as _ }
        })
    }),*]};
}

/// Adds the functions that make the agent leave before a profiler of the program's reaches CUPTI.
///
/// A program that opened CUPTI before CUDA started, as JAX does, may have stored the address of
/// `cuptiSubscribe`. `needs_detours` catches its calls too. It would also catch the agent's, so the
/// agent must already hold the subscription, and must keep it until it leaves.
pub fn watch(needs_detours: bool, redirections: &mut Redirections) {
    let Ok(cupti) = Cupti::load() else {
        return;
    };
    // The agent first calls this function as it leaves. Looking it up then would take the loader's
    // lock, which a profiler that starts in a library's constructor holds.
    cupti.pin_function("InitializeInjectionNvtx2");
    let subscriptions = redirections! { cupti;
        fn cuptiSubscribe(handle: *mut CUpti_SubscriberHandle, callback: CUpti_CallbackFunc, data: *mut c_void);
        fn cuptiSubscribe_v2(handle: *mut CUpti_SubscriberHandle, callback: CUpti_CallbackFunc, data: *mut c_void, names: *mut CUpti_SubscriberParams);
    };
    let others = redirections! { cupti;
        fn cuptiActivityRegisterCallbacks(on_request: CUpti_BuffersCallbackRequestFunc, on_completion: CUpti_BuffersCallbackCompleteFunc);
        fn cuptiActivityRegisterTimestampCallback(clock: CUpti_TimestampCallbackFunc);
        fn cuptiSetThreadIdType(kind: CUpti_ActivityThreadIdType);
        fn cuptiActivityEnable(kind: CUpti_ActivityKind);
        fn cuptiActivityEnableAndDump(kind: CUpti_ActivityKind);
        fn cuptiActivityEnableDriverApi(function: CUpti_CallbackId, is_on: u8);
        fn cuptiActivityEnableRuntimeApi(function: CUpti_CallbackId, is_on: u8);
        fn cuptiProfilerInitialize(arguments: *mut CUpti_Profiler_Initialize_Params);
        fn cuptiFinalize();
    };
    let detoured = subscriptions
        .into_iter()
        .flatten()
        .filter(|_| needs_detours);
    // SAFETY: CUPTI is never unloaded, and the types above are those of its headers. No other tool
    // was subscribing a moment ago, when the agent did.
    let detours = detoured.filter_map(|function| unsafe { Detour::install(function) });
    DETOURS.get_or_init(|| detours.collect());
    // SAFETY: CUPTI is never unloaded, and the types above are those of its headers.
    unsafe { redirections.add(subscriptions.into_iter().chain(others).flatten()) };

    if let Ok(path) = CString::new(cupti.path().as_os_str().as_bytes()) {
        ATTACHED_CUPTI.get_or_init(|| path);
        share_cupti_with_proton();
    }
}

/// Returns whether a profiler of the program's has started since [`watch`].
pub fn has_started() -> bool {
    HAS_STARTED.load(Ordering::Acquire)
}

/// Returns the paths of the copies of CUPTI that are loaded.
pub fn loaded_cuptis() -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    redirect::for_each_module(&mut |module| {
        let path = module.library().name();
        if has_file_name(path, "libcupti") {
            paths.insert(path.to_owned());
        }
    });
    paths
}

pub(super) fn has_file_name(path: &str, prefix: &str) -> bool {
    let name = Path::new(path).file_name().unwrap_or_default();
    name.as_bytes().starts_with(prefix.as_bytes())
}

fn step_aside() {
    static ONCE: Once = Once::new();
    if !fork::is_tool_process() {
        return;
    }
    ONCE.call_once(|| {
        HAS_STARTED.store(true, Ordering::Release);
        injection::finish_now();
        TraceGuards::release_subscription();
        restore_defaults();
        xla::disable_nvtx();
    });
}

/// Restores CUPTI's defaults. The agent has set the clock and the kind of thread id, which hold
/// for every tool.
fn restore_defaults() {
    /// CUPTI has no way to unset its clock. This is the one that it has by default.
    extern "C" fn time_of_day() -> u64 {
        let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH);
        since_1970.unwrap_or_default().as_nanos() as u64
    }
    if let Ok(cupti) = Cupti::load() {
        // SAFETY: the clock can run on any thread at any time.
        unsafe {
            let _ = cupti.cuptiActivityRegisterTimestampCallback(Some(time_of_day));
            let _ = cupti.cuptiSetThreadIdType(CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT);
        }
    }
}

/// Makes Proton open the CUPTI that is attached. Proton works with any supported CUPTI, as its
/// variable `TRITON_CUPTI_LIB_PATH` allows.
pub(super) fn share_cupti_with_proton() {
    unsafe extern "C" fn instead_of_dlopen(path: *const c_char, flags: c_int) -> *mut c_void {
        // SAFETY: this is Proton's own call, with a path that is null or a C string.
        unsafe {
            let is_cupti = !path.is_null()
                && has_file_name(&CStr::from_ptr(path).to_string_lossy(), "libcupti");
            let attached = ATTACHED_CUPTI.get().filter(|_| is_cupti);
            libc::dlopen(attached.map_or(path, |attached| attached.as_ptr()), flags)
        }
    }
    let redirection = Redirection {
        original: libc::dlopen as _,
        replacement: instead_of_dlopen as _,
    };
    // SAFETY: the types agree.
    unsafe {
        redirect::in_modules(
            |path| has_file_name(path, "libproton"),
            "dlopen",
            redirection,
        )
    };
}
