//! `cuprof top`, beside a job that it did not start. Each test prints what it has measured.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cupti_safe::pm_sampling::PmSampler;
use cupti_safe::{ComputeCapability, Library, Version};
use fixtures::{Case, Cuprof, NotRun, RunningTop, assert_contains, http_get, stdout_of};
use serde_json::Value;

use super::json::number;
use super::nvcc;
use crate::device::gpu;
use crate::tolerance::assert_near;

const SOURCE: &str = include_str!("../../../../cuprof/tests/programs/steady_load.cu");

pub fn cases() -> Vec<Case> {
    fixtures::cases!["cuprof_top":
        dram_has_the_bytes_of_a_copy_loop,
        the_tensor_cores_have_the_share_of_a_product,
        one_spinning_block_is_full_utilization_and_one_sm,
        pcie_has_the_bytes_of_an_upload,
        the_job_is_listed_with_its_memory,
        it_holds_no_context,
        it_yields_to_sample_and_to_metrics,
        the_counters_are_free_once_it_is_killed,
        prometheus_gets_counters_only_when_asked,
    ]
}

/// `steady_load.cu`, which ends when this is dropped.
struct Job {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

/// How much a job did.
#[derive(Debug)]
struct Rate {
    per_second: f64,
    per_cycle: f64,
}

impl Job {
    fn start(load: &str) -> Result<Self> {
        let mut command = Command::new(nvcc::compile(SOURCE, &["-lcublas"])?);
        command.arg(load).stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no stdout")?).lines();
        ensure!(lines.next().context("the job has failed")?? == "ready");
        Ok(Self { child, lines })
    }

