//! Keeps a value from one call of a hook to the next.
//!
//! The host gives an answer again until something that its call has read changes. So a call that uses a
//! kept value must read the facts and the time that the value rests on.

use crate::check::Reads;
use crate::objects::World;

pub struct Memo<T>(Option<Known<T>>);

struct Known<T> {
    value: T,
    /// The facts that were read for it.
    facts: Vec<String>,
    holds_for: Span,
}

#[derive(Clone, Copy, PartialEq)]
enum Span {
    /// The call of this number.
    Call(u64),
    /// The calls at this time.
    Second(i64),
    Always,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> Memo<T> {
    /// Returns the kept value if it still holds, and else what `find` returns.
    pub fn get_or_find(&mut self, world: World<'_>, reads: Reads, find: impl FnOnce() -> T) -> T {
        let holds_for = if reads.call {
            Span::Call(world.call_number)
        } else if reads.clock {
            Span::Second(world.now())
        } else {
            Span::Always
        };
        let facts = &world.shared.facts;
        if let Some(known) = &self.0
            && known.holds_for == holds_for
        {
            facts.read_again(world.evaluation, &known.facts);
            return known.value.clone();
        }
        let (value, read) = facts.tracing(find);
        // Each rule that rests on a failed fact has to read that fact itself.
        self.0 = read.map(|facts| Known { value: value.clone(), facts, holds_for });
        value
    }
}
