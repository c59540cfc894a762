//! Where an object was found, and what `lint` needs beyond what a plan does.

use std::sync::Arc;

use super::{Labels, Text};
use crate::karpenter::Behaviour;

/// Where an object was found. All origins are equal, so that two copies of an object are equal
/// wherever they were found.
#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct Origin {
    /// This is `None` for an object of a live cluster.
    pub(crate) file: Option<Text>,
    pub(crate) line: u64,
    /// The object's `resourceVersion`.
    pub version: Option<u64>,
    /// The lines of a NodePool's fields, by paths such as `spec.disruption.budgets[0]`.
    pub(crate) fields: Option<Arc<[(String, u64)]>>,
    /// The object's annotation [`Self::SILENCES`]. Every pod has an origin, so this is a thin
    /// pointer to save memory.
    pub(crate) silences: Option<Arc<String>>,
}

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Origin {
    pub(crate) const SILENCES: &str = "mortise/lint-ignore";

    /// The line of the field at `path`, or else of the nearest field around it, or else of the
    /// object.
    pub(crate) fn line_of(&self, path: &str) -> u64 {
        let is_around = |field: &str| {
            path.strip_prefix(field)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let around = self
            .fields
            .iter()
            .flat_map(|fields| fields.iter())
            .filter(|(field, _)| is_around(field));
        around.max_by_key(|(field, _)| field.len()).map_or(self.line, |(_, line)| *line)
    }
}

/// How a NodePool was written, and what is wrong with that. Two spellings are equal unless only one
/// is unreadable, so that copies of a pool that mean the same are equal.
#[derive(Debug, Clone, Default)]
pub(crate) struct Spelling {
    pub(crate) flaws: Vec<Flaw>,
    pub(crate) strays: Vec<StrayField>,
    /// The paths in `spec.disruption` whose values are variables.
    pub(crate) variables: Vec<String>,
    /// This is `None` if there is no flaw.
    pub(crate) corrected: Option<Box<Correction>>,
    /// A flaw outside the pool's budgets that leaves no way to plan the pool.
    pub(crate) unreadable: Option<Flaw>,
}

/// A NodePool's `spec.disruption` with every flaw corrected.
#[derive(Debug, Clone)]
pub(crate) struct Correction {
    pub(crate) disruption: serde_json::Value,
    /// Its budgets, if it lists some and they have no variables.
    pub(crate) budgets: Option<Vec<super::Budget>>,
    /// What the corrected copy cannot say by itself.
    pub(crate) remarks: Vec<String>,
}

impl Spelling {
    pub(crate) fn misspelt(&self) -> Option<&Flaw> {
        self.flaws.iter().find(|flaw| flaw.kind == FlawKind::Misspelt)
    }

    /// Forgives a missing `consolidateAfter`, and takes it out of the fix, because a patch leaves
    /// that field to its base.
    pub(crate) fn take_as_patch(&mut self) {
        let lack = FlawKind::Needs(Behaviour::OptionalConsolidateAfter);
        if self.flaws.extract_if(.., |flaw| flaw.kind == lack).count() > 0
            && let Some(members) =
                self.corrected.as_mut().and_then(|corrected| corrected.disruption.as_object_mut())
        {
            members.remove("consolidateAfter");
        }
    }
}

impl PartialEq for Spelling {
    fn eq(&self, other: &Self) -> bool {
        self.unreadable.is_some() == other.unreadable.is_some()
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Flaw {
    pub(crate) kind: FlawKind,
    pub(crate) path: String,
    pub(crate) cause: String,
}

/// A key that a NodePool does not have at that path, and that has nothing to do with
/// `spec.disruption`.
#[derive(Debug, Clone)]
pub(crate) struct StrayField {
    pub(crate) path: String,
    pub(crate) cause: String,
    pub(crate) advice: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FlawKind {
    /// The API server refuses the NodePool.
    Rejected,
    /// A key in `spec.disruption` that is refused, and changes no plan.
    UnknownKey,
    /// A key that is refused, so that a plan passes over what it was meant to say.
    Misspelt,
    /// The API server takes the value, and Karpenter cannot parse it.
    Unparsable,
    /// Only the releases with this behaviour take the NodePool.
    Needs(Behaviour),
    /// The releases with this behaviour refuse the NodePool.
    RejectedWith(Behaviour),
}

/// A Deployment or the like, with the labels and annotations of its pod template.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct Workload {
    pub(crate) kind: Text,
    pub(crate) namespace: Text,
    pub(crate) name: Text,
    pub(crate) replicas: Option<u32>,
    pub(crate) labels: Labels,
    pub(crate) annotations: Labels,
    /// The keys of those annotations whose values are no strings.
    pub(crate) unquoted: Vec<Text>,
    /// The annotations of the workload itself, which its pods do not get.
    pub(crate) own_annotations: Labels,
    /// The names of its pods' PersistentVolumeClaims.
    pub(crate) volume_claims: Vec<Text>,
    /// This is `None` for any other kind.
    pub(crate) deployment: Option<Arc<super::Deployment>>,
    pub(crate) origin: Origin,
}
