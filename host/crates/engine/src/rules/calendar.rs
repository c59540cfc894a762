//! What budgets allow over time.

use std::ops::Range;

use crate::time::{Time, Window};

/// A longest stretch of time with one limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stretch {
    /// The first instant of the stretch.
    pub from: Time,
    /// The first instant after it.
    pub to: Time,
    /// How many nodes may go at once. It is `None` where nothing limits the reason.
    pub allowed: Option<u32>,
}

/// Cuts a span into stretches by the smallest of some limits. Each limit is active in its window,
/// or always if it has none.
pub(crate) fn stretches<'a>(
    limits: impl IntoIterator<Item = (u32, Option<&'a Window>)>,
    span: &Range<Time>,
) -> Vec<Stretch> {
    let (limits, windows): (Vec<u32>, Vec<_>) = limits.into_iter().unzip();
    let mut stretches: Vec<Stretch> = Vec::new();
    each_change(&windows, span, |from, is_active| {
        let allowed = limits
            .iter()
            .zip(is_active)
            .filter(|(_, is_active)| **is_active)
            .map(|(limit, _)| *limit)
            .min();
        if stretches.last().is_none_or(|last| last.allowed != allowed) {
            if let Some(last) = stretches.last_mut() {
                last.to = from;
            }
            stretches.push(Stretch { from, to: span.end, allowed });
        }
    });
    stretches
}

/// Calls `tell` with which windows are open, at the start of a span and at each change within it. A
/// window of `None` is always open.
pub(crate) fn each_change(
    windows: &[Option<&Window>],
    span: &Range<Time>,
    mut tell: impl FnMut(Time, &[bool]),
) {
    let opening = |window: &Option<&Window>, from: Time| match window {
        Some(window) => window.first_opening(&(from..span.end)),
        None => Some(from..span.end),
    };
    // Invariant: this has the opening of each window that includes `now` or follows it.
    let mut next: Vec<_> = windows.iter().map(|window| opening(window, span.start)).collect();
    let (mut now, mut is_open) = (span.start, vec![false; windows.len()]);
    loop {
        let mut change = span.end;
        for ((window, next), is_open) in windows.iter().zip(&mut next).zip(&mut is_open) {
            if next.as_ref().is_some_and(|open| open.end <= now) {
                *next = opening(window, now);
            }
            *is_open = next.as_ref().is_some_and(|open| open.start <= now);
            if let Some(open) = next {
                change = change.min(if *is_open { open.end } else { open.start });
            }
        }
        tell(now, &is_open);
        if change >= span.end {
            return;
        }
        now = change;
    }
}
