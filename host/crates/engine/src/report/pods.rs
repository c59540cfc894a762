//! The text of `mortise explain` for a pod or a workload.

use std::fmt::{Display, Formatter, Result};

use super::circumstances::{cordon, late_arrival, unreadiness, unready_pods_of, vain_protection};
use super::columns::Page;
use super::drain::{how_cut_short, protection};
use super::explanation::write_section;
use crate::cluster::{Node, Pod, Report, Topic};
use crate::plan::{NodePlan, PodsExplanation, Verdict};
use crate::rules::{Blocker, Disruption, Fate, StepState, Task, of_gone};
use crate::text::count;
use crate::time::Time;
use crate::time::{format_time, round_up};

const MOST_PODS: usize = 12;
const MOST_MOVES: usize = 10;

/// What is said of one pod.
pub(super) struct Account<'a> {
    pub(super) name: &'a str,
    /// `pending`, `running`, `terminating`, `finished` or `gone`.
    pub(super) state: &'static str,
    pub(super) node: Option<&'a str>,
    /// The plan for that node, while it exists.
    pub(super) planned: Option<&'a NodePlan>,
    pub(super) lines: Vec<String>,
}

/// `{:100}` wraps it at 100 columns, and `{:#}` colours it.
impl Display for PodsExplanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let page = Page::of(f);
        page.heading(f, &format!("{}, at {}", self.name, format_time(self.plan.at)))?;
        let accounts = self.accounts();
        for Account { name, state, node, lines, .. } in accounts.iter().take(MOST_PODS) {
            let place = node.map(|node| format!(", on {node}")).unwrap_or_default();
            write_section(f, &format!("{name}: {state}{place}"), lines)?;
        }
        match accounts.len() {
            0 => page.plain(f, 0, "It has no pod now.")?,
            all if all > MOST_PODS => page.plain(
                f,
                0,
                &format!("\nIt has {}, which -o json lists.", count(all - MOST_PODS, "more pod")),
            )?,
            _ => {}
        }
        let latest = &self.moves[self.moves.len().saturating_sub(MOST_MOVES)..];
        let title = format!(
            "Disruptions that moved pods of {}",
            self.workload.as_deref().unwrap_or_default()
        );
        write_section(
            f,
            &title,
            &Vec::from_iter(latest.iter().map(|earlier| self.move_in_words(earlier))),
        )?;
        if let Some(node) = accounts.iter().find_map(|account| account.node) {
            writeln!(f)?;
            page.plain(f, 0, &format!("For all the rules on a node: mortise explain {node}"))?;
        }
        Ok(())
    }
}

