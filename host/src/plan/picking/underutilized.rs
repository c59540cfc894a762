//! Picks the nodes whose pods fit on the others.

use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;

use super::{Candidate, Detail, Picker};
use crate::cluster::{Node, Reason};
use crate::plan::explanation::Finding;
use crate::plan::running_plugin::Halt;
use crate::plan::{Note, Verdict, left_behind};
use crate::rules::{Blocker, Cause, Misfit, Room, Situation, fits_on};

/// The fit check, as far as it goes before any candidate has its turn.
pub(super) struct FitCheck<'a> {
    room: Room<'a>,
    /// The nodes whose pods plainly fit nowhere.
    misfits: Vec<(&'a Node, Misfit<'a>)>,
    candidates: Vec<&'a Node>,
    /// By their places, the candidates that do not fit for as long as no other is picked.
    tried: HashMap<usize, Misfit<'a>>,
}

impl<'a> FitCheck<'a> {
    /// `None` if no node can be consolidated.
    pub(super) fn new(situation: &'a Situation, is_picked: impl Fn(&Node) -> bool) -> Option<Self> {
        let may_go =
            |node: &&Node| !is_picked(node) && situation.may_be_underutilized(node).is_ok();
        let mut nodes = situation.staying().filter(may_go).peekable();
        nodes.peek()?;
        let mut room = Room::new(situation, &is_picked);
        let (mut misfits, mut candidates) = (Vec::new(), Vec::new());
        for node in nodes {
            match room.check_without_moving(node) {
                Ok(()) => candidates.push(node),
                Err(misfit) => misfits.push((node, misfit)),
            }
        }
        Some(Self { room, misfits, candidates, tried: HashMap::default() })
    }

    /// For a plan that has no pick, while its other reasons are still being judged.
    pub(super) fn ahead(situation: &'a Situation, stop: &AtomicBool) -> Option<Self> {
        let is_wanted = || !stop.load(Ordering::Relaxed);
        let mut check = is_wanted().then(|| Self::new(situation, |_| false))??;
        for node in check.candidates.iter().take_while(|_| is_wanted()) {
            check
                .tried
                .extend(check.room.try_emptying(node).err().map(|misfit| (node.index, misfit)));
        }
        Some(check)
    }
}

impl<'a> Picker<'a, '_> {
    /// Whether the reason applies depends on the moves before it, so it is found out in turn.
    pub(super) fn pick_underutilized(
        &mut self,
        ahead: Option<FitCheck<'a>>,
        detail: Detail<'_>,
    ) -> Result<(), Halt> {
        let situation = self.situation;
        let followed = self.not_picked().find(|node| self.plugin_calls.trace.follows(node));
        if let Some(node) = followed
            && let Err(absence) = situation.may_be_underutilized(node)
        {
            self.absent(node, &Reason::Underutilized, &absence);
        }
        let check =
            ahead.or_else(|| FitCheck::new(situation, |node| self.evaluation.is_picked(node)));
        let Some(FitCheck { mut room, misfits, candidates, mut tried }) = check else {
            return Ok(());
        };
        misfits.into_iter().for_each(|(node, misfit)| self.note_misfit(node, misfit, detail));
        for (node, rank) in self.queue(&Reason::Underutilized, candidates, |node| node)? {
            match tried.remove(&node.index).map_or_else(|| room.try_emptying(node), Err) {
                Ok(moves) => {
                    let candidate = Candidate {
                        node,
                        reason: Reason::Underutilized,
                        cause: room.cause(node, &moves),
                    };
                    self.take_turns(vec![(candidate, rank)])?;
                    if self.evaluation.is_picked(node) {
                        let notes = &mut self.plans[node.index].notes;
                        if !notes.iter().any(|note| matches!(note, Note::InDoubt(_))) {
                            notes.extend(room.doubt(&moves).map(Note::InDoubt));
                        }
                        room.empty(node, moves);
                        tried.clear();
                    }
                }
                Err(misfit) => self.note_misfit(node, misfit, detail),
            }
        }
        let mut moves = room.moves();
        for plan in self.plans.iter_mut().filter(|plan| {
            plan.verdict == Verdict::Disrupt && matches!(plan.cause, Some(Cause::Fits { .. }))
        }) {
            plan.moves = moves.remove(&*plan.name).unwrap_or_default();
            plan.cause = Some(fits_on(plan.moves.iter().map(|each| &each.to)));
        }
        Ok(())
    }

    /// Karpenter also swaps and merges nodes, which no plan shows. A node that the controller holds
    /// against that, or that the gate has refused, gets the policies that are against it as blockers.
    pub(super) fn explain_holds(&mut self) -> Result<(), Halt> {
        let situation = self.situation;
        let is_unexplained = |node: &&Node| {
            (node.is_refused || node.why_held().is_some())
                && self.plans[node.index].verdict == Verdict::Keep
                && situation.may_be_underutilized(node).is_ok()
        };
        let nodes = situation.staying().filter(is_unexplained);
        let questions = Vec::from_iter(nodes.map(|node| (node, Reason::Underutilized)));
        if questions.is_empty() {
            return Ok(());
        }
        let vetoes = self.plugin_calls.vetoes(&self.evaluation, &questions)?;
        for ((node, reason), vetoes) in questions.into_iter().zip(vetoes) {
            let mut blockers = situation.blockers(node, &reason);
            blockers.extend(vetoes);
            blockers.extend(left_behind::of_unknown_plugin(self.settings, node));
            blockers.extend(self.ledger.blocker(node, &reason));
            blockers.retain(Blocker::is_policy);
            if blockers.is_empty() {
                continue;
            }
            let plan = &mut self.plans[node.index];
            blockers.iter().filter_map(Blocker::until).for_each(|until| plan.changes_at(until));
            let is_waiting = blockers.iter().all(Blocker::is_a_wait);
            plan.verdict = if is_waiting { Verdict::Wait } else { Verdict::Blocked };
            plan.blockers = blockers;
        }
        Ok(())
    }

    fn note_misfit(&mut self, node: &Node, misfit: Misfit<'_>, detail: Detail<'_>) {
        if detail.is_only_verdicts() && self.plans[node.index].reason.is_none() {
            return;
        }
        let note = match misfit {
            Misfit::NoRoom(pod) => Note::NoRoom {
                pod: pod.full_name(),
                is_incoming: pod.node_name.as_ref() != Some(&node.name),
            },
            Misfit::OneTooMany(pod) => Note::TooManyPods { pod: pod.full_name() },
            Misfit::Prefers(pod, preference) => {
                Note::SoftConstraint { pod: pod.full_name(), constraint: preference.to_string() }
            }
            Misfit::Unchecked(pod, constraint) => {
                Note::FitNotChecked { pod: pod.full_name(), constraint }
            }
        };
        self.plugin_calls
            .trace
            .step(node, &Reason::Underutilized, || Finding::Misfit(note.clone()));
        self.plans[node.index].notes.push(note);
    }
}
