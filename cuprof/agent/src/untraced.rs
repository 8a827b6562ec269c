//! Reports that the process does work of which CUPTI gives cuprof no record.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use cuprof_format::{Metadata, UntracedWork};

use crate::connection::Connection;
use crate::lock::lock;

#[derive(Debug)]
pub struct UntracedReporter {
    connection: Arc<Connection>,
    sent: Mutex<BTreeSet<UntracedWork>>,
}

impl UntracedReporter {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self {
            connection,
            sent: Mutex::default(),
        }
    }

    /// Sends the metadata for this kind of work, unless that has been sent.
    pub fn report(&self, work: UntracedWork) {
        if lock(&self.sent).insert(work) {
            self.connection.send_metadata(Metadata::Untraced { work });
        }
    }
}
