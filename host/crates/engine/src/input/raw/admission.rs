//! Checks a NodePool's `spec.disruption` against what the API server admits under Karpenter's CRD,
//! and against what Karpenter can then parse.
//!
//! Every check that records a flaw also corrects a copy of the block. So a later check sees the
//! corrected value, no mistake is reported twice, and the copy is the fix that `lint` offers.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::corrections::{
    PLACEHOLDER_SCHEDULE, correct_duration, correct_limit, correct_schedule, correct_wait, in_utc,
    nearest_schedule,
};
use super::layout::{self, BUDGET, DISRUPTION};
use crate::cluster::Correction;
use crate::cluster::{Budget, Flaw, FlawKind, Reason, Spelling, StrayField};
use crate::input::variables::has_variable;
use crate::karpenter::Behaviour;
use crate::spelling::{Suggestion, unknown};
use crate::time::{Schedule, parse_go_duration};

pub(super) const REASONS: [&str; 4] = ["Empty", "Drifted", "Underutilized", "Unhealthy"];
const POLICIES: [&str; 3] = ["WhenEmptyOrUnderutilized", "WhenEmpty", "Balanced"];

macro_rules! pattern {
    ($name:ident = $text:literal) => {
        static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($text).expect("it is a valid pattern"));
    };
}

pattern!(NODES = r"^((100|[0-9]{1,2})%|[0-9]+)$");
pattern!(DURATION = r"^([0-9]+[hm]|[0-9]+h[0-9]+m)(0s)?$");
pattern!(WAIT = r"^(([0-9]+[smh])+|Never)$");
// The CRD anchors only the start of a macro and the end of five fields, so it lets much through.
pattern!(
    SCHEDULE = r"^@(annually|yearly|monthly|weekly|daily|midnight|hourly)|(.+[\t\n\f\r ]){4}.+$"
);

/// Returns the flaws of a NodePool, and as YAML its `disruption` with all of them corrected.
pub(super) fn inspect(pool: &Value, is_stored: bool) -> Spelling {
    let mut inspector = Inspector { is_stored, ..Inspector::default() };
    let mut disruption = inspector.gather(pool);
    inspector.newer_fields(&pool["spec"]);
    if !disruption.is_null() {
        inspector.disruption(&mut disruption);
    }
    let Inspector { flaws, strays, mut variables, remarks, .. } = inspector;
    variables.dedup();
    let mut corrected = None;
    if !flaws.is_empty() {
        let budgets = disruption["budgets"].as_array().filter(|_| variables.is_empty());
        let budgets = budgets.and_then(|budgets| {
            budgets.iter().map(|entry| super::pool::budget(entry).ok()).collect()
        });
        corrected = Some(Box::new(Correction { disruption, budgets, remarks }));
    }
    Spelling { flaws, strays, variables, corrected, unreadable: None }
}

/// Whether it is neither a policy that we know nor a slip for one.
pub(super) fn may_be_a_later_policy(policy: &str) -> bool {
    Suggestion::near(policy, POLICIES).or("").is_empty()
}

/// Whether a variable stands for some of a map's keys, so that none is known to be missing.
fn is_open(members: &Map<String, Value>) -> bool {
    members.keys().any(|key| has_variable(key))
}

fn duration_fault(text: &str) -> Option<String> {
    parse_go_duration(text).err().map(|error| error.to_string())
}

#[derive(Default)]
struct Inspector {
    /// Whether the pool comes from an API server. That admitted it once, so only what looks like a
    /// later edit's slip is a flaw.
    is_stored: bool,
    flaws: Vec<Flaw>,
    strays: Vec<StrayField>,
    variables: Vec<String>,
    /// What the corrected copy cannot say by itself.
    remarks: Vec<String>,
}

impl Inspector {
    fn reject(&mut self, path: &str, cause: String) {
        self.flaw(FlawKind::Rejected, path, cause);
    }

    fn flaw(&mut self, kind: FlawKind, path: &str, cause: String) {
        self.flaws.push(Flaw { kind, path: path.into(), cause });
    }

    /// Whether the value has a variable, whose path is then recorded. Nothing is known of such a
    /// value, so it is neither judged nor corrected.
    fn note_variable(&mut self, value: &Value, path: &str) -> bool {
        let is_variable = !self.is_stored && value.as_str().is_some_and(has_variable);
        if is_variable {
            self.variables.push(path.into());
        }
        is_variable
    }

