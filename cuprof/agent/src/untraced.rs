//! Saying that the process does work of which CUPTI gives cuprof no record.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use crate::connection::Connection;
use crate::lock::lock;
use cuprof_format::{Metadata, UntracedWork};

#[derive(Debug)]
pub struct UntracedNotes {
    connection: Arc<Connection>,
    sent: Mutex<BTreeSet<UntracedWork>>,
}

impl UntracedNotes {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self {
            connection,
            sent: Mutex::default(),
        }
    }

    /// Sends the note for this kind of work, unless it has been sent.
    pub fn send(&self, work: UntracedWork) {
        if lock(&self.sent).insert(work) {
            self.connection.note(Metadata::Untraced { work });
        }
    }
}
