//! Turns a template of text into YAML, in which each expression is a variable.
//!
//! Invariant: every line keeps its number, so a finding points at the template's own line.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::choices::Choices;
use super::tags::{self, Part, Placed};
use super::{Dialect, Lines, Readings, variable};
use crate::input::variables::quoted_in_brackets;

/// The values of these keys are read as maps, so a variable there must be one too.
pub(super) const MAPS: [&str; 8] = [
    "metadata",
    "labels",
    "annotations",
    "spec",
    "template",
    "selector",
    "matchLabels",
    "nodeSelector",
];

/// Gives the text of an expression, where that is known.
pub(super) type Resolve<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Returns `None` if the template's tags do not pair up.
pub(super) fn readings(text: &str, dialect: Dialect, resolve: Resolve<'_>) -> Option<Readings> {
    let (parts, numbers) = (tags::parse(text, dialect)?, Lines::of(text));
    let (texts, is_complete) = Choices::readings(|choices| {
        let mut page = Page {
            numbers: &numbers,
            resolve,
            lines: vec![String::new(); numbers.count()],
            blocks: BTreeMap::new(),
        };
        page.write(&parts, choices);
        page.finish()
    });
    Some(Readings { texts, is_complete })
}

/// One reading, as it is being written.
struct Page<'a> {
    numbers: &'a Lines,
    resolve: Resolve<'a>,
    lines: Vec<String>,
    /// The lines at whose end an expression prints lines of its own, each with their indent and the variable.
    blocks: BTreeMap<usize, (usize, String)>,
}

impl Page<'_> {
    fn write(&mut self, parts: &[Placed<'_>], choices: &mut Choices) {
        for (offset, part) in parts {
            let index = self.numbers.index_at(*offset);
            match part {
                Part::Text(text) => {
                    for (line, piece) in self.lines[index..].iter_mut().zip(text.split('\n')) {
                        line.push_str(piece.trim_end_matches('\r'));
                    }
                }
                Part::Expression(expression) => self.write_expression(index, expression),
                Part::Boundary if self.lines[index].trim().is_empty() => {
                    self.lines[index] = "---".into()
                }
                Part::Boundary | Part::Fail => {}
                Part::Choice { condition, then, otherwise } => {
                    choices.branch(*offset, condition, !otherwise.is_empty(), |choices, holds| {
                        self.write(if holds { then } else { otherwise }, choices)
                    });
                }
            }
        }
    }

    fn write_expression(&mut self, index: usize, expression: &str) {
        static INDENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\b(n?)indent (\d{1,2})\b").expect("it is a valid pattern")
        });
        let line = &mut self.lines[index];
        if let Some(known) = (self.resolve)(expression) {
            return line.push_str(&known);
        }
        let indent = INDENT
            .captures(expression)
            .and_then(|found| Some((!found[1].is_empty(), found[2].parse::<usize>().ok()?)));
        let column = match indent {
            Some((true, column)) => column,
            Some((false, more)) if line.trim().is_empty() => line.len() + more,
            None if line.trim().is_empty() => line.len(),
            _ => return line.push_str(&variable(expression)),
        };
        if line.trim().is_empty() {
            line.push_str(&variable(expression));
        }
        self.blocks.insert(index, (column, variable(expression)));
    }

    fn finish(mut self) -> String {
        // An expression at the start of a line that has more text is only a part of that line.
        self.blocks.retain(|index, (_, name)| {
            !self.lines[*index].contains(&*name) || self.lines[*index].trim() == name
        });
        for (index, (_, name)) in &self.blocks {
            if self.lines[*index].trim() == name {
                self.lines[*index].clear();
            }
        }
        for (index, (column, name)) in self.blocks.clone() {
            self.lines[index] = self.with_block(index, column, &name);
        }
        for line in &mut self.lines {
            // The YAML within user data is parsed only as it stands.
            if line.contains("${") && !line.contains(['"', '\'']) {
                *line = quoted_in_brackets(line);
            }
            if let Some((key, value)) = line.split_once(": ")
                && MAPS.contains(&key.trim_start_matches([' ', '-']))
                && value.trim_start().starts_with("${")
                && value.trim_end().ends_with('}')
            {
                *line = format!("{key}: {{\"{0}\": \"{0}\"}}", value.trim());
            }
        }
        self.lines.join("\n")
    }

    /// Makes a line's block what its neighbours are: items of a list, keys of a map, or a whole value.
    fn with_block(&self, index: usize, column: usize, name: &str) -> String {
        let is_outer = |line: &&String| {
            !line.trim().is_empty()
                && !line.trim_start().starts_with('#')
                && indent_of(line) <= column
        };
        let before = self.lines[..index].iter().rfind(is_outer).map_or("", String::as_str);
        let after = self.lines[index + 1..].iter().find(is_outer).map_or("", String::as_str);
        let next_block = self.blocks.range(index + 1..).next().filter(|(next, _)| {
            self.lines[index + 1..=**next].iter().all(|line| line.trim().is_empty())
        });
        let has_sibling_block = next_block.is_some_and(|(_, (other, _))| *other == column);
        let is_sibling = |line: &str| !line.is_empty() && indent_of(line) == column;
        let is_item = |line: &str| is_sibling(line) && line.trim_start().starts_with("- ");
        let (own, padding) = (&self.lines[index], " ".repeat(column));
        if !own.trim().is_empty() {
            // The line has no room for an entry of its own beside the ones that follow.
            let is_continued = column > indent_of(own) && (is_sibling(after) || has_sibling_block)
                || is_item(after);
            let takes_a_value =
                own.trim_end().ends_with([':', '-']) && !own.trim_end().ends_with("|-");
            return if takes_a_value && !is_continued {
                format!("{} {name}", own.trim_end())
            } else {
                own.clone()
            };
        }
        let opened =
            before.trim_end().strip_suffix(':').map(|key| key.trim_start_matches([' ', '-']));
        let is_first = opened.is_some()
            && self.lines[..index]
                .iter()
                .rfind(|line| !line.trim().is_empty())
                .is_some_and(|line| line == before);
        let is_in_map = opened.is_some_and(|key| MAPS.contains(&key));
        match () {
            () if is_item(before) || is_item(after) || is_first && is_sibling(before) => {
                format!("{padding}- {name}")
            }
            () if is_first && !is_in_map && has_sibling_block => String::new(),
            () if is_first && !is_in_map && !is_sibling(after) => format!("{padding}{name}"),
            // Two blocks of one map may print the same expression.
            () => format!("{padding}{name}{index}: {name}"),
        }
    }
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
