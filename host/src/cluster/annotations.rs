//! What the controller leaves on objects, as far as a plan depends on it.

use std::fmt;

use super::{Cluster, Condition, Node, NodePool, Reason, Text};
use crate::time::{Time, format_time, is_supported};

/// A dump has this in place of each value that it leaves out.
pub(crate) const LEFT_OUT: &str = "(left out by mortise dump)";

/// Whether Karpenter's rules or ours may read the value of an annotation.
pub(crate) fn is_read_by_rules(key: &str) -> bool {
    let domains = ["karpenter.sh/", "karpenter.k8s.aws/", "karpenter.azure.com/", "mortise/"];
    domains.iter().any(|domain| key.starts_with(domain)) || key == super::pod::DELETION_COST
}

pub(crate) const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub(crate) const HOLD: &str = "mortise/hold";
pub(crate) const HOLD_CAUSE: &str = "mortise/hold-cause";
pub(crate) const HOLD_UNTIL: &str = "mortise/hold-until";
pub(crate) const TURN: &str = "mortise/turn";
pub(crate) const ATTEMPT: &str = "mortise/attempt";
pub(crate) const MARKED_FOR: &str = "mortise/reason";
pub(crate) const HASH: &str = "karpenter.sh/nodepool-hash";
pub(crate) const HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
/// On a NodePool: where releases without the Gate noted that it was resumed by its name.
pub(crate) const RESUMED: &str = "mortise/resumed";
pub(super) const IGNORE: &str = "mortise/ignore";

/// The words of an attempt's stamp.
pub(crate) const PASSED_OVER: &str = "passed-over-until";
pub(crate) const WITHDRAWN: &str = "withdrawn-until";

/// The `nodes` of a [`BudgetEntry`] start with this. Karpenter reads past it, and no person writes it.
pub(crate) const ENTRY_PREFIX: &str = "000";

/// Our field manager. Where a write takes the budgets from a tool that applies them, it is
/// [`MANAGER_FOR`] and that tool's name, so that any replica can give them back.
pub(crate) const MANAGER: &str = "mortise";
pub(crate) const MANAGER_FOR: &str = "mortise-for-";

/// Who owns a NodePool's list of budgets, for server-side apply.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct BudgetsOwner {
    /// The one manager that applies it, or that we took it from.
    pub(crate) applier: Option<String>,
    /// If we own it: the `managedFields` that give it back.
    pub(crate) without_us: Option<serde_json::Value>,
}

/// An annotation's value, such as `calendar since 2027-03-10T12:00:00Z`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stamp<'a> {
    pub(crate) subject: &'a str,
    word: &'a str,
    pub(crate) time: Option<Time>,
}

/// Who has placed a hold.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum HeldBy {
    Plugin(Text),
    Budget,
    /// Other nodes go first.
    Queue,
    Pause,
}

/// An entry that a release without the Gate has left among a NodePool's budgets.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct BudgetEntry {
    pub(crate) reason: Reason,
    pub(crate) nodes: u32,
    /// Its place in the list.
    pub(crate) index: usize,
}

impl HeldBy {
    /// It goes before the name of a plugin that would otherwise be read as something else.
    const PLUGIN: &str = "plugin/";

    fn parse(subject: &str) -> Self {
        match subject {
            "budget" => Self::Budget,
            "queue" => Self::Queue,
            "mortise pause" => Self::Pause,
            name => Self::Plugin(name.strip_prefix(Self::PLUGIN).unwrap_or(name).into()),
        }
    }
}

/// As the annotation has it.
impl fmt::Display for HeldBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plugin(name) if Self::parse(name) == *self => f.write_str(name),
            Self::Plugin(name) => write!(f, "{}{name}", Self::PLUGIN),
            Self::Budget => f.write_str("budget"),
            Self::Queue => f.write_str("queue"),
            Self::Pause => f.write_str("mortise pause"),
        }
    }
}

impl<'a> Stamp<'a> {
    pub(crate) fn new(subject: &'a str, word: &'a str, time: Time) -> Self {
        Self { subject, word, time: Some(time) }
    }

    fn parse(text: &'a str) -> Self {
        let mut words = text.rsplitn(3, ' ');
        match (words.next().map(str::parse), words.next(), words.next()) {
            (Some(Ok(time)), Some(word), Some(subject)) => Self::new(subject, word, time),
            _ => Self { subject: text, word: "", time: None },
        }
    }
}

impl fmt::Display for Stamp<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.subject)?;
        self.time.iter().try_for_each(|time| write!(f, " {} {}", self.word, format_time(*time)))
    }
}

impl Node {
    /// Whether its owner has told mortise to keep its plugins off it.
    pub(crate) fn is_ignored(&self) -> bool {
        self.state().is_ignored
    }

    fn marked_for(&self) -> Option<&str> {
        self.state().has_mark.then(|| self.claim_annotation(MARKED_FOR))?
    }

    /// The plugin reason for which mortise made it drift.
    pub(crate) fn mark(&self) -> Option<Reason> {
        let reason = Reason::named(self.marked_for()?);
        (reason.is_well_formed() && !reason.is_reserved()).then_some(reason)
    }

