//! What the reader of a live cluster may ask of an [`Input`], and add to it.
//!
//! That reader needs a Kubernetes client, which `input` does not have. This is all that joins the two.

use std::sync::Arc;

use super::reader::Source;
use super::{Fault, Input, InputError};
use crate::cluster::{Catalog, Fact, FactSource, Installation, Objects, Purpose};
use crate::time::Time;

/// A cluster that [`Input::live`] can read. `Connection` is one, with the feature `kubernetes`.
pub trait LiveCluster {
    /// Adds the cluster's objects and facts to the input.
    #[doc(hidden)]
    fn read_into(
        &self,
        input: &mut Input,
        progress: impl FnMut(&str, usize) + Send,
    ) -> Result<(), InputError>;
}

impl Input {
    #[doc(hidden)]
    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// Whether plugins or their safety limits count the controller's history.
    #[doc(hidden)]
    pub fn needs_history(&self) -> bool {
        self.needs_history
    }

    /// The catalog that a config or a flag names, or else the one that was set last.
    #[doc(hidden)]
    pub fn catalog(&self) -> Option<&Catalog> {
        self.catalog.as_deref()
    }

    /// Copies the NodePools, NodeClaims, Nodes and node classes so far, with Karpenter's own pods.
    #[doc(hidden)]
    pub fn machines(&self) -> Objects {
        self.object_set.machines()
    }

    #[doc(hidden)]
    pub fn facts_to_fetch(&self) -> impl Iterator<Item = &Arc<FactSource>> {
        let facts = &self.facts;
        facts
            .sources
            .iter()
            .filter(|source| facts.fetched.iter().all(|fact| fact.source != **source))
    }

    /// Names the server in the error for an input with no objects.
    #[doc(hidden)]
    pub fn add_server(&mut self, url: &str) {
        self.given.push(url.into());
    }

    /// Adds the objects in one reply of the server at `url`.
    #[doc(hidden)]
    pub fn add_page(&mut self, url: &str, json: &str) -> Result<(), Fault> {
        self.read(url, json.as_bytes(), Source::Live)
    }

    #[doc(hidden)]
    pub fn add_facts(&mut self, facts: Vec<Fact>) {
        self.facts.fetched.extend(facts);
    }

    /// Records that only Karpenter's pods are listed, so that no node is taken to be empty.
    #[doc(hidden)]
    pub fn note_pods_left_out(&mut self) {
        self.lacks_pods = true;
    }

    #[doc(hidden)]
    pub fn set_catalog(&mut self, catalog: Arc<Catalog>) {
        self.catalog = Some(catalog);
    }

    #[doc(hidden)]
    pub fn set_installation(&mut self, installation: Installation) {
        self.installation = Some(installation);
    }

    #[doc(hidden)]
    pub fn set_read_at(&mut self, time: Time) {
        self.read_at = Some(time);
    }

    /// Adds a sentence to [`Cluster::omissions`](crate::cluster::Cluster::omissions).
    #[doc(hidden)]
    pub fn warn(&mut self, warning: impl std::fmt::Display) {
        self.warnings.push(warning.to_string());
    }
}
