//! A page on a terminal's alternate screen, which the user can scroll.
//!
//! The terminal is not put in raw mode, so it still sends the signals of Ctrl-C and Ctrl-Z.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::panic;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::termios::{self, LocalFlags, SetArg, SpecialCharacterIndices, Termios};
use nix::unistd::{self, getpgrp, tcgetpgrp};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::{Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};
use ratatui::{Frame, Terminal};

use super::Source;
use crate::screen::Screen;

/// The terminal, while the page is on it. The signals' thread and a panic have to restore it too.
static ENTERED: Mutex<Option<AlternateScreen>> = Mutex::new(None);

/// Returns the signals after which the page is drawn anew. Every thread has to block them.
pub fn redraw_signals() -> SigSet {
    Signal::SIGWINCH | Signal::SIGCONT
}

/// Restores the terminal. Nothing is drawn for as long as the result is kept.
pub fn leave() -> impl Sized {
    let mut entered = lock_terminal();
    *entered = None;
    entered
}

fn lock_terminal() -> MutexGuard<'static, Option<AlternateScreen>> {
    ENTERED.lock().unwrap_or_else(PoisonError::into_inner)
}

struct AlternateScreen {
    /// Dropping ratatui's terminal after a hang-up would panic, as it prints its failure to stderr.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    original_settings: Termios,
}

impl AlternateScreen {
    fn enter() -> Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::new(io::stdout()));
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(backend)?),
            original_settings: termios::tcgetattr(io::stdin())?,
        };
        let mut settings = screen.original_settings.clone();
        settings.local_flags -= LocalFlags::ICANON | LocalFlags::ECHO;
        settings.control_chars[SpecialCharacterIndices::VMIN as usize] = 1;
        termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &settings)?;
        execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
        Ok(screen)
    }
}

impl Drop for AlternateScreen {
    /// Ignores failures, since the terminal may have hung up.
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
        let _ = termios::tcsetattr(io::stdin(), SetArg::TCSANOW, &self.original_settings);
    }
}

#[derive(Debug)]
pub struct FullScreen {
    redraw_signals: SignalFd,
    viewport: Viewport,
}

impl FullScreen {
    pub fn new() -> Result<Self> {
        // A panic's message would vanish with the alternate screen.
        let print_panic = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if let Ok(mut entered) = ENTERED.try_lock() {
                *entered = None;
            }
            print_panic(panic);
        }));
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        Ok(Self {
            redraw_signals: SignalFd::with_flags(&redraw_signals(), flags)?,
            viewport: Viewport::default(),
        })
    }

    /// A terminal that is not this process's controlling one has no background.
    pub fn is_in_foreground(&self) -> bool {
        tcgetpgrp(io::stdin()).map_or(true, |group| group == getpgrp())
    }

    pub fn draw(&mut self, source: &dyn Source) -> Result<()> {
        let page = source.page(Screen::stdout(0).width());
        let mut entered = lock_terminal();
        if !self.is_in_foreground() {
            return Ok(());
        }
        let screen = match &mut *entered {
            Some(screen) => screen,
            None => entered.insert(AlternateScreen::enter().context("cannot use the terminal")?),
        };
        let drawn = screen
            .terminal
            .draw(|frame| self.viewport.render(page, frame));
        drawn.map(drop).context("cannot draw")
    }

    /// Answers keys and changes of the terminal's size. Breaks if the user quits.
    pub fn interact_until(&mut self, end: Instant, source: &dyn Source) -> Result<ControlFlow<()>> {
        let stdin = io::stdin();
        while let Some(time_left) = end.checked_duration_since(Instant::now()) {
            let mut polled = vec![PollFd::new(self.redraw_signals.as_fd(), PollFlags::POLLIN)];
            if self.is_in_foreground() {
                polled.push(PollFd::new(stdin.as_fd(), PollFlags::POLLIN));
            }
            match poll(&mut polled, PollTimeout::try_from(time_left)?) {
                Ok(0) => break,
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(error).context("cannot wait for a key"),
            }
            let has_keys = polled.get(1).and_then(PollFd::any) == Some(true);
            // After a stop, the keys that `poll` saw may have been the shell's.
            let has_signal = self.redraw_signals.read_signal()?.is_some();
            if has_keys && !has_signal {
                let mut keys = [0; 64];
                // Reading gives nothing once the terminal has hung up.
                let count = unistd::read(&stdin, &mut keys).unwrap_or(0);
                if count == 0 || self.viewport.press(&keys[..count]).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            self.draw(source)?;
        }
        Ok(ControlFlow::Continue(()))
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        leave();
    }
}

