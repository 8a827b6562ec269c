//! What the agent does as CUDA starts, or as the program first uses NVTX.

use std::env;
use std::sync::Once;

use cupti_safe::Library;

use crate::coexistence::Coexistence;
use crate::command_line::command_line;
use crate::connection::Connection;
use crate::process::own_identity;
use crate::protocol::Config;
use crate::{ranges, recorder};
use cuprof_format::{Identity, Metadata};

// ANCHOR: arrive
/// CUDA is starting. This must not call it.
pub fn arrive() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let Some(config) = Config::inherited() else {
            return;
        };
        let Some((connection, order)) = Connection::open(&config) else {
            return;
        };
        let mut coexistence = Coexistence::new();
        let cupti = Library::load();
        connection.note(Metadata::Process(identity(cupti.as_ref().ok())));
        match prepare(cupti, &mut coexistence) {
            Ok(()) => recorder::start(config, connection, order, coexistence),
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
    let Some(config) = Config::inherited() else {
        return false;
    };
    ranges::set_up(config.clock);
    true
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
    let mut identity = own_identity();
    identity.command = command_line(env::args_os());
    identity.cupti = cupti.map(|cupti| cupti.version().to_string());
    identity.cupti_path = cupti.map(|cupti| cupti.path().to_string_lossy().into_owned());
    identity.driver = cupti_safe::driver_version().map(|version| version.to_string());
    identity
}
