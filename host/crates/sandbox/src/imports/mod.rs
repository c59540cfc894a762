//! The host's side of the interfaces that plugins import.
//!
//! A handle to a node, a pod, a pool or a disruption is its index in the snapshot, so handing one
//! out allocates nothing. Each function charges fuel for the bytes and items that it goes through.

mod answers;
mod command;
mod evaluation;
mod facts;
mod log;
mod node;
mod pod;
pub(super) mod pod_classes;
mod query;
mod rollout;
mod setup;
mod sight;
pub(super) mod time;
pub(super) mod wasi;

use mortise_engine::cluster::annotations::LEFT_OUT;
use mortise_engine::cluster::{FieldValues, Kind, Labels, Node, NodePool, Pod, Reason};
use mortise_engine::plan::Read;
use wasmtime::component::Resource;
use wasmtime::{Result, bail, format_err};

use super::bindings::cluster as wit;
use super::limits::FUEL_PER_ITEM;
use super::log::clip;
use super::resources::{HeldSelector, PodQuery};
use super::state::State;

/// The cost of putting a pod's workload into words.
const FUEL_PER_WORKLOAD: usize = 10 * FUEL_PER_ITEM;

impl wit::Host for State {
    fn is_bound_by(&mut self, reason: String, reasons: Vec<String>) -> Result<bool> {
        self.host_fuel.charge(FUEL_PER_ITEM * reasons.len());
        let named = |name: &String| Reason::named(self.charge_for(name));
        Ok(named(&reason).is_bound_by(&reasons.iter().map(named).collect::<Vec<_>>()))
    }

    fn parse_quantity(&mut self, text: String) -> Result<Option<(u64, u16)>> {
        let thousandths = mortise_engine::input::parse_quantity(self.charge_for(&text));
        Ok(thousandths.and_then(|all| Some(((all / 1000).try_into().ok()?, (all % 1000) as u16))))
    }
}

pub(super) fn borrow<T: 'static>(index: usize) -> Resource<T> {
    Resource::new_borrow(index as u32)
}

/// A handle to a resource of which an instance has just one.
pub(super) fn singleton<T: 'static>() -> Resource<T> {
    borrow(0)
}

fn own<T: 'static>(index: usize) -> Resource<T> {
    Resource::new_own(index as u32)
}

/// Unwraps what a handle stands for. wasmtime lets a guest use only the handles that it was given,
/// so the error is not expected.
fn resolved<T>(item: Option<T>) -> Result<T> {
    item.ok_or_else(|| format_err!("it used a handle that is not valid"))
}

impl State {
    fn node_at(&self, handle: &Resource<wit::Node>) -> Result<&Node> {
        self.part_of_node_at(handle, Read::Node)
    }

    /// Returns a node of which the caller reads only this much.
    fn part_of_node_at(&self, handle: &Resource<wit::Node>, read: Read) -> Result<&Node> {
        let evaluation = self.evaluation()?;
        let node = resolved(evaluation.cluster_unwatched().nodes().get(handle.rep() as usize))?;
        evaluation.note_of(node, read);
        Ok(node)
    }

    /// Returns the labels of a node, of which the caller reads only those with these keys.
    fn labels_at<'a>(
        &self,
        handle: &Resource<wit::Node>,
        keys: impl IntoIterator<Item = &'a str>,
    ) -> Result<&Labels> {
        let node = self.part_of_node_at(handle, Read::Labels)?;
        if self.registration.keeps_no_notes {
            for key in keys {
                self.evaluation()?.note_label(node, key);
            }
        }
        Ok(&node.labels)
    }

    fn pool_at(&self, handle: &Resource<wit::Pool>) -> Result<&NodePool> {
        resolved(self.evaluation()?.cluster().pools().get(handle.rep() as usize))
    }

    fn pod_at(&self, handle: &Resource<wit::Pod>) -> Result<&Pod> {
        Ok(self.node_and_pod_at(handle)?.1)
    }

    fn node_and_pod_at(&self, handle: &Resource<wit::Pod>) -> Result<(Option<&Node>, &Pod)> {
        let evaluation = self.evaluation()?;
        let (node, pod) = resolved(evaluation.cluster_unwatched().pod(handle.rep() as usize))?;
        match node {
            Some(node) => evaluation.note_of(node, Read::Node),
            None => evaluation.note(Read::Cluster),
        }
        Ok((node, pod))
    }

    /// Pays for a string that the guest passed in.
    fn charge_for<'a>(&self, text: &'a str) -> &'a str {
        self.host_fuel.charge(text.len());
        text
    }

    /// Pays for a message of the guest's, and cuts it to length.
    pub(super) fn accept_message(&self, message: String) -> String {
        self.charge_for(&message);
        clip(message)
    }

    /// Pays for a string that goes to the guest.
    fn copy(&self, text: &str) -> String {
        self.host_fuel.charge(FUEL_PER_ITEM + text.len());
        text.into()
    }

    fn copy_some(&self, text: Option<&str>) -> Option<String> {
        text.map(|text| self.copy(text))
    }

    /// No answer may rest on a value that a dump has left out.
    fn check_annotation(key: &str, value: &str) -> Result<()> {
        if value == LEFT_OUT {
            bail!(
                "it read the annotation {key:?}, whose value the dump leaves out; dump again with this config, or with --keep-annotations {key}"
            );
        }
        Ok(())
    }

    /// Notes that the guest has read an annotation, and refuses a value that the dump left out.
    /// `values` are those that the key has on the objects that the guest asked about.
    fn read_annotation<'a>(
        &self,
        key: &str,
        values: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        for value in values {
            self.evaluation()?.note_annotation_read(Some(key));
            Self::check_annotation(key, value)?;
        }
        Ok(())
    }

    fn copy_annotation(&self, key: &str, value: Option<&str>) -> Result<Option<String>> {
        self.read_annotation(self.charge_for(key), value)?;
        Ok(self.copy_some(value))
    }

    fn copy_annotations(&self, all: &Labels) -> Result<Vec<(String, String)>> {
        self.evaluation()?.note_annotation_read(None);
        for (key, value) in all.iter() {
            Self::check_annotation(key, value)?;
        }
        Ok(self.copy_pairs(all))
    }

    fn copy_pairs(&self, pairs: &Labels) -> Vec<(String, String)> {
        pairs.iter().map(|(key, value)| (self.copy(key), self.copy(value))).collect()
    }

    fn handles<T: 'static>(&self, indexes: impl Iterator<Item = usize>) -> Vec<Resource<T>> {
        let handles: Vec<_> = indexes.map(own).collect();
        self.host_fuel.charge(FUEL_PER_ITEM * handles.len());
        handles
    }

    /// Reads an extra field of one of `objects`, which are those that a handle stands for. A node's
    /// handle stands for its Node and its NodeClaim, either of which may be missing.
    fn read_field(
        &self,
        field: &str,
        objects: &[(Kind, Option<&FieldValues>)],
    ) -> Result<Vec<String>> {
        // The snapshot also keeps the fields of other plugins, which this one may not read.
        let mut fields = self.registration.fields.iter();
        let Some(registered) =
            fields.find(|registered| &*registered.text == self.charge_for(field))
        else {
            bail!("it read the field {field:?}, which it did not register");
        };
        let Some((_, values)) = objects.iter().find(|(kind, _)| *kind == registered.kind) else {
            bail!("it read the field {field:?} of another kind of object");
        };
        let Some(values) = values else { return Ok(Vec::new()) };
        Ok(values.get(field).map(|json| self.copy(json)).collect())
    }
}
