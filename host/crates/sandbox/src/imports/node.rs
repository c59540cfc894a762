//! The resource `node`.

use mortise_engine::cluster::{Condition, Kind, Pod, Reason};
use mortise_engine::plan::Read;
use mortise_engine::time::whole_seconds;
use wasmtime::Result;
use wasmtime::component::Resource;

use super::pod_classes::Part;
use super::{FUEL_PER_ITEM, HeldSelector, PodQuery, own, wit};
use crate::state::State;

type Node = Resource<wit::Node>;
type Query = Resource<PodQuery>;

impl State {
    fn copy_condition(&self, condition: Option<&Condition>) -> Option<wit::Condition> {
        condition.map(|condition| wit::Condition {
            status: self.copy(condition.status_name()),
            reason: self.copy(&condition.reason),
            since: condition.since.map(|since| since.timestamp()),
        })
    }

    fn copy_annotation_of_node(&self, key: &str, value: Option<&str>) -> Result<Option<String>> {
        self.copy_annotation(key, if self.sees_annotation_of_node(key) { value } else { None })
    }

    /// Returns the distinct values that the node's matching pods have, in order.
    fn values_over_pods<'a>(
        &'a self,
        node: &Node,
        query: &Query,
        value_of: impl Fn(usize, &'a Pod) -> Option<&'a str>,
    ) -> Result<Vec<String>> {
        let pods = self.matching_pods(self.node_at(node)?, query)?;
        let mut values = Vec::with_capacity(pods.size_hint().1.unwrap_or(0));
        values.extend(pods.filter_map(|(number, pod)| value_of(number, pod)));
        self.host_fuel.charge(FUEL_PER_ITEM * values.len());
        // Pods share their texts, so most copies go without being compared.
        values.sort_unstable_by_key(|value| value.as_ptr());
        values.dedup_by(|a, b| std::ptr::eq(*a, *b));
        values.sort_unstable();
        values.dedup();
        Ok(values.into_iter().map(|value| self.copy(value)).collect())
    }
}

impl wit::HostNode for State {
    fn name(&mut self, node: Node) -> Result<String> {
        Ok(self.copy(self.node_at(&node)?.name()))
    }

    fn claim_name(&mut self, node: Node) -> Result<Option<String>> {
        Ok(self.copy_some(self.node_at(&node)?.claim_name()))
    }

    fn pool_name(&mut self, node: Node) -> Result<Option<String>> {
        Ok(self.copy_some(self.part_of_node_at(&node, Read::Pool)?.pool_name()))
    }

    fn pool(&mut self, node: Node) -> Result<Option<Resource<wit::Pool>>> {
        Ok(self.part_of_node_at(&node, Read::Pool)?.pool.map(|pool| own(pool.index())))
    }

    fn created_at(&mut self, node: Node) -> Result<Option<i64>> {
        Ok(self.node_at(&node)?.created_at().map(|time| time.timestamp()))
    }

    fn initialized_at(&mut self, node: Node) -> Result<Option<i64>> {
        Ok(self.node_at(&node)?.initialized_at().map(|time| time.timestamp()))
    }

    fn expires_at(&mut self, node: Node) -> Result<Option<i64>> {
        Ok(self.node_at(&node)?.expires_at().map(|time| time.timestamp()))
    }

    fn termination_grace_period(&mut self, node: Node) -> Result<Option<i64>> {
        Ok(self.node_at(&node)?.termination_grace_period().map(whole_seconds))
    }

    fn label(&mut self, node: Node, key: String) -> Result<Option<String>> {
        Ok(self.copy_some(self.labels_at(&node, [&*key])?.get(self.charge_for(&key))))
    }

    fn labels(&mut self, node: Node) -> Result<Vec<(String, String)>> {
        Ok(self.copy_pairs(&self.node_at(&node)?.labels))
    }

    fn matches(&mut self, node: Node, selector: Resource<HeldSelector>) -> Result<bool> {
        let selector = self.table.get(&selector)?;
        self.host_fuel.charge(selector.fuel_to_match());
        let keys = selector.0.0.iter().map(|requirement| &*requirement.key);
        Ok(selector.0.matches(self.labels_at(&node, keys)?))
    }

    fn annotation(&mut self, node: Node, key: String) -> Result<Option<String>> {
        self.copy_annotation_of_node(&key, self.node_at(&node)?.annotation(&key))
    }

    fn annotations(&mut self, node: Node) -> Result<Vec<(String, String)>> {
        let machine = self.node_at(&node)?.node_machine();
        let mut all = machine
            .map_or(Ok(Vec::new()), |machine| self.copy_annotations(&machine.annotations))?;
        all.retain(|(key, _)| self.sees_annotation_of_node(key));
        Ok(all)
    }

    fn taints(&mut self, node: Node) -> Result<Vec<wit::Taint>> {
        let taints = self.node_at(&node)?.taint_parts();
        Ok(taints
            .map(|(key, value, effect)| wit::Taint {
                key: self.copy(key),
                value: self.copy(value),
                effect: self.copy(effect),
            })
            .collect())
    }

    fn claim_annotation(&mut self, node: Node, key: String) -> Result<Option<String>> {
        self.copy_annotation_of_node(&key, self.node_at(&node)?.claim_annotation(&key))
    }

    fn condition(&mut self, node: Node, name: String) -> Result<Option<wit::Condition>> {
        Ok(self.copy_condition(self.node_at(&node)?.condition(self.charge_for(&name))))
    }

