//! Maps and lists that ask the host for a member only when an expression reads it.

use std::fmt;
use std::sync::OnceLock;

use interpreter::ExecutionError;
use interpreter::common::traits::{Container, Indexer, Iterable, Iterator as Items, Sizer};
use interpreter::common::types::{
    CelBool, CelDouble, CelDuration, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString,
    CelTimestamp, MAP_TYPE, Type,
};
use interpreter::common::value::{CowVal, Val};

pub type Boxed<'a> = Box<dyn Val + 'a>;

pub fn text(text: impl Into<String>) -> Boxed<'static> {
    Box::new(CelString::from(text.into()))
}

pub fn flag(flag: bool) -> Boxed<'static> {
    Box::new(CelBool::from(flag))
}

pub fn integer(number: impl Into<i64>) -> Boxed<'static> {
    Box::new(CelInt::from(number.into()))
}

pub fn time(seconds: i64) -> Boxed<'static> {
    let time = chrono::DateTime::from_timestamp(seconds, 0).unwrap_or_default();
    Box::new(CelTimestamp::from(time.fixed_offset()))
}

pub fn duration(seconds: i64) -> Boxed<'static> {
    Box::new(CelDuration::from(chrono::Duration::try_seconds(seconds).unwrap_or_default()))
}

pub fn list<'a>(items: impl IntoIterator<Item = Boxed<'a>>) -> Boxed<'a> {
    Box::new(CelList::from(Vec::from_iter(items)))
}

pub fn map<'a, K: Into<String>>(members: impl IntoIterator<Item = (K, Boxed<'a>)>) -> Boxed<'a> {
    let members = members.into_iter().map(|(key, value)| (CelMapKey::from(key.into()), value));
    Box::new(CelMap::from(std::collections::HashMap::from_iter(members)))
}

pub fn of_json(json: serde_json::Value) -> Boxed<'static> {
    use serde_json::Value;
    match json {
        Value::Null => Box::new(CelNull),
        Value::Bool(value) => flag(value),
        Value::Number(number) => number.as_i64().map_or_else(
            || Box::new(CelDouble::from(number.as_f64().unwrap_or_default())) as Boxed,
            integer,
        ),
        Value::String(value) => text(value),
        Value::Array(items) => list(items.into_iter().map(of_json)),
        Value::Object(members) => {
            map(members.into_iter().map(|(key, value)| (key, of_json(value))))
        }
    }
}

pub fn as_text(value: &dyn Val) -> Option<&str> {
    value.downcast_ref::<CelString<'_>>().map(CelString::inner)
}

/// Iterates over the items of a list, or the keys of a map.
pub fn items_of(value: &dyn Val) -> impl Iterator<Item = &dyn Val> {
    let mut items = value.as_iterable().map(Iterable::iter);
    std::iter::from_fn(move || items.as_mut()?.next())
}

/// Compares by content, since the interpreter's own lists and maps equal only their own kind.
pub fn equal(left: &dyn Val, right: &dyn Val) -> bool {
    let (Some(own), Some(others), Some(_)) =
        (left.as_sizer(), right.as_sizer(), left.as_iterable())
    else {
        return left.equals(right);
    };
    if left.get_type() != right.get_type() || own.size() != others.size() {
        return false;
    }
    if *left.get_type() == MAP_TYPE
        && let Some((own, others)) = left.as_indexer().zip(right.as_indexer())
    {
        return items_of(left).all(|key| match (own.get(key), others.get(key)) {
            (Ok(a), Ok(b)) => equal(a.as_ref(), b.as_ref()),
            _ => false,
        });
    }
    items_of(left).zip(items_of(right)).all(|(a, b)| equal(a, b))
}

/// What a lazy map is made from.
pub trait Members: Clone + Send + Sync {
    fn get<'v>(&self, key: &str) -> Result<Option<Boxed<'v>>, ExecutionError>
    where
        Self: 'v;

    fn keys(&self) -> Vec<String>;
}

pub struct LazyMap<M> {
    members: M,
    keys: OnceLock<Vec<Boxed<'static>>>,
}

impl<M: Members> LazyMap<M> {
    pub fn new(members: M) -> Self {
        Self { members, keys: OnceLock::new() }
    }

    fn keys(&self) -> &[Boxed<'static>] {
        self.keys.get_or_init(|| self.members.keys().into_iter().map(text).collect())
    }

    fn member<'v>(&self, key: &dyn Val) -> Result<Option<Boxed<'v>>, ExecutionError>
    where
        M: 'v,
    {
        let Some(key) = as_text(key) else {
            return Err(ExecutionError::UnexpectedType {
                got: key.get_type().name().into(),
                want: "string".into(),
            });
        };
        self.members.get(key)
    }
}

impl<M> fmt::Debug for LazyMap<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }
}

impl<M: Members> Val for LazyMap<M> {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &MAP_TYPE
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
        *other.get_type() == MAP_TYPE && equal(self, other)
    }

    fn clone_as_boxed<'v>(&self) -> Boxed<'v>
    where
        Self: 'v,
    {
        Box::new(Self::new(self.members.clone()))
    }
}

impl<M: Members> Indexer for LazyMap<M> {
    fn get<'b, 'v>(&'b self, key: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        let missing = || ExecutionError::no_such_key(as_text(key).unwrap_or_default());
        self.member(key)?.map(CowVal::Owned).ok_or_else(missing)
    }

    fn steal<'v>(self: Box<Self>, key: &dyn Val) -> Result<Boxed<'v>, ExecutionError>
    where
        Self: 'v,
    {
        Indexer::get(&*self, key).map(CowVal::into_owned)
    }
}

impl<M: Members> Container for LazyMap<M> {
    fn contains(&self, key: &dyn Val) -> Result<bool, ExecutionError> {
        Ok(self.member(key)?.is_some())
    }
}

impl<M: Members> Sizer for LazyMap<M> {
    fn size(&self) -> CelInt {
        CelInt::from(self.keys().len() as i64)
    }
}

impl<M: Members> Iterable for LazyMap<M> {
    fn iter<'b, 'v>(&'b self) -> Box<dyn Items<'b, 'v> + 'b>
    where
        Self: 'v,
    {
        Box::new(Cursor(self.keys().iter()))
    }
}

pub struct Cursor<'b>(pub std::slice::Iter<'b, Boxed<'static>>);

impl<'b, 'v> Items<'b, 'v> for Cursor<'b> {
    fn next(&mut self) -> Option<&'b (dyn Val + 'v)> {
        Some(&**self.0.next()?)
    }
}
