//! Labels, annotations and the selectors that match them.

use std::sync::Arc;

use foldhash::HashMap;

use super::Text;

/// A map of labels or annotations, shared between the objects that have the same one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct Labels(Arc<[(Text, Text)]>);

impl Labels {
    pub(crate) fn new(mut pairs: Vec<(Text, Text)>) -> Self {
        pairs.sort();
        Self(pairs.into())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.text(key).map(|value| &**value)
    }

    /// A copy in which `key` has this value, or is absent if the value is `None`.
    pub(crate) fn with(&self, key: &str, value: Option<&str>) -> Self {
        let others = self.0.iter().filter(|(own_key, _)| **own_key != *key).cloned();
        Self::new(others.chain(value.map(|value| (key.into(), value.into()))).collect())
    }

    pub(crate) fn text(&self, key: &str) -> Option<&Text> {
        // Comparing lengths rules out most keys, so this beats a binary search on real objects.
        self.0.iter().find(|(own_key, _)| &**own_key == key).map(|(_, value)| value)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Text> {
        self.0.iter().map(|(key, _)| key)
    }

    /// An identity that is the same for all objects that share this map.
    pub(super) fn address(&self) -> *const () {
        Arc::as_ptr(&self.0).cast()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl serde::Serialize for Labels {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> serde::Deserialize<'de> for Labels {
    fn deserialize<D: serde::Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        std::collections::BTreeMap::deserialize(parser)
            .map(|map| Self::new(map.into_iter().collect()))
    }
}

/// Requirements that must all hold. An empty selector matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.accepts(labels.get(&requirement.key)))
    }

    /// The requirements that no object without their label can meet.
    fn needing_a_label(&self) -> impl Iterator<Item = &Requirement> {
        self.0
            .iter()
            .filter(|requirement| matches!(requirement.operator, Operator::In | Operator::Exists))
    }

    /// Writes the selector as `kubectl --selector` takes it.
    pub fn to_query(&self) -> String {
        let terms = self.0.iter().map(|Requirement { key, operator, values }| match operator {
            Operator::Exists => key.to_string(),
            Operator::DoesNotExist => format!("!{key}"),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            _ => format!("{key} in ({})", values.join(",")),
        });
        terms.collect::<Vec<_>>().join(",")
    }
}

/// An index that rules out most of many selectors, before any is matched against a set of labels.
///
/// Invariant: each selector is filed under one of its requirements that needs a label to be
/// present, or in `unindexed` if it has none. So labels that a selector matches always lead to it,
/// and since a key has only one value, they lead to it once.
#[derive(Debug, Clone, Default)]
pub(super) struct SelectorIndex {
    /// The selectors that are filed under an `In`, by its key and then by each of its values.
    by_label: HashMap<Text, HashMap<Text, Vec<usize>>>,
    /// The selectors that are filed under an `Exists`, by its key.
    by_key: HashMap<Text, Vec<usize>>,
    unindexed: Vec<usize>,
}

impl SelectorIndex {
    /// Each selector comes with the number by which [`Self::candidates`] will name it.
    pub(super) fn new<'a>(selectors: impl Iterator<Item = (usize, &'a Selector)> + Clone) -> Self {
        // A Helm chart gives all its selectors the same common requirements, which rule out little.
        // So each selector is filed under its rarest. Counting is skipped if none has a choice.
        let mut uses: HashMap<&Requirement, usize> = HashMap::default();
        if selectors.clone().any(|(_, selector)| selector.needing_a_label().count() > 1) {
            for (_, selector) in selectors.clone() {
                for requirement in selector.needing_a_label() {
                    *uses.entry(requirement).or_default() += 1;
                }
            }
        }
        let mut index = Self::default();
        for (number, selector) in selectors {
            let rarest = selector
                .needing_a_label()
                .min_by_key(|requirement| (uses.get(requirement), requirement.values.is_empty()));
            match rarest {
                Some(Requirement { key, operator: Operator::In, values }) => {
                    let by_value = index.by_label.entry(key.clone()).or_default();
                    for value in values {
                        let numbers = by_value.entry(value.clone()).or_default();
                        // A requirement may list a value twice.
                        if numbers.last() != Some(&number) {
                            numbers.push(number);
                        }
                    }
                }
                Some(Requirement { key, .. }) => {
                    index.by_key.entry(key.clone()).or_default().push(number)
                }
                None => index.unindexed.push(number),
            }
        }
        index
    }

    /// The numbers of the selectors that may match. Each that does match is in exactly one of the
    /// lists.
    pub(super) fn candidates<'a>(
        &'a self,
        labels: &'a Labels,
    ) -> impl Iterator<Item = &'a Vec<usize>> {
        let by_label = labels.iter().filter_map(|(key, value)| self.by_label.get(key)?.get(value));
        by_label
            .chain(labels.keys().filter_map(|key| self.by_key.get(key)))
            .chain(Some(&self.unindexed).filter(|all| !all.is_empty()))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub struct Requirement {
    pub key: Text,
    pub operator: Operator,
    pub values: Vec<Text>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Deserialize)]
#[doc(hidden)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// Only a NodePool may have this operator and `Lte`.
    Gte,
    Lte,
}

impl Requirement {
    pub(crate) fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || self.values.iter().any(|listed| Some(&**listed) == value);
        let ordering = || compare_numbers(value?, self.values.first()?);
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => ordering().is_some_and(|ordering| ordering.is_gt()),
            Operator::Lt => ordering().is_some_and(|ordering| ordering.is_lt()),
            Operator::Gte => ordering().is_some_and(|ordering| ordering.is_ge()),
            Operator::Lte => ordering().is_some_and(|ordering| ordering.is_le()),
        }
    }
}

pub(super) fn compare_numbers(left: &str, right: &str) -> Option<std::cmp::Ordering> {
    Some(left.parse::<i64>().ok()?.cmp(&right.parse().ok()?))
}

impl std::fmt::Display for Requirement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:?}", self.key, self.operator)?;
        match &self.values[..] {
            [] => Ok(()),
            values => write!(f, " [{}]", crate::text::some_of(values.iter(), 6)),
        }
    }
}
