//! Writes to standard output and standard error.

use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Instant;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use mortise::printable;

/// Prints a result. Colours are taken out unless standard output is a terminal that wants them. It
/// is no error if a reader such as `head` has closed the pipe.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the result"),
    }
}

pub fn clear_screen() {
    let _ = write!(std::io::stdout(), "\x1b[H\x1b[2J");
}

/// Ends one of a series of results with an empty line. Says whether anyone is still reading.
pub fn end_frame() -> bool {
    writeln!(std::io::stdout()).is_ok()
}

/// Returns the width to wrap at. A pipe has none, since lines that are not wrapped suit `grep`.
pub fn width() -> Option<usize> {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    if let Some(columns) = stated
        && columns > 0
    {
        return Some(columns);
    }
    let stdout = std::io::stdout();
    if !stdout.is_terminal() {
        return None;
    }
    terminal_size::terminal_size_of(&stdout).map(|(width, _)| width.0.into())
}

/// Prints an error. Its later lines are hints, and are indented so that none can pass for a message
/// of its own.
pub fn error(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    say("error", AnsiColor::Red.on_default().bold(), &lines.join("\n  "));
}

pub fn warning(message: &str) {
    say("warning", AnsiColor::Yellow.on_default().bold(), &printable(message));
}

pub fn warnings(messages: impl IntoIterator<Item = impl AsRef<str>>) {
    for message in messages {
        warning(message.as_ref());
    }
}

pub fn note(message: &str) {
    say("note", AnsiColor::Cyan.on_default().bold(), &printable(message));
}

pub fn debug(message: &str) {
    say("debug", Style::new().dimmed(), &printable(message));
}

fn say(label: &str, style: Style, text: &str) {
    // There is nowhere left to report that standard error is closed.
    let _ = writeln!(anstream::stderr().lock(), "{style}{label}:{style:#} {text}");
}

/// A line on standard error that rewrites itself, and is gone at the end. It shows once the work
/// has taken a moment. Where standard error is no terminal, it gets a line every ten seconds.
pub struct Progress {
    since: Instant,
    is_shown: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { since: Instant::now(), is_shown: false }
    }

    pub fn show(&mut self, text: &str) {
        let (mut stderr, waited) = (std::io::stderr(), self.since.elapsed());
        let pause = if self.is_shown { 100 } else { 500 };
        if waited.as_millis() > pause && stderr.is_terminal() {
            (self.since, self.is_shown) = (Instant::now(), true);
            let _ = write!(stderr, "\r{text}\x1b[K");
        } else if waited.as_secs() >= 10 {
            self.since = Instant::now();
            let _ = writeln!(stderr, "{text}");
        }
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            let _ = write!(std::io::stderr(), "\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
