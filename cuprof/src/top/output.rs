//! Where the updates go: a terminal's whole screen, or lines on stdout.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::ops::ControlFlow;
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context, Result};

use super::full_screen::FullScreen;
use super::{Args, Source};
use crate::screen::Screen;
use crate::terminal::{self, escaped_json};

#[derive(Debug)]
pub enum Output {
    FullScreen(FullScreen),
    /// Each update's page is printed below the last.
    Text,
    Json,
    /// Only Prometheus gets the updates.
    Nothing,
}

impl Output {
    pub fn new(args: &Args) -> Result<Self> {
        let is_interactive = io::stdin().is_terminal()
            && io::stdout().is_terminal()
            && env::var_os("TERM").is_none_or(|name| name != "dumb");
        Ok(if args.json {
            Self::Json
        } else if args.prometheus.is_some() {
            Self::Nothing
        } else if is_interactive {
            Self::FullScreen(FullScreen::new()?)
        } else {
            Self::Text
        })
    }

    /// Shows what there is before the first update.
    pub fn start(&mut self, source: &dyn Source) -> Result<()> {
        match self {
            Self::FullScreen(screen) => screen.draw(source),
            _ => Ok(()),
        }
    }

    pub fn is_visible(&self) -> bool {
        match self {
            Self::FullScreen(screen) => screen.is_in_foreground(),
            _ => true,
        }
    }

    /// Breaks if the user quits meanwhile.
    pub fn wait_until(&mut self, end: Instant, source: &dyn Source) -> Result<ControlFlow<()>> {
        if let Self::FullScreen(screen) = self {
            return screen.interact_until(end, source);
        }
        thread::sleep(end.saturating_duration_since(Instant::now()));
        Ok(ControlFlow::Continue(()))
    }

    /// Shows an update. Breaks if nobody reads any more, or there is no more to print. A full screen
    /// stays until the user quits.
    pub fn show(&mut self, source: &dyn Source) -> Result<ControlFlow<()>> {
        let text = match self {
            Self::FullScreen(screen) => return screen.draw(source).map(ControlFlow::Continue),
            Self::Nothing => return Ok(ControlFlow::Continue(())),
            Self::Text => plain_text(source),
            Self::Json => escaped_json(&source.json()?),
        };
        match writeln!(io::stdout(), "{text}") {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
            Err(error) => Err(error).context("cannot print"),
            Ok(()) if source.is_over() => Ok(ControlFlow::Break(())),
            Ok(()) => Ok(ControlFlow::Continue(())),
        }
    }

    /// Ends the last interval of `--count`. A full screen vanishes, so its page is printed.
    pub fn finish(self, source: &dyn Source) -> Result<()> {
        let Self::FullScreen(screen) = self else {
            return Ok(());
        };
        drop(screen);
        terminal::print(&plain_text(source))
    }
}

fn plain_text(source: &dyn Source) -> String {
    let page = source.page(Screen::stdout(0).width());
    let lines = page.iter().map(|line| line.to_string());
    lines.map(|line| format!("{}\n", line.trim_end())).collect()
}
