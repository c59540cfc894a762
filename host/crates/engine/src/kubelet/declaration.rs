//! What one file or node class says of graceful shutdown. Nothing else of it is kept, since user
//! data can hold secrets.

use serde::{Deserialize, Serialize};

use super::PriorityGroup;
use crate::time::Duration;

/// How shutdown settings are written.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SettingsFormat {
    /// The kubelet's own configuration file
    #[default]
    Kubelet,
    /// The user data of AL2023
    Nodeadm,
    /// The user data of Bottlerocket
    Bottlerocket,
}

/// The shutdown settings of one file or node class. Dumps store this type, so its serialized names
/// must stay as they are.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Declaration {
    pub(crate) format: SettingsFormat,
    /// Whether this is a running kubelet's own account of its settings, which replaces all earlier
    /// files.
    pub(crate) is_whole: bool,
    /// The values that are set. Of two for one key, the later wins.
    pub(crate) assignments: Vec<Assignment>,
    /// Why no kubelet starts, whatever the values are.
    pub(crate) faults: Vec<String>,
    /// Why the assignments may not be what the node runs with.
    pub(crate) hidden: Option<String>,
    pub(crate) dropped: Vec<Dropped>,
    /// Whether some of the text is not the YAML or TOML that it has to be.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_unparsed: bool,
    #[serde(skip)]
    pub(crate) has_variables: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub(crate) key: Key,
    /// The value, or why it cannot be read, which matters only if nothing overrides it.
    pub(crate) value: Result<Value, UnreadableValue>,
    /// Where the value is in its file or node class, such as `spec.userData, part 2`. It is empty
    /// for a whole file.
    #[serde(rename = "place")]
    pub(crate) location: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Key {
    Total,
    Critical,
    ByPriority,
    Gate,
    PriorityGate,
    /// Both gates are in beta, so this decides where they are not named.
    AllBeta,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Value {
    Period(Duration),
    Groups(Vec<PriorityGroup>),
    Switch(bool),
    /// In a drop-in file, a null takes away the period that an earlier file set.
    Null,
}

/// Why a value cannot be read, in words that follow its key's name. Dumps store just these words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(transparent)]
#[error("{0}")]
pub(crate) struct UnreadableValue(String);

impl UnreadableValue {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// A setting that never reaches the kubelet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dropped {
    #[serde(rename = "place")]
    pub(crate) location: String,
    pub(crate) cause: String,
    pub(crate) advice: String,
}

impl Key {
    pub(crate) const FIELDS: [Self; 3] = [Self::Total, Self::Critical, Self::ByPriority];
    pub(crate) const GATES: [Self; 3] = [Self::Gate, Self::PriorityGate, Self::AllBeta];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Total => "shutdownGracePeriod",
            Self::Critical => "shutdownGracePeriodCriticalPods",
            Self::ByPriority => "shutdownGracePeriodByPodPriority",
            Self::Gate => "GracefulNodeShutdown",
            Self::PriorityGate => "GracefulNodeShutdownBasedOnPodPriority",
            Self::AllBeta => "AllBeta",
        }
    }

    pub(crate) fn name_in(self, format: SettingsFormat) -> &'static str {
        match (format, self) {
            (SettingsFormat::Bottlerocket, Self::Total) => "shutdown-grace-period",
            (SettingsFormat::Bottlerocket, Self::Critical) => {
                "shutdown-grace-period-for-critical-pods"
            }
            _ => self.name(),
        }
    }
}

impl Declaration {
    pub(crate) fn of(format: SettingsFormat) -> Self {
        Self { format, ..Self::default() }
    }

    /// Notes that the assignments may not be what the node runs with. Only the first cause is kept.
    pub(crate) fn hide(&mut self, cause: String) {
        self.hidden.get_or_insert(cause);
    }

    pub(crate) fn drop_setting(&mut self, location: &str, cause: String, advice: String) {
        self.dropped.push(Dropped { location: location.into(), cause, advice });
    }
}
