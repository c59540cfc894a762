//! A plugin's known answers, each with what it rests on.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;

use foldhash::HashMap;

use crate::cluster::{Labels, Node, NodeVersion, Reason, Text};
use crate::plan::reads::{CallReads, Read};
use crate::plan::{Evaluation, Hook, Proposals, Rating, Ruling};

/// A table that is smaller than this is never worth tidying.
const SMALL_TABLE: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Question<'a> {
    pub(super) hook: Hook,
    pub(super) node: &'a Node,
    pub(super) reason: Option<&'a Reason>,
}

/// What the answer of one call rests on.
pub(super) struct Basis {
    pub(super) reads: CallReads,
    /// The version of the picks at the call.
    pub(super) picks: u32,
}

#[derive(Default)]
pub(super) struct Answers {
    /// The answers whose calls read no more of their node than its [`Likeness`], by a hash of that and
    /// of the question.
    of_like_nodes: HashMap<u64, (Likeness, Entry)>,
    /// The parts of a node that make up its likeness: all that any of those calls has read.
    compared: Compared,
    /// The answers whose calls read more of their node, by the addresses in its version.
    of_one_node: HashMap<[usize; 3], NodeAnswers>,
    /// How many of those were left when the ones of changed nodes were last dropped.
    nodes_in_use: usize,
    /// The number of the pass.
    pass: u64,
}

#[derive(Default)]
struct Compared {
    pool: bool,
    reasons: bool,
    label_keys: Vec<String>,
}

/// What many nodes have in common.
struct Likeness {
    pool_name: Option<Text>,
    has_pool: bool,
    reasons: Box<[Reason]>,
    labels: Labels,
}

struct NodeAnswers {
    version: NodeVersion,
    /// Each has the node's reasons, if its call has read them.
    entries: Vec<(Entry, Option<Box<[Reason]>>)>,
}

struct Entry {
    hook: Hook,
    reason: Option<Reason>,
    /// This is `None` for an answer that says nothing, as most do.
    said: Option<Box<Said>>,
    seconds: Range<i64>,
    facts: u64,
    /// The one pass in which it holds, if it rests on the picks or the cluster.
    pass: Option<u64>,
    /// The one version of the picks for which it holds, if it rests on those.
    picks: Option<u32>,
}

pub(super) enum Said {
    Reasons(Proposals),
    Veto(Ruling),
    Score(Rating),
}

/// The answer of one of the hooks.
pub(super) trait Answer: Default + Clone + PartialEq {
    fn into_said(self) -> Said;
    fn of(said: &Said) -> Option<&Self>;
}

macro_rules! answer {
    ($type:ident, $variant:ident) => {
        impl Answer for $type {
            fn into_said(self) -> Said {
                Said::$variant(self)
            }

            fn of(said: &Said) -> Option<&Self> {
                if let Said::$variant(answer) = said { Some(answer) } else { None }
            }
        }
    };
}

answer!(Proposals, Reasons);
answer!(Ruling, Veto);
answer!(Rating, Score);

impl Entry {
    fn is_for(&self, question: Question<'_>) -> bool {
        self.hook == question.hook && self.reason.as_ref() == question.reason
    }

    /// Returns the answer if it still holds. Its facts then count as read again, since a fact that has
    /// gone stale changes what an answer may do.
    fn repeat<T: Answer>(&self, evaluation: &Evaluation, pass: u64) -> Option<T> {
        let holds = self.seconds.contains(&evaluation.second_unwatched())
            && self.pass.is_none_or(|own| own == pass)
            && self.picks.is_none_or(|own| own == evaluation.picks_version());
        if !holds {
            return None;
        }
        evaluation.note_facts(self.facts);
        self.said.as_deref().map_or(Some(T::default()), |said| T::of(said).cloned())
    }
}

impl Compared {
    fn hash(&self, evaluation: &Evaluation, question: Question<'_>) -> u64 {
        let (mut hasher, node) =
            (foldhash::fast::FixedState::default().build_hasher(), question.node);
        (question.hook as u8, question.reason).hash(&mut hasher);
        if self.pool {
            node.pool_name.hash(&mut hasher);
        }
        if self.reasons {
            evaluation.reasons_unwatched(node).hash(&mut hasher);
        }
        for key in &self.label_keys {
            node.label(key).hash(&mut hasher);
        }
        hasher.finish()
    }

    fn agree(&self, likeness: &Likeness, evaluation: &Evaluation, node: &Node) -> bool {
        let is_of_same_pool =
            || likeness.pool_name == node.pool_name && likeness.has_pool == node.pool.is_some();
        (!self.pool || is_of_same_pool())
            && (!self.reasons || *likeness.reasons == *evaluation.reasons_unwatched(node))
            && self.label_keys.iter().all(|key| likeness.labels.get(key) == node.label(key))
    }

