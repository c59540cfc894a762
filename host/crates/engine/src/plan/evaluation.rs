//! What a policy sees of the plan that is being made.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;
use index_vec::IndexVec;

use super::Failure;
use super::survey::AnnotationsRead;
use crate::cluster::{Cluster, Fact, FactSource, FactValue, Node, NodeIndex, PerNode, Pod, Reason};
use crate::rules::{Command, Disruption, Drain, Rollout, Situation};
use crate::time::Time;

index_vec::define_index_type! {
    /// The index of a fact among those of the config.
    #[doc(hidden)]
    pub struct FactIndex = usize;
}

/// One planning pass, as far as it has come. The nodes passed to it must be its cluster's.
#[derive(Debug, Clone)]
pub struct Evaluation(Arc<View>);

/// One thread's view of the pass. It is behind an `Arc` so that a wasmtime store, which cannot
/// borrow, can hold it during a call.
#[derive(Debug, Clone)]
struct View {
    state: Arc<State>,
    reads: Arc<Reads>,
}

#[derive(Debug, Clone)]
struct State {
    situation: Arc<Situation>,
    picks: Vec<Disruption>,
    is_picked: PerNode<bool>,
    /// For each node, whether it is ready and not leaving. This spares a look at the node for each
    /// replica.
    is_serving: PerNode<bool>,
    reasons: PerNode<Vec<Reason>>,
    /// For each node, the last command for it that a veto was asked about.
    commands: PerNode<Option<Arc<Command>>>,
    has_missed_a_command: Arc<AtomicBool>,
    /// The facts, in config order.
    facts: Arc<IndexVec<FactIndex, Fact>>,
    picked_workloads: Arc<Mutex<PickedWorkloads>>,
    /// Collects the annotations that plugins read. Only the survey for a dump sets it.
    annotations_read: Option<Arc<Mutex<AnnotationsRead>>>,
}

/// The workloads that have a pod on a picked node. They are collected only when a policy asks.
#[derive(Debug, Default)]
struct PickedWorkloads {
    /// How many of the picks are covered by `workloads`.
    picks_seen: usize,
    workloads: HashSet<String>,
}

/// What a policy has read, which the planner looks at after each call.
#[derive(Debug, Default)]
struct Reads {
    were_picks_read: AtomicBool,
    /// Bit `n` is set once the fact at index `n` has been read.
    facts_read: AtomicU64,
}

impl Evaluation {
    pub(super) fn new(situation: Arc<Situation>, sources: &[Arc<FactSource>]) -> Self {
        let fact = |source: &Arc<FactSource>| {
            let kept = situation.cluster.facts().iter().find(|fact| fact.source == *source);
            kept.cloned().unwrap_or_else(|| Fact::failed(source, "the cluster was read without it"))
        };
        let facts = Arc::new(sources.iter().map(fact).collect());
        let is_serving = |node: &Node| node.is_ready() && !node.is_leaving();
        let state = State {
            is_serving: situation.cluster.nodes().iter().map(is_serving).collect(),
            picks: Vec::new(),
            is_picked: situation.cluster.per_node(false),
            reasons: situation.cluster.per_node(Vec::new()),
            commands: situation.cluster.per_node(None),
            has_missed_a_command: Arc::default(),
            facts,
            picked_workloads: Arc::default(),
            annotations_read: None,
            situation,
        };
        Self(Arc::new(View { state: state.into(), reads: Arc::default() }))
    }

    pub(super) fn noting_annotations(mut self, read: Arc<Mutex<AnnotationsRead>>) -> Self {
        self.state_mut().annotations_read = Some(read);
        self
    }

    /// Notes that a plugin read an annotation. `None` means that it listed all of an object's.
    #[doc(hidden)]
    pub fn note_annotation_read(&self, key: Option<&str>) {
        let Some(read) = &self.0.state.annotations_read else { return };
        let mut read = read.lock().unwrap_or_else(PoisonError::into_inner);
        match key {
            Some(key) => _ = read.keys.insert(key.into()),
            None => read.has_listed = true,
        }
    }

    /// Returns the same state with its own record of reads, for a policy on another thread.
    pub(super) fn with_own_reads(&self) -> Self {
        Self(Arc::new(View { state: self.0.state.clone(), reads: Arc::default() }))
    }

    /// The time that the plan is for.
    pub fn now(&self) -> Time {
        self.0.state.situation.now
    }

    /// The cluster.
    pub fn cluster(&self) -> &Cluster {
        &self.0.state.situation.cluster
    }

    /// The picks so far, forceful ones included, in order.
    pub fn picks(&self) -> &[Disruption] {
        self.0.reads.were_picks_read.store(true, Ordering::Relaxed);
        &self.0.state.picks
    }

