//! Writes each policy's status, and an Event with each change that its owner should hear of.
//!
//! What was loaded is written at once. What a policy does changes with every node, so that is written
//! at most once a minute for each policy, and slowly over all of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mortise_engine::cluster::{PolicyKind, Text};
use mortise_engine::plan::{NodePlan, Plan};
use mortise_engine::rules::{Blocker, Cause};
use mortise_engine::text::{clipped, some_of};
use mortise_engine::time::{Time, format_time};
use mortise_reconciler::failure::ApiError;
use serde_json::{Value, json};

use super::super::api::{Api, WriteMode};
use super::set::Outcome;
use super::{Board, Key, Stored};

const POLL: Duration = Duration::from_millis(500);
const EFFECTS_REST: Duration = Duration::from_secs(60);
const BETWEEN_LOADS: Duration = Duration::from_millis(50);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// The watch shows a write within this time.
const SEEN_WITHIN: Duration = Duration::from_secs(2);
/// A status lists this many of the nodes that its policy holds.
const MOST_LISTED: usize = 20;

/// What each plugin does in one plan, by its name.
pub(in super::super) struct Effects(HashMap<Text, Effect>);

#[derive(Default)]
struct Effect {
    holds: usize,
    proposes: usize,
    held: Vec<Value>,
    failure: Option<String>,
}

impl Effects {
    pub(in super::super) fn of(plan: &Plan) -> Self {
        let mut effects = Self(HashMap::new());
        for plugin in &plan.plugins {
            let failure = plugin.failure.as_ref().map(|failure| clipped(&failure.message, 500));
            effects.0.insert(plugin.name.clone(), Effect { failure, ..Effect::default() });
        }
        for node in &plan.nodes {
            effects.count(node, |_| true);
        }
        // A shadowed policy's counts are of the verdicts that it would change.
        for shadow in plan.shadows.iter().filter(|shadow| shadow.plugins.len() == 1) {
            for change in &shadow.changes {
                effects.count(&change.would_be, |name| name == &*shadow.plugins[0]);
            }
        }
        effects
    }

    fn count(&mut self, node: &NodePlan, is_counted: impl Fn(&str) -> bool) {
        if let Some(Cause::Proposed { plugin, .. }) = &node.cause
            && is_counted(plugin)
            && let Some(effect) = self.0.get_mut(plugin)
        {
            effect.proposes += 1;
        }
        // One plugin can both deny a node and fail for it.
        for own in node.blockers.chunk_by(|a, b| a.by() == b.by()) {
            let (Blocker::PluginVeto { plugin, message, .. }
            | Blocker::PluginError { plugin, message, .. }) = &own[0]
            else {
                continue;
            };
            if !is_counted(plugin) {
                continue;
            }
            let Some(effect) = self.0.get_mut(plugin) else { continue };
            effect.holds += 1;
            if effect.held.len() < MOST_LISTED {
                let reason = node.reason.as_ref().map_or("Underutilized", |reason| reason.name());
                let mut entry =
                    json!({"node": node.name, "reason": reason, "message": clipped(message, 200)});
                if let Some(until) = own[0].until() {
                    entry["until"] = format_time(until).into();
                }
                effect.held.push(entry);
            }
        }
    }
}

/// Returns a condition, which keeps its time for as long as its status stays.
fn condition(
    stored: &Stored,
    name: &str,
    is_true: bool,
    reason: &str,
    message: &str,
    now: Time,
) -> Value {
    let status = if is_true { "True" } else { "False" };
    let known = condition_in(&stored.status, name);
    let since = if known["status"] == status {
        known["lastTransitionTime"].clone()
    } else {
        format_time(now).into()
    };
    json!({"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": since, "observedGeneration": stored.generation})
}

fn condition_in<'a>(status: &'a Value, name: &str) -> &'a Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

fn status_of(stored: &Stored, outcome: &Outcome, effects: &Effects, now: Time) -> Value {
    let plugin = outcome.plugin();
    let good = plugin.filter(|plugin| plugin.load_error.is_none());
    let (reason, effect) = match (&outcome.error, good, plugin) {
        (None, ..) => ("Loaded", "It is in force"),
        (_, Some(_), _) => ("LastGoodInForce", "Its last good version stays in force"),
        (_, None, Some(_)) => {
            ("Closed", "It has no good version, so it holds every node that it could bind")
        }
        (_, None, None) => ("NotInForce", "It holds nothing"),
    };
    let message = match &outcome.error {
        Some(error) => format!("{effect}. It cannot be loaded: {}", clipped(error, 1000)),
        None => format!("{effect}."),
    };
    let none = Effect::default();
    let Effect { holds, proposes, held, failure } =
        plugin.and_then(|plugin| effects.0.get(&plugin.name)).unwrap_or(&none);
    let (state, words) = failure
        .as_deref()
        .map_or(("Answers", "It has failed for no node."), |failure| ("Fails", failure));
    let mut status = json!({
        "observedGeneration": stored.generation,
        "conditions": [condition(stored, "Loaded", outcome.error.is_none(), reason, &message, now), condition(stored, "Failing", failure.is_some(), state, words, now)],
        "holds": holds,
        "proposes": proposes,
        "held": held,
    });
    if let Some(plugin) = good {
        let digest = plugin.digest.as_deref().unwrap_or_default();
        status["mode"] = plugin.mode.to_string().into();
        status["version"] = plugin.version.as_str().into();
        status["digest"] = format!("sha256:{digest}").into();
        status["shortDigest"] = digest.get(..12).into();
    }
    if let Some(spec) = &outcome.last_good {
        status["lastGood"] = spec.clone();
    }
    status
}

