//! The sentences for a plan's blockers, causes, notes and warnings.

use std::fmt::{Display, Formatter, Result};

use crate::cluster::{Class, Constraint, Counts, Interruption, Limit, Pause, Reason, Request};
use crate::input::DUMP_COMMAND;
use crate::plan::{Hook, Mode, Note, PluginFailure, Verdict, Warning};
use crate::rules::{
    Absence, Allowance, Blocker, Breach, BudgetRef, BudgetState, Cause, Consumption, KeptOut,
    Scope, Undone,
};
use crate::spelling::Suggestion;
use crate::text::{count, some_of};
use crate::time::{format_duration, format_time};

/// Displays each variant as its name in the JSON plan.
macro_rules! names {
    ($type:ty { $($variant:ident => $name:literal),* $(,)? }) => {
        impl Display for $type {
            fn fmt(&self, f: &mut Formatter<'_>) -> Result {
                f.pad(match self { $(Self::$variant => $name),* })
            }
        }
    };
}

names!(Verdict {
    Disrupt => "disrupt", Preparing => "preparing", Wait => "wait", Blocked => "blocked",
    Leaving => "leaving", Keep => "keep", Unmanaged => "unmanaged", Gone => "gone",
});
names!(BudgetState {
    Open => "open", Unlimited => "unlimited", Zero => "zero", UsedUp => "used-up", Invalid => "invalid",
});
names!(Class { Graceful => "graceful", Forceful => "forceful" });
names!(Consumption { Leaving => "leaving", NotReady => "not-ready", Rebooting => "rebooting" });
names!(Mode { Enforce => "enforce", Shadow => "shadow" });

impl Display for Hook {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.pad(self.name())
    }
}

impl Display for Constraint {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::PodAffinity => "pod affinity with a namespaceSelector",
            Self::VolumeClaim => {
                "a volume claim that is ephemeral, or whose PV and PVC are not in the input"
            }
            Self::ResourceClaim => "a resource claim",
        })
    }
}

impl Display for Interruption {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Spot => "under a spot notice",
            Self::Reservation => "losing its capacity reservation",
            Self::Health => "due for maintenance, or failing the cloud's status checks",
            Self::StateChange => "being stopped or terminated by the cloud",
            Self::Unspecified => "interrupted by the cloud",
        })
    }
}

impl Display for Counts {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let kinds = [
            count(self.node_pools, "NodePool"),
            count(self.node_claims, "NodeClaim"),
            count(self.nodes, "Node"),
            count(self.pods, "Pod"),
            count(self.pdbs, "PDB"),
            count(self.events, "Event"),
        ];
        f.write_str(&kinds.join(", "))?;
        if self.volumes > 0 {
            write!(f, ", {} PVs and PVCs", self.volumes)?;
        }
        match self.node_classes {
            0 => {}
            1 => f.write_str(", 1 node class")?,
            classes => write!(f, ", {classes} node classes")?,
        }
        if self.settings_files > 0 {
            write!(f, ", {}", count(self.settings_files, "settings file"))?;
        }
        match self.others {
            0 => Ok(()),
            others => write!(f, "; ignored {}", count(others, "other object")),
        }
    }
}

