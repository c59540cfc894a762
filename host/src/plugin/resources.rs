//! The resources that a plugin makes, and the host holds for it.

use crate::cluster::{Pod, Selector, Text};
use crate::time::Window;

#[derive(Debug, Clone, Default)]
pub struct HeldSelector(pub(super) Selector);

#[derive(Debug, Clone, Default)]
pub struct PodQuery(pub(super) Vec<Filter>);

#[derive(Debug, Clone)]
pub(super) enum Filter {
    Labels(HeldSelector),
    Namespace(Text),
    Annotated(Text),
    OwnerKind(Text),
    State(fn(&Pod) -> bool),
    NoReadyReplicaElsewhere,
}

#[derive(Debug)]
pub struct HeldWindow(pub(super) Window);
