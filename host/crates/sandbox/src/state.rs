//! What the host keeps for one instance of a plugin.

use std::sync::Arc;

use mortise_engine::cluster::FactSource;
use mortise_engine::plan::{Answers, Evaluation, Registration};
use mortise_engine::rules::PoolSet;
use mortise_engine::time::Time;
use wasmtime::component::{Resource, ResourceTable};
use wasmtime::{Result, format_err};

use crate::imports::pod_classes::PodClasses;
use crate::limits::{HostFuel, Limits, Memory, Stopwatch};
use crate::log::Log;
use crate::wasi::Wasi;

pub(crate) struct State {
    /// This is set only while a hook is being called.
    pub(crate) evaluation: Option<Evaluation>,
    pub(crate) description: Description,
    pub(crate) registration: Registration,
    pub(crate) pools: PoolSet,
    pub(crate) team: Option<mortise_engine::cluster::Text>,
    pub(crate) granted_facts: Vec<Arc<FactSource>>,
    /// The setting that the plugin blames for refusing its settings.
    pub(crate) blamed: Option<String>,
    pub(crate) answers: Answers,
    pub(crate) pod_classes: PodClasses,
    pub(crate) log: Log,
    pub(crate) host_fuel: HostFuel,
    pub(crate) memory: Memory,
    pub(crate) stopwatch: Stopwatch,
    pub(crate) table: ResourceTable,
    pub(crate) wasi: Wasi,
}

/// What a plugin says about itself.
#[derive(Debug, Default)]
pub struct Description {
    pub name: String,
    pub version: String,
    pub summary: String,
    pub schema: Option<serde_json::Value>,
}

/// Something that the host holds for a plugin, and counts against its memory.
pub(crate) trait Held: Send + 'static {
    fn bytes(&self) -> usize;
}

impl State {
    pub(crate) fn new(limits: Limits, now: Time) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(100_000);
        Self {
            evaluation: None,
            description: Description::default(),
            registration: Registration::new(),
            pools: PoolSet::All,
            team: None,
            granted_facts: Vec::new(),
            blamed: None,
            answers: Answers::default(),
            pod_classes: PodClasses::default(),
            log: Log::default(),
            host_fuel: HostFuel::default(),
            memory: Memory::new(limits.memory),
            stopwatch: Stopwatch::new(limits.time),
            table,
            wasi: Wasi::new(now),
        }
    }

    pub(crate) fn evaluation(&self) -> Result<&Evaluation> {
        self.evaluation.as_ref().ok_or_else(|| format_err!("it read the cluster outside a hook"))
    }

    pub(crate) fn hold<T: Held>(&mut self, value: T) -> Result<Resource<T>> {
        self.host_fuel.charge(value.bytes());
        self.memory.claim(value.bytes())?;
        Ok(self.table.push(value)?)
    }

    pub(crate) fn release<T: Held>(&mut self, handle: Resource<T>) -> Result<()> {
        self.memory.release(self.table.delete(handle)?.bytes());
        Ok(())
    }
}
