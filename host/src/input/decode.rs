//! Turns one piece into objects of the snapshot.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess};
use serde_json::Value;

use super::dump;
use super::dump_note::DumpNote;
use super::error::DUMP_COMMAND;
use super::facts::{FrozenFact, Sighting};
use super::header::{Header, Shape};
use super::interner::Interner;
use super::kinds::{Meaning, TypeName};
use super::merge::Skipped;
use super::piece::{Format, Piece, Role};
use super::raw::{CatalogFault, Object, Parsed, RawOf, Str};
use super::variables::quoted_in_brackets;
use super::{Fault, Outline, fields, shutdown};
use crate::cluster::{Catalog, FactSource, Field, Kind, Record, SettingsFile};

/// What a piece, or an item in it, turned out to be.
#[derive(Debug)]
pub(super) enum Outcome {
    Object(Object),
    Settings(Box<SettingsFile>),
    Record(Box<Record>),
    Frozen(Box<FrozenFact>),
    Note(Box<DumpNote>),
    /// With the line on which it starts.
    Catalog(Box<Catalog>, u64),
    /// Like the next, it comes beside the outcome of its object.
    Sighting(Box<Sighting>),
    Dumped(Box<super::left_out::Line>),
    OtherKind,
    /// The end of a list, and the type that it gives its items.
    List(Option<Arc<TypeName>>),
    /// A list says that it goes on.
    MorePages,
    /// An item that waits for its list to name a type.
    Untyped(Option<Box<Piece>>),
    /// Sound YAML or JSON that is not meant for Kubernetes.
    Foreign(Fault),
    /// In place of an error, from a lenient decoder.
    Skipped(Box<Skipped>),
}

#[derive(Debug)]
pub(super) struct Decoder {
    interner: Interner,
    fields: Vec<Field>,
    pub(super) is_for_lint: bool,
    /// It goes on after a piece that it cannot read.
    pub(super) is_lenient: bool,
    pub(super) is_for_dump: bool,
    /// Those whose objects it looks for, each with the bytes that it has kept.
    pub(super) facts: Vec<(Arc<FactSource>, usize)>,
}

#[derive(Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
    #[serde(default)]
    metadata: Value,
}

impl Decoder {
    pub(super) fn new(fields: Vec<Field>) -> Self {
        Self {
            interner: Interner::default(),
            fields,
            is_for_lint: false,
            is_lenient: false,
            is_for_dump: false,
            facts: Vec::new(),
        }
    }

    pub(super) fn decode(
        &mut self,
        piece: Piece,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), Fault> {
        let (line, before) = (piece.start.line, outcomes.len());
        let has_variables =
            self.is_for_lint && piece.format == Format::Yaml && piece.text.contains("${");
        let quoted =
            has_variables.then(|| Piece { text: quoted_in_brackets(&piece.text), ..piece.clone() });
        let result = self.decode_as_written(piece, outcomes).or_else(|fault| {
            outcomes.truncate(before);
            quoted.and_then(|piece| self.decode_as_written(piece, outcomes).ok()).ok_or(fault)
        });
        match result {
            Err(fault) if self.is_lenient => {
                outcomes.truncate(before);
                outcomes.push(Outcome::Skipped(Skipped::Faulty(line, fault).into()));
                Ok(())
            }
            result => result,
        }
    }

    fn decode_as_written(
        &mut self,
        piece: Piece,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), Fault> {
        let header = Header::of(&piece).map_err(|fault| explain(fault, &piece))?;
        let type_name = match (header.type_name(), &piece.role) {
            (Some(type_name), _) if self.is_lenient && type_name.is_old_karpenter() => {
                let object = piece.parse(PhantomData::<Value>).unwrap_or_default();
                let name = object["metadata"]["name"].as_str().map(String::from);
                let skipped = Skipped::OldApi { line: piece.start.line, type_name, name };
                outcomes.push(Outcome::Skipped(skipped.into()));
                return Ok(());
            }
            (Some(type_name), _) => type_name,
            (None, Role::Item(Some(type_name))) if header.shape == Shape::Map => {
                (**type_name).clone()
            }
            (None, Role::Item(None)) if header.shape == Shape::Map => {
                outcomes.push(Outcome::Untyped(Some(Box::new(piece))));
                return Ok(());
            }
            (None, Role::Document) if header.is_configz => {
                let settings = piece.parse(RawOf(Some(Kind::Settings)))?;
                outcomes.push(self.convert(settings, &Value::Null, None, &piece)?);
                return Ok(());
            }
            (None, _) => {
                outcomes.extend(untyped(&header, &piece)?);
                return Ok(());
            }
        };
        self.typed(&type_name, &piece, outcomes).map_err(|fault| explain(fault, &piece))
    }

