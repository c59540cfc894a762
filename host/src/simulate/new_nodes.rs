//! What a replacement has in place of what its old node had, such as a newer kubelet.

use serde_json::Value;

use crate::cluster::{Cluster, Fact, Field, FieldValues, Kind, Labels, Machine, Node, Step};
use crate::input::values_at;

/// One field of every new Node or NodeClaim.
pub(super) struct Change {
    field: Field,
    value: Value,
    /// The plugins' fields that lie around it or within it.
    read: Vec<Field>,
}

impl Change {
    pub(super) fn new(cluster: &Cluster, field: &str, value: &Value) -> Result<Self, String> {
        let field = Field::parse(field).map_err(|error| error.to_string())?;
        if !matches!(field.kind, Kind::Node | Kind::NodeClaim)
            || field.pointer.0.contains(&Step::Any)
        {
            return Err(format!("{field} is not one field of a node or a nodeclaim"));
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
            read.iter().find(|each| shared(each).iter().any(|(_, step)| *step == Step::Any))
        {
            return Err(format!(
                "a plugin reads {wide}, so give new nodes the whole of what its * runs over"
            ));
        }
        let change = Self { field, value: value.clone(), read };
        let has_kind = |fact: &Fact| {
            fact.source.objects().and_then(super::facts::kind_of) == Some(change.field.kind)
        };
        let is_in_fact = cluster.facts().iter().any(has_kind);
        if change.read.is_empty() && change.metadata().is_none() && !is_in_fact {
            let field = change.field;
            return Err(format!(
                "{field} is no label or annotation, and no plugin reads it, so it would change nothing; write a / within a key as ~1"
            ));
        }
        Ok(change)
    }

    /// Whether it is a label and not an annotation, and its key.
    fn metadata(&self) -> Option<(bool, &str)> {
        let [Step::Key(top), Step::Key(map), Step::Key(key)] = &self.field.pointer.0[..] else {
            return None;
        };
        (top == "metadata" && (map == "labels" || map == "annotations"))
            .then_some((map == "labels", key))
    }

    pub(super) fn apply(&self, node: &mut Node) {
        if let Some((true, key)) = self.metadata() {
            node.labels = self.set_in(&node.labels, key);
        }
        let machine = match self.field.kind {
            Kind::Node => node.object_mut().map(|object| &mut object.machine),
            _ => node.claim_mut().map(|claim| &mut claim.machine),
        };
        machine.into_iter().for_each(|machine| self.apply_to(machine));
    }

    /// For the object as a fact has it.
    pub(super) fn apply_to_json(&self, kind: Kind, object: &mut Value) {
        if self.field.kind == kind && self.metadata().is_none() {
            *self.field.pointer.0.iter().fold(object, member) = self.value.clone();
        }
    }

    fn set_in(&self, map: &Labels, key: &str) -> Labels {
        let text = self.value.as_str().map_or_else(|| self.value.to_string(), String::from);
        map.with(key, (!self.value.is_null()).then_some(&text))
    }

    fn apply_to(&self, machine: &mut Machine) {
        match self.metadata() {
            Some((true, key)) => machine.labels = self.set_in(&machine.labels, key),
            Some((false, key)) => machine.annotations = self.set_in(&machine.annotations, key),
            None => {}
        }
        let (own, mut values) = (&self.field.pointer.0, machine.fields.0.to_vec());
        for Field { text, pointer, .. } in &self.read {
            let old = values.extract_if(.., |(each, _)| each == text).last();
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

/// It is made if it is missing.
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
