//! Node classes and settings files, which the kubelet's shutdown settings come from.

use std::sync::Arc;

use super::catalog::aws::ClassSizing;
use super::{Labels, Origin, Text};
use crate::karpenter::Provider;
use crate::kubelet::Declaration;

/// A `nodeClassRef`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ClassRef {
    pub(crate) provider: Provider,
    pub(crate) kind: Text,
    pub(crate) name: Text,
}

/// An `EC2NodeClass`, without its user data.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct NodeClass {
    pub(crate) name: Text,
    pub(crate) annotations: Labels,
    /// Whether an API server has stored the class, in which case its CRD knows every field that it
    /// has.
    pub(crate) is_stored: bool,
    pub(crate) declaration: Declaration,
    pub(crate) sizing: Arc<ClassSizing>,
    pub(crate) images: ClassImages,
    pub(crate) origin: Origin,
}

/// The images that a node class selects.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct ClassImages {
    /// Each of its `amiSelectorTerms` in words, such as `alias al2023@latest`.
    pub(crate) selectors: Vec<String>,
    /// The ids in its status.
    pub(crate) resolved: Vec<Text>,
}

impl NodeClass {
    pub(crate) const KIND: &str = "EC2NodeClass";

    pub(crate) fn label(&self) -> String {
        format!("{}/{}", Self::KIND, self.name)
    }

    /// Whether this is a manifest with shutdown settings in `spec.kubelet`, which not every CRD has.
    pub(crate) fn needs_shutdown_fields(&self) -> bool {
        let mut assignments = self.declaration.assignments.iter();
        !self.is_stored && assignments.any(|assignment| assignment.location == "spec.kubelet")
    }
}

/// Settings that were given on their own.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct SettingsFile {
    /// Whether the user named the file, so that it is meant for every node. One that was only found
    /// in a folder is not.
    pub(crate) is_named: bool,
    pub(crate) declaration: Declaration,
    pub(crate) origin: Origin,
}

impl SettingsFile {
    pub(crate) fn name(&self) -> &str {
        self.origin.file.as_deref().unwrap_or_default()
    }
}
