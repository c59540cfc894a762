//! A fact's value, and lookups within it.
//!
//! The value is kept as text, because a tree takes up to a hundred times the memory. The text is
//! [`Canonical`], so the offsets at which the children of a list or an object begin are all the
//! index that it needs: keys are in order, and each child ends one byte before the next begins.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use foldhash::HashMap;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::canonical::{Canonical, length_of_first, reserve, text_of};

/// A list or an object that is shorter than this is scanned each time, which is quicker than
/// looking up its index.
const INDEXED_FROM_BYTES: usize = 256;

#[derive(Debug)]
#[doc(hidden)]
pub struct FactValue {
    json: Canonical,
    /// The offsets of the children of each long list or object that has been looked into, by that
    /// list's or object's own offset.
    indexes: RwLock<HashMap<usize, Arc<Vec<u32>>>>,
    /// If the fact is a list of objects, the index of each by `namespace/name`.
    item_indexes: OnceLock<HashMap<Box<str>, u32>>,
    /// The parsed value. It is built only for a native policy, whose interface promises a tree.
    tree: OnceLock<Value>,
}

/// One value within a fact.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Part<'a> {
    fact: &'a FactValue,
    text: &'a str,
}

/// What a [`Part`] is, without what is in it.
#[doc(hidden)]
pub enum Shape<'a> {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    Text(Cow<'a, str>),
    List { length: usize },
    Object { length: usize },
}

impl FactValue {
    pub fn new(json: Canonical) -> Arc<Self> {
        Arc::new(Self {
            json,
            indexes: RwLock::default(),
            item_indexes: OnceLock::new(),
            tree: OnceLock::new(),
        })
    }

    pub fn json(&self) -> &Canonical {
        &self.json
    }

    pub fn root(&self) -> Part<'_> {
        Part { fact: self, text: self.json.as_str() }
    }

    pub(crate) fn tree(&self) -> &Value {
        self.tree.get_or_init(|| self.json.to_tree())
    }

    /// Finds an object in a fact that is a list of objects. One that is in no namespace is found
    /// under the empty one.
    pub fn index_of(&self, namespace: &str, name: &str) -> Option<u32> {
        let item_indexes = self.item_indexes.get_or_init(|| self.index_items());
        item_indexes.get(&*format!("{namespace}/{name}")).copied()
    }

    fn index_items(&self) -> HashMap<Box<str>, u32> {
        let mut item_indexes = HashMap::default();
        if !self.json.as_str().starts_with('[') {
            return item_indexes;
        }
        for (item_index, item) in (0..).zip(self.root().values()) {
            let text = |pointer| item.pointer(pointer).and_then(Part::as_text).unwrap_or_default();
            let key = format!("{}/{}", text("/metadata/namespace"), text("/metadata/name"));
            item_indexes.insert(key.into(), item_index);
        }
        item_indexes
    }
}

impl<'a> Part<'a> {
    pub fn json(self) -> &'a str {
        self.text
    }

    pub fn shape(self) -> Shape<'a> {
        match self.text.as_bytes().first() {
            Some(b'[') => Shape::List { length: self.offsets().len() },
            Some(b'{') => Shape::Object { length: self.offsets().len() },
            Some(b'"') => self.as_text().map_or(Shape::Null, Shape::Text),
            Some(b't' | b'f') => Shape::Bool(self.text == "true"),
            _ => self.text.parse().map_or(Shape::Null, Shape::Number),
        }
    }

    fn as_text(self) -> Option<Cow<'a, str>> {
        text_of(self.text)
    }

    /// Follows a JSON pointer, as RFC 6901 defines it.
    pub fn pointer(self, pointer: &str) -> Option<Self> {
        if pointer.is_empty() {
            return Some(self);
        }
        pointer.strip_prefix('/')?.split('/').try_fold(self, |part, step| {
            if step.contains('~') {
                return part.step(&step.replace("~1", "/").replace("~0", "~"));
            }
            part.step(step)
        })
    }

    fn step(self, step: &str) -> Option<Self> {
        let offsets = self.offsets();
        if self.text.starts_with('[') {
            // Rust would parse a sign or a leading zero, which RFC 6901 forbids.
            if step != "0" && step.starts_with(['0', '+']) {
                return None;
            }
            return self.child(&offsets, step.parse().ok()?);
        }
        let key_at = |offset: &u32| key_in(&self.text[*offset as usize..]);
        let found =
            offsets.binary_search_by(|offset| text_of(key_at(offset)).as_deref().cmp(&Some(step)));
        self.child(&offsets, found.ok()?)
    }

    /// The items of a list, or the values of an object.
    pub fn values(self) -> impl Iterator<Item = Self> {
        let offsets = self.offsets();
        (0..offsets.len()).filter_map(move |child_index| self.child(&offsets, child_index))
    }

    pub fn keys(self) -> impl Iterator<Item = Cow<'a, str>> {
        let offsets = if self.text.starts_with('{') { self.offsets() } else { Arc::default() };
        (0..offsets.len()).filter_map(move |child_index| {
            text_of(key_in(&self.text[offsets[child_index] as usize..]))
        })
    }

    fn child(self, offsets: &[u32], child_index: usize) -> Option<Self> {
        let mut start = *offsets.get(child_index)? as usize;
        if self.text.starts_with('{') {
            start += key_in(&self.text[start..]).len() + ":".len();
        }
        // One byte follows the child: a comma or the closing bracket.
        let end = offsets.get(child_index + 1).map_or(self.text.len(), |next| *next as usize) - 1;
        Some(Self { text: self.text.get(start..end)?, ..self })
    }

    /// The offset at which each item or member begins. A scalar has none.
    fn offsets(self) -> Arc<Vec<u32>> {
        if !self.text.starts_with(['[', '{']) {
            return Arc::default();
        }
        let scan = || {
            let mut parser = serde_json::Deserializer::from_str(self.text);
            Arc::new(parser.deserialize_any(Offsets(self.text)).unwrap_or_default())
        };
        if self.text.len() < INDEXED_FROM_BYTES {
            return scan();
        }
        let indexes = &self.fact.indexes;
        let own_offset = offset_in(self.fact.json.as_str(), self.text);
        if let Some(known) = indexes.read().unwrap_or_else(PoisonError::into_inner).get(&own_offset)
        {
            return known.clone();
        }
        indexes
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(own_offset)
            .or_insert_with(scan)
            .clone()
    }
}

