//! The host's side of the interfaces that plugins import.
//!
//! A handle to a node, a pod, a pool or a disruption is its index in the snapshot, so handing one
//! out allocates nothing. Each function charges fuel for the bytes and items that it goes through.

mod command;
mod evaluation;
mod facts;
mod log;
mod node;
mod pod;
mod query;
mod rollout;
mod setup;
pub(super) mod time;
pub(super) mod wasi;

use wasmtime::component::Resource;
use wasmtime::{Result, bail, format_err};

use super::bindings::cluster as wit;
use super::limits::FUEL_PER_ITEM;
use super::log::clip;
use super::resources::{HeldSelector, PodQuery};
use super::state::State;
use crate::cluster::annotations::LEFT_OUT;
use crate::cluster::{FieldValues, Kind, Labels, Node, NodePool, Pod, Reason};

/// For putting a pod's workload into words.
const FUEL_PER_WORKLOAD: usize = 10 * FUEL_PER_ITEM;

impl wit::Host for State {
    fn is_bound_by(&mut self, reason: String, reasons: Vec<String>) -> Result<bool> {
        self.host_fuel.charge(FUEL_PER_ITEM * reasons.len());
        let named = |name: &String| Reason::named(self.paid(name));
        Ok(named(&reason).is_bound_by(&reasons.iter().map(named).collect::<Vec<_>>()))
    }

    fn parse_quantity(&mut self, text: String) -> Result<Option<(u64, u16)>> {
        let thousandths = crate::input::parse_quantity(self.paid(&text));
        Ok(thousandths.and_then(|all| Some(((all / 1000).try_into().ok()?, (all % 1000) as u16))))
    }
}

pub(super) fn borrow<T: 'static>(index: usize) -> Resource<T> {
    Resource::new_borrow(index as u32)
}

/// A handle to a resource of which an instance has just one.
pub(super) fn only<T: 'static>() -> Resource<T> {
    borrow(0)
}

fn own<T: 'static>(index: usize) -> Resource<T> {
    Resource::new_own(index as u32)
}

/// wasmtime lets a guest use only handles that it was given, so this is not expected.
fn found<T>(item: Option<T>) -> Result<T> {
    item.ok_or_else(|| format_err!("it used a handle that is not valid"))
}

impl State {
    fn node_at(&self, handle: &Resource<wit::Node>) -> Result<&Node> {
        found(self.evaluation()?.cluster().nodes().get(handle.rep() as usize))
    }

    fn pool_at(&self, handle: &Resource<wit::Pool>) -> Result<&NodePool> {
        found(self.evaluation()?.cluster().pools().get(handle.rep() as usize))
    }

    fn pod_at(&self, handle: &Resource<wit::Pod>) -> Result<(Option<&Node>, &Pod)> {
        found(self.evaluation()?.cluster().pod(handle.rep() as usize))
    }

    /// Pays for a string that the guest passed in.
    fn paid<'a>(&self, text: &'a str) -> &'a str {
        self.host_fuel.charge(text.len());
        text
    }

    /// Pays for a message of the guest's, and cuts it to length.
    pub(super) fn message(&self, message: String) -> String {
        self.paid(&message);
        clip(message)
    }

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
        self.read_annotation(self.paid(key), value)?;
        Ok(self.copy_some(value))
    }

    fn copy_annotations(&self, all: &Labels) -> Result<Vec<(String, String)>> {
        self.evaluation()?.note_annotation_read(None);
        all.iter().try_for_each(|(key, value)| Self::check_annotation(key, value))?;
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

    /// The snapshot also keeps the fields of other plugins, which this one may not read.
    fn read_field<'a>(
        &self,
        field: &str,
        values_of: impl FnOnce(Kind) -> Option<Option<&'a FieldValues>>,
    ) -> Result<Vec<String>> {
        let Some(registered) =
            self.registration.fields.iter().find(|each| &*each.text == self.paid(field))
        else {
            bail!("it read the field {field:?}, which it did not register");
        };
        let Some(values) = values_of(registered.kind) else {
            bail!("it read the field {field:?} of another kind of object");
        };
        Ok(values
            .into_iter()
            .flat_map(|values| values.get(field))
            .map(|json| self.copy(json))
            .collect())
    }
}
