//! Turns one piece into objects of the snapshot.
//!
//! A piece is parsed twice: `header` reads as far as its type, and `raw` then reads the fields that
//! matter for that type. Only a few objects are also parsed into a JSON tree, here called `whole`,
//! because that is far slower. For all others `whole` is `null`.

use std::cell::LazyCell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use index_vec::IndexVec;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess};
use serde_json::Value;

use super::diagnosis::{explain, no_list_kind, untyped};
use super::dump;
use super::dump_note::DumpNote;
use super::facts::{FactIndex, FactObject, FrozenFact};
use super::header::{Header, Shape};
use super::interner::Interner;
use super::kinds::{Meaning, TypeName};
use super::merge::Skipped;
use super::piece::{Format, Piece, Role};
use super::raw::{CatalogFault, Object, Parsed, RawOf, Str};
use super::variables::quoted_in_brackets;
use super::{Fault, Outline, fields, shutdown};
use crate::cluster::PolicyObject;
use crate::cluster::preparation::TEMPLATE_HASH;
use crate::cluster::{Catalog, FactSource, Field, Kind, Purpose, Record, SettingsFile};

/// What a piece, or an item in it, turned out to be.
#[derive(Debug)]
pub(super) enum Outcome {
    Object(Object),
    Settings(Box<SettingsFile>),
    Record(Box<Record>),
    Frozen(Box<FrozenFact>),
    /// A policy. It has the outcome [`Self::OtherKind`] too.
    Policy(Box<PolicyObject>),
    Note(Box<DumpNote>),
    /// A catalog, and the line on which it starts.
    Catalog(Box<Catalog>, u64),
    /// What a fact keeps of an object. The object has an outcome of its own too.
    FactObject(Box<FactObject>),
    /// What a dump keeps of an object. The object has an outcome of its own too.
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
    /// A piece that could not be read, under [`OnFault::Skip`].
    Skipped(Box<Skipped>),
}

/// One thread's state for decoding. It lasts from stream to stream, so that their objects share
/// strings.
#[derive(Debug)]
pub(super) struct Decoder {
    interner: Interner,
    fields: Vec<Field>,
    purpose: Purpose,
    on_fault: OnFault,
    /// The facts whose objects are looked for in this stream.
    facts: IndexVec<FactIndex, WantedFact>,
}

/// What a decoder does with a piece that it cannot read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum OnFault {
    Fail,
    /// It reports the piece as [`Outcome::Skipped`], and goes on.
    Skip,
}

