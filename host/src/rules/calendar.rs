//! What budgets allow over time.

use std::ops::Range;

use crate::time::{Time, Window};

/// A longest stretch of time with one limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stretch {
    /// Its first instant.
    pub from: Time,
    /// The first instant after it.
    pub to: Time,
    /// `None` where nothing limits the reason.
    pub allowed: Option<u32>,
}

/// The smallest of some limits, each active in its window or always, throughout a span.
pub(crate) fn stretches<'a>(
    limits: impl IntoIterator<Item = (u32, Option<&'a Window>)>,
    span: &Range<Time>,
) -> Vec<Stretch> {
    let mut edges = Vec::new();
    for (limit, window) in limits {
        let openings = window.map_or_else(|| vec![span.clone()], |window| window.openings(span));
        edges.extend(
            openings
                .into_iter()
                .flat_map(|open| [(open.start, limit, true), (open.end, limit, false)]),
        );
    }
    edges.sort_unstable();
    let mut active: Vec<u32> = Vec::new();
    let mut stretches = vec![Stretch { from: span.start, to: span.end, allowed: None }];
    for at_once in edges.chunk_by(|a, b| a.0 == b.0).filter(|edges| edges[0].0 < span.end) {
        for &(_, limit, opens) in at_once {
            match active.iter().position(|each| *each == limit) {
                Some(place) if !opens => drop(active.swap_remove(place)),
                _ => active.push(limit),
            }
        }
        let (from, allowed) = (at_once[0].0, active.iter().copied().min());
        match stretches.last_mut() {
            Some(last) if last.from == from => last.allowed = allowed,
            Some(last) if last.allowed != allowed => {
                last.to = from;
                stretches.push(Stretch { from, to: span.end, allowed });
            }
            _ => {}
        }
    }
    stretches
}
