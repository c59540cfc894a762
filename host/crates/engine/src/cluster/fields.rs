//! The extra fields that plugins read by JSON pointer.

use std::fmt;
use std::sync::Arc;

use super::{Kind, Text};

const KINDS: [(&str, Kind); 4] = [
    ("pod", Kind::Pod),
    ("node", Kind::Node),
    ("nodeclaim", Kind::NodeClaim),
    ("nodepool", Kind::NodePool),
];

/// A kind and a JSON pointer, such as `pod:/spec/containers/*/image`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[doc(hidden)]
pub struct Field {
    pub text: Text,
    pub kind: Kind,
    pub pointer: Pointer,
}

/// A JSON pointer in which `*` stands for every key or index.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[doc(hidden)]
pub struct Pointer(pub(crate) Vec<Step>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    /// The step `*`, which stands for every key or index.
    Any,
    Key(String),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a field: write pod, node, nodeclaim or nodepool, a colon and a JSON pointer, \
     as in pod:/spec/containers/*/image"
)]
#[doc(hidden)]
pub struct FieldError(String);

impl Field {
    pub fn parse(text: &str) -> Result<Self, FieldError> {
        let malformed = || FieldError(text.into());
        let (kind, pointer) = text.split_once(':').ok_or_else(malformed)?;
        let (_, kind) =
            KINDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(kind)).ok_or_else(malformed)?;
        Ok(Self {
            text: text.into(),
            kind: *kind,
            pointer: Pointer::parse(pointer).ok_or_else(malformed)?,
        })
    }

    /// Whether all that `other` reads lies within this field.
    pub fn covers(&self, other: &Self) -> bool {
        let (own, others) = (&self.pointer.0, &other.pointer.0);
        self.kind == other.kind
            && own.len() <= others.len()
            && own.iter().zip(others).all(|(own, other)| *own == Step::Any || own == other)
    }
}

impl Pointer {
    /// Whether some value lies at or below both pointers.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0
            .iter()
            .zip(&other.0)
            .all(|(own, other)| own == other || [own, other].contains(&&Step::Any))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let steps = text.strip_prefix('/')?.split('/').map(|step| match step {
            "" => None,
            "*" => Some(Step::Any),
            key => Some(Step::Key(key.replace("~1", "/").replace("~0", "~"))),
        });
        steps.collect::<Option<_>>().map(Self)
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in &self.0 {
            match step {
                Step::Any => f.write_str("/*")?,
                Step::Key(key) => write!(f, "/{}", key.replace('~', "~0").replace('/', "~1"))?,
            }
        }
        Ok(())
    }
}

impl Step {
    pub(crate) fn matches(&self, key: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Key(own) => own == key,
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The values that one object has for the extra fields. Each pair is a field's text and one value
/// as JSON.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct FieldValues(pub(crate) Arc<[(Text, Text)]>);

impl FieldValues {
    pub fn get(&self, field: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(text, _)| &**text == field).map(|(_, json)| &**json)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_covers_only_what_lies_within_it() {
        let covers =
            |grant, read| Field::parse(grant).unwrap().covers(&Field::parse(read).unwrap());
        assert!(covers("pod:/spec", "pod:/spec/containers/*/image"));
        assert!(covers("pod:/spec/containers/*/image", "pod:/spec/containers/0/image"));
        assert!(!covers("pod:/spec/containers/0/image", "pod:/spec/containers/*/image"));
        assert!(!covers("pod:/spec/containers/*/image", "pod:/spec/containers"));
        assert!(!covers("pod:/spec", "node:/spec"));
    }
}
