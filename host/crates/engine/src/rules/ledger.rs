//! Budgets: which nodes count for them, which use them up, and what is left.
//!
//! The ledger has an account for each budget and set of pools that share it. Invariant: a reason
//! may take a node only while every active account that binds it in the node's pool has some left.
//! No node is in one account twice, whether as a consumer or as a pick.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use index_vec::IndexVec;

use super::{Blocker, ConfigBudget, NodePhase, Scope, Situation, Stretch, stretches};
use crate::cluster::{Budget, Node, PerPool, PoolIndex, Reason};
use crate::karpenter::Behaviour;
use crate::time::{Duration, Time};

/// A budget that stays closed for longer counts as closed for good.
const HORIZON: Duration = Duration::days(2 * 366);

/// How many of the schedules' openings are followed in search of the time at which a reason is
/// allowed again.
const MOST_OPENINGS: usize = 50_000;

/// What the budgets leave for one reason in one pool.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Allowance {
    /// The smallest active budget that binds the reason. `None` where nothing limits it.
    pub allowed: Option<u32>,
    /// The least that any of those budgets has left.
    pub remaining: Option<u32>,
    /// Whether a node may go, or why not.
    pub state: BudgetState,
    /// The budget that has the least left.
    pub tightest: Option<BudgetRef>,
    /// Where nothing is left, the time at which the clock alone allows a node again.
    pub reopens: Option<Time>,
}

/// Whether the budgets let a reason take a node of a pool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum BudgetState {
    /// There is a limit, and some of it is left.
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

/// One budget and its count. It displays as the budget's position and terms.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct BudgetRef {
    /// The budget's index in its list, from 0.
    pub index: usize,
    /// The number of nodes that it allows.
    pub limit: u32,
    /// How many nodes used it before the plan.
    pub consumers: u32,
    /// How many more the plan has picked.
    pub picks: u32,
    /// The first node that used the budget before the plan, which messages name.
    pub(crate) first_consumer: Option<Arc<(Arc<str>, Consumption)>>,
    /// The first node that the plan has picked, which messages name.
    pub(crate) first_pick: Option<Arc<str>>,
    /// The scope of a budget of the config. It is `None` for a NodePool's own.
    pub(crate) config_scope: Option<Scope>,
    /// The plugin or the policy whose entry has the budget.
    pub(crate) policy: Option<Arc<str>>,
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
    /// The nodes that the plan has picked so far.
    pub picks: Vec<Arc<str>>,
    /// When its schedule next starts or ends it.
    pub changes_at: Option<Time>,
}

/// Why a node uses up its pool's budgets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Consumption {
    /// The node is being disrupted.
    Leaving,
    /// The node is not `Ready=True`.
    NotReady,
    /// Karpenter is rebooting the node.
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

    /// Whether only the nodes that leave for one of the budget's reasons use it up. That holds only
    /// in the config: Karpenter keeps one count for a pool, whatever reasons a budget names.
    fn counts_by_reason(&self) -> bool {
        self.is_in_config() && self.budget.reasons.is_some()
    }
}

index_vec::define_index_type! {
    /// An index into [`Ledger::accounts`].
    struct AccountIndex = usize;
}

/// A copy of what the budgets have left for one reason, to be counted down without any pick.
#[derive(Clone)]
pub(crate) struct Slots {
    left: IndexVec<AccountIndex, u32>,
    /// The active accounts of each pool. It is `None` for a pool whose budgets are faulty.
    accounts_of: PerPool<Option<Vec<AccountIndex>>>,
}

impl Slots {
    pub(crate) fn has_one_for(&self, node: &Node) -> bool {
        let accounts = node.pool.and_then(|pool| self.accounts_of[pool].as_ref());
        accounts.is_some_and(|accounts| accounts.iter().all(|account| self.left[*account] > 0))
    }

    /// Returns a copy in which each budget that allows no node at all is lifted.
    pub(crate) fn without_closed(&self) -> Self {
        Self {
            left: self.left.iter().map(|left| if *left == 0 { u32::MAX } else { *left }).collect(),
            accounts_of: self
                .accounts_of
                .iter()
                .map(|accounts| accounts.clone().or(Some(Vec::new())))
                .collect(),
        }
    }

    pub(crate) fn take(&mut self, node: &Node) {
        let Some(pool_index) = node.pool else { return };
        for &account_index in self.accounts_of[pool_index].iter().flatten() {
            self.left[account_index] = self.left[account_index].saturating_sub(1);
        }
    }
}

/// The running count of every budget.
pub(crate) struct Ledger<'a> {
    situation: &'a Situation,
    /// For each pool, the number of nodes that percentages are of.
    totals: PerPool<u32>,
    /// For each pool, whether one of its budgets cannot be read.
    is_faulty: PerPool<bool>,
    accounts: IndexVec<AccountIndex, Account>,
    /// The accounts of each pool. An account of cluster scope is in several of the lists.
    accounts_of: PerPool<Vec<AccountIndex>>,
    /// The answers of [`Self::reopens`] so far, by the accounts that have nothing left.
    reopenings: HashMap<Vec<AccountIndex>, Option<Time>>,
}

