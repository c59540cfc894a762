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
use crate::time::{Duration, Schedule, Window, parse_go_duration};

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
        let (mut spec, is_stored) = (Value::Object(self.spec), self.metadata.is_stored());
        let spelling = admission::inspect(whole, is_stored);
        let unknown_values = if is_stored { take_unknown_values(&mut spec) } else { Vec::new() };
        let (disruption, template) = (&spec["disruption"], &spec["template"]);
        let launched = template::template(&name, template, interner);
        let (expire_after, grace_period) =
            default_times(launched.as_ref().and_then(|each| each.class.as_ref()));
        let consolidation = consolidation(disruption);
        let spelling = Spelling { unreadable: consolidation.clone().err(), ..spelling };
        let (consolidate_after, consolidation_policy) = consolidation.unwrap_or_default();
        let budgets = match disruption.get("budgets") {
            None | Some(Value::Null) => Ok(vec![Budget::DEFAULT]),
            Some(Value::Array(budgets)) => (budgets.iter().enumerate())
                .filter(|entry| our_entry(*entry).is_none())
                .map(|(index, each)| budget(each).map_err(|cause| FaultyBudget { index, cause }))
                .collect(),
            Some(other) => Err(FaultyBudget { index: 0, cause: format!("{other} is not a list") }),
        };
        let listed = disruption["budgets"].as_array();
        NodePool {
            entries: listed.into_iter().flatten().enumerate().filter_map(our_entry).collect(),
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
            weight: text(&spec["weight"]).and_then(|it| it.parse().ok()).unwrap_or(0),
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

/// A pool with no conditions is a manifest, and is taken to become ready.
fn unready(status: &Value) -> Option<Text> {
    let conditions = status["conditions"].as_array()?;
    let ready = conditions.iter().find(|each| each["type"] == "Ready")?;
    // Ready's own message only names the condition that has the cause.
    let failing =
        conditions.iter().filter(|each| each["status"] == "False" && each["type"] != "Ready");
    let cause = failing
        .chain([ready])
        .filter_map(|each| each["message"].as_str())
        .find(|message| !message.is_empty());
    let cause = cause.map(|message| format!(" ({message})")).unwrap_or_default();
    (!text(&ready["status"])?.eq_ignore_ascii_case("true"))
        .then(|| format!("is not ready{cause}").into())
}

/// Takes out what only a later Karpenter knows, so that the rest of the pool can be planned.
fn take_unknown_values(spec: &mut Value) -> Vec<Text> {
    let mut unknown = Vec::new();
    let budgets = spec.pointer_mut("/disruption/budgets").and_then(Value::as_array_mut);
    for budget in budgets.into_iter().flatten() {
        if let Some(reasons) = budget.get_mut("reasons").and_then(Value::as_array_mut) {
            let taken = reasons.extract_if(.., |each| each.is_string() && reason(each).is_err());
            unknown.extend(taken.map(|each| format!("the budget reason {each}").into()));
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

/// `consolidateAfter`, where `None` is `Never`, and the policy.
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

fn our_entry((index, entry): (usize, &Value)) -> Option<BudgetEntry> {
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

/// Karpenter leaves the requirements out of its hash.
fn digest(template: &Value) -> String {
    let mut template = template.clone();
    if let Some(spec) = template.get_mut("spec").and_then(Value::as_object_mut) {
        spec.remove("requirements");
    }
    template.sort_all_objects();
    crate::text::sha256(template.to_string().as_bytes())[..16].into()
}

fn budget(budget: &Value) -> Result<Budget, String> {
    if !budget.is_object() {
        return Err(format!("{budget} is not a budget"));
    }
    let window = match (text(&budget["schedule"]), text(&budget["duration"])) {
        (None, None) => None,
        (Some(schedule), Some(duration)) => Some(Window {
            schedule: Schedule::parse(&schedule).map_err(|error| error.to_string())?,
            duration: window_length(&duration)?,
            zone: chrono_tz::UTC,
        }),
        (Some(schedule), None) => return Err(format!("the schedule {schedule:?} has no duration")),
        (None, Some(duration)) => return Err(format!("the duration {duration:?} has no schedule")),
    };
    let reasons = match &budget["reasons"] {
        Value::Null => None,
        Value::Array(reasons) => Some(reasons.iter().map(reason).collect::<Result<_, _>>()?),
        other => return Err(format!("reasons must be a list, not {other}")),
    };
    let limit = text(&budget["nodes"]).map_or(Ok(Budget::DEFAULT.limit), |nodes| limit(&nodes));
    Ok(Budget { limit: limit.map_err(|error| error.to_string())?, reasons, window })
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

fn window_length(text: &str) -> Result<Duration, String> {
    match parse_go_duration(text) {
        Ok(duration) if duration < Duration::zero() => {
            Err(format!("the duration {text:?} is negative"))
        }
        result => result.map_err(|error| error.to_string()),
    }
}

fn reason(value: &Value) -> Result<Reason, String> {
    let name = text(value).unwrap_or_default();
    match admission::REASONS.contains(&&*name) {
        true => Ok(Reason::named(&name)),
        false => Err(unknown("reason", &name, &admission::REASONS)),
    }
}