    /// Records what only some releases admit. The release of a stored pool has admitted it already.
    fn needs(&mut self, behaviour: Behaviour, path: &str, cause: &str) {
        if !self.is_stored {
            self.flaw(FlawKind::Needs(behaviour), path, cause.into());
        }
    }

    fn newer_fields(&mut self, spec: &Value) {
        if !spec["replicas"].is_null() {
            self.needs(Behaviour::StaticPools, "spec.replicas", "the field replicas");
        }
        let requirements = spec["template"]["spec"]["requirements"].as_array();
        for (index, requirement) in requirements.into_iter().flatten().enumerate() {
            if let Some(operator @ ("Gte" | "Lte")) = requirement["operator"].as_str() {
                let path = format!("spec.template.spec.requirements[{index}].operator");
                self.needs(Behaviour::InclusiveBounds, &path, &format!("the operator {operator}"));
            }
        }
    }

    /// Copies `spec.disruption`, and moves into the copy what was meant for it but is misspelt or at
    /// the wrong depth.
    fn gather(&mut self, pool: &Value) -> Value {
        let mut disruption = pool["spec"]["disruption"].clone();
        for stray in layout::strays(pool) {
            let (key, path) = (stray.key, &stray.path);
            let is_block = strsim::osa_distance(&key.to_lowercase(), "disruption") <= 2;
            if !is_block && !DISRUPTION.contains(&key) {
                // What an API server has stored is a field of a later release.
                if !self.is_stored {
                    let (cause, advice) = stray.cause_and_advice();
                    self.strays.push(StrayField { path: path.clone(), cause, advice });
                }
                continue;
            }
            let is_key_free =
                disruption.is_null() || disruption.is_object() && disruption[key].is_null();
            let mut remark = format!("Remove {path}.");
            if is_block && disruption.is_null() {
                disruption = stray.value.clone();
            } else if !is_block && is_key_free {
                disruption[key] = stray.value.clone();
            } else {
                remark += &format!(
                    " It is not merged in below, so keep what you need of it: {}",
                    stray.value
                );
            }
            let preposition = if is_block { "at" } else { "in" };
            let cause = format!("unknown field {key:?}; it belongs {preposition} spec.disruption");
            self.flaw(FlawKind::Misspelt, path, cause);
            self.remarks.push(remark);
        }
        disruption
    }

    fn disruption(&mut self, value: &mut Value) {
        let path = "spec.disruption";
        let Some(members) = self.map(value, path, DISRUPTION) else { return };
        if !members.contains_key("consolidateAfter") && !is_open(members) {
            self.needs(
                Behaviour::OptionalConsolidateAfter,
                path,
                "a disruption block without consolidateAfter",
            );
            // It is the default, and with it every release takes the corrected copy.
            members.insert("consolidateAfter".into(), "0s".into());
        }
        if members.get("consolidationPolicy").is_some_and(|policy| policy == "Balanced") {
            self.needs(
                Behaviour::BalancedPolicy,
                "spec.disruption.consolidationPolicy",
                "the policy Balanced",
            );
        }
        self.check_admitted(
            members,
            path,
            "consolidateAfter",
            |text| WAIT.is_match(text),
            "a duration in s, m and h, or Never",
            correct_wait,
        );
        let overflow = |text: &str| if text == "Never" { None } else { duration_fault(text) };
        self.check_parsable(members, path, "consolidateAfter", overflow, |_| "Never".into());
        let is_stored = self.is_stored;
        let is_policy =
            |text: &str| POLICIES.contains(&text) || is_stored && may_be_a_later_policy(text);
        let nearest = |text: &str| Suggestion::near(text, POLICIES).or(POLICIES[0]);
        self.check_admitted(
            members,
            path,
            "consolidationPolicy",
            is_policy,
            &format!("one of {}", POLICIES.join(", ")),
            nearest,
        );
        if let Some(budgets) = members.get_mut("budgets") {
            self.budgets(budgets);
        }
    }

