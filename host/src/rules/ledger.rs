//! Budgets: who counts, who uses them up, and what is left.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Blocker, ConfigBudget, NodePhase, Scope, Situation, Stretch, stretches};
use crate::cluster::{Budget, Node, Reason};
use crate::karpenter::Behaviour;
use crate::time::{Duration, Time};

/// A budget that stays closed for longer counts as closed for good.
const HORIZON: Duration = Duration::days(2 * 366);

/// How many openings are followed in search of the time at which a reason has room again.
const MOST_OPENINGS: usize = 50_000;

/// What the budgets leave for one reason in one pool.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Allowance {
    /// The smallest active budget that binds the reason. `None` where nothing limits it.
    pub allowed: Option<u32>,
    /// The least that any of those budgets has left.
    pub remaining: Option<u32>,
    /// Whether there is room, or why not.
    pub state: BudgetState,
    /// The budget that has the least left.
    pub tightest: Option<BudgetRef>,
    /// Where there is no room: when the clock alone makes some.
    pub reopens: Option<Time>,
}

/// Whether a reason has room in a pool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum BudgetState {
    /// There is a limit, and room under it.
    Open,
    /// No active budget binds the reason.
    Unlimited,
    /// A budget says 0.
    Zero,
    /// The limit is above 0, and consumers have taken it.
    UsedUp,
    /// One of the NodePool's budgets cannot be read, so Karpenter allows nothing.
    Invalid,
}

/// One budget and its count. It displays as the budget's place and terms.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct BudgetRef {
    /// Its place in its list, from 0.
    pub index: usize,
    /// The number of nodes that it allows.
    pub limit: u32,
    /// How many nodes used it before the plan.
    pub consumers: u32,
    /// How many more the plan has picked.
    pub picks: u32,
    /// For messages, like the next.
    pub(crate) first_consumer: Option<(Arc<str>, Consumption)>,
    pub(crate) first_pick: Option<Arc<str>>,
    /// `None` for a NodePool's own.
    pub(crate) config_scope: Option<Scope>,
    pub(crate) budget: Arc<Budget>,
}

/// One budget at a candidate's turn, with the nodes that use it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct BudgetUse {
    /// The budget and its count.
    pub budget: BudgetRef,
    /// Whether its schedule has it in force.
    pub is_active: bool,
    /// Whether it has the least left of the active ones.
    pub is_tightest: bool,
    /// The number of nodes that a percentage is of.
    pub total: u32,
    /// The nodes that used it before the plan.
    pub consumers: Vec<Arc<str>>,
    /// Those that the plan has picked so far.
    pub picks: Vec<Arc<str>>,
    /// When its schedule next starts or ends it.
    pub changes_at: Option<Time>,
}

/// Why a node uses up its pool's budgets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Consumption {
    /// It is being disrupted.
    Leaving,
    /// It is not `Ready=True`.
    NotReady,
    /// Karpenter is rebooting it.
    Rebooting,
}

impl BudgetRef {
    /// Whether it is the config's, and not a NodePool's.
    pub fn is_in_config(&self) -> bool {
        self.config_scope.is_some()
    }

    /// What its consumers and the picks leave.
    pub fn remaining(&self) -> u32 {
        self.limit.saturating_sub(self.consumers + self.picks)
    }

    /// Karpenter keeps one count for a pool, whatever reasons a budget names.
    fn counts_by_reason(&self) -> bool {
        self.is_in_config() && self.budget.reasons.is_some()
    }
}

/// A copy of what the budgets have left.
#[derive(Clone)]
pub(crate) struct Slots {
    /// For each account.
    left: Vec<u32>,
    /// For each pool. `None` for one whose budgets are faulty.
    accounts_of: Vec<Option<Vec<usize>>>,
}

impl Slots {
    pub(crate) fn has_one_for(&self, node: &Node) -> bool {
        let accounts = node.pool.and_then(|pool| self.accounts_of[pool].as_ref());
        accounts.is_some_and(|accounts| accounts.iter().all(|account| self.left[*account] > 0))
    }

