//! `cuprof top` on a machine that has another user.

use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::ExitCode;
use std::thread;

use anyhow::Result;
use fixtures::{FakeMachine, NotRun, cases, stdout_of};
use nix::sys::socket::UnixCredentials;

fn main() -> ExitCode {
    fixtures::run_cases(cases![another_user_cannot_make_it_yield])
}

fn another_user_cannot_make_it_yield() -> Result<()> {
    if UnixCredentials::new().uid() != 0 {
        return Err(NotRun::because("needs root, to act as another user"));
    }
    let machine = FakeMachine::new()?;
    let mut top = machine.start_top("held")?;
    let uuid = top.next_gpu()?["uuid"].as_str().unwrap()["GPU-".len()..].replace('-', "");
    let address = move |role| SocketAddr::from_abstract_name(format!("cuprof-{role}-0-{uuid}-0"));
    let reserve_as_nobody = move || -> Result<UnixListener> {
        fixtures::make_thread_another_users()?;
        let reservation = UnixListener::bind_addr(&address("recorder")?)?;
        UnixStream::connect_addr(&address("top")?)?.read_to_end(&mut Vec::new())?;
        Ok(reservation)
    };
    let _reservation = thread::spawn(reserve_as_nobody).join().unwrap()?;
    assert_eq!(machine.counter_log(), "+");

    // The other user's socket neither keeps a top away nor keeps this user's run from reserving.
    stdout_of(&mut machine.recorder("--sample sm__ctas_launched", "init")?)?;
    machine.await_counter_log("+-+-+")
}
