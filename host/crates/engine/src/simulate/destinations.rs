//! Where the pods of the nodes that go end up, once all the commands of a plan have been followed.

use foldhash::HashMap;

use super::starting::{PodKey, key_of};
use crate::cluster::{Pod, Text};
use crate::rules::{Command, Destination, Launch};

/// Names one launch among those of a list of commands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LaunchKey {
    pub(crate) command_index: usize,
    /// The index of the launch within its command.
    pub(crate) launch_index: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Target<'c> {
    Node(&'c Text),
    Launch(LaunchKey, &'c Launch),
}

#[derive(Default)]
pub(crate) struct Destinations<'c> {
    of_pods: HashMap<PodKey, Target<'c>>,
    /// The command that takes each node, by the node's name.
    commands: HashMap<&'c str, &'c Command>,
}

impl<'c> Destinations<'c> {
    /// Follows the commands in order. A later one may move a pod on from where an earlier one has
    /// put it.
    pub(crate) fn of(commands: impl IntoIterator<Item = &'c Command>) -> Self {
        let mut destinations = Self::default();
        for (command_index, command) in commands.into_iter().enumerate() {
            destinations.commands.extend(command.nodes.iter().map(|name| (&**name, command)));
            for pod_move in &command.moves {
                let key = (pod_move.namespace.clone(), pod_move.pod.clone());
                let target = match &pod_move.to {
                    Destination::Node(name) => Target::Node(name),
                    Destination::Launch(index) => Target::Launch(
                        LaunchKey { command_index, launch_index: *index },
                        &command.launches[*index],
                    ),
                };
                destinations.of_pods.insert(key, target);
            }
        }
        destinations
    }

    pub(crate) fn command_of(&self, node: &str) -> Option<&'c Command> {
        self.commands.get(node).copied()
    }

    /// Returns where a pod ends up. `None` if no command moves it, or nothing tells the type of its
    /// new node.
    pub(crate) fn of_pod(&self, pod: &Pod) -> Option<Target<'c>> {
        let is_known = |target: &Target<'_>| match target {
            Target::Node(_) => true,
            Target::Launch(_, launch) => launch.instance_type.is_some(),
        };
        self.of_pods.get(&key_of(pod)).copied().filter(is_known)
    }
}
