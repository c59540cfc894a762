//! The `nodePools` of a plugin or of a budget.

use std::borrow::Cow;
use std::fmt;

use mortise_engine::rules::PoolSet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::values::Scalar;

/// The word `all`, or a list of names that is not empty.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodePools(pub(super) PoolSet);

impl<'de> Deserialize<'de> for NodePools {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodePoolsVisitor).map(Self)
    }
}

struct NodePoolsVisitor;

impl<'de> Visitor<'de> for NodePoolsVisitor {
    type Value = PoolSet;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`all` or a list such as [general]")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<PoolSet, E> {
        if text == "all" {
            return Ok(PoolSet::All);
        }
        Err(E::custom(format_args!("{text:?} is neither `all` nor a list such as [general]")))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<PoolSet, A::Error> {
        let names = Vec::<Scalar>::deserialize(SeqAccessDeserializer::new(list))?;
        if names.is_empty() {
            return Err(Error::custom("an empty list matches no pool; write `all`, or name some"));
        }
        Ok(PoolSet::Only(names.into_iter().map(|name| name.value.into()).collect()))
    }
}

impl Serialize for NodePools {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            PoolSet::All => serializer.serialize_str("all"),
            PoolSet::Only(names) => names.serialize(serializer),
        }
    }
}

impl JsonSchema for NodePools {
    fn schema_name() -> Cow<'static, str> {
        "NodePools".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [
            {"const": "all"},
            {"type": "array", "items": generator.subschema_for::<Scalar>(), "minItems": 1},
        ]})
    }
}