/// Returns the type, the reason and the message of an Event for each change between two statuses.
fn news(before: &Value, after: &Value) -> Vec<(&'static str, &'static str, String)> {
    let mut events = Vec::new();
    let message_of =
        |status, name| condition_in(status, name)["message"].as_str().unwrap_or_default();
    let is_true = |status, name| condition_in(status, name)["status"] == "True";
    if message_of(before, "Loaded") != message_of(after, "Loaded")
        || before["lastGood"] != after["lastGood"]
    {
        let (kind, reason) = if is_true(after, "Loaded") {
            ("Normal", "MortiseLoaded")
        } else {
            ("Warning", "MortiseNotLoaded")
        };
        events.push((kind, reason, message_of(after, "Loaded").into()));
    }
    if is_true(after, "Failing") && !is_true(before, "Failing") {
        events.push((
            "Warning",
            "MortiseFailing",
            format!("It fails: {}", message_of(after, "Failing")),
        ));
    }
    let held = after["held"].as_array().map_or(&[][..], Vec::as_slice);
    match (before["holds"].as_u64().unwrap_or(0), held.first()) {
        (0, Some(first)) => {
            let nodes =
                some_of(held.iter().map(|entry| entry["node"].as_str().unwrap_or_default()), 5);
            let verb = if after["mode"] == "shadow" { "would hold" } else { "holds" };
            events.push((
                "Normal",
                "MortiseHolding",
                format!("It {verb} {nodes}: {}", first["message"].as_str().unwrap_or_default()),
            ));
        }
        (1.., None) => events.push(("Normal", "MortiseNotHolding", "It holds no node.".into())),
        _ => {}
    }
    events
}

/// When a policy's status may be written next.
#[derive(Clone, Copy)]
struct Due {
    load: Instant,
    effects: Instant,
}

pub(in super::super) async fn write_statuses(api: Api, board: Arc<Board>) {
    let mut due = BTreeMap::<Key, Due>::new();
    loop {
        tokio::time::sleep(POLL).await;
        let (stored, outcomes, effects) = {
            let notes = board.lock();
            let Some(effects) = notes.effects.clone() else { continue };
            (notes.stored.clone(), notes.outcomes.clone(), effects)
        };
        due.retain(|key, _| stored.contains_key(key));
        // In each round only the status that has waited longest is written for its effects alone.
        let mut policies = Vec::from_iter(&stored);
        policies.sort_by_key(|(key, _)| due.get(*key).map(|due| due.effects));
        let mut has_written_effects = false;
        for (key, stored) in policies {
            let Some(outcome) = outcomes.get(key).filter(|outcome| {
                outcome.uid == stored.uid && outcome.generation == stored.generation
            }) else {
                continue;
            };
            let now = Instant::now();
            let known = due.get(key).copied().unwrap_or(Due { load: now, effects: now });
            let status = status_of(stored, outcome, &effects, api.now().time);
            let is_of_load = condition_in(&status, "Loaded")
                != condition_in(&stored.status, "Loaded")
                || status["lastGood"] != stored.status["lastGood"];
            let is_due = if is_of_load {
                known.load <= now
            } else {
                known.effects <= now && !has_written_effects
            };
            if !is_due || status == stored.status || board.lock().effects.is_none() {
                continue;
            }
            has_written_effects |= !is_of_load;
            // The plan that has a new version's effects comes just after it is loaded.
            let mut next = Due {
                load: now + SEEN_WITHIN,
                effects: now + if is_of_load { SEEN_WITHIN } else { EFFECTS_REST },
            };
            if let Err(error) = write(&api, stored, &status).await {
                tracing::warn!(policy = %key.1, %error, "cannot write a policy's status");
                next = Due { load: now + RETRY_AFTER, effects: now + EFFECTS_REST };
            }
            due.insert(key.clone(), next);
            tokio::time::sleep(BETWEEN_LOADS).await;
        }
    }
}

async fn write(api: &Api, stored: &Stored, status: &Value) -> Result<(), ApiError> {
    let Stored { object, uid, .. } = stored;
    let (scope, namespace) = match object.kind {
        PolicyKind::Cluster => (String::new(), "default"),
        PolicyKind::Team => (format!("/namespaces/{}", object.namespace), &*object.namespace),
    };
    let path = format!(
        "/apis/{}{scope}/{}/{}/status",
        PolicyKind::API_VERSION,
        object.kind.plural(),
        object.name
    );
    // An object that was made anew under the same name must not inherit a last good version.
    let patch = json!([{"op": "test", "path": "/metadata/uid", "value": uid}, {"op": "add", "path": "/status", "value": status}]);
    api.submit(hyper::Method::PATCH, &path, &patch, "mortise", WriteMode::Store).await?;
    let about = json!({"apiVersion": PolicyKind::API_VERSION, "kind": object.kind.name(), "namespace": object.namespace, "name": object.name, "uid": uid});
    for (kind, reason, message) in news(&stored.status, status) {
        let event = super::super::events::event(&about, kind, reason, &message, api.now().time);
        api.save(&format!("/api/v1/namespaces/{namespace}/events"), &event).await?;
    }
    Ok(())
}
