//! One stretch of tracing.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::{Result, ensure};
use cupti_safe::Functions;
use cupti_safe::activity::{Kind, StreamingTrace, Trace};
use cupti_safe::nvtx::Domain;

use super::connection::Connection;
use super::early::EarlyRecords;
use super::translator::{OWN_DOMAIN, Translator, roles};
use crate::clock::Clock;
use crate::format::{ApiDetail, Note, WindowEnd};
use crate::link::Invitation;

/// A graph's work comes node by node, in records of these kinds.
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
    dropped_early: Option<u64>,
}

impl Window {
    pub fn open(
        invitation: &Invitation,
        connection: Arc<Connection>,
        translator: Arc<Mutex<Translator>>,
        early: Option<EarlyRecords>,
    ) -> Result<Self> {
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
        let trace = builder.stream(move |batch| lock(&for_handler).send(batch.records()))?;
        connection.note(Note::WindowStart { time: clock.now() });
        lock(&translator).send(early.iter().flat_map(EarlyRecords::own));
        Ok(Self {
            trace,
            clock,
            connection,
            translator,
            dropped_early: early.map_or(Some(0), |early| early.dropped()),
        })
    }

    pub fn close(self) -> Result<()> {
        // CUPTI gives its records to whoever asked last, and tells nobody. So make one, and see
        // whether it comes. This thread may be in a callback, where it would not be recorded.
        static DOMAIN: LazyLock<Domain> = LazyLock::new(|| Domain::new(OWN_DOMAIN));
        let _ = thread::Builder::new().spawn(|| DOMAIN.mark("echo"))?.join();

        let time = self.clock.now();
        let loss = self.trace.finish()?.loss();
        let is_taken = !lock(&self.translator).take_echo() && loss.dropped() == Some(0);
        let is_known = !is_taken && loss.damaged_buffers() == 0;
        let dropped = loss.dropped().zip(self.dropped_early).filter(|_| is_known);
        let dropped = dropped.map(|(here, early)| here + early);
        self.connection
            .note(Note::WindowEnd(WindowEnd { time, dropped }));
        ensure!(!is_taken, TAKEN);
        Ok(())
    }
}

fn lock(translator: &Mutex<Translator>) -> MutexGuard<'_, Translator> {
    translator.lock().unwrap_or_else(PoisonError::into_inner)
}