    /// Adds what a call has read, and returns whether any of that is new.
    fn add(&mut self, reads: &CallReads) -> bool {
        let before = (self.pool, self.reasons, self.label_keys.len());
        self.pool |= reads.set.has(Read::Pool);
        self.reasons |= reads.set.has(Read::Reasons);
        for key in &reads.label_keys {
            if !self.label_keys.contains(key) {
                self.label_keys.push(key.clone());
            }
        }
        before != (self.pool, self.reasons, self.label_keys.len())
    }
}

impl Answers {
    /// Beyond so many keys of labels, comparing nodes by them would cost more than it saves.
    const MOST_LABEL_KEYS: usize = 16;

    pub(super) fn begin_pass(&mut self, nodes: usize) {
        self.pass += 1;
        if self.of_one_node.len() > self.nodes_in_use.max(nodes) * 5 / 4 + SMALL_TABLE {
            self.of_one_node.retain(|_, answers| answers.version.is_in_use());
            self.nodes_in_use = self.of_one_node.len();
        }
        if self.of_like_nodes.len() > nodes * 8 + SMALL_TABLE {
            self.of_like_nodes.clear();
        }
    }

    /// Forgets the answers that rest on these facts, of which each has a bit.
    pub(super) fn forget_facts(&mut self, facts: u64) {
        self.of_like_nodes.retain(|_, (_, entry)| entry.facts & facts == 0);
        for answers in self.of_one_node.values_mut() {
            answers.entries.retain(|(entry, _)| entry.facts & facts == 0);
        }
    }

    pub(super) fn get<T: Answer>(
        &self,
        evaluation: &Evaluation,
        question: Question<'_>,
    ) -> Option<T> {
        self.of_this_node(evaluation, question)
            .or_else(|| self.of_a_like_node(evaluation, question))
    }

    fn of_this_node<T: Answer>(
        &self,
        evaluation: &Evaluation,
        question: Question<'_>,
    ) -> Option<T> {
        let node = question.node;
        let answers = self.of_one_node.get(&node.addresses())?;
        let (entry, reasons) = answers.entries.iter().find(|(entry, _)| entry.is_for(question))?;
        let is_the_same = answers.version.is_of(node)
            && reasons.as_ref().is_none_or(|own| **own == *evaluation.reasons_unwatched(node));
        if is_the_same { entry.repeat(evaluation, self.pass) } else { None }
    }

    fn of_a_like_node<T: Answer>(
        &self,
        evaluation: &Evaluation,
        question: Question<'_>,
    ) -> Option<T> {
        if self.of_like_nodes.is_empty() {
            return None;
        }
        let (likeness, entry) =
            self.of_like_nodes.get(&self.compared.hash(evaluation, question))?;
        let is_alike =
            entry.is_for(question) && self.compared.agree(likeness, evaluation, question.node);
        if is_alike { entry.repeat(evaluation, self.pass) } else { None }
    }

    /// Keeps an answer, where it may be of use in this pass or, if one `follows`, in the next.
    pub(super) fn put<T: Answer>(
        &mut self,
        evaluation: &Evaluation,
        question: Question<'_>,
        answer: &T,
        Basis { reads, picks }: Basis,
        follows: bool,
    ) {
        let (node, set) = (question.node, reads.set);
        let is_for_this_pass = set.has(Read::Picks) || set.has(Read::Cluster);
        let is_for_like_nodes = !set.has(Read::Node)
            && reads.label_keys.iter().all(|key| {
                self.compared.label_keys.len() < Self::MOST_LABEL_KEYS
                    || self.compared.label_keys.contains(key)
            });
        let is_of_use = is_for_like_nodes || follows && !is_for_this_pass;
        if set.has(Read::Command) || set.has(Read::Log) || !is_of_use {
            return;
        }
        let entry = Entry {
            hook: question.hook,
            reason: question.reason.cloned(),
            said: if *answer == T::default() {
                None
            } else {
                Some(answer.clone().into_said().into())
            },
            seconds: reads.seconds.clone(),
            facts: reads.facts,
            pass: if is_for_this_pass { Some(self.pass) } else { None },
            picks: if set.has(Read::Picks) { Some(picks) } else { None },
        };
        let reasons = || evaluation.reasons_unwatched(node).into();
        if is_for_like_nodes {
            if self.compared.add(&reads) {
                self.of_like_nodes.clear();
            }
            let likeness = Likeness {
                pool_name: node.pool_name.clone(),
                has_pool: node.pool.is_some(),
                reasons: reasons(),
                labels: node.labels.clone(),
            };
            self.of_like_nodes.insert(self.compared.hash(evaluation, question), (likeness, entry));
            return;
        }
        let new = || NodeAnswers { version: node.version(), entries: Vec::new() };
        let answers = self.of_one_node.entry(node.addresses()).or_insert_with(new);
        if !answers.version.is_of(node) {
            *answers = new();
        }
        answers.entries.retain(|(earlier, _)| !earlier.is_for(question));
        answers.entries.reserve_exact(1);
        answers.entries.push((entry, if set.has(Read::Reasons) { Some(reasons()) } else { None }));
    }
}
