//! The resources that a plugin makes, and the host holds for it.

use mortise_engine::cluster::{Pod, Selector, Text};
use mortise_engine::time::Window;

#[derive(Debug, Clone, Default)]
pub struct HeldSelector(pub(crate) Selector);

#[derive(Debug, Clone, Default)]
pub struct PodQuery(pub(crate) Vec<Filter>);

#[derive(Debug, Clone)]
pub(crate) enum Filter {
    Labels(HeldSelector),
    Namespace(Text),
    Annotated(Text),
    OwnerKind(Text),
    State(fn(&Pod) -> bool),
    NoReadyReplicaElsewhere,
}

#[derive(Debug)]
pub struct HeldWindow(pub(crate) Window);
