//! Gives the guest time to send its last records, as the program ends.
//!
//! Python's `multiprocessing` ends its workers with `_exit` or SIGTERM, which run no exit
//! handlers. At such a moment almost nothing may be called. So the ending thread only wakes
//! the guest's, by shutting the socket that it reads, and then waits.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, process, ptr, thread};

use nix::libc;
use nix::unistd::{getpid, gettid};
use plt_rs::DynamicLibrary;

use super::signals::{self, handler_of};
use crate::guest::Connection;

/// At `exit`, the guest may have many buffers left to send.
const PATIENCE: Duration = Duration::from_secs(10);
/// Otherwise the ending thread may hold a lock that the guest needs.
const SHORT_PATIENCE: Duration = Duration::from_secs(1);

/// The guest's process and its connection. A forked child has these too, and must leave them alone.
static GUEST: OnceLock<(u32, &Connection)> = OnceLock::new();
static ARE_SAID: AtomicBool = AtomicBool::new(false);

/// From now on, the process ends the orders of `connection` as it ends, and waits for [`said`].
pub fn arrange(connection: &'static Connection) {
    GUEST.get_or_init(|| (process::id(), connection));
    come_first_at_exit();
    if gettid() == getpid() {
        MAIN_THREAD.with(|_| {});
    }
    // Other programs may ask for a signal's handler, and act on finding one. Python asks only
    // as it starts.
    let program = env::current_exe().unwrap_or_default();
    let is_python =
        (program.file_name()).is_some_and(|it| it.as_encoded_bytes().starts_with(b"python"));
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        if is_python && handler_of(signal) == libc::SIG_DFL {
            // SAFETY: the handler calls only what a handler may.
            unsafe { libc::signal(signal, own_handler()) };
        }
    }
    // SAFETY: the callback reads none of its arguments.
    unsafe { libc::dl_iterate_phdr(Some(redirect_exit), ptr::null_mut()) };
}

/// `exit` destroys its thread's locals before all else. Then another profiler in the process,
/// whose callbacks CUPTI may call for us, is still whole.
struct MainThread;

impl Drop for MainThread {
    fn drop(&mut self) {
        wait(PATIENCE);
    }
}

thread_local!(static MAIN_THREAD: MainThread = const { MainThread });

/// Exit handlers run in the reverse of their order, and ours has to come before CUPTI's.
pub fn come_first_at_exit() {
    extern "C" fn on_exit() {
        wait(PATIENCE);
    }
    // SAFETY: the function can run at any time.
    unsafe { libc::atexit(on_exit) };
}

/// The process may end.
pub fn said() {
    ARE_SAID.store(true, Ordering::Release);
}

/// It takes no lock and allocates nothing.
fn wait(patience: Duration) {
    if let Some((_, connection)) = GUEST.get().filter(|(guest, _)| *guest == process::id()) {
        connection.end_orders();
        let start = Instant::now();
        while !ARE_SAID.load(Ordering::Acquire) && start.elapsed() < patience {
            thread::sleep(Duration::from_micros(200));
        }
        // One exit comes here several times, and is to wait once.
        said();
    }
}

extern "C" fn on_signal(signal: c_int) {
    // The program may have put its own handler in our place, and be calling the old one.
    if handler_of(signal) == own_handler() {
        wait(SHORT_PATIENCE);
        signals::die_of(signal);
    }
}

fn own_handler() -> libc::sighandler_t {
    on_signal as extern "C" fn(c_int) as libc::sighandler_t
}

extern "C" fn instead_of_exit(status: c_int) -> ! {
    wait(SHORT_PATIENCE);
    loop {
        // SAFETY: this is all that `_exit` does. Calling that could lead back here.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

/// Changes the address at which the program and libpython call `_exit`.
///
/// It runs once, as a callback of `dl_iterate_phdr`, since no library is unloaded meanwhile.
extern "C" fn redirect_exit(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
    let address = instead_of_exit as extern "C" fn(c_int) -> ! as usize;
    // The table of addresses may be read-only. This way it is written, and stays so.
    let memory = File::options().write(true).open("/proc/self/mem");
    for module in plt_rs::collect_modules() {
        if (module.name().is_empty() || module.name().contains("/libpython"))
            && let (Ok(memory), Ok(library)) = (&memory, DynamicLibrary::initialize(module))
        {
            let slots = ["_exit", "_Exit"].map(|name| library.try_find_function(name));
            for slot in slots.into_iter().flatten() {
                let slot = library.base_addr() as u64 + slot.r_offset;
                let _ = memory.write_all_at(&address.to_ne_bytes(), slot);
            }
        }
    }
    1
}
