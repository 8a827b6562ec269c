//! A progress bar for long work. It is drawn only if stderr is a terminal.

use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Quicker work would only make it flicker.
const DELAY: Duration = Duration::from_millis(300);

#[derive(Debug)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%");
        let bar = ProgressBar::hidden().with_style(style.expect("the template is valid"));
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    /// Starts one pass over `file`. The result takes the bytes that have been read since.
    pub fn pass(&self, doing: &str, file: &Path) -> impl Fn(u64) + use<'_> {
        self.0.set_message(format!(
            "{doing} {:?}",
            file.file_name().unwrap_or_default()
        ));
        self.0.set_length(file.metadata().map_or(0, |it| it.len()));
        self.0.set_position(0);
        move |bytes| {
            if self.0.is_hidden() && self.0.elapsed() > DELAY {
                self.0.set_draw_target(ProgressDrawTarget::stderr());
            }
            self.0.inc(bytes);
        }
    }
}
