//! The agent as a tool of `cupti-safe`: what it does as CUDA starts, and as the process ends.

use std::env;
use std::sync::OnceLock;

use cuprof_format::{Identity, Metadata};
use cupti_safe::Library;
use cupti_safe::injection::{self, ExecOutlook, Tool};

use crate::coexistence::Coexistence;
use crate::command_line::command_line;
use crate::connection::Connection;
use crate::process::own_identity;
use crate::protocol::Config;
use crate::recorder::Recorder;

static RECORDER: OnceLock<&Recorder> = OnceLock::new();

#[derive(Debug)]
pub struct Agent(&'static Recorder);

impl Tool for Agent {
    /// `cuprof record` sees for itself that a process has ended early.
    const REPORTS_TIMEOUT: bool = false;

    // ANCHOR: start
    fn start() -> injection::Result<Self> {
        let config = Config::inherited().ok_or("cuprof did not start this process")?;
        let (connection, command) = Connection::open(&config).ok_or("cuprof has ended")?;
        let mut coexistence = Coexistence::new();
        let cupti = Library::load();
        connection.send_metadata(Metadata::Process(identity(cupti.as_ref().ok())));
        if let Err(error) = prepare(cupti, &mut coexistence) {
            connection.send_problem(&error);
            connection.close();
            return Err(error.into());
        }
        let recorder = Recorder::start(config, connection, command, coexistence);
        Ok(Self(RECORDER.get_or_init(|| recorder)))
    }
    // ANCHOR_END: start

    fn finish(self) -> injection::Result {
        self.0.leave();
        Ok(())
    }

    fn save_before_exec(&mut self, outlook: ExecOutlook) -> bool {
        self.0.flush_for_exec(outlook);
        true
    }

    fn on_exec_failed(&mut self) {
        self.0.resume_after_exec();
    }

    /// Tells `cuprof record`, if the agent is connected. The program's output is its own.
    fn on_problem(message: &str) {
        if let Some(recorder) = RECORDER.get() {
            recorder.send_problem(message);
        }
    }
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
