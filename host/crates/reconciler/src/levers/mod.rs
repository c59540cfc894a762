//! Everything that mortise writes to a cluster. Each thing has one type, which observes it, applies
//! it and undoes it.
//!
//! A lever can be undone from what the objects show, with no memory of having applied it. A new
//! lever also needs a line in [`Leftovers`], which is all that `mortise release` knows.

mod entries;
mod gate;
mod guard;
mod hold;
mod hold_cause;
mod leftovers;
mod mark;
mod pod_move;
mod preparing;
mod question;
mod requests;
mod turn;

pub use entries::BudgetEntries;
pub use gate::GateLever;
pub use guard::Guard;
pub use hold::Hold;
pub(crate) use hold::REPLACED;
pub use leftovers::Leftovers;
pub use mark::Mark;
pub(crate) use mark::OUR_HASH_PREFIX;
pub use pod_move::PodMove;
pub use preparing::Preparing;
pub use question::Asked;
pub use requests::{PauseNote, Replacement};
pub(crate) use turn::{Attempt, Turn, TurnOnNode};

use mortise_engine::cluster::Cluster;

use crate::write::Write;

pub trait Lever<'a>: Sized {
    /// Returns each lever of this type that the cluster shows.
    fn observe(cluster: &'a Cluster) -> impl Iterator<Item = Self>;

    /// Returns the next write that undoes the lever, or `None` while that has to wait.
    fn undo(&self, why: &str) -> Option<Write>;

    fn undo_all(cluster: &'a Cluster, why: &str) -> Vec<Write> {
        Self::observe(cluster).filter_map(|lever| lever.undo(why)).collect()
    }
}
