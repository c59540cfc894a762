//! Makes the history fit its ConfigMap.
//!
//! The oldest entries give way first: their workloads, then their details, and at last all but their
//! number. Each workload's latest move is kept. So no limit ever counts too few, and a cut is never a gap.

use std::collections::BTreeMap;

use mortise_engine::cluster::{Details, Packed, Record, Recorded, Tally};
use mortise_engine::karpenter::labels::ZONE;
use serde_json::Value;

/// A ConfigMap holds 1 MiB, of which the rest is for the note on the controller.
const MOST_BYTES: usize = 900_000;

/// Beyond so many entries, the older ones are packed.
const MOST_UNPACKED: usize = 500;

/// This much is kept free, for what is recorded before the history is packed again.
const HEADROOM_BYTES: usize = 100_000;

/// Beyond so many tallies, each is of a day and no longer of an hour.
const MOST_HOURLY_TALLIES: usize = 5000;

/// Packs and cuts the record until it fits, and writes it into the ConfigMap. Afterwards `packed`
/// holds the start of the record, for the next save.
pub(super) fn write(record: &mut Record, packed: &mut Packed, config_map: &mut Value) {
    let rest = fit(record, packed);
    packed.write(record, rest, config_map);
}

/// Returns the JSON of the part that is not packed. Measuring it takes serialising it, so the save
/// uses that very text.
fn fit(record: &mut Record, packed: &mut Packed) -> String {
    if packed.is_start_of(record)
        && let Some(rest) = rest_if_it_fits(record, packed)
    {
        return rest;
    }
    *packed = Packed::default();
    // Tallies and moves are only ever stored packed.
    if packed.is_start_of(record)
        && let Some(rest) = rest_if_it_fits(record, packed)
    {
        return rest;
    }
    loop {
        // Packing is slow, so it leaves room for the entries that are to come.
        *packed = Packed::of(record, settled(&record.disruptions));
        let rest = packed.rest_of(record);
        let size = packed.size() + rest.len() + HEADROOM_BYTES;
        if size <= MOST_BYTES || !cut(record, size as f64 / MOST_BYTES as f64) {
            return rest;
        }
    }
}

fn rest_if_it_fits(record: &Record, packed: &Packed) -> Option<String> {
    if record.disruptions.len() - packed.entries() > MOST_UNPACKED {
        return None;
    }
    let rest = packed.rest_of(record);
    if packed.size() + rest.len() <= MOST_BYTES { Some(rest) } else { None }
}

/// Returns how many of the first entries are unlikely to change.
fn settled(entries: &[Recorded]) -> usize {
    let latest = entries.len().saturating_sub(MOST_UNPACKED / 2);
    entries[latest..]
        .iter()
        .position(Recorded::may_change)
        .map_or(entries.len(), |entry_index| latest + entry_index)
}

/// Drops the least valuable part of the record, and returns whether there was any. `excess` is the
/// record's size as a multiple of what fits.
fn cut(record: &mut Record, excess: f64) -> bool {
    let mut moves = Vec::new();
    for entry in older_half(&mut record.disruptions, |entry| entry.workloads.is_some()) {
        moves.push((entry.workloads.take().unwrap_or_default(), entry.started_at));
    }
    for (workloads, time) in &moves {
        for workload in workloads.iter() {
            record.note_move(workload.clone(), *time);
        }
    }
    if !moves.is_empty() {
        return true;
    }
    let entries = &mut record.disruptions;
    let detailed = older_half(entries, |entry| entry.details != Details::default());
    if !detailed.is_empty() {
        for entry in detailed {
            entry.details = Details::default();
        }
        return true;
    }
    let share = (1.0 - 1.0 / excess).max(0.02);
    let finished = Vec::from_iter(entries.iter().filter(|entry| !entry.may_change()));
    if let Some(last) =
        finished.get((finished.len() as f64 * share) as usize).map(|entry| entry.started_at)
    {
        let dropped =
            entries.extract_if(.., |entry| !entry.may_change() && entry.started_at <= last);
        record.tallies.extend(dropped.map(|entry| Tally {
            zone: entry.labels.get(ZONE).map(Into::into),
            pool: entry.pool,
            reason: entry.reason,
            until: entry.started_at,
            count: 1,
        }));
        join(&mut record.tallies, 3600);
        if record.tallies.len() > MOST_HOURLY_TALLIES {
            join(&mut record.tallies, 24 * 3600);
        }
        return true;
    }
    !std::mem::take(&mut record.memory.reasons_since).is_empty() || forget_older_moves(record)
}

/// Returns the older half of the finished entries for which `has` holds. If they are few it returns
/// them all, since each cut is packed anew.
fn older_half(entries: &mut [Recorded], has: fn(&Recorded) -> bool) -> Vec<&mut Recorded> {
    let mut having =
        Vec::from_iter(entries.iter_mut().filter(|entry| !entry.may_change() && has(entry)));
    if having.len() > MOST_UNPACKED * 4 {
        having.truncate(having.len() / 2);
    }
    having
}

