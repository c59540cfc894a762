//! What `--example` uses, to try the library on.

/// A dump, as YAML.
pub const CLUSTER: &str = include_str!("../assets/example/cluster.yaml");

/// A config with bundled plugins.
pub const CONFIG: &str = include_str!("../assets/example/mortise.yaml");

/// The time of the dump.
pub const TIME: &str = "2027-03-10T12:00:00Z";
