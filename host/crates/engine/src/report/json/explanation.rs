//! The JSON of `mortise explain`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use super::plan::{BlockerEntry, CommandEntry, NodeEntry, WaitEntry};
use super::sources::{CatalogEntry, KarpenterEntry};
use super::values::{FormatVersion, Timestamp};
use crate::plan::{Explanation, Finding, Step};
use crate::report::advice::{advice, meaning_of_event, unknowns};
use crate::report::causes;
use crate::report::explanation::{answer_in_words, finding_in_words, is_undecided, object_of};
use crate::rules::BudgetUse;

impl Serialize for Explanation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ExplanationDocument::new(self).serialize(serializer)
    }
}

/// Why one node goes or stays, rule by rule.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::report) struct ExplanationDocument<'a> {
    version: FormatVersion,
    /// The time of the plan.
    at: Timestamp,
    karpenter: KarpenterEntry,
    /// Null with no prices.
    catalog: Option<CatalogEntry<'a>>,
    /// The node, as a plan has it.
    node: NodeEntry<'a>,
    /// Why the node has not initialized. For a leaving node: why it leaves, what it waits for, and
    /// which nodes wait for its slot. For people.
    details: Vec<String>,
    /// What other objects and their times add: what led to the node's state, and what follows from it. For people.
    circumstances: Vec<String>,
    /// The hold, the gate and the request that the node has now, whatever config was given. For people.
    in_force: Vec<String>,
    /// Null unless the node is leaving.
    waits_for: Option<WaitEntry>,
    /// Each reason, in the order in which it is tried.
    reasons: Vec<ReasonEntry<'a>>,
    /// Each answer of each enforced plugin.
    plugins: Vec<AnswerEntry<'a>>,
    /// The facts that those plugins read in this plan.
    facts: Vec<FactEntry<'a>>,
    /// What the plugins in shadow mode would change, for people.
    shadow: Vec<String>,
    /// The soonest time at which a wait ends, a reason begins, a NodeClaim with no Node times out, or
    /// a budget of a reason that applies starts or ends.
    next_change: Option<Timestamp>,
    /// What you can do about each blocker, for people.
    advice: Vec<String>,
    /// The Events on the node and its pool, without the routine ones.
    events: Vec<EventEntry<'a>>,
    /// What a snapshot cannot know, and may make Karpenter act otherwise. For people.
    unknown: Vec<&'static str>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ReasonEntry<'a> {
    name: &'a str,
    /// `graceful` or `forceful`.
    class: String,
    /// Whether the reason applies. Null if an earlier reason took the node, or it could not be checked.
    applies: Option<bool>,
    /// Why it applies or does not, for people.
    why: String,
    /// The pods that keep the node from being empty, what has drifted, and an `expireAfter` that its
    /// pool no longer has. For people.
    details: Vec<String>,
    /// What Karpenter would do for this reason.
    command: Option<CommandEntry<'a>>,
    /// The sum of the plugins' weighted scores. It is 0 where the reason does not apply.
    score: i64,
    /// The node's place in the queue for this reason, from 1. Null where it is in no queue.
    place: Option<usize>,
    /// The length of that queue. The queue for Underutilized leaves out nodes whose pods are plainly
    /// too large or too many for the other nodes, and no plugin scores those.
    queue_length: Option<usize>,
    /// The budgets, as they stood when the node's turn came. Empty where the reason does not apply.
    budgets: Vec<BudgetEntry<'a>>,
    /// What holds the node for this reason.
    blockers: Vec<BlockerEntry<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct BudgetEntry<'a> {
    /// The budget in words, for people.
    budget: String,
    /// Whether it is in force now.
    active: bool,
    /// Whether it is the one that allows least.
    tightest: bool,
    /// The number of nodes that a percentage is of.
    total: u32,
    /// How many nodes may go at once.
    allowed: u32,
    /// How many of those slots are free.
    remaining: u32,
    /// The nodes that use a slot because they are leaving or not ready.
    consumers: &'a [Arc<str>],
    /// The nodes that use a slot because they were picked before this one.
    picks: &'a [Arc<str>],
}