/// The count of one budget, for one pool or for all the pools that share it.
struct Account {
    count: BudgetRef,
    /// Graceful repair keeps its own count, in which a node that is merely not ready has no part.
    is_for_repair: bool,
    is_active: bool,
    total: u32,
    /// The names of the consumers, and then those of the picks.
    users: Vec<Arc<str>>,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(situation: &'a Situation, config_budgets: &[ConfigBudget]) -> Self {
        Self::sized(situation, config_budgets, |counted| counted)
    }

    /// Like [`Self::new`], with each pool's number of nodes changed by `size`.
    pub(crate) fn sized(
        situation: &'a Situation,
        config_budgets: &[ConfigBudget],
        size: impl Fn(u32) -> u32,
    ) -> Self {
        let pools = situation.cluster.pools();
        let mut totals = situation.cluster.per_pool(0);
        for pool in situation.cluster.nodes().iter().filter_map(|node| counted_in(situation, node))
        {
            totals[pool] += 1;
        }
        let accounts_of = situation.cluster.per_pool(Vec::new());
        let mut ledger = Self {
            situation,
            totals: totals.into_iter().map(size).collect(),
            is_faulty: pools
                .iter()
                .map(|pool| pool.faulty_budget(&situation.karpenter).is_some())
                .collect(),
            accounts: IndexVec::new(),
            accounts_of,
            reopenings: HashMap::default(),
        };
        for (pool_index, pool) in situation.cluster.indexed_pools() {
            for (index, budget) in pool.budgets.iter().flatten().enumerate() {
                ledger.open_account(budget, index, None, &[pool_index]);
                if situation.karpenter.repairs_gracefully()
                    && budget.binds_repair(&situation.karpenter)
                {
                    ledger.open_account(budget, index, None, &[pool_index]).is_for_repair = true;
                }
            }
        }
        for ConfigBudget { budget, pools: named, scope, policy, index } in config_budgets {
            let pool_indexes: Vec<_> = (situation.cluster.pool_indexes())
                .filter(|&pool_index| named.contains(Some(pools[pool_index].name())))
                .collect();
            // With cluster scope all the pools share one account. Otherwise each has its own.
            let sharing = if *scope == Scope::Cluster { pool_indexes.len().max(1) } else { 1 };
            for pool_indexes in pool_indexes.chunks(sharing) {
                let account = ledger.open_account(budget, *index, Some(*scope), pool_indexes);
                account.count.policy.clone_from(policy);
            }
        }
        for (node, pool, why) in Self::consumers(situation) {
            let reason = match situation.phase(node) {
                NodePhase::Leaving(disruption) => disruption.reason(),
                _ => None,
            };
            for &account_index in &ledger.accounts_of[pool] {
                let Account { count, users, is_for_repair, .. } =
                    &mut ledger.accounts[account_index];
                let binds = || reason.is_some_and(|reason| count.budget.binds(reason));
                let is_exempt = *is_for_repair && why == Consumption::NotReady;
                if !is_exempt && (!count.counts_by_reason() || binds()) {
                    count.consumers += 1;
                    count.first_consumer.get_or_insert_with(|| Arc::new((node.name.clone(), why)));
                    users.push(node.name.clone());
                }
            }
        }
        ledger
    }

    /// Returns the nodes that use up budgets before any pick, each with the index of its pool.
    pub(crate) fn consumers(
        situation: &Situation,
    ) -> impl Iterator<Item = (&Node, PoolIndex, Consumption)> {
        situation
            .cluster
            .nodes()
            .iter()
            .filter_map(|node| Some((node, counted_in(situation, node)?, consumption(node)?)))
    }

    /// Returns, for each pool, the number of nodes that percentages are of.
    pub(crate) fn totals(&self) -> &PerPool<u32> {
        &self.totals
    }

    /// Returns what the budgets leave for a reason in a pool, after the picks so far.
    pub(crate) fn allowance(&mut self, pool: PoolIndex, reason: &Reason) -> Allowance {
        if self.is_faulty[pool] {
            return Allowance {
                allowed: Some(0),
                remaining: Some(0),
                state: BudgetState::Invalid,
                tightest: None,
                reopens: None,
            };
        }
        let binding = || self.binding(pool, reason).map(|(_, account)| account);
        let active = || binding().filter(|account| account.is_active).map(|account| &account.count);
        let tightest = active().min_by_key(|count| (count.remaining(), count.limit)).cloned();
        let allowed = active().map(|count| count.limit).min();
        let remaining = tightest.as_ref().map(BudgetRef::remaining);
        let state = match (allowed, remaining) {
            (None, _) => BudgetState::Unlimited,
            (Some(0), _) => BudgetState::Zero,
            (_, Some(0)) => BudgetState::UsedUp,
            _ => BudgetState::Open,
        };
        let reopens = if remaining == Some(0) { self.reopens(pool, reason) } else { None };
        Allowance { allowed, remaining, state, tightest, reopens }
    }

