//! `report` and `export` beside DuckDB on the same events, and `report` of many files on one core
//! beside all cores. The two sides of each pair run in turn.
//!
//! ```text
//! make test-exports     # installs DuckDB in target/readers
//! cargo bench --package cuprof --bench peers
//! ```

mod long_run;

use std::process::Command;
use std::time::Instant;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use fixtures::{Cuprof, stdout_of, workspace};

use long_run::LongRun;

const FILES: usize = 16;
const GROUPING: &str = "SELECT name, count(*), sum(duration_ns), median(duration_ns), \
    quantile_disc(duration_ns, 0.99) FROM 'events.parquet' WHERE kind = 'kernel' GROUP BY name";
const REWRITING: &str = "COPY (FROM 'events.parquet') TO 'copy.parquet'";

/// Something that is timed. It returns its seconds.
type Side<'a> = &'a dyn Fn() -> Result<f64>;

fn main() -> Result<()> {
    // `cargo test` leaves this flag out, and only wants to know that the benchmark runs.
    let is_timed = env::args().any(|argument| argument == "--bench");
    let (least_kernels, rounds) = if is_timed { (500_000, 11) } else { (1000, 1) };
    let (mut run, cuprof) = (LongRun::new()?, Cuprof::new()?);
    let files: Vec<String> = (0..FILES).map(|index| format!("{index}.cuprof")).collect();
    let mut kernels = 0;
    for file in &files {
        kernels = run.save(least_kernels, &cuprof.folder().join(file))?;
    }

    let command = |words: &str| -> Result<Command> {
        let mut command = cuprof.command()?;
        command.args(words.split(' '));
        Ok(command)
    };
    let export = || seconds_of(command("export 0.cuprof --force -o events.parquet")?);
    let report = || seconds_of(command("report 0.cuprof")?);
    let report_all = format!("report {}", files.join(" "));
    let on_all_cores = || seconds_of(command(&report_all)?);
    let on_one_core = || {
        let (cuprof, mut taskset) = (command(&report_all)?, Command::new("taskset"));
        taskset.args(["--cpu-list", &first_core()?]);
        taskset.arg(cuprof.get_program()).args(cuprof.get_args());
        taskset.current_dir(
            cuprof
                .get_current_dir()
                .context("cuprof runs in its folder")?,
        );
        seconds_of(taskset)
    };
    let python = |sql| {
        let mut python = Command::new(workspace().join("target/readers/bin/python"));
        python.arg(workspace().join("cuprof/benches/time_sql.py"));
        python.arg(sql).current_dir(cuprof.folder());
        python
    };
    let duckdb = |sql| {
        let printed = stdout_of(&mut python(sql)).context("`make test-exports` installs DuckDB")?;
        Ok(printed.trim().parse()?)
    };

    let cores = thread::available_parallelism()?;
    println!(
        "Each file has {kernels} kernels. The times are medians of {rounds} runs on {cores} cores.\n"
    );
    println!("| cuprof | Its time | Its peer | The peer's time | Ratio |");
    println!("| --- | --- | --- | --- | --- |");
    let many = &*format!("`report` of {FILES} files");
    let pairs: [[(&str, Side); 2]; 4] = [
        [
            ("`export` to Parquet", &export),
            ("DuckDB rewrites that file", &|| duckdb(REWRITING)),
        ],
        [
            ("`report`", &report),
            ("DuckDB groups its kernels by name", &|| duckdb(GROUPING)),
        ],
        [
            ("`report`", &report),
            ("the same, with starting Python and DuckDB", &|| {
                seconds_of(python(GROUPING))
            }),
        ],
        [
            (many, &on_all_cores),
            ("the same on one core", &on_one_core),
        ],
    ];
    for [(ours, run_ours), (peer, run_peer)] in pairs {
        let times = (0..rounds).map(|_| Ok((run_ours()?, run_peer()?)));
        let (our_times, peer_times) = times.collect::<Result<(Vec<f64>, Vec<f64>)>>()?;
        let [our_ms, peer_ms] = [our_times, peer_times].map(|times| 1e3 * median(times));
        let ratio = our_ms / peer_ms;
        println!("| {ours} | {our_ms:.0} ms | {peer} | {peer_ms:.0} ms | {ratio:.2} |");
    }
    Ok(())
}

fn seconds_of(mut command: Command) -> Result<f64> {
    let start = Instant::now();
    stdout_of(&mut command)?;
    Ok(start.elapsed().as_secs_f64())
}

/// Returns the lowest number of a core that this process may use.
fn first_core() -> Result<String> {
    let status = fs::read_to_string("/proc/self/status")?;
    let (_, list) = status
        .split_once("Cpus_allowed_list:")
        .context("Linux lists the cores")?;
    Ok(list
        .trim_start()
        .chars()
        .take_while(char::is_ascii_digit)
        .collect())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
