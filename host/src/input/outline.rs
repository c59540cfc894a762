//! A YAML or JSON tree in which every value knows its place.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::Position;

/// A member of a map has the position of its key.
pub(crate) struct Outline(pub(crate) Position, pub(crate) Content<Self>);

#[derive(Debug, Clone)]
pub(crate) enum Content<T> {
    Scalar(Value),
    List(Vec<T>),
    Map(Vec<(String, T)>),
}

impl Outline {
    pub(super) fn member(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|(each, _)| each == key).map(|(_, member)| member)
    }

    pub(super) fn members(&self) -> &[(String, Self)] {
        if let Content::Map(members) = &self.1 { members } else { &[] }
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Content::List(items) = &self.1 { items } else { &[] }
    }

    /// Visits itself and all within, with paths such as `spec.budgets[0].nodes`.
    pub(super) fn walk(&self, path: &str, visit: &mut impl FnMut(&str, Position)) {
        visit(path, self.0);
        for (index, item) in self.items().iter().enumerate() {
            item.walk(&format!("{path}[{index}]"), visit);
        }
        if let Content::Map(members) = &self.1 {
            members.iter().for_each(|(key, member)| member.walk(&format!("{path}.{key}"), visit));
        }
    }
}

fn position_of<T>(spanned: &Spanned<T>) -> Position {
    Position { line: spanned.referenced.line(), column: spanned.referenced.column() }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Content<Self>>::deserialize(parser)?;
        Ok(Self(position_of(&spanned), spanned.value))
    }
}

impl<'de> Deserialize<'de> for Content<Outline> {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(Reader)
    }
}

struct Reader;

macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok(Content::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Reader {
    type Value = Content<Outline>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, Outline(_, content))) = map.next_entry::<Spanned<String>, _>()? {
            members.push((key.value.clone(), Outline(position_of(&key), content)));
        }
        Ok(Content::Map(members))
    }
}