    /// Copies what the budgets have left for a reason.
    pub(crate) fn slots(&self, reason: &Reason) -> Slots {
        self.slots_by(reason, BudgetRef::remaining)
    }

    /// Like [`Self::slots`], as if no node used the budgets.
    pub(crate) fn idle_slots(&self, reason: &Reason) -> Slots {
        self.slots_by(reason, |count| count.limit)
    }

    fn slots_by(&self, reason: &Reason, left: fn(&BudgetRef) -> u32) -> Slots {
        let of_pool = |pool: PoolIndex| {
            let active = self.binding(pool, reason).filter(|(_, account)| account.is_active);
            if self.is_faulty[pool] { None } else { Some(active.map(|(index, _)| index).collect()) }
        };
        Slots {
            left: self.accounts.iter().map(|account| left(&account.count)).collect(),
            accounts_of: self.accounts_of.indices().map(of_pool).collect(),
        }
    }

    pub(crate) fn blocker(&mut self, node: &Node, reason: &Reason) -> Option<Blocker> {
        let allowance = self.allowance(node.pool?, reason);
        let pool = node.pool_name.clone()?;
        if allowance.remaining == Some(0) {
            Some(Blocker::Budget { pool, allowance })
        } else {
            None
        }
    }

    /// Returns the active budget of the config that has the least left.
    pub(crate) fn tightest_in_config(
        &self,
        pool: PoolIndex,
        reason: &Reason,
    ) -> Option<&BudgetRef> {
        let active = self.binding(pool, reason).filter(|(_, account)| account.is_active);
        let counts = active.map(|(_, account)| &account.count).filter(|count| count.is_in_config());
        counts.min_by_key(|count| (count.remaining(), count.limit))
    }

    /// Counts the nodes that Karpenter takes off each of a pool's budgets.
    pub(crate) fn consumers_in(&self, pool: PoolIndex) -> u32 {
        let members = self.situation.cluster.nodes().iter().filter(|node| node.pool == Some(pool));
        let counted = members.filter(|node| counted_in(self.situation, node).is_some());
        counted.filter_map(consumption).count() as u32
    }

    /// Returns every budget that binds a reason for a node, active or not.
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

    /// Returns a reason's limit over a span of time, before anything uses it up.
    pub(crate) fn stretches(
        &self,
        pool: PoolIndex,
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
        let Some(pool_index) = counted_in(self.situation, node) else { return };
        for &account_index in &self.accounts_of[pool_index] {
            let Account { count, users, is_for_repair, .. } = &mut self.accounts[account_index];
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
        pools: &[PoolIndex],
    ) -> &mut Account {
        for &pool in pools {
            self.accounts_of[pool].push(self.accounts.next_idx());
        }
        let total = pools.iter().map(|&pool| self.totals[pool]).fold(0, u32::saturating_add);
        let limit = budget.limit.of(total);
        let account_index = self.accounts.push(Account {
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
                policy: None,
                config_scope,
                budget: Arc::new(budget.clone()),
            },
        });
        &mut self.accounts[account_index]
    }

    /// Returns the accounts that bind a reason in a pool, active or not.
    fn binding(
        &self,
        pool: PoolIndex,
        reason: &Reason,
    ) -> impl Iterator<Item = (AccountIndex, &Account)> {
        let accounts = self.accounts_of[pool].iter().map(|&index| (index, &self.accounts[index]));
        accounts.filter(move |(_, account)| {
            account.is_for_repair == (*reason == Reason::Unhealthy)
                && account.count.budget.binds(reason)
        })
    }

    /// Finds the first time at which none of the budgets that have nothing left is active.
    fn reopens(&mut self, pool: PoolIndex, reason: &Reason) -> Option<Time> {
        let spent =
            self.binding(pool, reason).filter(|(_, account)| account.count.remaining() == 0);
        let spent: Vec<AccountIndex> = spent.map(|(index, _)| index).collect();
        *self.reopenings.entry(spent).or_insert_with_key(|spent| {
            let windows =
                spent.iter().map(|&index| self.accounts[index].count.budget.window.as_ref());
            // A budget with no schedule is always active, so the clock never lifts it.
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

/// Returns the index of the pool in whose total a node counts.
fn counted_in(situation: &Situation, node: &Node) -> Option<PoolIndex> {
    let is_skipped = || {
        node.is_instance_terminating()
            && situation.karpenter.does(Behaviour::BudgetsSkipTerminatingInstances)
    };
    if (node.is_initialized() || node.is_rebooting()) && !is_skipped() { node.pool } else { None }
}

fn consumption(node: &Node) -> Option<Consumption> {
    if node.is_leaving() {
        Some(Consumption::Leaving)
    } else if node.is_rebooting() {
        Some(Consumption::Rebooting)
    } else if !node.is_ready() {
        Some(Consumption::NotReady)
    } else {
        None
    }
}
