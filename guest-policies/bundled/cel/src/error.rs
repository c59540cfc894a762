//! What can be wrong with an expression, when it is compiled and when it is evaluated.

use interpreter::ExecutionError;

use crate::patterns::PatternError;
use crate::shapes::Shape;

/// A mistake that shows without a cluster. A `hint` is the end of the sentence, from
/// [`hint`](crate::shapes::hint).
#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error("this expression cannot be read {0}")]
    Syntax(String),
    #[error("this expression gives {found}, and must give {wanted}")]
    WrongResult { found: Shape, wanted: Shape },
    /// A part of the expression fails whatever the cluster is.
    #[error(transparent)]
    AlwaysFails(#[from] ExecutionError),
    #[error(transparent)]
    Pattern(#[from] PatternError),

    #[error("there is no type {0}")]
    UnknownType(String),
    #[error("there is no variable {name:?}{hint}")]
    UnknownVariable { name: String, hint: String },
    #[error("there is no function {0}")]
    UnknownFunction(String),
    #[error("{owner} has no field {key:?}{hint}")]
    UnknownField { owner: Shape, key: String, hint: String },
    #[error("the fact {fact} keeps no field {key:?} there{hint}")]
    FieldNotKept { fact: String, key: String, hint: String },
    #[error("name the fact that is read, as in facts.alerts")]
    UnnamedFact,
    #[error("only vetoes and scores are asked about a reason")]
    NoReason,
    #[error("only a veto is asked about a command")]
    NoCommand,
    #[error("name the variable that is read, as in variables.zone")]
    UnnamedVariable,
    #[error("an earlier one is named {0:?} too")]
    DuplicateName(String),
    #[error(
        "field takes one string that is written out, as in p.field(\"pod:/spec/containers/*/image\")"
    )]
    FieldUsage,
    #[error("{field} is a field of {owner}, and not of {target}")]
    FieldOfOtherKind { field: String, owner: Box<Shape>, target: Shape },

    #[error("{function} cannot be applied to {operands}")]
    NoOverload { function: String, operands: String },
    #[error("{0} stands where true or false is expected")]
    NotBool(Shape),
    #[error("{0} is neither a list nor a map")]
    NotIterable(Shape),
    #[error("a quantity takes no arithmetic; use add, sub or asApproximateFloat")]
    ArithmeticOnQuantity,
    #[error("{0} is applied to an optional value; use orValue(…) or value() first")]
    AppliedToOptional(String),
    #[error("{function} cannot be applied to a list that holds {item}; map it to a field first")]
    AppliedToRecords { function: String, item: Shape },
    #[error("{given} is looked for where only {item} can be")]
    NeverContained { given: Shape, item: Shape },
    #[error("an optional value is compared with a plain one; use orValue(…) or hasValue()")]
    OptionalCompared,
    #[error("{left} cannot be compared with {right}")]
    NotComparable { left: Shape, right: Shape },
}

/// An expression has failed for one node. Its `setting` is a name such as `vetoes[0].when`.
#[derive(Debug, thiserror::Error)]
pub enum EvaluationError {
    #[error("{setting} gave {found}, and must give {wanted}")]
    WrongResult { setting: String, found: String, wanted: Shape },
    #[error(
        "{setting}: there is no key {key:?}; where one may be missing, test for it with `in` or has(), or read it with [?…].orValue(…)"
    )]
    MissingKey { setting: String, key: String },
    #[error("{setting}: {cause}")]
    Execution { setting: String, cause: ExecutionError },
    #[error("{setting} reads a fact that has failed")]
    FailedFact { setting: String },
}

/// The host has no value for a fact, and says why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnavailableFact(pub String);