#[derive(Serialize, JsonSchema)]
struct AnswerEntry<'a> {
    /// The plugin's name in the config.
    name: &'a str,
    /// The hook that was called.
    hook: String,
    /// The reason that the plugin was asked about. Null where it was asked for reasons of its own.
    reason: Option<&'a str>,
    /// Its answer, for people.
    answer: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FactEntry<'a> {
    /// The plugin that read the fact.
    plugin: &'a str,
    /// The fact's name.
    name: &'a str,
    /// When the fact was fetched. Null if the input does not tell.
    observed_at: Option<Timestamp>,
    /// Its age at the time of the plan.
    age_seconds: Option<i64>,
    /// Why it is not available. Null if it is.
    error: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct EventEntry<'a> {
    /// The object that the Event is on, as Kind/name.
    object: String,
    /// The Event's own reason.
    reason: &'a str,
    /// When it was last seen.
    at: Option<Timestamp>,
    /// The Event's own message.
    message: &'a str,
    /// What an Event on budgets or on a nomination means now, for people.
    meaning: Option<String>,
}

impl<'a> ExplanationDocument<'a> {
    fn new(explanation: &'a Explanation) -> Self {
        let plan = &explanation.plan;
        let reasons = explanation.steps.iter().map(|step| ReasonEntry::new(explanation, step));
        let plugins = explanation.answers.iter().map(|answer| AnswerEntry {
            name: &answer.plugin,
            hook: answer.hook.to_string(),
            reason: answer.reason.as_ref().map(|reason| reason.name()),
            answer: answer_in_words(answer),
        });
        let facts = explanation.facts_read().into_iter().map(|fact| FactEntry {
            plugin: fact.plugin,
            name: fact.name,
            observed_at: fact.observed_at.map(Timestamp),
            age_seconds: fact.age_seconds,
            error: fact.error,
        });
        let events = causes::events(explanation).into_iter().map(|event| EventEntry {
            object: object_of(event),
            reason: &event.reason,
            at: event.about.last_seen.map(Timestamp),
            message: &event.message,
            meaning: meaning_of_event(explanation, event),
        });
        Self {
            version: FormatVersion,
            at: Timestamp(plan.at),
            karpenter: KarpenterEntry::new(&plan.karpenter),
            catalog: plan.catalog.as_ref().map(CatalogEntry::new),
            node: NodeEntry::new(&explanation.node),
            details: causes::of_state(explanation),
            circumstances: crate::report::circumstances::of(explanation),
            in_force: causes::in_force(explanation),
            waits_for: explanation.waits_for().as_ref().map(WaitEntry::new),
            reasons: reasons.collect(),
            plugins: plugins.collect(),
            facts: facts.collect(),
            shadow: explanation.shadow_changes(),
            next_change: explanation.next_change().map(|(time, _)| Timestamp::end_of_wait(time)),
            advice: advice(explanation),
            events: events.collect(),
            unknown: unknowns(explanation),
        }
    }
}

impl<'a> ReasonEntry<'a> {
    fn new(explanation: &Explanation, step: &'a Step) -> Self {
        let turn = if let Finding::Applies(turn) = &step.finding { Some(turn) } else { None };
        let position = turn.and_then(|turn| turn.position);
        Self {
            name: step.reason.name(),
            class: step.class.to_string(),
            applies: if is_undecided(&step.finding) { None } else { Some(turn.is_some()) },
            why: finding_in_words(&step.finding),
            details: causes::of_step(explanation, step),
            command: turn.and_then(|turn| turn.command.as_deref()).map(CommandEntry::new),
            score: turn.map_or(0, |turn| turn.score),
            place: position.map(|position| position.number),
            queue_length: position.map(|position| position.of),
            budgets: turn.iter().flat_map(|turn| &turn.budgets).map(BudgetEntry::new).collect(),
            blockers: turn.iter().flat_map(|turn| &turn.blockers).map(BlockerEntry::new).collect(),
        }
    }
}

impl<'a> BudgetEntry<'a> {
    fn new(usage: &'a BudgetUse) -> Self {
        Self {
            budget: usage.budget.to_string(),
            active: usage.is_active,
            tightest: usage.is_tightest,
            total: usage.total,
            allowed: usage.budget.limit,
            remaining: usage.budget.remaining(),
            consumers: &usage.consumers,
            picks: &usage.picks,
        }
    }
}
