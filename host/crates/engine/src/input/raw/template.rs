//! What a NodePool launches, and up to which limits.

use serde::Deserialize;
use serde_json::Value;

use super::placement::RawEffect;
use super::quantity::amount;
use super::scalars::text;
use crate::cluster::{ClassRef, Effect, Operator, Requirement, Taint, Template, Text};
use crate::input::interner::Interner;
use crate::karpenter::{Provider, labels};

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text_or_empty(value: &Value) -> Text {
    text(value).unwrap_or_default().into()
}

/// An entry that cannot be read restricts nothing.
pub(super) fn requirements(list: &Value) -> impl Iterator<Item = Requirement> {
    items(list).filter_map(|requirement| {
        Some(Requirement {
            key: text_or_empty(&requirement["key"]),
            operator: Operator::deserialize(&requirement["operator"]).ok()?,
            values: items(&requirement["values"]).map(text_or_empty).collect(),
        })
    })
}

/// Returns `None` for a manifest that has no `template.spec`.
pub(super) fn template(pool: &Text, template: &Value, interner: &mut Interner) -> Option<Template> {
    let spec = template.get("spec").filter(|spec| spec.is_object())?;
    let labels = interner.labels_of(&template["metadata"]["labels"]);
    let fixed = labels.iter().chain([(labels::NODE_POOL, &**pool)]).map(|(key, value)| {
        Requirement { key: key.into(), operator: Operator::In, values: vec![value.into()] }
    });
    let listed = requirements(&spec["requirements"]);
    let min_values = items(&spec["requirements"]).filter_map(|requirement| {
        Some((
            labels::normalized(&text_or_empty(&requirement["key"])).into(),
            text(&requirement["minValues"])?.parse().ok()?,
        ))
    });
    let taints = items(&spec["taints"]).map(|taint| Taint {
        key: text_or_empty(&taint["key"]),
        value: text_or_empty(&taint["value"]),
        effect: (RawEffect::deserialize(&taint["effect"]).ok())
            .and_then(|effect| effect.0)
            .unwrap_or(Effect::NoSchedule),
    });
    let class = spec.get("nodeClassRef").map(|class| ClassRef {
        provider: Provider::of_group(&text_or_empty(&class["group"])),
        kind: text_or_empty(&class["kind"]),
        name: text_or_empty(&class["name"]),
    });
    let requirements = listed.chain(fixed).collect();
    Some(Template {
        requirements,
        min_values: min_values.collect(),
        labels,
        taints: taints.collect(),
        class,
    })
}

/// Reads a map of quantities, sorted by the resource's name and in the units of
/// [`Resources`](crate::cluster::Resources).
pub(super) fn amounts(limits: &Value) -> Vec<(Text, i64)> {
    let limit = |(name, quantity): (&String, &Value)| {
        Some((name.as_str().into(), amount(name, super::parse_quantity(&text(quantity)?)?)))
    };
    let mut limits: Vec<_> = limits.as_object().into_iter().flatten().filter_map(limit).collect();
    limits.sort();
    limits
}
