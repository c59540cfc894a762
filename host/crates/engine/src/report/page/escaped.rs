//! Text in HTML.

use std::fmt::{Display, Formatter, Result, Write};

use crate::text::printable;

/// Displays as text, both between tags and in a quoted attribute. Every name and message goes through it.
pub(super) struct Escaped<'a>(pub(super) &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for c in printable(self.0).chars() {
            match c {
                '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(c))?,
                c => f.write_char(c)?,
            }
        }
        Ok(())
    }
}
