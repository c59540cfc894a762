//! A running plugin, from its start to its account of what it used.

use std::mem::take;
use std::sync::Arc;

use mortise_engine::cluster::FactSource;
use mortise_engine::plan::{Evaluation, Failure, Hook, Registration, Usage};

use crate::bindings::plugin;
use crate::component::Compiled;
use crate::error::{FileError, RefusedSettings};
use crate::imports::singleton;
use crate::limits::Limits;
use crate::log::clip;
use crate::meter::Meter;
use crate::state::{Description, State};

pub(crate) struct Instance {
    pub(crate) meter: Meter,
    pub(crate) exports: wasmtime::component::Instance,
    plugin: plugin::Guest,
}

impl Instance {
    pub(crate) fn new(
        compiled: &Compiled,
        limits: Limits,
        evaluation: Option<&Evaluation>,
    ) -> Result<Self, Failure> {
        let mut meter = Meter::new(compiled.linked.engine(), limits, evaluation)?;
        let exports = meter.run(|store| compiled.linked.instantiate(store))?;
        let plugin = compiled.plugin.load(&mut meter.store, &exports);
        let plugin = plugin
            .map_err(|error| Failure::Crash(FileError::MismatchedExports(error).to_string()))?;
        Ok(Self { meter, exports, plugin })
    }

    pub(crate) fn describe(&mut self) -> Result<Description, Failure> {
        self.meter.run(|store| self.plugin.call_describe(store, singleton()))?;
        Ok(take(&mut self.state().description))
    }

    pub(crate) fn configure(
        &mut self,
        settings: &serde_json::Value,
        granted_facts: &[Arc<FactSource>],
    ) -> Result<Result<Registration, RefusedSettings>, Failure> {
        self.state().granted_facts = granted_facts.into();
        let answer = self
            .meter
            .run(|store| self.plugin.call_configure(store, &settings.to_string(), singleton()))?;
        let state = self.state();
        if let Err(message) = answer {
            let pointer = state.blamed.take().unwrap_or_default();
            return Ok(Err(RefusedSettings { pointer, message: clip(message) }));
        }
        if !Hook::ALL.iter().any(|hook| hook.is_registered(&state.registration)) {
            state.log.warn("it registered no reason, veto or score, so it does nothing".into());
        }
        Ok(Ok(state.registration.clone()))
    }

    pub(crate) fn usage(&mut self) -> Usage {
        let fuel = self.meter.fuel - self.meter.store.get_fuel().unwrap_or(0);
        let state = self.state();
        Usage::new(fuel, state.memory.peak, take(&mut state.log).finish())
    }

    pub(crate) fn state(&mut self) -> &mut State {
        self.meter.store.data_mut()
    }
}
