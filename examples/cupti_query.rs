//! What can be measured here? Shows the CUPTI, the driver and the GPUs in use,
//! and browses the metrics of any chip. It needs no GPU.
//!
//! ```text
//! cargo run --example cupti_query
//! cargo run --example cupti_query -- --chip GH100 --search dram__bytes
//! cargo run --example cupti_query -- --metric sm__throughput
//! ```

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use clap::Parser;
use cudarc::driver::CudaContext;
use cupti_safe::activity::{Kind, Trace};
use cupti_safe::metrics::{self, Catalogue, Metric, SubMetric};
use cupti_safe::pm_sampling::PmSampler;
use cupti_safe::range_profiler::RangeProfiler;
use cupti_safe::{Device, Library, Version, legacy};
use serde_json::{Value, json};

/// The chip to show when there is no GPU: the H100's.
const DEFAULT_CHIP: &str = "GH100";
const FEATURES: [&str; 3] = ["Tracing", "Counters", "Sampling"];

/// Shows what CUPTI can measure on this machine, or on any chip.
#[derive(Parser)]
struct Args {
    /// List the metrics whose name or description has each word of TEXT
    #[arg(long, value_name = "TEXT", group = "view")]
    search: Option<String>,
    /// Describe one metric: its unit, its sub-metrics and the passes it takes
    #[arg(long, value_name = "NAME", group = "view")]
    metric: Option<String>,
    /// List the chips that this CUPTI knows
    #[arg(long, group = "view", conflicts_with = "chip")]
    chips: bool,
    /// Show this chip's metrics, not those of the first GPU
    #[arg(long)]
    chip: Option<String>,
    /// Show only the metrics that can be sampled over time
    #[arg(long, conflicts_with = "chips")]
    sampling: bool,
    /// List the domains, events and metrics of the old APIs, on a Volta or older GPU
    #[arg(long, group = "view", conflicts_with_all = ["chip", "sampling"])]
    legacy: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

// ANCHOR: main
fn main() -> Result<()> {
    sigpipe::reset(); // End quietly under `| head`.
    let args = Args::parse();

    // 1. Find and load CUPTI.
    let cupti = Library::load()?;
    if args.chips {
        return show_chips(&metrics::chips()?, args.json);
    } else if args.legacy {
        return show_legacy(&legacy::Catalogue::of(&Device::get(0)?)?, args.json);
    }
    let is_summary = args.search.is_none() && args.metric.is_none();
    if is_summary && cupti.version() < Version::OLDEST_WITH_COUNTERS {
        return show_machine_alone(cupti, args.json); // This CUPTI has no catalogue.
    }

    // 2. Metrics belong to a chip, so ask which one the GPU has.
    let chip = match args.chip {
        Some(chip) => Ok(chip),
        None => Device::get(0).and_then(|gpu| gpu.chip()),
    };
    let chip = chip.unwrap_or_else(|error| {
        // An error's first line says what is wrong, and the others what to do.
        let reason: String = error.to_string().lines().take(1).collect();
        eprintln!("Showing {DEFAULT_CHIP}'s metrics: {reason}.");
        DEFAULT_CHIP.to_owned()
    });
    if is_summary && !args.json {
        show_machine(cupti)?;
    }

    // 3. Read the chip's catalogue, which is part of CUPTI and needs no GPU.
    let catalogue = if args.sampling {
        Catalogue::for_sampling(&chip)?
    } else {
        Catalogue::for_chip(&chip)?
    };
    match (args.search, args.metric) {
        (Some(text), _) => show_matches(&catalogue, &text, args.json),
        (_, Some(name)) => show_metric(&catalogue, &name, args.json),
        _ => show_units(cupti, &catalogue, args.json),
    }
}
// ANCHOR_END: main

/// Tries a feature, which is the only sure test, and returns the error if it fails.
fn obstacle(feature: &str) -> Option<String> {
    let attempt = || {
        let gpu = Device::get(0)?;
        let context = CudaContext::new(gpu.ordinal())?;
        let cycles = ["sm__cycles_elapsed"];
        match feature {
            "Counters" => drop(RangeProfiler::builder(&context).metrics(cycles).start()?),
            "Sampling" => drop(PmSampler::builder(&gpu).metrics(cycles).start()?),
            _ => {
                let trace = Trace::builder().kinds([Kind::Memset]).start()?;
                let _memory = context.default_stream().alloc_zeros::<u8>(4096)?;
                context.synchronize()?;
                ensure!(!trace.finish()?.is_empty(), "a memset left no record");
            }
        }
        Ok(())
    };
    attempt().err().map(|error| error.to_string())
}

fn show_metric(catalogue: &Catalogue, name: &str, json: bool) -> Result<()> {
    // ANCHOR: metric
    let metric = catalogue.metric(name)?; // This is a family: dram__bytes_read.
    let chosen = catalogue.sub_metric(name)?; // This is one value: dram__bytes_read.sum.
    let sub_metrics = catalogue.sub_metrics(metric)?;
    // A few metrics have no plan.
    let passes = catalogue.plan([name]).ok().map(|plan| plan.pass_count());
    // ANCHOR_END: metric

    if json {
        let entry = |sub: &SubMetric| json!({"name": sub.name(), "unit": sub.unit()});
        return print_json(json!({
            "chip": catalogue.chip(),
            "metric": metric_json(metric),
            "chosen": {"name": chosen.name(), "unit": chosen.unit(), "passes": passes},
            "sub_metrics": sub_metrics.iter().map(entry).collect::<Value>(),
        }));
    }
    writeln!(stdout(), "{} on {}", chosen.name(), catalogue.chip())?;
    writeln!(stdout(), "  Description  {}", metric.description())?;
    writeln!(stdout(), "  Kind         {}", metric.kind())?;
    writeln!(stdout(), "  Measured in  {}", metric.hardware_unit())?;
    writeln!(
        stdout(),
        "  Unit         {}",
        chosen.unit().unwrap_or("none")
    )?;
    let passes = passes.map_or("unknown".into(), |count| count.to_string());
    writeln!(stdout(), "  Passes       {passes}")?;
    writeln!(stdout(), "\nSub-metrics of {}", metric.name())?;
    for sub_metric in &sub_metrics {
        let unit = sub_metric.unit().unwrap_or("none");
        writeln!(stdout(), "  {:<40} {unit}", sub_metric.suffix())?;
    }
    Ok(())
}

fn show_matches(catalogue: &Catalogue, text: &str, json: bool) -> Result<()> {
    let (chip, matches) = (catalogue.chip(), catalogue.search(text));
    if json {
        let matches: Value = matches.into_iter().map(metric_json).collect();
        return print_json(json!({"chip": chip, "metrics": matches}));
    }
    writeln!(
        stdout(),
        "Metrics of {chip} that match {text:?}: {}",
        matches.len()
    )?;
    for metric in matches {
        writeln!(stdout(), "  {} ({})", metric.name(), metric.kind())?;
        writeln!(stdout(), "      {}", metric.description())?;
    }
    Ok(())
}

fn show_chips(chips: &[String], json: bool) -> Result<()> {
    if json {
        return print_json(json!({"chips": chips}));
    }
    // The first two letters of a chip's name stand for its architecture.
    for family in chips.chunk_by(|a, b| a.get(..2) == b.get(..2)) {
        writeln!(stdout(), "{}", family.join("  "))?;
    }
    Ok(())
}

fn show_legacy(catalogue: &legacy::Catalogue, json: bool) -> Result<()> {
    let mut rows = Vec::new();
    for domain in catalogue.domains() {
        let (counted, all) = (domain.counted_instance_count(), domain.instance_count());
        let about = format!("{counted} of its {all} instances are counted");
        rows.push(("domain", domain.name(), about));
        let events = domain.events().iter();
        rows.extend(events.map(|event| ("event", event.name(), event.description().into())));
    }
    for metric in catalogue.metrics() {
        let about = format!("{} ({})", metric.description(), metric.kind());
        rows.push(("metric", metric.name(), about));
    }
    if json {
        let row = |(kind, name, about)| json!({"kind": kind, "name": name, "description": about});
        return print_json(json!({"legacy": rows.into_iter().map(row).collect::<Value>()}));
    }
    for (kind, name, about) in rows {
        writeln!(stdout(), "{kind:<7} {name:<36} {about}")?;
    }
    Ok(())
}

fn show_machine(cupti: Library) -> Result<()> {
    let (version, origin) = (cupti.version(), cupti.origin());
    writeln!(stdout(), "CUPTI    {version}, found through {origin}")?;
    let driver = cupti_safe::driver_version().map(|version| format!("for CUDA {version}"));
    writeln!(stdout(), "Driver   {}", driver.as_deref().unwrap_or("none"))?;
    for gpu in Device::all().unwrap_or_default() {
        let chip = gpu.chip().unwrap_or("unknown chip".into());
        let (capability, sms) = (gpu.compute_capability(), gpu.multiprocessor_count());
        write!(
            stdout(),
            "GPU {:<4} {}: {chip}, ",
            gpu.ordinal(),
            gpu.name()
        )?;
        writeln!(stdout(), "compute capability {capability}, {sms} SMs")?;
    }
    let obstacles = FEATURES.map(obstacle);
    for (at, (name, obstacle)) in FEATURES.iter().zip(&obstacles).enumerate() {
        match obstacle {
            None => writeln!(stdout(), "{name:<8} yes")?,
            Some(_) if obstacles[..at].contains(obstacle) => {
                writeln!(stdout(), "{name:<8} no, as above")?
            }
            Some(error) => writeln!(stdout(), "{name:<8} no: {error}")?,
        }
    }
    Ok(())
}

fn show_machine_alone(cupti: Library, json: bool) -> Result<()> {
    if json {
        return print_json(json!({"machine": machine_json(cupti)}));
    }
    show_machine(cupti)
}

fn show_units(cupti: Library, catalogue: &Catalogue, json: bool) -> Result<()> {
    let mut counts = BTreeMap::new();
    for metric in catalogue.metrics() {
        *counts.entry(metric.hardware_unit()).or_insert(0) += 1;
    }
    let mut units: Vec<_> = counts.into_iter().collect();
    units.sort_by_key(|&(_, count)| Reverse(count));

    let (chip, total) = (catalogue.chip(), catalogue.metrics().len());
    if json {
        let units = units.iter().map(|(unit, count)| {
            json!({"name": unit.name(), "description": unit.description(), "metrics": count})
        });
        let (machine, units) = (machine_json(cupti), units.collect::<Value>());
        return print_json(json!({"machine": machine, "chip": chip, "hardware_units": units}));
    }
    writeln!(stdout(), "\n{chip} has {total} metrics. By hardware unit:")?;
    for pair in units.chunks(2) {
        let cells = pair.iter().map(|(unit, count)| {
            let description = unit.description().unwrap_or("");
            format!("{count:>6} {unit:<6} {description:<24}")
        });
        writeln!(stdout(), "{}", cells.collect::<String>().trim_end())?;
    }
    writeln!(
        stdout(),
        "\nNext: --search dram__bytes, --metric sm__throughput, --chips, --help"
    )?;
    Ok(())
}

fn machine_json(cupti: Library) -> Value {
    let gpus = Device::all().unwrap_or_default().into_iter().map(|gpu| {
        json!({
            "name": gpu.name(),
            "chip": gpu.chip().ok(),
            "compute_capability": gpu.compute_capability().to_string(),
            "multiprocessors": gpu.multiprocessor_count(),
            "memory_bytes": gpu.memory_bytes(),
        })
    });
    let (version, origin) = (cupti.version().to_string(), format!("{:?}", cupti.origin()));
    let mut machine = json!({
        "cupti": {"version": version, "path": cupti.path().to_string_lossy(), "origin": origin},
        "driver": cupti_safe::driver_version().map(|version| version.to_string()),
        "gpus": gpus.collect::<Value>(),
    });
    for (name, error) in FEATURES.map(|name| (name, obstacle(name))) {
        machine[name.to_lowercase()] = json!({"works": error.is_none(), "error": error});
    }
    machine
}

fn metric_json(metric: &Metric) -> Value {
    json!({
        "name": metric.name(),
        "kind": metric.kind().to_string(),
        "description": metric.description(),
        "hardware_unit": metric.hardware_unit().name(),
        "unit": metric.unit(),
    })
}

fn print_json(value: Value) -> Result<()> {
    writeln!(stdout(), "{value:#}")?;
    Ok(())
}
