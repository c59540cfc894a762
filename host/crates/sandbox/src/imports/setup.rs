//! The interface `setup`.

use mortise_engine::cluster::{Field, Reason};
use mortise_engine::time::Duration;
use wasmtime::component::Resource;
use wasmtime::{Result, bail, format_err};

use super::FUEL_PER_ITEM;
use crate::bindings::setup;
use crate::state::State;

/// Each reason adds a queue to every plan, and each field a value to every pod.
const MOST_ENTRIES: usize = 64;

type Description = Resource<setup::Description>;
type Registration = Resource<setup::Registration>;

impl setup::Host for State {}

impl setup::HostDescription for State {
    fn identify(&mut self, _: Description, name: String, version: String) -> Result<()> {
        self.description.name = self.accept_message(name);
        self.description.version = self.accept_message(version);
        Ok(())
    }

    fn summary(&mut self, _: Description, text: String) -> Result<()> {
        self.description.summary = self.accept_message(text);
        Ok(())
    }

    fn settings_schema(&mut self, _: Description, json: String) -> Result<()> {
        self.host_fuel.charge(FUEL_PER_ITEM * json.len());
        let schema = serde_json::from_str(&json);
        self.description.schema =
            Some(schema.map_err(|error| format_err!("its settings schema is not JSON: {error}"))?);
        Ok(())
    }

    fn drop(&mut self, _: Description) -> Result<()> {
        Ok(())
    }
}

fn register<T: PartialEq>(entries: &mut Vec<T>, entry: T, what: &str) -> Result<()> {
    if !entries.contains(&entry) {
        entries.push(entry);
    }
    if entries.len() > MOST_ENTRIES {
        bail!("it registered more than {MOST_ENTRIES} {what}");
    }
    Ok(())
}

impl setup::HostRegistration for State {
    fn propose(&mut self, _: Registration, reason: String) -> Result<()> {
        let reason = Reason::named(&self.accept_message(reason));
        register(&mut self.registration.proposes, reason, "reasons")
    }

    fn veto(&mut self, _: Registration, reason: String) -> Result<()> {
        let reason = Reason::named(&self.accept_message(reason));
        register(&mut self.registration.vetoes, reason, "vetoes")
    }

    fn score(&mut self, _: Registration) -> Result<()> {
        self.registration.scores = true;
        Ok(())
    }

    fn prepare(&mut self, _: Registration, reason: String) -> Result<()> {
        let reason = Reason::named(&self.accept_message(reason));
        register(&mut self.registration.prepares, reason, "reasons to prepare for")
    }

    fn start_successors(&mut self, _: Registration) -> Result<()> {
        self.registration.starts_successors = true;
        Ok(())
    }

    fn ask_owners(&mut self, _: Registration) -> Result<()> {
        self.registration.asks_owners = true;
        Ok(())
    }

    fn read_field(&mut self, _: Registration, field: String) -> Result<()> {
        let field = Field::parse(&self.accept_message(field))?;
        register(&mut self.registration.fields, field, "fields")
    }

    fn read_fact(&mut self, _: Registration, name: String) -> Result<Option<Vec<String>>> {
        let name = self.accept_message(name);
        let fields = self
            .granted_facts
            .iter()
            .find(|fact| *fact.name == name)
            .and_then(|fact| fact.item_fields());
        register(&mut self.registration.facts, name.into(), "facts")?;
        Ok(fields.map(|fields| fields.iter().map(|field| self.copy(field)).collect()))
    }

    fn remember_troubles(&mut self, _: Registration, after: i64) -> Result<()> {
        self.registration.troubles_after = Duration::try_seconds(after.max(0));
        Ok(())
    }

    fn keep_no_notes(&mut self, _: Registration) -> Result<()> {
        self.registration.keeps_no_notes = true;
        self.registration.tells_reads = true;
        Ok(())
    }

    fn blame(&mut self, _: Registration, pointer: String) -> Result<()> {
        self.blamed = Some(self.accept_message(pointer));
        Ok(())
    }

    fn drop(&mut self, _: Registration) -> Result<()> {
        Ok(())
    }
}
