//! What can be wrong with input.

use std::fmt;

/// The kubectl command that makes a whole dump. `mortise dump` makes a smaller one, with the facts.
pub const DUMP_COMMAND: &str =
    "kubectl get nodepools,nodeclaims,nodes,pods,pdb,events,pv,pvc,ds,deploy,svc -A -o json";

/// The limit on pairs of a selector and a pod that it may match. A cluster of 150,000 pods with one
/// PDB for each has 150,000.
pub(super) const MOST_SELECTOR_PAIRS: usize = 20_000_000;

/// Why input was refused.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// A file or stream cannot be read to its end.
    #[error("{}: {cause}", Location { file, line: *.line, column: *.column })]
    #[non_exhaustive]
    Unreadable {
        /// The path, or the name of the stream.
        file: String,
        /// Counted from 1.
        line: Option<u64>,
        /// Counted from 1.
        column: Option<u64>,
        /// What is wrong there.
        cause: String,
    },
    /// A live cluster cannot be reached, or read whole.
    #[error("{cause}")]
    #[non_exhaustive]
    Live {
        /// What failed, and where.
        cause: String,
        /// The kind of failure, for a caller that reacts to some.
        failure: LiveFailure,
        /// The error of the Kubernetes client or the system, if there is one. `cause` already tells
        /// of it, so it is not the error's `source`, which a report would print again.
        underlying: Option<Box<dyn std::error::Error + Send + Sync>>,
    },
    /// The files for a catalog do not make one together.
    #[error("{cause}")]
    #[non_exhaustive]
    Import {
        /// What is missing, or too much.
        cause: String,
    },
    /// Nothing that a plan is made of was found.
    #[error(
        "found no NodePool, NodeClaim, Node, Pod, PodDisruptionBudget or Event in {}\n\
         make a dump with `mortise dump`, or with: {DUMP_COMMAND}",
        if sources.is_empty() { "the input".into() } else { sources.join(", ") }
    )]
    #[non_exhaustive]
    NoObjects {
        /// The paths and streams that were read.
        sources: Vec<String>,
    },
    /// So many selectors can each match so many pods that a plan would take minutes and gigabytes.
    #[error(
        "the selectors of {selectors} make {pairs} pairs with pods that they may match, and the limit \
         is {MOST_SELECTOR_PAIRS}; look for many in one namespace that are empty or have only NotIn"
    )]
    #[non_exhaustive]
    BroadSelectors {
        /// What they belong to.
        selectors: &'static str,
        /// How many pairs there are.
        pairs: usize,
    },
    /// Two copies of one object differ, and no `resourceVersion` says which is newer.
    #[error(
        "{second}: {object} differs from its copy at {first}, and no resourceVersion says which \
         is newer; remove one of them"
    )]
    #[non_exhaustive]
    Conflict {
        /// Its kind and name.
        object: String,
        /// The file and line of one copy.
        first: String,
        /// The file and line of the other.
        second: String,
    },
    /// Two catalogs differ, and no `observedAt` says which is newer.
    #[error(
        "{second}: this Catalog differs from the one at {first}, and observedAt does not say \
         which is newer; remove one of them, or name one with --catalog"
    )]
    #[non_exhaustive]
    TwoCatalogs {
        /// The file and line of one.
        first: String,
        /// The file and line of the other.
        second: String,
    },
    /// The planners that are to be compared name different catalogs.
    #[error(
        "the configs name two different catalogs, from {first} and from {second}, and a comparison \
         needs the same prices on both sides; name one with --catalog"
    )]
    #[non_exhaustive]
    CatalogsOfPlanners {
        /// The source of one.
        first: String,
        /// The source of the other.
        second: String,
    },
}

impl InputError {
    #[doc(hidden)]
    pub fn live(
        cause: String,
        failure: LiveFailure,
        underlying: Option<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        Self::Live { cause, failure, underlying }
    }
}

crate::debug_as_display!(InputError);

/// How reading a live cluster failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LiveFailure {
    /// No cluster is configured, or its configuration cannot be used.
    Kubeconfig,
    /// The API server answered with this HTTP status, such as 403 for a missing permission.
    Status(u16),
    /// The API server did not answer in time.
    Timeout,
    /// The request could not be sent, or its connection broke.
    Unreachable,
    /// The reply is no list, or has an object that cannot be read.
    InvalidReply,
}

/// A position in a file, which displays as `file:line:column`.
#[doc(hidden)]
pub struct Location<'a> {
    pub file: &'a str,
    pub line: Option<u64>,
    pub column: Option<u64>,
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.file)?;
        for number in [self.line, self.column].into_iter().flatten() {
            write!(f, ":{number}")?;
        }
        Ok(())
    }
}

/// A position in a text, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

/// An error that does not know its file yet.
#[derive(Debug)]
#[doc(hidden)]
pub struct Fault {
    pub position: Option<Position>,
    pub cause: String,
}

impl Fault {
    pub(crate) fn at(position: Position, cause: impl Into<String>) -> Self {
        Self { position: Some(position), cause: cause.into() }
    }

    pub(super) fn with_hint(mut self, hint: &str) -> Self {
        self.cause = format!("{}\n{hint}", self.cause);
        self
    }

    pub(super) fn within(self, file: &str) -> InputError {
        InputError::Unreadable {
            file: file.into(),
            line: self.position.map(|position| position.line),
            column: self.position.map(|position| position.column),
            cause: self.cause,
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self { position: None, cause: format!("cannot be read: {error}") }
    }
}

/// Joins the messages of the outermost error and the innermost. Those between only repeat them.
#[doc(hidden)]
pub fn causes(error: &dyn std::error::Error) -> String {
    let outer = error.to_string();
    let inner = std::iter::successors(error.source(), |error| error.source())
        .last()
        .map(ToString::to_string);
    match inner {
        Some(inner) if !outer.contains(&inner) => format!("{outer}: {inner}"),
        _ => outer,
    }
}
