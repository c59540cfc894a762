//! The annotations that the controller writes on Nodes, NodeClaims and NodePools, as far as a plan
//! depends on them.

use std::fmt;

use super::{Cluster, Condition, Node, NodePool, Reason, Text};
use crate::time::{Time, format_time, is_supported};

/// A dump has this in place of each value that it leaves out.
#[doc(hidden)]
pub const LEFT_OUT: &str = "(left out by mortise dump)";

/// The Cluster Autoscaler reads this of a pod, and people expect Karpenter to.
pub(crate) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// Whether Karpenter's rules or ours may read the value of an annotation.
pub(crate) fn is_read_by_rules(key: &str) -> bool {
    let domains = ["karpenter.sh/", "karpenter.k8s.aws/", "karpenter.azure.com/", "mortise/"];
    domains.iter().any(|domain| key.starts_with(domain))
        || [super::pod::DELETION_COST, SAFE_TO_EVICT].contains(&key)
}

#[doc(hidden)]
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
#[doc(hidden)]
pub const HOLD: &str = "mortise/hold";
#[doc(hidden)]
pub const HOLD_CAUSE: &str = "mortise/hold-cause";
#[doc(hidden)]
pub const HOLD_UNTIL: &str = "mortise/hold-until";
#[doc(hidden)]
pub const TURN: &str = "mortise/turn";
#[doc(hidden)]
pub const ATTEMPT: &str = "mortise/attempt";
#[doc(hidden)]
pub const MARKED_FOR: &str = "mortise/reason";
#[doc(hidden)]
pub const HASH: &str = "karpenter.sh/nodepool-hash";
#[doc(hidden)]
pub const HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
/// Releases without the Gate noted in this NodePool annotation when the pool was resumed by name.
#[doc(hidden)]
pub const RESUMED: &str = "mortise/resumed";
pub(super) const IGNORE: &str = "mortise/ignore";

/// In an [`ATTEMPT`], this word says that Karpenter let the node's turn pass.
#[doc(hidden)]
pub const PASSED_OVER: &str = "passed-over-until";
/// In an [`ATTEMPT`], this word says that mortise ended the node's turn itself.
#[doc(hidden)]
pub const WITHDRAWN: &str = "withdrawn-until";

/// In an [`ATTEMPT`], this word says that the node could not be prepared. The subject is the cause.
#[doc(hidden)]
pub const UNPREPARED: &str = "unprepared-until";
/// The `nodes` of a [`BudgetEntry`] start with these zeros. Karpenter ignores them and no person
/// writes them, so they tell our entries from the user's.
#[doc(hidden)]
pub const ENTRY_PREFIX: &str = "000";

/// The name of our field manager.
#[doc(hidden)]
pub const MANAGER: &str = "mortise";
/// If a write takes the budgets from a tool that applies them, our field manager is this prefix and
/// that tool's name. So any replica knows whom to give them back to.
#[doc(hidden)]
pub const MANAGER_FOR: &str = "mortise-for-";

/// Who owns a NodePool's list of budgets, for server-side apply.
#[derive(Debug, Clone, Default, PartialEq)]
#[doc(hidden)]
pub struct BudgetsOwner {
    /// The one field manager that applies the list, or that we took the list from.
    pub applier: Option<String>,
    /// If we own the list, the `managedFields` that give it back to the applier.
    pub without_us: Option<serde_json::Value>,
}

/// An annotation's value of the form `SUBJECT WORD TIME`, such as `calendar since
/// 2027-03-10T12:00:00Z`. Any other text is a subject with no time.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub struct Stamp<'a> {
    pub subject: &'a str,
    word: &'a str,
    pub time: Option<Time>,
}

/// Who has placed a hold.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub enum HeldBy {
    Plugin(Text),
    Budget,
    /// Other nodes go first.
    Queue,
    Pause,
}

/// An entry that a release without the Gate has left among a NodePool's budgets.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct BudgetEntry {
    pub(crate) reason: Reason,
    pub(crate) nodes: u32,
    /// The entry's index in `spec.disruption.budgets`.
    pub index: usize,
}

/// The values of the annotations [`HASH`] and [`HASH_VERSION`].
#[doc(hidden)]
pub struct NodePoolHash<'a> {
    pub hash: &'a str,
    pub version: &'a str,
}

