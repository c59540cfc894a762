//! The config's `budgets`.

use super::{ConfigError, Entry};
use crate::cluster::{Budget, Limit, Reason};
use crate::rules::{ConfigBudget, PoolSet, Scope};
use crate::time::{Schedule, Window, parse_time_zone};

/// Adds the entries of its reasons to `named_reasons`.
pub(super) fn read(
    entry: &Entry,
    named_reasons: &mut Vec<Entry>,
) -> Result<ConfigBudget, ConfigError> {
    let [nodes, reasons, schedule, duration, time_zone, pools, scope] = entry.keys([
        "nodes",
        "reasons",
        "schedule",
        "duration",
        "timeZone",
        "nodePools",
        "scope",
    ])?;
    let zone = time_zone.map_or(Ok(chrono_tz::UTC), |each| each.parsed(parse_time_zone))?;
    let window = match (schedule, duration) {
        (Some(schedule), Some(duration)) => Some(Window {
            schedule: schedule.parsed(Schedule::parse)?,
            duration: duration.duration()?,
            zone,
        }),
        (Some(schedule), None) => return Err(schedule.refuse("needs a duration beside it")),
        (None, Some(duration)) => return Err(duration.refuse("needs a schedule beside it")),
        (None, None) => None,
    };
    let reasons = reasons.map(Entry::items).transpose()?;
    named_reasons.extend_from_slice(reasons.unwrap_or_default());
    let to_reason = |each: &Entry| each.text().map(|name| Reason::named(&name));
    let scopes = [("nodePool", Scope::NodePool), ("cluster", Scope::Cluster)];
    Ok(ConfigBudget {
        budget: Budget {
            limit: nodes.map_or(Ok(Budget::DEFAULT.limit), |each| each.parsed(Limit::parse))?,
            reasons: reasons.map(|each| each.iter().map(to_reason).collect()).transpose()?,
            window,
        },
        pools: read_pools(pools)?,
        scope: scope.map_or(Ok(Scope::default()), |each| each.choice(&scopes))?,
    })
}

/// `nodePools`: `all`, or a list of names.
pub(super) fn read_pools(entry: Option<&Entry>) -> Result<PoolSet, ConfigError> {
    let Some(entry) = entry.filter(|entry| entry.to_json() != "all") else {
        return Ok(PoolSet::All);
    };
    let names =
        entry.items().map_err(|_| entry.refuse("is neither `all` nor a list such as [general]"))?;
    if names.is_empty() {
        return Err(entry.error("an empty list matches no pool; write `all`, or name some"));
    }
    names
        .iter()
        .map(|name| name.text().map(Into::into))
        .collect::<Result<_, _>>()
        .map(PoolSet::Only)
}
