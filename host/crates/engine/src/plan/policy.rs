//! How the planner sees a plugin, be it WebAssembly or plain Rust.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::kept::{KeepingPolicy, Kept};
use super::{Checklist, Evaluation};
use crate::cluster::{Field, Node, Reason, Text};
use crate::rules::{PoolSet, PreparationStep};
use crate::time::{Duration, Time, format_duration};

/// A policy adds reasons, vetoes, scores and preparations to Karpenter's rules. It only proposes: budgets,
/// blockers and safety limits still decide, and forceful reasons never reach it.
///
/// Each planning pass works on a fresh clone, so a policy may keep notes from one call to the
/// next. For plans to be repeatable, its answers must depend on its arguments alone.
///
/// In a large cluster, different policies are called at the same time, and a clone may move to
/// another thread between two calls. Each still gets its own calls one by one, in a fixed order.
#[expect(unused_variables, reason = "the names document the hooks")]
pub trait Policy {
    /// Which hooks to call, and for which reasons.
    fn registration(&self) -> Registration;

    /// Called once for each managed node that is not leaving, in name order.
    ///
    /// # Errors
    /// On a failure, nothing is proposed.
    fn reasons(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        proposals: &mut Proposals,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// Called for each candidate in picking order, so `evaluation` shows the picks before it.
    ///
    /// # Errors
    /// On a failure, the node is held unless the plugin is set to [`OnError::Ignore`].
    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// Called for each candidate before they are sorted.
    ///
    /// # Errors
    /// On a failure, the score is 0.
    fn score(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        rating: &mut Rating,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// Called for a node that is picked or leaving, in every plan until it is gone. It is also called
    /// for one that only its pods' protection and a budget hold, since steps may remove that protection.
    ///
    /// # Errors
    /// On a failure, a node that is not leaving is held unless the plugin is set to [`OnError::Ignore`].
    fn prepare(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        checklist: &mut Checklist,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// Called at the end of a pass, for the plan's account of the plugin.
    fn finish(&mut self) -> Usage {
        Usage::default()
    }

    /// Prepares a policy that has finished for another pass, and returns whether it can serve one.
    #[doc(hidden)]
    fn resume(&mut self, evaluation: &Evaluation) -> bool {
        false
    }
}

/// One of a policy's hooks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hook {
    /// It proposes reasons.
    Reasons,
    /// It holds nodes.
    Veto,
    /// It orders candidates.
    Score,
    /// It says what must happen before a node goes.
    Prepare,
}

impl Hook {
    #[doc(hidden)]
    pub const ALL: [Self; 4] = [Self::Reasons, Self::Veto, Self::Score, Self::Prepare];

    /// Returns the name of the hook's interface, which is also that of its function in every SDK.
    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        match self {
            Self::Reasons => "reasons",
            Self::Veto => "veto",
            Self::Score => "score",
            Self::Prepare => "prepare",
        }
    }

    /// The method of a [`Registration`] that asks for it.
    #[doc(hidden)]
    pub fn registering_methods(self) -> &'static [&'static str] {
        match self {
            Self::Reasons => &["propose"],
            Self::Veto => &["veto"],
            Self::Score => &["score"],
            Self::Prepare => &["prepare", "startSuccessors", "askOwners"],
        }
    }

    #[doc(hidden)]
    pub fn is_registered(self, registration: &Registration) -> bool {
        match self {
            Self::Reasons => !registration.proposes.is_empty(),
            Self::Veto => !registration.vetoes.is_empty(),
            Self::Score => registration.scores,
            Self::Prepare => {
                !registration.prepares.is_empty()
                    || registration.starts_successors
                    || registration.asks_owners
            }
        }
    }
}

/// What a policy does.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Registration {
    #[doc(hidden)]
    pub proposes: Vec<Reason>,
    #[doc(hidden)]
    pub vetoes: Vec<Reason>,
    #[doc(hidden)]
    pub scores: bool,
    #[doc(hidden)]
    pub prepares: Vec<Reason>,
    #[doc(hidden)]
    pub starts_successors: bool,
    #[doc(hidden)]
    pub asks_owners: bool,
    #[doc(hidden)]
    pub fields: Vec<Field>,
    #[doc(hidden)]
    pub facts: Vec<Text>,
    #[doc(hidden)]
    pub troubles_after: Option<Duration>,
    #[doc(hidden)]
    pub keeps_no_notes: bool,
    /// It tells the evaluation which parts of a node it reads. Otherwise it is taken to read them all.
    #[doc(hidden)]
    pub tells_reads: bool,
    /// The error of the first malformed field, which the loader reports.
    #[doc(hidden)]
    pub fault: Option<String>,
}

