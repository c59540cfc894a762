//! The functions beyond CEL's own: Kubernetes' quantities and semantic versions, and lookups in facts.

use std::any::Any;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Mutex;

use interpreter::common::functions::Function;
use interpreter::common::traits::Comparer;
use interpreter::common::types::{
    BOOL_TYPE, CelBool, CelDouble, CelDuration, CelInt, CelOptional, CelTimestamp, DYN_TYPE,
    INT_TYPE, LIST_TYPE, STRING_TYPE, Type,
};
use interpreter::common::value::{CowVal, StaticVal, Val};
use interpreter::{DeclarationError, Env, ExecutionError, extensions};
use regex_lite::Regex;

use crate::facts::{FactList, locked};
use crate::values::{self, Boxed, as_text, equal, flag, integer};

// No expression can name the next six functions. The checker writes them into the tree.

/// This function compares two lists or maps by their content.
pub const EQUAL: &str = "@equal";
/// This function passes a string on if all of it is a duration.
pub const WHOLE_DURATION: &str = "@duration";
/// This function gives a timestamp the offset 0, and passes a duration on.
pub const IN_UTC: &str = "@utc";
/// This function writes a double or a timestamp out as Go does, and passes any other value on.
pub const AS_IN_GO: &str = "@text";
/// This function tells that a value is not a string.
pub const IS_NO_TEXT: &str = "@isNoText";
/// This function leaves out of a fact's list the items that have another string at a pointer.
pub const MAY_HAVE: &str = "@mayHave";

/// A quantity is counted in billionths, as Kubernetes does.
pub const ONE: i128 = 1_000_000_000;

static QUANTITY: Type = Type::new_unspecified_type("quantity");
static SEMVER: Type = Type::new_unspecified_type("semver");

#[derive(Debug, Clone)]
pub struct Quantity(pub i128, pub Form);

/// Kubernetes calls a quantity an integer by how it was written: `1` is one, and `1000m` is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Whole,
    Fractional,
}

#[derive(Debug, Clone)]
struct Semver(semver::Version);

macro_rules! ordered {
    ($type:ident, $cel_type:ident, $compare:path) => {
        impl StaticVal for $type {}

        impl Val for $type {
            fn get_type(&self) -> &Type {
                &$cel_type
            }

            fn cel_type() -> &'static Type {
                &$cel_type
            }

            fn as_comparer(&self) -> Option<&dyn Comparer> {
                Some(self)
            }

            fn equals(&self, other: &dyn Val) -> bool {
                self.compare(other) == Ok(Ordering::Equal)
            }

            fn clone_as_boxed<'v>(&self) -> Boxed<'v>
            where
                Self: 'v,
            {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }

        impl Comparer for $type {
            fn compare(&self, other: &dyn Val) -> Result<Ordering, ExecutionError> {
                Ok($compare(&self.0, &typed::<Self>(other)?.0))
            }
        }
    };
}

ordered!(Quantity, QUANTITY, i128::cmp);
ordered!(Semver, SEMVER, semver::Version::cmp_precedence);

pub type Outcome = Result<Boxed<'static>, ExecutionError>;

/// Makes a function for the interpreter from one that takes its arguments as plain references.
macro_rules! function {
    (|$($argument:ident),*| $body:expr) => {{
        fn call<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
            let [$($argument),*] = &arguments[..] else { return Err(ExecutionError::MissingArgumentOrTarget) };
            $(let $argument: &dyn Val = $argument.as_ref();)*
            let result: Boxed<'static> = $body;
            Ok(CowVal::Owned(result))
        }
        call as Function
    }};
}
pub(crate) use function;

