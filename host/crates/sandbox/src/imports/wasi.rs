//! Links WASI, with a clock that cannot sleep and no network.

use wasmtime::component::{HasSelf, Linker, Resource, Val};
use wasmtime::{Result, StoreContextMut, bail};
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::{WasiCtxView, WasiView};

use crate::state::State;

pub(crate) fn add_to_linker(linker: &mut Linker<State>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    // The stock clock sets real timers, and a sleep escapes both fuel and the time limit.
    linker.allow_shadowing(true);
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    // Sockets are off in any case. These say so, where a guest would only get an error code.
    let refuse = |_: StoreContextMut<'_, State>, _, _: &[Val], _: &mut [Val]| {
        bail!("it asked for the network, which a plugin cannot use")
    };
    for (interface, function) in [
        ("instance-network", "instance-network"),
        ("tcp-create-socket", "create-tcp-socket"),
        ("udp-create-socket", "create-udp-socket"),
    ] {
        linker.instance(&format!("wasi:sockets/{interface}@0.2.12"))?.func_new(function, refuse)?;
    }
    Ok(())
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi.context, table: &mut self.table }
    }
}

impl monotonic_clock::Host for State {
    /// The clock stands at one second, since Go's runtime takes 0 for a broken clock.
    fn now(&mut self) -> Result<u64> {
        Ok(1_000_000_000)
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, _: u64) -> Result<Resource<DynPollable>> {
        self.subscribe_duration(0)
    }

    fn subscribe_duration(&mut self, _: u64) -> Result<Resource<DynPollable>> {
        bail!("it tried to sleep or to set a timer, and a plugin's clock stands still")
    }
}
