//! A fact's JSON, kept as text. A tree of `serde_json::Value` takes up to a hundred times the room.
//!
//! The text is canonical: it has no white space, and each object has its keys once and in order. So
//! a plan does not depend on how a source writes its JSON, and a value ends where the next begins.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use foldhash::HashMap;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// A shorter list or object is scanned each time, which is quicker than to look it up.
const INDEXED_FROM_BYTES: usize = 256;

/// JSON in the canonical form. It can be read from any format that serde reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Canonical(String);

#[derive(Debug)]
pub(crate) struct FactValue {
    json: Canonical,
    /// By its offset, the offsets within each long list or object that has been looked into.
    indexes: RwLock<HashMap<usize, Arc<[u32]>>>,
    /// By `namespace/name`, in a list of objects.
    places: OnceLock<HashMap<Box<str>, u32>>,
    /// Only for a native policy, which is promised a tree.
    tree: OnceLock<Value>,
}

/// One value within a fact.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    fact: &'a FactValue,
    text: &'a str,
}

/// What a [`Part`] is, without what is in it.
pub(crate) enum Shape<'a> {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    Text(Cow<'a, str>),
    List { length: usize },
    Object { length: usize },
}

impl Canonical {
    pub(crate) fn of(value: &Value) -> Self {
        // Reading a tree cannot fail.
        Self::deserialize(value).unwrap_or_else(|_| Self("null".into()))
    }

    pub(crate) fn list<'a>(items: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let mut text =
            String::with_capacity(items.clone().map(|item| item.0.len() + 1).sum::<usize>() + 2);
        text.push('[');
        for item in items {
            text.push_str(&item.0);
            text.push(',');
        }
        Self(close(text, ']'))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn to_tree(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

fn close(mut text: String, bracket: char) -> String {
    if text.ends_with(',') {
        text.pop();
    }
    text.push(bracket);
    text
}

impl FactValue {
    pub(crate) fn new(json: Canonical) -> Arc<Self> {
        Arc::new(Self {
            json,
            indexes: RwLock::default(),
            places: OnceLock::new(),
            tree: OnceLock::new(),
        })
    }

    pub(crate) fn json(&self) -> &Canonical {
        &self.json
    }

    pub(crate) fn root(&self) -> Part<'_> {
        Part { fact: self, text: &self.json.0 }
    }

    pub(crate) fn tree(&self) -> &Value {
        self.tree.get_or_init(|| self.json.to_tree())
    }

    /// An object that is in no namespace has the empty one.
    pub(crate) fn place_of(&self, namespace: &str, name: &str) -> Option<u32> {
        let index = || {
            let key = |item: Part<'_>| {
                let text =
                    |pointer| item.pointer(pointer).and_then(Part::as_text).unwrap_or_default();
                format!("{}/{}", text("/metadata/namespace"), text("/metadata/name")).into()
            };
            let items = self.root().values().filter(|_| self.json.0.starts_with('['));
            items.map(key).zip(0..).collect()
        };
        self.places.get_or_init(index).get(&*format!("{namespace}/{name}")).copied()
    }
}

impl<'a> Part<'a> {
    pub(crate) fn json(self) -> &'a str {
        self.text
    }

    pub(crate) fn shape(self) -> Shape<'a> {
        match self.text.as_bytes().first() {
            Some(b'[') => Shape::List { length: self.offsets().len() },
            Some(b'{') => Shape::Object { length: self.offsets().len() / 2 },
            Some(b'"') => self.as_text().map_or(Shape::Null, Shape::Text),
            Some(b't' | b'f') => Shape::Bool(self.text == "true"),
            _ => self.text.parse().map_or(Shape::Null, Shape::Number),
        }
    }

    fn as_text(self) -> Option<Cow<'a, str>> {
        text_of(self.text)
    }

    /// As RFC 6901 has it.
    pub(crate) fn pointer(self, pointer: &str) -> Option<Self> {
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
            let is_plain = step == "0" || !step.starts_with(['0', '+']);
            return self.child(&offsets, step.parse().ok().filter(|_| is_plain)?);
        }
        let (members, _) = offsets.as_chunks::<2>();
        let key_of =
            |[key, value]: &[u32; 2]| text_of(&self.text[*key as usize..*value as usize - 1]);
        let found = members.binary_search_by(|member| key_of(member).as_deref().cmp(&Some(step)));
        self.child(&offsets, found.ok()? * 2 + 1)
    }

    /// The items of a list, or the values of an object.
    pub(crate) fn values(self) -> impl Iterator<Item = Self> {
        let (offsets, has_keys) = (self.offsets(), usize::from(self.text.starts_with('{')));
        (has_keys..offsets.len())
            .step_by(1 + has_keys)
            .filter_map(move |place| self.child(&offsets, place))
    }

    pub(crate) fn keys(self) -> impl Iterator<Item = Cow<'a, str>> {
        let offsets = if self.text.starts_with('{') { self.offsets() } else { Arc::default() };
        (0..offsets.len())
            .step_by(2)
            .filter_map(move |place| self.child(&offsets, place)?.as_text())
    }

    fn child(self, offsets: &[u32], place: usize) -> Option<Self> {
        let start = *offsets.get(place)? as usize;
        // A comma, a colon or the closing bracket follows it.
        let end = offsets.get(place + 1).map_or(self.text.len(), |next| *next as usize) - 1;
        Some(Self { text: self.text.get(start..end)?, ..self })
    }

    /// Where each item begins, or each key and its value in turn. A scalar has none.
    fn offsets(self) -> Arc<[u32]> {
        if !self.text.starts_with(['[', '{']) {
            return Arc::default();
        }
        let scan = || {
            let mut parser = serde_json::Deserializer::from_str(self.text);
            Arc::from(parser.deserialize_any(Offsets(self.text)).unwrap_or_default())
        };
        if self.text.len() < INDEXED_FROM_BYTES {
            return scan();
        }
        let (indexes, own) = (&self.fact.indexes, offset_in(&self.fact.json.0, self.text));
        if let Some(known) = indexes.read().unwrap_or_else(PoisonError::into_inner).get(&own) {
            return known.clone();
        }
        indexes
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(own)
            .or_insert_with(scan)
            .clone()
    }
}

