//! Kubernetes' functions for lists, sets and patterns.

use std::cmp::Ordering;

use interpreter::ExecutionError;
use interpreter::common::functions::Function;
use interpreter::common::types::{CelInt, INT_TYPE, LIST_TYPE, STRING_TYPE, Type};
use interpreter::common::value::{CowVal, Val};

use crate::functions::{Outcome, function, order, text_of, typed, with_pattern};
use crate::values::{Boxed, equal, flag, integer, items_of, list, text};

pub fn functions() -> [(&'static str, &'static [&'static Type], Function); 3] {
    static LISTS: [&Type; 2] = [&LIST_TYPE, &LIST_TYPE];
    [
        ("sets.contains", &LISTS, function!(|all, some| flag(has_all(all, some)))),
        ("sets.equivalent", &LISTS, function!(|a, b| flag(has_all(a, b) && has_all(b, a)))),
        ("sets.intersects", &LISTS, function!(|a, b| flag(items_of(a).any(|item| has(b, item))))),
    ]
}

/// Lists the methods, each with the types of its target and its arguments.
pub fn methods() -> Vec<(&'static str, Vec<&'static Type>, Function)> {
    let string = &STRING_TYPE;
    vec![
        ("sum", vec![&LIST_TYPE], sum),
        ("min", vec![&LIST_TYPE], |arguments| extreme(&arguments, Ordering::Less)),
        ("max", vec![&LIST_TYPE], |arguments| extreme(&arguments, Ordering::Greater)),
        ("isSorted", vec![&LIST_TYPE], function!(|items| is_sorted(items)?)),
        (
            "find",
            vec![string, string],
            function!(|own, pattern| text(find_all(own, pattern, 1)?.pop().unwrap_or_default())),
        ),
        (
            "findAll",
            vec![string, string],
            function!(|own, pattern| list(find_all(own, pattern, -1)?.into_iter().map(text))),
        ),
        (
            "findAll",
            vec![string, string, &INT_TYPE],
            function!(|own, pattern, most| list(
                find_all(own, pattern, *typed::<CelInt>(most)?.inner())?.into_iter().map(text)
            )),
        ),
    ]
}

fn has(items: &dyn Val, wanted: &dyn Val) -> bool {
    items_of(items).any(|item| equal(item, wanted))
}

fn has_all(all: &dyn Val, some: &dyn Val) -> bool {
    items_of(some).all(|item| has(all, item))
}

/// Returns copies of the items of the list that is the call's target.
fn items_of_target<'v>(arguments: &[CowVal<'_, 'v>]) -> Vec<Boxed<'v>> {
    let mut cursor = arguments
        .first()
        .and_then(|target| target.as_ref().as_iterable())
        .map(|items| items.iter());
    std::iter::from_fn(|| Some(cursor.as_mut()?.next()?.clone_as_boxed())).collect()
}

fn sum<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let mut items = items_of_target(&arguments).into_iter();
    let mut total = items.next().unwrap_or_else(|| integer(0));
    for item in items {
        let not_a_number =
            || ExecutionError::function_error("sum", "it takes numbers or durations");
        total = total.as_adder().ok_or_else(not_a_number)?.add(&*item).map(CowVal::into_owned)?;
    }
    match total.get_type().name() {
        "int" | "uint" | "double" | "google.protobuf.Duration" => Ok(CowVal::Owned(total)),
        _ => Err(ExecutionError::function_error("sum", "it takes numbers or durations")),
    }
}

/// Returns the first item that no other comes `beyond`.
fn extreme<'b, 'v>(
    arguments: &[CowVal<'b, 'v>],
    beyond: Ordering,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let mut items = items_of_target(arguments).into_iter();
    let name = if beyond.is_lt() { "min" } else { "max" };
    let mut best =
        items.next().ok_or_else(|| ExecutionError::function_error(name, "the list is empty"))?;
    for item in items {
        if order(&*item, &*best)? == beyond {
            best = item;
        }
    }
    Ok(CowVal::Owned(best))
}

fn is_sorted(items: &dyn Val) -> Outcome {
    for (earlier, later) in items_of(items).zip(items_of(items).skip(1)) {
        if order(earlier, later)?.is_gt() {
            return Ok(flag(false));
        }
    }
    Ok(flag(true))
}

/// A negative `most` stands for all matches.
fn find_all(own: &dyn Val, pattern: &dyn Val, most: i64) -> Result<Vec<String>, ExecutionError> {
    with_pattern(pattern, |pattern| {
        let found =
            pattern.find_iter(text_of(own)).take(usize::try_from(most).unwrap_or(usize::MAX));
        found.map(|found| found.as_str().into()).collect()
    })
}
