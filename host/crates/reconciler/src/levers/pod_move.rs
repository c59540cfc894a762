//! The move of a pod: it is detached from its ReplicaSet, and then either retired or given back.
//!
//! A detached pod lacks `pod-template-hash`, so its ReplicaSet starts another, and it keeps serving.
//! The ReplicaSet stays its owner, though not its controller, so it is deleted with its Deployment.
//!
//! Both ends give the pod back, and the ReplicaSet then deletes the one pod that it has too many. A
//! retired pod has the lowest deletion cost, so it is the one. Otherwise that is the successor, which
//! is not ready or is younger. So mortise needs no right to delete or evict a pod.

use mortise_engine::cluster::annotations::DO_NOT_DISRUPT;
use mortise_engine::cluster::preparation::{DETACHED, MOVE, MoveNote, TEMPLATE_HASH};
use mortise_engine::cluster::{Cluster, DELETION_COST, Node, Pod};
use mortise_engine::time::{Time, format_time};
use serde_json::{Value, json};

use super::Lever;
use crate::write::{Action, Annotations, Change, Order, Write};

pub struct PodMove<'a> {
    node: &'a Node,
    pod: &'a Pod,
    /// The note as it is to be written.
    note: MoveNote,
    /// The other annotations that are to change.
    changes: Annotations,
}

impl<'a> PodMove<'a> {
    /// Returns the pod's move, or one that begins at `now`.
    pub(crate) fn of(node: &'a Node, pod: &'a Pod, now: Time) -> Self {
        let new = MoveNote {
            since: now,
            ready_pods: 1,
            retired_at: None,
            hold: None,
            replaced: Default::default(),
        };
        Self { node, pod, note: pod.move_note().unwrap_or(new), changes: Vec::new() }
    }

    pub(crate) fn on(node: &'a Node, pod: &'a Pod) -> Option<Self> {
        let has_begun = pod.is_detached() || pod.annotation(MOVE).is_some();
        if has_begun { Some(Self::of(node, pod, Time::UNIX_EPOCH)) } else { None }
    }

    /// Detaches the pod. Its Deployment has `ready_pods`, and `hold` is its `do-not-disrupt`.
    pub(crate) fn detach(
        mut self,
        ready_pods: u32,
        hold: Option<String>,
        until: Time,
    ) -> Option<Write> {
        self.restore_cost();
        self.set_hold(hold);
        self.note.ready_pods = ready_pods;
        let why = format!(
            "its ReplicaSet starts its successor, which has until {} to be ready",
            format_time(until)
        );
        let membership = self.membership(false)?;
        Some(self.write(Action::Detach, why).and(membership))
    }

    /// Puts off the lapse of the pod's `do-not-disrupt`, or with `None` removes it.
    pub(crate) fn hold(mut self, hold: Option<String>) -> Option<Write> {
        let why = if hold.is_some() {
            "it still waits for its successor"
        } else {
            "it no longer waits for its successor"
        };
        self.set_hold(hold);
        if self.changes.is_empty() { None } else { Some(self.write(Action::Guard, why.into())) }
    }

    pub(crate) fn retire(mut self, now: Time) -> Option<Write> {
        self.overwrite(DELETION_COST, i32::MIN.to_string());
        self.note.retired_at = Some(now);
        let membership = self.membership(true)?;
        Some(
            self.write(
                Action::Retire,
                "its Deployment can do without it, so its ReplicaSet deletes it".into(),
            )
            .and(membership),
        )
    }

    fn set_hold(&mut self, hold: Option<String>) {
        let shown = self.pod.annotation(DO_NOT_DISRUPT);
        let is_ours = shown.is_some() && shown == self.note.hold.as_deref();
        match &hold {
            _ if hold == self.note.hold => return,
            Some(hold) if is_ours => self.changes.push((DO_NOT_DISRUPT, Some(hold.clone()))),
            Some(hold) if self.note.hold.is_none() && shown != Some("true") => {
                self.overwrite(DO_NOT_DISRUPT, hold.clone())
            }
            None if is_ours => self.restore(DO_NOT_DISRUPT),
            // A person has set or removed it meanwhile.
            _ => return,
        }
        self.note.hold = hold;
    }

    fn restore_cost(&mut self) {
        if self.note.retired_at.take().is_some() {
            self.restore(DELETION_COST);
        }
    }

    fn overwrite(&mut self, key: &'static str, value: String) {
        if let Some(own) = self.pod.annotation(key) {
            self.note.replaced.insert(key.into(), own.into());
        }
        self.changes.push((key, Some(value)));
    }

    fn restore(&mut self, key: &'static str) {
        self.changes.push((key, self.note.replaced.remove(key)));
    }

    /// Returns the patch that puts the pod into its ReplicaSet, or takes it out.
    fn membership(&self, is_member: bool) -> Option<Value> {
        let hash = self.pod.template_hash()?;
        let (present, absent) =
            if is_member { (TEMPLATE_HASH, DETACHED) } else { (DETACHED, TEMPLATE_HASH) };
        let mut patch = json!({"metadata": {"labels": {present: hash, absent: null}}});
        // A pod whose owners someone has changed keeps them. A ReplicaSet adopts one that has none.
        if let ([owner], Some(uid)) = (&*self.pod.owners, &self.pod.opted_in.as_ref()?.owner_uid)
            && &*owner.kind == "ReplicaSet"
        {
            patch["metadata"]["ownerReferences"] = json!([{
                "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner.name, "uid": uid,
                "controller": is_member, "blockOwnerDeletion": true,
            }]);
        }
        Some(patch)
    }

    fn write(mut self, action: Action, why: String) -> Write {
        self.changes.push((MOVE, serde_json::to_string(&self.note).ok()));
        Write::to_pod(self.node, self.pod, action, why, Change::Annotations(self.changes))
    }
}

impl<'a> Lever<'a> for PodMove<'a> {
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self> {
        cluster.opted_in_pods().filter_map(|(node, pod)| Self::on(node, pod))
    }

    fn undo(&self, why: &str) -> Option<Write> {
        let mut undone = Self::of(self.node, self.pod, self.note.since);
        undone.restore_cost();
        undone.set_hold(None);
        undone.changes.push((MOVE, None));
        let why = format!("gives it back to its ReplicaSet, as {why}");
        let mut write = Write::to_pod(
            self.node,
            self.pod,
            Action::Restore,
            why,
            Change::Annotations(undone.changes),
        );
        if self.pod.is_detached() {
            write = write.and(self.membership(true)?);
        }
        Some(write.in_order(Order::Withdrawal))
    }
}