/// Forgets the older half of the workloads' moves, and returns whether there were any.
fn forget_older_moves(record: &mut Record) -> bool {
    let mut times = Vec::from_iter(record.moved_at.values().copied());
    times.sort_unstable();
    let Some(middle) = times.get(times.len() / 2) else { return false };
    record.moved_at.retain(|_, time| *time > *middle);
    true
}

/// Makes one tally of those that are alike and end in the same span of time.
fn join(tallies: &mut Vec<Tally>, seconds: i64) {
    let mut joined: BTreeMap<_, Tally> = BTreeMap::new();
    for tally in tallies.drain(..) {
        let key = (
            tally.until.timestamp() / seconds,
            tally.pool.clone(),
            tally.reason.clone(),
            tally.zone.clone(),
        );
        let sum = joined.entry(key).or_insert(Tally { count: 0, ..tally.clone() });
        (sum.until, sum.count) = (sum.until.max(tally.until), sum.count + tally.count);
    }
    tallies.extend(joined.into_values());
}

#[cfg(test)]
mod tests {
    use mortise_engine::time::{Duration, Time};
    use serde_json::json;

    use super::*;

    /// Returns a history with names and labels as on AWS, where nodes are named after their instances.
    fn history(length: i64) -> Record {
        let (mut random, start) =
            (fastrand::Rng::with_seed(1), "2027-03-01T00:00:00Z".parse::<Time>().unwrap());
        let entry = |number: i64| {
            let mut name = || format!("i-0{:016x}.eu-west-1.compute.internal", random.u64(..));
            let (node, replacement, pool) = (name(), name(), format!("pool-{}", random.u8(..12)));
            let suffix: String = (0..5).map(|_| random.lowercase()).collect();
            let started_at = start + Duration::seconds(number * 29 + random.i64(0..29));
            let entry = json!({
                "node": node,
                "claim": format!("{pool}-{suffix}{number}"),
                "pool": pool,
                "reason": (["Empty", "Underutilized", "Drifted"][random.usize(..3)]),
                "startedAt": started_at,
                "endedAt": started_at + Duration::seconds(random.i64(30..600)),
                "replacement": replacement,
                "labels": {
                    ZONE: format!("eu-west-1{}", random.char('a'..='c')),
                    "karpenter.sh/capacity-type": (["spot", "on-demand"][random.usize(..2)]),
                    "node.kubernetes.io/instance-type": format!("m{}i.{}xlarge", random.u8(5..8), 2 << random.u8(..3)),
                },
                "workloads": Vec::from_iter((0..4).map(|_| format!("shop/Deployment/app-{}", random.u16(..300)))),
            });
            serde_json::from_value(entry).unwrap()
        };
        Record { disruptions: (0..length).map(entry).collect(), ..Record::new(start) }
    }

    /// Saves the record, and returns it as it is read back.
    fn stored(record: &mut Record) -> Record {
        let (mut packed, mut config_map) = (Packed::default(), json!({}));
        write(record, &mut packed, &mut config_map);
        assert!(packed.size() + packed.rest_of(record).len() <= MOST_BYTES);
        Record::of_config_map(&config_map).unwrap()
    }

    #[test]
    fn three_thousand_disruptions_are_kept_whole() {
        assert_eq!(stored(&mut history(3000)), history(3000));
    }

    #[test]
    fn over_twenty_thousand_are_kept_and_the_rest_are_counted_with_no_gap() {
        let (before, mut record) = (history(30_000), history(30_000));
        let read = stored(&mut record);
        assert_eq!(read, record);
        let counted: u32 = read.tallies.iter().map(|tally| tally.count).sum();
        assert!(read.disruptions.len() >= 20_000 && counted > 0, "{}", read.disruptions.len());
        assert_eq!(read.disruptions.len() + counted as usize, 30_000);
        assert_eq!((read.gap_until, read.known_since), (None, before.known_since));
        let last = before.disruptions.last().unwrap();
        assert_eq!(read.moved_at[&last.workloads.as_ref().unwrap()[0]], last.started_at);
        // A copy from before the cut brings back nothing that is counted.
        assert_eq!(read.clone().merge(before).disruptions.len(), read.disruptions.len());
    }

    #[test]
    fn a_drain_that_outlasts_a_cut_outlasts_a_merge() {
        let mut record = history(2);
        let until = record.disruptions[1].started_at;
        record.tallies.push(Tally { pool: None, reason: None, zone: None, until, count: 1 });
        assert_eq!(record.clone().merge(record.clone()), record);
    }

    #[test]
    fn new_entries_leave_the_packed_ones_as_they_are() {
        let (all, mut packed) = (history(1100), Packed::default());
        let mut record = Record { disruptions: all.disruptions[..1000].into(), ..all.clone() };
        fit(&mut record, &mut packed);
        fit(&mut all.clone(), &mut packed);
        assert_eq!(packed.entries(), 1000);
    }
}
