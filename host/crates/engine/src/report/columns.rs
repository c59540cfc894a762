//! The layout of text for a terminal: paragraphs, and tables whose last column is prose that wraps.

use std::fmt::{Formatter, Result};

use anstyle::Style;
use textwrap::core::display_width;

use crate::text::printable;

const GAP: usize = 2;

/// With less room than this beside the other columns, the prose goes below them.
const LEAST_PROSE_WIDTH: usize = 36;

/// How a report is laid out.
#[derive(Debug, Clone, Copy, Default)]
#[doc(hidden)]
pub struct Page {
    /// The width at which lines wrap. With `None` they never do.
    pub width: Option<usize>,
    pub has_colour: bool,
}

/// One row of a table: its aligned cells, and then its prose.
#[doc(hidden)]
pub struct Row {
    pub cells: Vec<(String, Style)>,
    /// Each paragraph starts a new line.
    pub prose: Vec<String>,
}

impl Page {
    /// Takes the width from the formatter, as in `{:100}`. `{:#}` asks for colour.
    pub fn of(f: &Formatter<'_>) -> Self {
        Self { width: f.width().filter(|width| *width > 0), has_colour: f.alternate() }
    }

    /// Makes the text safe to print, and styles it. All text of a report must go through here.
    pub fn styled(self, text: &str, style: Style) -> String {
        let text = printable(text);
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.into() }
    }

    /// Writes a paragraph, whose later lines are indented a little further.
    pub fn paragraph(
        self,
        f: &mut Formatter<'_>,
        indent: usize,
        text: &str,
        style: Style,
    ) -> Result {
        for line in self.wrap(text, indent) {
            writeln!(f, "{:indent$}{}", "", self.styled(&line, style))?;
        }
        Ok(())
    }

    /// Writes a paragraph with no style.
    pub fn plain(self, f: &mut Formatter<'_>, indent: usize, text: &str) -> Result {
        self.paragraph(f, indent, text, Style::new())
    }

    /// Writes a paragraph in bold, with no indent.
    pub fn heading(self, f: &mut Formatter<'_>, text: &str) -> Result {
        self.paragraph(f, 0, text, Style::new().bold())
    }

    /// Writes a table. There is a title for each cell of a row, and a last one for the prose.
    pub fn table(
        self,
        f: &mut Formatter<'_>,
        indent: usize,
        titles: &[&str],
        rows: &[Row],
    ) -> Result {
        let Some((prose_title, titles)) = titles.split_last() else { return Ok(()) };
        let width_of = |(column, title): (usize, &&str)| {
            let cells = rows.iter().map(|row| display_width(&printable(&row.cells[column].0)));
            cells.fold(display_width(&printable(title)), usize::max) + GAP
        };
        let widths: Vec<usize> = titles.iter().enumerate().map(width_of).collect();
        let beside = indent + widths.iter().sum::<usize>();
        let fits_beside = self.width.is_none_or(|width| width >= beside + LEAST_PROSE_WIDTH);
        let margin = if fits_beside { beside } else { indent + 2 * GAP };

        let dimmed = Style::new().dimmed();
        let header = Row {
            cells: titles.iter().map(|&title| (title.into(), dimmed)).collect(),
            prose: if fits_beside { vec![(*prose_title).into()] } else { Vec::new() },
        };
        for (row, prose_style) in
            [(&header, dimmed)].into_iter().chain(rows.iter().map(|row| (row, Style::new())))
        {
            let mut line = " ".repeat(indent);
            for ((text, style), width) in row.cells.iter().zip(&widths) {
                line += &self.styled(text, *style);
                line += &" ".repeat(width - display_width(&printable(text)));
            }
            let mut prose = row
                .prose
                .iter()
                .flat_map(|text| self.wrap(text, margin))
                .map(|line| self.styled(&line, prose_style));
            if fits_beside {
                line.extend(prose.next());
            }
            writeln!(f, "{}", line.trim_end())?;
            for line in prose {
                writeln!(f, "{:margin$}{line}", "")?;
            }
        }
        Ok(())
    }

    /// Breaks lines only at spaces, so that names and times can be copied.
    pub(crate) fn wrap(self, text: &str, margin: usize) -> Vec<String> {
        let width = self.width.map_or(usize::MAX, |width| width.saturating_sub(margin).max(20));
        let options = textwrap::Options::new(width)
            .subsequent_indent("  ")
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::wrap(&printable(text), options).into_iter().map(String::from).collect()
    }
}