/// Why a mark would not make a node drift, or could be confused with real drift.
#[derive(Debug, Clone, Copy)]
#[doc(hidden)]
pub enum Unmarkable {
    NoHash,
    /// Karpenter compares two hashes only if they are of the same version.
    OtherHashVersion,
    AlreadyDrifted,
}

impl Unmarkable {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::NoHash => "it or its NodePool has no hash",
            Self::OtherHashVersion => "its hash is of another version than its NodePool's",
            Self::AlreadyDrifted => "it has drifted already",
        }
    }
}

impl HeldBy {
    /// This prefix goes before the name of a plugin that would otherwise be read as another
    /// variant.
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

/// Writes the subject of the annotation [`HOLD`].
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
    pub fn new(subject: &'a str, word: &'a str, time: Time) -> Self {
        Self { subject, word, time: Some(time) }
    }

    pub(super) fn parse(text: &'a str) -> Self {
        let mut words = text.rsplitn(3, ' ');
        match (words.next().map(parse_time), words.next(), words.next()) {
            (Some(Ok(time)), Some(word), Some(subject)) => Self::new(subject, word, time),
            _ => Self { subject: text, word: "", time: None },
        }
    }
}

/// Every plan reads thousands of stamps, so this skips the lenient parser behind `str::parse`.
fn parse_time(text: &str) -> chrono::ParseResult<Time> {
    Ok(chrono::DateTime::parse_from_rfc3339(text)?.to_utc())
}

impl fmt::Display for Stamp<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.subject)?;
        if let Some(time) = self.time {
            write!(f, " {} {}", self.word, format_time(time))?;
        }
        Ok(())
    }
}

impl Node {
    /// Whether the node's owner has told mortise to keep its plugins off the node.
    #[doc(hidden)]
    pub fn is_ignored(&self) -> bool {
        self.state().is_ignored
    }

    fn marked_for(&self) -> Option<&str> {
        if self.state().has_mark { self.claim_annotation(MARKED_FOR) } else { None }
    }

    /// The plugin's reason for which mortise has made the node drift.
    #[doc(hidden)]
    pub fn mark(&self) -> Option<Reason> {
        Reason::parse(self.marked_for()?).filter(|reason| !reason.is_reserved())
    }

    /// Whether the node has a hold of ours.
    #[doc(hidden)]
    pub fn has_hold(&self) -> bool {
        self.state().has_hold
    }

