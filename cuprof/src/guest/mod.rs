//! The part of cuprof that runs inside the profiled program.
//!
//! It prints nothing and opens no file. Whatever goes wrong, it tells `cuprof record` if it can,
//! and the program runs on.

mod connection;
mod early;
mod recorder;
mod translator;
mod window;

use std::sync::{Once, OnceLock};
use std::{env, process};

use cupti_safe::Library;

use crate::format::{Identity, Note};
use crate::link::Invitation;
use crate::process::{command_line, own_rank};
use connection::Connection;

/// CUDA is starting. This must not call it.
pub fn arrive() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let early = early::finish();
        let Some(invitation) = Invitation::inherited() else {
            return;
        };
        let Some((connection, order)) = Connection::open(&invitation) else {
            return;
        };
        connection.note(Note::Process(identity()));
        match cupti() {
            Ok(_) => recorder::start(invitation, connection, order, early),
            Err(error) => {
                connection.complain(error);
                connection.close();
            }
        }
    });
}

/// The program is about to use NVTX. Says whether CUPTI is ready for that.
pub fn expect_nvtx() -> bool {
    Invitation::inherited().is_some() && cupti().is_ok() && early::start()
}

/// The process's CUPTI, with the clock and the thread ids that a recording has.
fn cupti() -> &'static cupti_safe::Result<Library> {
    static CUPTI: OnceLock<cupti_safe::Result<Library>> = OnceLock::new();
    CUPTI.get_or_init(|| {
        let cupti = Library::load()?;
        cupti.use_monotonic_clock()?;
        cupti.use_system_thread_ids()?;
        Ok(cupti)
    })
}

fn identity() -> Identity {
    let cupti = cupti().as_ref().ok();
    Identity {
        pid: process::id(),
        rank: own_rank(),
        command: command_line(env::args_os()),
        cupti: cupti.map(|it| it.version().to_string()),
        cupti_path: cupti.map(|it| it.path().to_string_lossy().into_owned()),
        driver: cupti_safe::driver_version().map(|it| it.to_string()),
    }
}
