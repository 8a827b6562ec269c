//! Signals to a real CUDA program, whose driver has threads of its own.

use std::os::unix::process::CommandExt;

use anyhow::Result;
use fixtures::{Case, stdout_of};

use super::python::prepare;

/// This program has a child send each signal, as cuprof does not pass on what the program
/// itself sends.
const COUNT_SIGNALS: &str = r#"
import os, signal, time, torch
torch.ones(1, device="cuda").item()
received = []
for number in (signal.SIGTERM, signal.SIGRTMIN):
    signal.signal(number, lambda number, _: received.append(number))
    for target in (os.getppid(), -os.getpgrp()):
        received.clear()
        send = f"trap '' {int(number)}; kill -n {int(number)} -- {target}"
        os.waitpid(os.posix_spawnp("bash", ["bash", "-c", send], os.environ), 0)
        while not received:
            time.sleep(0.01)
        time.sleep(0.5)
        print(len(received))
"#;

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof_signals":
        #[shared, slow] a_signal_to_cuprof_or_to_its_group_arrives_once,
    ]
}

fn a_signal_to_cuprof_or_to_its_group_arrives_once() -> Result<()> {
    let cuprof = prepare("torch", COUNT_SIGNALS)?;
    let mut command = cuprof.record(&[])?;
    command.args(["python3", "work.py"]).process_group(0);
    assert_eq!(stdout_of(&mut command)?, "1\n1\n1\n1\n");
    assert!(!cuprof.report(&[])?.rows("kernels").is_empty());
    Ok(())
}
