//! What the agent does as CUDA starts, or as the program first uses NVTX.

use std::env;
use std::sync::Once;

use cuprof_format::{Identity, Metadata};
use cupti_safe::Library;

use crate::coexistence::Coexistence;
use crate::command_line::command_line;
use crate::connection::Connection;
use crate::process::own_identity;
use crate::protocol::Config;
use crate::{fork, ranges, recorder};

// ANCHOR: start
/// Starts the agent. CUDA is still starting, so this function must not call CUDA.
pub fn on_cuda_start() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let Some(config) = Config::inherited() else {
            return;
        };
        let Some((connection, command)) = Connection::open(&config) else {
            return;
        };
        fork::set_agent_process();
        let mut coexistence = Coexistence::new();
        let cupti = Library::load();
        connection.send_metadata(Metadata::Process(identity(cupti.as_ref().ok())));
        match prepare(cupti, &mut coexistence) {
            Ok(()) => recorder::start(config, connection, command, coexistence),
            Err(error) => {
                connection.send_problem(error);
                connection.close();
            }
        }
    });
}
// ANCHOR_END: start

/// Prepares for the program's NVTX calls, which may come long before CUDA starts. Returns whether the
/// process is being recorded.
pub fn on_nvtx_start() -> bool {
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
