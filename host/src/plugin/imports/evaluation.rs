//! The resources `evaluation`, `pool` and `disruption`.

use wasmtime::component::Resource;
use wasmtime::{Result, bail};

use super::{FUEL_PER_WORKLOAD, PodQuery, found, own, wit};
use crate::cluster::{Kind, Reason};
use crate::plugin::state::State;
use crate::rules::Disruption;

type Evaluation = Resource<wit::Evaluation>;

impl wit::HostEvaluation for State {
    fn now(&mut self, _: Evaluation) -> Result<i64> {
        Ok(self.evaluation()?.now().timestamp())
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
        Ok(self.handles(cluster.numbered_pending_pods().map(|(number, _)| number)))
    }

    fn fact(&mut self, _: Evaluation, name: String) -> Result<Result<Resource<wit::Fact>, String>> {
        let (evaluation, name) = (self.evaluation()?, self.paid(&name));
        let is_registered = self.registration.facts.iter().any(|each| &**each == name);
        let Some(place) = evaluation.place_of_fact(name).filter(|_| is_registered) else {
            bail!("it read the fact {name:?}, which it did not register");
        };
        Ok(evaluation
            .read_fact(place)
            .read()
            .map(|_| own(place))
            .map_err(|cause| self.copy(&cause)))
    }

    fn command(
        &mut self,
        _: Evaluation,
        node: Resource<wit::Node>,
        reason: String,
    ) -> Result<Option<Resource<wit::Command>>> {
        let (node, reason) = (self.node_at(&node)?, Reason::named(self.paid(&reason)));
        Ok(self.evaluation()?.command(node, &reason).map(|_| own(node.index)))
    }

    fn drop(&mut self, _: Evaluation) -> Result<()> {
        Ok(())
    }
}

type Pool = Resource<wit::Pool>;

impl wit::HostPool for State {
    fn name(&mut self, pool: Pool) -> Result<String> {
        Ok(self.copy(self.pool_at(&pool)?.name()))
    }

    fn label(&mut self, pool: Pool, key: String) -> Result<Option<String>> {
        Ok(self.copy_some(self.pool_at(&pool)?.label(self.paid(&key))))
    }

    fn annotation(&mut self, pool: Pool, key: String) -> Result<Option<String>> {
        self.copy_annotation(&key, self.pool_at(&pool)?.annotation(&key))
    }

    fn nodes(&mut self, pool: Pool) -> Result<Vec<Resource<wit::Node>>> {
        let nodes = self.evaluation()?.cluster().nodes();
        self.host_fuel.charge(nodes.len());
        let members = nodes.iter().filter(|node| node.pool == Some(pool.rep() as usize));
        Ok(self.handles(members.map(|node| node.index)))
    }

    fn field(&mut self, pool: Pool, field: String) -> Result<Vec<String>> {
        let pool = self.pool_at(&pool)?;
        self.read_field(&field, |kind| (kind == Kind::NodePool).then_some(Some(&pool.fields)))
    }

    fn picks(&mut self, pool: Pool, skip: u32) -> Result<Vec<Resource<wit::Disruption>>> {
        let (evaluation, name) = (self.evaluation()?, self.pool_at(&pool)?.name());
        let picks = evaluation.picks_unwatched();
        self.host_fuel.charge(picks.len());
        let own = (evaluation.history().len()..)
            .zip(picks)
            .filter(|(_, pick)| pick.pool_name() == Some(name));
        Ok(self.handles(own.map(|(number, _)| number).skip(skip as usize)))
    }

    fn rollout(&mut self, pool: Pool) -> Result<Option<Resource<wit::Rollout>>> {
        let place = pool.rep() as usize;
        Ok(found(self.evaluation()?.rollouts().get(place))?.as_ref().map(|_| own(place)))
    }

    fn drop(&mut self, _: Pool) -> Result<()> {
        Ok(())
    }
}

type Handle = Resource<wit::Disruption>;

impl State {
    /// The picks are numbered on from the history.
    fn disruption_at(&self, handle: &Handle) -> Result<&Disruption> {
        let evaluation = self.evaluation()?;
        found(
            evaluation
                .history()
                .iter()
                .chain(evaluation.picks_unwatched())
                .nth(handle.rep() as usize),
        )
    }
}

impl wit::HostDisruption for State {
    fn node_name(&mut self, disruption: Handle) -> Result<String> {
        Ok(self.copy(self.disruption_at(&disruption)?.node_name()))
    }

    fn node(&mut self, disruption: Handle) -> Result<Option<Resource<wit::Node>>> {
        Ok(self.disruption_at(&disruption)?.node.map(own))
    }

    fn pool_name(&mut self, disruption: Handle) -> Result<Option<String>> {
        Ok(self.copy_some(self.disruption_at(&disruption)?.pool_name()))
    }

    fn is_in_scope(&mut self, disruption: Handle) -> Result<bool> {
        let pool = self.disruption_at(&disruption)?.pool_name();
        Ok(pool.is_none() || self.pools.contains(pool))
    }

    fn reason(&mut self, disruption: Handle) -> Result<Option<String>> {
        Ok(self.copy_some(self.disruption_at(&disruption)?.reason().map(Reason::name)))
    }

    fn started_at(&mut self, disruption: Handle) -> Result<i64> {
        Ok(self.disruption_at(&disruption)?.started_at().timestamp())
    }

    fn label(&mut self, disruption: Handle, key: String) -> Result<Option<String>> {
        Ok(self.copy_some(self.disruption_at(&disruption)?.label(self.paid(&key))))
    }

    fn workloads(&mut self, disruption: Handle) -> Result<Option<Vec<String>>> {
        let (cluster, disruption) =
            (self.evaluation()?.cluster(), self.disruption_at(&disruption)?);
        let node = disruption.node.and_then(|place| cluster.nodes().get(place));
        self.host_fuel.charge(FUEL_PER_WORKLOAD * node.map_or(0, |node| node.pods().len()));
        Ok(disruption
            .workloads(cluster)
            .map(|all| all.iter().map(|each| self.copy(each)).collect()))
    }

    fn drop(&mut self, _: Handle) -> Result<()> {
        Ok(())
    }
}
