//! How a replacement differs from its old node, such as by a newer kubelet.

use serde_json::Value;

use super::error::SimulationError;
use crate::cluster::{Cluster, Fact, Field, FieldValues, Kind, Labels, Machine, Node, Step};
use crate::input::values_at;

/// One field of every new Node or NodeClaim.
pub(super) struct Change {
    field: Field,
    value: Value,
    /// The plugins' fields that lie around it or within it.
    read: Vec<Field>,
}

enum MetadataKey<'a> {
    Label(&'a str),
    Annotation(&'a str),
}

impl Change {
    pub(super) fn new(
        cluster: &Cluster,
        field: &str,
        value: &Value,
    ) -> Result<Self, SimulationError> {
        let field = Field::parse(field)?;
        if !matches!(field.kind, Kind::Node | Kind::NodeClaim)
            || field.pointer.0.contains(&Step::Any)
        {
            return Err(SimulationError::NotOneField(field));
        }
        let shared =
            |other: &Field| field.pointer.0.iter().zip(other.pointer.0.clone()).collect::<Vec<_>>();
        let meets = |other: &&Field| {
            other.kind == field.kind
                && shared(other).iter().all(|(own, step)| *own == step || *step == Step::Any)
        };
        let read: Vec<Field> = cluster.fields().iter().filter(meets).cloned().collect();
        // Only the values of such a field are kept, and not which key each had.
        if let Some(wide) =
            read.iter().find(|other| shared(other).iter().any(|(_, step)| *step == Step::Any))
        {
            return Err(SimulationError::WithinWildcard(wide.clone()));
        }
        let change = Self { field, value: value.clone(), read };
        let has_kind = |fact: &Fact| {
            fact.source.objects().and_then(super::facts::kind_of) == Some(change.field.kind)
        };
        let is_in_fact = cluster.facts().iter().any(has_kind);
        if change.read.is_empty() && change.metadata().is_none() && !is_in_fact {
            return Err(SimulationError::UnreadField(change.field));
        }
        Ok(change)
    }

    /// Returns the label or the annotation that the field is, if it is either.
    fn metadata(&self) -> Option<MetadataKey<'_>> {
        let [Step::Key(top), Step::Key(map), Step::Key(key)] = &self.field.pointer.0[..] else {
            return None;
        };
        match (top.as_str(), map.as_str()) {
            ("metadata", "labels") => Some(MetadataKey::Label(key)),
            ("metadata", "annotations") => Some(MetadataKey::Annotation(key)),
            _ => None,
        }
    }

    pub(super) fn apply(&self, node: &mut Node) {
        if let Some(MetadataKey::Label(key)) = self.metadata() {
            node.labels = self.set_in(&node.labels, key);
        }
        let machine = match self.field.kind {
            Kind::Node => node.object_mut().map(|object| &mut object.machine),
            _ => node.claim_mut().map(|claim| &mut claim.machine),
        };
        if let Some(machine) = machine {
            self.apply_to(machine);
        }
    }

    /// Applies the change to an object as a fact has it.
    pub(super) fn apply_to_json(&self, kind: Kind, object: &mut Value) {
        if self.field.kind == kind && self.metadata().is_none() {
            *self.field.pointer.0.iter().fold(object, member) = self.value.clone();
        }
    }

    fn set_in(&self, map: &Labels, key: &str) -> Labels {
        match &self.value {
            Value::Null => map.with(key, None),
            Value::String(text) => map.with(key, Some(text)),
            other => map.with(key, Some(&other.to_string())),
        }
    }

    fn apply_to(&self, machine: &mut Machine) {
        match self.metadata() {
            Some(MetadataKey::Label(key)) => machine.labels = self.set_in(&machine.labels, key),
            Some(MetadataKey::Annotation(key)) => {
                machine.annotations = self.set_in(&machine.annotations, key)
            }
            None => {}
        }
        let (own, mut values) = (&self.field.pointer.0, machine.fields.0.to_vec());
        // A plugin's field lies around the changed one or within it, so `below` or `within` is empty.
        for Field { text, pointer, .. } in &self.read {
            let old = values.extract_if(.., |(field, _)| field == text).last();
            let mut whole =
                old.and_then(|(_, json)| serde_json::from_str(&json).ok()).unwrap_or_default();
            let below = own.get(pointer.0.len()..).unwrap_or_default();
            *below.iter().fold(&mut whole, member) = self.value.clone();
            let within = pointer.0.get(own.len()..).unwrap_or_default();
            values_at(&whole, within, &mut |value| {
                values.push((text.clone(), value.to_string().into()))
            });
        }
        machine.fields = FieldValues(values.into());
    }
}

/// Returns a member of a value, and makes it if it is missing.
fn member<'a>(value: &'a mut Value, step: &Step) -> &'a mut Value {
    let Step::Key(key) = step else { return value };
    match key.parse::<usize>().ok().filter(|index| value.get(index).is_some()) {
        Some(index) => &mut value[index],
        None => {
            if !value.is_object() {
                *value = Value::Null;
            }
            &mut value[key]
        }
    }
}
