//! Spans of time as bars of text.

use std::ops::Range;

/// Maps seconds to cells. Two days of waiting would leave no room for half a minute of grace, so
/// long idle stretches are drawn as breaks, which share a third of the cells.
///
/// The segments follow each other with no gap, both in seconds and in cells.
pub(super) struct Axis {
    segments: Vec<Segment>,
    cells: usize,
}

struct Segment {
    seconds: Range<i64>,
    cells: Range<f64>,
    /// Whether the segment is drawn shorter than to scale.
    is_break: bool,
}

/// A stretch of time in which some pod is stopping throughout, or none is.
struct Period {
    seconds: Range<i64>,
    is_idle: bool,
}

impl Period {
    fn length(&self) -> f64 {
        (self.seconds.end - self.seconds.start) as f64
    }
}

impl Axis {
    /// Makes an axis from second 0 to `end`, for pods that are stopping in the `busy` spans.
    pub(super) fn new(mut busy: Vec<Range<i64>>, end: i64, cells: usize) -> Self {
        busy.sort_by_key(|span| span.start);
        let mut periods = Vec::new();
        let mut reached = 0;
        // The empty span at the end closes the last idle period.
        for span in busy.into_iter().chain(std::iter::once(end..end)) {
            if span.start > reached {
                periods.push(Period { seconds: reached..span.start, is_idle: true });
                reached = span.start;
            }
            if span.end > reached {
                periods.push(Period { seconds: reached..span.end, is_idle: false });
                reached = span.end;
            }
        }

        let busy_seconds: f64 =
            periods.iter().filter(|period| !period.is_idle).map(Period::length).sum();
        let is_break = |period: &Period| period.is_idle && period.length() > busy_seconds;
        let breaks = periods.iter().filter(|period| is_break(period)).count();
        let cells_per_break = cells as f64 / 3.0 / breaks.max(1) as f64;
        let seconds_to_scale: f64 =
            periods.iter().filter(|period| !is_break(period)).map(Period::length).sum();
        let scale = (cells as f64 - cells_per_break * breaks as f64) / seconds_to_scale.max(1.0);

        let mut segments = Vec::new();
        let mut first_cell = 0.0;
        for period in periods {
            let is_break = is_break(&period);
            let width = if is_break { cells_per_break } else { period.length() * scale };
            let cells = first_cell..first_cell + width;
            segments.push(Segment { seconds: period.seconds, cells, is_break });
            first_cell += width;
        }
        Self { segments, cells }
    }

    fn cell(&self, second: i64) -> usize {
        let Some(Segment { seconds, cells, .. }) =
            self.segments.iter().rfind(|segment| segment.seconds.start <= second)
        else {
            return 0;
        };
        let share =
            ((second - seconds.start) as f64 / (seconds.end - seconds.start) as f64).min(1.0);
        (cells.start + share * (cells.end - cells.start)).round() as usize
    }

    /// Draws dots while a pod runs on, and a bar while it stops. With no span, it draws only dots.
    pub(super) fn bar(&self, stopping: Option<Range<i64>>) -> String {
        let from =
            stopping.as_ref().map_or(self.cells, |span| self.cell(span.start).min(self.cells - 1));
        let is_break = |cell: usize| {
            self.segments
                .iter()
                .any(|segment| segment.is_break && segment.cells.contains(&(cell as f64 + 0.5)))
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
