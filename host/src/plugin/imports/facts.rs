//! The interface `facts`.

use serde_json::Value;
use wasmtime::component::Resource;
use wasmtime::{Result, format_err};

use super::FUEL_PER_ITEM;
use crate::cluster::FactValue;
use crate::plugin::bindings::facts as wit;
use crate::plugin::state::State;

type Fact = Resource<wit::Fact>;

impl wit::Host for State {}

impl State {
    /// Only a fact that has a value gets a handle.
    fn fact_at(&self, fact: &Fact) -> Result<&FactValue> {
        self.evaluation()?.read_fact(fact.rep() as usize).read().map_err(|cause| format_err!(cause))
    }

    fn value_at(&self, fact: &Fact, pointer: &str) -> Result<Option<&Value>> {
        self.host_fuel.charge(FUEL_PER_ITEM * pointer.len());
        Ok(self.fact_at(fact)?.json.pointer(pointer))
    }

    fn copy_value(&self, value: &Value) -> wit::Value {
        self.host_fuel.charge(FUEL_PER_ITEM);
        match value {
            Value::Null => wit::Value::Nothing,
            Value::Bool(flag) => wit::Value::Boolean(*flag),
            Value::Number(number) => number.as_i64().map_or_else(
                || wit::Value::Number(number.as_f64().unwrap_or_default()),
                wit::Value::Integer,
            ),
            Value::String(text) => wit::Value::Text(self.copy(text)),
            Value::Array(items) => wit::Value::Items(items.len() as u32),
            Value::Object(members) => wit::Value::Members(members.len() as u32),
        }
    }
}

impl wit::HostFact for State {
    fn get(&mut self, fact: Fact, pointer: String) -> Result<Option<wit::Value>> {
        Ok(self.value_at(&fact, &pointer)?.map(|value| self.copy_value(value)))
    }

    fn items(&mut self, fact: Fact, pointer: String) -> Result<Vec<wit::Value>> {
        Ok(match self.value_at(&fact, &pointer)? {
            Some(Value::Array(items)) => items.iter().map(|item| self.copy_value(item)).collect(),
            Some(Value::Object(members)) => {
                members.values().map(|item| self.copy_value(item)).collect()
            }
            _ => Vec::new(),
        })
    }

    fn keys(&mut self, fact: Fact, pointer: String) -> Result<Vec<String>> {
        let members = self.value_at(&fact, &pointer)?.and_then(Value::as_object);
        Ok(members.into_iter().flatten().map(|(key, _)| self.copy(key)).collect())
    }

    fn find(&mut self, fact: Fact, namespace: String, name: String) -> Result<Option<String>> {
        let place = self.fact_at(&fact)?.place_of(self.paid(&namespace), self.paid(&name));
        Ok(place.map(|place| format!("/{place}")))
    }

    fn json(&mut self, fact: Fact, pointer: String) -> Result<Option<String>> {
        let json = self.value_at(&fact, &pointer)?.map(Value::to_string);
        self.host_fuel.charge(FUEL_PER_ITEM * json.as_ref().map_or(0, String::len));
        Ok(json)
    }

    fn drop(&mut self, _: Fact) -> Result<()> {
        Ok(())
    }
}
