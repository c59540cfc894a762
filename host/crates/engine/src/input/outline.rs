//! A YAML or JSON tree in which every value knows its line and its column.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::Position;

#[doc(hidden)]
pub struct Outline {
    /// Where the value starts. A member of a map has the position of its key.
    pub position: Position,
    pub content: Content,
}

#[doc(hidden)]
pub enum Content {
    Scalar(Value),
    List(Vec<Outline>),
    /// The members are in the order in which they were written.
    Map(Vec<(String, Outline)>),
}

impl Outline {
    pub fn member(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|(own_key, _)| own_key == key).map(|(_, member)| member)
    }

    /// Returns the members of a map, and none for any other value.
    pub fn members(&self) -> &[(String, Self)] {
        if let Content::Map(members) = &self.content { members } else { &[] }
    }

    /// Returns the items of a list, and none for any other value.
    pub fn items(&self) -> &[Self] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(members) => {
                members.iter().map(|(key, member)| (key.clone(), member.to_json())).collect()
            }
        }
    }

    /// Visits this value and all within it, with paths such as `spec.budgets[0].nodes`.
    pub(super) fn walk(&self, path: &str, visit: &mut impl FnMut(&str, Position)) {
        visit(path, self.position);
        for (index, item) in self.items().iter().enumerate() {
            item.walk(&format!("{path}[{index}]"), visit);
        }
        for (key, member) in self.members() {
            member.walk(&format!("{path}.{key}"), visit);
        }
    }
}

fn position_of<T>(spanned: &Spanned<T>) -> Position {
    Position { line: spanned.referenced.line(), column: spanned.referenced.column() }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Content>::deserialize(parser)?;
        Ok(Self { position: position_of(&spanned), content: spanned.value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Self::Value, E> {
            Ok(Content::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Content::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, member)) = map.next_entry::<Spanned<String>, Outline>()? {
            let position = position_of(&key);
            members.push((key.value, Outline { position, ..member }));
        }
        Ok(Content::Map(members))
    }
}
