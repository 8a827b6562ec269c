//! The full screen, on a pseudo-terminal with an interactive shell.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use fixtures::{FakeMachine, eventually};

const ENTER_SCREEN: &str = "\x1b[?1049h";
const LEAVE_SCREEN: &str = "\x1b[?1049l\x1b[?25h";
const TOP: &str = "$cuprof top --interval 100ms";

struct Shell {
    machine: FakeMachine,
    script: Child,
    /// How much of the terminal's output has been awaited.
    seen: usize,
}

impl Shell {
    /// Starts dash, which unlike bash leaves the terminal's settings as a command has left them.
    fn start() -> Result<Self> {
        let (machine, mut script) = (FakeMachine::new()?, Command::new("script"));
        script.args([
            "--quiet",
            "--command",
            "stty cols 100 rows 10; exec sh -i",
            "/dev/null",
        ]);
        script.env("TERM", "xterm");
        script.env("cuprof", machine.cuprof().command()?.get_program());
        machine.select(fixtures::reset_signals(&mut script))?;
        script.stdout(File::create(machine.cuprof().folder().join("terminal"))?);
        let script = script.stdin(Stdio::piped()).spawn()?;
        Ok(Self {
            machine,
            script,
            seen: 0,
        })
    }

    /// Types `keys`, and waits until the terminal has got each of `answers` in turn.
    fn expect(&mut self, keys: &str, answers: &[&str]) -> Result<()> {
        self.script
            .stdin
            .as_ref()
            .unwrap()
            .write_all(keys.as_bytes())?;
        let path = self.machine.cuprof().folder().join("terminal");
        let unseen = |seen: usize| Some(fs::read_to_string(&path).ok()?.split_off(seen));
        for answer in answers {
            let position = eventually(|| unseen(self.seen)?.find(answer));
            let position =
                position.with_context(|| format!("no {answer:?} in {:?}", unseen(self.seen)));
            self.seen += position? + answer.len();
        }
        Ok(())
    }

    fn expect_usual_settings(&mut self) -> Result<()> {
        self.expect("stty -a\n", &[" icanon ", " echo "])
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.script.kill();
        let _ = self.script.wait();
    }
}

#[test]
fn q_and_ctrl_c_restore_the_terminal_and_release_the_counters() -> Result<()> {
    for key in ["q", "\x03"] {
        let mut shell = Shell::start()?;
        shell.expect(
            &format!("{TOP}\n"),
            &[ENTER_SCREEN, "memory-bound", "scroll"],
        )?;
        shell.expect(" ", &["NVLink"])?;
        shell.expect(key, &[LEAVE_SCREEN])?;
        shell.expect_usual_settings()?;
        assert_eq!(shell.machine.counter_log(), "+-");
    }
    Ok(())
}

#[test]
fn after_ctrl_z_it_holds_nothing_until_it_is_in_the_foreground_again() -> Result<()> {
    let mut shell = Shell::start()?;
    shell.expect(&format!("{TOP}\n"), &[ENTER_SCREEN, "memory-bound"])?;
    shell.expect("\x1a", &[LEAVE_SCREEN, "Stopped"])?;
    shell.expect("bg; sleep 1; jobs\n", &["Running"])?;
    shell.expect_usual_settings()?;
    assert_eq!(shell.machine.counter_log(), "+-");
    shell.expect("fg\n", &[ENTER_SCREEN, "memory-bound"])?;
    assert_eq!(shell.machine.counter_log(), "+-+");
    Ok(())
}

#[test]
fn a_hang_up_releases_the_counters() -> Result<()> {
    let mut shell = Shell::start()?;
    shell.expect(&format!("{TOP}\n"), &["memory-bound"])?;
    shell.script.kill()?;
    shell.machine.await_counter_log("+-")
}

#[test]
fn the_last_page_of_a_count_stays_on_the_terminal() -> Result<()> {
    let answers = [ENTER_SCREEN, LEAVE_SCREEN, "GPU 0: Fake GPU\r\n"];
    Shell::start()?.expect(&format!("{TOP} --count 2\n"), &answers)
}
