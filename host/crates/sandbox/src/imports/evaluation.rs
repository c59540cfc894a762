//! The resources `evaluation`, `pool` and `disruption`.

use mortise_engine::cluster::{Kind, PoolIndex, Reason};
use mortise_engine::rules::Disruption;
use wasmtime::component::Resource;
use wasmtime::{Result, bail};

use super::{FUEL_PER_WORKLOAD, PodQuery, own, resolved, wit};
use crate::state::State;

type Evaluation = Resource<wit::Evaluation>;

impl wit::HostEvaluation for State {
    fn now(&mut self, _: Evaluation) -> Result<i64> {
        Ok(self.evaluation()?.now().timestamp())
    }

    fn has_passed(&mut self, _: Evaluation, time: i64) -> Result<bool> {
        Ok(self.evaluation()?.has_second_passed(self.in_seconds(time)?))
    }

    fn pools(&mut self, _: Evaluation) -> Result<Vec<Resource<wit::Pool>>> {
        Ok(self.handles(0..self.evaluation()?.cluster().pools().len()))
    }

    fn nodes(&mut self, _: Evaluation) -> Result<Vec<Resource<wit::Node>>> {
        Ok(self.handles(0..self.evaluation()?.cluster().nodes().len()))
    }

    fn picks(&mut self, _: Evaluation, skip: u32) -> Result<Vec<Resource<wit::Disruption>>> {
        let evaluation = self.evaluation()?;
        let first = evaluation.history().len();
        Ok(self.handles((first..first + evaluation.picks().len()).skip(skip as usize)))
    }

    fn history(&mut self, _: Evaluation) -> Result<Vec<Resource<wit::Disruption>>> {
        Ok(self.handles(0..self.evaluation()?.history().len()))
    }

    fn history_known_since(&mut self, _: Evaluation) -> Result<i64> {
        Ok(self.evaluation()?.history_known_since().timestamp())
    }

    fn history_gap_end(&mut self, _: Evaluation) -> Result<Option<i64>> {
        Ok(self.evaluation()?.history_gap_end().map(|end| end.timestamp()))
    }

    fn count_pods(&mut self, _: Evaluation, query: Resource<PodQuery>) -> Result<u32> {
        let nodes = self.evaluation()?.cluster().nodes();
        self.host_fuel.charge(nodes.len());
        nodes.iter().map(|node| Ok(self.matching_pods(node, &query)?.count() as u32)).sum()
    }

    fn pending_pods(&mut self, _: Evaluation) -> Result<Vec<Resource<wit::Pod>>> {
        let cluster = self.evaluation()?.cluster();
        self.host_fuel.charge(cluster.unbound_pods().len());
        self.pod_handles(cluster.numbered_pending_pods().map(|(number, _)| number))
    }

    fn fact(&mut self, _: Evaluation, name: String) -> Result<Result<Resource<wit::Fact>, String>> {
        let (evaluation, name) = (self.evaluation()?, self.charge_for(&name));
        let is_registered = self.registration.facts.iter().any(|registered| &**registered == name);
        let (true, Some(fact_index)) = (is_registered, evaluation.fact_index(name)) else {
            bail!("it read the fact {name:?}, which it did not register");
        };
        Ok(match evaluation.read_fact(fact_index).read() {
            Ok(_) => Ok(own(fact_index.index())),
            Err(cause) => Err(self.copy(&cause.to_string())),
        })
    }

    fn command(
        &mut self,
        _: Evaluation,
        node: Resource<wit::Node>,
        reason: String,
    ) -> Result<Option<Resource<wit::Command>>> {
        let (node, reason) = (self.node_at(&node)?, Reason::named(self.charge_for(&reason)));
        Ok(self.evaluation()?.command(node, &reason).map(|_| own(node.index.index())))
    }

    fn drop(&mut self, _: Evaluation) -> Result<()> {
        Ok(())
    }
}

type Pool = Resource<wit::Pool>;

impl wit::HostPool for State {
    fn name(&mut self, pool: Pool) -> Result<String> {
        let (evaluation, pool_index) = (self.evaluation()?, PoolIndex::from_raw(pool.rep()));
        evaluation.note_name_of(pool_index);
        let pool = resolved(evaluation.cluster_unwatched().pools().get(pool_index.index()))?;
        Ok(self.copy(pool.name()))
    }

    fn label(&mut self, pool: Pool, key: String) -> Result<Option<String>> {
        Ok(self.copy_some(self.pool_at(&pool)?.label(self.charge_for(&key))))
    }