impl Registration {
    /// A policy that does nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// It may propose this reason: letters and digits from a capital on, and none of Karpenter's.
    pub fn propose(mut self, reason: &str) -> Self {
        self.proposes.push(Reason::named(reason));
        self
    }

    /// Its veto is asked about this graceful reason. `Drifted` covers every plugin reason.
    pub fn veto(mut self, reason: &str) -> Self {
        self.vetoes.push(Reason::named(reason));
        self
    }

    /// Its score is asked for.
    pub fn score(mut self) -> Self {
        self.scores = true;
        self
    }

    /// A node that is picked for this graceful reason waits for the policy's steps. `Drifted` covers
    /// every plugin reason. For any other reason, steps are taken only in the drain.
    pub fn prepare(mut self, reason: &str) -> Self {
        self.prepares.push(Reason::named(reason));
        self
    }

    /// It may start successors, so pods with the label `mortise/start-first` are guarded.
    pub fn start_successors(mut self) -> Self {
        self.starts_successors = true;
        self
    }

    /// It may ask pods' owners, so pods with the label `mortise/ask-first` are guarded.
    pub fn ask_owners(mut self) -> Self {
        self.asks_owners = true;
        self
    }

    /// It reads this extra field, such as `pod:/spec/containers/*/image`, through [`Pod::field`](crate::cluster::Pod::field)
    /// and the like. Code of the program's own needs no grant.
    pub fn read_field(mut self, field: &str) -> Self {
        match Field::parse(field) {
            Ok(field) => self.fields.push(field),
            Err(error) => drop(self.fault.get_or_insert(error.to_string())),
        }
        self
    }

    /// It reads this fact of the config's, through [`Evaluation::fact`].
    pub fn read_fact(mut self, name: &str) -> Self {
        self.facts.push(name.into());
        self
    }

    /// Promises that no answer depends on an earlier call. A simulation and the controller then keep
    /// each answer until something that its call has read changes.
    pub fn keep_no_notes(mut self) -> Self {
        self.keeps_no_notes = true;
        self
    }

    /// A rollout's trouble that has lasted this long is remembered once its node or pod is gone.
    pub fn remember_troubles(mut self, after: Duration) -> Self {
        self.troubles_after = Some(after);
        self
    }
}

/// The answer of [`Policy::reasons`].
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Proposals {
    pub(crate) proposed: Vec<(Reason, String)>,
    pub(crate) failure: Option<String>,
    pub(crate) ask_again: AskAgain,
}

impl Proposals {
    /// Reports that a part of the policy, such as one of its rules, has failed for this node.
    /// What is proposed still counts, and no mark is undone.
    pub fn fail(&mut self, message: impl Into<String>) {
        self.failure.get_or_insert_with(|| message.into());
    }

    /// Proposes to replace the node for a reason that the policy registered.
    pub fn propose(&mut self, reason: &str, message: impl Into<String>) {
        let reason = Reason::named(reason);
        if !self.proposed.iter().any(|(earlier, _)| *earlier == reason) {
            self.proposed.push((reason, message.into()));
        }
    }

    /// The answer may differ at this time, even if the cluster does not change.
    pub fn ask_again_at(&mut self, time: Time) {
        self.ask_again.at(time);
    }
}

/// The answer of [`Policy::veto`]. Saying nothing allows the disruption.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Ruling {
    pub(crate) denial: Option<(String, Option<Time>)>,
    pub(crate) stop: Option<String>,
    pub(crate) failure: Option<String>,
    pub(crate) ask_again: AskAgain,
}

impl Ruling {
    /// Reports that a part of the policy, such as one of its rules, has failed for this node.
    /// A denial still counts, and so does `onError`.
    pub fn fail(&mut self, message: impl Into<String>) {
        self.failure.get_or_insert_with(|| message.into());
    }

    /// Holds the node. Give `until` where the clock alone lifts the hold. Of several denials, the
    /// one that lasts longest counts.
    pub fn deny(&mut self, message: impl Into<String>, until: Option<Time>) {
        let end = |until: Option<Time>| until.unwrap_or(Time::MAX_UTC);
        if self.denial.as_ref().is_none_or(|(_, earlier)| end(until) > end(*earlier)) {
            self.denial = Some((message.into(), until));
        }
    }

    /// Holds the node with no end, and past the config's `maxHold`. It comes before any denial.
    pub fn stop(&mut self, message: impl Into<String>) {
        self.stop.get_or_insert_with(|| message.into());
    }

