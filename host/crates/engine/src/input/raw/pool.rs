//! NodePools. A faulty budget is kept as such, since Karpenter runs on with one.

use serde::Deserialize;
use serde_json::Value;

use super::metadata::Metadata;
use super::node::default_times;
use super::scalars::text;
use super::{admission, managed_fields, template};
use crate::cluster::annotations::{BudgetEntry, ENTRY_PREFIX, RESUMED};
use crate::cluster::{
    Budget, ConsolidationPolicy, FaultyBudget, FieldValues, Flaw, FlawKind, Limit, LimitError,
    NodePool, Origin, Reason, Spelling, Text,
};
use crate::input::interner::Interner;
use crate::spelling::unknown;
use crate::time::{Duration, GoDurationError, Schedule, ScheduleError, Window, parse_go_duration};

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(in crate::input) struct RawNodePool<'a> {
    pub(super) metadata: Metadata<'a>,
    spec: serde_json::Map<String, Value>,
    #[serde(default)]
    status: Value,
}

impl RawNodePool<'_> {
    pub(super) fn convert(
        self,
        name: Text,
        whole: &Value,
        fields: FieldValues,
        interner: &mut Interner,
    ) -> NodePool {
        let mut spec = Value::Object(self.spec);
        let is_stored = self.metadata.is_stored();
        let spelling = admission::inspect(whole, is_stored);
        let unknown_values = if is_stored { take_unknown_values(&mut spec) } else { Vec::new() };
        let disruption = &spec["disruption"];
        let template = &spec["template"];
        let launched = template::template(&name, template, interner);
        let (expire_after, grace_period) =
            default_times(launched.as_ref().and_then(|template| template.class.as_ref()));
        let consolidation = consolidation(disruption);
        let spelling = Spelling { unreadable: consolidation.clone().err(), ..spelling };
        let (consolidate_after, consolidation_policy) = consolidation.unwrap_or_default();
        let budgets = match disruption.get("budgets") {
            None | Some(Value::Null) => Ok(vec![Budget::DEFAULT]),
            Some(Value::Array(budgets)) => (budgets.iter().enumerate())
                .filter(|(index, entry)| our_entry(*index, entry).is_none())
                .map(|(index, entry)| {
                    budget(entry).map_err(|error| FaultyBudget { index, cause: error.to_string() })
                })
                .collect(),
            Some(other) => Err(FaultyBudget { index: 0, cause: format!("{other} is not a list") }),
        };
        let listed = disruption["budgets"].as_array();
        NodePool {
            entries: listed
                .into_iter()
                .flatten()
                .enumerate()
                .filter_map(|(index, entry)| our_entry(index, entry))
                .collect(),
            resumed_at: self.metadata.annotation(RESUMED).and_then(|time| time.parse().ok()),
            budgets_owner: managed_fields::budgets_owner(&whole["metadata"]["managedFields"]),
            uid: self.metadata.uid.as_deref().map(Text::from),
            template_digest: whole[super::DERIVED]["templateDigest"]
                .as_str()
                .map_or_else(|| digest(template).into(), Text::from),
            name,
            labels: self.metadata.labels(interner),
            annotations: self.metadata.annotations(interner),
            budgets,
            consolidate_after,
            consolidation_policy,
            template_annotations: interner.labels_of(&template["metadata"]["annotations"]),
            termination_grace_period: text(&template["spec"]["terminationGracePeriod"])
                .and_then(|period| parse_go_duration(&period).ok())
                .or(grace_period),
            expire_after: match text(&template["spec"]["expireAfter"]).as_deref() {
                Some("Never") => None,
                given => Some(
                    given.and_then(|time| parse_go_duration(time).ok()).unwrap_or(expire_after),
                ),
            },
            spelling,
            dropped: crate::input::shutdown::of_node_pool(&spec),
            origin: Origin::default(),
            weight: text(&spec["weight"]).and_then(|weight| weight.parse().ok()).unwrap_or(0),
            replicas: text(&spec["replicas"]).map(|replicas| replicas.parse().unwrap_or(u32::MAX)),
            limits: template::amounts(&spec["limits"]),
            template: launched,
            unusable: match self.metadata.deletion_timestamp {
                Some(_) => Some("is being deleted".into()),
                None => unready(&self.status),
            },
            is_stored,
            unknown_values,
            fields,
        }
    }
}

/// Says why a pool is not ready. One with no conditions is a manifest, and is taken to become ready.
fn unready(status: &Value) -> Option<Text> {
    let conditions = status["conditions"].as_array()?;
    let ready = conditions.iter().find(|condition| condition["type"] == "Ready")?;
    if text(&ready["status"])?.eq_ignore_ascii_case("true") {
        return None;
    }
    // Ready's own message only names the condition that has the cause.
    let cause = conditions
        .iter()
        .filter(|condition| condition["status"] == "False" && condition["type"] != "Ready")
        .chain([ready])
        .filter_map(|condition| condition["message"].as_str())
        .find(|message| !message.is_empty());
    Some(match cause {
        Some(message) => format!("is not ready ({message})").into(),
        None => "is not ready".into(),
    })
}

