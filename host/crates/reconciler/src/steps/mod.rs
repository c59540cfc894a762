//! Works out the writes that bring a cluster to what steering wants. Nothing here does I/O.
//!
//! The writes depend only on one snapshot, its plan and the [`Context`]. Each plan works all of
//! them out anew, so a write that fails or is dropped needs no memory. `turns` has the invariant
//! that keeps permits within the budgets, and the reconciler's `queue` decides when each write is
//! sent.
//!
//! A node that cannot be marked is blocked in the plan already, as `unmarkable`, and only gets a
//! warning here. While a NodeClaim has no machine, Karpenter disrupts nothing. After a minute of
//! that no further node is let go, and marks and turns stay as they are.

mod gate;
mod holds;
mod outcomes;
mod preparations;
mod turns;

use std::collections::BTreeMap;

use foldhash::HashSet;
pub use gate::in_words as gated_reasons_in_words;
use holds::Holds;
use mortise_engine::cluster::{Bound, Cluster, Gate, Kind, Node, Permit, Text};
use mortise_engine::loaded_config::LoadedConfig;
use mortise_engine::plan::{Ask, HoldCause, Intent, Plan, PlanError, Steering, SteeringOptions};
use mortise_engine::rules::{Blocker, Preparation};
use mortise_engine::time::Time;
pub(crate) use outcomes::Outcomes;
use preparations::{MOST_GUARDED, Preparations};
use turns::{Stage, Turns};

use crate::levers::{BudgetEntries, GateLever, Lever, Mark, PauseNote};
use crate::options::Options;
use crate::probe::Probe;
use crate::standstills::Standstills;
use crate::write::{Action, Change, Order, Target, Write};

/// All that the steps go by, apart from the plan.
pub(crate) struct Context<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) options: &'a Options,
    pub(crate) bound: &'a Bound,
    /// The installation's namespace, or `None` unless it enforces.
    pub(crate) namespace: Option<&'a Text>,
    pub(crate) outcomes: &'a Outcomes,
    pub(crate) now: Time,
}

#[derive(Debug, Default)]
pub struct Steps {
    /// The writes, sorted by their [`Order`].
    pub writes: Vec<Write>,
    /// Whether the Gate does not yet gate what the config binds. Nothing may open meanwhile.
    pub(crate) is_gate_behind: bool,
    /// The dry run that proves the gate, or `None` if the gate has nothing to refuse.
    pub(crate) probe: Option<Probe>,
    pub warnings: Vec<String>,
    /// How many of our marks cannot be undone just now.
    pub(crate) stuck_marks: usize,
    /// How many objects have refused our writes for a whole turn.
    pub given_up: usize,
    /// When the clock alone next calls for other writes.
    pub(crate) changes_at: Option<Time>,
}

/// Returns the plan, the writes that a controller would begin with, and its warnings.
///
/// # Errors
/// If there is no plan.
pub fn preview(
    config: &LoadedConfig,
    cluster: &Cluster,
    at: Time,
    options: &Options,
) -> Result<(Plan, Vec<Write>, Vec<String>), PlanError> {
    let mut standstills = Standstills::default();
    standstills.note(cluster, &BTreeMap::new(), at);
    let steering_options = SteeringOptions {
        standstills: standstills.all,
        shows_plan: true,
        ..options.steering_options()
    };
    let (plan, steering) = config.steer(cluster, at, &steering_options)?;
    let bound = &config.bound();
    let outcomes = &Outcomes { is_gate_proven: true, ..Outcomes::default() };
    let context = Context { cluster, options, bound, namespace: None, outcomes, now: plan.at };
    let steps = context.steps(&plan, &steering, &steering_options);
    let writes = steps.first_writes().cloned().collect();
    Ok((plan, writes, options.lacking_gate(bound).into_iter().chain(steps.warnings).collect()))
}