/// The key that a member begins with, as JSON.
fn key_in(member: &str) -> &str {
    &member[..length_of_first(member.as_bytes())]
}

fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// A visitor that collects the offsets of the children of this text, which is a list or an object.
struct Offsets<'a>(&'a str);

impl Offsets<'_> {
    /// The offset fits in 32 bits, because a fact is far shorter than 4 GiB.
    fn of(&self, value: &RawValue) -> u32 {
        offset_in(self.0, value.get()) as u32
    }
}

impl<'de> Visitor<'de> for Offsets<'de> {
    type Value = Vec<u32>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<u32>, A::Error> {
        let mut offsets = Vec::new();
        while let Some(item) = list.next_element()? {
            reserve(&mut offsets, 1);
            offsets.push(self.of(item));
        }
        Ok(offsets)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Vec<u32>, A::Error> {
        let mut offsets = Vec::new();
        while let Some((key, IgnoredAny)) = object.next_entry()? {
            reserve(&mut offsets, 1);
            offsets.push(self.of(key));
        }
        Ok(offsets)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn random_value(random: &mut fastrand::Rng, depth: u32) -> Value {
        let words = ["", "a", "a b", "ab", "a\"", "0", "~/", "é\n", "\\"];
        let word = |random: &mut fastrand::Rng| words[random.usize(..words.len())];
        match random.u32(..if depth == 0 { 5 } else { 9 }) {
            0 => Value::Null,
            1 => json!(random.bool()),
            2 => json!(random.i64(..)),
            3 => json!(f64::from(random.i32(..)) / 8.0),
            4 => json!(word(random)),
            5 | 6 => (0..random.usize(..8)).map(|_| random_value(random, depth - 1)).collect(),
            _ => (0..random.usize(..8))
                .map(|_| (word(random), random_value(random, depth - 1)))
                .collect(),
        }
    }

    fn assert_alike(root: Part<'_>, pointer: &str, value: &Value) {
        let part = root.pointer(pointer).unwrap();
        assert_eq!(part.json(), value.to_string());
        let members: Vec<(String, &Value)> = match (part.shape(), value) {
            (Shape::List { length }, Value::Array(items)) if length == items.len() => items
                .iter()
                .enumerate()
                .map(|(child_index, item)| (child_index.to_string(), item))
                .collect(),
            (Shape::Object { length }, Value::Object(members)) if length == members.len() => {
                assert!(part.keys().eq(members.keys().map(String::as_str)));
                members.iter().map(|(key, member)| (key.clone(), member)).collect()
            }
            (Shape::Text(text), Value::String(expected)) if text == *expected => Vec::new(),
            (Shape::Number(number), Value::Number(expected)) if number == *expected => Vec::new(),
            (Shape::Bool(flag), Value::Bool(expected)) if flag == *expected => Vec::new(),
            (Shape::Null, Value::Null) => Vec::new(),
            _ => panic!("{pointer} has another shape than {value}"),
        };
        assert!(
            part.values().map(Part::json).eq(members.iter().map(|(_, member)| member.to_string()))
        );
        assert!(["9", "00", "+0", "b"].iter().all(|step| part.step(step).is_none()));
        for (key, member) in members {
            let step = key.replace('~', "~0").replace('/', "~1");
            assert_alike(root, &format!("{pointer}/{step}"), member);
        }
    }

    #[test]
    fn every_part_is_what_the_tree_has_there() {
        for seed in 0..200 {
            let mut value = random_value(&mut fastrand::Rng::with_seed(seed), 4);
            let fact = FactValue::new(Canonical::parse(format!("{value:#}").into()).unwrap());
            value.sort_all_objects();
            assert_alike(fact.root(), "", &value);
        }
    }

    #[test]
    fn keys_are_sorted_at_every_depth() {
        let json: Canonical = serde_json::from_str(r#"{"b": 1, "a": {"z": 1, "y": 2}}"#).unwrap();
        assert_eq!(json.as_str(), r#"{"a":{"y":2,"z":1},"b":1}"#);
    }

    #[test]
    fn the_later_of_two_equal_keys_counts() {
        let json: Canonical = serde_json::from_str(r#"{"b": 1, "a": 2, "b": 3}"#).unwrap();
        assert_eq!(json.as_str(), r#"{"a":2,"b":3}"#);
    }
}