#[derive(Debug)]
struct WantedFact {
    source: Arc<FactSource>,
    /// How much this decoder has kept for the fact, of this stream.
    kept_bytes: usize,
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
            purpose: Purpose::Plan,
            on_fault: OnFault::Fail,
            facts: IndexVec::new(),
        }
    }

    pub(super) fn begin_stream(
        &mut self,
        purpose: Purpose,
        on_fault: OnFault,
        facts: &[Arc<FactSource>],
    ) {
        self.purpose = purpose;
        self.on_fault = on_fault;
        self.facts = facts
            .iter()
            .map(|source| WantedFact { source: source.clone(), kept_bytes: 0 })
            .collect();
    }

    /// Appends what the piece holds to `outcomes`.
    pub(super) fn decode(
        &mut self,
        piece: Piece,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), Fault> {
        let line = piece.start.line;
        let length_before = outcomes.len();
        // A manifest may be invalid YAML only because of its variables. `lint` then tries once more
        // with those in quotes, but reports the fault of the text as it was written.
        let has_variables = self.purpose == Purpose::Lint
            && piece.format == Format::Yaml
            && piece.text.contains("${");
        let quoted = if has_variables {
            Some(Piece { text: quoted_in_brackets(&piece.text), ..piece.clone() })
        } else {
            None
        };
        let Err(fault) = self.decode_as_written(piece, outcomes) else { return Ok(()) };
        if let Some(quoted) = quoted {
            outcomes.truncate(length_before);
            if self.decode_as_written(quoted, outcomes).is_ok() {
                return Ok(());
            }
        }
        outcomes.truncate(length_before);
        match self.on_fault {
            OnFault::Fail => Err(fault),
            OnFault::Skip => {
                outcomes.push(Outcome::Skipped(Skipped::Faulty(line, fault).into()));
                Ok(())
            }
        }
    }

    fn decode_as_written(
        &mut self,
        piece: Piece,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<(), Fault> {
        let header = Header::of(&piece).map_err(|fault| explain(fault, &piece))?;
        let type_name = match (header.type_name(), &piece.role) {
            (Some(type_name), _)
                if self.on_fault == OnFault::Skip && type_name.is_old_karpenter() =>
            {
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

    /// Decodes one object whose kind is known.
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
            .meaning(self.purpose)
            .map_err(|error| Fault::at(piece.start, error.to_string()))?
        {
            Meaning::List => return self.list(type_name, piece, outcomes),
            _ if matches!(piece.role, Role::Rest(_)) => return Err(no_list_kind(piece)),
            Meaning::Ours(Kind::Service) if self.purpose == Purpose::Lint => {
                kind_for_lint(&piece.parse(PhantomData).unwrap_or_default())
            }
            Meaning::Ours(kind) => Some(kind),
            Meaning::Other => None,
        };
        let raw = piece.parse(RawOf(kind)).map_err(|fault| fault.naming(&type_name.kind, piece))?;
        let whole = if self.needs_whole(type_name, kind) || raw.needs_whole() {
            piece.parse(PhantomData)?
        } else {
            Value::Null
        };
        let outline = if kind.is_some_and(has_field_lines) { piece.outline() } else { None };
        let outcome = self.convert(raw, &whole, outline.as_ref(), piece)?;
        self.deliver(outcome, type_name, kind, &whole, outcomes);
        Ok(())
    }

    /// Reads the items that the cutter left in a list: one pass for their kinds, and one for their
    /// fields.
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
        let trees = LazyCell::new(|| piece.parse(PhantomData::<Value>).unwrap_or_default());
        let kind_of = |(index, header): (usize, &Header)| {
            let fault = |cause: &str| Fault::at(piece.start, format!("items[{index}]: {cause}"));
            let type_name = header.type_name().or_else(|| item_type.clone());
            let type_name =
                type_name.ok_or_else(|| fault("this item has no apiVersion and kind"))?;
            match type_name.meaning(self.purpose).map_err(|error| fault(&error.to_string()))? {
                Meaning::Ours(Kind::Service) if self.purpose == Purpose::Lint => {
                    Ok((type_name, kind_for_lint(&trees["items"][index])))
                }
                Meaning::Ours(kind) => Ok((type_name, Some(kind))),
                Meaning::Other => Ok((type_name, None)),
                Meaning::List => Err(fault("lists are nested too deeply; pass the inner one")),
            }
        };
        let (type_names, kinds): (Vec<_>, Vec<_>) =
            headers.iter().enumerate().map(kind_of).collect::<Result<_, _>>()?;
        if !kinds.is_empty() {
            let raws = piece.parse(ItemsOf(&kinds))?;
            let mut wholes = Vec::new();
            if type_names
                .iter()
                .zip(&kinds)
                .any(|(type_name, kind)| self.needs_whole(type_name, *kind))
                || raws.iter().any(Parsed::needs_whole)
            {
                wholes = piece.parse(PhantomData::<List<Value>>)?.items.unwrap_or_default();
            }
            let needs_outline = self.purpose == Purpose::Lint
                || kinds.iter().flatten().copied().any(has_field_lines);
            let outline = if needs_outline { piece.outline() } else { None };
            let outlines = outline
                .as_ref()
                .and_then(|list| list.member("items"))
                .map_or(&[][..], Outline::items);
            for (index, raw) in raws.into_iter().enumerate() {
                let whole = wholes.get(index).unwrap_or(&Value::Null);
                let outcome = self.convert(raw, whole, outlines.get(index), piece)?;
                self.deliver(outcome, &type_names[index], kinds[index], whole, outcomes);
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

    /// Whether the object must also be parsed into a tree, which is far slower than reading its
    /// known fields.
    fn needs_whole(&self, type_name: &TypeName, kind: Option<Kind>) -> bool {
        self.reads_fields_of(kind)
            || type_name.policy_kind().is_some()
            || self.purpose == Purpose::Dump
                && kind.is_some_and(|kind| !matches!(kind, Kind::Fact | Kind::Catalog))
            || self.facts.iter().any(|fact| type_name.query_of(&fact.source).is_some())
    }

    /// Appends the object's outcome, after what facts and a dump keep of the object.
    fn deliver(
        &mut self,
        outcome: Outcome,
        type_name: &TypeName,
        kind: Option<Kind>,
        whole: &Value,
        outcomes: &mut Vec<Outcome>,
    ) {
        for (fact_index, fact) in self.facts.iter_mut_enumerated() {
            if let Some(query) = type_name.query_of(&fact.source) {
                let object = FactObject::new(fact_index, query, whole, &mut fact.kept_bytes);
                outcomes.push(Outcome::FactObject(object.into()));
            }
        }
        if let Some(kind) = type_name.policy_kind() {
            outcomes.push(Outcome::Policy(PolicyObject::of(kind, whole).into()));
        }
        if self.purpose == Purpose::Dump
            && let Some(kind) = kind
        {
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
            Parsed::Own(kind, object) => return own_object(kind, object, piece),
            Parsed::Fact(fact) => {
                let fact =
                    fact.checked().map_err(|error| Fault::at(piece.start, error.to_string()))?;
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
                let origin = piece.origin(outline);
                return Ok(Outcome::Settings(Box::new(SettingsFile {
                    is_named: false,
                    declaration,
                    origin,
                })));
            }
        };
        let fields = fields::extract(whole, raw.kind(), &self.fields, &mut self.interner);
        let mut origin = piece.origin(outline);
        if has_field_lines(raw.kind()) {
            origin.fields = outline.map(|outline| piece.field_lines(outline).into());
        }
        match raw.convert(whole, fields, origin, &mut self.interner) {
            Ok(object) => Ok(Outcome::Object(object)),
            Err(error) => Err(Fault::at(piece.start, error.to_string())),
        }
    }
}

/// `lint` passes over a Service that does not select on a pod's hash. A repository has many of those,
/// and they must neither fail it nor count as versions of one object.
fn kind_for_lint(service: &Value) -> Option<Kind> {
    if service["spec"]["selector"][TEMPLATE_HASH].is_null() { None } else { Some(Kind::Service) }
}

/// Reads a dump's note or a ConfigMap, of which only the controller's history matters.
fn own_object(kind: Kind, object: Value, piece: &Piece) -> Result<Outcome, Fault> {
    if kind == Kind::Dump {
        serde_json::from_value(object)
            .map(Outcome::Note)
            .map_err(|error| Fault::at(piece.start, format!("this Dump cannot be read: {error}")))
    } else if object["metadata"]["name"] == Record::CONFIG_MAP {
        Ok(Outcome::Record(Record::of_any_config_map(&object).into()))
    } else {
        Ok(Outcome::OtherKind)
    }
}

fn locate(CatalogFault { path, cause }: &CatalogFault, piece: &Piece) -> Fault {
    Fault::at(piece.position_of(path), format!("Catalog: {path}: {cause}"))
}

/// Whether `lint` points at the lines of single fields in objects of this kind.
fn has_field_lines(kind: Kind) -> bool {
    matches!(kind, Kind::NodePool | Kind::EC2NodeClass)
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
