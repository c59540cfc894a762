//! Nodes and NodeClaims.

use serde::Deserialize;

use super::managed_fields;
use super::metadata::Metadata;
use super::placement::RawEffect;
use super::quantity::{ResourceMap, resources};
use super::scalars::{DurationOrNever, Status, Str, Timestamp, elements, non_empty, time};
use crate::cluster::Cordon;
use crate::cluster::annotations::HOLD;
use crate::cluster::preparation::CORDON;
use crate::cluster::{
    ClassRef, Condition, Effect, FieldValues, Machine, NodeClaim, NodeObject, Taint, Text,
};
use crate::input::interner::Interner;
use crate::karpenter::{AUTO_MODE_EXPIRE_AFTER, AUTO_MODE_GRACE_PERIOD, Provider};
use crate::time::Duration;

/// The `expireAfter` and `terminationGracePeriod` of a NodeClaim that is given neither.
pub(super) fn default_times(class: Option<&ClassRef>) -> (Duration, Option<Duration>) {
    match class.map(|class| class.provider) {
        Some(Provider::AutoMode) => (AUTO_MODE_EXPIRE_AFTER, Some(AUTO_MODE_GRACE_PERIOD)),
        _ => (Duration::hours(720), None),
    }
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawNode<'a> {
    pub(super) metadata: Metadata<'a>,
    spec: Option<NodeSpec<'a>>,
    status: Option<MachineStatus<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct NodeSpec<'a> {
    #[serde(rename = "providerID")]
    provider_id: Option<Str<'a>>,
    taints: Option<Vec<RawTaint<'a>>>,
    unschedulable: Option<bool>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct RawTaint<'a> {
    key: Str<'a>,
    value: Option<Str<'a>>,
    effect: RawEffect,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawNodeClaim<'a> {
    pub(super) metadata: Metadata<'a>,
    spec: Option<ClaimSpec<'a>>,
    status: Option<MachineStatus<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct ClaimSpec<'a> {
    node_class_ref: Option<RawClassRef<'a>>,
    expire_after: Option<DurationOrNever>,
    termination_grace_period: Option<DurationOrNever>,
    taints: Option<Vec<RawTaint<'a>>>,
    startup_taints: Option<Vec<RawTaint<'a>>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), expecting = "a map")]
struct RawClassRef<'a> {
    group: Option<Str<'a>>,
    kind: Option<Str<'a>>,
    name: Option<Str<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct NodeInfo<'a> {
    kubelet_version: Option<Str<'a>>,
}

/// The status of either kind. The last four fields are a NodeClaim's.
#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct MachineStatus<'a> {
    conditions: Option<Vec<RawCondition<'a>>>,
    allocatable: ResourceMap<'a>,
    capacity: ResourceMap<'a>,
    node_info: Option<NodeInfo<'a>>,
    #[serde(rename = "providerID")]
    provider_id: Option<Str<'a>>,
    node_name: Option<Str<'a>>,
    #[serde(rename = "imageID")]
    image_id: Option<Str<'a>>,
    last_pod_event_time: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "a map")]
struct RawCondition<'a> {
    r#type: Str<'a>,
    status: Option<Status>,
    reason: Option<Str<'a>>,
    message: Option<Str<'a>>,
    last_transition_time: Option<Timestamp>,
}

