//! JSON as text in one fixed form, so that a plan does not depend on how a source writes its JSON.
//!
//! Invariant: a [`Canonical`] is valid JSON with no white space between tokens, and each of its
//! objects has its keys once and in order. `fact_value` relies on that to find a key by binary
//! search, and to know where a value ends from where the next one begins.

use std::borrow::Cow;
use std::fmt;
use std::io::{BufReader, Read};
use std::ops::Range;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// JSON in the canonical form. It can be read from any format that serde reads.
#[derive(Debug, Clone, PartialEq, Eq)]
#[doc(hidden)]
pub struct Canonical(String);

/// Reserves capacity for `more` items, and makes a large buffer very large at once.
///
/// glibc keeps a freed block of up to 32 MiB for the thread that had it, so each fetch of a large
/// fact would leave one behind. A larger block goes back to the system, and only the part of it
/// that is used ever takes memory.
#[doc(hidden)]
pub fn reserve<T>(buffer: &mut Vec<T>, more: usize) {
    const LARGE_BYTES: usize = 1 << 20;
    const RETURNED_TO_SYSTEM_BYTES: usize = 33 << 20;
    let needed = buffer.len() + more;
    if needed < LARGE_BYTES / size_of::<T>() {
        buffer.reserve(more);
    } else {
        buffer.reserve(needed.max(RETURNED_TO_SYSTEM_BYTES / size_of::<T>()) - buffer.len());
    }
}

impl Canonical {
    pub fn of(value: &Value) -> Self {
        // Reading a tree cannot fail.
        Self::deserialize(value).unwrap_or_else(|_| Self("null".into()))
    }

    /// Frees `json` while it reads, because sorting a large object takes another copy of the text.
    pub fn parse(json: Vec<u8>) -> serde_json::Result<Self> {
        let mut bytes = Vec::new();
        reserve(&mut bytes, json.len());
        let mut parser = serde_json::Deserializer::from_reader(BufReader::new(ShrinkingReader {
            bytes: json,
            read: 0,
        }));
        Writer(&mut bytes).deserialize(&mut parser)?;
        parser.end()?;
        Ok(Self::of_bytes(bytes))
    }

    pub(crate) fn list<'a>(items: impl Iterator<Item = &'a Self> + Clone) -> Self {
        Self::of_items(items.map(|item| item.0.as_bytes()))
    }

    fn of_items<'a>(items: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let mut bytes = vec![b'['];
        reserve(&mut bytes, items.clone().map(|item| item.len() + 1).sum());
        for item in items {
            bytes.extend_from_slice(item);
            bytes.push(b',');
        }
        Writer(&mut bytes).close(b']');
        Self::of_bytes(bytes)
    }

    /// Takes what a [`Writer`] has written, which is always UTF-8.
    fn of_bytes(mut bytes: Vec<u8>) -> Self {
        bytes.shrink_to_fit();
        Self(String::from_utf8(bytes).unwrap_or_else(|_| "null".into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn to_tree(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

/// A reader that frees its bytes once they have been read.
struct ShrinkingReader {
    bytes: Vec<u8>,
    read: usize,
}

impl Read for ShrinkingReader {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = (&self.bytes[self.read..]).read(buffer)?;
        self.read += length;
        // Freeing moves the unread bytes, so it waits until half of the buffer has been read.
        if self.read > self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.read));
            self.bytes.shrink_to_fit();
        }
        Ok(length)
    }
}

/// The items of a JSON list, which are gathered in one buffer and sorted at the end.
#[derive(Default)]
#[doc(hidden)]
pub struct UnsortedList {
    bytes: Vec<u8>,
    items: Vec<Range<u32>>,
}

impl UnsortedList {
    /// Adds an object. Each member is a key and its value as JSON. The keys must be in order, and
    /// must need no escaping.
    pub fn push(&mut self, members: &[(&str, &str)]) -> serde_json::Result<()> {
        reserve(
            &mut self.bytes,
            members.iter().map(|(key, json)| key.len() + json.len() + 5).sum(),
        );
        let start = self.bytes.len() as u32;
        self.bytes.push(b'{');
        for (key, json) in members {
            self.bytes.extend([b"\"", key.as_bytes(), b"\":"].into_iter().flatten());
            append(&mut self.bytes, json.as_bytes())?;
            self.bytes.push(b',');
        }
        Writer(&mut self.bytes).close(b'}');
        reserve(&mut self.items, 1);
        self.items.push(start..self.bytes.len() as u32);
        Ok(())
    }

    /// Returns the list with its items in the order of their text. A string or an object that ends
    /// comes before one that goes on.
    pub fn sorted(mut self) -> Canonical {
        let text = |item: &Range<u32>| &self.bytes[item.start as usize..item.end as usize];
        let rank = |byte: &u8| if b"\"}".contains(byte) { (0, *byte) } else { (1, *byte) };
        self.items.sort_unstable_by(|a, b| {
            let differing = text(a).iter().zip(text(b)).find(|(a, b)| a != b);
            differing.map_or(std::cmp::Ordering::Equal, |(a, b)| rank(a).cmp(&rank(b)))
        });
        Canonical::of_items(self.items.iter().map(text))
    }
}

fn append(bytes: &mut Vec<u8>, json: &[u8]) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_slice(json);
    Writer(bytes).deserialize(&mut parser)?;
    parser.end()
}

/// The text that a JSON string stands for.
pub(super) fn text_of(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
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
        Ok(Self::of_bytes(bytes))
    }
}

/// Appends one value in the canonical form.
struct Writer<'a>(&'a mut Vec<u8>);

/// The length of the JSON value that these bytes begin with.
pub(super) fn length_of_first(json: &[u8]) -> usize {
    let mut values = serde_json::Deserializer::from_slice(json).into_iter::<de::IgnoredAny>();
    values.next();
    values.byte_offset()
}

impl Writer<'_> {
    fn scalar<E: de::Error>(self, value: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(self.0, &value).map_err(E::custom)
    }

    /// Ends a list or an object. Every item is written with a comma after it, so the last comma
    /// goes.
    fn close(self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }

    /// Sorts the members of the object that was written last, and keeps only the later of two that
    /// have the same key. `members` are the offsets at which they begin.
    fn sort(&mut self, mut members: Vec<u32>) {
        let Some(&start) = members.first() else { return };
        let key = |member: &u32| {
            let rest = &self.0[*member as usize..];
            str::from_utf8(&rest[..length_of_first(rest)]).ok().and_then(text_of)
        };
        if members.is_sorted_by(|a, b| key(a) < key(b)) {
            return;
        }
        // Among equal keys the later member sorts first, because `dedup_by` keeps the first.
        members.sort_unstable_by(|a, b| key(a).cmp(&key(b)).then(b.cmp(a)));
        members.dedup_by(|a, b| key(a) == key(b));
        let mut unsorted = Vec::new();
        reserve(&mut unsorted, self.0.len() - start as usize);
        unsorted.extend(self.0.drain(start as usize..));
        for member in members {
            let rest = &unsorted[(member - start) as usize..];
            let value_start = length_of_first(rest) + ":".len();
            let end = value_start + length_of_first(&rest[value_start..]) + ",".len();
            self.0.extend_from_slice(&rest[..end]);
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
            reserve(&mut members, 1);
            members.push(self.0.len() as u32);
            Writer(self.0).scalar(key)?;
            self.0.push(b':');
            object.next_value_seed(Writer(self.0))?;
            self.0.push(b',');
        }
        self.sort(members);
        self.close(b'}');
        Ok(())
    }
}
