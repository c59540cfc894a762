//! Spans of time as bars of text.

use std::ops::Range;

/// Maps seconds to cells. Two days of waiting would leave no room for half a minute of grace, so
/// long idle stretches are drawn as breaks, which share a third of the cells.
pub(super) struct Axis {
    /// The seconds of each stretch, its cells, and whether it is a break.
    stretches: Vec<(Range<i64>, Range<f64>, bool)>,
    cells: usize,
}

impl Axis {
    /// From second 0 to `end`, for pods that are stopping in the `busy` spans.
    pub(super) fn new(mut busy: Vec<Range<i64>>, end: i64, cells: usize) -> Self {
        busy.sort_by_key(|span| span.start);
        let mut parts: Vec<(Range<i64>, bool)> = Vec::new();
        let mut reached = 0;
        for span in busy.into_iter().chain(std::iter::once(end..end)) {
            parts.extend((span.start > reached).then_some((reached..span.start, true)));
            let from = reached.max(span.start);
            reached = from.max(span.end);
            parts.extend((reached > from).then_some((from..reached, false)));
        }
        let length = |span: &Range<i64>| (span.end - span.start) as f64;
        let active: f64 =
            parts.iter().filter(|(_, is_idle)| !is_idle).map(|(span, _)| length(span)).sum();
        let is_break = |(span, is_idle): &(Range<i64>, bool)| *is_idle && length(span) > active;
        let breaks = parts.iter().filter(|part| is_break(part)).count();
        let break_cells = cells as f64 / 3.0 / breaks.max(1) as f64;
        let drawn: f64 =
            parts.iter().filter(|part| !is_break(part)).map(|(span, _)| length(span)).sum();
        let scale = (cells as f64 - break_cells * breaks as f64) / drawn.max(1.0);
        let mut cell = 0.0;
        let stretches = parts.iter().map(|part| {
            let from = cell;
            cell += if is_break(part) { break_cells } else { length(&part.0) * scale };
            (part.0.clone(), from..cell, is_break(part))
        });
        Self { stretches: stretches.collect(), cells }
    }

    fn cell(&self, second: i64) -> usize {
        let Some((seconds, cells, _)) =
            self.stretches.iter().rfind(|(seconds, ..)| seconds.start <= second)
        else {
            return 0;
        };
        let share =
            ((second - seconds.start) as f64 / (seconds.end - seconds.start) as f64).min(1.0);
        (cells.start + share * (cells.end - cells.start)).round() as usize
    }

    /// Dots while a pod runs on, and a bar while it stops. With no span, dots all the way.
    pub(super) fn bar(&self, stopping: Option<Range<i64>>) -> String {
        let from =
            stopping.as_ref().map_or(self.cells, |span| self.cell(span.start).min(self.cells - 1));
        let is_break = |cell: usize| {
            self.stretches
                .iter()
                .any(|(_, cells, is_break)| *is_break && cells.contains(&(cell as f64 + 0.5)))
        };
        let mut bar: String =
            (0..from).map(|cell| if is_break(cell) { '~' } else { '·' }).collect();
        match stopping {
            Some(span) if span.is_empty() => bar.push('|'),
            Some(span) => {
                bar += &"█".repeat(self.cell(span.end).min(self.cells).saturating_sub(from).max(1))
            }
            None => {}
        }
        bar
    }
}
