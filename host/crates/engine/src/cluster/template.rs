//! What a NodePool makes its new nodes from, and what a set of requirements allows.

use super::labels::compare_numbers;
use super::{ClassRef, Labels, Operator, Requirement, Taint, Text};
use crate::karpenter::labels::normalized;

/// The part of `spec.template` that decides which pods a new node can take.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Template {
    /// The template's requirements, with one more for each of its labels and one for the pool's
    /// name.
    pub(crate) requirements: Vec<Requirement>,
    /// For some labels, how many values the instance types of a new node must have among them.
    pub(crate) min_values: Vec<(Text, usize)>,
    pub(crate) labels: Labels,
    /// The template's taints. Its startup taints are left out, because pods need not tolerate them.
    pub(crate) taints: Vec<Taint>,
    pub(crate) class: Option<ClassRef>,
}

impl Template {
    pub(crate) fn on<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Requirement> + Clone {
        on_key(self.requirements.iter(), key)
    }
}

/// The requirements that are about a label, under any of that label's names.
pub(crate) fn on_key<'a>(
    requirements: impl Iterator<Item = &'a Requirement> + Clone,
    key: &'a str,
) -> impl Iterator<Item = &'a Requirement> + Clone {
    let key = normalized(key);
    requirements.filter(move |requirement| normalized(&requirement.key) == key)
}

/// The values that all of some requirements on one label accept. Returns `None` if no requirement
/// is an `In`, so that the values cannot be listed.
pub(crate) fn listed_values<'a>(
    requirements: impl Iterator<Item = &'a Requirement> + Clone,
) -> Option<Vec<&'a Text>> {
    let listing = requirements.clone().find(|requirement| requirement.operator == Operator::In)?;
    let is_accepted =
        |value: &&Text| requirements.clone().all(|requirement| requirement.accepts(Some(value)));
    Some(listing.values.iter().filter(is_accepted).collect())
}

/// The least whole number that the `Gt` and `Gte` among some requirements allow.
pub(crate) fn lower_bound<'a>(requirements: impl Iterator<Item = &'a Requirement>) -> Option<i64> {
    let bound = |requirement: &Requirement| match requirement.operator {
        Operator::Gt => requirement.values.first()?.parse::<i64>().ok()?.checked_add(1),
        Operator::Gte => requirement.values.first()?.parse().ok(),
        _ => None,
    };
    requirements.filter_map(bound).max()
}

/// Whether some value, or the lack of one, meets all of some requirements on one label.
pub(crate) fn can_all_hold<'a>(
    requirements: impl Iterator<Item = &'a Requirement> + Clone,
) -> bool {
    if requirements.clone().any(|requirement| requirement.operator == Operator::DoesNotExist) {
        return requirements.clone().all(|requirement| requirement.accepts(None));
    }
    if let Some(values) = listed_values(requirements.clone()) {
        return !values.is_empty();
    }
    let Some(least) = lower_bound(requirements.clone()).map(|least| least.to_string()) else {
        return true;
    };
    // Only bounds are left. They can all hold if the least number is within every upper bound. A
    // bound that is no number rules nothing out.
    let mut upper = requirements
        .filter(|requirement| matches!(requirement.operator, Operator::Lt | Operator::Lte));
    upper.all(|requirement| {
        requirement.accepts(Some(&least))
            || requirement.values.first().and_then(|bound| compare_numbers(&least, bound)).is_none()
    })
}