    fn annotation(&mut self, pool: Pool, key: String) -> Result<Option<String>> {
        self.copy_annotation(&key, self.pool_at(&pool)?.annotation(&key))
    }

    fn nodes(&mut self, pool: Pool) -> Result<Vec<Resource<wit::Node>>> {
        let nodes = self.evaluation()?.cluster().nodes();
        self.host_fuel.charge(nodes.len());
        let members =
            nodes.iter().filter(|node| node.pool == Some(PoolIndex::from_raw(pool.rep())));
        Ok(self.handles(members.map(|node| node.index.index())))
    }

    fn field(&mut self, pool: Pool, field: String) -> Result<Vec<String>> {
        let pool = self.pool_at(&pool)?;
        self.read_field(&field, &[(Kind::NodePool, Some(&pool.fields))])
    }

    fn picks(&mut self, pool: Pool, skip: u32) -> Result<Vec<Resource<wit::Disruption>>> {
        let (evaluation, name) = (self.evaluation()?, self.pool_at(&pool)?.name());
        let picks = evaluation.picks_unwatched();
        self.host_fuel.charge(picks.len());
        let of_pool = (evaluation.history().len()..)
            .zip(picks)
            .filter(|(_, pick)| pick.pool_name() == Some(name));
        Ok(self.handles(of_pool.map(|(number, _)| number).skip(skip as usize)))
    }

    fn rollout(&mut self, pool: Pool) -> Result<Option<Resource<wit::Rollout>>> {
        let pool_index = pool.rep() as usize;
        let rollout = resolved(self.evaluation()?.rollouts().get(pool_index))?;
        Ok(if rollout.is_some() { Some(own(pool_index)) } else { None })
    }

    fn drop(&mut self, _: Pool) -> Result<()> {
        Ok(())
    }
}

type DisruptionHandle = Resource<wit::Disruption>;

impl State {
    /// The picks are numbered on from the history.
    fn disruption_at(&self, handle: &DisruptionHandle) -> Result<&Disruption> {
        let evaluation = self.evaluation()?;
        resolved(
            evaluation
                .history()
                .iter()
                .chain(evaluation.picks_unwatched())
                .nth(handle.rep() as usize),
        )
    }
}

impl wit::HostDisruption for State {
    fn node_name(&mut self, disruption: DisruptionHandle) -> Result<String> {
        Ok(self.copy(self.disruption_at(&disruption)?.node_name()))
    }

    fn node(&mut self, disruption: DisruptionHandle) -> Result<Option<Resource<wit::Node>>> {
        Ok(self.disruption_at(&disruption)?.node.map(|node| own(node.index())))
    }

    fn pool_name(&mut self, disruption: DisruptionHandle) -> Result<Option<String>> {
        Ok(self.copy_some(self.disruption_at(&disruption)?.pool_name()))
    }

    fn is_in_scope(&mut self, disruption: DisruptionHandle) -> Result<bool> {
        let pool = self.disruption_at(&disruption)?.pool_name();
        Ok(pool.is_none() || self.pools.contains(pool))
    }

    fn reason(&mut self, disruption: DisruptionHandle) -> Result<Option<String>> {
        Ok(self.copy_some(self.disruption_at(&disruption)?.reason().map(Reason::name)))
    }

    fn started_at(&mut self, disruption: DisruptionHandle) -> Result<i64> {
        Ok(self.disruption_at(&disruption)?.started_at().timestamp())
    }

    fn label(&mut self, disruption: DisruptionHandle, key: String) -> Result<Option<String>> {
        Ok(self.copy_some(self.disruption_at(&disruption)?.label(self.charge_for(&key))))
    }

    fn workloads(&mut self, disruption: DisruptionHandle) -> Result<Option<Vec<String>>> {
        let (cluster, disruption) =
            (self.evaluation()?.cluster(), self.disruption_at(&disruption)?);
        let node = disruption.node.and_then(|node_index| cluster.nodes().get(node_index.index()));
        self.host_fuel.charge(FUEL_PER_WORKLOAD * node.map_or(0, |node| node.pods().len()));
        Ok(disruption.workloads(cluster).map(|workloads| {
            workloads
                .iter()
                .filter(|workload| self.sees_workload(workload))
                .map(|workload| self.copy(workload))
                .collect()
        }))
    }

    fn drop(&mut self, _: DisruptionHandle) -> Result<()> {
        Ok(())
    }
}
