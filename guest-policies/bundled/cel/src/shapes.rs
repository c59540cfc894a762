//! What is known of a value before there is a cluster.

use std::fmt;

use crate::error::CompileError;

/// A field of the node that only the checker writes, with the index of a pod filter after it.
pub const FILTERED_PODS: &str = "@pods ";

pub type Fields = &'static [(&'static str, Shape)];

/// The type of a value, as far as the checker can tell it.
#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    Unknown,
    Bool,
    /// A number of any kind.
    Number,
    Int,
    Double,
    Text,
    /// Another scalar, named in words such as "a duration".
    Scalar(&'static str),
    /// An object with fixed fields, named in words such as "a pod".
    Record(&'static str, Fields),
    MapOf(&'static Shape),
    ListOf(&'static Shape),
    /// The fact of this name is a list of items that have only what lies on these paths.
    Items(String, Vec<Vec<String>>),
    /// One of a fact's items, or a part of one.
    Item(String, Vec<Vec<String>>),
}

pub const TIME: Shape = Shape::Scalar("a timestamp");
pub const DURATION: Shape = Shape::Scalar("a duration");
const TEXTS: Shape = Shape::MapOf(&Shape::Text);
pub const QUANTITY: Shape = Shape::Scalar("a quantity");
pub const VERSION: Shape = Shape::Scalar("a version");
const AMOUNTS: Shape = Shape::MapOf(&QUANTITY);
const NAMED: Fields = &[("kind", Shape::Text), ("name", Shape::Text)];
const CONDITION: Fields = &[("status", Shape::Text), ("reason", Shape::Text), ("since", TIME)];
pub const A_POD: Shape = Shape::Record("a pod", POD);
pub const A_NODE: Shape = Shape::Record("a node", NODE);

pub const CLUSTER: Fields = &[
    ("pendingPods", Shape::ListOf(&A_POD)),
    ("nodes", Shape::ListOf(&A_NODE)),
    ("picks", Shape::ListOf(&Shape::Record("a pick", PICK))),
];

const PICK: Fields = &[("node", A_NODE), ("reason", Shape::Text)];

const TAINT: Fields = &[("key", Shape::Text), ("value", Shape::Text), ("effect", Shape::Text)];

pub const POOL: Fields = &[
    ("name", Shape::Text),
    ("labels", TEXTS),
    ("annotations", TEXTS),
    ("nodes", Shape::ListOf(&A_NODE)),
];

const LAUNCH: Fields = &[
    ("pool", Shape::Text),
    ("capacityType", Shape::Text),
    ("instanceType", Shape::Text),
    ("price", Shape::Double),
];

pub const COMMAND: Fields = &[
    ("nodes", Shape::ListOf(&A_NODE)),
    ("launches", Shape::ListOf(&Shape::Record("a launch", LAUNCH))),
    ("movedPods", Shape::ListOf(&A_POD)),
    ("price", Shape::Double),
    ("saving", Shape::Double),
    ("leastSaving", Shape::Double),
];

pub const NODE: Fields = &[
    ("name", Shape::Text),
    ("pool", Shape::Text),
    ("labels", TEXTS),
    ("annotations", TEXTS),
    ("conditions", Shape::MapOf(&Shape::Record("a condition", CONDITION))),
    ("createdAt", TIME),
    ("expiresAt", TIME),
    ("age", DURATION),
    ("price", Shape::Double),
    ("allocatable", AMOUNTS),
    ("requested", AMOUNTS),
    ("reasons", Shape::ListOf(&Shape::Text)),
    ("reasonsSince", Shape::MapOf(&TIME)),
    ("pods", Shape::ListOf(&A_POD)),
    ("taints", Shape::ListOf(&Shape::Record("a taint", TAINT))),
    ("drainTime", DURATION),
    ("leaving", Shape::Bool),
    ("picked", Shape::Bool),
];

pub const POD: Fields = &[
    ("name", Shape::Text),
    ("namespace", Shape::Text),
    ("labels", TEXTS),
    ("annotations", TEXTS),
    ("owner", Shape::Record("an owner", NAMED)),
    ("workload", Shape::Record("a workload", NAMED)),
    ("ready", Shape::Bool),
    ("active", Shape::Bool),
    ("reschedulable", Shape::Bool),
    ("priority", Shape::Int),
    ("requests", AMOUNTS),
    ("startedAt", TIME),
    ("notReadySince", TIME),
    ("movedAt", TIME),
];

impl Shape {
    pub fn may_be(&self, other: &Self) -> bool {
        self == other
            || !self.is_known()
            || !other.is_known()
            || self.is_number() && other.is_number()
    }

    fn is_number(&self) -> bool {
        matches!(self, Self::Number | Self::Int | Self::Double)
    }

    /// Names the shape with its kind of number, since CEL does no arithmetic between two kinds.
    pub fn exact_words(&self) -> String {
        match self {
            Self::Int => "an int".into(),
            Self::Double => "a double".into(),
            other => other.to_string(),
        }
    }

    fn is_known(&self) -> bool {
        !matches!(self, Self::Unknown | Self::Item(..))
    }

    pub fn is_scalar(&self) -> bool {
        self.is_number() || matches!(self, Self::Bool | Self::Text | Self::Scalar(_))
    }

    /// Returns the shape of `value.key` and of `value["key"]`.
    pub fn member(&self, key: &str) -> Result<Self, CompileError> {
        let unknown_field =
            |hint| CompileError::UnknownField { owner: self.clone(), key: key.into(), hint };
        match self {
            Self::Unknown => Ok(Self::Unknown),
            Self::MapOf(value) => Ok((*value).clone()),
            Self::Record(_, fields) => match fields.iter().find(|(name, _)| *name == key) {
                Some((_, shape)) => Ok(shape.clone()),
                None => Err(unknown_field(hint(key, fields.iter().map(|(name, _)| *name)))),
            },
            Self::Item(fact, paths) => self.below(key).ok_or_else(|| CompileError::FieldNotKept {
                fact: fact.clone(),
                key: key.into(),
                hint: hint(key, paths.iter().map(|path| path[0].as_str())),
            }),
            _ => Err(unknown_field(String::new())),
        }
    }

    /// Returns the shape of `value[index]`, where the index is no constant.
    pub fn any_member(&self) -> Self {
        match self {
            Self::MapOf(value) => (*value).clone(),
            Self::ListOf(_) | Self::Items(..) => self.item(),
            _ => Self::Unknown,
        }
    }

    /// Returns the shape of the variable in `value.exists(item, …)`.
    pub fn item(&self) -> Self {
        match self {
            Self::ListOf(item) => (*item).clone(),
            Self::Items(fact, paths) => Self::Item(fact.clone(), paths.clone()),
            Self::MapOf(_) | Self::Record(..) => Self::Text,
            _ => Self::Unknown,
        }
    }

    fn below(&self, key: &str) -> Option<Self> {
        let Self::Item(fact, paths) = self else { return None };
        let rests = paths
            .iter()
            .filter(|path| path[0] == key || path[0] == "*")
            .map(|path| path[1..].to_vec());
        match Vec::from_iter(rests) {
            rests if rests.is_empty() => None,
            rests if rests.iter().any(Vec::is_empty) => Some(Self::Unknown),
            rests => Some(Self::Item(fact.clone(), rests)),
        }
    }
}

/// Ends a sentence about an unknown word with the nearest of the names, or else with all of them.
pub fn hint<'a>(word: &str, names: impl Iterator<Item = &'a str>) -> String {
    let mut names: Vec<_> = names.collect();
    names.dedup();
    let distance = |name: &&&str| strsim::osa_distance(&name.to_lowercase(), &word.to_lowercase());
    match names.iter().min_by_key(distance).filter(|name| distance(name) <= 2) {
        Some(nearest) => format!("; did you mean {nearest:?}?"),
        None => format!("; there are {}", names.join(", ")),
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown | Self::Item(..) => "a value",
            Self::Bool => "true or false",
            Self::Number | Self::Int | Self::Double => "a number",
            Self::Text => "a string",
            Self::Scalar(words) | Self::Record(words, _) => words,
            Self::MapOf(_) => "a map",
            Self::ListOf(_) | Self::Items(..) => "a list",
        })
    }
}