impl Display for Blocker {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::NotInitialized { has_lost_its_node: true, .. } => {
                f.write_str("it was initialized, and its Node is gone or not in the input")
            }
            Self::NotInitialized { .. } => f.write_str("it is not initialized yet"),
            Self::NoNodePool { pool: Some(pool) } => write!(f, "its NodePool {pool} is missing"),
            Self::NoNodePool { pool: None } => f.write_str("its NodeClaim belongs to no NodePool"),
            Self::NodeDoNotDisrupt { .. } => f.write_str("the Node has do-not-disrupt"),
            Self::NodeDoNotRepair { .. } => f.write_str("it has do-not-repair"),
            Self::Rebooting { .. } => f.write_str("Karpenter is rebooting it"),
            Self::DriftSkipsEmpty { .. } => f.write_str(
                "this release of Karpenter skips a drifted node that has no pod to move",
            ),
            Self::NoReplacement { pod, obstacles, leaving } => {
                if let Some(node) = leaving {
                    write!(f, "Karpenter moves no pod while {node} is leaving, because ")?;
                }
                super::replacement::no_node_for(f, pod, obstacles)
            }
            Self::IgnoredResourceClaim { pod, leaving } => {
                if let Some(node) = leaving {
                    write!(f, "Karpenter moves no pod while {node} is leaving, because ")?;
                }
                write!(f, "pod {pod} has a resource claim, and Karpenter places no such pod while IGNORE_DRA_REQUESTS is on")
            }
            Self::ZonalShift { zone, since } => write!(
                f,
                "AWS reported a zonal shift away from {zone} at {}, and Karpenter launches and terminates nothing there until it clears",
                format_time(*since)
            ),
            Self::PoolLimit { pool, obstacle } => write!(f, "the NodePool {pool} {obstacle}"),
            Self::PoolNotReady { pool, obstacle } => {
                write!(f, "no replacement can be planned, as the NodePool {pool} {obstacle}")
            }
            Self::UnlaunchedClaim { claim, since, times_out, error } => {
                write!(
                    f,
                    "Karpenter disrupts nothing in any pool while the NodeClaim {claim} has no machine, which has been so since {}",
                    format_time(*since)
                )?;
                if let Some(error) = error {
                    write!(f, " ({error})")?;
                }
                write!(f, "; that claim times out at {}", format_time(*times_out))
            }
            Self::PodDoNotDisrupt { pod, .. } => write!(f, "pod {pod} has do-not-disrupt"),
            Self::Pdb { pdb, pod, more_pods: 0 } => {
                write!(f, "PDB {pdb} allows no eviction of {pod}")
            }
            Self::Pdb { pdb, pod, more_pods } => {
                write!(f, "PDB {pdb} allows no eviction of {pod} and {more_pods} more")
            }
            Self::MultiplePdbs { pod, pdbs } => {
                write!(
                    f,
                    "pod {pod} cannot be evicted, as several PDBs select it ({})",
                    some_of(pdbs.iter(), 3)
                )
            }
            Self::ConsolidateAfter { wait, .. } => {
                write!(f, "consolidateAfter ({}) has not passed", format_duration(*wait))
            }
            Self::RepairLimit { unhealthy, nodes, limit, .. } => {
                write!(
                    f,
                    "repair has stopped: {unhealthy} of {nodes} nodes are unhealthy, and its limit is {limit}"
                )
            }
            Self::MinNodeAge { age, .. } => {
                write!(f, "it is younger than the config's safety.minNodeAge ({})", format_duration(*age))
            }
            Self::MaxPerDay { limit, .. } => {
                write!(
                    f,
                    "the pool has reached safety.maxPerDay ({} for plugin reasons)",
                    count(*limit, "node")
                )
            }
            Self::HistoryGap { .. } => {
                f.write_str("no controller was recording for a part of the last day, so safety.maxPerDay may have been reached")
            }
            Self::NotPrepared { cause, .. } => write!(f, "it could not be prepared, so other nodes go first: {cause}"),
Self::PassedOver { .. } => {
                f.write_str("Karpenter did not take it when mortise last let it go, so other nodes go first")
            }
            Self::Unmarkable { cause, .. } => {
                write!(f, "mortise cannot make its NodeClaim drift, as {cause}")
            }
            Self::Unwritable { .. } => {
                f.write_str("the API server refuses mortise's writes to it, so other nodes go first")
            }
            Self::Paused { pause, .. } => write!(f, "its pool is {pause}"),
            Self::NoController { undone, is_stalled, .. } => write!(
                f,
                "{}, so {}",
                if *is_stalled { "the controller cannot keep its history" } else { "no controller is enforcing" },
                match undone {
                    Undone::Hold => "mortise's hold on it stays",
                    Undone::Gate => "mortise's gate has no permit for it",
                    Undone::Request => "nobody carries the request out",
                }
            ),
            Self::PluginVeto { plugin, message, .. } => write!(f, "{plugin}: {message}"),
            Self::PluginError { plugin, message, .. } => write!(f, "{plugin} failed: {message}"),
            Self::Budget { allowance, .. } => no_budget_left(allowance, f),
        }
    }
}

/// Displays as, for example, `by alice: "incident 42"`.
impl Display for Request {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "by {}: \"{}\"", if self.by.is_empty() { "hand" } else { &self.by }, self.why)
    }
}

/// Leaves out the pause's end, since a report adds the end of every blocker in the same way.
impl Display for Pause {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "paused {}", self.request)
    }
}

