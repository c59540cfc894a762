//! The steps that a story is told in.

use mortise_engine::cluster::{Cluster, DISRUPTED_TAINT, Kind, Record};
use mortise_engine::input::Watched;
use serde_json::{Value, json};

use super::faults::Fault;
use super::policy::Policies;
use super::{SECOND, World, options, trace};
use crate::reconciler::Input;
use crate::steps::preview;

impl World {
    /// Returns a world with the pool `a`, which has this many nodes, of which one may go at a time. Nothing runs yet.
    pub(crate) fn story(nodes: usize, consolidate_after: &str) -> Self {
        let mut world = Self { is_steady: true, is_gated: true, ..Self::new(0, true) };
        world.policies = Policies {
            nodes: 1,
            is_shared: false,
            has_freezes: false,
            has_rate: false,
            prepares: false,
        };
        world.add_pool(
            "a",
            json!({"budgets": [{"nodes": "3"}], "consolidateAfter": consolidate_after}),
        );
        for _ in 0..nodes {
            let name = world.launch("a");
            world.join(&name);
        }
        world
    }

    pub(crate) fn enforcing(nodes: usize) -> Self {
        let mut world = Self::story(nodes, "Never");
        world.start_replica(0);
        world.wait(1);
        world
    }

    /// Returns a world whose plugin prepares nodes, with one Deployment, whose pod is ready on `a001`.
    pub(super) fn preparing(labels: &[&str], has_pdb: bool) -> Self {
        let mut world = Self::story(2, "Never");
        world.policies.prepares = true;
        world.add_deployment("a", labels, has_pdb);
        world.start_replica(0);
        world.wait(5);
        world
    }

    pub(crate) fn wait(&mut self, seconds: u64) -> &mut Self {
        self.pass(seconds * SECOND);
        self
    }

    pub(super) fn lasts(&mut self, fault: Fault, seconds: u64) -> &mut Self {
        self.begin(fault, self.clock.saturating_add(seconds.saturating_mul(SECOND)));
        self
    }

    pub(super) fn refuse(
        &mut self,
        name: &str,
        kinds: &'static [Kind],
        code: u16,
        seconds: u64,
    ) -> &mut Self {
        self.lasts(Fault::Refusing { node: name.into(), kinds, code }, seconds)
    }

    pub(super) fn set(&mut self, node: &str, label: &str, is_set: bool) -> &mut Self {
        trace!(self, "{node} is {}{label}", if is_set { "" } else { "not " });
        self.label(node, label, is_set);
        self
    }

    pub(crate) fn drifts(&mut self, nodes: &[&str]) -> &mut Self {
        for node in nodes {
            self.drift(node);
        }
        self
    }

    pub(super) fn edit(&mut self, kind: Kind, name: &str, patch: Value) -> &mut Self {
        trace!(self, "{kind:?}/{name} gets {patch}");
        self.merge(kind, name, patch);
        self
    }

    pub(crate) fn note(&mut self, kind: Kind, name: &str, annotations: Value) -> &mut Self {
        self.edit(kind, name, json!({"metadata": {"annotations": annotations}}))
    }

    /// Sets or removes the taint, as Karpenter does when it asks for a node, and in its next round.
    pub(super) fn tainted(&mut self, node: &str, is_tainted: bool) -> &mut Self {
        trace!(self, "{node} is {}tainted", if is_tainted { "" } else { "not " });
        let taints = if is_tainted {
            json!([{"key": DISRUPTED_TAINT, "effect": "NoSchedule"}])
        } else {
            Value::Null
        };
        self.merge(Kind::Node, node, json!({"spec": {"taints": taints}}));
        self
    }

    pub(super) fn reconfigure(&mut self, loaded: Result<(), &str>) -> &mut Self {
        trace!(self, "the config is {loaded:?}");
        for replica_index in 0..2 {
            let loaded = loaded.map(|()| self.policies.config()).map_err(Into::into);
            self.deliver(replica_index, self.clock, Input::Reconfigured(loaded));
        }
        self
    }

    pub(super) fn kill(&mut self) -> &mut Self {
        trace!(self, "replica 0 is killed");
        self.end_replica(0);
        self
    }

    pub(super) fn add_karpenter_pod(&mut self, version: &str) {
        let container =
            json!({"name": "controller", "image": format!("karpenter/controller:{version}")});
        let metadata = json!({"name": "karpenter", "namespace": "kube-system", "labels": {"app.kubernetes.io/name": "karpenter"}});
        trace!(self, "Karpenter is of version {version}");
        self.store(Kind::Pod, json!({"metadata": metadata, "spec": {"containers": [container]}, "status": {"phase": "Running"}}));
    }

    pub(super) fn show_history(&mut self) -> &mut Self {
        let stored = self
            .server
            .history
            .as_ref()
            .map(|config_map| Record::of_config_map(config_map).unwrap());
        let Some(record) = stored else { return self };
        let problems = record.controller.as_ref().map(|note| (&note.problems, &note.config_error));
        trace!(
            self,
            "the history has the gap {:?}, {}, and {problems:?}",
            record.gap_until,
            json!(record.downtimes)
        );
        for entry in &record.disruptions {
            trace!(self, "  {}", json!(entry));
        }
        for event in &record.pool_events {
            trace!(self, "  {} {:?}", event.at, event.kind);
        }
        self
    }

    pub(super) fn show_lease(&mut self) -> &mut Self {
        let annotations = self.server.lease.as_ref().map(|lease| json!(lease.metadata.annotations));
        trace!(self, "the Lease has {}", annotations.unwrap_or_default());
        self
    }

    pub(crate) fn cluster(&self) -> Cluster {
        let kinds =
            [Kind::NodePool, Kind::NodeClaim, Kind::Node, Kind::Gate, Kind::Pod, Kind::Deployment];
        let objects = Vec::from_iter(kinds.into_iter().flat_map(|kind| self.server.list(kind)));
        Watched::gather(&objects).assemble()
    }

    /// Traces the first writes, as `run -f` does with a dump of this moment.
    pub(super) fn preview(&mut self) -> &mut Self {
        let (config, options) = (self.policies.config(), options(self.is_gated));
        let (_, writes, warnings) =
            preview(&config, &self.cluster(), self.time(), &options).unwrap();
        trace!(self, "a preview warns of {warnings:?}");
        for write in writes {
            trace!(self, "  {write}: {}", write.patch());
        }
        self
    }

    /// Ends the story, and returns its transcript with the day left out of its times.
    pub(super) fn told(&mut self) -> String {
        self.show_history();
        self.show_lease();
        let plans = self.replicas.each_ref().map(|replica| replica.plans);
        let requests = self.replicas.each_ref().map(|replica| replica.requests);
        trace!(
            self,
            "the last processes made {plans:?} plans and {requests:?} requests, and the server is at version {}",
            self.server.version
        );
        assert_eq!(self.checks.verdict, None);
        self.transcript.take().unwrap().replace("2027-03-10T", "").replace("2027-03-10 ", "")
    }
}
