//! Has the tool save its results before `exec` replaces the program.
//!
//! `exec` can fail, so the calling thread then waits for the tool again.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::executable::{self, ExecOutlook, Strings};
use super::state::{self, is_tool_running, poll_until};
use super::steps::ABRUPT_EXIT_TIMEOUT;
use crate::ffi::catch_panic;
use crate::injection::stderr;
use crate::os::redirect::Redirection;
use crate::os::signals::keeping_errno;

/// How many threads are in a call of `exec` that is doubtful, and how many in one that is likely.
static CALLERS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
/// Whether the tool has saved its results for those threads.
static IS_SAVED: AtomicBool = AtomicBool::new(false);
/// Whether the tool has saved its results, and has not yet resumed.
static IS_SUSPENDED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    static mut environ: Strings;
}

/// Returns a redirection for each function of the `exec` family, since those call each other
/// directly inside glibc.
pub(super) fn redirections() -> impl Iterator<Item = Redirection> {
    // SAFETY: the name is a C string. glibc has this function from 2.34 on.
    let libcs_execveat = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"execveat".as_ptr()) };
    let functions: [(*const (), *const ()); 9] = [
        (libc::execv as _, execv as _),
        (libc::execve as _, execve as _),
        (libc::execvp as _, execvp as _),
        (libc::execvpe as _, execvpe as _),
        (libc::fexecve as _, fexecve as _),
        (libc::execl as _, execl as _),
        (libc::execle as _, execle as _),
        (libc::execlp as _, execlp as _),
        (libcs_execveat.cast(), execveat as _),
    ];
    (functions.into_iter())
        .filter(|(original, _)| !original.is_null())
        .map(|(original, replacement)| Redirection {
            original,
            replacement,
        })
}

/// Returns whether a thread of the program has called `exec`, and is waiting for the tool.
#[doc(hidden)]
pub fn is_exec_pending() -> bool {
    pending_outlook().is_some()
}

/// Returns the best outlook among the calls of `exec` that are under way.
pub(super) fn pending_outlook() -> Option<ExecOutlook> {
    let has_callers = |&outlook: &ExecOutlook| CALLERS[outlook as usize].load(Ordering::SeqCst) > 0;
    [ExecOutlook::Likely, ExecOutlook::Doubtful]
        .into_iter()
        .find(has_callers)
}

/// Lets `exec` go ahead. If the process is still there afterwards, this function calls `on_failure`
/// before the program goes on. It does so too if another thread begins to end the process.
pub(in crate::injection) fn proceed(on_failure: impl FnOnce()) {
    IS_SUSPENDED.store(true, Ordering::SeqCst);
    IS_SAVED.store(true, Ordering::SeqCst);
    while is_exec_pending() && !state::is_finish_requested() {
        thread::sleep(Duration::from_millis(1));
    }
    IS_SAVED.store(false, Ordering::SeqCst);
    catch_panic(on_failure);
    IS_SUSPENDED.store(false, Ordering::SeqCst);
}

/// Runs `exec`, and first waits for the tool unless `judge` finds that the call has to fail. Python
/// tries each folder of `PATH` in turn, and a missing file is not worth the wait.
///
/// The child of `vfork` and a signal handler may call this function, so it takes no lock and
/// allocates nothing.
///
/// # Safety
///
/// `strings` are the call's arguments and its variables.
unsafe fn save_before(
    strings: [Strings; 2],
    judge: impl FnOnce() -> Option<ExecOutlook>,
    exec: impl FnOnce() -> c_int,
) -> c_int {
    let Some(of_file) = is_tool_running().then(judge).flatten() else {
        return exec();
    };
    // SAFETY: the caller's promise.
    let callers = &CALLERS[of_file.min(unsafe { executable::of_strings(strings) }) as usize];
    let is_saved = || IS_SAVED.load(Ordering::SeqCst);
    callers.fetch_add(1, Ordering::SeqCst);
    state::wake_tool_thread();
    if !poll_until(ABRUPT_EXIT_TIMEOUT, || is_saved() || !is_tool_running()) {
        stderr::report_timeout();
    }
    let status = exec();
    callers.fetch_sub(1, Ordering::SeqCst);
    let has_resumed = || !IS_SUSPENDED.load(Ordering::SeqCst);
    keeping_errno(|| poll_until(ABRUPT_EXIT_TIMEOUT, || has_resumed() || is_exec_pending()));
    status
}

