//! `--prometheus`, on a port of the loopback interface that the kernel chooses.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use anyhow::Result;
use fixtures::{FakeMachine, RunningTop, assert_contains, error_of, http_get};

#[test]
fn it_serves_the_figures_and_takes_counters_only_when_asked() -> Result<()> {
    for (flags, state, log) in [("", "off", ""), ("--counters", "held", "+")] {
        let machine = FakeMachine::new()?;
        let mut top = machine.top(&format!("--json --prometheus 0 {flags}"))?;
        let mut top = RunningTop::start(&mut top)?;
        let address = top.prometheus_address()?;
        assert!(address.ip().is_loopback());
        let labels = format!("gpu=\"0\",uuid={}", top.next_gpu()?["uuid"]);

        let answer = http_get(address, "/metrics")?;
        assert_contains(&answer, "Content-Type: text/plain; version=0.0.4");
        assert_contains(&answer, "\n# TYPE cuprof_gpu_power_watts gauge\n");
        assert_contains(
            &answer,
            &format!("\ncuprof_gpu_power_watts{{{labels}}} 699.5\n"),
        );
        assert_contains(
            &answer,
            &format!("_counters{{{labels},state=\"{state}\"}} 1\n"),
        );
        assert_contains(
            &answer,
            &format!("_throttling{{{labels},reason=\"power_limit\"}} 1\n"),
        );
        assert_eq!(answer.contains("cuprof_gpu_dram_percent"), state == "held");
        assert_eq!(machine.counter_log(), log);
    }
    Ok(())
}

#[test]
fn a_client_that_stalls_or_talks_nonsense_disturbs_no_other() -> Result<()> {
    let machine = FakeMachine::new()?;
    let mut top = RunningTop::start(&mut machine.top("--json --prometheus 0")?)?;
    let address = top.prometheus_address()?;
    top.next_gpu()?;
    let mut clients = Vec::new();
    for request in [
        "GET /met",
        "\0\r\n\r\n",
        "POST / HTTP/1.1\r\nContent-Length: 99999\r\n\r\n",
    ] {
        let mut client = TcpStream::connect(address)?;
        client.write_all(request.as_bytes())?;
        clients.push(client);
    }
    assert_contains(&http_get(address, "/")?, " 404 ");
    assert_contains(&http_get(address, "/metrics?x=1")?, " 200 ");
    Ok(())
}

#[test]
fn a_port_that_is_taken_is_an_error_before_any_counter_is() -> Result<()> {
    let (machine, taken) = (FakeMachine::new()?, TcpListener::bind("127.0.0.1:0")?);
    let address = taken.local_addr()?;
    let error = error_of(&mut machine.top(&format!("--counters --prometheus {address}"))?)?;
    assert_contains(
        &error,
        &format!("cannot serve Prometheus at {address}: Address already"),
    );
    assert_eq!(machine.counter_log(), "");
    Ok(())
}