impl PodsExplanation {
    /// Returns an account of each pod, with the most pressing first.
    pub(super) fn accounts(&self) -> Vec<Account<'_>> {
        let cluster = &self.situation.cluster;
        let namespace = self.name.split('/').next().unwrap_or_default();
        let living = cluster.all_pods().filter(|pod| pod.namespace() == namespace);
        let living = foldhash::HashMap::from_iter(living.map(|pod| (pod.full_name(), pod)));
        let mut accounts = Vec::from_iter(self.pods.iter().map(|name| match living.get(name) {
            Some(pod) => self.of_living(name, pod),
            None => self.of_gone(name),
        }));
        let is_calm = |account: &Account<'_>| {
            account.state == "running" && account.planned.is_none_or(|node| node.reason.is_none())
        };
        accounts.sort_by_key(|account| (is_calm(account), account.state == "gone"));
        accounts
    }

    fn of_living<'a>(&'a self, name: &'a str, pod: &'a Pod) -> Account<'a> {
        let situation = &*self.situation;
        let node = pod.node_name.as_ref().and_then(|name| situation.cluster.node(name));
        let state = match () {
            () if pod.is_finished => "finished",
            () if pod.deleted_at.is_some() => "terminating",
            () if pod.node_name.is_none() => "pending",
            () => "running",
        };
        let mut lines = Vec::new();
        if pod.is_active() && !pod.is_ready() {
            lines.push(format!("It {}.", unreadiness(situation, pod)));
        }
        // A StatefulSet gives a pod's successor the same name.
        let created = Time::from_timestamp(pod.created_at.into(), 0);
        let earlier =
            self.ends_of(name, |report| report.about.last_seen <= created && pod.is_active());
        lines.extend(
            earlier.into_iter().map(|end| format!("Of the pod that had this name before, {end}")),
        );
        if !pod.is_active() {
            lines.extend(self.ends_of(name, |report| report.about.last_seen >= created));
        }
        match node {
            Some(node) if !pod.is_finished => lines.extend(self.future_of(pod, node)),
            None if pod.node_name.is_some() => lines.push("Its node no longer exists.".into()),
            _ => {}
        }
        lines.extend(vain_protection(pod));
        if lines.is_empty() {
            lines.push(
                "No Event tells that anything has ended it. Events last about an hour.".into(),
            );
        }
        Account {
            name,
            state,
            node: pod.node_name.as_deref(),
            planned: node.map(|node| &self.plan.nodes[node.index]),
            lines,
        }
    }

    /// Says when the pod's node goes, and what its drain does to the pod.
    fn future_of(&self, pod: &Pod, node: &Node) -> Vec<String> {
        let (situation, planned) = (&*self.situation, &self.plan.nodes[node.index]);
        let reason =
            planned.reason.as_ref().map(|reason| format!(" as {reason}")).unwrap_or_default();
        let cause = planned.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        let mut lines = vec![match (planned.verdict, planned.blockers.first()) {
            (Verdict::Unmanaged, _) => {
                "Karpenter does not manage its node, and so never moves it.".into()
            }
            (Verdict::Leaving, _) => {
                let since =
                    node.leaving_since().map(|time| format!(", since {}", format_time(time)));
                format!("Its node is leaving{reason}{}.", since.unwrap_or_default())
            }
            (Verdict::Disrupt, _) => format!("Its node goes now{reason}{cause}."),
            (Verdict::Preparing, _) => format!("Its node goes{reason} once it is prepared."),
            (_, Some(blocker)) if planned.reason.is_some() => {
                let until =
                    blocker.until().map(|time| format!(", until {}", format_time(round_up(time))));
                format!(
                    "Its node is to go{reason}, and cannot yet: {blocker}{}.",
                    until.unwrap_or_default()
                )
            }
            _ => "Its node has no reason to go now.".into(),
        }];
        let name = pod.full_name();
        let steps = planned.preparation.iter().flat_map(|preparation| &preparation.steps);
        let steps = Vec::from_iter(steps.filter(|step| step.task.pod() == Some(&name)));
        lines.extend(steps.iter().map(|step| format!("{}.", step.with_deadline())));
        let is_moved = steps.iter().any(|step| {
            matches!(step.task, Task::StartSuccessor { .. })
                && (step.is_open() || step.state == StepState::InDrain)
        });
        let mut pdbs = Vec::from_iter(&planned.blockers);
        let goes = planned.verdict.is_picked() || planned.verdict == Verdict::Leaving;
        let drain = situation.drain_for(node, planned.reason.as_ref());
        if goes && is_moved {
            lines.push("It ends once its successor is ready.".into());
        } else if goes && let Some(drained) = drain.pods.iter().find(|drained| drained.pod == name)
        {
            let mut line = match (drained.how, &drained.protection, drained.at) {
                (Fate::Left(why), ..) => {
                    format!("The drain leaves it, as {why}, so it ends with the machine")
                }
                (_, Some(blocker), Some(at)) => format!(
                    "It is held by {} until it is deleted at {}",
                    protection(blocker),
                    format_time(at)
                ),
                (_, Some(blocker), None) => {
                    format!("It is held by {}, and the drain has no deadline", protection(blocker))
                }
                _ => format!(
                    "The drain evicts it, and it gets {}s to stop",
                    drained.grace.unwrap_or(drained.asked)
                ),
            };
            if drained.protection.is_none()
                && let Some(how) = how_cut_short(drained)
            {
                line += &format!(", and is cut short: {how}");
            }
            lines.push(line + ".");
            if let Some(blocker) = &drained.protection {
                lines.extend(late_arrival(&situation.cluster, node, pod));
                pdbs.push(blocker);
            }
        } else if let Some(time) = node.expires_at() {
            lines.push(format!(
                "Its node expires at {}, and nothing keeps that drain from starting.",
                format_time(time)
            ));
        }
        if let Some(Blocker::Pdb { pdb, .. }) =
            pdbs.into_iter().find(|blocker| matches!(blocker, Blocker::Pdb { .. }))
        {
            lines.extend(unready_pods_of(situation, pdb));
        }
        lines
    }

    /// Quotes the Events that tell who has ended a pod.
    fn ends_of(&self, name: &str, is_wanted: impl Fn(&Report) -> bool) -> Vec<String> {
        let mut ends = Vec::from_iter(
            self.situation
                .cluster
                .reports_on_pod(name)
                .filter(|report| report.topic == Topic::PodEnded && is_wanted(report)),
        );
        ends.sort_by_key(|report| report.about.last_seen);
        let in_words = |report: &Report| {
            let at = report
                .about
                .last_seen
                .map(|time| format!(" at {}", format_time(time)))
                .unwrap_or_default();
            let who = if report.source.is_empty() { "an unnamed program" } else { &report.source };
            format!("{who} reported {}{at}: \"{}\"", report.reason, report.message.trim())
        };
        ends.into_iter().map(in_words).collect()
    }

    fn of_gone<'a>(&'a self, name: &'a str) -> Account<'a> {
        let cluster = &self.situation.cluster;
        let mut lines = self.ends_of(name, |_| true);
        let node = cluster
            .reports_on_pod(name)
            .filter(|report| report.node.is_some())
            .max_by_key(|report| report.about.last_seen);
        let node = node.and_then(|report| report.node.as_deref());
        let living = node.and_then(|name| cluster.node(name));
        let disruption = match living {
            Some(node) => self
                .situation
                .history()
                .iter()
                .find(|earlier| earlier.node == Some(node.index))
                .cloned(),
            None => node.and_then(|name| of_gone(cluster, name)),
        };
        let stopped_at = cluster
            .reports_on_pod(name)
            .filter(|report| report.topic == Topic::PodStopped)
            .filter_map(|report| report.about.last_seen)
            .max();
        match (disruption, living) {
            (Some(disruption), _) if stopped_at.is_none() && lines.is_empty() => {
lines.push(format!("No Event tells that it was stopped, so it may have finished before this: {}", self.move_in_words(&disruption)));
}
(Some(disruption), _)
                if stopped_at.is_none_or(|time| time >= disruption.started_at) =>
            {
                lines.push(format!("Its node was disrupted: {}", self.move_in_words(&disruption)));
            }
            _ if !lines.is_empty() => {}
            (_, Some(_)) if stopped_at.is_some() => lines.push(
                "It stopped while Karpenter was not disrupting its node, so its owner, a person or another program deleted or evicted it."
                    .into(),
            ),
            _ => lines.push(
                "No such pod exists, and no Event tells how it ended. Events last about an hour."
                    .into(),
            ),
        }
        lines.extend(living.and_then(cordon));
        Account {
            name,
            state: "gone",
            node,
            planned: living.map(|node| &self.plan.nodes[node.index]),
            lines,
        }
    }

    fn move_in_words(&self, disruption: &Disruption) -> String {
        let reason = disruption
            .reason()
            .map_or("for no stated reason".into(), |reason| format!("as {reason}"));
        let cause =
            self.recorded_cause(disruption).map(|cause| format!(": {cause}")).unwrap_or_default();
        format!(
            "{} began to go at {}, {reason}{cause}.",
            disruption.node_name(),
            format_time(disruption.started_at)
        )
    }

    pub(super) fn recorded_cause(&self, disruption: &Disruption) -> Option<&str> {
        let mut entries = self.situation.cluster.record()?.disruptions.iter();
        entries
            .rfind(|entry| {
                entry.node == disruption.node_name && entry.started_at == disruption.started_at
            })?
            .details
            .cause
            .as_deref()
    }
}
