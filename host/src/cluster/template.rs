//! What a NodePool makes its new nodes from, and what a set of requirements allows.

use super::labels::compare_numbers;
use super::{ClassRef, Labels, Operator, Requirement, Taint, Text};
use crate::karpenter::labels::normalized;

/// The part of `spec.template` that decides which pods a new node can take.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Template {
    /// With the template's labels and the pool's name among them.
    pub(crate) requirements: Vec<Requirement>,
    /// For some labels, how many values the instance types of a new node must have among them.
    pub(crate) min_values: Vec<(Text, usize)>,
    pub(crate) labels: Labels,
    /// Without its startup taints, which pods need not tolerate.
    pub(crate) taints: Vec<Taint>,
    pub(crate) class: Option<ClassRef>,
}

impl Template {
    pub(crate) fn on<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Requirement> + Clone {
        on_key(self.requirements.iter(), key)
    }
}

/// Those that are about a label, under any of its names.
pub(crate) fn on_key<'a>(
    requirements: impl Iterator<Item = &'a Requirement> + Clone,
    key: &'a str,
) -> impl Iterator<Item = &'a Requirement> + Clone {
    let key = normalized(key);
    requirements.filter(move |each| normalized(&each.key) == key)
}

/// The values that all of some requirements on one label accept. `None` where none lists any.
pub(crate) fn listed_values<'a>(
    requirements: impl Iterator<Item = &'a Requirement> + Clone,
) -> Option<Vec<&'a Text>> {
    let listing = requirements.clone().find(|each| each.operator == Operator::In)?;
    let is_accepted = |value: &&Text| requirements.clone().all(|each| each.accepts(Some(value)));
    Some(listing.values.iter().filter(is_accepted).collect())
}

/// The least whole number that their lower bounds allow.
pub(crate) fn lower_bound<'a>(requirements: impl Iterator<Item = &'a Requirement>) -> Option<i64> {
    let bound = |each: &Requirement| match each.operator {
        Operator::Gt => each.values.first()?.parse::<i64>().ok()?.checked_add(1),
        Operator::Gte => each.values.first()?.parse().ok(),
        _ => None,
    };
    requirements.filter_map(bound).max()
}

/// Whether some value, or the lack of one, meets all of some requirements on one label.
pub(crate) fn can_all_hold<'a>(
    requirements: impl Iterator<Item = &'a Requirement> + Clone,
) -> bool {
    if requirements.clone().any(|each| each.operator == Operator::DoesNotExist) {
        return requirements.clone().all(|each| each.accepts(None));
    }
    if let Some(values) = listed_values(requirements.clone()) {
        return !values.is_empty();
    }
    let Some(least) = lower_bound(requirements.clone()).map(|least| least.to_string()) else {
        return true;
    };
    let mut upper =
        requirements.filter(|each| matches!(each.operator, Operator::Lt | Operator::Lte));
    upper.all(|each| {
        each.accepts(Some(&least))
            || each.values.first().and_then(|bound| compare_numbers(&least, bound)).is_none()
    })
}
