//! Works out the one write to the Gate that a plan calls for.
//!
//! A write either changes what is gated, or revokes permits, or gives permits. Only the last is an
//! opening, so nothing that narrows the gate ever waits for the history.

use std::collections::BTreeMap;

use mortise_engine::cluster::{Bound, Gate, GateReason, PauseRecord, Permit, Text};
use mortise_engine::text::some_of;
use mortise_engine::time::format_time;

use super::Context;
use crate::levers::GateLever;
use crate::options::GatedPools;
use crate::write::{Action, Order, Write};

impl Context<'_> {
    /// Returns the Gate as the config, the flags and the pauses call for it, with the permits that
    /// it has now.
    pub(super) fn wanted_gate(&self, by_taint: Option<bool>) -> Gate {
        let mut gate = self.cluster.gate().cloned().unwrap_or_default();
        gate.namespace = self.namespace.cloned().or(gate.namespace);
        gate.is_released = false;
        gate.bound = self.bound.clone();
        gate.only_pools = match &self.options.gated_pools {
            GatedPools::All => None,
            GatedPools::Only(names) => Some(names.clone()),
        };
        gate.by_taint = by_taint.unwrap_or(gate.by_taint);
        gate.pauses.retain(|id, _| !id.starts_with(PauseRecord::OF_ANNOTATION));
        gate.pauses.extend(self.cluster.annotated_pauses());
        gate.pauses.retain(|_, record| !record.pause.is_over(self.now));
        let exists = |name: &_| self.cluster.pools().iter().any(|pool| pool.name == *name);
        gate.resumed.retain(|name, _| exists(name));
        gate.resumed_by.retain(|name, _| exists(name));
        gate
    }

    /// Returns the next write on the way to `wanted_gate` with these `permits`.
    pub(super) fn gate_write(
        &self,
        mut wanted_gate: Gate,
        permits: BTreeMap<Text, Permit>,
    ) -> Option<Write> {
        let is_behind = self.cluster.gate() != Some(&wanted_gate);
        let lost = self.lost_permits(&wanted_gate, &permits);
        if is_behind {
            wanted_gate.permits.retain(|claim, _| !lost.contains(claim));
            let why = describe(&wanted_gate.bound);
            return GateLever::apply(self.cluster, wanted_gate, Action::Gate, why);
        }
        if !lost.is_empty() {
            return GateLever::revoke(lost, "the latest plan no longer allows it");
        }
        let new = permits
            .iter()
            .filter(|(claim, permit)| wanted_gate.permits.get(*claim) != Some(permit));
        let new = Vec::from_iter(new.map(|(_, Permit { node, reason, until, .. })| {
            format!("{node} for {} until {}", reason.name(), format_time(*until))
        }));
        let (action, why) = if new.is_empty() {
            (Action::Tidy, "removes the permits that have been used, or have lapsed".into())
        } else {
            (Action::Permit, some_of(new.iter(), 5))
        };
        let write = GateLever::apply(self.cluster, Gate { permits, ..wanted_gate }, action, why)?;
        Some(write.in_order(Order::Opening))
    }

    /// Returns the NodeClaims whose permits Karpenter could still use, and that are to end or to
    /// end sooner.
    pub(super) fn lost_permits(&self, gate: &Gate, wanted: &BTreeMap<Text, Permit>) -> Vec<Text> {
        let mut lost = Vec::new();
        for node in self.cluster.nodes().iter().filter(|node| !node.is_leaving()) {
            let Some((claim, permit)) = node.claim_name().zip(gate.permit_of(node)) else {
                continue;
            };
            let is_kept = wanted.get(claim).is_some_and(|next| next.until >= permit.until);
            if permit.lasts_at(self.now) && !is_kept {
                lost.push(claim.into());
            }
        }
        lost
    }
}

/// Says what needs a permit, for the log.
fn describe(bound: &Bound) -> String {
    let mut parts = Vec::new();
    if !bound.all_pools.is_empty() {
        parts.push(format!("{} in all pools", in_words(&bound.all_pools)));
    }
    for (pool, reasons) in &bound.pools {
        parts.push(format!("{} in {pool}", in_words(reasons)));
    }
    if parts.is_empty() {
        return "Karpenter needs no permit, as no veto or budget of the config limits it".into();
    }
    format!("Karpenter needs a permit from mortise to disrupt a node for {}", parts.join("; for "))
}

/// Lists gated reasons for people, as in "Empty or Drifted".
pub fn in_words<'a>(reasons: impl IntoIterator<Item = &'a GateReason>) -> String {
    let words = reasons.into_iter().map(|reason| match reason {
        GateReason::Marked => "a plugin's reason or a request",
        reason => reason.name(),
    });
    Vec::from_iter(words).join(" or ")
}