/// The text that a JSON string stands for.
fn text_of(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}

fn offset_in(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// Reads the list or the object that is this text.
struct Offsets<'a>(&'a str);

impl Offsets<'_> {
    /// A fact is far shorter than 4 GiB.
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
            offsets.push(self.of(item));
        }
        Ok(offsets)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Vec<u32>, A::Error> {
        let mut offsets = Vec::new();
        while let Some((key, value)) = object.next_entry()? {
            offsets.extend([self.of(key), self.of(value)]);
        }
        Ok(offsets)
    }
}

impl Serialize for Canonical {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(&self.0).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Canonical {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        let mut bytes = Vec::new();
        Writer(&mut bytes).deserialize(parser)?;
        bytes.shrink_to_fit();
        String::from_utf8(bytes).map(Self).map_err(de::Error::custom)
    }
}

/// Appends one value in the canonical form.
struct Writer<'a>(&'a mut Vec<u8>);

/// Where a member of an object is in what has been written: its key, its value, and its end.
type Member = [usize; 3];

impl Writer<'_> {
    fn scalar<E: de::Error>(self, value: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(self.0, &value).map_err(E::custom)
    }

    fn close(self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }

    /// Each member ends with a comma. Of two with one key, the later counts.
    fn sort(&mut self, mut members: Vec<Member>) {
        let Some(&[start, ..]) = members.first() else { return };
        let key = |[key, value, _]: &Member| {
            str::from_utf8(&self.0[*key..value - 1]).ok().and_then(text_of)
        };
        if members.is_sorted_by(|a, b| key(a) < key(b)) {
            return;
        }
        members.reverse();
        members.sort_by(|a, b| key(a).cmp(&key(b)));
        members.dedup_by(|a, b| key(a) == key(b));
        let unsorted = self.0.split_off(start);
        for [key, _, end] in members {
            self.0.extend_from_slice(&unsorted[key - start..end - start]);
        }
    }
}

impl<'de> DeserializeSeed<'de> for Writer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<(), E> {
            self.scalar(value)
        }
    )*};
}

impl<'de> Visitor<'de> for Writer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while list.next_element_seed(Writer(self.0))?.is_some() {
            self.0.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<(), A::Error> {
        let mut members = Vec::new();
        self.0.push(b'{');
        while let Some(key) = object.next_key::<String>()? {
            let start = self.0.len();
            Writer(self.0).scalar(key)?;
            self.0.push(b':');
            let value = self.0.len();
            object.next_value_seed(Writer(self.0))?;
            self.0.push(b',');
            members.push([start, value, self.0.len()]);
        }
        self.sort(members);
        self.close(b'}');
        Ok(())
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
            (Shape::List { length }, Value::Array(items)) if length == items.len() => {
                items.iter().enumerate().map(|(place, item)| (place.to_string(), item)).collect()
            }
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
        assert!(part.values().map(Part::json).eq(members.iter().map(|(_, each)| each.to_string())));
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
            let fact = FactValue::new(serde_json::from_str(&format!("{value:#}")).unwrap());
            value.sort_all_objects();
            assert_alike(fact.root(), "", &value);
        }
    }

    #[test]
    fn keys_are_sorted_and_the_later_of_two_counts() {
        let json: Canonical =
            serde_json::from_str(r#"{"b": 1, "a": {"z": 1, "y": 2}, "b": 3}"#).unwrap();
        assert_eq!(json.as_str(), r#"{"a":{"y":2,"z":1},"b":3}"#);
    }
}
