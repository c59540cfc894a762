//! The plugins that are built into the binary. `scripts/build-plugins` makes the files.

macro_rules! bundle {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../../assets/plugins/", $name, ".wasm")))),*]
    };
}

const PLUGINS: &[(&str, &[u8])] = bundle![
    "max-age",
    "churn-guard",
    "prefer",
    "calendar",
    "zone-rollout",
    "node-signal",
    "pod-window",
    "workload-guard",
    "pace",
    "cel",
    "canary",
    "pool-order",
    "start-first",
    "finish-jobs",
    "ask-first",
];

pub fn names() -> Vec<&'static str> {
    PLUGINS.iter().map(|(name, _)| *name).collect()
}

pub fn bytes(name: &str) -> Option<&'static [u8]> {
    PLUGINS.iter().find(|(bundled, _)| *bundled == name).map(|(_, bytes)| *bytes)
}
