//! The descriptors of cuprof, which needs one for each process that it traces, and for each import.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Raises this process's soft limit to its hard limit. Returns the two old limits if that worked.
pub fn raise_limit() -> Option<(u64, u64)> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).ok()?;
    Some((soft, hard))
}

/// Does what [`raise_limit`] does. `command` starts with the old limit.
pub fn raise_limit_except_for(command: &mut Command) {
    let resource = Resource::RLIMIT_NOFILE;
    if let Some((soft, hard)) = raise_limit() {
        // SAFETY: the closure makes one system call, which is allowed between `fork` and `exec`.
        unsafe { command.pre_exec(move || Ok(setrlimit(resource, soft, hard)?)) };
    }
}

/// Releases the pipes and sockets that this process has inherited, except `kept`. The other end of
/// a pipe then notices when the program closes it. Each descriptor stays open, on `/dev/null`.
pub fn release_inherited_pipes(kept: RawFd) -> std::io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    for entry in fs::read_dir("/proc/self/fd")?.flatten() {
        let kind = fs::metadata(entry.path()).map(|target| target.file_type());
        if kind.is_ok_and(|kind| kind.is_fifo() || kind.is_socket())
            && let Ok(descriptor) = entry.file_name().to_string_lossy().parse::<RawFd>()
            && descriptor != kept
        {
            // SAFETY: each descriptor that this process has opened itself is closed on `exec`, so
            // no value owns one that is not.
            unsafe {
                if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                    libc::dup2(null.as_raw_fd(), descriptor);
                }
            }
        }
    }
    Ok(())
}
