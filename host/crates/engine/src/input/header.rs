//! Tells what a piece is, from as little of it as will do.

use std::cell::RefCell;
use std::fmt;

use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess,
};

use super::Fault;
use super::kinds::TypeName;
use super::piece::Piece;
use super::raw::Str;

/// The top-level keys that say what an object is.
#[derive(Debug, Default)]
pub(super) struct Header {
    pub(super) shape: Shape,
    pub(super) api_version: Option<String>,
    pub(super) kind: Option<String>,
    pub(super) has_items: bool,
    pub(super) has_metadata: bool,
    /// Whether it is the reply of a kubelet's `configz` endpoint.
    pub(super) is_configz: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    #[default]
    Null,
    Map,
    Other,
}

impl Header {
    /// Stops as soon as the type is known, which in kubectl's output is after two lines.
    pub(super) fn of(piece: &Piece) -> Result<Self, Fault> {
        let header = RefCell::default();
        let result = piece.parse(Reader { header: &header, until: Until::Typed });
        let header: Self = header.into_inner();
        if header.is_typed() { Ok(header) } else { result.map(|()| header) }
    }

    pub(super) fn type_name(&self) -> Option<TypeName> {
        Some(TypeName { api_version: self.api_version.clone()?, kind: self.kind.clone()? })
    }

    fn is_typed(&self) -> bool {
        self.api_version.is_some() && self.kind.is_some()
    }
}

impl<'de> Deserialize<'de> for Header {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let header = RefCell::default();
        Reader { header: &header, until: Until::End }.deserialize(deserializer)?;
        Ok(header.into_inner())
    }
}

struct Reader<'a> {
    /// The header is filled in from outside, so that it survives the error that ends the parse early.
    header: &'a RefCell<Header>,
    until: Until,
}

/// How far a [`Reader`] reads.
#[derive(PartialEq, Eq)]
enum Until {
    Typed,
    End,
}

impl Reader<'_> {
    #[expect(clippy::unnecessary_wraps, reason = "it is what the visitor's methods return")]
    fn not_a_map<E>(self) -> Result<(), E> {
        self.header.borrow_mut().shape = Shape::Other;
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut header = self.header.borrow_mut();
        header.shape = Shape::Map;
        while let Some(key) = map.next_key::<Str<'de>>()? {
            let text = |value: Option<Str<'_>>| {
                value.filter(|text| !text.is_empty()).map(|text| text.to_string())
            };
            match &*key {
                "apiVersion" => header.api_version = text(map.next_value()?),
                "kind" => header.kind = text(map.next_value()?),
                other => {
                    header.is_configz |= other == "kubeletconfig";
                    header.has_items |= other == "items";
                    header.has_metadata |= other == "metadata";
                    map.next_value::<IgnoredAny>()?;
                }
            }
            if self.until == Until::Typed && header.is_typed() {
                // An error is the only way out of a parser before its end.
                return Err(de::Error::custom(""));
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Header>()? {
            self.header.borrow_mut().has_metadata |= item.has_metadata;
        }
        self.not_a_map()
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        self.not_a_map()
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        self.not_a_map()
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        self.not_a_map()
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        self.not_a_map()
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        self.not_a_map()
    }
}