impl Pause {
    /// Describes the pause with its start and its end.
    #[doc(hidden)]
    pub fn in_full(&self) -> String {
        let since = self.request.since.map(|time| format!(" since {}", format_time(time)));
        let until = self.until.map_or("it is resumed".into(), format_time);
        format!("{self}{}, until {until}", since.unwrap_or_default())
    }
}

impl Display for Breach {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Blocked(blocker) => blocker.fmt(f),
            Self::NoPermit(reason) => write!(
                f,
                "a veto or a budget of the config binds {reason} in its pool, and no plan had let it go"
            ),
        }
    }
}

impl Display for Absence {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::NoNotice => f.write_str("the cloud has announced no interruption"),
            Self::RepairOff => {
                f.write_str("Karpenter's feature gate NodeRepair is not known to be on")
            }
            Self::Healthy => f.write_str("it has no condition that repair acts on"),
            Self::Tolerated { condition, due } => write!(
                f,
                "repair tolerates its {} condition until {}",
                condition.name,
                format_time(*due)
            ),
            Self::NotExpired { at: Some(at) } => write!(f, "it expires at {}", format_time(*at)),
            Self::NotExpired { at: None } => f.write_str("it never expires"),
            Self::NotDrifted => f.write_str("its NodeClaim is not marked Drifted"),
            Self::MarkedFor { reason } => write!(f, "mortise made it drift, for {reason}"),
            Self::NotConsidered => {
                f.write_str("Karpenter consolidates only an initialized node whose NodePool exists")
            }
            Self::PodsUnknown => f.write_str("the input has no pods, so that cannot be checked"),
            Self::StaticPool => f.write_str("its pool has a fixed number of replicas"),
            Self::ConsolidationOff => f.write_str("its pool has consolidateAfter: Never"),
            Self::NotEmpty { pods } => write!(f, "it has {} to move", count(*pods, "pod")),
            Self::IsEmpty => f.write_str("it is empty, which is a reason of its own"),
            Self::OnlyWhenEmpty => f.write_str("its pool's policy is WhenEmpty"),
            Self::NotSurplus => {
                f.write_str("its pool can get down to its replicas without removing it")
            }
            Self::NotRequested => f.write_str("no request to replace it applies"),
            Self::NotProposed => f.write_str("no plugin proposes it"),
        }
    }
}

/// Returns the heading that stands above a pool's limits.
pub(super) fn pool_heading(name: &str, nodes: u32, warnings: &[Warning]) -> String {
    let is_paused = warnings.iter().any(|warning| {
        matches!(warning, Warning::Paused { pools, .. } if pools.iter().any(|pool| **pool == *name))
    });
    let pause = if is_paused { ", paused: the limits below apply once it is resumed" } else { "" };
    format!("NodePool {name}, {}{pause}", count(nodes, "node"))
}

/// Names the budget that has no slot free, and the nodes that use its slots.
fn no_budget_left(allowance: &Allowance, f: &mut Formatter<'_>) -> Result {
    let Some(budget) = &allowance.tightest else {
        return f.write_str("a budget of its NodePool is faulty, so Karpenter allows 0 nodes to go until that is fixed");
    };
    let path = budget_path(budget);
    if budget.limit == 0 {
        return write!(f, "{path} allows 0 nodes to go");
    }
    write!(f, "{path} allows {} at a time", count(budget.limit, "node"))?;
    if let Some((first, why)) = budget.first_consumer.as_deref() {
        let why = match why {
            Consumption::Leaving => "leaving",
            Consumption::NotReady => "not ready",
            Consumption::Rebooting => "rebooting",
        };
        match budget.consumers - 1 {
            0 => write!(f, ", and {first} is {why}")?,
            more => write!(f, ", and {first} ({why}) and {more} more use a slot each")?,
        }
    }
    match &budget.first_pick {
        Some(first) if budget.picks == 1 => write!(f, ", and {first} goes first"),
        Some(first) => write!(f, ", and {first} and {} more go first", budget.picks - 1),
        None => Ok(()),
    }
}

fn config_or(policy: Option<&str>) -> String {
    policy.map_or("config".into(), |policy| format!("policy {policy}"))
}

/// Says where a budget is written, as in `config budgets[1]`.
fn budget_path(budget: &BudgetRef) -> String {
    match &budget.policy {
        Some(policy) => format!("policy {policy}'s budgets[{}]", budget.index),
        None if budget.is_in_config() => format!("config budgets[{}]", budget.index),
        None => format!("budgets[{}]", budget.index),
    }
}