/// # Safety
///
/// `path` is null, or is a C string that lives for `'a`.
unsafe fn c_string<'a>(path: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })
}

unsafe extern "C" fn execv(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: this is the program's own call, and glibc's function does the same.
    unsafe { execve(path, arguments, environ) }
}

unsafe extern "C" fn execve(path: *const c_char, arguments: Strings, variables: Strings) -> c_int {
    // SAFETY: this is the program's own call. This library's calls are not redirected.
    unsafe {
        save_before(
            [arguments, variables],
            || executable::of_file(libc::AT_FDCWD, c_string(path)?),
            || libc::execve(path, arguments, variables),
        )
    }
}

unsafe extern "C" fn execvp(file: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: this is the program's own call, and glibc's function does the same.
    unsafe { execvpe(file, arguments, environ) }
}

unsafe extern "C" fn execvpe(file: *const c_char, arguments: Strings, variables: Strings) -> c_int {
    // SAFETY: the reasons in `execve` hold here too. glibc's function reads the environment as well.
    unsafe {
        save_before(
            [arguments, variables],
            || executable::on_path(c_string(file)?),
            || libc::execvpe(file, arguments, variables),
        )
    }
}

unsafe extern "C" fn fexecve(file: c_int, arguments: Strings, variables: Strings) -> c_int {
    // SAFETY: the reasons in `execve` hold here too.
    unsafe {
        save_before(
            [arguments, variables],
            || executable::of_descriptor(file),
            || libc::fexecve(file, arguments, variables),
        )
    }
}

unsafe extern "C" fn execveat(
    folder: c_int,
    path: *const c_char,
    arguments: Strings,
    variables: Strings,
    flags: c_int,
) -> c_int {
    // SAFETY: this is the program's own call, and glibc's function makes only this system call.
    unsafe {
        let judge = || match c_string(path)? {
            path if path.is_empty() => executable::of_descriptor(folder),
            path => executable::of_file(folder, path),
        };
        let exec = || {
            libc::syscall(
                libc::SYS_execveat,
                folder,
                path,
                arguments,
                variables,
                flags,
            ) as c_int
        };
        save_before([arguments, variables], judge, exec)
    }
}

/// The environment of `execle` follows the null that ends its arguments.
unsafe extern "C" fn execle_with_list(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: the program's call has that null, and one more argument.
    unsafe {
        let mut end = arguments;
        while !end.read().is_null() {
            end = end.add(1);
        }
        execve(path, arguments, end.add(1).read().cast())
    }
}

/// Defines a variadic function that passes its second and later arguments to `$with_list` as one
/// array. Stable Rust cannot define such a function.
#[cfg(target_arch = "x86_64")]
macro_rules! variadic {
    ($name:ident => $with_list:ident) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            // Five arguments are in registers. Pushed in place of the return address, they lie
            // directly before those that are on the stack.
            naked_asm!(
                "pop r11",
                "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                "mov rsi, rsp",
                "push r11",
                "call {with_list}",
                "pop r11",
                "add rsp, 40",
                "push r11",
                "ret",
                with_list = sym $with_list,
            )
        }
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! variadic {
    ($name:ident => $with_list:ident) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            // Seven arguments are in registers. Stored at the top of this frame, they lie directly
            // before those that are on the stack.
            naked_asm!(
                "stp x29, x30, [sp, #-80]!",
                "mov x29, sp",
                "str x1, [sp, #24]",
                "stp x2, x3, [sp, #32]", "stp x4, x5, [sp, #48]", "stp x6, x7, [sp, #64]",
                "add x1, sp, #24",
                "bl {with_list}",
                "ldp x29, x30, [sp], #80",
                "ret",
                with_list = sym $with_list,
            )
        }
    };
}

variadic!(execl => execv);
variadic!(execle => execle_with_list);
variadic!(execlp => execvp);