    /// The answer may differ at this time, even if the cluster does not change.
    pub fn ask_again_at(&mut self, time: Time) {
        self.ask_again.at(time);
    }
}

/// The answer of [`Policy::score`]. Saying nothing scores 0.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Rating {
    pub(crate) score: i32,
    pub(crate) failure: Option<String>,
    pub(crate) ask_again: AskAgain,
}

impl Rating {
    /// Reports that a part of the policy, such as one of its rules, has failed for this node.
    /// The score still counts.
    pub fn fail(&mut self, message: impl Into<String>) {
        self.failure.get_or_insert_with(|| message.into());
    }

    /// From -100 to 100; a higher score goes sooner. Any other value is a failure for this node.
    pub fn set(&mut self, score: i32) {
        self.score = score;
    }

    /// The answer may differ at this time, even if the cluster does not change.
    pub fn ask_again_at(&mut self, time: Time) {
        self.ask_again.at(time);
    }
}

/// Collects each hook's answer, which a WebAssembly plugin gives in several calls.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Answers {
    pub proposals: Proposals,
    pub ruling: Ruling,
    pub rating: Rating,
    pub checklist: Checklist,
}

/// What a hook said.
#[derive(Debug, Clone)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Said {
    /// These reasons, each with its message.
    #[non_exhaustive]
    Proposes { reasons: Vec<(Reason, String)> },
    /// This score, which is multiplied by this weight.
    #[non_exhaustive]
    Scores { score: i32, weight: i32 },
    /// It has nothing against it.
    Allows,
    /// It holds the node, with this message, and perhaps until this time.
    #[non_exhaustive]
    Denies { message: String, until: Option<Time> },
    /// It would hold the node with this message, but its `maxHold` ran out at this time.
    #[non_exhaustive]
    Lapsed { message: String, at: Time },
    /// These steps must come first.
    #[non_exhaustive]
    Prepares { steps: Vec<PreparationStep> },
    /// It failed, with this message.
    #[non_exhaustive]
    Failed { message: String },
}

/// The soonest of the times given.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(crate) struct AskAgain(pub(crate) Option<Time>);

impl AskAgain {
    pub(crate) fn at(&mut self, time: Time) {
        self.0 = Some(self.0.map_or(time, |earlier| earlier.min(time)));
    }
}

/// Why a hook has no answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// It cannot judge this node. Its answers on other nodes stand.
    Node(String),
    /// It broke down, as in a trap, which voids all its answers in this plan.
    Crash(String),
    /// It ran into this wall-clock limit, which leaves no plan at all.
    OutOfTime(Duration),
}

impl Failure {
    /// Returns what went wrong, with no word of which plugin or node it was.
    #[doc(hidden)]
    pub fn cause(&self) -> String {
        match self {
            Self::Node(message) | Self::Crash(message) => message.clone(),
            Self::OutOfTime(limit) => format!("it ran for more than {}", format_duration(*limit)),
        }
    }

    pub(crate) fn unregistered_fact(name: &str) -> Self {
        Self::Crash(format!("it read the fact {name:?}, which it did not register"))
    }
}

/// What a plugin used and logged in one pass.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Roughly, WebAssembly instructions.
    pub fuel: u64,
    /// The most memory that it had, in bytes.
    pub memory: u64,
    /// Its log.
    pub log: Vec<LogLine>,
}

impl Usage {
    #[doc(hidden)]
    pub fn new(fuel: u64, memory: u64, log: Vec<LogLine>) -> Self {
        Self { fuel, memory, log }
    }
}

/// A line of a plugin's log. The text is the plugin's own: see [`printable`](crate::text::printable).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogLine {
    /// A line that helps to follow what the plugin did.
    Debug(String),
    /// A warning for the operator.
    Warning(String),
}

/// Whether a plugin's answers count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// The plugin's answers count.
    #[default]
    Enforce,
    /// The plugin's answers change no verdict, and the plan shows what they would have changed.
    Shadow,
}

/// What a failed veto does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// A failed veto holds the node.
    #[default]
    Block,
    /// A failed veto holds nothing.
    Ignore,
}

/// Makes a policy for one pass. Without an evaluation, it will only be asked to finish.
pub(super) type Fresh = dyn Fn(Option<&Evaluation>) -> Box<dyn Policy + Send> + Send + Sync;