    fn condition_names(&mut self, node: Node) -> Result<Vec<String>> {
        let conditions =
            self.node_at(&node)?.node_machine().into_iter().flat_map(|machine| &machine.conditions);
        Ok(conditions.map(|condition| self.copy(&condition.name)).collect())
    }

    fn claim_condition(&mut self, node: Node, name: String) -> Result<Option<wit::Condition>> {
        Ok(self.copy_condition(self.node_at(&node)?.claim_condition(self.charge_for(&name))))
    }

    fn is_leaving(&mut self, node: Node) -> Result<bool> {
        Ok(self.node_at(&node)?.is_leaving())
    }

    fn is_picked(&mut self, node: Node) -> Result<bool> {
        Ok(self.evaluation()?.is_picked(self.node_at(&node)?))
    }

    fn reasons(&mut self, node: Node) -> Result<Vec<String>> {
        let reasons = self.evaluation()?.reasons(self.part_of_node_at(&node, Read::Reasons)?);
        Ok(reasons.iter().map(|reason| self.copy(reason.name())).collect())
    }

    fn reason_since(&mut self, node: Node, reason: String) -> Result<Option<i64>> {
        let since = self
            .evaluation()?
            .reason_since(self.node_at(&node)?, &Reason::named(self.charge_for(&reason)));
        Ok(since.map(|time| time.timestamp()))
    }

    fn is_blocked(&mut self, node: Node, reason: String) -> Result<bool> {
        let node = self.node_at(&node)?;
        self.host_fuel.charge(FUEL_PER_ITEM * node.pods().len());
        Ok(self.evaluation()?.is_blocked(node, &Reason::named(self.charge_for(&reason))))
    }

    fn drain_time(&mut self, node: Node) -> Result<Option<i64>> {
        let (evaluation, node) = (self.evaluation()?, self.node_at(&node)?);
        self.host_fuel.charge(FUEL_PER_ITEM * node.pods().len());
        Ok(evaluation.drain(node).end.map(|end| whole_seconds(end - evaluation.now())))
    }

    fn pods_cut_short(&mut self, node: Node) -> Result<Vec<Resource<wit::Pod>>> {
        let node = self.node_at(&node)?;
        self.host_fuel.charge(FUEL_PER_ITEM * node.pods().len());
        let pods = (node.first_pod..).zip(&self.evaluation()?.drain(node).pods);
        self.pod_handles(pods.filter(|(_, pod)| pod.is_cut_short()).map(|(number, _)| number))
    }

    fn price(&mut self, node: Resource<wit::Node>) -> Result<Option<f64>> {
        Ok(self.evaluation()?.price(self.node_at(&node)?))
    }

    fn allocatable(&mut self, node: Node, name: String) -> Result<i64> {
        Ok(self.node_at(&node)?.allocatable(self.charge_for(&name)))
    }

    fn requested(&mut self, node: Node, name: String) -> Result<i64> {
        Ok(self.node_at(&node)?.requested(self.charge_for(&name)))
    }

    fn pods(&mut self, node: Node, query: Query) -> Result<Vec<Resource<wit::Pod>>> {
        let pods = self.matching_pods(self.node_at(&node)?, &query)?;
        Ok(self.handles(pods.map(|(number, _)| number)))
    }

    fn count_pods(&mut self, node: Node, query: Query) -> Result<u32> {
        Ok(self.matching_pods(self.node_at(&node)?, &query)?.count() as u32)
    }

    fn pod_labels(&mut self, node: Node, query: Query, key: String) -> Result<Vec<String>> {
        let key = self.charge_for(&key);
        let (cluster, host) = (self.evaluation()?.cluster_unwatched(), self.node_at(&node)?);
        self.values_over_pods(&node, &query, |number, _| {
            cluster.labels_of(host.load.pod_groups[number - host.first_pod]).get(key)
        })
    }

    fn pod_annotations(&mut self, node: Node, query: Query, key: String) -> Result<Vec<String>> {
        let key = self.charge_for(&key);
        let values = self.values_over_pods(&node, &query, |_, pod| pod.annotation(key))?;
        self.read_annotation(key, values.iter().map(String::as_str))?;
        Ok(values)
    }

    fn pod_classes(&mut self, node: Node, query: Query, parts: Vec<String>) -> Result<Vec<u32>> {
        let parts = parts.iter().map(|part| Part::parse(self.charge_for(part)));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let mut classes = std::mem::take(&mut self.pod_classes);
        let (bytes_before, mut numbers) = (classes.bytes, Vec::new());
        for (_, pod) in self.matching_pods(self.node_at(&node)?, &query)? {
            for part in &parts {
                if let Part::Annotation(key) = part {
                    self.read_annotation(key, pod.annotation(key))?;
                }
            }
            let (number, bytes) = classes.number(pod, &parts);
            self.host_fuel.charge_ahead(FUEL_PER_ITEM * (1 + parts.len()) + bytes)?;
            numbers.push(number);
        }
        self.memory.claim(classes.bytes - bytes_before)?;
        self.pod_classes = classes;
        Ok(numbers)
    }

    fn field(&mut self, node: Node, field: String) -> Result<Vec<String>> {
        let node = self.node_at(&node)?;
        let objects = [
            (Kind::Node, node.node_machine().map(|machine| &machine.fields)),
            (Kind::NodeClaim, node.claim_machine().map(|machine| &machine.fields)),
        ];
        self.read_field(&field, &objects)
    }

    fn drop(&mut self, _: Node) -> Result<()> {
        Ok(())
    }
}