/// Takes out what only a later Karpenter knows, so that the rest of the pool can be planned.
fn take_unknown_values(spec: &mut Value) -> Vec<Text> {
    let mut unknown = Vec::new();
    let budgets = spec.pointer_mut("/disruption/budgets").and_then(Value::as_array_mut);
    for budget in budgets.into_iter().flatten() {
        if let Some(reasons) = budget.get_mut("reasons").and_then(Value::as_array_mut) {
            let taken = reasons.extract_if(.., |value| value.is_string() && reason(value).is_err());
            unknown.extend(taken.map(|value| format!("the budget reason {value}").into()));
        }
    }
    if let Some(policy) = spec.pointer_mut("/disruption/consolidationPolicy")
        && policy.as_str().is_some_and(admission::may_be_a_later_policy)
    {
        unknown.push(format!("the consolidationPolicy {policy}").into());
        *policy = "WhenEmpty".into();
    }
    unknown
}

/// Returns `consolidateAfter`, where `None` is `Never`, and the policy.
fn consolidation(disruption: &Value) -> Result<(Option<Duration>, ConsolidationPolicy), Flaw> {
    let flaw = |field: &str, cause: String| Flaw {
        kind: FlawKind::Rejected,
        path: format!("spec.disruption{field}"),
        cause,
    };
    if !disruption.is_object() && !disruption.is_null() {
        return Err(flaw("", format!("{disruption} is not a map")));
    }
    let wait = match text(&disruption["consolidateAfter"]).as_deref() {
        None => Some(Duration::zero()),
        Some("Never") => None,
        Some(wait) => Some(
            parse_go_duration(wait)
                .map_err(|error| flaw(".consolidateAfter", error.to_string()))?,
        ),
    };
    let policy = Option::deserialize(&disruption["consolidationPolicy"])
        .map_err(|error| flaw(".consolidationPolicy", error.to_string()))?;
    Ok((wait, policy.unwrap_or_default()))
}

/// Returns the budget as an entry of mortise's own, if it is one.
fn our_entry(index: usize, entry: &Value) -> Option<BudgetEntry> {
    let nodes = entry["nodes"].as_str()?.strip_prefix(ENTRY_PREFIX)?.parse().ok()?;
    match budget(entry).ok()? {
        Budget { reasons: Some(reasons), window: None, .. }
            if reasons.len() == 1 && reasons[0].is_steerable() =>
        {
            Some(BudgetEntry { reason: reasons[0].clone(), nodes, index })
        }
        _ => None,
    }
}

/// Hashes a template without its requirements, which Karpenter leaves out of its own hash too.
fn digest(template: &Value) -> String {
    let mut template = template.clone();
    if let Some(spec) = template.get_mut("spec").and_then(Value::as_object_mut) {
        spec.remove("requirements");
    }
    template.sort_all_objects();
    crate::text::sha256(template.to_string().as_bytes())[..16].into()
}

/// Why Karpenter cannot use a budget.
#[derive(Debug, thiserror::Error)]
pub(super) enum BudgetError {
    #[error("{0} is not a budget")]
    NotAMap(Value),
    #[error(transparent)]
    Schedule(#[from] ScheduleError),
    #[error(transparent)]
    Duration(#[from] GoDurationError),
    #[error("the duration {0:?} is negative")]
    NegativeDuration(String),
    #[error("the schedule {0:?} has no duration")]
    ScheduleAlone(String),
    #[error("the duration {0:?} has no schedule")]
    DurationAlone(String),
    #[error("reasons must be a list, not {0}")]
    ReasonsNotAList(Value),
    #[error("{}", unknown("reason", .0, &admission::REASONS))]
    UnknownReason(String),
    #[error(transparent)]
    Limit(#[from] LimitError),
}

pub(super) fn budget(budget: &Value) -> Result<Budget, BudgetError> {
    if !budget.is_object() {
        return Err(BudgetError::NotAMap(budget.clone()));
    }
    let window = match (text(&budget["schedule"]), text(&budget["duration"])) {
        (None, None) => None,
        (Some(schedule), Some(duration)) => Some(Window {
            schedule: Schedule::parse(&schedule)?,
            duration: window_length(&duration)?,
            zone: chrono_tz::UTC,
        }),
        (Some(schedule), None) => return Err(BudgetError::ScheduleAlone(schedule)),
        (None, Some(duration)) => return Err(BudgetError::DurationAlone(duration)),
    };
    let reasons = match &budget["reasons"] {
        Value::Null => None,
        Value::Array(reasons) => Some(reasons.iter().map(reason).collect::<Result<_, _>>()?),
        other => return Err(BudgetError::ReasonsNotAList(other.clone())),
    };
    let limit = match text(&budget["nodes"]) {
        Some(nodes) => limit(&nodes)?,
        None => Budget::DEFAULT.limit,
    };
    Ok(Budget { limit, reasons, window })
}

/// The API server takes any number of digits, and Karpenter keeps the lowest 32 bits of them.
fn limit(text: &str) -> Result<Limit, LimitError> {
    match text.parse::<i64>() {
        Ok(count) if count > i32::MAX.into() => {
            Ok(Limit::Nodes((count as i32).try_into().unwrap_or(0)))
        }
        _ => Limit::parse(text),
    }
}

fn window_length(text: &str) -> Result<Duration, BudgetError> {
    let duration = parse_go_duration(text)?;
    if duration < Duration::zero() {
        return Err(BudgetError::NegativeDuration(text.into()));
    }
    Ok(duration)
}

fn reason(value: &Value) -> Result<Reason, BudgetError> {
    let name = text(value).unwrap_or_default();
    if !admission::REASONS.contains(&&*name) {
        return Err(BudgetError::UnknownReason(name));
    }
    Ok(Reason::named(&name))
}