    fn budgets(&mut self, value: &mut Value) {
        let path = "spec.disruption.budgets";
        let Some(budgets) = self.list(value, path) else { return };
        if budgets.len() > Budget::MOST {
            self.reject(
                path,
                format!("there are {} budgets, and the most is {}", budgets.len(), Budget::MOST),
            );
            budgets.truncate(Budget::MOST);
        }
        let given = budgets.len();
        let lists_no_reason =
            |budget: &Value| budget["reasons"].as_array().is_some_and(Vec::is_empty);
        for (index, mut budget) in std::mem::take(budgets).into_iter().enumerate() {
            let listed_no_reason = lists_no_reason(&budget);
            let mut written = budget["schedule"].as_str().unwrap_or_default().to_owned();
            // A CronJob has such a key, and so has a budget in mortise's config.
            let zone = ["timeZone", "timezone"].iter().find_map(|key| budget[key].as_str());
            if let Some(zone) = zone
                && !written.is_empty()
            {
                written = format!("TZ={zone} {written}");
            }
            self.budget(&mut budget, &format!("{path}[{index}]"));
            // A budget is dropped if the corrections have taken out all of its reasons.
            if listed_no_reason || !lists_no_reason(&budget) {
                budgets.extend(self.without_time_zone(budget, &written));
            }
        }
        // An empty list would lift every limit.
        if given > 0 && budgets.is_empty() {
            budgets.push(serde_json::json!({"nodes": "10%"}));
        }
    }

    /// Converts a budget's schedule to UTC. Hours that fall on two days there need a budget for each.
    fn without_time_zone(&mut self, budget: Value, written: &str) -> Vec<Value> {
        if has_variable(written) {
            return vec![budget];
        }
        let Some((schedules, remark)) = in_utc(written) else {
            return vec![budget];
        };
        self.remarks.push(remark);
        let with_schedule = |schedule: String| {
            let mut budget = budget.clone();
            budget["schedule"] = schedule.into();
            budget
        };
        schedules.into_iter().map(with_schedule).collect()
    }

    fn budget(&mut self, value: &mut Value, path: &str) {
        let Some(members) = self.map(value, path, BUDGET) else { return };
        let schedule =
            members.get("schedule").and_then(Value::as_str).unwrap_or_default().to_owned();
        self.check_admitted(
            members,
            path,
            "nodes",
            |text| NODES.is_match(text),
            "a number or a whole percentage up to 100%",
            correct_limit,
        );
        self.check_admitted(
            members,
            path,
            "duration",
            |text| DURATION.is_match(text),
            "whole hours and minutes, such as 1h30m",
            correct_duration,
        );
        self.check_admitted(
            members,
            path,
            "schedule",
            |text| SCHEDULE.is_match(text),
            "five cron fields, or a macro such as @daily",
            correct_schedule,
        );
        self.check_parsable(
            members,
            path,
            "schedule",
            |text| Schedule::parse(text).err().map(|error| error.to_string()),
            correct_schedule,
        );
        self.check_parsable(members, path, "duration", duration_fault, correct_duration);
        if members.get("schedule").is_some_and(|corrected| corrected == PLACEHOLDER_SCHEDULE)
            && nearest_schedule(&schedule).is_none()
        {
            self.remarks
                .push(format!("{PLACEHOLDER_SCHEDULE:?} is a placeholder for {schedule:?}."));
        }
        let overflows = |text: &str| !text.ends_with('%') && text.parse::<i64>().is_err();
        self.check_parsable(
            members,
            path,
            "nodes",
            |text| if overflows(text) { Some(format!("{text:?} is too large")) } else { None },
            |_| "100%".into(),
        );
        for (given, missing, filler) in
            [("schedule", "duration", "1h"), ("duration", "schedule", "@daily")]
        {
            if members.contains_key(given) && !members.contains_key(missing) && !is_open(members) {
                self.reject(
                    &format!("{path}.{given}"),
                    format!("a {given} needs a {missing} beside it"),
                );
                members.insert(missing.into(), filler.into());
                self.remarks.push(format!("The {missing} {filler:?} is a placeholder."));
            }
        }
        let path = format!("{path}.reasons");
        if let Some(reasons) = members.get_mut("reasons").and_then(|value| self.list(value, &path))
        {
            *reasons = self.reasons(reasons, &path);
        }
    }