    /// Returns the picks without noting the read, so the reader is not taken for a rate limit that
    /// spans pools.
    #[doc(hidden)]
    pub fn picks_unwatched(&self) -> &[Disruption] {
        &self.0.state.picks
    }

    /// Whether a node is among the picks so far.
    pub fn is_picked(&self, node: &Node) -> bool {
        self.0.reads.were_picks_read.store(true, Ordering::Relaxed);
        self.0.state.is_picked.get(node.index) == Some(&true)
    }

    pub(super) fn is_picked_unwatched(&self, node: &Node) -> bool {
        self.0.state.is_picked[node.index]
    }

    /// What a node costs in an hour. `None` where no catalog has its type, zone and capacity type.
    pub fn price(&self, node: &Node) -> Option<f64> {
        self.0.state.situation.price(node)
    }

    /// In a veto: what Karpenter would do to take the node for the reason that is asked about.
    /// `None` where no such move is known, which the controller also asks about.
    pub fn command(&self, node: &Node, reason: &Reason) -> Option<&Command> {
        let known = self.0.state.commands.get(node.index)?.as_deref();
        let command = known.filter(|command| command.reason == *reason);
        // The commands that replace a node are worked out only on demand. The picker sees this flag,
        // and starts again with them.
        if command.is_none() && !matches!(reason, Reason::Empty | Reason::Underutilized) {
            self.0.state.has_missed_a_command.store(true, Ordering::Relaxed);
        }
        command
    }

    /// Returns the command that the vetoes were last shown for a node, whatever its reason.
    #[doc(hidden)]
    pub fn command_shown(&self, node: NodeIndex) -> Option<&Arc<Command>> {
        self.0.state.commands.get(node)?.as_ref()
    }

    pub(super) fn has_missed_a_command(&self) -> bool {
        self.0.state.has_missed_a_command.load(Ordering::Relaxed)
    }

    /// The graceful reasons that apply to a node, apart from `Underutilized`, which depends on
    /// the picks. Plugin reasons show once every policy has proposed its own.
    pub fn reasons(&self, node: &Node) -> &[Reason] {
        self.0.state.reasons.get(node.index).map_or(&[], Vec::as_slice)
    }

    /// The disruptions that began before this plan, oldest first.
    pub fn history(&self) -> &[Disruption] {
        self.0.state.situation.history()
    }

    /// From when on [`Self::history`] has every graceful disruption and spot interruption. Other
    /// kinds show only while the node exists, and a gone node's plugin reason shows as `Drifted`.
    pub fn history_known_since(&self) -> Time {
        self.0.state.situation.history_known_since()
    }

    /// The end of the latest stretch in which the controller was not watching, so that
    /// [`Self::history`] may lack disruptions. A rate limit should count it as spent.
    pub fn history_gap_end(&self) -> Option<Time> {
        self.0.state.situation.history_gap_end()
    }

    /// Whether one of Karpenter's blockers, such as a PDB, holds a node for a reason. Budgets,
    /// waiting times and vetoes do not count.
    pub fn is_blocked(&self, node: &Node, reason: &Reason) -> bool {
        self.0
            .state
            .situation
            .blockers(node, reason)
            .iter()
            .any(|blocker| !blocker.is_a_wait() && !blocker.is_ours())
    }

    /// Whether a pod has a `karpenter.sh/do-not-disrupt` that is in force now.
    pub fn is_protected(&self, pod: &Pod) -> bool {
        self.0.state.situation.is_protected(pod)
    }

    /// The drain of a graceful disruption that starts now, at the worst: every pod uses all of its
    /// grace, and no PDB gives way. For a node that is deleted already, its real one.
    pub fn drain(&self, node: &Node) -> &Drain {
        self.0.state.situation.drain(node)
    }

    /// Since when one of [`Self::reasons`] has applied to a node. Without the controller's history,
    /// that is known only of `Drifted`.
    pub fn reason_since(&self, node: &Node, reason: &Reason) -> Option<Time> {
        if !self.reasons(node).contains(reason) {
            return None;
        }
        self.0.state.situation.reason_since(node, reason)
    }

    /// Returns since when a team's policy has held a node against `Underutilized`, as the controller remembers.
    pub(super) fn underutilized_since(&self, node: &Node) -> Option<Time> {
        self.0.state.situation.reason_since(node, &Reason::Underutilized)
    }

    /// The rollout of the pool of this name, while any of its nodes has drifted.
    pub fn rollout(&self, pool: &str) -> Option<&Rollout> {
        let pools = self.cluster().pools();
        let pool_index = pools.binary_search_by(|other| other.name().cmp(pool)).ok()?;
        self.rollouts()[pool_index].as_ref()
    }

