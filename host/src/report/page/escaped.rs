//! Text in HTML.

use std::fmt::{Display, Formatter, Result};

use crate::text::printable;

/// Displays as text, both between tags and in a quoted attribute. Every name and message goes through it.
pub(super) struct Escaped<'a>(pub(super) &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        printable(self.0).chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c)),
            c => std::fmt::Write::write_char(f, c),
        })
    }
}
