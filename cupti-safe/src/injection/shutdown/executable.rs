//! Predicts whether `exec` will succeed, by the checks that Linux makes.
//!
//! The child of `vfork` and a signal handler may call `exec`, so nothing here takes a lock or
//! allocates.

use std::ffi::{CStr, c_char, c_int};
use std::fs::File;
use std::io::Write;
use std::mem;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

use object::elf::{
    EM_AARCH64, EM_X86_64, ET_DYN, ET_EXEC, FileHeader64, PT_INTERP, ProgramHeader64,
};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, pod};

/// A signal handler may have little stack. A longer path is assumed to name a program.
const MAX_PATH_BYTES: usize = 512;
/// Linux reads this much of a file to tell its format.
const HEAD_BYTES: usize = 256;
/// Linux refuses a longer argument or variable. The zero at its end counts.
const MAX_STRING_BYTES: usize = 128 << 10;
/// glibc searches these folders if `PATH` is not set.
const DEFAULT_PATH: &CStr = c"/bin:/usr/bin";

/// A list of C strings that ends with null.
pub(super) type Strings = *const *const c_char;

/// How likely a call of `exec` is to succeed. A tool is not told of a call that has to fail, such as
/// one for a file that is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ExecOutlook {
    /// The file is executable, but its format is unknown, its interpreter is missing, or the
    /// arguments are too long. So do not give up anything that you would need after a failure.
    Doubtful,
    /// The file is a program or a script, and its interpreter is there.
    Likely,
}

/// Judges the file at `path`, which is relative to the descriptor `folder`.
pub(super) fn of_file(folder: c_int, path: &CStr) -> Option<ExecOutlook> {
    if !is_executable(folder, path) {
        return None;
    }
    // SAFETY: the path is a C string.
    let descriptor =
        unsafe { libc::openat(folder, path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) };
    if descriptor < 0 {
        // A program need not be readable.
        return Some(ExecOutlook::Likely);
    }
    // SAFETY: nothing else knows the new descriptor.
    let file = unsafe { File::from_raw_fd(descriptor) };
    let mut head = [0; HEAD_BYTES];
    let _ = file.read_at(&mut head, 0);
    let has_interpreter = match head.strip_prefix(b"#!") {
        Some(line) => script_has_interpreter(line),
        None => program_has_loader(&file, &head).unwrap_or(false),
    };
    Some(if has_interpreter {
        ExecOutlook::Likely
    } else {
        ExecOutlook::Doubtful
    })
}

/// Judges the file that `descriptor` has open.
pub(super) fn of_descriptor(descriptor: c_int) -> Option<ExecOutlook> {
    let mut path = [0; 32];
    write!(&mut path[..], "/proc/self/fd/{descriptor}").ok()?;
    of_file(libc::AT_FDCWD, CStr::from_bytes_until_nul(&path).ok()?)
}

/// Judges a file that is searched for on `PATH`. glibc gives a file of an unknown format to the
/// shell, so any executable file will do.
///
/// # Safety
///
/// No thread is changing the environment.
pub(super) unsafe fn on_path(file: &CStr) -> Option<ExecOutlook> {
    // SAFETY: the caller's promise.
    let folders = unsafe {
        let variable = libc::getenv(c"PATH".as_ptr());
        (variable.as_ref()).map_or(DEFAULT_PATH, |_| CStr::from_ptr(variable))
    };
    let is_in = |folder: &[u8]| {
        let folder = if folder.is_empty() { b"." } else { folder };
        names_executable(&[folder, b"/", file.to_bytes()])
    };
    let is_found = if file.to_bytes().contains(&b'/') {
        is_executable(libc::AT_FDCWD, file)
    } else {
        folders.to_bytes().split(|&byte| byte == b':').any(is_in)
    };
    is_found.then_some(ExecOutlook::Likely)
}

/// Judges the size of a call's arguments and variables.
///
/// # Safety
///
/// Each list is null, or is a list of C strings that ends with null.
pub(super) unsafe fn of_strings(lists: [Strings; 2]) -> ExecOutlook {
    let (mut total, mut longest) = (0, 0);
    for mut list in lists.into_iter().filter(|list| !list.is_null()) {
        // SAFETY: nothing is read beyond the null at the list's end.
        unsafe {
            while !list.read().is_null() {
                let bytes = libc::strlen(list.read()) + 1;
                (total, longest) = (total + bytes + size_of::<usize>(), longest.max(bytes));
                list = list.add(1);
            }
        }
    }
    // SAFETY: the call takes no pointers.
    let limit = unsafe { libc::sysconf(libc::_SC_ARG_MAX) } as usize;
    if total > limit || longest > MAX_STRING_BYTES {
        ExecOutlook::Doubtful
    } else {
        ExecOutlook::Likely
    }
}