    fn finish(mut self) -> Result<Rate> {
        self.child.wait()?;
        let mut next = || anyhow::Ok(self.lines.next().context("the job has failed")??.parse()?);
        let rate = Rate {
            per_second: next()?,
            per_cycle: next()?,
        };
        println!("{rate:?}");
        Ok(rate)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

/// A running `cuprof top`, and the digits of the UUID of the GPU that the tests use.
struct Top {
    running: RunningTop,
    uuid: String,
    /// The folder that the command runs in.
    _cuprof: Cuprof,
}

impl Top {
    fn start(flags: &[&str]) -> Result<Self> {
        let uuid = format!("{:032x}", u128::from_be_bytes(gpu()?.uuid()?));
        let cuprof = Cuprof::new()?;
        let mut command = cuprof.command()?;
        Ok(Self {
            running: RunningTop::start(command.args(["top", "--json"]).args(flags))?,
            uuid,
            _cuprof: cuprof,
        })
    }

    /// Returns the GPU's figures for the next interval in which its counters have this state.
    fn await_counters(&mut self, state: &str) -> Result<Value> {
        let find = |line: &Value| {
            let mut gpus = line["gpus"].as_array()?.iter();
            let gpu = gpus.find(|gpu| {
                gpu["uuid"]
                    .to_string()
                    .replace('-', "")
                    .contains(&self.uuid)
            })?;
            (gpu["counters"]["state"] == state).then(|| gpu.clone())
        };
        let line = self.running.await_line(|line| find(line).is_some())?;
        println!("{line}");
        find(&line).context("the GPU has gone")
    }
}

/// Returns the GPU's figures for one interval of a load, and how much the job did.
fn watch(load: &str) -> Result<(Value, Rate)> {
    let job = Job::start(load)?;
    let mut top = Top::start(&[])?;
    // NVML's utilization covers up to a second, so it is right only from the second interval on.
    top.await_counters("held")?;
    let (cpu_before, clock) = (cpu_seconds(top.running.id()), Instant::now());
    let figures = top.await_counters("held")?;
    if let Some((before, after)) = cpu_before.zip(cpu_seconds(top.running.id())) {
        println!(
            "top used {:.2} s of CPU in {:.2?}",
            after - before,
            clock.elapsed()
        );
    }
    Ok((figures, job.finish()?))
}

/// Returns the CPU time that a process has used, which the kernel counts in hundredths of a second.
fn cpu_seconds(pid: u32) -> Option<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: Option<f64> = user_and_system.map(|ticks| ticks.parse::<f64>().ok()).sum();
    Some(ticks? / 100.0)
}

fn dram_has_the_bytes_of_a_copy_loop() -> Result<()> {
    let (figures, bytes) = watch("copy")?;
    if Library::load()?.version() >= Version::new(12, 9) {
        assert_near(
            number(&figures["dram_bytes_per_second"])?,
            bytes.per_second,
            5.0,
        );
    }
    assert!((60.0..=100.0).contains(&number(&figures["dram_percent"])?));
    assert_eq!(figures["verdict"]["kind"], "memory_bound");
    Ok(())
}

fn the_tensor_cores_have_the_share_of_a_product() -> Result<()> {
    let gpu = gpu()?;
    let operations_per_cycle_and_sm = match gpu.compute_capability() {
        capability if capability == ComputeCapability::new(8, 0) => 2048.0,
        capability if capability == ComputeCapability::new(9, 0) => 4096.0,
        _ => return Err(NotRun::because("needs the tensor cores' peak for this GPU")),
    };
    let (figures, operations) = watch("product")?;
    let sms = f64::from(gpu.multiprocessor_count());
    let percent = 100.0 * operations.per_cycle / (operations_per_cycle_and_sm * sms);
    println!("that is {percent:.1}% of the tensor cores' peak");
    assert_near(number(&figures["tensor_percent"])?, percent, 5.0);
    assert_eq!(figures["verdict"]["kind"], "tensor_bound");
    Ok(())
}

fn one_spinning_block_is_full_utilization_and_one_sm() -> Result<()> {
    let (figures, _) = watch("spin")?;
    let one_sm = 100.0 / f64::from(gpu()?.multiprocessor_count());
    assert_near(number(&figures["sm_percent"])?, one_sm, 10.0);
    assert!(number(&figures["utilization_percent"])? >= 95.0);
    assert!(number(&figures["tensor_percent"])? < 0.1);
    assert_eq!(figures["verdict"]["kind"], "few_sms");
    Ok(())
}

/// The counter has some of the link's own traffic, about 5% on an H100.
fn pcie_has_the_bytes_of_an_upload() -> Result<()> {
    let (figures, bytes) = watch("upload")?;
    let received = number(&figures["pcie_received_bytes_per_second"])?;
    assert_near(received, bytes.per_second, 15.0);
    assert!(number(&figures["pcie_sent_bytes_per_second"])? < received / 4.0);
    Ok(())
}

fn the_job_is_listed_with_its_memory() -> Result<()> {
    let job = Job::start("spin")?;
    let figures = Top::start(&["--no-counters", "--interval=100ms"])?.await_counters("off")?;
    let allocated = f64::from(2u32 << 30);
    assert!(number(&figures["memory_used_bytes"])? >= allocated);

    let mut smi = Command::new("nvidia-smi");
    let pids = stdout_of(smi.args(["--query-compute-apps=pid", "--format=csv,noheader"]))?;
    let pid = job.child.id();
    println!("the job is {pid}, and nvidia-smi lists {pids:?}");
    if !pids.lines().any(|listed| listed.trim() == pid.to_string()) {
        return Err(NotRun::because("NVML does not know this container's pids"));
    }
    let mut processes = figures["processes"].as_array().context("no list")?.iter();
    let process = processes
        .find(|process| process["pid"] == pid)
        .context("the job is missing")?;
    assert!((allocated..1.5 * allocated).contains(&number(&process["memory_bytes"])?));
    assert_contains(&process["command"].to_string(), "known-");
    Ok(())
}

/// A context takes hundreds of megabytes.
fn it_holds_no_context() -> Result<()> {
    let used_bytes = |flag, state| {
        let figures = Top::start(&[flag, "--interval=500ms"])?.await_counters(state)?;
        number(&figures["memory_used_bytes"])
    };
    let without = used_bytes("--no-counters", "off")?;
    let mebibytes = (used_bytes("--counters", "held")? - without) / f64::from(1 << 20);
    println!("holding the counters takes {mebibytes} MiB of the GPU's memory");
    assert!(mebibytes < 64.0);
    Ok(())
}

fn it_yields_to_sample_and_to_metrics() -> Result<()> {
    nvcc::program()?;
    let mut top = Top::start(&["--interval=100ms"])?;
    top.await_counters("held")?;
    for (flag, table) in [("--sample", "samples"), ("--metrics", "measurements")] {
        let (cuprof, _) = nvcc::record(&[flag, "sm_cta_launched"], &["pair", "20"])?;
        let report = cuprof.report(&[])?;
        println!("{flag}: {}", report.0[table]);
        report.assert_whole();
        assert!(!report.rows(table).is_empty(), "{report}");
        top.await_counters("yielded")?;
        top.await_counters("held")?;
        number(&top.await_counters("held")?["sm_percent"])?;
    }
    Ok(())
}

/// This process plays another tool, to which `top` does not yield.
fn the_counters_are_free_once_it_is_killed() -> Result<()> {
    let other_tool = PmSampler::builder(&gpu()?).metrics(["sm_efficiency"]);
    for signal in ["TERM", "KILL"] {
        let sampler = other_tool.clone().start()?;
        let mut top = Top::start(&["--interval=100ms"])?;
        top.await_counters("busy")?;
        drop(sampler);
        top.await_counters("held")?;
        println!("{}", top.running.end_with(signal)?);
        drop(other_tool.clone().start().context(signal)?);
    }
    Ok(())
}

fn prometheus_gets_counters_only_when_asked() -> Result<()> {
    for (flags, state) in [(&[][..], "off"), (&["--counters"], "held")] {
        let mut top = Top::start(&[flags, &["--prometheus=0", "--interval=500ms"]].concat())?;
        let address = top.running.prometheus_address()?;
        top.await_counters(state)?;
        let answer = http_get(address, "/metrics")?;
        println!("{answer}");
        assert_contains(&answer, "\ncuprof_gpu_memory_total_bytes{");
        assert_eq!(answer.contains("\ncuprof_gpu_sm_percent{"), state == "held");
    }
    Ok(())
}
