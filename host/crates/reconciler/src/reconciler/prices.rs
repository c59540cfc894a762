//! Keeps the catalog that is made from Karpenter's gauges up to date.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mortise_engine::cluster::{Catalog, Objects};
use mortise_engine::input::{Gauges, replicas_with_prices};
use mortise_engine::karpenter::Replica;

use super::messages::ShellError;

/// Karpenter sets its gauges once a minute.
const READ_EVERY: Duration = Duration::from_secs(60);

/// Karpenter's own prices are up to this old, so the last ones outlast a change of its leader.
const KEPT_FOR: Duration = Duration::from_secs(12 * 3600);

#[derive(Default)]
pub(super) struct Prices {
    /// The catalog, with the time at which it was last confirmed.
    scraped: Option<(Arc<Catalog>, Instant)>,
    next_read: Option<Instant>,
    last_warning: Option<String>,
    /// Whether a read is under way after a time with none, as at the start or after standing by.
    is_catching_up: bool,
}

/// What a read of the gauges means to the reconciler.
pub(super) enum PriceNews {
    /// A plan could differ now.
    Changed,
    /// The read has failed, and the log does not have that cause yet.
    Warning(String),
    Nothing,
}

impl Prices {
    /// Returns the catalog to plan with. `given` is the config's, which comes first if it has
    /// prices.
    pub(super) fn catalog(&self, given: Option<&Arc<Catalog>>) -> Option<Arc<Catalog>> {
        let scraped = self.scraped.as_ref().map(|(catalog, _)| catalog);
        given.filter(|catalog| catalog.has_prices()).or(scraped).cloned()
    }

    /// Whether plans have to wait for prices. A plan with none or with old ones would revoke the
    /// permits that an earlier leader has given with them.
    pub(super) fn is_awaited(&self) -> bool {
        self.is_catching_up
    }

    pub(super) fn wake_at(&self) -> Option<Instant> {
        self.next_read
    }

    /// Returns the replicas of Karpenter to ask, if it is time to.
    pub(super) fn poll(
        &mut self,
        now: Instant,
        given: Option<&Catalog>,
        objects: impl FnOnce() -> Objects,
    ) -> Option<Vec<Replica>> {
        if self.next_read > Some(now) || given.is_some_and(Catalog::has_prices) {
            return None;
        }
        let was_due = self.next_read.replace(now + READ_EVERY);
        self.scraped.take_if(|(_, confirmed)| now - *confirmed > KEPT_FOR);
        let replicas = replicas_with_prices(&objects());
        if replicas.is_empty() {
            return None;
        }
        self.is_catching_up = was_due.is_none_or(|due| now - due > READ_EVERY);
        Some(replicas)
    }

    /// Makes the catalog from the gauges that were read. After a failure, the last catalog stays.
    pub(super) fn handle(
        &mut self,
        now: Instant,
        gauges: Result<Gauges, ShellError>,
        given: Option<&Catalog>,
        objects: &Objects,
    ) -> PriceNews {
        self.is_catching_up = false;
        let mut catalog = match gauges.and_then(|gauges| Ok(gauges.catalog(objects, given)?)) {
            Ok(catalog) => catalog,
            Err(error) => return self.note_failure(error.to_string()),
        };
        self.last_warning = None;
        let old = self.scraped.take().map(|(old, _)| old);
        let same = old.filter(|old| old.has_same_types_as(&catalog));
        if let Some(old) = &same {
            catalog.tables = old.tables.clone();
        }
        self.scraped = Some((catalog.into(), now));
        if same.is_some() { PriceNews::Nothing } else { PriceNews::Changed }
    }

    fn note_failure(&mut self, warning: String) -> PriceNews {
        if self.last_warning.as_ref() == Some(&warning) {
            return PriceNews::Nothing;
        }
        self.last_warning = Some(warning.clone());
        PriceNews::Warning(warning)
    }
}
