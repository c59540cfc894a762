//! A serde `Deserializer` over a parsed YAML document.
//!
//! The config's types can be decoded by any deserializer. This one adds what a file that people
//! write needs: each error has its path and the nearest spelling, and a key with no value is refused.

use std::fmt;

use mortise_engine::input::{Content, Outline};
use mortise_engine::spelling::unknown;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, IntoDeserializer, MapAccess,
    SeqAccess, Unexpected, Visitor,
};
use serde_json::Value;

use super::invalid::{Invalid, Within};
use super::values::{MAY_BE_BLANK, quote, text_of};

/// Why a value does not have the shape of its type.
#[derive(Debug, thiserror::Error)]
pub(super) enum DecodeError {
    #[error("{}", unknown("key", .key, .known))]
    UnknownKey { key: String, known: &'static [&'static str] },
    #[error("{}", unknown("value", .value, .known))]
    UnknownValue { value: String, known: &'static [&'static str] },
    #[error("the key {0:?} is missing")]
    MissingKey(&'static str),
    #[error("it has no value; give it one, or remove the key")]
    Blank,
    #[error("{found} stands where keys and values are expected")]
    NotAMap { found: String },
    #[error("{found} stands where {expected} is expected")]
    WrongType { found: String, expected: String },
    #[error("{found} is neither true nor false")]
    NotABool { found: String },
}

pub(super) fn decode<T: DeserializeOwned>(outline: &Outline) -> Result<T, Invalid> {
    T::deserialize(Decoder(outline))
}

impl de::Error for Invalid {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new(DecodeError::WrongType { found: describe(found), expected: expected.to_string() })
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        Self::new(DecodeError::UnknownValue { value: value.into(), known })
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::new(DecodeError::UnknownKey { key: key.into(), known })
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(DecodeError::MissingKey(key))
    }
}

fn describe(found: Unexpected<'_>) -> String {
    match found {
        // A text in the wrong spot may be anything, a URL or a token too, so it is not quoted.
        Unexpected::Str(_) => "a text".into(),
        Unexpected::Bool(flag) => flag.to_string(),
        Unexpected::Unsigned(number) => number.to_string(),
        Unexpected::Signed(number) => number.to_string(),
        Unexpected::Float(number) => number.to_string(),
        Unexpected::Unit => "null".into(),
        Unexpected::Seq => "a list".into(),
        Unexpected::Map => "a map".into(),
        other => other.to_string(),
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a>(&'a Outline);

impl Decoder<'_> {
    fn is_blank(self) -> bool {
        matches!(self.0.content, Content::Scalar(Value::Null))
    }

    /// Describes a value of the wrong type, without quoting a text.
    fn describe(self) -> String {
        match &self.0.content {
            Content::Scalar(Value::String(text)) => describe(Unexpected::Str(text)),
            _ => quote(&self.0.to_json()),
        }
    }
}

impl<'de> Deserializer<'de> for Decoder<'_> {
    type Error = Invalid;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        match &self.0.content {
            Content::Scalar(Value::String(text)) => visitor.visit_str(text),
            Content::Scalar(Value::Bool(flag)) => visitor.visit_bool(*flag),
            Content::Scalar(Value::Number(number)) => match (number.as_u64(), number.as_i64()) {
                (Some(number), _) => visitor.visit_u64(number),
                (None, Some(number)) => visitor.visit_i64(number),
                (None, None) => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Content::Scalar(_) => visitor.visit_unit(),
            Content::List(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            Content::Map(members) => {
                visitor.visit_map(Members { remaining: members.iter(), current: None })
            }
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        match self.0.to_json() {
            Value::Bool(flag) => visitor.visit_bool(flag),
            other => Err(Invalid::new(DecodeError::NotABool { found: quote(&other) })),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        // If a blank key counted as missing, an unfilled template would drop a pin, or enforce a
        // plugin that was to be shadowed.
        if self.is_blank() {
            return Err(Invalid::new(DecodeError::Blank));
        }
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Invalid> {
        if name == MAY_BE_BLANK && self.is_blank() {
            return visitor.visit_newtype_struct(().into_deserializer());
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        if !matches!(self.0.content, Content::List(_)) {
            let found = self.describe();
            return Err(Invalid::new(DecodeError::WrongType { found, expected: "a list".into() }));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        if !matches!(self.0.content, Content::Map(_)) {
            return Err(Invalid::new(DecodeError::NotAMap { found: self.describe() }));
        }
        self.deserialize_any(visitor)
    }

    // A derived struct would also take a list, with its fields in order.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Invalid> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Invalid> {
        let text = text_of(&self.0.to_json()).map_err(Invalid::new)?;
        visitor.visit_enum(text.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Outline>>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Invalid;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Invalid> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Decoder(item)).map(Some).within(index)
    }
}

struct Members<'a> {
    remaining: std::slice::Iter<'a, (String, Outline)>,
    /// The member whose key was decoded last.
    current: Option<&'a (String, Outline)>,
}

impl<'de> MapAccess<'de> for Members<'_> {
    type Error = Invalid;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Invalid> {
        self.current = self.remaining.next();
        let Some((key, _)) = self.current else { return Ok(None) };
        seed.deserialize(key.as_str().into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Invalid> {
        let Some((key, value)) = self.current else {
            return Err(Invalid::new("a value was asked for before its key"));
        };
        let decoder = Decoder(value);
        match seed.deserialize(decoder) {
            Err(_) if decoder.is_blank() => Err(Invalid::at(key.as_str(), DecodeError::Blank)),
            decoded => decoded.within(key.as_str()),
        }
    }
}
