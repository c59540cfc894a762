//! What the operator's config says of one plugin.

use std::sync::Arc;

use serde_json::Value;

use super::limits::Limits;
use crate::cluster::{FactSource, Field};
use crate::rules::PoolSet;

#[derive(Debug, Clone)]
pub(crate) struct PluginOptions {
    pub(crate) settings: Value,
    pub(crate) pools: PoolSet,
    pub(crate) granted: Vec<Field>,
    pub(crate) granted_facts: Vec<Arc<FactSource>>,
    pub(crate) limits: Limits,
}
