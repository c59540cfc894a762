//! What a policy sees of the plan that is being made.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;
use index_vec::IndexVec;

use super::Failure;
use super::reads::{Read, Reads};
use super::survey::AnnotationsRead;
use crate::cluster::{
    Cluster, Fact, FactSource, FactValue, Node, NodeIndex, PerNode, Pod, PoolIndex, Reason,
};
use crate::rules::{Command, Disruption, Drain, Rollout, Situation};
use crate::time::{Time, round_up};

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
    /// This changes whenever `picks` does.
    picks_version: u32,
    /// The time of the plan, in seconds since 1970.
    second: i64,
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
            picks_version: 0,
            second: situation.now.timestamp(),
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

    pub(super) fn reads(&self) -> &Reads {
        &self.0.reads
    }

    /// Notes a read that the evaluation cannot see for itself.
    #[doc(hidden)]
    pub fn note(&self, read: Read) {
        self.0.reads.note(read);
    }

    fn situation(&self) -> &Situation {
        self.note(Read::Cluster);
        &self.0.state.situation
    }

    /// The time that the plan is for. An answer that has read it is kept for that second only.
    pub fn now(&self) -> Time {
        self.0.reads.note_seconds(self.0.state.second..self.0.state.second + 1);
        self.0.state.situation.now
    }

    /// Whether the plan is for this time or a later one. An answer is kept for as long as that stays so.
    pub fn has_passed(&self, time: Time) -> bool {
        self.has_second_passed(round_up(time).timestamp())
    }

    #[doc(hidden)]
    pub fn has_second_passed(&self, second: i64) -> bool {
        let has_passed = second <= self.0.state.second;
        self.0.reads.note_seconds(if has_passed { second..i64::MAX } else { i64::MIN..second });
        has_passed
    }

    /// Returns the time in seconds without noting the read, so no answer may rest on it.
    #[doc(hidden)]
    pub fn second_unwatched(&self) -> i64 {
        self.0.state.second
    }

    /// The cluster.
    pub fn cluster(&self) -> &Cluster {
        &self.situation().cluster
    }

    /// Returns the cluster without noting the read. The caller notes what it reads of it.
    #[doc(hidden)]
    pub fn cluster_unwatched(&self) -> &Cluster {
        &self.0.state.situation.cluster
    }

    /// Notes that this much of a node is read.
    #[doc(hidden)]
    pub fn note_of(&self, node: &Node, read: Read) {
        self.0.reads.note_of(node.index, read);
    }

    #[doc(hidden)]
    pub fn note_label(&self, node: &Node, key: &str) {
        self.0.reads.note_label(node.index, key);
    }

    /// Notes that a pool's name is read.
    #[doc(hidden)]
    pub fn note_name_of(&self, pool: PoolIndex) {
        let asked = self.cluster_unwatched().nodes().get(self.0.reads.asked().index());
        let is_own = asked.is_some_and(|node| node.pool == Some(pool));
        self.note(if is_own { Read::Pool } else { Read::Cluster });
    }

    fn note_picks_of_all_pools(&self) {
        self.0.reads.were_picks_read.store(true, Ordering::Relaxed);
        self.note(Read::Picks);
    }

    /// The picks so far, forceful ones included, in order.
    pub fn picks(&self) -> &[Disruption] {
        self.note_picks_of_all_pools();
        &self.0.state.picks
    }

    /// Returns the picks to a reader that is not to be taken for a rate limit that spans pools.
    #[doc(hidden)]
    pub fn picks_unwatched(&self) -> &[Disruption] {
        self.note(Read::Picks);
        &self.0.state.picks
    }

    pub(super) fn picks_version(&self) -> u32 {
        self.0.state.picks_version
    }

    /// Whether a node is among the picks so far.
    pub fn is_picked(&self, node: &Node) -> bool {
        self.note_picks_of_all_pools();
        self.0.state.is_picked.get(node.index) == Some(&true)
    }

    pub(super) fn is_picked_unwatched(&self, node: &Node) -> bool {
        self.0.state.is_picked[node.index]
    }

    /// What a node costs in an hour. `None` where no catalog has its type, zone and capacity type.
    pub fn price(&self, node: &Node) -> Option<f64> {
        self.situation().price(node)
    }

    /// In a veto: what Karpenter would do to take the node for the reason that is asked about.
    /// `None` where no such move is known, which the controller also asks about.
    pub fn command(&self, node: &Node, reason: &Reason) -> Option<&Command> {
        self.note(Read::Command);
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
        self.note(Read::Command);
        self.0.state.commands.get(node)?.as_ref()
    }

    pub(super) fn has_missed_a_command(&self) -> bool {
        self.0.state.has_missed_a_command.load(Ordering::Relaxed)
    }

    /// The graceful reasons that apply to a node, apart from `Underutilized`, which depends on
    /// the picks. Plugin reasons show once every policy has proposed its own.
    pub fn reasons(&self, node: &Node) -> &[Reason] {
        self.note_of(node, Read::Reasons);
        self.reasons_unwatched(node)
    }

    pub(super) fn reasons_unwatched(&self, node: &Node) -> &[Reason] {
        self.0.state.reasons.get(node.index).map_or(&[], Vec::as_slice)
    }

    /// The disruptions that began before this plan, oldest first.
    pub fn history(&self) -> &[Disruption] {
        self.situation().history()
    }

    /// From when on [`Self::history`] has every graceful disruption and spot interruption. Other
    /// kinds show only while the node exists, and a gone node's plugin reason shows as `Drifted`.
    pub fn history_known_since(&self) -> Time {
        self.situation().history_known_since()
    }

    /// The end of the latest stretch in which the controller was not watching, so that
    /// [`Self::history`] may lack disruptions. A rate limit should count it as spent.
    pub fn history_gap_end(&self) -> Option<Time> {
        self.situation().history_gap_end()
    }

    /// Whether one of Karpenter's blockers, such as a PDB, holds a node for a reason. Budgets,
    /// waiting times and vetoes do not count.
    pub fn is_blocked(&self, node: &Node, reason: &Reason) -> bool {
        self.situation()
            .blockers(node, reason)
            .iter()
            .any(|blocker| !blocker.is_a_wait() && !blocker.is_ours())
    }

    /// Whether a pod has a `karpenter.sh/do-not-disrupt` that is in force now.
    pub fn is_protected(&self, pod: &Pod) -> bool {
        self.situation().is_protected(pod)
    }

    /// The drain of a graceful disruption that starts now, at the worst: every pod uses all of its
    /// grace, and no PDB gives way. For a node that is deleted already, its real one.
    pub fn drain(&self, node: &Node) -> &Drain {
        self.situation().drain(node)
    }

    /// Since when one of [`Self::reasons`] has applied to a node. Without the controller's history,
    /// that is known only of `Drifted`.
    pub fn reason_since(&self, node: &Node, reason: &Reason) -> Option<Time> {
        if !self.reasons(node).contains(reason) {
            return None;
        }
        // Only drift leaves its time on the node's own objects.
        self.note_of(node, if *reason == Reason::Drifted { Read::Node } else { Read::Cluster });
        self.0.state.situation.reason_since(node, reason)
    }

    /// Returns since when a team's policy has held a node against `Underutilized`, as the controller remembers.
    pub(super) fn underutilized_since(&self, node: &Node) -> Option<Time> {
        self.situation().reason_since(node, &Reason::Underutilized)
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
        self.situation().moved_at(&workload)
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
        self.note_facts(1 << fact_index.index());
        &self.0.state.facts[fact_index]
    }

    /// Notes the facts of these bits as read.
    pub(super) fn note_facts(&self, facts: u64) {
        if facts != 0 {
            self.0.reads.facts.fetch_or(facts, Ordering::Relaxed);
        }
    }

    pub(super) fn facts_unwatched(&self) -> &[Fact] {
        &self.0.state.facts.raw
    }

    /// Returns the facts that were read since the last call.
    pub(super) fn take_facts_read(&self) -> impl Iterator<Item = &Fact> {
        let (facts, noted) = (&self.0.state.facts, &self.0.reads.facts);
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
        self.situation().rollouts()
    }

    /// Whether the node at this index is ready, and neither leaving nor picked.
    #[doc(hidden)]
    pub fn keeps_serving(&self, node: NodeIndex) -> bool {
        self.note_picks_of_all_pools();
        self.note(Read::Cluster);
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
        state.picks_version += 1;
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
        state.picks_version += 1;
        state.is_picked[node.index] = true;
    }
}
