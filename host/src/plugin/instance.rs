//! Runs a compiled plugin within its limits.

use std::mem::take;
use std::sync::Arc;

use wasmtime::component::Resource;
use wasmtime::{CallHook, Store, StoreContextMut, Trap, UpdateDeadline};

use super::bindings::{plugin, reasons, score, veto};
use super::component::{Compiled, mismatch};
use super::imports::borrow;
use super::limits::{Limits, MOST_CALL_BYTES, OutOfTime};
use super::log::clip;
use super::state::{Description, State};
use super::{LoadError, Terms};
use crate::cluster::{Counts, FactSource, Node, Reason};
use crate::plan::{
    Evaluation, Failure, LogLine, Policy, Proposals, Rating, Registration, Ruling, Usage,
};
use crate::time::Time;

/// All that it takes to start a loaded plugin afresh.
pub(super) struct Blueprint {
    pub(super) compiled: Arc<Compiled>,
    pub(super) terms: Terms,
    pub(super) registration: Registration,
    /// What it said while it was loaded, for a pass that never needs to start it.
    pub(super) setup_log: Vec<LogLine>,
}

/// A plugin in one pass. It is started by the first call of a hook.
pub(super) struct WasmPolicy {
    blueprint: Arc<Blueprint>,
    instance: Option<Instance>,
}

pub(super) struct Instance {
    meter: Meter,
    plugin: plugin::Guest,
    reasons: Option<reasons::Guest>,
    veto: Option<veto::Guest>,
    score: Option<score::Guest>,
}

/// A store, through which every call into the guest goes.
struct Meter {
    store: Store<State>,
    fuel: u64,
}

impl Meter {
    fn new(
        compiled: &Compiled,
        limits: Limits,
        evaluation: Option<&Evaluation>,
    ) -> Result<Self, Failure> {
        let now = evaluation.map_or(Time::UNIX_EPOCH, Evaluation::now);
        let fuel =
            limits.fuel_for(evaluation.map_or(Counts::default(), |each| each.cluster().counts()));
        let mut store = Store::new(compiled.linked.engine(), State::new(limits, now));
        store.limiter(|state| &mut state.memory);
        store.set_fuel(fuel).map_err(|error| Failure::Crash(error.to_string()))?;
        store.set_hostcall_fuel(MOST_CALL_BYTES);
        store.set_max_component_handles(limits.most_handles());
        store.call_hook(charge_for_host_call);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().tab.waive();
            store.data_mut().stopwatch.lap()?;
            Ok(UpdateDeadline::Continue(1))
        });
        Ok(Self { store, fuel })
    }

    fn run<T>(
        &mut self,
        call: impl FnOnce(&mut Store<State>) -> wasmtime::Result<T>,
    ) -> Result<T, Failure> {
        self.store.set_epoch_deadline(1);
        self.store.data_mut().stopwatch.start();
        let result = call(&mut self.store);
        let result = self.settle_tab().and(result);
        let state = self.store.data_mut();
        state.stopwatch.lap().map_err(|OutOfTime(limit)| Failure::OutOfTime(limit))?;
        let printed = state.wasi.move_output_to(&mut state.log);
        let last_words = state.log.last_words.take().or(printed);
        result.map_err(|error| Failure::Crash(clip(self.explain(&error, last_words))))
    }

    fn settle_tab(&mut self) -> wasmtime::Result<()> {
        let left = self.store.get_fuel()?.checked_sub(self.store.data_mut().tab.settle());
        self.store.set_fuel(left.unwrap_or(0))?;
        left.map(drop).ok_or_else(|| Trap::OutOfFuel.into())
    }

    fn explain(&self, error: &wasmtime::Error, last_words: Option<String>) -> String {
        let cause = error.root_cause().to_string();
        match (error.downcast_ref::<Trap>(), last_words) {
            (Some(Trap::OutOfFuel), _) => {
                format!("it used up its fuel of {} (limits.fuel)", self.fuel)
            }
            (Some(Trap::StackOverflow), _) => "its stack overflowed".into(),
            (Some(_), Some(last_words)) => {
                format!(
                    "it crashed: {}",
                    last_words.split_whitespace().collect::<Vec<_>>().join(" ")
                )
            }
            (Some(trap), None) => format!("it crashed: {trap}"),
            (None, Some(last_words)) if error.is::<wasmtime_wasi::I32Exit>() => {
                format!("it exited: {last_words}")
            }
            (None, _) if cause.contains("store handle limit exceeded") => {
                let most = self.store.max_component_handles();
                format!(
                    "it was handed more than {most} pods and other objects; use count-pods or pod-labels, or raise limits.memory"
                )
            }
            (None, _) if cause.contains("fuel allocated for hostcalls") => {
                format!("it passed more than {} KiB to the host at once", MOST_CALL_BYTES >> 10)
            }
            (None, _) => cause,
        }
    }
}

/// Every import goes through here, WASI's included, so that none is free.
fn charge_for_host_call(
    mut store: StoreContextMut<'_, State>,
    hook: CallHook,
) -> wasmtime::Result<()> {
    match hook {
        CallHook::CallingHost => {
            let fuel = store.get_fuel()?;
            store.data_mut().tab.begin_host_call(fuel);
        }
        CallHook::ReturningFromHost => {
            let state = store.data_mut();
            state.tab.charge(state.wasi.take_work());
            state.tab.end_host_call()?;
        }
        CallHook::CallingWasm | CallHook::ReturningFromWasm => {}
    }
    Ok(())
}

