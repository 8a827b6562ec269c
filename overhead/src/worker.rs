//! A worker: one process that runs a workload under one tool, whenever it is given a turn.
//!
//! The program runs `WARM_UP_ITERATIONS`, moves its launching threads to `LAUNCHING_CORES`, and
//! connects to the socket `turns` in its folder. Each line that it reads there is a number of
//! iterations. It runs those, waits for the GPU, and answers with their seconds. It exits when the
//! socket is closed. Standard input and output would not do, since a profiler may keep them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::kit::Kit;
use crate::process::{self, stdout_of, wait_until};
use crate::program::Program;
use crate::run::{Memory, Run};
use crate::tool::{OUTPUT, RECORDING, Tool};

const WARM_UP_ITERATIONS: u64 = 3;
/// Each turn has an untimed lead-in, which brings the process back onto the GPU and into the
/// caches. The turn is this many times as long as its lead-in.
const TURN_OVER_LEAD_IN: u64 = 8;

#[derive(Debug)]
pub struct Worker<'a> {
    pub tool: Tool,
    /// The id of the worker's round.
    pub round: u64,
    program: &'a Program,
    /// The program, or the profiler that has started it.
    child: Child,
    listener: UnixListener,
    connection: Option<Connection>,
    folder: TempDir,
    iterations: u64,
    iterations_before_timing: u64,
    cpu_before_timing: Option<Duration>,
    told_to_end: Option<Instant>,
    run: Run,
}

#[derive(Debug)]
struct Connection {
    socket: BufReader<UnixStream>,
    program: Pid,
}

impl<'a> Worker<'a> {
    pub fn start(program: &'a Program, tool: Tool, round: u64, kit: &Kit) -> Result<Self> {
        let folder = tempfile::tempdir_in(kit.folder())?;
        fs::create_dir(folder.path().join(OUTPUT))?;
        let listener = UnixListener::bind(folder.path().join("turns"))?;
        listener.set_nonblocking(true)?;
        let log = File::create(folder.path().join("log"))?;
        let cores: Vec<_> = (program.cores.launching.iter().map(usize::to_string)).collect();

        let mut command = tool.command(kit, &program.words)?;
        command.env("WARM_UP_ITERATIONS", WARM_UP_ITERATIONS.to_string());
        command.env("LAUNCHING_CORES", cores.join(" "));
        // Python's hashes make one process a little faster than the next, so a round has one seed.
        command.env("PYTHONHASHSEED", (round as u32).to_string());
        // Dozens of processes start at once, and PyTorch would give each a thread for every core.
        command.env("OMP_NUM_THREADS", "1");
        command.current_dir(&folder).stdin(Stdio::null());
        Ok(Self {
            tool,
            round,
            program,
            child: command.stdout(log.try_clone()?).stderr(log).spawn()?,
            listener,
            connection: None,
            folder,
            iterations: WARM_UP_ITERATIONS,
            iterations_before_timing: 0,
            cpu_before_timing: None,
            told_to_end: None,
            run: Run::default(),
        })
    }

    /// Returns whether the program has connected, and so can take turns.
    pub fn poll_ready(&mut self) -> Result<bool> {
        if self.connection.is_some() {
            return Ok(true);
        }
        match self.listener.accept() {
            Ok((socket, _)) => {
                let program = Pid::from_raw(getsockopt(&socket, PeerCredentials)?.pid());
                let socket = BufReader::new(socket);
                self.connection = Some(Connection { socket, program });
                Ok(true)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => match self.child.try_wait()? {
                Some(status) => bail!("it ended with {status} before its first turn"),
                None => Ok(false),
            },
            Err(error) => Err(error.into()),
        }
    }

    /// Runs a turn, and returns the mean seconds of a kernel, a step or a token in it.
    pub fn take_turn(&mut self, limit: Duration) -> Result<f64> {
        let timed = self.program.iterations_in_turn;
        let seconds = self.iterate(&[timed.div_ceil(TURN_OVER_LEAD_IN), timed], limit)?;
        Ok(seconds / self.units_in(timed))
    }

    /// Runs a turn that counts towards the result.
    pub fn take_timed_turn(&mut self, limit: Duration) -> Result<()> {
        if self.run.turns.is_empty() {
            self.iterations_before_timing = self.iterations;
            self.cpu_before_timing = self.cpu_time();
        }
        if self.program.workload.is_sustained() {
            let timed = self.program.iterations_in_turn;
            let seconds = self.iterate(&[timed], limit)?;
            self.run.add_turn(seconds / self.units_in(timed));
            self.run.memory_by_turn.extend(self.memory());
        } else {
            let seconds_each = self.take_turn(limit)?;
            self.run.add_turn(seconds_each);
        }
        Ok(())
    }

    /// Sends all the requests at once, so that the program does not idle between them. Returns the
    /// seconds of the last.
    pub fn iterate(&mut self, requests: &[u64], limit: Duration) -> Result<f64> {
        let socket = &mut self.connection.as_mut().context("it is not ready")?.socket;
        socket.get_ref().set_read_timeout(Some(limit))?;
        let lines: String = requests.iter().map(|count| format!("{count}\n")).collect();
        if socket.get_ref().write_all(lines.as_bytes()).is_err() {
            bail!("it ended with {} between turns", self.await_status(limit)?);
        }
        let mut answer = String::new();
        for count in requests {
            answer.clear();
            match socket.read_line(&mut answer) {
                Ok(1..) => self.iterations += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    bail!("its turn had not ended after {limit:?}")
                }
                _ => bail!("it ended with {} during a turn", self.await_status(limit)?),
            }
        }
        Ok(answer.trim().parse()?)
    }