pub fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib();
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::lists)?;
    env.add_extension(extensions::math)?;
    let (text, any) = (&STRING_TYPE, &DYN_TYPE);
    let matching = function!(|text, pattern| flag(
        with_pattern(pattern, |pattern| pattern.is_match(text_of(text)))?
    ));
    let functions: [(&str, &[&Type], Function); 15] = [
        (IS_NO_TEXT, &[any], function!(|own| flag(as_text(own).is_none()))),
        (MAY_HAVE, &[any, text, text], may_have),
        (WHOLE_DURATION, &[text], function!(|own| values::text(whole_duration(text_of(own))?))),
        (
            "string",
            &[&QUANTITY],
            function!(|own| values::text((billionths(own)? as f64 / ONE as f64).to_string())),
        ),
        ("string", &[&SEMVER], function!(|own| values::text(typed::<Semver>(own)?.0.to_string()))),
        (IN_UTC, &[any], function!(|own| in_utc(own)?)),
        (AS_IN_GO, &[any], as_in_go),
        (EQUAL, &[any, any], function!(|left, right| flag(equal(left, right)))),
        ("matches", &[text, text], matching),
        ("quantity", &[text], function!(|text| Box::new(quantity(text)?))),
        ("isQuantity", &[text], function!(|text| flag(quantity(text).is_ok()))),
        ("semver", &[text], function!(|text| Box::new(semver(text, false)?))),
        (
            "semver",
            &[text, &BOOL_TYPE],
            function!(|text, loosely| Box::new(semver(text, is_true(loosely))?)),
        ),
        ("isSemver", &[text], function!(|text| flag(semver(text, false).is_ok()))),
        (
            "isSemver",
            &[text, &BOOL_TYPE],
            function!(|text, loosely| flag(semver(text, is_true(loosely)).is_ok())),
        ),
    ];
    for (number, (name, types, function)) in
        functions.into_iter().chain(crate::extensions::functions()).enumerate()
    {
        env.add_overload(
            name,
            &format!("function_{number}"),
            types.iter().map(|parameter| (*parameter).to_owned()).collect(),
            function,
        )?;
    }
    for (number, (name, types, function)) in
        methods(matching).into_iter().chain(crate::extensions::methods()).enumerate()
    {
        let mut types = types.into_iter().map(Type::to_owned);
        env.add_member_overload(
            name,
            &format!("method_{number}"),
            types.next().unwrap_or(DYN_TYPE),
            types.collect(),
            function,
        )?;
    }
    Ok(env)
}

/// Lists the methods, each with the types of its target and its arguments.
fn methods(matching: Function) -> Vec<(&'static str, Vec<&'static Type>, Function)> {
    let (text, amount, version) = (&STRING_TYPE, &QUANTITY, &SEMVER);
    let mut methods = vec![
        ("matches", vec![text, text], matching),
        (
            "lookup",
            vec![&LIST_TYPE, text, text],
            function!(|list, namespace, name| lookup(list, namespace, name)?),
        ),
        (
            "having",
            vec![&LIST_TYPE, text, text],
            function!(|list, pointer, value| having(list, pointer, value)?),
        ),
        (
            "indexOf",
            vec![&LIST_TYPE, &DYN_TYPE],
            function!(|list, item| integer(indexes_of(list, item).next().unwrap_or(-1))),
        ),
        (
            "lastIndexOf",
            vec![&LIST_TYPE, &DYN_TYPE],
            function!(|list, item| integer(indexes_of(list, item).last().unwrap_or(-1))),
        ),
        ("sign", vec![amount], function!(|own| integer(billionths(own)?.signum() as i64))),
        (
            "isInteger",
            vec![amount],
            function!(|own| flag(whole(own).is_ok() && form(own) == Form::Whole)),
        ),
        ("asInteger", vec![amount], function!(|own| integer(whole(own)?))),
        (
            "asApproximateFloat",
            vec![amount],
            function!(|own| Box::new(CelDouble::from(billionths(own)? as f64 / ONE as f64))),
        ),
        ("major", vec![version], function!(|own| integer(typed::<Semver>(own)?.0.major as i64))),
        ("minor", vec![version], function!(|own| integer(typed::<Semver>(own)?.0.minor as i64))),
        ("patch", vec![version], function!(|own| integer(typed::<Semver>(own)?.0.patch as i64))),
    ];
    for other in [amount, &INT_TYPE] {
        methods.extend([
            (
                "add",
                vec![amount, other],
                function!(|a, b| Box::new(Quantity(
                    billionths(a)?.saturating_add(billionths(b)?),
                    form(a).max(form(b))
                ))),
            ),
            (
                "sub",
                vec![amount, other],
                function!(|a, b| Box::new(Quantity(
                    billionths(a)?.saturating_sub(billionths(b)?),
                    form(a).max(form(b))
                ))),
            ),
        ]);
    }
    for both in [amount, version] {
        methods.extend([
            ("isLessThan", vec![both, both], function!(|a, b| flag(order(a, b)?.is_lt()))),
            ("isGreaterThan", vec![both, both], function!(|a, b| flag(order(a, b)?.is_gt()))),
            ("compareTo", vec![both, both], function!(|a, b| integer(order(a, b)? as i8))),
        ]);
    }
    methods
}

