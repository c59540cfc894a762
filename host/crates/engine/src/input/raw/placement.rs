//! Selectors, tolerations and affinity.

use serde::{Deserialize, Deserializer};

use super::scalars::{Str, StringMap, elements, pairs, parsed};
use crate::cluster::{
    Effect, Labels, NodeTerm, Operator, PodTerm, Preference, Requirement, Selector, Spread, Text,
    Toleration, TolerationOperator,
};
use crate::input::interner::Interner;
use crate::spelling::unknown;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
pub(super) struct LabelSelector<'a> {
    match_labels: StringMap<'a>,
    match_expressions: Option<Vec<Expression<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct Expression<'a> {
    key: Str<'a>,
    operator: Operator,
    values: Option<Vec<Str<'a>>>,
}

impl LabelSelector<'_> {
    pub(super) fn convert(&self, interner: &mut Interner) -> Selector {
        let mut selector = equalities(&self.match_labels, interner);
        selector.0.extend(requirements(&self.match_expressions, interner));
        selector
    }
}

/// Makes a selector from labels. It is in key order, so that two copies of an object are equal
/// however they were saved.
pub(super) fn equalities(labels: &StringMap<'_>, interner: &mut Interner) -> Selector {
    let mut requirements: Vec<_> = pairs(labels)
        .map(|(key, value)| Requirement {
            key: interner.text(key),
            operator: Operator::In,
            values: vec![interner.text(value)],
        })
        .collect();
    requirements.sort_by(|a, b| a.key.cmp(&b.key));
    Selector(requirements)
}

fn requirements(
    expressions: &Option<Vec<Expression<'_>>>,
    interner: &mut Interner,
) -> Vec<Requirement> {
    let convert = |expression: &Expression<'_>| Requirement {
        key: interner.text(&expression.key),
        operator: expression.operator,
        values: elements(&expression.values).map(|value| interner.text(value)).collect(),
    };
    elements(expressions).map(convert).collect()
}

/// A taint's effect. `None` is the empty string.
#[derive(Clone, Copy)]
pub(super) struct RawEffect(pub(super) Option<Effect>);

impl<'de> Deserialize<'de> for RawEffect {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parsed(parser, |text| match text {
            "" => Ok(Self(None)),
            "NoSchedule" => Ok(Self(Some(Effect::NoSchedule))),
            "PreferNoSchedule" => Ok(Self(Some(Effect::PreferNoSchedule))),
            "NoExecute" => Ok(Self(Some(Effect::NoExecute))),
            _ => Err(unknown("effect", text, &["NoSchedule", "PreferNoSchedule", "NoExecute"])),
        })
    }
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
pub(super) struct RawToleration<'a> {
    key: Option<Str<'a>>,
    operator: Option<TolerationOperator>,
    value: Option<Str<'a>>,
    effect: Option<RawEffect>,
}

impl RawToleration<'_> {
    pub(super) fn convert(&self, interner: &mut Interner) -> Toleration {
        Toleration {
            key: interner.or_empty(&self.key),
            operator: self.operator.unwrap_or_default(),
            value: interner.or_empty(&self.value),
            effect: self.effect.and_then(|effect| effect.0),
        }
    }
}

#[derive(Deserialize, Default)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
pub(super) struct Affinity<'a> {
    #[serde(rename = "nodeAffinity")]
    node: Option<Terms<NodeSelector<'a>, RawNodeTerm<'a>>>,
    #[serde(rename = "podAffinity")]
    pod: Option<Terms<Vec<RawPodTerm<'a>>, RawPodTerm<'a>>>,
    #[serde(rename = "podAntiAffinity")]
    pod_anti: Option<Terms<Vec<RawPodTerm<'a>>, RawPodTerm<'a>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a map")]
struct Terms<R, P> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<R>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Option<Vec<Weighted<P>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a map")]
struct Weighted<T> {
    weight: Option<i32>,
    #[serde(rename = "preference", alias = "podAffinityTerm")]
    term: Option<T>,
}

fn required<R, P>(affinity: &Option<Terms<R, P>>) -> Option<&R> {
    affinity.as_ref()?.required.as_ref()
}

/// Returns the preferred terms, with the heaviest first.
fn preferred<R, P>(affinity: &Option<Terms<R, P>>) -> impl Iterator<Item = &P> {
    let mut terms: Vec<_> = affinity.iter().flat_map(|terms| elements(&terms.preferred)).collect();
    terms.sort_by_key(|weighted| std::cmp::Reverse(weighted.weight));
    terms.into_iter().filter_map(|weighted| weighted.term.as_ref())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
pub(super) struct NodeSelector<'a> {
    node_selector_terms: Option<Vec<RawNodeTerm<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct RawNodeTerm<'a> {
    match_expressions: Option<Vec<Expression<'a>>>,
    match_fields: Option<Vec<Expression<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct RawPodTerm<'a> {
    label_selector: Option<LabelSelector<'a>>,
    namespaces: Option<Vec<Str<'a>>>,
    namespace_selector: Option<LabelSelector<'a>>,
    topology_key: Option<Str<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
pub(super) struct RawSpread<'a> {
    when_unsatisfiable: Option<Str<'a>>,
    max_skew: Option<i32>,
    min_domains: Option<i32>,
    topology_key: Option<Str<'a>>,
    label_selector: Option<LabelSelector<'a>>,
    match_label_keys: Option<Vec<Str<'a>>>,
    node_affinity_policy: Option<Str<'a>>,
    node_taints_policy: Option<Str<'a>>,
}

