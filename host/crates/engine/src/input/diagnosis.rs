//! Tells the user what is likely wrong with a piece that cannot be decoded.

use std::marker::PhantomData;

use serde_json::Value;

use super::Fault;
use super::decode::Outcome;
use super::error::DUMP_COMMAND;
use super::header::{Header, Shape};
use super::piece::{Format, Piece, Role};

impl Fault {
    /// Adds the name of the object, since a line number is of little use in a pipe.
    pub(super) fn naming(mut self, kind: &str, piece: &Piece) -> Self {
        if let Ok(object) = piece.parse(PhantomData::<Value>)
            && let Some(name) = object["metadata"]["name"].as_str()
        {
            let namespace =
                object["metadata"]["namespace"].as_str().map(|namespace| format!("{namespace}/"));
            self.cause = format!("{kind} {}{name}: {}", namespace.unwrap_or_default(), self.cause);
        }
        self
    }
}

/// Judges a piece that does not name its type. It is an error if the piece looks meant for
/// Kubernetes, and an empty document has no outcome.
pub(super) fn untyped(header: &Header, piece: &Piece) -> Result<Option<Outcome>, Fault> {
    let not_an_object = Fault::at(
        piece.start,
        match (&header.api_version, &header.kind) {
            (None, Some(kind)) => format!("this {kind} has no apiVersion"),
            (Some(_), None) => "this is not a Kubernetes object: it has no kind".into(),
            _ => "this is not a Kubernetes object with an apiVersion and a kind".into(),
        },
    )
    .with_hint(&format!(
        "make a dump with `mortise dump`, or with -o yaml or -o json, as in: {DUMP_COMMAND}"
    ));
    match (header.shape, &piece.role) {
        (_, Role::Rest(_)) => Err(no_list_kind(piece)),
        _ if header.has_items => Err(no_list_kind(piece)),
        (_, Role::Item(_)) => Err(not_an_object),
        _ if header.has_metadata => Err(not_an_object),
        (Shape::Null, _) => Ok(None),
        _ => Ok(Some(Outcome::Foreign(
            not_an_object.with_hint("if it is a config of mortise, give it to --config"),
        ))),
    }
}

/// kubectl prints `kind` after `items`, so a list without one is the only sign that YAML ends too soon.
pub(super) fn no_list_kind(piece: &Piece) -> Fault {
    Fault::at(
        piece.start,
        "the list that starts here has no apiVersion or no `kind: List`, which kubectl prints \
         after the items; was the file cut off?",
    )
}

/// Adds the likely cause to a parser's complaint.
pub(super) fn explain(fault: Fault, piece: &Piece) -> Fault {
    let first_line = piece.text.lines().next().unwrap_or_default();
    let mut words = first_line.split_whitespace();
    if piece.format == Format::Json {
        fault
    } else if matches!(words.next(), Some("NAME" | "NAMESPACE" | "Name:")) {
        Fault::at(
            piece.start,
            "this is kubectl's output for people, which leaves out what a plan needs",
        )
        .with_hint(&format!(
            "make a dump with `mortise dump`, or with -o yaml or -o json, as in: {DUMP_COMMAND}"
        ))
    } else if matches!(
        first_line.split(':').next(),
        Some("Warning" | "error" | "Error from server (Forbidden)")
    ) {
        Fault::at(
            piece.start,
            "this line is a message of kubectl's; make the dump again without 2>&1",
        )
    } else if piece.ends_stream && matches!(piece.role, Role::Item(_)) {
        fault.with_hint("the input ends in this item; was it cut off?")
    } else if piece.text.contains("{{") && matches!(piece.role, Role::Document) {
        fault.with_hint("if this is a template, render it first, for example with `helm template`")
    } else if piece.text.lines().filter(|line| line.starts_with("apiVersion:")).count() > 1 {
        fault.with_hint("put a line of `---` between documents")
    } else {
        fault
    }
}
