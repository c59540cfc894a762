//! What a plugin may use: fuel and memory, which decide, and time, which is only a backstop.

use std::cell::Cell;
use std::time::Instant;

use mortise_engine::cluster::Counts;
use mortise_engine::time::Duration;
use wasmtime::{ResourceLimiter, Result, Trap, bail};

const BASE_FUEL: u64 = 500_000_000;
/// A node can be asked about five times or more, and one call into JavaScript costs half a million.
const FUEL_PER_NODE: u64 = 4_000_000;
/// In JavaScript, a look at a pod and two of its fields costs 210,000.
const FUEL_PER_POD: u64 = 250_000;

/// Each call into the host costs this, on top of one unit for each byte that crosses. With these
/// prices a unit of fuel takes about as long in the host as in the guest.
const FUEL_PER_HOST_CALL: usize = 100;
pub(crate) const FUEL_PER_ITEM: usize = 20;

/// The most that one call may pass to the host.
pub(crate) const MOST_CALL_BYTES: usize = 256 << 10;

/// The config's `limits`. Each holds for one plugin in one planning pass.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub memory: u64,
    /// With `None`, the fuel grows with the size of the cluster.
    pub fuel: Option<u64>,
    /// Each call of a hook adds this much fuel.
    pub fuel_per_call: u64,
    pub time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 256 << 20, fuel: None, fuel_per_call: 0, time: Duration::seconds(60) }
    }
}

impl Limits {
    /// The limits of a team's policy. They grow with the team's own nodes, and not with the cluster.
    pub fn of_team() -> Self {
        Self { memory: 8 << 20, fuel: Some(100_000_000), fuel_per_call: 250_000, ..Self::default() }
    }

    /// Describing itself can cost a plugin more than a whole pass, so a tight limit on fuel does
    /// not apply to that.
    pub(crate) fn for_loading(self) -> Self {
        Self { fuel: self.fuel.max(Some(BASE_FUEL)), ..self }
    }

    /// Go and JavaScript give no handle back before the pass ends, so the limit has to be high. A
    /// handle takes about 24 bytes in the host.
    pub(crate) fn most_handles(&self) -> usize {
        usize::try_from(self.memory / 128).unwrap_or(usize::MAX).max(100_000)
    }

    pub fn fuel_for(&self, counts: Counts) -> u64 {
        let nodes = counts.nodes.max(counts.node_claims) as u64;
        self.fuel.unwrap_or(BASE_FUEL + FUEL_PER_NODE * nodes + FUEL_PER_POD * counts.pods as u64)
    }
}

/// The fuel that the host's own work costs, which wasmtime does not count.
///
/// What is owed is taken off the store only between calls into the guest. While a guest runs it
/// keeps its count in a register, and would write that back over a change.
#[derive(Debug, Default)]
pub(crate) struct HostFuel {
    owed: Cell<u64>,
    /// The store's fuel, as last seen.
    credit: u64,
    is_waived: bool,
}

impl HostFuel {
    pub(crate) fn charge(&self, fuel: usize) {
        self.owed.set(self.owed.get().saturating_add(fuel as u64));
    }

    /// Pays before the work is done, where one call could ask for any amount of it.
    pub(crate) fn charge_ahead(&self, fuel: usize) -> Result<()> {
        self.charge(fuel);
        if self.owed.get() > self.credit { Err(Trap::OutOfFuel.into()) } else { Ok(()) }
    }

    pub(crate) fn begin_host_call(&mut self, credit: u64) {
        self.credit = credit;
    }

    /// Looking at the clock is a call into the host too. How often that happens depends on the
    /// machine, so it must cost nothing.
    pub(crate) fn waive(&mut self) {
        self.is_waived = true;
    }

    pub(crate) fn end_host_call(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_waived) {
            Ok(())
        } else {
            self.charge_ahead(FUEL_PER_HOST_CALL)
        }
    }

    /// Returns what is owed, and starts again from 0.
    pub(crate) fn settle(&mut self) -> u64 {
        self.owed.take()
    }
}

/// The time spent inside one plugin, and not in the planner or in others.
#[derive(Debug)]
pub(crate) struct Stopwatch {
    limit: Duration,
    spent: std::time::Duration,
    started: Instant,
}

/// The wall-clock limit was passed.
#[derive(Debug, thiserror::Error)]
#[error("out of time")]
pub(crate) struct OutOfTime(pub(crate) Duration);

impl Stopwatch {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { limit, spent: std::time::Duration::ZERO, started: Instant::now() }
    }

    pub(crate) fn start(&mut self) {
        self.started = Instant::now();
    }

    /// Adds the time since the start or the last lap.
    pub(crate) fn lap(&mut self) -> Result<(), OutOfTime> {
        let now = Instant::now();
        self.spent += now - std::mem::replace(&mut self.started, now);
        if self.spent > self.limit.to_std().unwrap_or_default() {
            Err(OutOfTime(self.limit))
        } else {
            Ok(())
        }
    }
}

/// One sum over all of a plugin's memories and tables, and what it has the host hold for it.
/// wasmtime's own limits are for each memory and table.
#[derive(Debug)]
pub(crate) struct Memory {
    limit: u64,
    used: u64,
    pub(crate) peak: u64,
}

impl Memory {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, used: 0, peak: 0 }
    }

    /// A refusal traps, since a guest that is merely told "no" aborts without saying why.
    pub(crate) fn claim(&mut self, bytes: usize) -> Result<()> {
        self.used = self.used.saturating_add(bytes as u64);
        if self.used > self.limit {
            bail!(
                "it needs more memory than its limit of {} (limits.memory)",
                format_bytes(self.limit)
            );
        }
        self.peak = self.peak.max(self.used);
        Ok(())
    }

    pub(crate) fn release(&mut self, bytes: usize) {
        self.used = self.used.saturating_sub(bytes as u64);
    }

    /// The sizes are in units of `unit` bytes. `maximum` is what the module itself declares.
    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit: usize,
    ) -> Result<bool> {
        // Growth past the declared maximum fails as WebAssembly says, and so claims nothing.
        if maximum.is_some_and(|maximum| desired > maximum) && (desired as u64) <= self.limit {
            return Ok(false);
        }
        self.claim(desired.saturating_sub(current).saturating_mul(unit)).map(|()| true)
    }
}

fn format_bytes(bytes: u64) -> String {
    if bytes.is_multiple_of(1 << 20) {
        format!("{}Mi", bytes >> 20)
    } else {
        format!("{bytes} bytes")
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> Result<()> {
        bail!("the system gave it no more memory, as under `ulimit -v`: {error:#}")
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> Result<bool> {
        self.grow(current, desired, maximum, size_of::<u64>())
    }

    // Each memory reserves 4 GiB of address space however small it is. A plugin in Python has one
    // memory, and an instance for each native library.
    fn memories(&self) -> usize {
        16
    }

    fn tables(&self) -> usize {
        1000
    }

    fn instances(&self) -> usize {
        1000
    }
}
