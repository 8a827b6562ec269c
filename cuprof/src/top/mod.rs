//! `cuprof top`: a live view of every GPU, or of a recording that is being written.
//!
//! A [`Source`] is updated once in each interval, and an [`Output`] shows it.

mod full_screen;
mod gpus;
mod history;
mod output;
mod recording;
mod signals;

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use ratatui::text::Line;

use crate::options::parse_time;
use gpus::Gpus;
use output::Output;
use recording::FollowedRecording;
use signals::Signals;

/// The samples of one interval have to fit in memory, which sets the upper limit.
const INTERVALS: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(10);

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Follow this recording, and not the GPUs. That needs no CUDA
    #[arg(conflicts_with_all = ["prometheus", "counters", "no_counters"])]
    file: Option<PathBuf>,
    /// The time between updates, from 100ms to 10s
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_interval)]
    interval: Duration,
    /// Stop after so many intervals
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Print a line of JSON for each interval
    #[arg(long)]
    json: bool,
    /// Serve the figures to Prometheus at HOST:PORT. A bare port is on 127.0.0.1
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    prometheus: Option<SocketAddr>,
    /// Hold the GPUs' counters, which no other tool can then use. This is the default, except with --prometheus
    #[arg(long)]
    counters: bool,
    /// Leave the counters to other tools, and show only what NVML knows
    #[arg(long, conflicts_with = "counters")]
    no_counters: bool,
}

/// What `top` watches.
trait Source {
    /// Gets ready to measure the interval that starts now.
    fn start_interval(&mut self) {}

    /// Takes in the interval that has just ended.
    fn update(&mut self) -> Result<()>;

    /// Returns whether there will be no more to show.
    fn is_over(&self) -> bool {
        false
    }

    /// Returns the latest update as one line of JSON.
    fn json(&self) -> serde_json::Result<String>;

    /// Returns the latest update as text of this width.
    fn page(&self, width: usize) -> Vec<Line<'static>>;
}

pub fn main(args: &Args) -> Result<ExitCode> {
    // CUDA and NVML start threads, which must not take the signals.
    let signals = Signals::block()?;
    let counters = gpus::SharedCounters::default();
    signals.handle(counters.clone())?;
    let mut source: Box<dyn Source> = match &args.file {
        Some(path) => Box::new(FollowedRecording::open(path)?),
        None => Box::new(Gpus::open(args, counters)?),
    };
    run(args, &mut *source, Output::new(args)?)?;
    Ok(ExitCode::SUCCESS)
}

fn run(args: &Args, source: &mut dyn Source, mut output: Output) -> Result<()> {
    let mut deadline = Instant::now();
    output.start(source)?;
    for _ in 0..args.count.unwrap_or(u64::MAX) {
        // A job in the background could not show that it holds the counters.
        if output.is_visible() {
            source.start_interval();
        }
        deadline = next_deadline(deadline, Instant::now(), args.interval);
        if output.wait_until(deadline, source)?.is_break() {
            return Ok(());
        }
        source.update()?;
        if output.show(source)?.is_break() {
            return Ok(());
        }
    }
    output.finish(source)
}

/// Keeps a steady pace. After a long delay, such as a sampler's start, the pace starts anew, so that
/// no interval is much too short.
fn next_deadline(last: Instant, now: Instant, interval: Duration) -> Instant {
    let is_late = now > last + interval / 4;
    let start = if is_late { now } else { last };
    start + interval
}

fn unix_time_ns() -> u64 {
    let since_1970 = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    since_1970.map_or(0, |time| time.as_nanos() as u64)
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let interval = parse_time(text).ok().map(Duration::from_nanos);
    (interval.filter(|interval| INTERVALS.contains(interval)))
        .ok_or("give a time from 100ms to 10s")
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    const ADVICE: &str = "give a port such as 9400, or a host and a port such as 127.0.0.1:9400";
    if let Ok(port) = text.parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let addresses = text.to_socket_addrs();
    let mut addresses = addresses.map_err(|error| format!("{error}; {ADVICE}"))?;
    addresses.next().ok_or(ADVICE.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_is_on_loopback() {
        let parsed = |text| parse_address(text).map(|address| address.to_string());
        assert_eq!(parsed("9400").as_deref(), Ok("127.0.0.1:9400"));
        assert_eq!(parsed("0.0.0.0:80").as_deref(), Ok("0.0.0.0:80"));
        assert_eq!(parsed("[::1]:80").as_deref(), Ok("[::1]:80"));
        for text in ["", "70000", "127.0.0.1", "127.0.0.1:http"] {
            assert!(parsed(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_pace_is_steady_and_starts_anew_after_a_delay() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let after = |delay| next_deadline(start, start + delay, second) - start;
        assert_eq!(after(second / 100), second);
        assert_eq!(after(30 * second), 31 * second);
    }
}