    /// Who holds the node and since when, if the hold is ours.
    #[doc(hidden)]
    pub fn hold(&self) -> Option<Stamp<'_>> {
        if self.state().has_hold { self.annotation(HOLD).map(Stamp::parse) } else { None }
    }

    #[doc(hidden)]
    pub fn held_by(&self) -> Option<HeldBy> {
        Some(HeldBy::parse(self.hold()?.subject))
    }

    /// Why we hold the node, as the controller last noted, and when it noted that.
    #[doc(hidden)]
    pub fn hold_cause(&self) -> Option<Stamp<'_>> {
        if self.state().has_hold { self.annotation(HOLD_CAUSE).map(Stamp::parse) } else { None }
    }

    /// When the cause of the hold ends, if it ends by the clock alone.
    #[doc(hidden)]
    pub fn hold_until(&self) -> Option<Time> {
        self.annotation(HOLD_UNTIL)?.parse().ok().filter(|time| is_supported(*time))
    }

    /// The cause of our hold in words, or `None` if we do not hold the node. Earlier releases noted
    /// no cause, so for their holds this names who placed the hold.
    #[doc(hidden)]
    pub fn why_held(&self) -> Option<&str> {
        if !self.has_do_not_disrupt() {
            return None;
        }
        Some(self.hold_cause().or_else(|| self.hold())?.subject)
    }

    /// Whether the Node has `do-not-disrupt`, be it ours or someone else's.
    #[doc(hidden)]
    pub fn has_do_not_disrupt(&self) -> bool {
        self.state().has_do_not_disrupt
    }

    /// The reason for which the node has its turn, and since when.
    #[doc(hidden)]
    pub fn turn(&self) -> Option<Stamp<'_>> {
        if self.state().has_turn { self.claim_annotation(TURN).map(Stamp::parse) } else { None }
    }

    /// Whether the node has a mark or a turn that lets Karpenter disrupt it for this reason.
    #[doc(hidden)]
    pub fn has_turn_for(&self, reason: &Reason) -> bool {
        if let Some(marked_for) = self.marked_for() {
            return marked_for == reason.name();
        }
        if !self.state().has_turn {
            return false;
        }
        // Releases without the Gate put the turn on the Node, so both objects are searched.
        let turn = self.machines().find_map(|machine| machine.annotations.get(TURN));
        turn.is_some_and(|turn| Stamp::parse(turn).subject == reason.name())
    }

    fn all_attempts(&self) -> impl Iterator<Item = Stamp<'_>> {
        let machines = if self.state().has_attempt { Some(self.machines()) } else { None };
        let machines = machines.into_iter().flatten();
        let attempts = machines.filter_map(|machine| machine.annotations.get(ATTEMPT));
        attempts.map(Stamp::parse)
    }

    fn attempts(&self, reason: &Reason) -> impl Iterator<Item = Stamp<'_>> {
        self.all_attempts().filter(move |attempt| attempt.subject == reason.name())
    }

    /// Why the node's last preparation was given up, and when it may have another. An empty node has
    /// nothing to prepare.
    pub(crate) fn unprepared(&self, reason: &Reason) -> Option<Stamp<'_>> {
        self.all_attempts().find(|attempt| attempt.word == UNPREPARED && *reason != Reason::Empty)
    }

    /// When the node may have another turn for this reason, if its last one came to nothing.
    pub(crate) fn retry_at(&self, reason: &Reason) -> Option<Time> {
        self.attempts(reason).filter_map(|attempt| attempt.time).max()
    }

    /// Until when the node is passed over, because Karpenter let its turn pass, its preparation failed or
    /// the controller cannot write to it. A turn that mortise withdrew does not count.
    pub(crate) fn passed_over_until(&self, reason: &Reason) -> Option<Time> {
        self.attempts(reason)
            .filter(|attempt| attempt.word == PASSED_OVER)
            .chain(self.unprepared(reason))
            .filter_map(|attempt| attempt.time)
            .chain(self.unwritable_until)
            .max()
    }

    /// Whether the node is not leaving, and Karpenter has found its hash to differ from its pool's.
    #[doc(hidden)]
    pub fn has_drift_by_hash(&self) -> bool {
        let is_by_hash = |drift: &Condition| &*drift.reason == "NodePoolDrifted";
        self.has_drifted()
            && !self.is_leaving()
            && self.claim_condition("Drifted").is_some_and(is_by_hash)
    }

    /// The NodeClaim's hash, which a mark replaces in order to make the node drift.
    #[doc(hidden)]
    pub fn hash_to_replace(&self, pool: &NodePool) -> Result<NodePoolHash<'_>, Unmarkable> {
        let (Some(hash), Some(version), Some(pools_hash), Some(pools_version)) = (
            self.claim_annotation(HASH),
            self.claim_annotation(HASH_VERSION),
            pool.annotation(HASH),
            pool.annotation(HASH_VERSION),
        ) else {
            return Err(Unmarkable::NoHash);
        };
        if version != pools_version {
            return Err(Unmarkable::OtherHashVersion);
        }
        if hash != pools_hash || self.claim_condition("Drifted").is_some() {
            return Err(Unmarkable::AlreadyDrifted);
        }
        Ok(NodePoolHash { hash, version })
    }
}

impl NodePool {
    /// The fewest nodes that our entries among the pool's budgets allow for a reason, if any binds
    /// it.
    pub(crate) fn entry_for(&self, reason: &Reason) -> Option<u32> {
        let binds = |entry: &&BudgetEntry| reason.is_bound_by(std::slice::from_ref(&entry.reason));
        self.entries.iter().filter(binds).map(|entry| entry.nodes).min()
    }
}

impl Cluster {
    /// Whether Karpenter has yet to notice that the node's hash is its pool's again.
    pub(crate) fn has_stale_drift(&self, node: &Node) -> bool {
        let pools_hash = || self.pool_of(node).and_then(|pool| pool.annotation(HASH));
        node.has_drift_by_hash()
            && pools_hash().is_some_and(|hash| node.claim_annotation(HASH) == Some(hash))
    }

    /// Whether any NodePool or NodeClaim has Karpenter's hash. Input that is written by hand has
    /// none.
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
