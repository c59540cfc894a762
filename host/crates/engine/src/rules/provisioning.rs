//! What Karpenter's provisioner does for the pods of nodes that go with no command: by force, or
//! since before the plan.

use foldhash::{HashMap, HashSet};

use super::scheduling::pods_by_size;
use super::{Command, Destination, Move, Scheduler};
use crate::cluster::{Node, Pod, Reason};

/// Returns a command for each node, which says where its pods go and what is launched for them. The
/// scheduler must count the nodes as leaving. Nothing is committed.
pub(crate) fn provision<'a>(scheduler: &mut Scheduler<'a>, nodes: &[&'a Node]) -> Vec<Command> {
    // The scheduler has bound the pods that fit on existing nodes from the start.
    let mut bound_by_old_node: HashMap<&str, Vec<(&Pod, &Node)>> = HashMap::default();
    for (pod, target) in scheduler.incoming() {
        let old_node = pod.node_name.as_deref().unwrap_or_default();
        bound_by_old_node.entry(old_node).or_default().push((pod, target));
    }
    let mut commands = Vec::new();
    for node in nodes {
        let bound = bound_by_old_node.remove(node.name()).unwrap_or_default();
        let mut command = Command::deleting(Reason::Drifted, &[node], None);
        if scheduler.situation.has_prices() {
            let addresses: HashSet<_> =
                bound.iter().map(|(pod, _)| std::ptr::from_ref(*pod)).collect();
            let is_unbound = |pod: &&Pod| !addresses.contains(&std::ptr::from_ref(*pod));
            let unbound = Vec::from_iter(pods_by_size(node).filter(is_unbound));
            let results = scheduler.provision(node, &unbound);
            let options = scheduler.options(&results);
            let launches =
                options.iter().map(|options| scheduler.launch(&results, options)).collect();
            command = Command {
                nodes: command.nodes,
                ..scheduler.command(command.reason, &results, launches)
            };
        }
        let moves = bound
            .into_iter()
            .map(|(pod, target)| Move::of(pod, Destination::Node(target.name.clone())));
        command.moves.extend(moves);
        commands.push(command);
    }
    commands
}