    /// With no limit where no node may go at all.
    pub(crate) fn without_closed(&self) -> Self {
        Self {
            left: self.left.iter().map(|left| if *left == 0 { u32::MAX } else { *left }).collect(),
            accounts_of: self
                .accounts_of
                .iter()
                .map(|it| it.clone().or(Some(Vec::new())))
                .collect(),
        }
    }

    pub(crate) fn take(&mut self, node: &Node) {
        for account in
            node.pool.and_then(|pool| self.accounts_of[pool].as_ref()).into_iter().flatten()
        {
            self.left[*account] = self.left[*account].saturating_sub(1);
        }
    }
}

/// The running count of every budget.
pub(crate) struct Ledger<'a> {
    situation: &'a Situation,
    totals: Vec<u32>,
    is_faulty: Vec<bool>,
    accounts: Vec<Account>,
    /// For each pool, the places of its accounts. One of cluster scope is in several.
    accounts_of: Vec<Vec<usize>>,
    /// By the accounts that have nothing left.
    reopenings: HashMap<Vec<usize>, Option<Time>>,
}

struct Account {
    count: BudgetRef,
    /// Graceful repair keeps its own count, in which a node that is merely not ready has no part.
    is_for_repair: bool,
    is_active: bool,
    total: u32,
    /// The consumers, and then the picks.
    users: Vec<Arc<str>>,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(situation: &'a Situation, config_budgets: &[ConfigBudget]) -> Self {
        Self::sized(situation, config_budgets, |counted| counted)
    }

    /// With each pool at another size than the one that was counted.
    pub(crate) fn sized(
        situation: &'a Situation,
        config_budgets: &[ConfigBudget],
        size: impl Fn(u32) -> u32,
    ) -> Self {
        let pools = situation.cluster.pools();
        let mut totals = vec![0; pools.len()];
        for pool in situation.cluster.nodes().iter().filter_map(|node| counted_in(situation, node))
        {
            totals[pool] += 1;
        }
        let accounts_of = vec![Vec::new(); pools.len()];
        let mut ledger = Self {
            situation,
            totals: totals.into_iter().map(size).collect(),
            is_faulty: pools
                .iter()
                .map(|pool| pool.faulty_budget(&situation.karpenter).is_some())
                .collect(),
            accounts: Vec::new(),
            accounts_of,
            reopenings: HashMap::default(),
        };
        for (place, pool) in pools.iter().enumerate() {
            for (index, budget) in pool.budgets.iter().flatten().enumerate() {
                ledger.open_account(budget, index, None, &[place]);
                if situation.karpenter.repairs_gracefully()
                    && budget.binds_repair(&situation.karpenter)
                {
                    ledger.open_account(budget, index, None, &[place]).is_for_repair = true;
                }
            }
        }
        for (index, ConfigBudget { budget, pools: named, scope }) in
            config_budgets.iter().enumerate()
        {
            let places: Vec<_> =
                (0..pools.len()).filter(|&each| named.contains(Some(pools[each].name()))).collect();
            let sharing = if *scope == Scope::Cluster { places.len().max(1) } else { 1 };
            for places in places.chunks(sharing) {
                ledger.open_account(budget, index, Some(*scope), places);
            }
        }
        for (node, pool, why) in Self::consumers(situation) {
            let reason = match situation.phase(node) {
                NodePhase::Leaving(disruption) => disruption.reason(),
                _ => None,
            };
            for &account in &ledger.accounts_of[pool] {
                let Account { count, users, is_for_repair, .. } = &mut ledger.accounts[account];
                let binds = || reason.is_some_and(|reason| count.budget.binds(reason));
                let is_exempt = *is_for_repair && why == Consumption::NotReady;
                if !is_exempt && (!count.counts_by_reason() || binds()) {
                    count.consumers += 1;
                    count.first_consumer.get_or_insert_with(|| (node.name.clone(), why));
                    users.push(node.name.clone());
                }
            }
        }
        ledger
    }

    /// The nodes that use up budgets before any pick, each with the place of its pool.
    pub(crate) fn consumers(
        situation: &Situation,
    ) -> impl Iterator<Item = (&Node, usize, Consumption)> {
        situation
            .cluster
            .nodes()
            .iter()
            .filter_map(|node| Some((node, counted_in(situation, node)?, consumption(node)?)))
    }

