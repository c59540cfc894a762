//! The Rust side of `wit/`.

wasmtime::component::bindgen!({
    path: "../../../wit",
    world: "full-plugin",
    imports: { default: trappable },
    with: {
        "mortise:plugin/cluster.selector": super::resources::HeldSelector,
        "mortise:plugin/cluster.pod-query": super::resources::PodQuery,
        "mortise:plugin/time.window": super::resources::HeldWindow,
    },
});

pub(crate) use self::mortise::plugin::{answers, cluster, facts, log, setup, time};
pub(crate) use exports::mortise::plugin::{self as hooks, plugin};

/// The version of the package in `wit/`.
pub(crate) const VERSION: Version = Version { major: 0, minor: 1, patch: 2 };

pub(crate) struct Version {
    pub(crate) major: u64,
    pub(crate) minor: u64,
    pub(crate) patch: u64,
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[test]
fn the_version_is_that_of_the_wit_package() {
    let declaration = format!("package mortise:plugin@{VERSION};");
    assert!(include_str!("../../../../wit/plugin.wit").contains(&declaration));
}