pub fn typed<T: StaticVal>(value: &dyn Val) -> Result<&T, ExecutionError> {
    let mistyped = || ExecutionError::UnexpectedType {
        got: value.get_type().name().into(),
        want: T::cel_type().name().into(),
    };
    value.as_any().and_then(<dyn Any>::downcast_ref).ok_or_else(mistyped)
}

pub fn text_of(value: &dyn Val) -> &str {
    as_text(value).unwrap_or_default()
}

fn is_true(value: &dyn Val) -> bool {
    value.downcast_ref::<CelBool>().is_some_and(|flag| *flag.inner())
}

fn in_utc(value: &dyn Val) -> Outcome {
    if let Some(time) = value.downcast_ref::<CelTimestamp>() {
        return Ok(Box::new(CelTimestamp::from(time.inner().to_utc().fixed_offset())));
    }
    let mistyped = || ExecutionError::UnexpectedType {
        got: value.get_type().name().into(),
        want: "a timestamp or a duration".into(),
    };
    Ok(Box::new(CelDuration::from(
        *value.downcast_ref::<CelDuration>().ok_or_else(mistyped)?.inner(),
    )))
}

fn as_in_go<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    if let Some(time) = value
        .as_ref()
        .downcast_ref::<CelTimestamp>()
        .filter(|time| time.inner().offset().local_minus_utc() != 0)
    {
        return Ok(CowVal::Owned(values::text(time.inner().to_rfc3339())));
    }
    let Some(number) = value.as_ref().downcast_ref::<CelDouble>() else { return Ok(value) };
    let scientific = format!("{:e}", number.inner());
    let parts = scientific
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
    Ok(match parts {
        Some((digits, power)) if !(-4..6).contains(&power) => {
            CowVal::Owned(values::text(format!("{digits}e{power:+03}")))
        }
        _ => value,
    })
}

fn indexes_of<'a>(list: &'a dyn Val, wanted: &'a dyn Val) -> impl Iterator<Item = i64> {
    (0..)
        .zip(values::items_of(list))
        .filter(move |(_, item)| equal(*item, wanted))
        .map(|(index, _)| index)
}

pub fn order(left: &dyn Val, right: &dyn Val) -> Result<Ordering, ExecutionError> {
    left.as_comparer().ok_or(ExecutionError::MissingArgumentOrTarget)?.compare(right)
}

fn quantity(text: &dyn Val) -> Result<Quantity, ExecutionError> {
    let text = text_of(text);
    let (sign, size) = text.strip_prefix('-').map_or((1, text), |size| (-1, size));
    let is_bare = size.trim() == size && !(sign < 0 && size.starts_with('+'));
    match parse_billionths(size) {
        Some(size) if is_bare => Ok(Quantity(sign * size, form_of(text))),
        _ => Err(ExecutionError::function_error(
            "quantity",
            format!("{text:?} is not a quantity such as 500m or 1.5Gi"),
        )),
    }
}

/// The host reads a quantity to a thousandth, so it is given a million times as much. That is too
/// much for it from some terabytes on, where a thousandth is exact enough.
fn parse_billionths(text: &str) -> Option<i128> {
    let thousandths = |text: &str| {
        mortise_sdk::parse_quantity(text)
            .map(|(whole, part)| i128::from(whole) * 1000 + i128::from(part))
    };
    let coarse = thousandths(text)? * (ONE / 1000);
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let fraction = format!("{fraction:0<6}");
    let (moved, rest) = fraction.split_at_checked(6)?;
    Some(thousandths(&format!("{whole}{moved}.{rest}{suffix}")).unwrap_or(coarse))
}

/// A quantity is whole if its last digit is worth at least 1.
fn form_of(text: &str) -> Form {
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let decimals = number.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let last_digit = format!("0.{}1{suffix}", "0".repeat(decimals.saturating_sub(1)));
    let last_digit = if decimals == 0 { format!("1{suffix}") } else { last_digit };
    let is_binary_fraction = decimals > 0 && suffix.ends_with('i');
    if !is_binary_fraction && parse_billionths(&last_digit) >= Some(ONE) {
        Form::Whole
    } else {
        Form::Fractional
    }
}

fn form(value: &dyn Val) -> Form {
    typed::<Quantity>(value).map_or(Form::Whole, |quantity| quantity.1)
}

fn billionths(value: &dyn Val) -> Result<i128, ExecutionError> {
    let whole = value.downcast_ref::<CelInt>().map(|number| Ok(i128::from(*number.inner()) * ONE));
    whole.unwrap_or_else(|| Ok(typed::<Quantity>(value)?.0))
}

