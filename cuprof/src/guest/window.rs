//! One stretch of tracing.

use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Result, ensure};
use cupti_safe::Functions;
use cupti_safe::activity::{Kind, StreamingTrace, Trace};
use cupti_safe::nvtx::Domain;

use super::connection::Connection;
use super::lock;
use super::meter::Meter;
use super::ranges::{self, Ranges};
use super::translator::{OWN_DOMAIN, Translator, roles};
use crate::clock::Clock;
use crate::format::{ApiDetail, Contents, Note, WindowEnd};
use crate::link::Invitation;

/// A graph's work comes node by node, in records of these kinds. The markers are those of
/// `cupti_safe::nvtx`, which goes straight to CUPTI.
const KINDS: [Kind; 8] = [
    Kind::Kernel,
    Kind::Memcpy,
    Kind::PeerCopy,
    Kind::Memset,
    Kind::MemoryOperation,
    Kind::Marker,
    Kind::ObjectName,
    Kind::DeviceInfo,
];

const TAKEN: &str = "another profiler in the program took CUPTI's records, and cuprof got none \
                     after that\nTurn off the program's own, such as torch.profiler or jax.profiler.";

#[derive(Debug)]
pub struct Window {
    trace: StreamingTrace,
    clock: Clock,
    connection: Arc<Connection>,
    translator: Arc<Mutex<Translator>>,
}

impl Window {
    pub fn open(
        invitation: &Invitation,
        connection: Arc<Connection>,
        translator: Arc<Mutex<Translator>>,
        meter: Option<&Meter>,
    ) -> Result<Self> {
        // ANCHOR: open
        let builder = Trace::builder().kinds(KINDS);
        let builder = match invitation.api {
            ApiDetail::None => builder,
            ApiDetail::Launch => {
                let functions = roles().into_iter().map(|(_, functions)| functions);
                builder.functions(functions.fold(Functions::default(), |all, more| all | more))
            }
            ApiDetail::All => builder.kinds([Kind::DriverApi, Kind::RuntimeApi]),
        };
        let (clock, for_handler) = (invitation.clock, translator.clone());
        let start = || Ok(builder.stream(move |batch| lock(&for_handler).send(batch))?);
        let trace = match meter {
            Some(meter) => meter.switch_on_after(start)?,
            None => start()?,
        };
        // ANCHOR_END: open
        connection.note(Note::WindowStart { time: clock.now() });
        ranges::with(Ranges::resume);
        Ok(Self {
            trace,
            clock,
            connection,
            translator,
        })
    }

    /// What has to be done several times a second.
    pub fn tend(&self) {
        self.connection
            .send(Contents::Events(ranges::with(Ranges::take)));

        // CUPTI gives its records to whoever asked last, and tells nobody. So one of our own
        // is always on its way. If it never arrives, another profiler has it.
        static DOMAIN: LazyLock<Domain> = LazyLock::new(|| Domain::new(OWN_DOMAIN));
        if !std::mem::replace(&mut lock(&self.translator).awaits_echo, true) {
            DOMAIN.mark("echo");
        }
    }

    pub fn close(self) -> Result<()> {
        let (events, ranges_dropped) = ranges::with(Ranges::pause);
        self.connection.send(Contents::Events(events));

        let time = self.clock.now();
        let was_taken = self.trace.reclaim()?;
        let loss = self.trace.finish()?.loss();
        let unfinished = lock(&self.translator).replays.give_up();
        self.connection.send(Contents::Events(unfinished));
        let is_echo_lost = std::mem::take(&mut lock(&self.translator).awaits_echo);
        let was_taken = was_taken || is_echo_lost && loss.dropped() == Some(0);

        let is_known = !was_taken && loss.damaged_buffers() == 0;
        let dropped = loss
            .dropped()
            .filter(|_| is_known)
            .map(|it| it + ranges_dropped);
        self.connection
            .note(Note::WindowEnd(WindowEnd { time, dropped }));
        ensure!(!was_taken, TAKEN);
        Ok(())
    }
}