impl Display for BudgetRef {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let budget = &self.budget;
        write!(f, "{}: {}", budget_path(self), budget.limit)?;
        if matches!(budget.limit, Limit::Percent(1..100)) {
            f.write_str(", rounded up")?;
        }
        if self.config_scope == Some(Scope::Cluster) {
            f.write_str(" across pools")?;
        }
        if let Some(reasons) = &budget.reasons {
            write!(f, " for {}", some_of(reasons.iter().map(Reason::name), usize::MAX))?;
        }
        if let Some(window) = &budget.window {
            let (duration, schedule) = (format_duration(window.duration), window.schedule.text());
            write!(f, ", for {duration} from \"{schedule}\" {}", window.zone)?;
        }
        Ok(())
    }
}

impl Display for Cause {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let since = |time: Option<_>| {
            time.map(|time| format!(" since {}", format_time(time))).unwrap_or_default()
        };
        match self {
            Self::Interrupted { noticed, kind } => {
                let has_aside = matches!(kind, Interruption::Health) && noticed.is_some();
                write!(f, "{kind}{}{}", if has_aside { "," } else { "" }, since(*noticed))
            }
            Self::Surplus { nodes, replicas } => {
                write!(
                    f,
                    "its pool has {}, and its spec.replicas is only {replicas}",
                    count(*nodes, "node")
                )
            }
            Self::Unhealthy { condition } => {
                write!(
                    f,
                    "{}={}{}",
                    condition.name,
                    condition.status_name(),
                    since(condition.since)
                )
            }
            Self::Expired { at } => write!(f, "it is past its expireAfter{}", since(Some(*at))),
            Self::Empty { free_pods: 0 } => f.write_str("it has no pod to move"),
            Self::Empty { free_pods } => {
                write!(f, "it has only {} with no eviction cost", count(*free_pods, "pod"))
            }
            Self::Drifted { condition } if condition.reason.is_empty() => {
                write!(f, "drifted{}", since(condition.since))
            }
            Self::Drifted { condition } => {
                write!(f, "{}{}", condition.reason, since(condition.since))
            }
            Self::Proposed { plugin, message } => write!(f, "{plugin}: {message}"),
            Self::Requested { request } => write!(f, "requested {request}"),
            Self::Marked => f.write_str(
                "mortise made it drift earlier, for a plugin that this config does not enforce",
            ),
            Self::Fits { pods: 1, on } => write!(f, "its pod fits on {}", some_of(on.iter(), 3)),
            Self::Fits { pods, on } => {
                write!(f, "its {pods} pods fit on {}", some_of(on.iter(), 3))
            }
            Self::Cheaper { pods, more_nodes } => {
                write!(f, "a cheaper node will do for its {}", count(*pods, "pod"))?;
                match more_nodes {
                    0 => Ok(()),
                    more => write!(f, " and those of {}", count(*more, "more node")),
                }
            }
            Self::Gone { since: Some(time) } => {
                write!(f, "its disruption began at {}", format_time(*time))
            }
            Self::Gone { since: None } => {
                f.write_str("neither an Event nor the history names a reason")
            }
            Self::Prepared { since } => {
                write!(f, "it was picked for consolidation at {}", format_time(*since))
            }
            Self::UnderWay { since: time } => write!(f, "under way{}", since(*time)),
        }
    }
}

impl Display for Note {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let rules_out_underutilized = matches!(
            self,
            Self::NoRoom { .. }
                | Self::TooManyPods { .. }
                | Self::KeptOut { .. }
                | Self::Unconsolidatable(_)
                | Self::SoftConstraint { .. }
        );
        if rules_out_underutilized {
            f.write_str("not Underutilized: ")?;
        }
        self.write_without_label(f)
    }
}

