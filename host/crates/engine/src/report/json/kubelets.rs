//! The JSON of `mortise kubelet show`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::values::{FormatVersion, serialize_with_sorted_keys};
use crate::kubelet::{PriorityGroup, ShutdownState};
use crate::plan::{KubeletGroup, Kubelets};

impl Serialize for Kubelets {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let settings = self.groups.iter().map(SettingsEntry::new).collect();
        let document = KubeletsDocument { version: FormatVersion, settings };
        serialize_with_sorted_keys(&document, serializer)
    }
}

/// The graceful-shutdown settings that the kubelets run with.
#[derive(Serialize, JsonSchema)]
pub(in crate::report) struct KubeletsDocument<'a> {
    version: FormatVersion,
    /// One entry for the kubelets that have the same settings from the same source.
    settings: Vec<SettingsEntry<'a>>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SettingsEntry<'a> {
    /// The files or the node class. Null where the input has none for these nodes.
    source: Option<&'a str>,
    /// The kubelet versions that the entry holds for, where that matters.
    versions: Option<&'static str>,
    /// The nodes that have these settings.
    nodes: &'a [Arc<str>],
    /// Whether graceful shutdown is `on` or `off`, or the settings are `invalid` or `unknown`.
    #[schemars(with = "String")]
    state: ShutdownState,
    /// Why the state is not `on`, for people.
    causes: &'a [String],
    /// The priority groups, in the order in which they are stopped. Empty unless the state is `on`.
    groups: Vec<GroupEntry>,
    /// Each value that is set, after all merging.
    values: Vec<ValueEntry<'a>>,
    /// The least InhibitDelayMaxSec that systemd-logind must have.
    inhibit_delay_max_sec: Option<i64>,
    /// What may not be as it was meant, for people.
    warnings: &'a [String],
}

/// Pods that the kubelet stops together.
#[derive(Serialize, JsonSchema)]
pub(super) struct GroupEntry {
    /// The least priority of its pods. The lowest group also takes the pods below it.
    priority: i32,
    /// The most seconds that its pods get.
    seconds: i64,
}

#[derive(Serialize, JsonSchema)]
struct ValueEntry<'a> {
    /// The setting, as its format spells it.
    key: &'static str,
    /// Its value, for people.
    value: &'a str,
    /// Where it was set last.
    source: &'a str,
}

impl<'a> SettingsEntry<'a> {
    fn new(kubelets: &'a KubeletGroup) -> Self {
        let settings = &kubelets.settings;
        let values = settings.values.iter().map(|setting| ValueEntry {
            key: setting.key,
            value: &setting.value,
            source: &setting.source,
        });
        Self {
            source: kubelets.source.as_deref(),
            versions: kubelets.versions,
            nodes: &kubelets.nodes,
            state: settings.state,
            causes: &settings.causes,
            groups: settings.groups.iter().map(GroupEntry::new).collect(),
            values: values.collect(),
            inhibit_delay_max_sec: settings.inhibit_delay(),
            warnings: &settings.warnings,
        }
    }
}

impl GroupEntry {
    pub(super) fn new(group: &PriorityGroup) -> Self {
        Self { priority: group.priority, seconds: group.seconds }
    }
}
