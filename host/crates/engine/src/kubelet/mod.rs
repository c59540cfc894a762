//! The kubelet's graceful node shutdown: its settings, how they merge, and when they are valid.

mod declaration;
mod in_force;
mod render;

pub use declaration::SettingsFormat;
pub(crate) use declaration::{Assignment, Declaration, Dropped, Key, UnreadableValue, Value};
pub(crate) use in_force::{Defaults, period_text};
pub use in_force::{SettingInForce, ShutdownSettings, ShutdownState};
pub use render::{RenderError, Rendered, Wanted};

/// The priority of `system-cluster-critical`, from which on a pod counts as critical.
pub(crate) const CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// Pods that the kubelet stops together.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[non_exhaustive]
pub struct PriorityGroup {
    /// The least priority of its pods. The lowest group also takes those below it.
    pub priority: i32,
    /// The most time that its pods get to stop.
    pub seconds: i64,
}

impl PriorityGroup {
    /// Makes a group as an entry of `shutdownGracePeriodByPodPriority` has it.
    pub fn new(priority: i32, seconds: i64) -> Self {
        Self { priority, seconds }
    }
}

/// A kubelet's major and minor version, on which AL2023's defaults depend.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KubeletVersion(u32, u32);

/// A text that is no kubelet version.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a version such as 1.34")]
pub struct VersionError(String);

crate::debug_as_display!(VersionError);

impl std::str::FromStr for KubeletVersion {
    type Err = VersionError;

    /// Reads `1.34` and `v1.34.1-eks-113cf36`.
    fn from_str(text: &str) -> Result<Self, VersionError> {
        let mut numbers = text.trim_start_matches('v').split(['.', '-', '+']).map(str::parse);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(major)), Some(Ok(minor))) => Ok(Self(major, minor)),
            _ => Err(VersionError(text.into())),
        }
    }
}
