//! The model of the admission policy, which reads the Gate from a cache that lags.

use std::rc::Rc;

use mortise_engine::cluster::annotations::{MARKED_FOR, TURN};
use mortise_engine::cluster::{Gate, Kind};
use mortise_engine::time::Time;
use serde_json::{Value, json};

use super::faults::Fault;
use super::objects::Object;
use super::server::status;
use super::{SECOND, World, trace};
use crate::failure::ApiError;
use crate::probe::{NO_PERMIT, PAUSED, Probe};

/// With several API servers, one may be this far behind.
pub(super) const LONGEST_CACHE_LAG: u64 = 4 * SECOND;

fn time_in(value: &Value) -> Option<Time> {
    value.as_str().map(|text| text.parse().unwrap())
}

fn has(list: &Value, item: &str) -> bool {
    list.as_array().is_some_and(|all| all.iter().any(|other| other == item))
}

/// The reason for which the Gate's spec lets Karpenter start on a claim.
pub(super) fn permitted<'a>(spec: &'a Value, claim: &Value, now: Time) -> Option<&'a str> {
    let permit = &spec["permits"][claim.name()];
    let counts =
        Some(now) < time_in(&permit["until"]) && permit["turn"].as_str() == claim.annotation(TURN);
    if counts { permit["reason"].as_str() } else { None }
}

pub(super) fn is_gated(spec: &Value, claim: &Value, reason: &str) -> bool {
    let is_bound = |reason| {
        has(&spec["bound"]["allPools"], reason)
            || has(&spec["bound"]["pools"][claim.pool()], reason)
    };
    let is_marked = reason == "Drifted"
        && (claim.annotation(MARKED_FOR).is_some() || !claim.has_condition("Drifted"));
    (spec["onlyPools"].is_null() || has(&spec["onlyPools"], claim.pool()))
        && (is_bound(reason) || is_marked && is_bound("Marked"))
}

impl World {
    pub(super) fn gate(&self) -> &Value {
        self.server.get(Kind::Gate, Gate::NAME).map_or(&Value::Null, |gate| &gate["spec"])
    }

    pub(super) fn cached_gate(&self) -> &Value {
        self.server.cached_gate.as_ref().map_or(&Value::Null, |gate| &gate["spec"])
    }

    pub(super) fn cache_gate(&mut self, gate: Rc<Value>) {
        let longest = if self.is_one_in(4) { LONGEST_CACHE_LAG } else { 20 };
        self.server.cached_at = (self.clock + self.delay(0..longest)).max(self.server.cached_at);
        self.at(self.server.cached_at, |world| world.server.cached_gate = Some(gate));
    }

    /// Judges the start of a disruption. The error's message has the policy's codes.
    pub(super) fn admit(&self, claim: &Value, reason: &str, now: Time) -> Result<(), ApiError> {
        let (spec, mut codes) = (self.cached_gate(), String::new());
        if self.has(&Fault::NoPolicy) {
            return Ok(());
        }
        if is_gated(spec, claim, reason) && permitted(spec, claim, now) != Some(reason) {
            codes += NO_PERMIT;
        }
        for pause in spec["pauses"].as_object().into_iter().flat_map(|all| all.values()) {
            let covers = has(&pause["pools"], claim.pool()) || pause["allPools"] == true;
            if covers && time_in(&pause["until"]).is_none_or(|until| now < until) {
                codes += PAUSED;
            }
        }
        if codes.is_empty() { Ok(()) } else { Err(ApiError { message: codes, ..status(422) }) }
    }

    pub(super) fn dry_run(&self, Probe { target, patch, .. }: &Probe) -> Result<(), ApiError> {
        let claim = self.server.get(target.kind, &target.name).ok_or(status(404))?;
        for fault in self.faults() {
            if let Fault::FailingProbes(code) = fault {
                return Err(status(*code));
            }
        }
        if target.kind == Kind::Node {
            return Err(ApiError { message: NO_PERMIT.into(), ..status(422) });
        }
        let start = &patch["status"]["conditions"][0];
        let (reason, now) =
            (start["message"].as_str().unwrap(), time_in(&start["lastTransitionTime"]));
        match self.admit(claim, reason, now.unwrap()) {
            Err(refusal) if !claim.has_condition("DisruptionReason") => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Pauses as `mortise pause` does. A pause with no end of its own is resumed at `end`.
    pub(super) fn pause(&mut self, pool: Option<String>, end: u64) {
        let (id, end) = (self.clock.to_string(), end / SECOND * SECOND);
        let until = if self.is_one_in(2) {
            None
        } else {
            Some(self.start.time + std::time::Duration::from_millis(end))
        };
        trace!(
            self,
            "{pool:?} is paused until {} s, by its time: {}",
            end / SECOND,
            until.is_some()
        );
        let pause = json!({"since": self.time(), "until": until, "allPools": pool.is_none(), "pools": Vec::from_iter(&pool)});
        if self.gate().is_null() {
            self.store(Kind::Gate, json!({"metadata": {"name": Gate::NAME}, "spec": {}}));
        }
        self.merge(Kind::Gate, Gate::NAME, json!({"spec": {"pauses": {&id: pause}}}));
        self.checks.pauses.push((pool, self.clock..end));
        if until.is_none() {
            self.at(end, move |world| {
                world.merge(Kind::Gate, Gate::NAME, json!({"spec": {"pauses": {id: null}}}))
            });
        }
    }
}