impl RawNode<'_> {
    pub(super) fn is_held_or_cordoned(&self) -> bool {
        self.metadata.annotation(HOLD).or(self.metadata.annotation(CORDON)).is_some()
            || self.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
    }

    pub(super) fn convert(
        self,
        name: Text,
        whole: &serde_json::Value,
        fields: FieldValues,
        interner: &mut Interner,
    ) -> NodeObject {
        let spec = self.spec.unwrap_or_default();
        let status = self.status.unwrap_or_default();
        let machine = Machine {
            provider_id: non_empty(&spec.provider_id).map(Text::from),
            ..machine(&self.metadata, &status, name, fields, interner)
        };
        let mut taints = taints(&spec.taints, interner);
        // A controller adds these taints a moment after the fact, and a dump can fall in between.
        let mut add_taint = |key| {
            let key = interner.text(key);
            taints.push(Taint { key, value: interner.text(""), effect: Effect::NoSchedule });
        };
        let is_cordoned = spec.unschedulable == Some(true);
        if is_cordoned {
            add_taint("node.kubernetes.io/unschedulable");
        }
        match machine.condition("Ready").map(|ready| ready.status) {
            Some(Some(true)) => {}
            Some(None) => add_taint("node.kubernetes.io/unreachable"),
            Some(Some(false)) | None => add_taint("node.kubernetes.io/not-ready"),
        }
        let kubelet_version = status.node_info.and_then(|info| info.kubelet_version?.parse().ok());
        let is_hold_taken_over = managed_fields::is_hold_taken_over(&whole["metadata"])
            || whole[super::DERIVED]["isHoldTakenOver"] == true;
        let is_cordon_taken_over = managed_fields::is_cordon_taken_over(&whole["metadata"])
            || whole[super::DERIVED]["isCordonTakenOver"] == true;
        let in_dump = || Cordon::deserialize(&whole[super::DERIVED]["cordon"]).ok();
        let cordon = if is_cordoned {
            managed_fields::cordon(&whole["metadata"]).or_else(in_dump)
        } else {
            None
        };
        NodeObject {
            cordon: cordon.map(Box::new),
            machine,
            taints,
            kubelet_version,
            is_hold_taken_over,
            is_cordoned,
            is_cordon_taken_over,
        }
    }
}

impl RawNodeClaim<'_> {
    pub(super) fn convert(
        self,
        name: Text,
        fields: FieldValues,
        interner: &mut Interner,
    ) -> NodeClaim {
        let spec = self.spec.unwrap_or_default();
        let status = self.status.unwrap_or_default();
        let class = spec.node_class_ref.map(|class| ClassRef {
            provider: Provider::of_group(class.group.as_deref().unwrap_or_default()),
            kind: interner.or_empty(&class.kind),
            name: interner.or_empty(&class.name),
        });
        let (expire_after, grace_period) = default_times(class.as_ref());
        NodeClaim {
            machine: machine(&self.metadata, &status, name, fields, interner),
            node_name: non_empty(&status.node_name).map(Text::from),
            image_id: non_empty(&status.image_id).map(|id| interner.text(id)),
            expire_after: spec.expire_after.map_or(Some(expire_after), |given| given.0),
            termination_grace_period: spec
                .termination_grace_period
                .map_or(grace_period, |given| given.0),
            class,
            taints: taints(&spec.taints, interner),
            startup_taints: taints(&spec.startup_taints, interner),
            last_pod_event: time(status.last_pod_event_time),
        }
    }
}

fn taints(given: &Option<Vec<RawTaint<'_>>>, interner: &mut Interner) -> Vec<Taint> {
    let taints = elements(given).map(|taint| Taint {
        key: interner.text(&taint.key),
        value: interner.or_empty(&taint.value),
        effect: taint.effect.0.unwrap_or(Effect::NoSchedule),
    });
    taints.collect()
}

fn machine(
    metadata: &Metadata<'_>,
    status: &MachineStatus<'_>,
    name: Text,
    fields: FieldValues,
    interner: &mut Interner,
) -> Machine {
    let conditions = elements(&status.conditions).map(|condition| Condition {
        name: interner.text(&condition.r#type),
        status: condition.status.unwrap_or_default().0,
        reason: interner.or_empty(&condition.reason),
        message: interner.or_empty(&condition.message),
        since: time(condition.last_transition_time),
    });
    Machine {
        origin: crate::cluster::Origin::default(),
        conditions: conditions.collect(),
        name,
        uid: non_empty(&metadata.uid).map(Text::from),
        labels: metadata.labels(interner),
        annotations: metadata.annotations(interner),
        created_at: time(metadata.creation_timestamp),
        deleted_at: time(metadata.deletion_timestamp),
        provider_id: non_empty(&status.provider_id).map(Text::from),
        allocatable: resources(&status.allocatable, interner),
        capacity: resources(&status.capacity, interner),
        fields,
    }
}
