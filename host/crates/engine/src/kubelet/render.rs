//! Writes valid shutdown settings in each format.

use super::in_force::{two_groups, warnings_on};
use super::{CRITICAL_PRIORITY, Key, PriorityGroup, SettingsFormat, period_text};
use crate::time::Duration;

/// Go's durations end at 292 years, and the kubelet adds the groups up into one.
const MOST_SECONDS: i64 = i64::MAX / 1_000_000_000;

/// The shutdown that someone wants.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Wanted {
    /// The two periods.
    Periods {
        /// The time for all pods. Zero turns graceful shutdown off.
        total: Duration,
        /// The part of it that is kept for critical pods.
        critical: Duration,
    },
    /// A time for each range of priorities.
    Groups(Vec<PriorityGroup>),
}

/// Settings to paste.
#[derive(Debug, Clone, PartialEq, serde::Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Rendered {
    /// The format that they are written in.
    pub target: SettingsFormat,
    /// A whole file.
    pub text: String,
    /// What the kubelet makes of them.
    pub groups: Vec<PriorityGroup>,
    /// What is valid, and may not be meant.
    pub warnings: Vec<String>,
}

/// Why settings cannot be written.
#[derive(Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum RenderError {
    /// A time is negative, has a part of a second, or is beyond the kubelet's range.
    #[error("{0} is not a whole number of seconds, from 0s to 292 years")]
    NotWholeSeconds(String),
    /// The critical period is longer than the total.
    #[error("the critical pods' period is a part of the total, so it cannot be longer")]
    CriticalTooLong,
    /// The list is empty.
    #[error("a priority list needs at least one group")]
    NoGroups,
    /// Two groups have this priority.
    #[error("two groups have the priority {0}, and the kubelet does not say which counts")]
    SamePriority(i32),
    /// The target has no setting for a list.
    #[error(
        "Bottlerocket has no setting for a priority list; it can express only exactly two \
         groups, at the priorities 0 and {CRITICAL_PRIORITY}, that are not both 0s"
    )]
    NoListInBottlerocket,
}

crate::debug_as_display!(RenderError);

impl Wanted {
    /// Writes it so that it means the same on every kubelet version, whatever the defaults.
    ///
    /// # Errors
    /// If the kubelet would refuse or change it, or the target cannot express it.
    pub fn render(&self, target: SettingsFormat) -> Result<Rendered, RenderError> {
        let groups = self.groups()?;
        // These are the total and the critical seconds, or `None` if a priority list is written
        // instead. Bottlerocket has no list, so there the groups must amount to two periods.
        let periods = match (self, &groups[..]) {
            (Self::Periods { total, critical }, _) => {
                Some((total.num_seconds(), critical.num_seconds()))
            }
            (_, _) if target != SettingsFormat::Bottlerocket => None,
            (_, [low, high])
                if (low.priority, high.priority) == (0, CRITICAL_PRIORITY)
                    && low.seconds + high.seconds > 0 =>
            {
                Some((low.seconds + high.seconds, high.seconds))
            }
            _ => return Err(RenderError::NoListInBottlerocket),
        };
        let (total, critical) = periods.unwrap_or_default();
        let both = [(Key::Total.name_in(target), total), (Key::Critical.name_in(target), critical)];
        let yaml = |indent: &str| {
            // A list needs the two zeros wherever a base sets periods, as AL2023 does from 1.34.
            let mut lines = both.map(|(key, seconds)| format!("{key}: {seconds}s")).to_vec();
            if periods.is_none() {
                lines.push(format!("{}:", Key::ByPriority.name()));
                for PriorityGroup { priority, seconds } in &groups {
                    lines.push(format!("  - priority: {priority}"));
                    lines.push(format!("    shutdownGracePeriodSeconds: {seconds}"));
                }
            }
            lines.iter().map(|line| format!("{indent}{line}\n")).collect::<String>()
        };
        let text = match target {
            SettingsFormat::Kubelet => {
                format!(
                    "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{}",
                    yaml("")
                )
            }
            SettingsFormat::Nodeadm => format!(
                "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    config:\n{}",
                yaml("      ")
            ),
            SettingsFormat::Bottlerocket => {
                let lines = both.map(|(key, seconds)| format!("{key} = \"{seconds}s\"\n"));
                format!("[settings.kubernetes]\n{}", lines.concat())
            }
        };
        let mut warnings = warnings_on(&groups, target);
        if groups.is_empty() {
            warnings.push("a total of 0s turns graceful shutdown off".into());
        }
        Ok(Rendered { target, text, warnings, groups })
    }

    /// Validates what is wanted, and returns the groups that the kubelet will make of it.
    fn groups(&self) -> Result<Vec<PriorityGroup>, RenderError> {
        let in_range = |seconds: i64| (0..=MOST_SECONDS).contains(&seconds);
        match self {
            &Self::Periods { total, critical } => {
                let is_whole = |period: &Duration| {
                    period.subsec_nanos() == 0 && in_range(period.num_seconds())
                };
                match [total, critical].into_iter().find(|period| !is_whole(period)) {
                    Some(period) => Err(RenderError::NotWholeSeconds(period_text(period))),
                    None if critical > total => Err(RenderError::CriticalTooLong),
                    None if total.is_zero() => Ok(Vec::new()),
                    None => Ok(two_groups(total, critical)),
                }
            }
            Self::Groups(groups) if groups.is_empty() => Err(RenderError::NoGroups),
            Self::Groups(groups) => {
                let seconds = || groups.iter().map(|group| group.seconds);
                let sum = seconds().fold(0, i64::saturating_add);
                if let Some(bad) = seconds().chain([sum]).find(|seconds| !in_range(*seconds)) {
                    return Err(RenderError::NotWholeSeconds(format!("{bad}s")));
                }
                let mut groups = groups.clone();
                groups.sort_by_key(|group| group.priority);
                match groups.windows(2).find(|pair| pair[0].priority == pair[1].priority) {
                    Some(pair) => Err(RenderError::SamePriority(pair[0].priority)),
                    None => Ok(groups),
                }
            }
        }
    }
}
