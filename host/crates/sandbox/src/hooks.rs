//! Each hook's call into a plugin.

use std::mem::take;
use std::sync::Arc;

use mortise_engine::cluster::{Node, Reason};
use mortise_engine::plan::{
    Answers, Checklist, Evaluation, Failure, Hook, LogLine, Policy, Proposals, Rating, Read,
    Registration, Ruling, Usage,
};
use wasmtime::{Result, Store};

use crate::bindings::hooks::{prepare, reasons, score, veto};
use crate::component::Compiled;
use crate::error::FileError;
use crate::imports::{borrow, singleton};
use crate::instance::Instance;
use crate::log::{Log, clip};
use crate::options::PluginOptions;
use crate::state::State;

/// All that it takes to start a loaded plugin afresh.
pub(crate) struct LoadedPlugin {
    pub(crate) compiled: Arc<Compiled>,
    pub(crate) options: PluginOptions,
    pub(crate) registration: Registration,
    /// What the plugin logged while it was loaded, for a pass that never needs to start it.
    pub(crate) setup_log: Vec<LogLine>,
}

/// A plugin in one pass.
pub(crate) struct WasmPolicy {
    loaded: Arc<LoadedPlugin>,
    running: Option<(Instance, Hooks)>,
    /// Why the plugin did not start. This is its answer to the first call.
    failure: Option<Failure>,
}

/// The hooks that an instance exports.
pub(crate) struct Hooks {
    reasons: Option<reasons::Guest>,
    veto: Option<veto::Guest>,
    score: Option<score::Guest>,
    prepare: Option<prepare::Guest>,
}

impl Hooks {
    /// Fails if a hook has another signature than the interface gives it.
    pub(crate) fn of(compiled: &Compiled, instance: &mut Instance) -> Result<Self, FileError> {
        macro_rules! load {
            ($hook:ident, $interface:ident) => {
                if compiled.names.has_hook(Hook::$hook) {
                    let hook =
                        $interface::GuestIndices::new(&compiled.linked).and_then(|indices| {
                            indices.load(&mut instance.meter.store, &instance.exports)
                        });
                    Some(hook.map_err(FileError::MismatchedExports)?)
                } else {
                    None
                }
            };
        }
        Ok(Self {
            reasons: load!(Reasons, reasons),
            veto: load!(Veto, veto),
            score: load!(Score, score),
            prepare: load!(Prepare, prepare),
        })
    }
}

impl WasmPolicy {
    /// Starts the plugin, unless there is no evaluation to ask it about.
    pub(crate) fn new(loaded: Arc<LoadedPlugin>, evaluation: Option<&Evaluation>) -> Self {
        let mut policy = Self { loaded, running: None, failure: None };
        if let Some(evaluation) = evaluation {
            policy.failure = policy.start(evaluation).err();
        }
        policy
    }

    fn start(&mut self, evaluation: &Evaluation) -> Result<(), Failure> {
        let LoadedPlugin { compiled, options, registration, .. } = &*self.loaded;
        let mut instance = Instance::new(compiled, options.limits, Some(evaluation))?;
        let hooks = Hooks::of(compiled, &mut instance)
            .map_err(|error| Failure::Crash(error.to_string()))?;
        // The instance is kept before it is configured, so that a failure still has its log and fuel.
        let (instance, _) = self.running.insert((instance, hooks));
        if instance.configure(&options.settings, &options.granted_facts)?.is_err() {
            return Err(Failure::Crash(
                "it refused the settings that it took when it was loaded".into(),
            ));
        }
        // The operator's grants were checked against the first registration, so that one stands.
        instance.state().registration = registration.clone();
        instance.state().wasi.take_clock_read();
        instance.state().pools = options.pools.clone();
        instance.state().team.clone_from(&options.team);
        Ok(())
    }

    fn ask<H>(
        &mut self,
        evaluation: &Evaluation,
        hook: impl FnOnce(&Hooks) -> &Option<H>,
        call: impl FnOnce(&H, &mut Store<State>) -> Result<Result<(), String>>,
    ) -> Result<Answers, Failure> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let missing = || Failure::Crash("it does not export this hook".into());
        let (instance, hooks) = self.running.as_mut().ok_or_else(missing)?;
        let hook = hook(hooks).as_ref().ok_or_else(missing)?;
        instance.meter.add_fuel(self.loaded.options.limits.fuel_per_call)?;
        instance.state().evaluation = Some(evaluation.clone());
        instance.state().log.was_written = false;
        let result = instance.meter.run(|store| call(hook, store));
        if instance.state().log.was_written {
            evaluation.note(Read::Log);
        }
        if instance.state().wasi.take_clock_read() {
            evaluation.now();
        }
        // With this reference gone, the planner can add the next pick without copying the earlier ones.
        instance.state().evaluation = None;
        let answers = take(&mut instance.state().answers);
        result?.map(|()| answers).map_err(|message| Failure::Node(clip(message)))
    }
}

impl Policy for WasmPolicy {
    fn registration(&self) -> Registration {
        self.loaded.registration.clone()
    }

    fn reasons(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        proposals: &mut Proposals,
    ) -> Result<(), Failure> {
        let call = |hook: &reasons::Guest, store: &mut Store<State>| {
            hook.call_reasons(store, singleton(), borrow(node.index.index()), singleton())
        };
        *proposals = self.ask(evaluation, |hooks| &hooks.reasons, call)?.proposals;
        Ok(())
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        let call = |hook: &veto::Guest, store: &mut Store<State>| {
            hook.call_veto(
                store,
                singleton(),
                borrow(node.index.index()),
                reason.name(),
                singleton(),
            )
        };
        *ruling = self.ask(evaluation, |hooks| &hooks.veto, call)?.ruling;
        Ok(())
    }

    fn score(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        rating: &mut Rating,
    ) -> Result<(), Failure> {
        let call = |hook: &score::Guest, store: &mut Store<State>| {
            hook.call_score(
                store,
                singleton(),
                borrow(node.index.index()),
                reason.name(),
                singleton(),
            )
        };
        *rating = self.ask(evaluation, |hooks| &hooks.score, call)?.rating;
        Ok(())
    }

    fn prepare(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &Reason,
        checklist: &mut Checklist,
    ) -> Result<(), Failure> {
        let call = |hook: &prepare::Guest, store: &mut Store<State>| {
            hook.call_prepare(
                store,
                singleton(),
                borrow(node.index.index()),
                reason.name(),
                singleton(),
            )
        };
        *checklist = self.ask(evaluation, |hooks| &hooks.prepare, call)?.checklist;
        Ok(())
    }

    fn finish(&mut self) -> Usage {
        match &mut self.running {
            Some((instance, _)) => instance.usage(),
            None => Usage::new(0, 0, self.loaded.setup_log.clone()),
        }
    }

    fn resume(&mut self, evaluation: &Evaluation) -> bool {
        let limits = self.loaded.options.limits;
        let Some((instance, _)) = &mut self.running else { return false };
        instance.state().log = Log::starting_with(&self.loaded.setup_log);
        // Some languages free nothing, so an instance that has grown is replaced.
        instance.state().memory.peak <= limits.memory / 4
            && instance.meter.renew(limits, evaluation).is_ok()
    }
}
