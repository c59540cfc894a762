//! Merges declarations as a node does, and validates the result as the kubelet does.

use std::collections::BTreeMap;
use std::fmt;

use super::{
    CRITICAL_PRIORITY, Declaration, Key, KubeletVersion, PriorityGroup, SettingsFormat,
    UnreadableValue, Value,
};
use crate::time::Duration;

/// What older Bottlerocket releases fix logind's `InhibitDelayMaxSec` at.
const BOTTLEROCKET_INHIBIT_DELAY: i64 = 300;

/// Whether the kubelet stops pods in order when its machine powers off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ShutdownState {
    /// The kubelet stops pods in order.
    On,
    /// The kubelet lets the machine power off under its pods.
    Off,
    /// The kubelet does not start with these settings.
    Invalid,
    /// The input does not tell.
    Unknown,
}

/// The graceful-shutdown settings that a kubelet runs with.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ShutdownSettings {
    /// Whether they take effect.
    pub state: ShutdownState,
    /// Why the state is not [`ShutdownState::On`].
    pub causes: Vec<String>,
    /// The priority groups, in the order in which they are stopped. The list is empty unless the
    /// state is on.
    pub groups: Vec<PriorityGroup>,
    /// Each value that is set.
    pub values: Vec<SettingInForce>,
    /// What may not be as it was meant.
    pub warnings: Vec<String>,
}

/// One value, after all merging.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct SettingInForce {
    /// The setting's name, as its format spells it.
    pub key: &'static str,
    /// The value, in words for people.
    pub value: String,
    /// Where the value that won was set.
    pub source: String,
}

/// Which of nodeadm's defaults lie under the user's settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Defaults {
    None,
    Since134,
}

impl Defaults {
    pub(crate) const ALL: [Self; 2] = [Self::Since134, Self::None];

    pub(crate) fn of(version: KubeletVersion) -> Self {
        if version >= KubeletVersion(1, 34) { Self::Since134 } else { Self::None }
    }

    pub(crate) fn kubelets(self) -> &'static str {
        match self {
            Self::None => "kubelet 1.33 and older",
            Self::Since134 => "kubelet 1.34 and later",
        }
    }
}

/// The last value of each key, after all declarations have been applied in order.
struct Merged {
    format: SettingsFormat,
    settings: BTreeMap<Key, Setting>,
}

struct Setting {
    value: Result<Value, UnreadableValue>,
    source: Source,
}

/// Where a value was set.
enum Source {
    Al2023Default,
    /// A file or an object, with the part of it where that is known.
    Declared(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Al2023Default => f.write_str("AL2023's default for kubelet 1.34 and later"),
            Self::Declared(location) => f.write_str(location),
        }
    }
}

/// Why valid settings leave graceful shutdown off.
#[derive(Debug, thiserror::Error)]
enum TurnedOff {
    #[error("the gate {} is off", Key::Gate.name())]
    ByGate,
    #[error("{} is 0s or not set", Key::Total.name_in(*.0))]
    NoPeriod(SettingsFormat),
}