impl Note {
    /// Leaves out the label "not Underutilized", for a line that names that reason itself.
    pub(super) fn write_without_label(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::PassesProtection { blockers, grace_period, holds_drain } => {
                let names = blockers.iter().map(|blocker| match blocker {
                    Blocker::Pdb { pdb, .. } => format!("PDB {pdb}"),
                    Blocker::MultiplePdbs { pod, .. } => format!("the PDBs of {pod}"),
                    other => format!("do-not-disrupt on {}", other.by()),
                });
                write!(f, "it starts despite {}, which ", some_of(names, 3))?;
                if !holds_drain {
                    return f.write_str("does not hold the drain either, as the pod is static or tolerates the taint");
                }
                f.write_str("can hold the drain ")?;
                match grace_period {
                    Some(period) => write!(f, "for at most {} (terminationGracePeriod)", format_duration(*period)),
                    None => f.write_str("with no deadline"),
                }
            }
            Self::FitNotChecked { pod, constraint } => {
                write!(f, "not checked for Underutilized: pod {pod} has {constraint}")
            }
            Self::NoRoom { pod, is_incoming: false } => write!(f, "no other node can take {pod} now"),
            Self::NoRoom { pod, is_incoming: true } => {
                write!(f, "{pod}, which is pending or has to move, needs its room")
            }
            Self::TooManyPods { pod } => {
                write!(f, "the other nodes lack the CPU for all its pods as large as {pod}")
            }
            Self::KeptOut { pod, node, why } => {
                write!(f, "{node} has room for {pod}, but ")?;
                f.write_str(match why {
                    KeptOut::ConsolidateAfter => "takes no pod while it is within its consolidateAfter",
                    KeptOut::Uninitialized => "is not initialized yet",
                    KeptOut::HostPort => "one of the pod's host ports is taken there",
                    KeptOut::Topology => "affinity, anti-affinity or spread keeps the pod away",
                })
            }
            Self::Unconsolidatable(why) => why.fmt(f),
            Self::BalancedMayDecline => {
                f.write_str("under Balanced, Karpenter may decline if the saving is small, and prices are not known")
            }
            Self::MarkLapsed { reason } => {
                write!(f, "mortise made it drift for {reason}, which no plugin proposes now; Karpenter may replace it until the controller undoes that")
            }
            Self::InDoubt(doubt) => write!(f, "in doubt: {doubt}"),
            Self::Contradicted { message, at } => write!(f, "Karpenter said otherwise at {}: \"{}\"", format_time(*at), message.trim()),
            Self::SoftConstraint { pod, constraint } => {
                write!(f, "Karpenter would sooner launch a node for {pod} than give up its {constraint}")
            }
            Self::MayBeSwapped => f.write_str("it stays unless Karpenter finds a cheaper instance type"),
            Self::PriceOrder { rival } => write!(f, "Karpenter goes by prices, which are not known, and may take {rival} instead"),
            Self::MayGoFirst(command) => write!(f, "Karpenter takes the NodePools in a random order, and if this one comes first, its move is: {command}"),
            Self::OnlyReplica { pods, .. } => {
                write!(f, "it takes down a workload that has no ready pod elsewhere: {}", some_of(pods.iter(), 3))?;
                f.write_str("; the plugin start-first prevents that for a Deployment that may surge and whose pods have the label mortise/start-first=true")
            }
            Self::Waiting(wait) => wait.fmt(f),
            Self::RebootsFirst => f.write_str("Karpenter reboots it, and replaces it only if that fails or is the third time in a day"),
            Self::TerminatesFirst => f.write_str("its pool is at limits.nodes, so it is deleted before its replacement starts"),
            Self::Preempted => f.write_str("Azure is taking its spot machine back. Karpenter drains such a node first only with the feature gate NodeRepair, and within the limit on repair"),
            Self::Ignored => f.write_str("it has mortise/ignore, so no plugin applies"),
            Self::Excepted { policies, unknown, until } => {
                write!(f, "its mortise/except lifts {} until {}", some_of(policies.iter(), 5), format_time(*until))?;
                if !unknown.is_empty() {
                    write!(f, ", but no policy is named {}", some_of(unknown.iter(), 5))?;
                }
                Ok(())
            }
            Self::MalformedException => f.write_str("its mortise/except lifts nothing; write it as `NAME,NAME until 2027-03-10T15:00:00Z`"),
        }
    }
}

impl Display for PluginFailure {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "its {} hook failed on {}", self.hook, self.node)?;
        if self.is_crash {
            f.write_str(", so none of its answers count in this plan")?;
        } else if self.more > 0 {
            write!(f, ", and {} of its hooks failed too", count(self.more, "more call"))?;
        }
        write!(f, ": {}", self.message)
    }
}

