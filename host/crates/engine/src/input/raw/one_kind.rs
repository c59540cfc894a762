//! Refuses an object that names its kind twice.
//!
//! That is how two objects look once the text between them is lost. JSON allows it, and the second
//! one would vanish from the plan.

use serde::de::{DeserializeSeed, Error, IntoDeserializer, MapAccess};

use super::scalars::Str;

pub(super) struct OneKind<A> {
    members: A,
    has_kind: bool,
}

impl<A> OneKind<A> {
    pub(super) fn new(members: A) -> Self {
        Self { members, has_kind: false }
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for OneKind<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        let Some(key) = self.members.next_key::<Str<'de>>()? else { return Ok(None) };
        if &*key == "kind" && std::mem::replace(&mut self.has_kind, true) {
            return Err(A::Error::custom("`kind` is given twice; have two objects run together?"));
        }
        seed.deserialize((*key).into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.members.next_value_seed(seed)
    }
}