    /// For each pool, the number of nodes that percentages are of.
    pub(crate) fn totals(&self) -> &[u32] {
        &self.totals
    }

    pub(crate) fn allowance(&mut self, pool: usize, reason: &Reason) -> Allowance {
        let binding = || self.binding(pool, reason).map(|(_, account)| account);
        let active = || binding().filter(|account| account.is_active).map(|account| &account.count);
        let tightest = active().min_by_key(|count| (count.remaining(), count.limit)).cloned();
        let allowed = active().map(|count| count.limit).min();
        let remaining = tightest.as_ref().map(BudgetRef::remaining);
        let state = match (allowed, remaining) {
            _ if self.is_faulty[pool] => {
                let state = BudgetState::Invalid;
                return Allowance {
                    allowed: Some(0),
                    remaining: Some(0),
                    state,
                    tightest: None,
                    reopens: None,
                };
            }
            (None, _) => BudgetState::Unlimited,
            (Some(0), _) => BudgetState::Zero,
            (_, Some(0)) => BudgetState::UsedUp,
            _ => BudgetState::Open,
        };
        let reopens = if remaining == Some(0) { self.reopens(pool, reason) } else { None };
        Allowance { allowed, remaining, state, tightest, reopens }
    }

    /// What the budgets have left for a reason, to be counted down without any pick.
    pub(crate) fn slots(&self, reason: &Reason) -> Slots {
        self.slots_by(reason, BudgetRef::remaining)
    }

    /// What they allow while no node uses them.
    pub(crate) fn idle_slots(&self, reason: &Reason) -> Slots {
        self.slots_by(reason, |count| count.limit)
    }

    fn slots_by(&self, reason: &Reason, left: fn(&BudgetRef) -> u32) -> Slots {
        let of_pool = |pool: usize| {
            let active = self.binding(pool, reason).filter(|(_, account)| account.is_active);
            if self.is_faulty[pool] { None } else { Some(active.map(|(place, _)| place).collect()) }
        };
        Slots {
            left: self.accounts.iter().map(|account| left(&account.count)).collect(),
            accounts_of: (0..self.accounts_of.len()).map(of_pool).collect(),
        }
    }

    pub(crate) fn blocker(&mut self, node: &Node, reason: &Reason) -> Option<Blocker> {
        let allowance = self.allowance(node.pool?, reason);
        let pool = node.pool_name.clone()?;
        (allowance.remaining == Some(0)).then_some(Blocker::Budget { pool, allowance })
    }

    /// Of the config's active budgets, the one with the least left.
    pub(crate) fn tightest_in_config(&self, pool: usize, reason: &Reason) -> Option<&BudgetRef> {
        let active = self.binding(pool, reason).filter(|(_, account)| account.is_active);
        let counts = active.map(|(_, account)| &account.count).filter(|each| each.is_in_config());
        counts.min_by_key(|count| (count.remaining(), count.limit))
    }

    /// What Karpenter takes off each of the pool's budgets.
    pub(crate) fn consumers_in(&self, pool: usize) -> u32 {
        let members = self.situation.cluster.nodes().iter().filter(|node| node.pool == Some(pool));
        let counted = members.filter(|node| counted_in(self.situation, node).is_some());
        counted.filter_map(consumption).count() as u32
    }

    /// Every budget that binds a reason for a node, active or not.
    pub(crate) fn uses(&mut self, node: &Node, reason: &Reason) -> Vec<BudgetUse> {
        let Some(pool) = node.pool else { return Vec::new() };
        let tightest = self.allowance(pool, reason).tightest;
        let span = self.situation.now..self.situation.now + HORIZON;
        let uses = self.binding(pool, reason).map(
            |(_, Account { count, is_active, total, users, .. })| {
                let (consumers, picks) = users.split_at(count.consumers as usize);
                let opening =
                    count.budget.window.as_ref().and_then(|window| window.first_opening(&span));
                BudgetUse {
                    budget: count.clone(),
                    is_active: *is_active,
                    is_tightest: tightest.as_ref() == Some(count),
                    total: *total,
                    consumers: consumers.to_vec(),
                    picks: picks.to_vec(),
                    changes_at: opening
                        .map(|open| if *is_active { open.end } else { open.start })
                        .filter(|time| *time < span.end),
                }
            },
        );
        uses.collect()
    }

