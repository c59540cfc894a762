//! Facts as CEL values. What has been read is kept until the host sees it change, since most rules read it for every node.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use interpreter::ExecutionError;
use interpreter::common::traits::{Adder, Container, Indexer, Iterable, Iterator as Items, Sizer};
use interpreter::common::types::{CelDouble, CelInt, CelNull, LIST_TYPE, Type};
use interpreter::common::value::{CowVal, StaticVal, Val};
use mortise_sdk::{Evaluation, Fact, Value};

use crate::error::UnavailableFact;
use crate::values::{
    Boxed, Cursor, LazyMap, Members, as_text, equal, flag, integer, items_of, list, text,
};

#[derive(Default)]
pub struct Facts {
    roots: Mutex<BTreeMap<String, Boxed<'static>>>,
    /// How often a fact that failed has been read.
    failures: AtomicUsize,
    /// The facts that this call has asked the host for, and got.
    asked: Mutex<Vec<String>>,
    /// For each run of [`Self::tracing`] that is under way, the facts that it has read.
    traces: Mutex<Vec<Vec<String>>>,
}

#[derive(Clone)]
struct FactMap(Arc<(Location, Mutex<BTreeMap<String, Boxed<'static>>>)>);

#[derive(Clone)]
pub struct FactList(Arc<ListParts>);

struct ListParts {
    location: Location,
    length: u32,
    items: OnceLock<Vec<Boxed<'static>>>,
    strings: OnceLock<BTreeSet<String>>,
    /// An index for each pointer within the items that has been searched by.
    indexes: Mutex<BTreeMap<String, Index>>,
}

/// The positions of a list's items, by the string that each has at one pointer.
#[derive(Default)]
struct Index {
    by_text: BTreeMap<String, Vec<usize>>,
    without_text: Vec<usize>,
}

/// A value within a fact.
struct Location {
    fact: Arc<Fact>,
    pointer: String,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Facts {
    pub fn begin_call(&self) {
        locked(&self.asked).clear();
    }

    /// Each call asks the host for a fact, so that the host knows which answers rest on it.
    pub fn get(
        &self,
        evaluation: &Evaluation,
        name: &str,
    ) -> Result<Boxed<'static>, UnavailableFact> {
        self.ask_for(evaluation, name)?;
        Ok(locked(&self.roots)[name].clone_as_boxed())
    }

    fn ask_for(&self, evaluation: &Evaluation, name: &str) -> Result<(), UnavailableFact> {
        let is_missing_from = |names: &[String]| names.iter().all(|known| known != name);
        for trace in locked(&self.traces).iter_mut().filter(|trace| is_missing_from(trace)) {
            trace.push(name.into());
        }
        let mut asked = locked(&self.asked);
        if !is_missing_from(&asked) {
            return Ok(());
        }
        let fact = evaluation
            .fact(name)
            .inspect_err(|_| _ = self.failures.fetch_add(1, Ordering::Relaxed))
            .map_err(UnavailableFact)?;
        asked.push(name.into());
        locked(&self.roots).entry(name.into()).or_insert_with(|| {
            let value = fact.get("").unwrap_or(Value::Nothing);
            Location { fact: fact.into(), pointer: String::new() }.holding(value)
        });
        Ok(())
    }

    /// Runs `work`, and also returns the facts that it has read, unless one of them has failed.
    pub fn tracing<T>(&self, work: impl FnOnce() -> T) -> (T, Option<Vec<String>>) {
        let failures = self.failures();
        locked(&self.traces).push(Vec::new());
        let result = work();
        let names = locked(&self.traces).pop();
        (result, if self.failures() == failures { names } else { None })
    }

    /// Reads the facts that a kept value rests on.
    pub fn read_again(&self, evaluation: &Evaluation, names: &[String]) {
        for name in names {
            // The host starts the plugin anew when a fact changes, so none of these fails.
            let _ = self.ask_for(evaluation, name);
        }
    }

    pub fn failures(&self) -> usize {
        self.failures.load(Ordering::Relaxed)
    }
}

impl Location {
    fn below(&self, step: &str) -> Self {
        let step = step.replace('~', "~0").replace('/', "~1");
        Self { fact: self.fact.clone(), pointer: format!("{}/{step}", self.pointer) }
    }

    fn holding(self, value: Value) -> Boxed<'static> {
        match value {
            Value::Nothing => Box::new(CelNull),
            Value::Boolean(value) => flag(value),
            Value::Integer(number) => integer(number),
            Value::Number(number) => Box::new(CelDouble::from(number)),
            Value::Text(value) => text(value),
            Value::Members(_) => {
                Box::new(LazyMap::new(FactMap(Arc::new((self, Mutex::default())))))
            }
            Value::Items(length) => Box::new(FactList(Arc::new(ListParts {
                location: self,
                length,
                items: OnceLock::new(),
                strings: OnceLock::new(),
                indexes: Mutex::default(),
            }))),
        }
    }
}

impl Members for FactMap {
    fn get<'v>(&self, key: &str) -> Result<Option<Boxed<'v>>, ExecutionError>
    where
        Self: 'v,
    {
        let (location, mut known) = (&self.0.0, locked(&self.0.1));
        if !known.contains_key(key) {
            let location = location.below(key);
            let Some(value) = location.fact.get(&location.pointer) else { return Ok(None) };
            known.insert(key.into(), location.holding(value));
        }
        Ok(Some(known[key].clone_as_boxed()))
    }

    fn keys(&self) -> Vec<String> {
        self.0.0.fact.keys(&self.0.0.pointer)
    }
}

impl FactList {
    fn items(&self) -> &[Boxed<'static>] {
        let location = &self.0.location;
        self.0.items.get_or_init(|| {
            let values = location.fact.items(&location.pointer).into_iter().enumerate();
            values.map(|(index, value)| location.below(&index.to_string()).holding(value)).collect()
        })
    }

    /// Whether this list is a whole fact, and not a part of one.
    pub fn is_whole_fact(&self) -> bool {
        self.0.location.pointer.is_empty()
    }

    /// Finds an object in a list that is a whole fact.
    pub fn lookup(&self, namespace: &str, name: &str) -> Option<Boxed<'static>> {
        let pointer = self.0.location.fact.find(namespace, name)?;
        let item_index: usize = pointer[1..].parse().ok()?;
        Some(self.items().get(item_index)?.clone_as_boxed())
    }

    /// Lists the items that have the string `value` at the pointer `within`.
    pub fn having(&self, within: &str, value: &str) -> Boxed<'static> {
        self.select(within, |index| index.by_text.get(value).cloned().unwrap_or_default())
    }

    /// Lists the items that have the string `value` at the pointer `within`, or no string at all.
    pub fn may_have(&self, within: &str, value: &str) -> Boxed<'static> {
        self.select(within, |index| {
            let mut positions = index.without_text.clone();
            positions.extend(index.by_text.get(value).into_iter().flatten());
            positions.sort_unstable();
            positions
        })
    }

    fn select(&self, within: &str, positions: impl FnOnce(&Index) -> Vec<usize>) -> Boxed<'static> {
        let (Location { fact, pointer }, mut indexes) = (&self.0.location, locked(&self.0.indexes));
        let index = indexes.entry(within.into()).or_insert_with(|| {
            let mut index = Index::default();
            for (position, item) in fact.each(pointer).enumerate() {
                match fact.text(&(item + within)) {
                    Some(text) => index.by_text.entry(text).or_default().push(position),
                    None => index.without_text.push(position),
                }
            }
            index
        });
        list(positions(index).into_iter().map(|position| self.items()[position].clone_as_boxed()))
    }
}

