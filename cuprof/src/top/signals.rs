//! The signals that end or stop `top`. Each first releases the counters and restores the terminal.
//!
//! A thread of its own takes these signals, since the main thread can be stuck at a full pipe.

use std::ffi::c_int;
use std::thread;

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal};

use super::full_screen;
use super::gpus::SharedCounters;
use crate::os::signals::{die_of, is_ignored, stop_with};

#[derive(Debug)]
pub struct Signals(SigSet);

impl Signals {
    /// Blocks the signals that `top` waits for. Call this before any thread starts.
    pub fn block() -> nix::Result<Self> {
        use Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
        let signals = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP].into_iter();
        // Under `nohup`, for example, a signal has to stay ignored.
        let handled: SigSet = signals
            .filter(|&signal| !is_ignored(signal as c_int))
            .collect();
        (handled | full_screen::redraw_signals()).thread_block()?;
        Ok(Self(handled))
    }

    pub fn handle(self, counters: SharedCounters) -> Result<()> {
        thread::Builder::new().spawn(move || {
            while let Ok(signal) = self.0.wait() {
                // These locks keep the main thread from taking either back too soon.
                let _counters = counters.release_all();
                let _terminal = full_screen::leave();
                match signal {
                    Signal::SIGTSTP => stop_with(signal as c_int),
                    _ => die_of(signal as c_int),
                }
            }
        })?;
        Ok(())
    }
}
