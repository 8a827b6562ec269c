//! The verdicts, the page and the gauges of made-up intervals.

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::text::Text;

use super::metrics::Usage;
use super::snapshot::{CounterState, Counters, Process, Status};
use super::verdict::{Kind, Verdict};
use super::*;

fn usage([sm, issue, tensor, dram]: [f64; 4]) -> Usage {
    Usage {
        sm_percent: Some(sm),
        issue_percent: Some(issue),
        tensor_percent: Some(tensor),
        dram_percent: Some(dram),
        ..Usage::default()
    }
}

fn gpu(number: u32, state: CounterState, usage: Usage) -> Gpu {
    let status = Status {
        number,
        name: Some("Fake GPU".into()),
        utilization_percent: Some(100.0),
        processes: Some(Vec::new()),
        ..Status::default()
    };
    Gpu::new(status, Counters::of(state), usage)
}

fn snapshot(gpus: Vec<Gpu>) -> Snapshot {
    Snapshot {
        time_unix_ns: 0,
        host: String::new(),
        gpus,
    }
}

/// Returns the rows of a terminal of 80 columns, after an interval of 20 s for each list of GPUs.
fn screen(intervals: Vec<Vec<Gpu>>) -> Result<Vec<String>> {
    let (start, length) = (Instant::now(), Duration::from_secs(20));
    let intervals = (0..).zip(intervals).map(|(index, gpus)| Interval {
        end: start + index * length,
        length,
        snapshot: snapshot(gpus),
    });
    let page = page::of(&intervals.collect(), 80);
    assert!(page.iter().all(|line| line.width() <= 80), "{page:#?}");
    let mut terminal = Terminal::new(TestBackend::new(80, page.len() as u16))?;
    terminal.draw(|frame| frame.render_widget(Text::from(page), frame.area()))?;
    let screen = terminal.backend().to_string();
    let rows = screen
        .lines()
        .map(|row| row.trim_matches('"').trim_end().into());
    Ok(rows.collect())
}

#[test]
fn each_verdict_has_its_figures() {
    for (utilization, shares, pcie, kind) in [
        (0.0, [0.0, 0.0, 0.0, 0.0], 0.0, Kind::Idle),
        (0.0, [0.0, 0.0, 0.0, 2.0], 85.0, Kind::LinkBound),
        (30.0, [29.0, 5.0, 0.0, 27.0], 1.0, Kind::Waiting),
        (100.0, [0.8, 0.1, 0.0, 0.0], 0.0, Kind::FewSms),
        (100.0, [99.0, 10.0, 0.0, 90.0], 0.0, Kind::MemoryBound),
        // The shares count only for the time in which kernels run.
        (60.0, [59.0, 6.0, 0.0, 50.0], 0.0, Kind::MemoryBound),
        (100.0, [99.0, 20.0, 92.0, 65.0], 0.0, Kind::TensorBound),
        (100.0, [99.0, 95.0, 0.0, 3.0], 0.0, Kind::ComputeBound),
        (100.0, [99.0, 20.0, 10.0, 30.0], 0.0, Kind::LatencyBound),
        // NVML has not yet seen the work that the counters show.
        (0.0, [99.0, 95.0, 0.0, 3.0], 0.0, Kind::ComputeBound),
    ] {
        let verdict = Verdict::of(Some(utilization), &usage(shares), Some(pcie));
        assert_eq!(
            verdict.map(|verdict| verdict.kind),
            Some(kind),
            "{shares:?}"
        );
    }
}

#[test]
fn no_verdict_rests_on_an_unknown_figure() {
    let kind = |utilization, usage| Verdict::of(utilization, &usage, None).map(|found| found.kind);
    assert_eq!(kind(Some(100.0), Usage::default()), None);
    assert_eq!(kind(Some(20.0), Usage::default()), Some(Kind::Waiting));
    assert_eq!(kind(None, usage([0.0; 4])), None);
    let without_tensor = Usage {
        tensor_percent: None,
        ..usage([99.0, 20.0, 0.0, 30.0])
    };
    assert_eq!(kind(Some(100.0), without_tensor), None);
}

#[test]
fn the_history_has_a_gap_where_the_counters_were_yielded() -> Result<()> {
    let rows = screen(vec![
        vec![gpu(0, CounterState::Held, usage([100.0, 0.0, 0.0, 0.0]))],
        vec![gpu(0, CounterState::Yielded, Usage::default())],
        vec![gpu(0, CounterState::Held, usage([1.0, 0.0, 0.0, 0.0]))],
    ])?;
    let expected = [
        "GPU 0: Fake GPU",
        "  memory - of -, power - of -, temperature -, clock -",
        "  few SMs: Kernels run for 100% of the time, but use 1% of the SMs. They are",
        "    small, or wait for another GPU.",
        "  cuprof top holds the counters, so no other tool can use them",
        "  utilization 100%  as in nvidia-smi               █████████████████████████████",
        "  SMs           1%                                 ██████████         ▁▁▁▁▁▁▁▁▁▁",
        "  issue         0%                                 __________         __________",
        "  tensor        0%                                 __________         __________",
        "  DRAM          0%                                 __________         __________",
        "  PCIe           -",
        "  NVLink         -",
    ];
    assert_eq!(rows, expected);
    Ok(())
}

#[test]
fn several_gpus_have_a_row_each_at_the_top() -> Result<()> {
    let rows = screen(vec![vec![
        gpu(0, CounterState::Held, usage([99.0, 10.0, 0.0, 90.0])),
        gpu(1, CounterState::Unavailable, Usage::default()),
    ]])?;
    let expected = [
        "GPU  utilization   SMs  issue  tensor  DRAM  PCIe  NVLink  verdict",
        "  0         100%   99%    10%      0%   90%     -       -  memory-bound",
        "  1         100%     -      -       -     -     -       -  counters: unavailable",
    ];
    assert_eq!(rows[..3], expected);
    Ok(())
}

#[test]
fn another_users_command_stays_text() -> Result<()> {
    let with_process = || {
        let mut gpu = gpu(0, CounterState::Off, Usage::default());
        gpu.status.processes = Some(vec![Process {
            pid: 7,
            command: Some("\x1b[2J\"} 1\nup\\".into()),
            memory_bytes: Some(1024),
        }]);
        vec![gpu]
    };
    let rows = screen(vec![with_process()])?;
    assert_eq!(
        rows[rows.len() - 1],
        r#"  pid 7        1.00 KiB  \u{1b}[2J"} 1\nup\"#
    );
    let gauges = prometheus::exposition(&snapshot(with_process()))?;
    let labels = r#"{gpu="0",uuid="",pid="7",command="\\u{1b}[2J\"} 1\\nup\\"}"#;
    fixtures::assert_contains(
        &gauges,
        &format!("\ncuprof_gpu_process_memory_bytes{labels} 1024\n"),
    );
    Ok(())
}
