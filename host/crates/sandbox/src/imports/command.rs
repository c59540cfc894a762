//! The resources `command` and `launch`. A command's handle is that of the node that it was got for.

use mortise_engine::cluster::{Node, NodeIndex};
use mortise_engine::rules::{Command, Launch};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::{resolved, wit};
use crate::state::State;

type CommandHandle = Resource<wit::Command>;
type LaunchHandle = Resource<wit::Launch>;

/// Each node has a range of numbers for its command's launches, which are fewer than its pods.
const MOST_LAUNCHES: usize = 1024;

impl State {
    fn command_at(&self, node: NodeIndex) -> Result<&Command> {
        resolved(self.evaluation()?.command_shown(node).map(|command| &**command))
    }

    fn nodes_of(&self, command: &CommandHandle) -> Result<impl Iterator<Item = &Node>> {
        let cluster = self.evaluation()?.cluster();
        let names = self.command_at(NodeIndex::from_raw(command.rep()))?.nodes.iter();
        Ok(names.filter_map(|name| cluster.node(name)))
    }

    fn launch_at(&self, handle: &LaunchHandle) -> Result<&Launch> {
        let number = handle.rep() as usize;
        resolved(
            self.command_at(NodeIndex::new(number / MOST_LAUNCHES))?
                .launches
                .get(number % MOST_LAUNCHES),
        )
    }
}

impl wit::HostCommand for State {
    fn nodes(&mut self, command: CommandHandle) -> Result<Vec<Resource<wit::Node>>> {
        Ok(self.handles(self.nodes_of(&command)?.map(|node| node.index.index())))
    }

    fn launches(&mut self, command: CommandHandle) -> Result<Vec<LaunchHandle>> {
        let node = command.rep() as usize;
        let launches = self.command_at(NodeIndex::new(node))?.launches.len().min(MOST_LAUNCHES);
        Ok(self.handles((node * MOST_LAUNCHES..).take(launches)))
    }

    fn moved_pods(&mut self, command: CommandHandle) -> Result<Vec<Resource<wit::Pod>>> {
        let numbers = self.nodes_of(&command)?.flat_map(|node| {
            node.load.reschedulable.iter().map(|(_, pod_index)| node.first_pod + pod_index)
        });
        self.pod_handles(numbers)
    }

    fn price(&mut self, command: CommandHandle) -> Result<Option<f64>> {
        Ok(self.command_at(NodeIndex::from_raw(command.rep()))?.price)
    }

    fn saving(&mut self, command: CommandHandle) -> Result<Option<f64>> {
        Ok(self.command_at(NodeIndex::from_raw(command.rep()))?.saving())
    }

    fn least_saving(&mut self, command: CommandHandle) -> Result<Option<f64>> {
        Ok(self.command_at(NodeIndex::from_raw(command.rep()))?.least_saving())
    }

    fn drop(&mut self, _: CommandHandle) -> Result<()> {
        Ok(())
    }
}

impl wit::HostLaunch for State {
    fn pool_name(&mut self, launch: LaunchHandle) -> Result<String> {
        Ok(self.copy(&self.launch_at(&launch)?.pool))
    }

    fn capacity_type(&mut self, launch: LaunchHandle) -> Result<Option<String>> {
        Ok(self.copy_some(
            self.launch_at(&launch)?.capacity_type.map(|capacity_type| capacity_type.name()),
        ))
    }

    fn instance_type(&mut self, launch: LaunchHandle) -> Result<Option<String>> {
        Ok(self.copy_some(self.launch_at(&launch)?.instance_type.as_deref()))
    }

    fn possible_types(&mut self, launch: LaunchHandle) -> Result<Vec<String>> {
        Ok(self.launch_at(&launch)?.possible_types().map(|name| self.copy(name)).collect())
    }

    fn price(&mut self, launch: LaunchHandle) -> Result<Option<f64>> {
        Ok(self.launch_at(&launch)?.price)
    }

    fn drop(&mut self, _: LaunchHandle) -> Result<()> {
        Ok(())
    }
}
