//! Why a scenario cannot be simulated.

use super::run::MOST_DISRUPTIONS;
use super::scenario::MOST_STEPS;
use crate::cluster::{Field, FieldError};
use crate::plan::PlanError;
use crate::spelling;

/// Why a scenario cannot be simulated. Callers get it as [`PlanError::CannotSimulate`].
#[derive(Debug, thiserror::Error)]
pub(super) enum SimulationError {
    #[error("the {what} must be whole seconds, from 1s to 366d")]
    UnsupportedTime { what: &'static str },
    #[error("that is over {MOST_STEPS} steps; try a longer step")]
    TooManySteps,
    #[error("there are over {MOST_DISRUPTIONS} disruptions; try a shorter span")]
    TooManyDisruptions,
    #[error("{}", spelling::unknown("NodePool", name, known))]
    UnknownPool { name: String, known: Vec<String> },
    #[error(transparent)]
    MalformedField(#[from] FieldError),
    #[error("{0} is not one field of a node or a nodeclaim")]
    NotOneField(Field),
    #[error("a plugin reads {0}, so give new nodes the whole of what its * runs over")]
    WithinWildcard(Field),
    #[error(
        "{0} is no label or annotation, and no plugin reads it, so it would change nothing; \
         write a / within a key as ~1"
    )]
    UnreadField(Field),
}

impl From<SimulationError> for PlanError {
    fn from(error: SimulationError) -> Self {
        Self::CannotSimulate { cause: error.to_string() }
    }
}
