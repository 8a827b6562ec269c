//! The limit on open files. `cuprof record` needs a descriptor for each process that it traces.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Raises this process's soft limit to its hard limit. `command` starts with the old limit.
pub fn raise_limit_except_for(command: &mut Command) {
    let resource = Resource::RLIMIT_NOFILE;
    if let Ok((soft, hard)) = getrlimit(resource)
        && setrlimit(resource, hard, hard).is_ok()
    {
        // SAFETY: the closure makes one system call, which is allowed between `fork` and `exec`.
        unsafe { command.pre_exec(move || Ok(setrlimit(resource, soft, hard)?)) };
    }
}
