//! The part of cuprof that runs inside the profiled program.
//!
//! It writes no file, and prints nothing of its own. Whatever goes wrong, it tells `cuprof record`
//! if it can, and the program runs on.

mod callbacks;
mod chooser;
mod coexistence;
mod connection;
mod hooks;
mod leftovers;
mod memory;
mod meter;
pub mod ranges;
mod recorder;
mod replays;
mod stuck_ids;
mod tally;
mod times;
mod translator;
mod untraced;
mod window;

use std::env;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use cupti_safe::Library;

use crate::command_line::command_line;
use crate::format::{Identity, Note};
use crate::link::Invitation;
use crate::process::own_identity;
use coexistence::Coexistence;
pub use connection::Connection;

// ANCHOR: arrive
/// CUDA is starting. This must not call it.
pub fn arrive() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let Some(invitation) = Invitation::inherited() else {
            return;
        };
        let Some((connection, order)) = Connection::open(&invitation) else {
            return;
        };
        let mut coexistence = Coexistence::new();
        let cupti = Library::load();
        connection.note(Note::Process(identity(cupti.as_ref().ok())));
        match prepare(cupti, &mut coexistence) {
            Ok(()) => recorder::start(invitation, connection, order, coexistence),
            Err(error) => {
                connection.complain(error);
                connection.close();
            }
        }
    });
}
// ANCHOR_END: arrive

/// The program is about to use NVTX, perhaps long before CUDA. Says whether we want to hear of it.
pub fn expect_nvtx() -> bool {
    let invitation = Invitation::inherited();
    invitation.map(|it| ranges::begin(it.clock)).is_some()
}

/// Gives CUPTI the clock and the thread ids that a recording has.
fn prepare(
    cupti: cupti_safe::Result<Library>,
    coexistence: &mut Coexistence,
) -> anyhow::Result<()> {
    let cupti = cupti?;
    coexistence.claim(cupti)?;
    cupti.use_monotonic_clock()?;
    cupti.use_system_thread_ids()?;
    Ok(())
}

fn identity(cupti: Option<&Library>) -> Identity {
    Identity {
        command: command_line(env::args_os()),
        cupti: cupti.map(|it| it.version().to_string()),
        cupti_path: cupti.map(|it| it.path().to_string_lossy().into_owned()),
        driver: cupti_safe::driver_version().map(|it| it.to_string()),
        ..own_identity()
    }
}

/// A panic is caught before it reaches the program, and must not stop what comes after it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