    /// One object whose kind is known.
    pub(super) fn object(&mut self, kind: Kind, piece: &Piece) -> Result<Object, Fault> {
        let parsed = piece
            .parse(RawOf(Some(kind)))
            .map_err(|fault| fault.naming(&format!("{kind:?}"), piece))?;
        let whole = if self.reads_fields_of(Some(kind)) || parsed.needs_whole() {
            piece.parse(PhantomData)?
        } else {
            Value::Null
        };
        match self.convert(parsed, &whole, None, piece)? {
            Outcome::Object(object) => Ok(object),
            _ => Err(Fault::at(piece.start, format!("this is no {kind:?}"))),
        }
    }

    fn typed(
        &mut self,
        type_name: &TypeName,
        piece: &Piece,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), Fault> {
        let kind = match type_name
            .meaning(self.is_for_lint)
            .map_err(|cause| Fault::at(piece.start, cause))?
        {
            Meaning::List => return self.list(type_name, piece, outcomes),
            _ if matches!(piece.role, Role::Rest(_)) => return Err(no_list_kind(piece)),
            Meaning::Ours(kind) => Some(kind),
            Meaning::Other => None,
        };
        let raw = piece.parse(RawOf(kind)).map_err(|fault| fault.naming(&type_name.kind, piece))?;
        let whole = if self.needs_whole(type_name, kind) || raw.needs_whole() {
            piece.parse(PhantomData)?
        } else {
            Value::Null
        };
        let outline = kind.is_some_and(has_field_lines).then(|| piece.outline()).flatten();
        let outcome = self.convert(raw, &whole, outline.as_ref(), piece)?;
        self.deliver(outcome, (type_name, kind), &whole, outcomes);
        Ok(())
    }

    /// Reads the items that the cutter left in a list: one pass for their kinds, and one for them.
    fn list(
        &mut self,
        type_name: &TypeName,
        piece: &Piece,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), Fault> {
        let item_type = type_name.of_items();
        let List::<Header> { items, metadata } = piece.parse(PhantomData)?;
        let headers = items.unwrap_or_default();
        if metadata["continue"].as_str().is_some_and(|token| !token.is_empty()) {
            outcomes.push(Outcome::MorePages);
        }
        let kind_of = |(index, header): (usize, &Header)| {
            let fault = |cause: &str| Fault::at(piece.start, format!("items[{index}]: {cause}"));
            let type_name = header.type_name().or_else(|| item_type.clone());
            let type_name =
                type_name.ok_or_else(|| fault("this item has no apiVersion and kind"))?;
            match type_name.meaning(self.is_for_lint).map_err(|cause| fault(&cause))? {
                Meaning::Ours(kind) => Ok((type_name, Some(kind))),
                Meaning::Other => Ok((type_name, None)),
                Meaning::List => Err(fault("lists are nested too deeply; pass the inner one")),
            }
        };
        let (type_names, kinds): (Vec<_>, Vec<_>) =
            headers.iter().enumerate().map(kind_of).collect::<Result<_, _>>()?;
        if !kinds.is_empty() {
            let (raws, mut wholes) = (piece.parse(ItemsOf(&kinds))?, Vec::new());
            if type_names
                .iter()
                .zip(&kinds)
                .any(|(type_name, kind)| self.needs_whole(type_name, *kind))
                || raws.iter().any(Parsed::needs_whole)
            {
                wholes = piece.parse(PhantomData::<List<Value>>)?.items.unwrap_or_default();
            }
            let outline = (self.is_for_lint
                || kinds.iter().flatten().copied().any(has_field_lines))
            .then(|| piece.outline())
            .flatten();
            let outlines = outline
                .as_ref()
                .and_then(|list| list.member("items"))
                .map_or(&[][..], Outline::items);
            for (index, raw) in raws.into_iter().enumerate() {
                let whole = wholes.get(index).unwrap_or(&Value::Null);
                let outcome = self.convert(raw, whole, outlines.get(index), piece)?;
                self.deliver(outcome, (&type_names[index], kinds[index]), whole, outcomes);
            }
        }
        // A list within a list says nothing of the outer one's items.
        if !matches!(piece.role, Role::Item(_)) {
            outcomes.push(Outcome::List(item_type.map(Arc::new)));
        }
        Ok(())
    }

    fn reads_fields_of(&self, kind: Option<Kind>) -> bool {
        self.fields.iter().any(|field| Some(field.kind) == kind)
    }

    fn needs_whole(&self, type_name: &TypeName, kind: Option<Kind>) -> bool {
        self.reads_fields_of(kind)
            || self.is_for_dump
                && kind.is_some_and(|kind| !matches!(kind, Kind::Fact | Kind::Catalog))
            || self.facts.iter().any(|(fact, _)| type_name.query_of(fact).is_some())
    }

