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
    pub granted: Vec<Field>,
    pub granted_facts: Vec<Arc<FactSource>>,
    pub limits: Limits,
}
