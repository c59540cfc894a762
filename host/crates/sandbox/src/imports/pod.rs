//! The resource `pod`.

use mortise_engine::cluster::Kind;
use wasmtime::Result;
use wasmtime::component::Resource;

use super::{FUEL_PER_WORKLOAD, wit};
use crate::state::State;

type Pod = Resource<wit::Pod>;

impl wit::HostPod for State {
    fn name(&mut self, pod: Pod) -> Result<String> {
        Ok(self.copy(self.pod_at(&pod)?.name()))
    }

    fn namespace(&mut self, pod: Pod) -> Result<String> {
        Ok(self.copy(self.pod_at(&pod)?.namespace()))
    }

    fn label(&mut self, pod: Pod, key: String) -> Result<Option<String>> {
        Ok(self.copy_some(self.pod_at(&pod)?.label(self.charge_for(&key))))
    }

    fn annotation(&mut self, pod: Pod, key: String) -> Result<Option<String>> {
        self.copy_annotation(&key, self.pod_at(&pod)?.annotation(&key))
    }

    fn labels(&mut self, pod: Pod) -> Result<Vec<(String, String)>> {
        Ok(self.copy_pairs(&self.pod_at(&pod)?.labels))
    }

    fn annotations(&mut self, pod: Pod) -> Result<Vec<(String, String)>> {
        self.copy_annotations(&self.pod_at(&pod)?.annotations)
    }

    fn workload(&mut self, pod: Pod) -> Result<String> {
        self.host_fuel.charge(FUEL_PER_WORKLOAD);
        Ok(self.copy(&self.pod_at(&pod)?.workload()))
    }

    fn moved_at(&mut self, pod: Pod) -> Result<Option<i64>> {
        self.host_fuel.charge(FUEL_PER_WORKLOAD);
        Ok(self.evaluation()?.moved_at(self.pod_at(&pod)?).map(|time| time.timestamp()))
    }

    fn not_ready_since(&mut self, pod: Pod) -> Result<Option<i64>> {
        Ok(self.pod_at(&pod)?.not_ready_since().map(|time| time.timestamp()))
    }

    fn owner(&mut self, pod: Pod) -> Result<Option<wit::Owner>> {
        Ok(self.pod_at(&pod)?.owner().map(|owner| wit::Owner {
            api_version: self.copy(&owner.api_version),
            kind: self.copy(&owner.kind),
            name: self.copy(&owner.name),
        }))
    }

    fn is_active(&mut self, pod: Pod) -> Result<bool> {
        Ok(self.pod_at(&pod)?.is_active())
    }

    fn is_ready(&mut self, pod: Pod) -> Result<bool> {
        Ok(self.pod_at(&pod)?.is_ready())
    }

    fn is_reschedulable(&mut self, pod: Pod) -> Result<bool> {
        Ok(self.pod_at(&pod)?.is_reschedulable())
    }

    fn is_protected(&mut self, pod: Pod) -> Result<bool> {
        Ok(self.evaluation()?.is_protected(self.pod_at(&pod)?))
    }

    fn started_at(&mut self, pod: Pod) -> Result<Option<i64>> {
        Ok(self.pod_at(&pod)?.started_at().map(|time| time.timestamp()))
    }

    fn grace_period(&mut self, pod: Pod) -> Result<i64> {
        Ok(self.pod_at(&pod)?.grace_seconds())
    }

    fn priority(&mut self, pod: Pod) -> Result<i32> {
        Ok(self.pod_at(&pod)?.priority())
    }

    fn requested(&mut self, pod: Pod, name: String) -> Result<i64> {
        Ok(self.pod_at(&pod)?.requested(self.charge_for(&name)))
    }

    fn ready_replicas_elsewhere(&mut self, pod: Pod, at_most: u32) -> Result<u32> {
        let (node, pod) = self.node_and_pod_at(&pod)?;
        Ok(self.ready_replicas_besides(node, pod.pod_group, at_most))
    }

    fn field(&mut self, pod: Pod, field: String) -> Result<Vec<String>> {
        self.read_field(&field, &[(Kind::Pod, Some(&self.pod_at(&pod)?.fields))])
    }

    fn drop(&mut self, _: Pod) -> Result<()> {
        Ok(())
    }
}
