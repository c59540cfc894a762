//! The write to the Gate.

use std::collections::BTreeMap;

use super::Context;
use crate::cluster::{Bound, Gate, GateReason, PauseRecord, Permit, Text};
use crate::controller::levers::GateLever;
use crate::controller::write::{Action, Order, Write};
use crate::text::some_of;
use crate::time::format_time;

impl Context<'_> {
    /// The Gate as the config, the flags and the pauses call for it, with the permits that it has.
    pub(super) fn terms(&self, by_taint: Option<bool>) -> Gate {
        let mut gate = self.cluster.gate().cloned().unwrap_or_default();
        gate.namespace = self.namespace.cloned().or(gate.namespace);
        gate.is_released = false;
        gate.bound = self.bound.clone();
        gate.only_pools = self.options.gated_pools();
        gate.by_taint = by_taint.unwrap_or(gate.by_taint);
        gate.pauses.retain(|id, _| !id.starts_with(PauseRecord::OF_ANNOTATION));
        gate.pauses.extend(self.cluster.annotated_pauses());
        gate.pauses.retain(|_, record| !record.pause.is_over(self.now));
        gate.resumed.retain(|name, _| self.cluster.pools().iter().any(|pool| pool.name == *name));
        gate
    }

    /// What narrows the gate is written by itself, so that it never waits for the history.
    pub(super) fn gate_write(
        &self,
        mut terms: Gate,
        permits: BTreeMap<Text, Permit>,
    ) -> Option<Write> {
        let is_behind = self.cluster.gate() != Some(&terms);
        let lost = self.lost_permits(&terms, &permits);
        if is_behind {
            terms.permits.retain(|claim, _| !lost.contains(claim));
            let why = describe(&terms.bound);
            return GateLever::apply(self.cluster, terms, Action::Gate, why);
        }
        if !lost.is_empty() {
            return GateLever::revoke(lost, "no plan stands behind it any more");
        }
        let new =
            permits.iter().filter(|(claim, permit)| terms.permits.get(*claim) != Some(permit));
        let new = Vec::from_iter(new.map(|(_, Permit { node, reason, until, .. })| {
            format!("{node} for {} until {}", reason.name(), format_time(*until))
        }));
        let (action, why) = match new.is_empty() {
            true => (Action::Tidy, "some permits have been used, or have lapsed".into()),
            false => (Action::Permit, some_of(new.iter(), 5)),
        };
        let write = GateLever::apply(self.cluster, Gate { permits, ..terms }, action, why)?;
        Some(write.in_order(Order::Opening))
    }

    /// The NodeClaims whose permits Karpenter could still use, and that are to end or to end sooner.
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

fn describe(bound: &Bound) -> String {
    let names = |reasons: &std::collections::BTreeSet<GateReason>| {
        Vec::from_iter(reasons.iter().map(|reason| reason.name())).join(", ")
    };
    let mut parts = Vec::new();
    if !bound.all_pools.is_empty() {
        parts.push(format!("{} in all pools", names(&bound.all_pools)));
    }
    parts.extend(bound.pools.iter().map(|(pool, reasons)| format!("{} in {pool}", names(reasons))));
    if parts.is_empty() {
        return "no veto or budget of the config binds anything".into();
    }
    format!("a permit is needed for {}", parts.join("; "))
}
