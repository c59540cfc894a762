//! The config's `budgets`.

use std::fmt::Display;

use chrono_tz::Tz;
use mortise_engine::cluster::{Budget, Limit, Reason};
use mortise_engine::rules::{ConfigBudget, Scope};
use mortise_engine::time::{Duration, Schedule, Window, parse_time_zone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::invalid::Invalid;
use super::pools::NodePools;
use super::values::{FromText, Scalar};
use super::{Location, Within};

/// A limit on how many nodes go at once, which holds on top of each NodePool's own budgets.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("dependentRequired" = {"schedule": ["duration"], "duration": ["schedule"]}))]
pub(crate) struct BudgetSpec {
    /// How many nodes may go at once, as a number or a percentage.
    nodes: Scalar<Limit>,
    /// The reasons that it limits: `Empty`, `Drifted`, `Underutilized`, or those of this config's
    /// plugins. By default it limits all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reasons: Option<Vec<Scalar>>,
    /// When it becomes active, in cron's five fields. By default it is always active.
    #[serde(skip_serializing_if = "Option::is_none")]
    schedule: Option<Scalar<Schedule>>,
    /// How long it stays active after each start.
    #[serde(skip_serializing_if = "Option::is_none")]
    duration: Option<Scalar<Duration>>,
    /// The IANA time zone of the schedule. A start that the clocks skip happens right after the gap,
    /// and a repeated one happens once.
    time_zone: Scalar<Tz>,
    /// The pools that it limits: `all`, or a list of names.
    node_pools: NodePools,
    /// With `nodePool`, each pool has its own count. With `cluster`, the pools share one count and
    /// one total.
    scope: ScopeSpec,
}

#[derive(Debug, Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum ScopeSpec {
    NodePool,
    Cluster,
}

#[derive(Debug, thiserror::Error)]
enum BudgetError {
    #[error("{0} needs a duration beside it")]
    ScheduleAlone(Value),
    #[error("{0} needs a schedule beside it")]
    DurationAlone(Value),
}

impl Default for BudgetSpec {
    fn default() -> Self {
        Self {
            nodes: Budget::DEFAULT.limit.into(),
            reasons: None,
            schedule: None,
            duration: None,
            time_zone: Scalar::new(chrono_tz::UTC, "UTC"),
            node_pools: NodePools::default(),
            scope: ScopeSpec::NodePool,
        }
    }
}

impl BudgetSpec {
    /// Checks all but the names of its reasons, which are known only once the plugins are loaded.
    pub(super) fn check(
        &self,
        policy: Option<&str>,
        index: usize,
    ) -> Result<ConfigBudget, Invalid> {
        let to_reasons =
            |names: &Vec<Scalar>| names.iter().map(|name| Reason::named(&name.value)).collect();
        Ok(ConfigBudget {
            budget: Budget {
                limit: self.nodes.value,
                reasons: self.reasons.as_ref().map(to_reasons),
                window: self.window()?,
            },
            pools: self.node_pools.0.clone(),
            policy: policy.map(Into::into),
            index,
            scope: match self.scope {
                ScopeSpec::NodePool => Scope::NodePool,
                ScopeSpec::Cluster => Scope::Cluster,
            },
        })
    }

    fn window(&self) -> Result<Option<Window>, Invalid> {
        match (&self.schedule, &self.duration) {
            (Some(schedule), Some(duration)) => Ok(Some(Window {
                schedule: schedule.value.clone(),
                duration: duration.value,
                zone: self.time_zone.value,
            })),
            (Some(schedule), None) => {
                Err(Invalid::at("schedule", BudgetError::ScheduleAlone(schedule.written().clone())))
            }
            (None, Some(duration)) => {
                Err(Invalid::at("duration", BudgetError::DurationAlone(duration.written().clone())))
            }
            (None, None) => Ok(None),
        }
    }
}

/// The budgets of a config or of a plugin's entry.
#[derive(Debug, Clone, Default)]
pub(crate) struct Budgets {
    pub(super) all: Vec<ConfigBudget>,
    /// The reasons that they name, which are checked once the plugins have registered theirs.
    pub(super) reasons: Vec<(Reason, Location)>,
}

impl Budgets {
    /// Adds the `budgets` that are written at `owner`.
    pub(super) fn add(
        &mut self,
        specs: &[BudgetSpec],
        owner: &Location,
        policy: Option<&str>,
    ) -> Result<(), Invalid> {
        for (index, spec) in specs.iter().enumerate() {
            self.all.push(spec.check(policy, self.all.len()).within(index).within("budgets")?);
            for (reason_index, name) in spec.reasons.iter().flatten().enumerate() {
                self.reasons.push((
                    Reason::named(&name.value),
                    owner.at("budgets").at(index).at("reasons").at(reason_index),
                ));
            }
        }
        Ok(())
    }
}

impl FromText for Schedule {
    const NAME: &'static str = "Schedule";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        Self::parse(text)
    }
}

impl FromText for Tz {
    const NAME: &'static str = "TimeZone";

    fn from_text(text: &str) -> Result<Self, impl Display> {
        parse_time_zone(text)
    }
}
