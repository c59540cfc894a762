//! The Rust side of `wit/`.

wasmtime::component::bindgen!({
    path: "assets/wit",
    world: "full-plugin",
    imports: { default: trappable },
    with: {
        "mortise:plugin/cluster.selector": super::resources::HeldSelector,
        "mortise:plugin/cluster.pod-query": super::resources::PodQuery,
        "mortise:plugin/time.window": super::resources::HeldWindow,
    },
});

pub(super) use self::mortise::plugin::{answers, cluster, facts, log, setup, time};
pub(super) use exports::mortise::plugin::{self as hooks, plugin};

/// The version of the package in `wit/`.
pub(super) const VERSION: (u64, u64, u64) = (0, 1, 2);

#[test]
fn the_version_is_that_of_the_wit_package() {
    let (major, minor, patch) = VERSION;
    let declaration = format!("package mortise:plugin@{major}.{minor}.{patch};");
    assert!(include_str!("../../assets/wit/plugin.wit").contains(&declaration));
}