impl fmt::Debug for FactList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }
}

impl StaticVal for FactList {}

impl Val for FactList {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &LIST_TYPE
    }

    fn as_adder<'b, 'v>(&'b self) -> Option<&'b (dyn Adder + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_container(&self) -> Option<&dyn Container> {
        Some(self)
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        Some(self)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        *other.get_type() == LIST_TYPE && equal(self, other)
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

impl Adder for FactList {
    fn add<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        let own: Boxed<'v> = list(self.items().iter().map(|item| item.clone_as_boxed()));
        let sum = own.as_adder().map(|own| own.add(other).map(CowVal::into_owned));
        sum.unwrap_or(Err(ExecutionError::MissingArgumentOrTarget)).map(CowVal::Owned)
    }
}

impl Container for FactList {
    fn contains(&self, value: &dyn Val) -> Result<bool, ExecutionError> {
        let strings = || {
            self.0
                .strings
                .get_or_init(|| items_of(self).filter_map(as_text).map(String::from).collect())
        };
        Ok(as_text(value).map_or_else(
            || items_of(self).any(|item| equal(item, value)),
            |text| strings().contains(text),
        ))
    }
}

impl Indexer for FactList {
    fn get<'b, 'v>(&'b self, index: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        let mistyped = || ExecutionError::UnexpectedType {
            got: index.get_type().name().into(),
            want: "int".into(),
        };
        let index = *index.downcast_ref::<CelInt>().ok_or_else(mistyped)?.inner();
        let item = usize::try_from(index).ok().and_then(|index| self.items().get(index));
        item.map(|item| CowVal::Borrowed(&**item))
            .ok_or(ExecutionError::IndexOutOfBounds(index.into()))
    }

    fn steal<'v>(self: Box<Self>, index: &dyn Val) -> Result<Boxed<'v>, ExecutionError>
    where
        Self: 'v,
    {
        Indexer::get(&*self, index).map(CowVal::into_owned)
    }
}

impl Iterable for FactList {
    fn iter<'b, 'v>(&'b self) -> Box<dyn Items<'b, 'v> + 'b>
    where
        Self: 'v,
    {
        Box::new(Cursor(self.items().iter()))
    }
}

impl Sizer for FactList {
    fn size(&self) -> CelInt {
        CelInt::from(i64::from(self.0.length))
    }
}