    /// A reason's limit over a span of time, before anything uses it up.
    pub(crate) fn stretches(
        &self,
        pool: usize,
        reason: &Reason,
        span: &Range<Time>,
    ) -> Vec<Stretch> {
        if self.is_faulty[pool] {
            return stretches([(0, None)], span);
        }
        stretches(
            self.binding(pool, reason)
                .map(|(_, Account { count, .. })| (count.limit, count.budget.window.as_ref())),
            span,
        )
    }

    pub(crate) fn record_pick(&mut self, node: &Node, reason: &Reason) {
        for &account in
            counted_in(self.situation, node).map_or(&[][..], |pool| &self.accounts_of[pool])
        {
            let Account { count, users, is_for_repair, .. } = &mut self.accounts[account];
            // A node that is not ready is in the shared count already.
            let is_new = if count.counts_by_reason() {
                count.budget.binds(reason)
            } else {
                consumption(node).is_none_or(|why| *is_for_repair && why == Consumption::NotReady)
            };
            if is_new {
                count.picks += 1;
                count.first_pick.get_or_insert_with(|| node.name.clone());
                users.push(node.name.clone());
            }
        }
    }

    fn open_account(
        &mut self,
        budget: &Budget,
        index: usize,
        config_scope: Option<Scope>,
        pools: &[usize],
    ) -> &mut Account {
        for &pool in pools {
            self.accounts_of[pool].push(self.accounts.len());
        }
        let total = pools.iter().map(|&pool| self.totals[pool]).fold(0, u32::saturating_add);
        let limit = budget.limit.of(total);
        let place = self.accounts.len();
        self.accounts.push(Account {
            total,
            is_for_repair: false,
            users: Vec::new(),
            is_active: budget.is_active(self.situation.now),
            count: BudgetRef {
                index,
                limit,
                consumers: 0,
                picks: 0,
                first_consumer: None,
                first_pick: None,
                config_scope,
                budget: Arc::new(budget.clone()),
            },
        });
        &mut self.accounts[place]
    }

    fn binding(&self, pool: usize, reason: &Reason) -> impl Iterator<Item = (usize, &Account)> {
        let accounts = self.accounts_of[pool].iter().map(|&place| (place, &self.accounts[place]));
        accounts.filter(move |(_, account)| {
            account.is_for_repair == (*reason == Reason::Unhealthy)
                && account.count.budget.binds(reason)
        })
    }

    /// The first time at which no budget that has nothing left is active.
    fn reopens(&mut self, pool: usize, reason: &Reason) -> Option<Time> {
        let spent =
            self.binding(pool, reason).filter(|(_, account)| account.count.remaining() == 0);
        let spent: Vec<usize> = spent.map(|(place, _)| place).collect();
        *self.reopenings.entry(spent).or_insert_with_key(|spent| {
            let windows =
                spent.iter().map(|&place| self.accounts[place].count.budget.window.as_ref());
            let windows: Vec<_> = windows.collect::<Option<_>>()?;
            let mut time = self.situation.now;
            for _ in 0..MOST_OPENINGS {
                match windows.iter().find_map(|window| window.stays_open_until(time)) {
                    Some(later) if later - self.situation.now <= HORIZON => time = later,
                    Some(_) => return None,
                    None => return Some(time),
                }
            }
            None
        })
    }
}

/// The pool in whose total a node counts.
fn counted_in(situation: &Situation, node: &Node) -> Option<usize> {
    let is_skipped = || {
        node.is_instance_terminating()
            && situation.karpenter.does(Behaviour::BudgetsSkipTerminatingInstances)
    };
    node.pool.filter(|_| (node.is_initialized() || node.is_rebooting()) && !is_skipped())
}

fn consumption(node: &Node) -> Option<Consumption> {
    if node.is_leaving() {
        Some(Consumption::Leaving)
    } else if node.is_rebooting() {
        Some(Consumption::Rebooting)
    } else {
        (!node.is_ready()).then_some(Consumption::NotReady)
    }
}
