//! What has become of a request to replace a node.

use mortise_engine::cluster::Cluster;
use mortise_engine::plan::{Note, PlanError, Verdict};
use mortise_engine::rules::Blocker;
use mortise_engine::time::{Time, format_time, round_up};

use crate::planner::Planner;

/// Where a request stands. Each variant has sentences that say so to a person.
#[derive(Debug, Clone, PartialEq)]
pub enum RequestState {
    /// The node has yet to go, or to finish going.
    Open(String),
    /// Its NodeClaim no longer exists.
    Done(String),
    /// Someone has taken the request back.
    Withdrawn(String),
}

impl RequestState {
    /// Finds out where the request on the NodeClaim `claim` stands.
    ///
    /// # Errors
    /// If there is no plan.
    pub fn of(
        planner: &Planner,
        cluster: &Cluster,
        claim: &str,
        at: Time,
    ) -> Result<Self, PlanError> {
        let Some(node) = cluster.nodes().iter().find(|node| node.claim_name() == Some(claim))
        else {
            let entry = cluster
                .record()
                .and_then(|record| record.disruptions.iter().rfind(|entry| &*entry.claim == claim));
            let replacement = entry.and_then(|entry| entry.details.replacement.as_ref());
            let replacement =
                replacement.map(|name| format!(" Its replacement is {name}.")).unwrap_or_default();
            return Ok(Self::Done(format!(
                "{} is gone.{replacement}",
                entry.map_or(claim, |entry| &entry.node)
            )));
        };
        let name = node.name();
        if !node.is_leaving() && !node.is_requested() {
            return Ok(Self::Withdrawn(format!("The request to replace {name} no longer stands.")));
        }
        let explanation = planner.explain(cluster, at, claim)?;
        let plan = &explanation.node;
        let held = |blocker: &Blocker| {
            let until =
                blocker.until().map(|time| format!(", until {}", format_time(round_up(time))));
            format!("{blocker}{}", until.unwrap_or_default())
        };
        let note = cluster.record().and_then(|record| record.controller.as_ref());
        let leader = cluster.installation().and_then(|found| found.leader.as_deref());
        let mut words = match plan.verdict {
            Verdict::Leaving => {
                format!(
                    "{name} is leaving. {}",
                    explanation.waits_for().map(|wait| wait.to_string()).unwrap_or_default()
                )
            }
            _ if cluster.lacks_controller() => format!(
                "{name} waits for a controller: none is enforcing, so nothing carries the request out yet."
            ),
            Verdict::Disrupt if node.mark().is_some() || node.turn().is_some() => {
                format!("{name} may go now, and waits for Karpenter to launch its replacement.")
            }
            // A new leader writes its note into the history once it has started.
            _ if leader.is_some() && leader != note.map(|note| &*note.identity) => {
                format!("{name} waits for the controller, which is starting.")
            }
            Verdict::Preparing => {
                let step =
                    plan.preparation.as_ref().and_then(|preparation| preparation.waits_for());
                format!(
                    "{name} is being prepared: {}.",
                    step.map(|step| step.with_deadline()).unwrap_or_default()
                )
            }
            Verdict::Disrupt => format!(
                "Nothing holds {name}, so it is next. It waits for the controller to let it go."
            ),
            _ => format!(
                "{name} waits: {}.",
                Vec::from_iter(plan.blockers.iter().take(5).map(held)).join("; ")
            ),
        };
        for note in plan.notes.iter().filter(|note| {
            matches!(note, Note::InDoubt(_) | Note::OnlyReplica { .. } | Note::TerminatesFirst)
        }) {
            words += &format!(" Note: {note}.");
        }
        Ok(Self::Open(words))
    }
}
