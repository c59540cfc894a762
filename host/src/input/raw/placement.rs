//! Selectors, tolerations and affinity.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::each;
use super::scalars::{Str, StringMap, pairs, parsed};
use crate::cluster::{
    Effect, NodeTerm, Operator, PodTerm, Requirement, Selector, Text, Toleration,
    TolerationOperator,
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

/// In key order, so that two copies of an object are equal however they were saved.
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
        values: each(&expression.values).map(|value| interner.text(value)).collect(),
    };
    each(expressions).map(convert).collect()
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
    node: Option<Required<NodeSelector<'a>>>,
    #[serde(rename = "podAffinity")]
    attracted_by: Option<Required<Vec<IgnoredAny>>>,
    #[serde(rename = "podAntiAffinity")]
    repelled_by: Option<Required<Vec<RawPodTerm<'a>>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a map")]
struct Required<T> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    terms: Option<T>,
}

fn required<T>(affinity: &Option<Required<T>>) -> Option<&T> {
    affinity.as_ref()?.terms.as_ref()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct NodeSelector<'a> {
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
    namespace_selector: Option<IgnoredAny>,
    topology_key: Option<Str<'a>>,
}

impl Affinity<'_> {
    pub(super) fn has_pod_affinity(&self) -> bool {
        required(&self.attracted_by).is_some_and(|terms| !terms.is_empty())
    }

    pub(super) fn node_terms(&self, interner: &mut Interner) -> Option<Vec<NodeTerm>> {
        let terms = each(&required(&self.node)?.node_selector_terms).map(|term| NodeTerm {
            labels: Selector(requirements(&term.match_expressions, interner)),
            name: requirements(&term.match_fields, interner),
        });
        Some(terms.collect())
    }

    /// A term with no selector matches no pod, and is left out.
    pub(super) fn anti_affinity(
        &self,
        own_namespace: &Text,
        interner: &mut Interner,
    ) -> Vec<PodTerm> {
        let convert = |term: &RawPodTerm<'_>| {
            let mut namespaces: Vec<_> =
                each(&term.namespaces).map(|name| interner.text(name)).collect();
            if namespaces.is_empty() {
                namespaces.push(own_namespace.clone());
            }
            Some(PodTerm {
                selector: term.label_selector.as_ref()?.convert(interner),
                namespaces: term.namespace_selector.is_none().then_some(namespaces),
                topology_key: interner.or_empty(&term.topology_key),
            })
        };
        required(&self.repelled_by).into_iter().flatten().filter_map(convert).collect()
    }
}