    /// The nodes that were created since a rollout began, and have not drifted.
    pub fn new_nodes<'a>(&'a self, rollout: &'a Rollout) -> impl Iterator<Item = &'a Node> {
        rollout
            .new_nodes
            .iter()
            .filter_map(|node_index| self.cluster().nodes().get(node_index.index()))
    }

    /// When the latest disruption began that moved a pod of this one's workload, as far as the
    /// history tells. The picks so far count.
    pub fn moved_at(&self, pod: &Pod) -> Option<Time> {
        let (workload, picks) = (pod.workload(), self.picks());
        let mut picked =
            self.0.state.picked_workloads.lock().unwrap_or_else(PoisonError::into_inner);
        let unseen = picks.iter().skip(std::mem::replace(&mut picked.picks_seen, picks.len()));
        let nodes = unseen.filter_map(|pick| self.cluster().nodes().get(pick.node?.index()));
        picked.workloads.extend(nodes.flat_map(Node::reschedulable_pods).map(Pod::workload));
        if picked.workloads.contains(&workload) {
            return Some(self.now());
        }
        self.0.state.situation.moved_at(&workload)
    }

    /// A fact that the policy has registered. The tree is built once for each value of the fact.
    ///
    /// # Errors
    /// If it is missing, failed or too old. The hook then fails, whatever it returns.
    pub fn fact(&self, name: &str) -> Result<&serde_json::Value, Failure> {
        let fact_index = self.fact_index(name).ok_or_else(|| Failure::unregistered_fact(name))?;
        self.read_fact(fact_index)
            .read()
            .map(FactValue::tree)
            .map_err(|error| Failure::Node(error.to_string()))
    }

    #[doc(hidden)]
    pub fn fact_index(&self, name: &str) -> Option<FactIndex> {
        self.0.state.facts.position(|fact| &*fact.source.name == name)
    }

    /// Returns a fact, and notes that the policy has read it.
    #[doc(hidden)]
    pub fn read_fact(&self, fact_index: FactIndex) -> &Fact {
        self.0.reads.facts_read.fetch_or(1 << fact_index.index(), Ordering::Relaxed);
        &self.0.state.facts[fact_index]
    }

    /// Returns the facts that were read since the last call.
    pub(super) fn take_facts_read(&self) -> impl Iterator<Item = &Fact> {
        let (facts, noted) = (&self.0.state.facts, &self.0.reads.facts_read);
        // This runs after every call of a hook, so the atomic swap is spared where it can be.
        let read = if facts.is_empty() { 0 } else { noted.swap(0, Ordering::Relaxed) };
        let was_read = move |fact_index: FactIndex| read & (1 << fact_index.index()) != 0;
        facts
            .iter_enumerated()
            .filter(move |(fact_index, _)| was_read(*fact_index))
            .map(|(_, fact)| fact)
    }

    /// Returns each pool's rollout, by the pool's index.
    #[doc(hidden)]
    pub fn rollouts(&self) -> &[Option<Rollout>] {
        self.0.state.situation.rollouts()
    }

    /// Whether the node at this index is ready, and neither leaving nor picked.
    #[doc(hidden)]
    pub fn keeps_serving(&self, node: NodeIndex) -> bool {
        self.0.reads.were_picks_read.store(true, Ordering::Relaxed);
        self.0.state.is_serving[node] && !self.0.state.is_picked[node]
    }

    /// Runs `answer`, and also returns whether it read the picks so far.
    pub(super) fn watching_picks<T>(&self, answer: impl FnOnce() -> T) -> (T, bool) {
        self.0.reads.were_picks_read.store(false, Ordering::Relaxed);
        (answer(), self.0.reads.were_picks_read.load(Ordering::Relaxed))
    }

    fn state_mut(&mut self) -> &mut State {
        Arc::make_mut(&mut Arc::make_mut(&mut self.0).state)
    }

    pub(super) fn add_reason(&mut self, node: &Node, reason: Reason) {
        self.state_mut().reasons[node.index].push(reason);
    }

    pub(super) fn set_command(&mut self, node: &Node, command: Arc<Command>) {
        self.state_mut().commands[node.index] = Some(command);
    }

    /// Takes back all but the first `count` picks, and returns whether any was taken back.
    pub(super) fn keep_picks(&mut self, count: usize) -> bool {
        let state = self.state_mut();
        let later = state.picks.split_off(count);
        for node in later.iter().filter_map(|pick| pick.node) {
            state.is_picked[node] = false;
        }
        state.picked_workloads = Arc::default();
        !later.is_empty()
    }

    pub(super) fn add_pick(&mut self, node: &Node, reason: Reason) {
        let pick = Disruption::of(node, Some(reason), self.now());
        let state = self.state_mut();
        state.picks.push(pick);
        state.is_picked[node.index] = true;
    }
}
