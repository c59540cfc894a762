//! The resources `rollout` and `trouble`. A rollout's handle is its pool's.

use mortise_engine::cluster::Trouble;
use mortise_engine::rules::Rollout;
use wasmtime::Result;
use wasmtime::component::Resource;

use super::{resolved, wit};
use crate::state::State;

type RolloutHandle = Resource<wit::Rollout>;
type TroubleHandle = Resource<wit::Trouble>;

impl State {
    fn rollout_at(&self, pool: u32) -> Result<&Rollout> {
        resolved(self.evaluation()?.rollouts().get(pool as usize).and_then(Option::as_ref))
    }

    /// Each pool has a range of numbers for its troubles.
    fn trouble_at(&self, handle: &TroubleHandle) -> Result<&Trouble> {
        let (number, range) = (handle.rep(), Rollout::MOST_TROUBLES as u32);
        resolved(self.rollout_at(number / range)?.troubles.get((number % range) as usize))
    }
}

impl wit::HostRollout for State {
    fn began_at(&mut self, rollout: RolloutHandle) -> Result<i64> {
        Ok(self.rollout_at(rollout.rep())?.began_at.timestamp())
    }

    fn pool_size(&mut self, rollout: RolloutHandle) -> Result<u32> {
        Ok(self.rollout_at(rollout.rep())?.pool_size)
    }

    fn new_nodes(&mut self, rollout: RolloutHandle) -> Result<Vec<Resource<wit::Node>>> {
        Ok(self.handles(self.rollout_at(rollout.rep())?.new_nodes.iter().map(|node| node.index())))
    }

    fn troubles(&mut self, rollout: RolloutHandle) -> Result<Vec<TroubleHandle>> {
        let first = rollout.rep() as usize * Rollout::MOST_TROUBLES;
        Ok(self.handles(first..first + self.rollout_at(rollout.rep())?.troubles.len()))
    }

    fn drop(&mut self, _: RolloutHandle) -> Result<()> {
        Ok(())
    }
}

impl wit::HostTrouble for State {
    fn node_name(&mut self, trouble: TroubleHandle) -> Result<String> {
        Ok(self.copy(&self.trouble_at(&trouble)?.node))
    }

    fn has_joined(&mut self, trouble: TroubleHandle) -> Result<bool> {
        Ok(self.trouble_at(&trouble)?.has_joined)
    }

    fn pod_name(&mut self, trouble: TroubleHandle) -> Result<Option<String>> {
        Ok(self.copy_some(
            self.trouble_at(&trouble)?.pod.as_deref().filter(|pod| self.sees_workload(pod)),
        ))
    }

    fn since(&mut self, trouble: TroubleHandle) -> Result<i64> {
        Ok(self.trouble_at(&trouble)?.since.timestamp())
    }

    fn until(&mut self, trouble: TroubleHandle) -> Result<Option<i64>> {
        Ok(self.trouble_at(&trouble)?.until.map(|time| time.timestamp()))
    }

    fn drop(&mut self, _: TroubleHandle) -> Result<()> {
        Ok(())
    }
}
