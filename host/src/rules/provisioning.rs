//! What Karpenter's provisioner does for the pods of nodes that go with no command: by force, or since earlier.

use foldhash::{HashMap, HashSet};

use super::{Command, Destination, Move, Scheduler};
use crate::cluster::{Node, Pod, Reason};

/// One for each node, which the scheduler must count as going. Nothing is committed.
pub(crate) fn provision<'a>(scheduler: &mut Scheduler<'a>, nodes: &[&'a Node]) -> Vec<Command> {
    let mut placed: HashMap<&str, Vec<(&Pod, &Node)>> = HashMap::default();
    for (pod, host) in scheduler.incoming() {
        placed.entry(pod.node_name.as_deref().unwrap_or_default()).or_default().push((pod, host));
    }
    let mut commands = Vec::new();
    for node in nodes {
        let placed = placed.remove(node.name()).unwrap_or_default();
        let mut command = Command::deleting(Reason::Drifted, &[node], None);
        if scheduler.situation.has_prices() {
            let has_room: HashSet<_> =
                placed.iter().map(|(pod, _)| std::ptr::from_ref(*pod)).collect();
            let pods = node.load.reschedulable.iter().map(|(_, place)| &node.pods[*place]);
            let others =
                Vec::from_iter(pods.filter(|pod| !has_room.contains(&std::ptr::from_ref(*pod))));
            let results = scheduler.provision(node, &others);
            let options = scheduler.options(&results);
            let launches = options.iter().map(|each| scheduler.launch(&results, each)).collect();
            command = Command {
                nodes: command.nodes,
                ..scheduler.command(command.reason, &results, launches)
            };
        }
        let moves = placed
            .into_iter()
            .map(|(pod, host)| Move::of(pod, Destination::Node(host.name.clone())));
        command.moves.extend(moves);
        commands.push(command);
    }
    commands
}