    /// Waits for a program that has closed its socket. Python prints a traceback only after that,
    /// and a profiler ends later still.
    fn await_status(&mut self, limit: Duration) -> Result<ExitStatus> {
        wait_until("ended", limit, || Ok(self.child.try_wait()?.is_some()))
            .context("it closed its socket")?;
        Ok(self.child.wait()?)
    }

    /// Has a paused tool `resume` or `pause`. The tool does so a moment later.
    pub fn tell_tool(&self, verb: &str, kit: &Kit) -> Result<()> {
        match self.tool.cuprof(kit) {
            Some(cuprof) => {
                let mut command = Command::new(cuprof);
                stdout_of(command.args([verb, RECORDING]).current_dir(&self.folder))?;
            }
            None => fs::write(self.folder.path().join(verb), "")?,
        }
        Ok(())
    }

    /// Notes the memory and the CPU time of the timed turns, and has the program exit.
    pub fn tell_to_end(&mut self) {
        let units = self.units_in(self.iterations - self.iterations_before_timing);
        let cpu_times = self.cpu_time().zip(self.cpu_before_timing);
        self.run.cpu_seconds_each =
            cpu_times.map(|(now, before)| (now - before).as_secs_f64() / units);
        self.run.memory = self.memory();
        self.connection = None;
        self.told_to_end = Some(Instant::now());
    }

    /// Returns whether the program and its profiler have ended.
    pub fn poll_ended(&mut self) -> Result<bool> {
        if self.run.seconds_after.is_some() {
            return Ok(true);
        }
        let Some(status) = self.child.try_wait()? else {
            // `cuprof record` may reach its peak only as it makes the summary.
            let peak = self.recorder().and_then(process::peak_kib);
            if let Some(memory) = &mut self.run.memory {
                memory.recorder_kib = memory.recorder_kib.max(peak);
            }
            return Ok(false);
        };
        // Nsight Compute's nsys fails to make a report, after a recording that is whole.
        let is_success = status.success() || self.tool.is_nsys();
        ensure!(is_success, "it ended with {status}");
        self.run.seconds_after = self.told_to_end.map(|time| time.elapsed().as_secs_f64());
        Ok(true)
    }

    /// Returns the figures of a worker that has ended, with what its tool saw.
    pub fn finished_run(&self, kit: &Kit) -> Result<Run> {
        let traced_iterations = if self.tool.is_paused() {
            self.iterations_before_timing
        } else {
            self.iterations
        };
        let kernels = self.program.workload.kernels_in_iteration();
        let launched = kernels.map(|kernels| kernels * traced_iterations);
        (self.run.clone()).with_counts(self.tool, self.folder.path(), launched, kit)
    }

    /// Returns the mean seconds of a kernel, a step or a token, if a timed turn has ended.
    pub fn seconds_each(&self) -> Option<f64> {
        (!self.run.turns.is_empty()).then_some(self.run.seconds_each)
    }

    /// Returns the last lines that the program and its profiler have printed.
    pub fn last_messages(&self) -> String {
        process::last_lines(&self.folder.path().join("log"))
    }

    fn units_in(&self, iterations: u64) -> f64 {
        (iterations * self.program.workload.kernels_in_iteration().unwrap_or(1)) as f64
    }

    fn recorder(&self) -> Option<Pid> {
        (self.tool.is_cuprof_record()).then(|| process::id_of(&self.child))
    }

    /// Returns `None` for nsys, which has processes that are not its children.
    fn measurable_program(&self) -> Option<Pid> {
        (!self.tool.is_nsys()).then_some(self.connection.as_ref()?.program)
    }

    fn memory(&self) -> Option<Memory> {
        Some(Memory {
            program_kib: process::peak_kib(self.measurable_program()?)?,
            recorder_kib: self.recorder().and_then(process::peak_kib),
        })
    }

    fn cpu_time(&self) -> Option<Duration> {
        let processes = [self.measurable_program()?].into_iter();
        (processes.chain(self.recorder()).map(process::cpu_time)).sum()
    }
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        // A daemon of nsys's starts the program, which is then not in the child's family. While nsys
        // is running, the id is still the program's.
        if let Some(connection) = &self.connection
            && matches!(self.child.try_wait(), Ok(None))
        {
            let _ = kill(connection.program, Signal::SIGKILL);
        }
        process::kill_family(&mut self.child);
    }
}