/// A policy, and how the operator has enabled it.
#[derive(Clone)]
#[must_use]
pub struct Plugin {
    #[doc(hidden)]
    pub name: Arc<str>,
    #[doc(hidden)]
    pub mode: Mode,
    #[doc(hidden)]
    pub on_error: OnError,
    #[doc(hidden)]
    pub weight: i32,
    #[doc(hidden)]
    pub max_hold: Option<Duration>,
    /// Whether its stops outlast `max_hold`. Otherwise they are denials with no end.
    #[doc(hidden)]
    pub may_stop: bool,
    #[doc(hidden)]
    pub pools: PoolSet,
    /// The namespace of the team whose policy it is. It is then asked only about the nodes that run that
    /// team's pods, and not even its failure outlasts `max_hold`.
    #[doc(hidden)]
    pub team: Option<Text>,
    /// The version that the plugin gives for itself.
    #[doc(hidden)]
    pub version: String,
    #[doc(hidden)]
    pub registration: Registration,
    /// A warning about where the plugin came from, which every plan repeats.
    #[doc(hidden)]
    pub warning: Option<String>,
    /// The digest of the plugin's bytes, if those came from a file or a registry.
    #[doc(hidden)]
    pub digest: Option<String>,
    /// Why the real plugin cannot be loaded, if this one only stands in for it.
    #[doc(hidden)]
    pub load_error: Option<String>,
    /// The words in its settings that could be the keys of annotations.
    #[doc(hidden)]
    pub named_in_settings: Vec<String>,
    #[doc(hidden)]
    pub fresh: Arc<Fresh>,
    /// What one pass leaves for the next. It is `None` unless [`Self::keeping_answers`] has made this.
    #[doc(hidden)]
    pub kept: Option<Arc<Mutex<Kept>>>,
}

impl Plugin {
    /// Enables a policy with the config's defaults, under the name by which plans show it.
    pub fn new(name: &str, policy: impl Policy + Clone + Send + Sync + 'static) -> Self {
        Self::of(name, policy.registration(), move |_| Box::new(policy.clone()))
    }

    #[doc(hidden)]
    pub fn of(
        name: &str,
        registration: Registration,
        fresh: impl Fn(Option<&Evaluation>) -> Box<dyn Policy + Send> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            mode: Mode::default(),
            on_error: OnError::default(),
            weight: 1,
            max_hold: None,
            may_stop: true,
            pools: PoolSet::All,
            registration,
            team: None,
            version: String::new(),
            warning: None,
            digest: None,
            load_error: None,
            named_in_settings: Vec::new(),
            fresh: Arc::new(fresh),
            kept: None,
        }
    }

    /// Sets what the config calls `mode`.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Sets what the config calls `onError`.
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// Sets what the config calls `weight`.
    pub fn weight(self, weight: i32) -> Self {
        Self { weight, ..self }
    }

    /// Sets what the config calls `maxHold`.
    pub fn max_hold(self, max_hold: Duration) -> Self {
        Self { max_hold: Some(max_hold), ..self }
    }

    /// Sets what the config calls `nodePools`. With no names, the plugin is asked about no node.
    pub fn node_pools(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self {
            pools: PoolSet::Only(names.into_iter().map(|name| name.as_ref().into()).collect()),
            ..self
        }
    }

    /// Has the plugin's answers kept from one plan to the next, if it has promised to keep no notes.
    #[doc(hidden)]
    pub fn keeping_answers(self) -> Self {
        Self { kept: Some(Arc::default()), ..self }
    }

    /// Makes the policy for one pass.
    pub(super) fn start(&self, evaluation: &Evaluation) -> Box<dyn Policy + Send> {
        if self.registration.keeps_no_notes {
            Box::new(KeepingPolicy::new(self, evaluation))
        } else {
            (self.fresh)(Some(evaluation))
        }
    }

    pub(crate) fn prepares(&self, node: &Node, now: Time) -> bool {
        Hook::Prepare.is_registered(&self.registration) && self.applies_to(node, now)
    }

    pub(crate) fn applies_to(&self, node: &Node, now: Time) -> bool {
        let is_lifted = node
            .exception(now)
            .is_some_and(|exception| exception.policies().any(|name| name == &*self.name));
        // A DaemonSet's pod does not count, or one would give a team a say in every node.
        let runs_pods_of =
            |team: &Text| node.pods()[node.pods_in(team)].iter().any(|pod| pod.is_reschedulable());
        self.pools.contains(node.pool_name())
            && !node.is_ignored()
            && !is_lifted
            && self.team.as_ref().is_none_or(runs_pods_of)
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plugin")
            .field("name", &self.name)
            .field("mode", &self.mode)
            .finish_non_exhaustive()
    }
}
