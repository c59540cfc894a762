//! What a plugin says, kept within bounds.

use mortise_engine::plan::LogLine;

const MOST_MESSAGE_BYTES: usize = 1000;
const MOST_DEBUG_LINES: usize = 1000;
const MOST_WARNINGS: usize = 20;

#[derive(Debug, Default)]
pub(crate) struct Log {
    lines: Vec<LogLine>,
    warnings: Vec<String>,
    debug_lines: usize,
    /// The plugin has said something since this was last cleared, even if only what it has said before.
    pub(crate) was_written: bool,
    has_more_warnings: bool,
    /// What the plugin gave as the cause of a crash that it saw coming.
    pub(crate) last_words: Option<String>,
}

impl Log {
    /// Makes a log that has these lines already.
    pub(crate) fn starting_with(lines: &[LogLine]) -> Self {
        let mut log = Self::default();
        for line in lines {
            match line {
                LogLine::Warning(message) => log.warn(message.clone()),
                LogLine::Debug(message) => log.debug(message.clone()),
                _ => {}
            }
        }
        log
    }

    pub(crate) fn debug(&mut self, message: String) {
        self.was_written = true;
        self.debug_lines += 1;
        if self.debug_lines <= MOST_DEBUG_LINES {
            self.lines.push(LogLine::Debug(clip(message)));
        }
    }

    pub(crate) fn warn(&mut self, message: String) {
        self.was_written = true;
        let message = clip(message);
        if self.warnings.contains(&message) {
            return;
        }
        if self.warnings.len() < MOST_WARNINGS {
            self.warnings.push(message.clone());
            self.lines.push(LogLine::Warning(message));
        } else {
            self.has_more_warnings = true;
        }
    }

    pub(crate) fn finish(mut self) -> Vec<LogLine> {
        if let Some(dropped @ 1..) = self.debug_lines.checked_sub(MOST_DEBUG_LINES) {
            self.lines.push(LogLine::Debug(format!("({dropped} more lines were dropped)")));
        }
        if self.has_more_warnings {
            self.lines.push(LogLine::Warning("(more warnings were dropped)".into()));
        }
        self.lines
    }
}

/// Cuts a message short, and frees the rest: a plan keeps one for each node.
pub(crate) fn clip(message: String) -> String {
    if message.len() <= MOST_MESSAGE_BYTES {
        return message;
    }
    format!("{}…", &message[..message.floor_char_boundary(MOST_MESSAGE_BYTES)])
}
