//! Facts as CEL values. What has been read is kept for the pass, since most rules read it for every node.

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
    /// The indexes of the items, by a pointer within them and then by the string at that pointer.
    indexes: Mutex<BTreeMap<String, BTreeMap<String, Vec<usize>>>>,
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
    /// A fact that fails is asked for each time, so that the host knows which calls rest on it.
    pub fn get(
        &self,
        evaluation: &Evaluation,
        name: &str,
    ) -> Result<Boxed<'static>, UnavailableFact> {
        let mut roots = locked(&self.roots);
        if !roots.contains_key(name) {
            let fact = evaluation
                .fact(name)
                .inspect_err(|_| _ = self.failures.fetch_add(1, Ordering::Relaxed))
                .map_err(UnavailableFact)?;
            let value = fact.get("").unwrap_or(Value::Nothing);
            roots.insert(
                name.into(),
                Location { fact: fact.into(), pointer: String::new() }.holding(value),
            );
        }
        Ok(roots[name].clone_as_boxed())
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
        let (Location { fact, pointer }, mut indexes) = (&self.0.location, locked(&self.0.indexes));
        let by_text = indexes.entry(within.into()).or_insert_with(|| {
            let mut by_text = BTreeMap::<_, Vec<_>>::new();
            for (item_index, item) in fact.each(pointer).enumerate() {
                if let Some(text) = fact.text(&(item + within)) {
                    by_text.entry(text).or_default().push(item_index);
                }
            }
            by_text
        });
        let item_indexes = by_text.get(value).into_iter().flatten();
        list(item_indexes.map(|item_index| self.items()[*item_index].clone_as_boxed()))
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
