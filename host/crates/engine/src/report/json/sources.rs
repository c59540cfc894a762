//! The JSON that says whose rules an answer follows, and which prices it uses.

use schemars::JsonSchema;
use serde::Serialize;

use super::values::Timestamp;
use crate::cluster::CatalogInfo;
use crate::karpenter::{Karpenter, Source};

/// The release of Karpenter whose rules the answer follows.
#[derive(Serialize, JsonSchema)]
pub(super) struct KarpenterEntry {
    /// The version, such as 1.14 or 1.8.2.
    version: String,
    /// How the version is known: `flag`, `config`, `pod` (the image of Karpenter's Pod) or `assumed`.
    source: &'static str,
}

impl KarpenterEntry {
    pub(super) fn new(karpenter: &Karpenter) -> Self {
        let source = match karpenter.source {
            Source::Flag => "flag",
            Source::Config => "config",
            Source::Pod => "pod",
            Source::Assumed => "assumed",
        };
        Self { version: karpenter.version.to_string(), source }
    }
}

/// The catalog of instance types and prices that the answer uses.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct CatalogEntry<'a> {
    /// The catalog's name.
    name: &'a str,
    /// Where the prices are from.
    source: &'a str,
    /// When the prices were taken. Null if the catalog does not say.
    observed_at: Option<Timestamp>,
    /// The currency of all amounts. Null if the catalog does not say.
    currency: Option<&'a str>,
    /// The number of instance types.
    types: usize,
}

impl<'a> CatalogEntry<'a> {
    pub(super) fn new(catalog: &'a CatalogInfo) -> Self {
        Self {
            name: &catalog.name,
            source: &catalog.source,
            observed_at: catalog.observed_at.map(Timestamp),
            currency: catalog.currency.as_deref(),
            types: catalog.types,
        }
    }
}