    /// Who holds it, and since when, if the hold is ours.
    pub(crate) fn hold(&self) -> Option<Stamp<'_>> {
        self.state().has_hold.then(|| self.annotation(HOLD).map(Stamp::parse))?
    }

    pub(crate) fn held_by(&self) -> Option<HeldBy> {
        Some(HeldBy::parse(self.hold()?.subject))
    }

    /// Why we hold it, as the controller last noted, and when it did.
    pub(crate) fn hold_cause(&self) -> Option<Stamp<'_>> {
        self.hold().and_then(|_| self.annotation(HOLD_CAUSE)).map(Stamp::parse)
    }

    /// When the clock alone ends that cause.
    pub(crate) fn hold_until(&self) -> Option<Time> {
        self.annotation(HOLD_UNTIL)?.parse().ok().filter(|time| is_supported(*time))
    }

    /// That cause in words or, for a hold of an earlier release, who placed it. `None` unless we hold it.
    pub(crate) fn why_held(&self) -> Option<&str> {
        let hold = self.hold().filter(|_| self.has_do_not_disrupt())?;
        Some(self.hold_cause().unwrap_or(hold).subject)
    }

    /// Whether Karpenter sees a hold on it, ours or not.
    pub(crate) fn has_do_not_disrupt(&self) -> bool {
        self.state().has_do_not_disrupt
    }

    /// The reason that it has its turn for, and since when.
    pub(crate) fn turn(&self) -> Option<Stamp<'_>> {
        self.state().has_turn.then(|| self.claim_annotation(TURN).map(Stamp::parse))?
    }

    /// Whether Karpenter has been invited to take it for this reason.
    pub(crate) fn is_offered_for(&self, reason: &Reason) -> bool {
        // Releases without the Gate put the turn on the Node.
        let machines = self.machines().filter(|_| self.state().has_turn);
        let mut turns = machines.filter_map(|machine| machine.annotations.get(TURN));
        let turn = turns.next().map(|turn| Stamp::parse(turn).subject);
        self.marked_for().or(turn) == Some(reason.name())
    }

    fn attempts(&self, reason: &Reason) -> impl Iterator<Item = Stamp<'_>> {
        let machines = self.machines().filter(|_| self.state().has_attempt);
        let attempts = machines.filter_map(|machine| machine.annotations.get(ATTEMPT));
        attempts.map(Stamp::parse).filter(move |attempt| attempt.subject == reason.name())
    }

    /// If a turn for this reason came to nothing: from when it may have another.
    pub(crate) fn retry_at(&self, reason: &Reason) -> Option<Time> {
        self.attempts(reason).filter_map(|attempt| attempt.time).max()
    }

    /// The same, but only if it was Karpenter that let the turn pass.
    pub(crate) fn passed_over_until(&self, reason: &Reason) -> Option<Time> {
        self.attempts(reason)
            .filter(|attempt| attempt.word == PASSED_OVER)
            .filter_map(|attempt| attempt.time)
            .chain(self.unwritable_until)
            .max()
    }

    /// Whether it is staying, and Karpenter has found its hash to differ from its pool's.
    pub(crate) fn has_drift_by_hash(&self) -> bool {
        let is_by_hash = |drift: &Condition| &*drift.reason == "NodePoolDrifted";
        self.has_drifted()
            && !self.is_leaving()
            && self.claim_condition("Drifted").is_some_and(is_by_hash)
    }

    /// Its hash and that hash's version, or why a mark would not work or could pass for real drift.
    pub(crate) fn hash_to_replace(&self, pool: &NodePool) -> Result<(&str, &str), &'static str> {
        let own = self.claim_annotation(HASH).zip(self.claim_annotation(HASH_VERSION));
        let pools = pool.annotation(HASH).zip(pool.annotation(HASH_VERSION));
        match own.zip(pools).ok_or("it or its NodePool has no hash")? {
            ((_, own), (_, pools)) if own != pools => {
                Err("its hash is of another version than its NodePool's")
            }
            (own, pools) if own != pools || self.claim_condition("Drifted").is_some() => {
                Err("it has drifted already")
            }
            (own, _) => Ok(own),
        }
    }
}

impl NodePool {
    /// What our entries among its budgets allow, if one binds the reason.
    pub(crate) fn entry_for(&self, reason: &Reason) -> Option<u32> {
        let binds = |entry: &&BudgetEntry| reason.is_bound_by(std::slice::from_ref(&entry.reason));
        self.entries.iter().filter(binds).map(|entry| entry.nodes).min()
    }
}

impl Cluster {
    /// Whether Karpenter has yet to notice that its hash is the pool's again.
    pub(crate) fn has_stale_drift(&self, node: &Node) -> bool {
        let pools_hash = || self.pool_of(node).and_then(|pool| pool.annotation(HASH));
        node.has_drift_by_hash()
            && pools_hash().is_some_and(|hash| node.claim_annotation(HASH) == Some(hash))
    }

    /// Input that is written by hand has none.
    pub(crate) fn has_hashes(&self) -> bool {
        self.pools().iter().any(|pool| pool.annotation(HASH).is_some())
            || self.nodes().iter().any(|node| node.claim_annotation(HASH).is_some())
    }
}

#[test]
fn a_plugin_is_never_taken_for_a_budget_a_queue_or_a_pause() {
    let names = ["calendar", "budget", "queue", "mortise pause", "plugin/budget"];
    let plugins = names.map(|name| HeldBy::Plugin(name.into()));
    for by in plugins.into_iter().chain([HeldBy::Budget, HeldBy::Queue, HeldBy::Pause]) {
        assert_eq!(HeldBy::parse(&by.to_string()), by);
    }
}
