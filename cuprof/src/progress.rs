//! A progress bar for long work. It is drawn only if stderr is a terminal.

use std::time::Duration;

use cuprof_analysis::Input;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// How long the bar stays hidden. Quicker work would only make it flicker.
const DRAW_DELAY: Duration = Duration::from_millis(300);

/// Returns a function that takes how many more bytes of `files` have been read. The bar is cleared
/// when that function is dropped.
pub fn bar(doing: &str, files: &[Input]) -> impl Fn(u64) + Sync + use<> {
    let length = files.iter().map(Input::bytes).sum::<u64>().max(1);
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%");
    let bar = ProgressBar::hidden()
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
        .with_message(match files {
            [file] => format!("{doing} {:?}", file.path.file_name().unwrap_or_default()),
            _ => format!("{doing} {} files", files.len()),
        });
    bar.set_length(length);
    move |bytes| {
        if bar.is_hidden() && bar.elapsed() > DRAW_DELAY {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(bytes);
        // The files are read again if a table has overflowed.
        if bar.position() > length {
            bar.set_position(bytes);
        }
    }
}
