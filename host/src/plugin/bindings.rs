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
pub(super) const VERSION: Version = Version { major: 0, minor: 1, patch: 2 };

pub(super) struct Version {
    pub(super) major: u64,
    pub(super) minor: u64,
    pub(super) patch: u64,
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[test]
fn the_version_is_that_of_the_wit_package() {
    let declaration = format!("package mortise:plugin@{VERSION};");
    assert!(include_str!("../../assets/wit/plugin.wit").contains(&declaration));
}
