//! Calls into a plugin within its limits, and puts a crash into words.

use mortise_engine::cluster::Counts;
use mortise_engine::plan::{Evaluation, Failure};
use mortise_engine::time::Time;
use wasmtime::{CallHook, Engine, Store, StoreContextMut, Trap, UpdateDeadline};

use crate::limits::{Limits, MOST_CALL_BYTES, OutOfTime, Stopwatch};
use crate::log::clip;
use crate::state::State;

/// A store, through which every call into the guest goes.
pub(crate) struct Meter {
    pub(crate) store: Store<State>,
    /// All the fuel that the store has been given.
    pub(crate) fuel: u64,
}

impl Meter {
    pub(crate) fn new(
        engine: &Engine,
        limits: Limits,
        evaluation: Option<&Evaluation>,
    ) -> Result<Self, Failure> {
        let now = evaluation.map_or(Time::UNIX_EPOCH, Evaluation::now);
        let fuel = limits.fuel_for(
            evaluation.map_or(Counts::default(), |evaluation| evaluation.cluster().counts()),
        );
        let mut store = Store::new(engine, State::new(limits, now));
        store.limiter(|state| &mut state.memory);
        store.set_fuel(fuel).map_err(|error| Failure::Crash(error.to_string()))?;
        store.set_hostcall_fuel(MOST_CALL_BYTES);
        store.set_max_component_handles(limits.most_handles());
        store.call_hook(charge_for_host_call);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().host_fuel.waive();
            store.data_mut().stopwatch.lap()?;
            Ok(UpdateDeadline::Continue(1))
        });
        Ok(Self { store, fuel })
    }

    /// Gives the store the fuel and the time of another pass.
    pub(crate) fn renew(
        &mut self,
        limits: Limits,
        evaluation: &Evaluation,
    ) -> wasmtime::Result<()> {
        self.fuel = limits.fuel_for(evaluation.cluster().counts());
        let state = self.store.data_mut();
        state.stopwatch = Stopwatch::new(limits.time);
        state.wasi.set_clock(evaluation.now());
        self.store.set_fuel(self.fuel)
    }

    pub(crate) fn add_fuel(&mut self, fuel: u64) -> Result<(), Failure> {
        if fuel == 0 {
            return Ok(());
        }
        self.fuel += fuel;
        let added = self.store.get_fuel().and_then(|left| self.store.set_fuel(left + fuel));
        added.map_err(|error| Failure::Crash(error.to_string()))
    }

    pub(crate) fn run<T>(
        &mut self,
        call: impl FnOnce(&mut Store<State>) -> wasmtime::Result<T>,
    ) -> Result<T, Failure> {
        self.store.set_epoch_deadline(1);
        self.store.data_mut().stopwatch.start();
        let result = call(&mut self.store);
        // The host's work is paid for even after a trap, and running out of fuel is the cause that wins.
        let result = self.pay_host_fuel().and(result);
        let state = self.store.data_mut();
        state.stopwatch.lap().map_err(|OutOfTime(limit)| Failure::OutOfTime(limit))?;
        let printed = state.wasi.move_output_to(&mut state.log);
        let last_words = state.log.last_words.take().or(printed);
        result.map_err(|error| Failure::Crash(clip(self.explain(&error, last_words))))
    }

    fn pay_host_fuel(&mut self) -> wasmtime::Result<()> {
        let left = self.store.get_fuel()?.checked_sub(self.store.data_mut().host_fuel.settle());
        self.store.set_fuel(left.unwrap_or(0))?;
        if left.is_some() { Ok(()) } else { Err(Trap::OutOfFuel.into()) }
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
            // wasmtime has no types for the next two errors. If their words change, the last arm
            // passes them on as they are.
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
            store.data_mut().host_fuel.begin_host_call(fuel);
        }
        CallHook::ReturningFromHost => {
            let state = store.data_mut();
            state.host_fuel.charge(state.wasi.take_work());
            state.host_fuel.end_host_call()?;
        }
        CallHook::CallingWasm | CallHook::ReturningFromWasm => {}
    }
    Ok(())
}