impl Context<'_> {
    /// Returns the namespace of another installation, if the Gate is that one's.
    pub(crate) fn other_installation(&self) -> Option<&Text> {
        let named = self.cluster.gate().filter(|gate| !gate.is_released)?.namespace.as_ref()?;
        if self.namespace? == named { None } else { Some(named) }
    }

    pub(crate) fn steps(
        &self,
        plan: &Plan,
        steering: &Steering,
        options: &SteeringOptions,
    ) -> Steps {
        let cluster = self.cluster;
        let situation = &steering.situation;
        let wanted_gate = self.wanted_gate(Some(plan.karpenter.is_gated_by_taint()));
        let mut turns = Turns::new(self, steering, options, &wanted_gate);
        let mut holds = Holds::new(self);
        for (node, intent) in cluster.nodes().iter().zip(&steering.intents) {
            let ask = options.asks.get(&node.name);
            let is_stalled = situation.stall_on(node).is_some();
            let preparation = steering.preparations.get(&node.index);
            match intent {
                Intent::Going => {}
                Intent::Held(cause) => holds.hold(
                    node,
                    cause,
                    node.is_refused || ask.is_some() || preparation.is_some(),
                ),
                Intent::Free if self.has_stuck_mark(node) => {
                    holds.hold(node, &HoldCause::queue("its mark cannot be undone"), true);
                }
                Intent::Free if node.is_ignored() => holds.lift(node, "it has mortise/ignore"),
                Intent::Free if is_stalled => {}
                Intent::Free => holds.lift(node, "nothing holds it any more"),
                Intent::HasTurn(wanted) => {
                    // A cordon comes first, or a Job could land between the turn and Karpenter's taint. Where
                    // the Node refuses it, the node is passed over.
                    let may_begin = holds.may_lift(node)
                        && !is_stalled
                        && preparation.is_none_or(Preparation::is_done);
                    let has_waited = ask.is_some_and(|ask| ask.has_lasted);
                    match turns.advance(node, wanted, may_begin) {
                        // Each refusal ends Karpenter's round, so a node that it keeps asking for
                        // is held until its permit can come.
                        _ if has_waited && node.is_refused && self.outcomes.cannot_permit() => {
                            holds.hold(
                                node,
                                &HoldCause::queue("its permit cannot be written"),
                                true,
                            );
                        }
                        Stage::Open if !is_stalled => holds.lift(node, &wanted.why),
                        Stage::Waiting if has_waited => {
                            holds.hold(node, &HoldCause::queue("its turn cannot begin yet"), true);
                        }
                        _ => {}
                    }
                }
            }
            if node.is_refused {
                holds.deadlines.extend(ask.map(|ask| ask.at + Ask::LASTS_AFTER));
            }
        }

        let mut preparations = Preparations::new(self, steering);
        let guard_write = preparations.guard_write();
        let renewal = if preparations.renews { Some(preparations.next_renewal()) } else { None };
        let deadlines = turns
            .deadlines
            .into_iter()
            .chain(holds.deadlines)
            .chain(steering.changes_at)
            .chain(renewal);
        let mut steps = Steps {
            changes_at: deadlines.filter(|time| *time > self.now).min(),
            writes: [turns.writes, holds.writes, preparations.writes].concat(),
            warnings: self.warnings(plan, steering),
            ..Steps::default()
        };
        let permits = turns.permits;
        self.add_gate(&mut steps, wanted_gate, permits);
        self.add_guard(&mut steps, guard_write);
        steps.writes.extend(self.pool_writes(steps.probe.is_none()));
        steps.writes.sort_by_key(|write| write.order);
        // A second write to a Node would conflict with the first. The next plan calls for it again.
        let mut nodes = HashSet::default();
        steps.writes.retain(|write| {
            write.target.kind != Kind::Node || nodes.insert(write.target.name.clone())
        });
        steps
    }

    /// Returns the steps for when planning has failed. Holds stay as they are. Permits, marks and
    /// preparations have to be judged on every change, so they go.
    pub(crate) fn without_plan(&self) -> Steps {
        let mut steps = self.unmarking("there is no plan");
        self.add_gate(&mut steps, self.wanted_gate(None), BTreeMap::new());
        steps.writes.sort_by_key(|write| write.order);
        steps
    }

    /// Revokes the permits, and undoes marks and preparations, for when nobody will judge them again.
    pub(crate) fn undo_permits_and_marks(&self, why: &str) -> Steps {
        if self.other_installation().is_some() {
            return Steps::default();
        }
        let mut steps = self.unmarking(why);
        let lost = self.cluster.gate().map(|gate| self.lost_permits(gate, &BTreeMap::new()));
        steps.writes.splice(..0, GateLever::revoke(lost.unwrap_or_default(), why));
        steps
    }

    fn unmarking(&self, why: &str) -> Steps {
        let marks =
            Vec::from_iter(Mark::observe(self.cluster).filter(|mark| !mark.node.is_leaving()));
        Steps {
            writes: marks
                .iter()
                .filter_map(|mark| mark.undo(why))
                .chain(preparations::undo_all(self, why))
                .collect(),
            stuck_marks: marks.iter().filter(|mark| mark.is_stuck()).count(),
            ..Steps::default()
        }
    }

    fn add_gate(&self, steps: &mut Steps, wanted_gate: Gate, permits: BTreeMap<Text, Permit>) {
        steps.is_gate_behind = self.cluster.gate() != Some(&wanted_gate);
        steps.probe = if self.bound.is_empty() {
            Probe::of_any_pause(self.cluster, self.now)
        } else {
            Probe::of_permits(self.cluster)
        };
        steps.given_up = self.outcomes.given_up.len();
        steps.writes.splice(..0, self.gate_write(wanted_gate, permits));
    }

    /// Puts the guard's write first, where another write to the Gate can follow it. It gives way to one
    /// that narrows the gate, and while the Gate refuses writes, since the guard may be the cause.
    fn add_guard(&self, steps: &mut Steps, write: Option<Write>) {
        let gate = Target::of_gate();
        let other = steps.writes.iter().find(|write| write.target == gate);
        if other.is_none_or(|other| {
            other.order == Order::Opening && !self.outcomes.refused.contains(&gate)
        }) {
            steps.writes.splice(..0, write);
        }
    }

    /// Whether the node's NodeClaim refuses the write that undoes its mark. A hold then stands in.
    fn has_stuck_mark(&self, node: &Node) -> bool {
        Mark::on(self.cluster, node).is_some_and(|mark| mark.has_our_hash())
            && Target::of_claim(node).is_some_and(|claim| self.outcomes.refused.contains(&claim))
    }

    /// Removes what no longer belongs on NodePools. An earlier release's budget entries go only
    /// once the gate is known to do their work.
    fn pool_writes(&self, has_nothing_to_prove: bool) -> Vec<Write> {
        let mut writes = Vec::new();
        for entries in BudgetEntries::observe(self.cluster) {
            if self.outcomes.is_gate_proven || has_nothing_to_prove || entries.0.entries.is_empty()
            {
                writes.extend(entries.undo("the Gate does that work now"));
            }
        }
        for note in PauseNote::observe(self.cluster) {
            let is_over = note.0.own_pause().is_some_and(|pause| pause.is_over(self.now));
            if is_over && writes.iter().all(|write| write.pool != note.0.name) {
                writes.extend(note.end(Action::Tidy, "its pause is over"));
            }
        }
        writes
    }

    fn warnings(&self, plan: &Plan, steering: &Steering) -> Vec<String> {
        let mut warnings = Vec::from_iter(unmarkable(self.cluster, plan));
        warnings.extend(steering.situation.stall().map(|stall| {
            format!(
                "mortise lets no further node go, and waits for those that it has let go: {stall}"
            )
        }));
        warnings.extend(steering.expiring.iter().map(|name| {
            format!("{name} expires before it may be replaced gracefully, and Karpenter will then end it by force")
        }));
        warnings.extend(self.options.unknown_gated_pools(self.cluster));
        if steering.guarded_pods.len() > MOST_GUARDED {
            warnings.push(format!("only {MOST_GUARDED} labelled pods can be guarded, so expiry or a spot notice may evict the others unprepared"));
        }
        warnings
    }
}

impl Steps {
    /// Returns the writes without those that have to wait, and without the creation of a Gate that
    /// would gate nothing.
    pub fn first_writes(&self) -> impl Iterator<Item = &Write> {
        self.writes.iter().filter(|write| {
            let is_idle_gate =
                write.creates() && matches!(&write.change, Change::Gate(gate) if gate.is_idle());
            write.order != Order::Deferred && !is_idle_gate
        })
    }
}

/// Warns of each node that cannot be marked. A node that has drifted goes for that, so it needs no
/// warning.
fn unmarkable(cluster: &Cluster, plan: &Plan) -> impl Iterator<Item = String> {
    let nodes = cluster.nodes().iter().zip(&plan.nodes);
    nodes.filter(|(node, _)| node.claim_condition("Drifted").is_none()).filter_map(
        |(node, plan)| {
            plan.blockers.iter().find_map(|blocker| match (blocker, &plan.reason) {
                (Blocker::Unmarkable { cause, .. }, Some(reason)) => {
                    Some(format!("{} cannot be marked for {reason}: {cause}", node.name))
                }
                _ => None,
            })
        },
    )
}