    /// Returns the reasons that the corrected budget keeps.
    fn reasons(&mut self, given: &[Value], path: &str) -> Vec<Value> {
        let mut kept: Vec<Value> = Vec::new();
        for (index, reason) in given.iter().enumerate() {
            let name = reason.as_str().map_or_else(|| reason.to_string(), String::from);
            let path = format!("{path}[{index}]");
            let mut meant = Suggestion::near(&name, REASONS).or("");
            if self.note_variable(reason, &path) {
                meant = name;
            } else if given[..index].contains(reason) {
                let kind = FlawKind::RejectedWith(Behaviour::UniqueBudgetReasons);
                self.flaws.push(Flaw { kind, path, cause: format!("{reason} is listed twice") });
            } else if name == Reason::Unhealthy.name() {
                self.needs(Behaviour::UnhealthyBudgets, &path, "the reason Unhealthy");
            } else if self.is_stored && meant.is_empty() {
                meant = name;
            } else if !Reason::named(&name).is_steerable() {
                self.reject(&path, format!("{name} is forceful, so no budget can hold it"));
                meant.clear();
            } else if !REASONS.contains(&&*name) {
                self.reject(&path, unknown("reason", &name, &REASONS));
            }
            if !meant.is_empty() && !kept.iter().any(|reason| *reason == meant) {
                kept.push(meant.into());
            }
        }
        kept
    }

    /// Checks that the value is a map with only these keys, and returns its members.
    ///
    /// The server drops nulls. An unknown key is refused under kubectl's default, strict validation.
    fn map<'a>(
        &mut self,
        value: &'a mut Value,
        path: &str,
        keys: &[&str],
    ) -> Option<&'a mut Map<String, Value>> {
        if self.note_variable(value, path) {
            return None;
        }
        if !value.is_object() {
            self.reject(path, format!("{value} is not a map"));
            *value = Map::new().into();
        }
        let members = value.as_object_mut()?;
        members.retain(|_, member| !member.is_null());
        if is_open(members) {
            self.variables.push(path.into());
        }
        let is_unknown = |key: &&String| !keys.contains(&key.as_str()) && !has_variable(key);
        for key in members.keys().filter(is_unknown).cloned().collect::<Vec<_>>() {
            let meant = Suggestion::near(&key, keys).or("");
            let member = members.remove(&key)?;
            let own_path = format!("{path}.{key}");
            if let Some(home) = layout::home_of(&key, path).filter(|home| home.starts_with("spec"))
            {
                let home = home.replace("[]", "[…]");
                let cause = format!("unknown field {key:?}; it belongs in {home}");
                let kind = if home.starts_with("spec.disruption") {
                    FlawKind::Misspelt
                } else {
                    FlawKind::UnknownKey
                };
                self.flaw(kind, &own_path, cause);
                self.remarks.push(format!("Also set {home}.{key} to {member}."));
                continue;
            }
            let cause = unknown("field", &key, keys);
            if meant.is_empty() {
                self.flaw(FlawKind::UnknownKey, &own_path, cause);
            } else {
                self.flaw(FlawKind::Misspelt, &own_path, cause);
                members.entry(meant).or_insert(member);
            }
        }
        Some(members)
    }

    fn list<'a>(&mut self, value: &'a mut Value, path: &str) -> Option<&'a mut Vec<Value>> {
        if self.note_variable(value, path) {
            return None;
        }
        if !value.is_array() {
            self.reject(path, format!("{value} is not a list"));
            *value = vec![value.take()].into();
        }
        value.as_array_mut()
    }

    /// Checks a string against the CRD. `wanted` describes a valid one, for the message.
    fn check_admitted(
        &mut self,
        members: &mut Map<String, Value>,
        path: &str,
        key: &str,
        is_admitted: impl Fn(&str) -> bool,
        wanted: &str,
        correct: impl Fn(&str) -> String,
    ) {
        let Some(value) =
            members.get_mut(key).filter(|value| !value.as_str().is_some_and(&is_admitted))
        else {
            return;
        };
        if self.note_variable(value, &format!("{path}.{key}")) {
            return;
        }
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        let cause = if is_admitted(&text) {
            format!("{value} needs quotes")
        } else {
            format!("{value} is not {wanted}")
        };
        self.reject(&format!("{path}.{key}"), cause);
        *value = correct(&text).into();
    }

    /// Checks that Karpenter can parse a string that the CRD admits.
    fn check_parsable(
        &mut self,
        members: &mut Map<String, Value>,
        path: &str,
        key: &str,
        fault_in: impl Fn(&str) -> Option<String>,
        correct: impl Fn(&str) -> String,
    ) {
        let Some(Value::String(text)) = members.get_mut(key) else { return };
        if let Some(cause) = fault_in(text) {
            if self.note_variable(&text.as_str().into(), &format!("{path}.{key}")) {
                return;
            }
            self.flaw(FlawKind::Unparsable, &format!("{path}.{key}"), cause);
            *text = correct(text);
        }
    }
}