/// A missing label selector matches no pod, and neither does this one, as no label has an empty key.
fn matching_nothing() -> Selector {
    Selector(vec![Requirement { key: "".into(), operator: Operator::In, values: vec!["".into()] }])
}

impl RawNodeTerm<'_> {
    fn convert(&self, interner: &mut Interner) -> NodeTerm {
        NodeTerm {
            labels: Selector(requirements(&self.match_expressions, interner)),
            name: requirements(&self.match_fields, interner),
        }
    }
}

impl NodeSelector<'_> {
    pub(super) fn terms(&self, interner: &mut Interner) -> Vec<NodeTerm> {
        elements(&self.node_selector_terms).map(|term| term.convert(interner)).collect()
    }
}

impl RawPodTerm<'_> {
    /// The API server has merged its `matchLabelKeys` into the selector.
    fn convert(&self, own_namespace: &Text, interner: &mut Interner) -> PodTerm {
        let mut namespaces: Vec<_> =
            elements(&self.namespaces).map(|name| interner.text(name)).collect();
        if namespaces.is_empty() {
            namespaces.push(own_namespace.clone());
        }
        PodTerm {
            selector: self
                .label_selector
                .as_ref()
                .map_or_else(matching_nothing, |selector| selector.convert(interner)),
            namespaces: if self.namespace_selector.is_none() { Some(namespaces) } else { None },
            topology_key: interner.or_empty(&self.topology_key),
        }
    }
}

impl RawSpread<'_> {
    pub(super) fn is_soft(&self) -> bool {
        self.when_unsatisfiable.as_deref() == Some("ScheduleAnyway")
    }

    pub(super) fn convert(
        &self,
        namespace: &Text,
        labels: &Labels,
        interner: &mut Interner,
    ) -> Spread {
        let mut selector = self
            .label_selector
            .as_ref()
            .map_or_else(matching_nothing, |selector| selector.convert(interner));
        for (key, value) in
            elements(&self.match_label_keys).filter_map(|key| Some((key, labels.get(key)?)))
        {
            selector.0.push(Requirement {
                key: interner.text(key),
                operator: Operator::In,
                values: vec![interner.text(value)],
            });
        }
        Spread {
            term: PodTerm {
                selector,
                namespaces: Some(vec![namespace.clone()]),
                topology_key: interner.or_empty(&self.topology_key),
            },
            max_skew: self.max_skew.unwrap_or(1).max(1).into(),
            min_domains: self.min_domains.and_then(|least| least.try_into().ok()).unwrap_or(1),
            honours_affinity: self.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: self.node_taints_policy.as_deref() == Some("Honor"),
        }
    }
}

impl Affinity<'_> {
    /// A dump has no Namespaces, so only a selector that picks all of them can be followed.
    pub(super) fn selects_namespaces(&self, interner: &mut Interner) -> bool {
        let mut selectors = required(&self.pod)
            .into_iter()
            .flatten()
            .filter_map(|term| term.namespace_selector.as_ref());
        selectors.any(|selector| !selector.convert(interner).0.is_empty())
    }

    pub(super) fn node_terms(&self, interner: &mut Interner) -> Option<Vec<NodeTerm>> {
        Some(required(&self.node)?.terms(interner))
    }

    /// Returns the preferences in the order in which Karpenter gives them up.
    pub(super) fn preferences(&self, namespace: &Text, interner: &mut Interner) -> Vec<Preference> {
        let terms = required(&self.node)
            .map_or(&[][..], |selector| elements(&selector.node_selector_terms).as_slice());
        // Karpenter tries the required terms one by one, so it can give up all but the last.
        let earlier = terms.iter().take(terms.len().saturating_sub(1));
        let mut all: Vec<_> =
            earlier.map(|term| Preference::RequiredTerm(term.convert(interner))).collect();
        all.extend(
            preferred(&self.pod)
                .map(|term| Preference::Affinity(term.convert(namespace, interner))),
        );
        all.extend(
            preferred(&self.pod_anti)
                .map(|term| Preference::AntiAffinity(term.convert(namespace, interner))),
        );
        all.extend(preferred(&self.node).map(|term| Preference::Node(term.convert(interner))));
        all
    }

    pub(super) fn pod_affinity(&self, namespace: &Text, interner: &mut Interner) -> Vec<PodTerm> {
        let terms = required(&self.pod).into_iter().flatten();
        terms.map(|term| term.convert(namespace, interner)).collect()
    }

    pub(super) fn pod_anti_affinity(
        &self,
        namespace: &Text,
        interner: &mut Interner,
    ) -> Vec<PodTerm> {
        let terms = required(&self.pod_anti).into_iter().flatten();
        terms.map(|term| term.convert(namespace, interner)).collect()
    }
}