impl Instance {
    pub(super) fn new(
        compiled: &Compiled,
        limits: Limits,
        evaluation: Option<&Evaluation>,
    ) -> Result<Self, Failure> {
        let mut meter = Meter::new(compiled, limits, evaluation)?;
        let instance = meter.run(|store| compiled.linked.instantiate(store))?;
        let store = &mut meter.store;
        let mismatch = |error| Failure::Crash(mismatch(error));
        Ok(Self {
            plugin: compiled.plugin.load(&mut *store, &instance).map_err(mismatch)?,
            reasons: compiled
                .reasons
                .as_ref()
                .map(|hook| hook.load(&mut *store, &instance))
                .transpose()
                .map_err(mismatch)?,
            veto: compiled
                .veto
                .as_ref()
                .map(|hook| hook.load(&mut *store, &instance))
                .transpose()
                .map_err(mismatch)?,
            score: compiled
                .score
                .as_ref()
                .map(|hook| hook.load(&mut *store, &instance))
                .transpose()
                .map_err(mismatch)?,
            meter,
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
        let Registration { proposes, vetoes, scores, .. } = &state.registration;
        if answer.is_ok() && proposes.is_empty() && vetoes.is_empty() && !scores {
            state.log.warn("it registered no reason, veto or score, so it does nothing".into());
        }
        Ok(answer.map(|()| state.registration.clone()).map_err(|message| LoadError::Setting {
            pointer: state.blamed.take().unwrap_or_default(),
            message: clip(message),
        }))
    }

    pub(super) fn usage(mut self) -> Usage {
        let fuel = self.meter.fuel - self.meter.store.get_fuel().unwrap_or(0);
        let state = self.state();
        Usage { fuel, memory: state.memory.peak, log: take(&mut state.log).finish() }
    }

    fn state(&mut self) -> &mut State {
        self.meter.store.data_mut()
    }
}

/// A handle to a resource of which an instance has just one.
fn only<T: 'static>() -> Resource<T> {
    borrow(0)
}

impl WasmPolicy {
    pub(super) fn new(blueprint: Arc<Blueprint>) -> Self {
        Self { blueprint, instance: None }
    }

    fn started(&mut self, evaluation: &Evaluation) -> Result<&mut Instance, Failure> {
        let Blueprint { compiled, terms, registration, .. } = &*self.blueprint;
        let instance = match &mut self.instance {
            Some(instance) => return Ok(instance),
            slot => slot.insert(Instance::new(compiled, terms.limits, Some(evaluation))?),
        };
        if instance.configure(&terms.settings, &terms.granted_facts)?.is_err() {
            return Err(Failure::Crash(
                "it refused the settings that it took when it was loaded".into(),
            ));
        }
        // The operator's grants were checked against the first registration, so that one stands.
        instance.state().registration = registration.clone();
        instance.state().pools = terms.pools.clone();
        Ok(instance)
    }

    /// `answer` takes the hook's answer out of the state, also after an error.
    fn ask<T>(
        &mut self,
        evaluation: &Evaluation,
        call: impl FnOnce(&mut Instance) -> Option<Result<Result<(), String>, Failure>>,
        answer: impl FnOnce(&mut State) -> T,
    ) -> Result<T, Failure> {
        let instance = self.started(evaluation)?;
        instance.state().evaluation = Some(evaluation.clone());
        let result = call(instance);
        // Letting go lets the planner add the next pick without copying the earlier ones.
        instance.state().evaluation = None;
        let answer = answer(instance.state());
        let result =
            result.ok_or_else(|| Failure::Crash("it does not export this hook".into()))??;
        result.map(|()| answer).map_err(|message| Failure::Node(clip(message)))
    }
}

impl Policy for WasmPolicy {
    fn registration(&self) -> Registration {
        self.blueprint.registration.clone()
    }

    fn reasons(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        proposals: &mut Proposals,
    ) -> Result<(), Failure> {
        let call = |Instance { meter, reasons, .. }: &mut Instance| {
            let hook = reasons.as_ref()?;
            Some(meter.run(|store| hook.call_reasons(store, only(), borrow(node.index), only())))
        };
        *proposals = self.ask(evaluation, call, |state| take(&mut state.proposals))?;
        Ok(())
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        let call = |Instance { meter, veto, .. }: &mut Instance| {
            let hook = veto.as_ref()?;
            Some(meter.run(|store| {
                hook.call_veto(store, only(), borrow(node.index), reason.name(), only())
            }))
        };
        *ruling = self.ask(evaluation, call, |state| take(&mut state.ruling))?;
        Ok(())
    }

    fn score(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        rating: &mut Rating,
    ) -> Result<(), Failure> {
        let call = |Instance { meter, score, .. }: &mut Instance| {
            let hook = score.as_ref()?;
            Some(meter.run(|store| {
                hook.call_score(store, only(), borrow(node.index), reason.name(), only())
            }))
        };
        *rating = self.ask(evaluation, call, |state| take(&mut state.rating))?;
        Ok(())
    }

    fn finish(&mut self) -> Usage {
        let never_started = || Usage { log: self.blueprint.setup_log.clone(), ..Usage::default() };
        self.instance.take().map_or_else(never_started, Instance::usage)
    }
}
