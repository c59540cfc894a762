//! A running plugin, from its start to its account of what it used.

use std::mem::take;
use std::sync::Arc;

use super::bindings::plugin;
use super::component::{Compiled, mismatch};
use super::error::LoadError;
use super::imports::only;
use super::limits::Limits;
use super::log::clip;
use super::meter::Meter;
use super::state::{Description, State};
use crate::cluster::FactSource;
use crate::plan::{Evaluation, Failure, Hook, Registration, Usage};

pub(super) struct Instance {
    pub(super) meter: Meter,
    pub(super) exports: wasmtime::component::Instance,
    plugin: plugin::Guest,
}

impl Instance {
    pub(super) fn new(
        compiled: &Compiled,
        limits: Limits,
        evaluation: Option<&Evaluation>,
    ) -> Result<Self, Failure> {
        let mut meter = Meter::new(compiled.linked.engine(), limits, evaluation)?;
        let exports = meter.run(|store| compiled.linked.instantiate(store))?;
        let plugin = compiled.plugin.load(&mut meter.store, &exports);
        Ok(Self {
            plugin: plugin.map_err(|error| Failure::Crash(mismatch(error)))?,
            meter,
            exports,
        })
    }

    pub(super) fn describe(&mut self) -> Result<Description, Failure> {
        self.meter.run(|store| self.plugin.call_describe(store, only()))?;
        Ok(take(&mut self.state().description))
    }

    /// The inner error is the plugin's refusal of the settings.
    pub(super) fn configure(
        &mut self,
        settings: &serde_json::Value,
        granted_facts: &[Arc<FactSource>],
    ) -> Result<Result<Registration, LoadError>, Failure> {
        self.state().granted_facts = granted_facts.into();
        let answer = self
            .meter
            .run(|store| self.plugin.call_configure(store, &settings.to_string(), only()))?;
        let state = self.state();
        if answer.is_ok() && !Hook::ALL.iter().any(|hook| hook.is_registered(&state.registration)) {
            state.log.warn("it registered no reason, veto or score, so it does nothing".into());
        }
        Ok(answer.map(|()| state.registration.clone()).map_err(|message| LoadError::Setting {
            pointer: state.blamed.take().unwrap_or_default(),
            message: clip(message),
        }))
    }

    pub(super) fn usage(&mut self) -> Usage {
        let fuel = self.meter.fuel - self.meter.store.get_fuel().unwrap_or(0);
        let state = self.state();
        Usage { fuel, memory: state.memory.peak, log: take(&mut state.log).finish() }
    }

    pub(super) fn state(&mut self) -> &mut State {
        self.meter.store.data_mut()
    }
}
