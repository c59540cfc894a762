//! What the host keeps for one instance of a plugin.

use std::sync::Arc;

use wasmtime::component::{Resource, ResourceTable};
use wasmtime::{Result, format_err};

use super::limits::{HostFuel, Limits, Memory, Stopwatch};
use super::log::Log;
use super::wasi::Wasi;
use crate::cluster::FactSource;
use crate::plan::{Answers, Evaluation, Registration};
use crate::rules::PoolSet;
use crate::time::Time;

pub(super) struct State {
    /// This is set only while a hook is being called.
    pub(super) evaluation: Option<Evaluation>,
    pub(super) description: Description,
    pub(super) registration: Registration,
    pub(super) pools: PoolSet,
    pub(super) granted_facts: Vec<Arc<FactSource>>,
    /// The setting that the plugin blames for refusing its settings.
    pub(super) blamed: Option<String>,
    pub(super) answers: Answers,
    pub(super) log: Log,
    pub(super) host_fuel: HostFuel,
    pub(super) memory: Memory,
    pub(super) stopwatch: Stopwatch,
    pub(super) table: ResourceTable,
    pub(super) wasi: Wasi,
}

/// What a plugin says about itself.
#[derive(Debug, Default)]
pub(crate) struct Description {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) summary: String,
    pub(crate) schema: Option<serde_json::Value>,
}

/// Something that the host holds for a plugin, and counts against its memory.
pub(super) trait Held: Send + 'static {
    fn bytes(&self) -> usize;
}

impl State {
    pub(super) fn new(limits: Limits, now: Time) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(100_000);
        Self {
            evaluation: None,
            description: Description::default(),
            registration: Registration::new(),
            pools: PoolSet::All,
            granted_facts: Vec::new(),
            blamed: None,
            answers: Answers::default(),
            log: Log::default(),
            host_fuel: HostFuel::default(),
            memory: Memory::new(limits.memory),
            stopwatch: Stopwatch::new(limits.time),
            table,
            wasi: Wasi::new(now),
        }
    }

    pub(super) fn evaluation(&self) -> Result<&Evaluation> {
        self.evaluation.as_ref().ok_or_else(|| format_err!("it read the cluster outside a hook"))
    }

    pub(super) fn hold<T: Held>(&mut self, value: T) -> Result<Resource<T>> {
        self.host_fuel.charge(value.bytes());
        self.memory.claim(value.bytes())?;
        Ok(self.table.push(value)?)
    }

    pub(super) fn release<T: Held>(&mut self, handle: Resource<T>) -> Result<()> {
        self.memory.release(self.table.delete(handle)?.bytes());
        Ok(())
    }
}