fn whole(value: &dyn Val) -> Result<i64, ExecutionError> {
    let whole = Some(billionths(value)?)
        .filter(|all| all % ONE == 0)
        .and_then(|all| (all / ONE).try_into().ok());
    whole.ok_or_else(|| {
        ExecutionError::function_error(
            "asInteger",
            "the quantity is not a whole number; use asApproximateFloat",
        )
    })
}

/// Checks that all of the text is a duration. The interpreter's own `duration` reads as far as it
/// can, so that "6months" would be six minutes.
pub fn whole_duration(text: &str) -> Result<&str, ExecutionError> {
    let terms = text.strip_prefix('-').unwrap_or(text);
    let mut units =
        terms.split(|c: char| c.is_ascii_digit() || c == '.').filter(|unit| !unit.is_empty());
    let is_whole = terms.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        && terms.ends_with(['h', 'm', 's'])
        && terms
            .split(char::is_alphabetic)
            .all(|number| number.is_empty() || number.parse::<f64>().is_ok())
        && units.all(|unit| ["h", "m", "s", "ms", "us", "ns"].contains(&unit));
    if is_whole || terms == "0" {
        return Ok(text);
    }
    Err(ExecutionError::function_error(
        "duration",
        format!("{text:?} is not a duration such as 90s or 1h30m; the largest unit is h"),
    ))
}

/// `loosely` is the second argument of Kubernetes' function. With it, a version may have a `v` in
/// front, leading zeros, and no minor or patch.
fn semver(text: &dyn Val, loosely: bool) -> Result<Semver, ExecutionError> {
    let (given, mut text) = (text_of(text), text_of(text).to_owned());
    if loosely {
        let bare = given.strip_prefix('v').unwrap_or(given);
        let (numbers, suffix) = bare.split_at(bare.find(['-', '+']).unwrap_or(bare.len()));
        let mut numbers: Vec<_> = numbers
            .split('.')
            .map(|part| part.parse::<u64>().map_or(part.into(), |number| number.to_string()))
            .collect();
        // Only a whole version may have a suffix.
        if suffix.is_empty() {
            numbers.resize(numbers.len().max(3), "0".into());
        }
        text = numbers.join(".") + suffix;
    }
    let advice = if loosely { "" } else { "; semver(text, true) also takes v1.2" };
    let version = semver::Version::parse(&text).map(Semver);
    version.map_err(|_| {
        ExecutionError::function_error(
            "semver",
            format!("{given:?} is not a version such as 1.2.3{advice}"),
        )
    })
}

/// Keeps each compiled pattern. The interpreter's own `matches` would compile it for every call.
pub fn with_pattern<T>(
    pattern: &dyn Val,
    apply: impl FnOnce(&Regex) -> T,
) -> Result<T, ExecutionError> {
    static COMPILED: Mutex<BTreeMap<String, Regex>> = Mutex::new(BTreeMap::new());
    let (mut compiled, pattern) = (locked(&COMPILED), text_of(pattern));
    if !compiled.contains_key(pattern) {
        compiled.insert(
            pattern.into(),
            crate::patterns::compile(pattern)
                .map_err(|cause| ExecutionError::function_error("matches", cause))?,
        );
    }
    Ok(apply(&compiled[pattern]))
}

fn lookup(list: &dyn Val, namespace: &dyn Val, name: &dyn Val) -> Outcome {
    match list.downcast_ref::<FactList>() {
        Some(list) if list.is_whole_fact() => {
            Ok(Box::new(CelOptional::from(list.lookup(text_of(namespace), text_of(name)))))
        }
        _ => Err(ExecutionError::function_error(
            "lookup",
            "it takes a whole fact, as in facts.deployments.lookup(namespace, name)",
        )),
    }
}

fn may_have<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let [list, pointer, value] = &arguments[..] else {
        return Err(ExecutionError::MissingArgumentOrTarget);
    };
    Ok(match list.as_ref().downcast_ref::<FactList>() {
        Some(list) => {
            CowVal::Owned(list.may_have(text_of(pointer.as_ref()), text_of(value.as_ref())))
        }
        None => arguments.swap_remove(0),
    })
}

fn having(list: &dyn Val, pointer: &dyn Val, value: &dyn Val) -> Outcome {
    let pointer = text_of(pointer);
    match list.downcast_ref::<FactList>() {
        Some(list) if pointer.starts_with('/') => Ok(list.having(pointer, text_of(value))),
        _ => Err(ExecutionError::function_error(
            "having",
            "it takes a fact's own list and a JSON pointer, as in facts.prices.having(\"/labels/zone\", zone)",
        )),
    }
}
