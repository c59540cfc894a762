//! The writes to a NodePool's gate.

use super::outcomes::Outcomes;
use crate::cluster::requests::PAUSED;
use crate::cluster::{NodePool, Pause, Reason};
use crate::controller::gate;
use crate::controller::write::{Action, Order, Target, Write};
use crate::plan::{GateIntent, HoldCause};
use crate::text::count;
use crate::time::Time;

/// What a pool's gates need to know of its nodes.
#[derive(Clone, Copy, Default)]
pub(super) struct PoolTally<'a> {
    /// The weightiest cause for which its gates keep a node from going.
    pub(super) hold_cause: Option<&'a HoldCause>,
    /// How many are, or are about to be, open to go as drift.
    pub(super) drift_offers: u32,
    /// One has drifted, and is open although it should not be.
    pub(super) is_exposed: bool,
    /// One is vetoed, and cannot be held.
    pub(super) has_open_veto: bool,
    /// And it has drifted, or is about to.
    pub(super) has_open_veto_on_drift: bool,
}

/// A gate tightens at once, and loosens only after the holds.
pub(super) fn next_write(
    pool: &NodePool,
    (intents, tally): ([GateIntent; 3], PoolTally<'_>),
    pause: Option<&Pause>,
    outcomes: &Outcomes,
    now: Time,
) -> Option<Write> {
    let PoolTally {
        drift_offers: offers,
        is_exposed,
        has_open_veto,
        has_open_veto_on_drift,
        hold_cause,
    } = tally;
    let cause = |limits| match (pause, hold_cause) {
        (Some(pause), _) => format!("the pool is {}", pause.in_full()),
        _ if offers > 0 && gate::for_drift(limits) > Some(0) => {
            let more = gate::for_drift(limits).unwrap_or(0).saturating_sub(offers);
            let others = format!(
                ", and {} leaving or not ready",
                if more == 1 { "1 is".into() } else { format!("{more} are") }
            );
            format!(
                "it is the turn of {}{}",
                count(offers, "node"),
                if more > 0 { &others } else { "" }
            )
        }
        _ if offers > 0 => "a node gets its turn only once the others are held".into(),
        (None, Some(hold_cause)) => format!("a node of the pool may not go: {hold_cause}"),
        (None, None) => "the config's plugins and budgets decide what goes".into(),
    };
    let setting = |limits| Some(gate::because(gate::setting(pool, limits)?, &cause(limits)));
    let current = gate::limits_of(pool);
    let wanted: [_; 3] = std::array::from_fn(|slot| match intents[slot] {
        GateIntent::Absent => None,
        GateIntent::NoWider { limit } => current[slot].into_iter().chain(limit).min(),
        GateIntent::At(limit) => Some(limit),
        GateIntent::ForOffers { consumers } => {
            Some(if offers == 0 { 0 } else { consumers + offers })
        }
    });
    let tightened: [_; 3] = std::array::from_fn(|slot| match intents[slot] {
        GateIntent::ForOffers { .. } if is_exposed || has_open_veto_on_drift => Some(0),
        _ => current[slot].into_iter().chain(wanted[slot]).min(),
    });
    let is_pinned = |slot: usize| {
        if Reason::BUDGETED[slot] == Reason::Drifted {
            has_open_veto_on_drift
        } else {
            has_open_veto
        }
    };
    let loosened =
        std::array::from_fn(|slot| if is_pinned(slot) { tightened[slot] } else { wanted[slot] });
    // If several are due, the next is worked out anew once the first is made.
    if let Some(write) = setting(tightened) {
        let is_optional = outcomes.given_up.contains(&write.target);
        return Some(Write { order: Order::Pool, is_optional, ..write });
    }
    let is_unproven = !outcomes.written.contains(&Target::of_pool(pool));
    let upkeep = gate::disowning(pool).or_else(|| setting(loosened));
    let is_over = pool.own_pause().is_some_and(|pause| pause.is_over(now));
    let upkeep = upkeep.or_else(|| {
        let (why, changes) = ("its pause is over".into(), vec![(PAUSED, None)]);
        let write = Write::annotating_pool(pool, Action::Tidy, why, changes).filter(|_| is_over)?;
        Some(Write { order: Order::Ownership, ..write })
    });
    upkeep.or_else(|| gate::probing_policy(pool).filter(|_| is_unproven))
}