    /// With what facts and a dump keep of the object.
    fn deliver(
        &mut self,
        outcome: Outcome,
        (type_name, kind): (&TypeName, Option<Kind>),
        whole: &Value,
        outcomes: &mut Vec<Outcome>,
    ) {
        for (place, (fact, kept_bytes)) in self.facts.iter_mut().enumerate() {
            let sighting = type_name
                .query_of(fact)
                .map(|query| Sighting::new(place, query, whole, kept_bytes));
            outcomes.extend(sighting.map(|each| Outcome::Sighting(each.into())));
        }
        if let Some(kind) = kind.filter(|_| self.is_for_dump) {
            let line = |body| {
                Outcome::Dumped(dump::line(type_name, kind, whole, body, &self.fields).into())
            };
            match &outcome {
                Outcome::Object(object) => outcomes.push(line(Some(&object.body))),
                Outcome::Record(_) => outcomes.push(line(None)),
                _ => {}
            }
        }
        outcomes.push(outcome);
    }

    fn convert(
        &mut self,
        parsed: Parsed<'_>,
        whole: &Value,
        outline: Option<&Outline>,
        piece: &Piece,
    ) -> Result<Outcome, Fault> {
        let raw = match parsed {
            Parsed::Object(raw) => raw,
            Parsed::Own(kind, object) => {
                return own_object(kind, object).map_err(|cause| Fault::at(piece.start, cause));
            }
            Parsed::Fact(fact) => {
                let fact = fact.checked().map_err(|cause| Fault::at(piece.start, cause))?;
                return Ok(Outcome::Frozen(fact.into()));
            }
            Parsed::Catalog(catalog) => {
                let catalog = catalog.convert(&mut self.interner);
                let catalog = catalog.map_err(|fault| locate(&fault, piece))?;
                return Ok(Outcome::Catalog(catalog.into(), piece.start.line));
            }
            Parsed::OtherKind => return Ok(Outcome::OtherKind),
            Parsed::Settings(document) => {
                let declaration = shutdown::allowing_for_variables(
                    shutdown::of_document(&document),
                    &document.to_string(),
                );
                let origin = piece.origin(outline, false);
                return Ok(Outcome::Settings(Box::new(SettingsFile {
                    is_named: false,
                    declaration,
                    origin,
                })));
            }
        };
        let fields = fields::extract(whole, raw.kind(), &self.fields, &mut self.interner);
        let origin = piece.origin(outline, has_field_lines(raw.kind()));
        match raw.convert(whole, fields, origin, &mut self.interner) {
            Ok(object) => Ok(Outcome::Object(object)),
            Err(cause) => Err(Fault::at(piece.start, cause)),
        }
    }
}

fn own_object(kind: Kind, object: Value) -> Result<Outcome, String> {
    Ok(match kind {
        Kind::Dump => Outcome::Note(
            serde_json::from_value(object)
                .map_err(|error| format!("this Dump cannot be read: {error}"))?,
        ),
        _ if object["metadata"]["name"] == Record::CONFIG_MAP => {
            Outcome::Record(Record::of_any_config_map(&object).into())
        }
        _ => Outcome::OtherKind,
    })
}

fn locate(CatalogFault { path, cause }: &CatalogFault, piece: &Piece) -> Fault {
    Fault::at(piece.position_of(path), format!("Catalog: {path}: {cause}"))
}

/// Whether `lint` points at its fields.
fn has_field_lines(kind: Kind) -> bool {
    matches!(kind, Kind::NodePool | Kind::EC2NodeClass)
}

impl Fault {
    /// A line number is of little use in a pipe.
    fn naming(mut self, kind: &str, piece: &Piece) -> Self {
        if let Ok(object) = piece.parse(PhantomData::<Value>)
            && let Some(name) = object["metadata"]["name"].as_str()
        {
            let namespace = object["metadata"]["namespace"].as_str().map(|each| format!("{each}/"));
            self.cause = format!("{kind} {}{name}: {}", namespace.unwrap_or_default(), self.cause);
        }
        self
    }
}

/// Judges a piece that does not name its type.
fn untyped(header: &Header, piece: &Piece) -> Result<Option<Outcome>, Fault> {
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

/// kubectl prints `kind` after `items`, so this is the only sign that YAML ends too soon.
fn no_list_kind(piece: &Piece) -> Fault {
    Fault::at(
        piece.start,
        "the list that starts here has no apiVersion or no `kind: List`, which kubectl prints \
         after the items; was the file cut off?",
    )
}

/// Adds the likely cause to a parser's complaint.
fn explain(fault: Fault, piece: &Piece) -> Fault {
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

/// Reads a list whose items are of known kinds.
#[derive(Clone, Copy)]
struct ItemsOf<'a>(&'a [Option<Kind>]);

impl<'de> DeserializeSeed<'de> for ItemsOf<'_> {
    type Value = Vec<Parsed<'de>>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for ItemsOf<'_> {
    type Value = Vec<Parsed<'de>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(key) = list.next_key::<Str<'de>>()? {
            if &*key == "items" {
                items = list.next_value_seed(self)?;
            } else {
                list.next_value::<IgnoredAny>()?;
            }
        }
        Ok(items)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let read =
            self.0.iter().filter_map(|kind| items.next_element_seed(RawOf(*kind)).transpose());
        let raws = read.collect::<Result<_, _>>()?;
        items.next_element::<IgnoredAny>()?;
        Ok(raws)
    }
}
