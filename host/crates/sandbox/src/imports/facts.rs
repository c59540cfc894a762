//! The interface `facts`.

use mortise_engine::cluster::{FactValue, Part, Shape};
use mortise_engine::plan::FactIndex;
use wasmtime::component::Resource;
use wasmtime::{Result, format_err};

use super::FUEL_PER_ITEM;
use crate::bindings::facts as wit;
use crate::state::State;

type Fact = Resource<wit::Fact>;

impl wit::Host for State {}

impl State {
    /// Only a fact that has a value gets a handle.
    fn fact_at(&self, fact: &Fact) -> Result<&FactValue> {
        let fact_index = FactIndex::new(fact.rep() as usize);
        self.evaluation()?.read_fact(fact_index).read().map_err(|cause| format_err!(cause))
    }

    fn value_at(&self, fact: &Fact, pointer: &str) -> Result<Option<Part<'_>>> {
        self.host_fuel.charge(FUEL_PER_ITEM * pointer.len());
        Ok(self.fact_at(fact)?.root().pointer(pointer))
    }

    fn copy_value(&self, value: Part<'_>) -> wit::Value {
        self.host_fuel.charge(FUEL_PER_ITEM);
        match value.shape() {
            Shape::Null => wit::Value::Nothing,
            Shape::Bool(flag) => wit::Value::Boolean(flag),
            Shape::Number(number) => number.as_i64().map_or_else(
                || wit::Value::Number(number.as_f64().unwrap_or_default()),
                wit::Value::Integer,
            ),
            Shape::Text(text) => wit::Value::Text(self.copy(&text)),
            Shape::List { length } => wit::Value::Items(length as u32),
            Shape::Object { length } => wit::Value::Members(length as u32),
        }
    }
}

impl wit::HostFact for State {
    fn get(&mut self, fact: Fact, pointer: String) -> Result<Option<wit::Value>> {
        Ok(self.value_at(&fact, &pointer)?.map(|value| self.copy_value(value)))
    }

    fn items(&mut self, fact: Fact, pointer: String) -> Result<Vec<wit::Value>> {
        let values = self.value_at(&fact, &pointer)?.into_iter().flat_map(Part::values);
        Ok(values.map(|value| self.copy_value(value)).collect())
    }

    fn keys(&mut self, fact: Fact, pointer: String) -> Result<Vec<String>> {
        let keys = self.value_at(&fact, &pointer)?.into_iter().flat_map(Part::keys);
        Ok(keys.map(|key| self.copy(&key)).collect())
    }

    fn find(&mut self, fact: Fact, namespace: String, name: String) -> Result<Option<String>> {
        let item_index =
            self.fact_at(&fact)?.index_of(self.charge_for(&namespace), self.charge_for(&name));
        Ok(item_index.map(|item_index| format!("/{item_index}")))
    }

    fn json(&mut self, fact: Fact, pointer: String) -> Result<Option<String>> {
        let json = self.value_at(&fact, &pointer)?.map(|value| value.json().to_owned());
        self.host_fuel.charge(FUEL_PER_ITEM * json.as_ref().map_or(0, String::len));
        Ok(json)
    }

    fn drop(&mut self, _: Fact) -> Result<()> {
        Ok(())
    }
}