/// The part of the page that is in view.
#[derive(Debug, Default)]
struct Viewport {
    first_line: usize,
    height: usize,
}

impl Viewport {
    /// Breaks at the key that quits.
    fn press(&mut self, mut keys: &[u8]) -> ControlFlow<()> {
        let page = self.height.cast_signed();
        while !keys.is_empty() {
            let lines;
            (lines, keys) = match keys {
                [b'q', ..] => return ControlFlow::Break(()),
                [b'k', rest @ ..] | [0x1b, b'[' | b'O', b'A', rest @ ..] => (-1, rest),
                [b'j', rest @ ..] | [0x1b, b'[' | b'O', b'B', rest @ ..] => (1, rest),
                [b'b', rest @ ..] | [0x1b, b'[', b'5', b'~', rest @ ..] => (-page, rest),
                [b' ', rest @ ..] | [0x1b, b'[', b'6', b'~', rest @ ..] => (page, rest),
                _ => (0, &keys[1..]),
            };
            self.first_line = self.first_line.saturating_add_signed(lines);
        }
        ControlFlow::Continue(())
    }

    fn render(&mut self, mut page: Vec<Line>, frame: &mut Frame) {
        let layout = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]);
        let [body, footer] = layout.areas(frame.area());
        self.height = body.height.into();
        let hidden_lines = page.len().saturating_sub(self.height);
        self.first_line = self.first_line.min(hidden_lines);
        let help = match hidden_lines - self.first_line {
            _ if hidden_lines == 0 => "q quits".into(),
            below => format!("q quits, ↑ ↓ scroll: {below} more below"),
        };
        frame.render_widget(Text::from(page.split_off(self.first_line)), body);
        frame.render_widget(help.dim(), footer);
    }
}

#[cfg(test)]
mod tests {
    use ratatui::backend::TestBackend;

    use super::*;

    /// Returns the rows of a terminal of this size that shows five numbered lines.
    fn rows(viewport: &mut Viewport, width: u16, height: u16) -> Result<Vec<String>> {
        let page = (1..=5).map(|number| number.to_string().into()).collect();
        let mut terminal = Terminal::new(TestBackend::new(width, height))?;
        terminal.draw(|frame| viewport.render(page, frame))?;
        let screen = terminal.backend().to_string();
        let rows = screen
            .lines()
            .map(|row| row.trim_matches(['"', ' ']).into());
        Ok(rows.collect())
    }

    #[test]
    fn keys_scroll_as_far_as_the_page_goes() -> Result<()> {
        let mut viewport = Viewport::default();
        for (keys, first_row, below) in [
            ("", "1", 3),
            ("\x1b[B", "2", 2),
            ("jjjjjjjj", "4", 0),
            ("\x1b[A", "3", 1),
            ("\x1b[5~", "1", 3),
            ("x ", "3", 1),
        ] {
            assert!(viewport.press(keys.as_bytes()).is_continue());
            let rows = rows(&mut viewport, 40, 3)?;
            assert_eq!(rows[0], first_row, "{keys:?}");
            assert_eq!(rows[2], format!("q quits, ↑ ↓ scroll: {below} more below"));
        }
        assert!(viewport.press(b"jq").is_break());
        Ok(())
    }

    #[test]
    fn a_terminal_of_any_size_is_drawn() -> Result<()> {
        let mut viewport = Viewport::default();
        assert_eq!(rows(&mut viewport, 1, 1)?, ["q"]);
        assert_eq!(rows(&mut viewport, 40, 6)?[4..], ["5", "q quits"]);
        Ok(())
    }
}
