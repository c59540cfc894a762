//! What the operator's config says of one plugin.

use std::sync::Arc;

use mortise_engine::cluster::{FactSource, Field};
use mortise_engine::rules::PoolSet;
use serde_json::Value;

use crate::limits::Limits;

#[derive(Debug, Clone)]
pub struct PluginOptions {
    pub settings: Value,
    pub pools: PoolSet,
    /// The namespace of the team whose policy it is. The plugin sees no pod of any other.
    pub team: Option<mortise_engine::cluster::Text>,
    pub granted: Vec<Field>,
    pub granted_facts: Vec<Arc<FactSource>>,
    pub limits: Limits,
}