impl Display for Warning {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::FaultyBudget { pool, index, cause } => write!(
                f,
                "NodePool {pool}: budgets[{index}] is faulty, so Karpenter allows 0 for every reason: {cause}"
            ),
            Self::NeverFires { pool, policy, index, schedule } => write!(
                f,
                "{}: budgets[{index}]: the schedule {schedule:?} never fires, which makes the budget active at all times",
                pool.as_ref().map_or(config_or(policy.as_deref()), |pool| format!("NodePool {pool}"))
            ),
            Self::MisspeltField { pool, field, cause } => {
                write!(f, "NodePool {pool}: {field} is ignored: {cause} (`mortise lint` has a fix)")
            }
            Self::IdleBudget { policy, index } => {
                write!(f, "{}: budgets[{index}] limits nothing, as its list of reasons or its duration is empty", config_or(policy.as_deref()))
            }
            Self::PoliciesLeftOut { policies } => write!(f, "this answer leaves out policies that the cluster has: {}; add --controller-config for a live cluster, or name their manifests or the dump with --config", some_of(policies.iter(), 5)),
            Self::TeamsOff { policies } => write!(f, "teams' policies do nothing until the config has `teams: {{maxHold: 7d}}`: {}", some_of(policies.iter(), 5)),
            Self::Gated { pool } => write!(f, "NodePool {pool} has a budget that an earlier mortise added as a gate, and that the controller removes; this answer leaves it out"),
            Self::Paused { pools, pause } => {
                let (noun, verb) = if pools.len() == 1 { ("NodePool", "is") } else { ("NodePools", "are") };
                write!(f, "{noun} {} {verb} {}", some_of(pools.iter(), 5), pause.in_full())
            }
            Self::NoConfig => f.write_str("mortise's controller is in this cluster, and no config was given, so this answer leaves out its plugins and budgets; add --controller-config for a live cluster, or --config"),
            Self::NoController { holds, gates } => write!(f, "no controller is enforcing, so what mortise wrote stays in force: {}, and the gate on {}; start the controller, or take them back with `mortise release`", count(*holds, "hold"), count(*gates, "NodePool")),
            Self::UnknownPlugin { plugin, cause } => write!(f, "what the plugin {plugin:?} says is unknown, apart from the holds and marks that it has now: {cause}"),
            Self::UnknownValue { pool, value } => write!(f, "NodePool {pool} has {value}, which this mortise does not know, so what it disrupts is not planned"),
            Self::NewerKarpenter { version, newest } => write!(f, "Karpenter {version} is newer than this mortise, which follows the rules of {newest}"),
            Self::TwoKarpenters { leading, other } => write!(f, "Karpenter {leading} and {other} both run; this follows {leading}, whose Pod is the oldest that is ready and so most likely leads"),
            Self::OtherKarpenter { named, running } => write!(f, "this follows Karpenter {named}, as was asked, but its Pod runs {running}"),
            Self::Omission { cause } => f.write_str(cause),
            Self::PagedList => f.write_str("a list in the input is one page of several (it has metadata.continue), so objects may be missing"),
            Self::UnknownPool { pool, known } => {
                write!(f, "the config names the NodePool {pool:?}, which is not in the input{}", Suggestion::near(pool, known))
            }
            Self::NoNodePools => write!(f, "the input has no NodePools, so every node is blocked; a whole dump is: {DUMP_COMMAND}"),
            Self::MissingNodeClaims { nodes } => write!(
                f,
                "{} with a NodePool's label and no NodeClaim in the input will count as unmanaged",
                count(*nodes, "Node")
            ),
            Self::MissingNodes { claims } => {
                write!(f, "the input lacks the Node of {}, so pools look smaller", count(*claims, "registered NodeClaim"))
            }
            Self::StrayPods { pods } => write!(f, "the input lacks the Node of {}", count(*pods, "running pod")),
            Self::NoPods => write!(f, "the input has no pods, so no node is called empty or underutilized, and none is held by a pod; a whole dump is: {DUMP_COMMAND}"),
            Self::OneNamespace { namespace } => write!(
                f,
                "all pods are in the namespace {namespace}; if the dump was made without -A, nodes look emptier than they are"
            ),
            Self::Unpriced { nodes, instance_types } => write!(
                f,
                "the catalog has no price for {} by type ({}), zone and capacity type; no swap is predicted for those, and no total includes them",
                count(*nodes, "node"),
                if instance_types.is_empty() { "none is labelled".into() } else { some_of(instance_types.iter(), 3) }
            ),
            Self::NoPdbs => f.write_str("the input has no PodDisruptionBudgets; if the cluster has some, nodes look freer than they are"),
        }
    }
}
