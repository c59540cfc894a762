//! Finds out which annotations the plugins read, so that a dump can leave out the values of the rest.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Checklist, Evaluation, Failure, Hook, Plugin, Policy, Proposals, Rating, Ruling};
use crate::cluster::{Node, Reason};
use crate::rules::{Settings, Situation};

#[derive(Debug, Default)]
#[doc(hidden)]
pub struct AnnotationsRead {
    pub keys: BTreeSet<String>,
    /// The plugin has listed all of an object's annotations, which does not tell whose values it
    /// needs.
    pub has_listed: bool,
}

/// Asks each hook about every node, since the dump may later be planned with other candidates.
#[doc(hidden)]
pub fn annotations_read(
    situation: &Arc<Situation>,
    settings: &Settings,
    plugin: &Plugin,
) -> AnnotationsRead {
    let read = Arc::new(Mutex::default());
    let evaluation =
        Evaluation::new(situation.clone(), &settings.facts).noting_annotations(read.clone());
    let ask_all = |ask: &dyn Fn(&mut dyn Policy, &Node) -> Result<(), Failure>| {
        let mut policy = (plugin.fresh)(Some(&evaluation));
        for node in situation.staying().filter(|node| plugin.applies_to(node, situation.now)) {
            if let Err(Failure::Crash(_) | Failure::OutOfTime(_)) = ask(policy.as_mut(), node) {
                return;
            }
        }
    };
    let registration = &plugin.registration;
    if !registration.proposes.is_empty() {
        ask_all(&|policy, node| policy.reasons(&evaluation, node, &mut Proposals::default()));
    }
    for reason in &registration.vetoes {
        ask_all(&|policy, node| policy.veto(&evaluation, node, reason, &mut Ruling::default()));
    }
    if Hook::Prepare.is_registered(registration) {
        for reason in &Reason::BUDGETED {
            ask_all(&|policy, node| {
                policy.prepare(&evaluation, node, reason, &mut Checklist::default())
            });
        }
    }
    if registration.scores {
        for reason in &Reason::BUDGETED {
            ask_all(&|policy, node| {
                policy.score(&evaluation, node, reason, &mut Rating::default())
            });
        }
    }
    std::mem::take(&mut read.lock().unwrap_or_else(PoisonError::into_inner))
}
