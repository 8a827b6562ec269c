//! Has the agent send its records before `exec` replaces the program.
//!
//! `exec` can fail, so the agent goes on tracing.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int};
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::stat::stat;
use nix::unistd::{AccessFlags, eaccess};

use super::state::{is_exiting, is_recording, poll_until};
use super::steps::ABRUPT_EXIT_TIMEOUT;
use crate::os::redirect::Redirection;

/// A signal handler may have little stack. A longer path is assumed to name a program.
const MAX_PATH_BYTES: usize = 512;
/// glibc searches these folders if `PATH` is not set.
const DEFAULT_PATH: &CStr = c"/bin:/usr/bin";

/// How many threads are in a call of `exec` that can succeed.
static CALLERS: AtomicUsize = AtomicUsize::new(0);
/// Whether the agent has sent its records for those threads.
static IS_FLUSHED: AtomicBool = AtomicBool::new(false);

/// A list of C strings that ends with null.
type Strings = *const *const c_char;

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

/// Returns whether a thread is waiting for the agent to send its records.
pub fn is_pending() -> bool {
    CALLERS.load(Ordering::SeqCst) > 0
}

/// Lets `exec` go ahead. If the process is still there afterwards, this function calls `on_failure`
/// before the program goes on.
pub fn proceed(on_failure: impl FnOnce()) {
    IS_FLUSHED.store(true, Ordering::SeqCst);
    while is_pending() && !is_exiting() {
        thread::sleep(Duration::from_millis(1));
    }
    on_failure();
    IS_FLUSHED.store(false, Ordering::SeqCst);
}

/// Runs `exec`, and first waits for the agent's records if `can_succeed` says so. Python tries each
/// folder of `PATH` in turn, and a missing file is not worth the wait.
///
/// The child of `vfork` and a signal handler may call this function, so it takes no lock and
/// allocates nothing.
fn flush_before(can_succeed: impl FnOnce() -> bool, exec: impl FnOnce() -> c_int) -> c_int {
    if !(is_recording() && can_succeed()) {
        return exec();
    }
    let is_flushed = || IS_FLUSHED.load(Ordering::SeqCst);
    CALLERS.fetch_add(1, Ordering::SeqCst);
    poll_until(ABRUPT_EXIT_TIMEOUT, || is_flushed() || !is_recording());
    let status = exec();
    let error = Errno::last();
    CALLERS.fetch_sub(1, Ordering::SeqCst);
    poll_until(ABRUPT_EXIT_TIMEOUT, || !is_flushed() || is_pending());
    error.set();
    status
}

fn is_program(path: &CStr) -> bool {
    stat(path).is_ok_and(|file| file.st_mode & libc::S_IFMT == libc::S_IFREG)
        && eaccess(path, AccessFlags::X_OK).is_ok()
}

/// # Safety
///
/// `path` is null or a C string.
unsafe fn is_executable(path: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    !path.is_null() && is_program(unsafe { CStr::from_ptr(path) })
}

/// # Safety
///
/// `file` is a C string, and no thread is changing the environment.
unsafe fn is_on_path(file: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    let (file, folders) = unsafe {
        let variable = libc::getenv(c"PATH".as_ptr());
        let folders = if variable.is_null() {
            DEFAULT_PATH
        } else {
            CStr::from_ptr(variable)
        };
        (CStr::from_ptr(file), folders.to_bytes())
    };
    if file.to_bytes().contains(&b'/') {
        return is_program(file);
    }
    folders.split(|&byte| byte == b':').any(|folder| {
        let folder = if folder.is_empty() { b"." } else { folder };
        let mut buffer = [0; MAX_PATH_BYTES];
        let mut unwritten = &mut buffer[..];
        let parts = [folder, b"/", file.to_bytes_with_nul()];
        let is_too_long = parts.iter().any(|part| unwritten.write_all(part).is_err());
        is_too_long || CStr::from_bytes_until_nul(&buffer).is_ok_and(is_program)
    })
}

unsafe extern "C" fn execv(path: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: this is the program's own call. cuprof's calls are not redirected.
    unsafe { flush_before(|| is_executable(path), || libc::execv(path, arguments)) }
}

unsafe extern "C" fn execve(path: *const c_char, arguments: Strings, variables: Strings) -> c_int {
    // SAFETY: the reasons in `execv` hold here too.
    unsafe {
        flush_before(
            || is_executable(path),
            || libc::execve(path, arguments, variables),
        )
    }
}

unsafe extern "C" fn execvp(file: *const c_char, arguments: Strings) -> c_int {
    // SAFETY: the reasons in `execv` hold here too.
    unsafe { flush_before(|| is_on_path(file), || libc::execvp(file, arguments)) }
}

unsafe extern "C" fn execvpe(file: *const c_char, arguments: Strings, variables: Strings) -> c_int {
    // SAFETY: the reasons in `execv` hold here too.
    unsafe {
        flush_before(
            || is_on_path(file),
            || libc::execvpe(file, arguments, variables),
        )
    }
}

unsafe extern "C" fn fexecve(file: c_int, arguments: Strings, variables: Strings) -> c_int {
    // SAFETY: the reasons in `execv` hold here too.
    unsafe { flush_before(|| file >= 0, || libc::fexecve(file, arguments, variables)) }
}

unsafe extern "C" fn execveat(
    folder: c_int,
    path: *const c_char,
    arguments: Strings,
    variables: Strings,
    flags: c_int,
) -> c_int {
    // SAFETY: this is the program's own call, and glibc's function makes only this system call.
    let exec = || unsafe {
        libc::syscall(
            libc::SYS_execveat,
            folder,
            path,
            arguments,
            variables,
            flags,
        ) as c_int
    };
    flush_before(|| true, exec)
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

variadic!(execl => execv);
variadic!(execle => execle_with_list);
variadic!(execlp => execvp);
