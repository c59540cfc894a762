//! Where a catalog comes from: a file, Karpenter's own gauges, or what a cloud's tools print.

mod document;
mod draft;
mod ec2;
mod gauges;
mod import;

use std::path::Path;
use std::sync::Arc;

pub use document::Document;
pub use gauges::{GaugeError, Gauges, PREFIX, replicas_with_prices};
pub use import::{CatalogImport, ImportedCatalog};

use super::{Input, InputError};
use crate::cluster::Catalog;

/// Reads the one catalog that a file has.
#[doc(hidden)]
pub fn read_catalog(path: &Path) -> Result<Arc<Catalog>, InputError> {
    only_catalog(Input::new(Vec::new(), Vec::new(), false).path(path)?)
}

#[doc(hidden)]
pub fn parse_catalog(name: &str, bytes: &[u8]) -> Result<Arc<Catalog>, InputError> {
    only_catalog(Input::new(Vec::new(), Vec::new(), false).stream(name, bytes)?)
}

fn only_catalog(input: Input) -> Result<Arc<Catalog>, InputError> {
    newest(input.object_set.catalogs)?.ok_or_else(|| InputError::Unreadable {
        file: input.given.join(", "),
        line: None,
        column: None,
        cause: "it has no Catalog; `mortise catalog` makes one".into(),
    })
}

/// Of several catalogs, each with its location in the input, the one that was observed last counts.
/// Two different ones of that same time are an error, since the order of input must not matter.
pub(super) fn newest(
    mut catalogs: Vec<(Catalog, String)>,
) -> Result<Option<Arc<Catalog>>, InputError> {
    catalogs.sort_by(|(a, _), (b, _)| {
        (a.info.observed_at, &a.info.source).cmp(&(b.info.observed_at, &b.info.source))
    });
    let Some((newest, second)) = catalogs.pop() else { return Ok(None) };
    let is_rival = |(other, _): &(Catalog, String)| {
        other.info.observed_at == newest.info.observed_at && !other.has_same_types_as(&newest)
    };
    match catalogs.into_iter().find(is_rival) {
        Some((_, first)) => Err(InputError::TwoCatalogs { first, second }),
        None => Ok(Some(newest.into())),
    }
}
