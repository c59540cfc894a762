//! Where a fact comes from, as the config says.

use std::fmt;
use std::path::PathBuf;

use super::{Pointer, Selector, Text};
use crate::time::Duration;

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct FactSource {
    pub name: Text,
    pub origin: FactOrigin,
    pub every: Duration,
    pub max_age: Duration,
    pub timeout: Duration,
}

#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub enum FactOrigin {
    Kubernetes(ObjectQuery),
    Prometheus {
        endpoint: Endpoint,
        query: String,
    },
    Http(Endpoint),
    /// A scenario gives its value.
    Given,
}

/// Which objects a fact lists, and which of their fields it keeps.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub struct ObjectQuery {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub selector: Selector,
    /// The fields to keep, which include the name, the namespace and the labels.
    pub fields: Vec<Pointer>,
}

#[derive(Clone, PartialEq)]
#[doc(hidden)]
pub struct Endpoint {
    pub url: url::Url,
    pub authorization: Option<Authorization>,
    /// The name of each extra header, and where its value is kept.
    pub header_files: Vec<(String, Credential)>,
    pub ca: Option<Credential>,
}

#[derive(Clone, PartialEq)]
#[doc(hidden)]
pub enum Authorization {
    Bearer(Credential),
    Basic { username: String, password: Credential },
}

/// Where a secret or a CA is kept. It is read for each fetch, so it may be rotated.
#[derive(Debug, Clone, PartialEq)]
#[doc(hidden)]
pub enum Credential {
    File(PathBuf),
    Variable(String),
}

impl FactSource {
    /// Returns a source that is never asked, for a fact whose value comes with the input.
    pub fn given(name: Text) -> Self {
        Self {
            name,
            origin: FactOrigin::Given,
            every: Self::EVERY,
            max_age: Self::MAX_AGE,
            timeout: Self::TIMEOUT,
        }
    }

    pub const EVERY: Duration = Duration::seconds(30);
    pub const MAX_AGE: Duration = Duration::minutes(2);
    pub const TIMEOUT: Duration = Duration::seconds(5);

    pub fn objects(&self) -> Option<&ObjectQuery> {
        if let FactOrigin::Kubernetes(query) = &self.origin { Some(query) } else { None }
    }

    /// What the source is asked, which a dump stores with the value. The URL is left out, because
    /// it may hold a key, and differs between a laptop and a pod.
    pub(crate) fn question(&self) -> Option<String> {
        match &self.origin {
            FactOrigin::Kubernetes(query) => Some(query.to_string()),
            FactOrigin::Prometheus { query, .. } => Some(query.trim().into()),
            _ => None,
        }
    }

    /// The pointers of all the fields that an item can have, if the fact is a list of a known form.
    pub fn item_fields(&self) -> Option<Vec<String>> {
        match &self.origin {
            FactOrigin::Kubernetes(query) => {
                Some(query.fields.iter().map(Pointer::to_string).collect())
            }
            FactOrigin::Prometheus { .. } => Some(vec!["/labels".into(), "/value".into()]),
            _ => None,
        }
    }
}

impl fmt::Display for ObjectQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)?;
        if let Some(namespace) = &self.namespace {
            write!(f, " in {namespace}")?;
        }
        if !self.selector.0.is_empty() {
            write!(f, " with {}", self.selector.to_query())?;
        }
        let fields: Vec<_> = self.fields.iter().map(Pointer::to_string).collect();
        write!(f, ": {}", fields.join(" "))
    }
}

/// Shows the URL without its path and query, which may hold a key.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url.origin().ascii_serialization())
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Does not show the name, because a secret may have been pasted in place of it.
impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::File(_) => "the file that the config names",
            Self::Variable(_) => "the environment variable that the config names",
        })
    }
}