/// Takes what follows `#!`. As for Linux, a carriage return is part of the interpreter's name.
fn script_has_interpreter(line: &[u8]) -> bool {
    let line = line.split(|byte| b"\n\0".contains(byte)).next();
    let mut words = line.unwrap_or_default().split(|byte| b" \t".contains(byte));
    let interpreter = words.find(|word| !word.is_empty());
    interpreter.is_some_and(|interpreter| names_executable(&[interpreter]))
}

/// Returns `None` unless the file is a program for this processor.
fn program_has_loader(file: &File, head: &[u8]) -> Option<bool> {
    let header = FileHeader64::<LittleEndian>::parse(head).ok()?;
    let is_program = [ET_EXEC, ET_DYN].contains(&header.e_type(LittleEndian));
    let machine = if cfg!(target_arch = "aarch64") {
        EM_AARCH64
    } else {
        EM_X86_64
    };
    if !is_program || header.e_machine(LittleEndian) != machine {
        return None;
    }
    let mut entry = [0; size_of::<ProgramHeader64<LittleEndian>>()];
    for index in 0..u64::from(header.e_phnum(LittleEndian)) {
        let offset = (header.e_phoff(LittleEndian)).checked_add(index * entry.len() as u64)?;
        file.read_exact_at(&mut entry, offset).ok()?;
        let (segment, _) = pod::from_bytes::<ProgramHeader64<LittleEndian>>(&entry).ok()?;
        if segment.p_type(LittleEndian) == PT_INTERP {
            let mut path = [0; MAX_PATH_BYTES];
            file.read_at(&mut path, segment.p_offset(LittleEndian))
                .ok()?;
            let loader = CStr::from_bytes_until_nul(&path).ok();
            return Some(loader.is_none_or(|loader| is_executable(libc::AT_FDCWD, loader)));
        }
    }
    Some(true)
}

/// Returns whether the path that `parts` make up is that of an executable file.
fn names_executable(parts: &[&[u8]]) -> bool {
    let mut path = [0; MAX_PATH_BYTES];
    let mut unwritten = &mut path[..MAX_PATH_BYTES - 1];
    let is_too_long = parts.iter().any(|part| unwritten.write_all(part).is_err());
    is_too_long
        || CStr::from_bytes_until_nul(&path).is_ok_and(|path| is_executable(libc::AT_FDCWD, path))
}

fn is_executable(folder: c_int, path: &CStr) -> bool {
    // SAFETY: the path is a C string, and zeroes are a valid `stat`.
    unsafe {
        let mut status: libc::stat = mem::zeroed();
        libc::fstatat(folder, path.as_ptr(), &mut status, 0) == 0
            && status.st_mode & libc::S_IFMT == libc::S_IFREG
            && libc::faccessat(folder, path.as_ptr(), libc::X_OK, libc::AT_EACCESS) == 0
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::PermissionsExt;
    use std::{fs, ptr};

    use super::ExecOutlook::*;
    use super::*;

    #[test]
    fn a_file_is_judged_by_its_mode_its_format_and_its_interpreter() -> anyhow::Result<()> {
        let shell = fs::read("/bin/sh")?;
        let mut for_arm = shell.clone();
        for_arm[18] = 183;
        let mut without_loader = shell.clone();
        let loader = shell.windows(8).position(|bytes| bytes == b"ld-linux");
        without_loader[loader.unwrap()] = b'x';

        let file = tempfile::NamedTempFile::new()?;
        let path = CString::new(file.path().as_os_str().as_bytes())?;
        assert_eq!(of_file(libc::AT_FDCWD, &path), None);
        assert_eq!(of_file(libc::AT_FDCWD, c"/bin"), None);
        fs::set_permissions(&file, fs::Permissions::from_mode(0o700))?;
        for (contents, outlook) in [
            (&shell[..], Likely),
            (b"#! /bin/sh -e\n", Likely),
            (b"#!/bin/sh\r\n", Doubtful),
            (b"#!/no/such/python\n", Doubtful),
            (b"echo hello\n", Doubtful),
            (b"", Doubtful),
            (&for_arm, Doubtful),
            (&without_loader, Doubtful),
        ] {
            fs::write(&file, contents)?;
            let start = &contents[..contents.len().min(20)];
            assert_eq!(of_file(libc::AT_FDCWD, &path), Some(outlook), "{start:?}");
        }
        Ok(())
    }

    #[test]
    fn an_argument_that_is_too_long_is_doubtful() {
        for (bytes, outlook) in [(MAX_STRING_BYTES - 1, Likely), (MAX_STRING_BYTES, Doubtful)] {
            let argument = CString::new("x".repeat(bytes)).unwrap();
            let list = [argument.as_ptr(), ptr::null()];
            // SAFETY: the list ends with null.
            assert_eq!(unsafe { of_strings([list.as_ptr(), ptr::null()]) }, outlook);
        }
    }
}
