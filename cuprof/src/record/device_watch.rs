//! Detects the moment at which any process starts CUDA, by watching the driver's device.

use std::path::Path;
use std::thread;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

/// A process has this device open from `cuInit` on, and mapped while it has a context.
pub const UVM_DEVICE: &str = "/dev/nvidia-uvm";

/// Calls `on_open` on another thread whenever `device` has been opened.
pub fn start(device: &Path, on_open: impl Fn() + Send + 'static) -> anyhow::Result<()> {
    let inotify = Inotify::init(InitFlags::IN_CLOEXEC)?;
    inotify.add_watch(device, AddWatchFlags::IN_OPEN)?;
    thread::Builder::new().spawn(move || {
        while let Ok(_) | Err(nix::Error::EINTR) = inotify.read_events() {
            on_open();
        }
    })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::sync::mpsc;
    use std::time::Duration;

    #[test]
    fn each_opening_is_told() -> anyhow::Result<()> {
        let (device, (sender, openings)) = (tempfile::NamedTempFile::new()?, mpsc::channel());
        super::start(device.path(), move || sender.send(()).unwrap_or(()))?;
        for _ in 0..2 {
            assert!(openings.try_recv().is_err());
            File::open(&device)?;
            openings.recv_timeout(Duration::from_secs(30))?;
        }
        Ok(())
    }
}
