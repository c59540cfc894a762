//! A slice of the input that one call of a parser reads.

use std::sync::Arc;

use serde::de::DeserializeSeed;

use super::kinds::TypeName;
use super::{Fault, Outline, Position};
use crate::cluster::Origin;

/// How deep an object may nest. Real ones reach about 40, in a CRD's schema.
pub(super) const MOST_DEPTH: usize = 128;

/// How many values the aliases of one piece may stand for.
const MOST_REPLAYED: usize = 1_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Yaml,
}

#[derive(Debug, Clone)]
pub(super) struct Piece {
    pub(super) text: String,
    pub(super) format: Format,
    pub(super) start: Position,
    pub(super) role: Role,
    /// Whether nothing follows the piece, so that a fault in it may mean that the input was cut off.
    pub(super) ends_stream: bool,
}

#[derive(Debug, Clone)]
pub(super) enum Role {
    /// A whole document.
    Document,
    /// An item that was cut out of a list, with the type that the list gives its items, where
    /// that is known by then.
    Item(Option<Arc<TypeName>>),
    /// What is left of a list once its items are cut out.
    Rest(Gap),
}

/// Where items were cut out of a piece.
#[derive(Debug, Clone, Copy)]
pub(super) struct Gap {
    /// The last line before the gap, as the file counts.
    pub(super) after_line: u64,
    pub(super) lines: u64,
}

impl Piece {
    /// Bytes that are not UTF-8 are replaced. They come from comments saved in a legacy
    /// encoding, since no name or label can hold them.
    pub(super) fn new(bytes: Vec<u8>, format: Format, start: Position, role: Role) -> Self {
        let text = encoding_rs::UTF_8.decode_without_bom_handling(&bytes).0.into_owned();
        Self { text, format, start, role, ends_stream: false }
    }

    pub(super) fn parse<'de, S: DeserializeSeed<'de>>(
        &'de self,
        seed: S,
    ) -> Result<S::Value, Fault> {
        let result = match self.format {
            Format::Json => {
                let mut parser = serde_json::Deserializer::from_str(&self.text);
                let value = seed.deserialize(&mut parser);
                value
                    .and_then(|value| parser.end().map(|()| value))
                    .map_err(|error| json_fault(&error))
            }
            Format::Yaml => {
                let read = |parser: serde_saphyr::Deserializer<'de, '_>| seed.deserialize(parser);
                serde_saphyr::with_deserializer_from_str_with_options(
                    &self.text,
                    yaml_options(),
                    read,
                )
                .map_err(|error| yaml_fault(&error))
            }
        };
        result.map_err(|fault| Fault::at(self.in_file(fault.position), fault.cause))
    }

    /// Finds where each value is. Only the YAML parser tells that, and it reads JSON too.
    pub(super) fn outline(&self) -> Option<Outline> {
        serde_saphyr::from_str_with_options(&self.text, yaml_options()).ok()
    }

    /// The position of the value whose path ends in `path`. If that is missing, it is the position
    /// of its parent, or else the start of the piece.
    pub(super) fn position_of(&self, path: &str) -> Position {
        let mut exact = None;
        let mut parent = None;
        let parent_path = path.rsplit_once('.').map_or(path, |(outer, _)| outer);
        if let Some(outline) = self.outline() {
            outline.walk("", &mut |visited, position| {
                if visited.ends_with(path) {
                    exact = Some(position);
                } else if visited.ends_with(parent_path) {
                    parent = Some(position);
                }
            });
        }
        self.in_file(exact.or(parent))
    }

    /// Where the piece starts or, given its outline, an object in the piece.
    pub(super) fn origin(&self, object: Option<&Outline>) -> Origin {
        let line = self.in_file(object.map(|object| object.position)).line;
        Origin { line, ..Origin::default() }
    }

    /// The path and the line of each field of an object in the piece.
    pub(super) fn field_lines(&self, object: &Outline) -> Vec<(String, u64)> {
        let mut fields = Vec::new();
        // What an API server adds is long, and no finding is about it.
        for (key, member) in object.members().iter().filter(|(key, _)| key != "status") {
            member.walk(key, &mut |path, position| {
                if !path.starts_with("metadata.managedFields") {
                    fields.push((path.to_owned(), self.in_file(Some(position)).line));
                }
            });
        }
        fields
    }

    /// Converts a position in the piece to one in its file. `None` stands for the piece's start.
    fn in_file(&self, position: Option<Position>) -> Position {
        let Some(Position { line, column }) = position else { return self.start };
        let column = if line <= 1 { self.start.column - 1 + column } else { column };
        let line = self.start.line + line.saturating_sub(1);
        match self.role {
            Role::Rest(gap) if line > gap.after_line => Position { line: line + gap.lines, column },
            _ => Position { line, column },
        }
    }
}

/// The library's limits suit a config, and not a `List` that has to be read whole. The size of a
/// piece bounds what they would, apart from depth and aliases.
#[doc(hidden)]
pub fn yaml_options() -> serde_saphyr::Options {
    let mut budget = serde_saphyr::Budget::default();
    budget.max_depth = MOST_DEPTH;
    budget.max_events = usize::MAX;
    budget.max_nodes = usize::MAX;
    budget.enforce_alias_anchor_ratio = false;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = MOST_REPLAYED;
    options.with_snippet = false;
    options.emit_comments = false;
    options
}

/// Rewords the parser's complaints that a user could not act on.
#[doc(hidden)]
pub fn yaml_fault(error: &serde_saphyr::Error) -> Fault {
    let position = (error.location())
        .map(|location| Position { line: location.line(), column: location.column() });
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let mut fault = without_position(&message, position);
    if fault.cause.contains("limits breached: Depth") || fault.cause.contains("recursion limit") {
        fault.cause = too_deep();
    } else if fault.cause.contains("total_replayed_events")
        || fault.cause.contains("RecordedAnchorEvents")
    {
        fault.cause =
            format!("its aliases expand to more than the limit of {MOST_REPLAYED} values");
    } else if fault.cause.starts_with("invalid i") {
        fault.cause = "expected a whole number, without quotes".into();
    } else if fault.cause.contains("unknown value")
        || fault.cause.contains("unexpected character: `@")
    {
        fault.cause += "; a value that starts with * or @, such as a schedule, needs quotes";
    }
    fault
}

pub(super) fn too_deep() -> String {
    format!("this value nests deeper than the limit of {MOST_DEPTH} levels")
}

fn json_fault(error: &serde_json::Error) -> Fault {
    let position = Position { line: error.line() as u64, column: error.column().max(1) as u64 };
    if error.is_eof() {
        return Fault::at(position, "the JSON stops in the middle; was the file cut off?");
    }
    // serde_json gives line 0 to an error that has no position.
    without_position(&error.to_string(), if position.line > 0 { Some(position) } else { None })
}

/// Both parsers end their messages with a position, which counts from the start of the piece.
fn without_position(message: &str, position: Option<Position>) -> Fault {
    let cause = message.rsplit_once(" at line ").map_or(message, |(cause, _)| cause);
    Fault { position, cause: cause.into() }
}