impl ShutdownSettings {
    pub(crate) fn unknown(cause: String) -> Self {
        Self {
            state: ShutdownState::Unknown,
            causes: vec![cause],
            groups: Vec::new(),
            values: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Merges declarations that are all in one format. Each comes with the name of its file or
    /// object.
    pub(crate) fn merged(declared: &[(String, &Declaration)], defaults: Defaults) -> Self {
        let merged = Merged::of(declared, defaults);
        let all = || declared.iter().map(|(_, declaration)| *declaration);
        let dropped =
            all().flat_map(|declaration| &declaration.dropped).map(|dropped| dropped.cause.clone());
        let mut warnings: Vec<String> = dropped.collect();
        let mut causes: Vec<String> =
            all().flat_map(|declaration| declaration.faults.clone()).collect();
        // A script may correct the values, which leaves them unknown. But it cannot correct user
        // data that starts no node.
        if causes.is_empty()
            && let Some(cause) = all().find_map(|declaration| declaration.hidden.clone())
        {
            warnings.retain(|warning| *warning != cause);
            return Self { warnings, ..Self::unknown(cause) };
        }
        causes.extend(merged.refusals());
        let (state, groups) = match merged.groups() {
            _ if !causes.is_empty() => (ShutdownState::Invalid, Vec::new()),
            Ok(groups) => (ShutdownState::On, groups),
            Err(cause) => {
                causes.push(cause.to_string());
                (ShutdownState::Off, Vec::new())
            }
        };
        warnings.extend(warnings_on(&groups, merged.format));
        Self { state, causes, groups, values: merged.in_force(), warnings }
    }

    /// The least `InhibitDelayMaxSec` with which the kubelet starts its shutdown manager.
    pub fn inhibit_delay(&self) -> Option<i64> {
        if self.state == ShutdownState::On { Some(sum(&self.groups)) } else { None }
    }

    /// The index in [`Self::groups`] of the group that a pod with this priority belongs to.
    pub fn group_of(&self, priority: i32) -> Option<usize> {
        if self.groups.is_empty() {
            return None;
        }
        let next = self.groups.partition_point(|group| group.priority < priority);
        let is_exact = self.groups.get(next).is_some_and(|group| group.priority == priority);
        // A pod between two groups joins the lower one, and a pod below all of them the lowest.
        Some(if is_exact { next } else { next.saturating_sub(1) })
    }

    /// A warning for each group that gets no time.
    pub(crate) fn without_grace(groups: &[PriorityGroup]) -> impl Iterator<Item = String> {
        let is_two_periods = groups.iter().map(|group| group.priority).eq([0, CRITICAL_PRIORITY]);
        groups.iter().filter(|group| group.seconds <= 0).map(move |group| {
            let pods = match group.priority {
                0 if is_two_periods => "ordinary pods".into(),
                _ if is_two_periods => "critical pods".into(),
                priority => format!("the pods of the group at priority {priority}"),
            };
            format!("{pods} get {}s, so they are killed with no useful grace", group.seconds)
        })
    }
}

fn sum(groups: &[PriorityGroup]) -> i64 {
    groups.iter().map(|group| group.seconds).fold(0, i64::saturating_add)
}

pub(super) fn warnings_on(groups: &[PriorityGroup], format: SettingsFormat) -> Vec<String> {
    let mut warnings: Vec<_> = ShutdownSettings::without_grace(groups).collect();
    if format == SettingsFormat::Bottlerocket && sum(groups) > BOTTLEROCKET_INHIBIT_DELAY {
        warnings.push(format!(
            "older Bottlerocket releases fix InhibitDelayMaxSec at {BOTTLEROCKET_INHIBIT_DELAY}, \
             and a longer period then turns graceful shutdown off"
        ));
    }
    warnings
}

/// Writes a period in seconds, which every format takes.
pub(crate) fn period_text(period: Duration) -> String {
    format!("{}s", period.as_seconds_f64())
}

impl Merged {
    fn of(declared: &[(String, &Declaration)], defaults: Defaults) -> Self {
        let format =
            declared.first().map(|(_, declaration)| declaration.format).unwrap_or_default();
        let mut settings = BTreeMap::new();
        if format == SettingsFormat::Nodeadm && defaults == Defaults::Since134 {
            for (key, seconds) in [(Key::Total, 150), (Key::Critical, 30)] {
                let value = Ok(Value::Period(Duration::seconds(seconds)));
                settings.insert(key, Setting { value, source: Source::Al2023Default });
            }
        }
        for (index, (owner, declaration)) in declared.iter().enumerate() {
            let is_main_file = index == 0 && format == SettingsFormat::Kubelet;
            for assignment in &declaration.assignments {
                let source = match &*assignment.location {
                    "" => owner.clone(),
                    part => format!("{owner}, {part}"),
                };
                let value = match &assignment.value {
                    Ok(Value::Null) if is_main_file => {
                        Err(UnreadableValue::new("has no value, which only a drop-in allows"))
                    }
                    value => value.clone(),
                };
                settings
                    .insert(assignment.key, Setting { value, source: Source::Declared(source) });
            }
        }
        Self { format, settings }
    }

    fn value(&self, key: Key) -> Option<&Value> {
        self.settings.get(&key)?.value.as_ref().ok()
    }

    fn period(&self, key: Key) -> Duration {
        if let Some(Value::Period(period)) = self.value(key) { *period } else { Duration::zero() }
    }

    fn priority_list(&self) -> &[PriorityGroup] {
        if let Some(Value::Groups(groups)) = self.value(Key::ByPriority) { groups } else { &[] }
    }

    fn is_on(&self, gate: Key) -> bool {
        self.value(gate).or(self.value(Key::AllBeta)) != Some(&Value::Switch(false))
    }

    /// Names a period with its value, such as `shutdownGracePeriod (30s)`. A default is called one,
    /// since the user never wrote it.
    fn quoted(&self, key: Key) -> String {
        let (name, period) = (key.name_in(self.format), period_text(self.period(key)));
        match self.settings.get(&key) {
            None => format!("{name} (not set, so 0s)"),
            Some(Setting { source: Source::Al2023Default, .. }) => {
                format!("{name} ({period}, AL2023's default)")
            }
            Some(_) => format!("{name} ({period})"),
        }
    }

    /// Why the kubelet would refuse to start with these settings.
    fn refusals(&self) -> Vec<String> {
        let unreadable = self.settings.iter().filter_map(|(key, Setting { value, .. })| {
            Some(format!("{} {}", key.name_in(self.format), value.as_ref().err()?))
        });
        let mut causes: Vec<_> = unreadable.collect();
        if !causes.is_empty() {
            return causes;
        }
        if self.period(Key::Critical) > self.period(Key::Total) {
            let (critical, total) = (self.quoted(Key::Critical), self.quoted(Key::Total));
            causes.push(format!("{critical} is longer than {total}, of which it is a part"));
        }
        let periods = [Key::Total, Key::Critical];
        for key in periods {
            if !self.period(key).is_zero() && self.period(key) < Duration::seconds(1) {
                causes.push(format!("{} must be 0s, or at least 1s", self.quoted(key)));
            }
        }
        let set = periods.into_iter().filter(|key| self.period(*key) > Duration::zero());
        let set = set.map(|key| self.quoted(key)).collect::<Vec<_>>().join(" and ");
        let (list, has_list) = (Key::ByPriority.name(), !self.priority_list().is_empty());
        if !set.is_empty() && !self.is_on(Key::Gate) {
            causes.push(format!("{set} cannot be set with the gate {} off", Key::Gate.name()));
        }
        if has_list && !set.is_empty() {
            causes.push(format!("{list} cannot stand beside {set}"));
        }
        if has_list && !self.is_on(Key::PriorityGate) {
            causes.push(format!(
                "{list} cannot be set with the gate {} off",
                Key::PriorityGate.name()
            ));
        }
        causes
    }

    /// The priority groups that the kubelet makes of these settings, lowest first.
    fn groups(&self) -> Result<Vec<PriorityGroup>, TurnedOff> {
        let (total, critical) = (self.period(Key::Total), self.period(Key::Critical));
        if !self.is_on(Key::Gate) {
            return Err(TurnedOff::ByGate);
        }
        let mut groups = self.priority_list().to_vec();
        groups.sort_by_key(|group| group.priority);
        match groups[..] {
            [] if total.is_zero() => Err(TurnedOff::NoPeriod(self.format)),
            [] => Ok(two_groups(total, critical)),
            _ => Ok(groups),
        }
    }

    fn in_force(&self) -> Vec<SettingInForce> {
        let values = self.settings.iter().map(|(key, Setting { value, source })| SettingInForce {
            key: key.name_in(self.format),
            value: match value {
                Ok(Value::Period(period)) => period_text(*period),
                Ok(Value::Groups(groups)) => {
                    let entries = groups
                        .iter()
                        .map(|group| format!("{}: {}s", group.priority, group.seconds));
                    format!("[{}]", entries.collect::<Vec<_>>().join(", "))
                }
                Ok(Value::Switch(is_on)) => is_on.to_string(),
                Ok(Value::Null) => "null".into(),
                Err(_) => "unreadable".into(),
            },
            source: source.to_string(),
        });
        values.collect()
    }
}

/// The two groups that the kubelet makes of the two periods. It cuts each down to whole seconds.
pub(super) fn two_groups(total: Duration, critical: Duration) -> Vec<PriorityGroup> {
    vec![
        PriorityGroup::new(0, (total - critical).num_seconds()),
        PriorityGroup::new(CRITICAL_PRIORITY, critical.num_seconds()),
    ]
}
