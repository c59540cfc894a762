//! Models of what a preparation deals with: ReplicaSets, PDBs, pods' owners and the guarded drain.
//!
//! Each Deployment has one replica, and is named for the pool that its pods run in.

use mortise_engine::cluster::annotations::DO_NOT_DISRUPT;
use mortise_engine::cluster::preparation::{
    ANSWER, ASK_FIRST, ASKED, CORDON, DETACHED, MOVE, PREPARING, START_FIRST, TEMPLATE_HASH,
};
use mortise_engine::cluster::{DELETION_COST, Kind};
use mortise_engine::time::Time;
use serde_json::{Value, json};

use super::checks::CALM;
use super::faults::{FAULTY_POOL, Fault};
use super::objects::Object;
use super::policy::STEP_TIMEOUT;
use super::progress::TransientStates;
use super::{FAULTS_END, SECOND, World, trace};
use crate::write::Write;

/// The label of a node that the plugin keeps waiting.
pub(super) const BUSY: &str = "busy";
/// The label that names the Deployment of a pod that these models manage.
const DEPLOYMENT: &str = "deployment";
/// The deletion cost that the pods have of their own.
const OWN_COST: &str = "7";

fn app_of(pod: &Value) -> Option<&str> {
    pod["metadata"]["labels"][DEPLOYMENT].as_str()
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"][0]["status"] == "True"
}

impl World {
    fn pods_of<'a>(&'a self, app: &'a str) -> impl Iterator<Item = &'a Value> {
        self.server.all(Kind::Pod).filter(move |pod| app_of(pod) == Some(app))
    }

    /// Adds a Deployment whose pods have these labels, with or without a PDB that allows nothing.
    pub(super) fn add_deployment(&mut self, pool: &str, labels: &[&str], has_pdb: bool) -> String {
        let app = format!("{pool}-app{}", self.server.all(Kind::Deployment).count());
        let mut labels = Value::from_iter(labels.iter().map(|label| (*label, "true")));
        labels[DEPLOYMENT] = app.clone().into();
        self.store(
            Kind::Deployment,
            json!({"metadata": {"name": app, "labels": labels}, "spec": {"replicas": 1}}),
        );
        if has_pdb {
            let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {DEPLOYMENT: app}}});
            self.store(Kind::PodDisruptionBudget, json!({"metadata": {"name": app}, "spec": spec, "status": {"disruptionsAllowed": 0}}));
        }
        self.sync(&app);
        app
    }

    /// The model Karpenter takes a node with no pod of its own name for empty, so these pools do not consolidate.
    pub(super) fn add_deployments(&mut self) {
        for pool in self.pools.clone() {
            if self.server.get(Kind::NodePool, &pool).unwrap().consolidates() {
                continue;
            }
            for _ in 0..self.rng.usize(1..=3) {
                let labels = [&[START_FIRST][..], &[START_FIRST, ASK_FIRST], &[ASK_FIRST]]
                    [self.rng.usize(..3)];
                let has_pdb = labels[0] == START_FIRST && self.rng.bool();
                self.add_deployment(&pool, labels, has_pdb);
            }
        }
        for _ in 0..self.rng.usize(..5) {
            self.after(0..FAULTS_END - 20 * SECOND, Self::disturb_preparations);
        }
    }

    fn disturb_preparations(&mut self) {
        let node = self.any(Kind::Node, None);
        let (app, pod) = (self.any(Kind::Deployment, None), self.any(Kind::Pod, None));
        let choice = self.rng.u8(..5);
        trace!(self, "disturbance {choice}, to {node}, {app} or {pod}");
        let Some(object) = self.server.get(Kind::Node, &node) else { return };
        match choice {
            0 if object["spec"]["unschedulable"] != true && object.annotation(CORDON).is_none() => {
                self.merge(Kind::Node, &node, json!({"spec": {"unschedulable": true}}));
                self.checks.cordoned.insert(node);
            }
            1 => {
                self.label(&node, BUSY, true);
                self.after(SECOND..20 * SECOND, move |world| world.label(&node, BUSY, false));
            }
            2 if !app.is_empty() => {
                self.scale(&app, 0);
                self.after(SECOND..20 * SECOND, move |world| world.scale(&app, 1));
            }
            3 => self
                .begin(Fault::Refusing { node: pod, kinds: &[Kind::Pod], code: 403 }, FAULTS_END),
            // Such a node goes with no warning, as one that expires does.
            4 if object["metadata"]["deletionTimestamp"].is_null()
                && self.guarded_pods_on(&node).next().is_some()
                && !self.karpenter.taken.contains_key(&node) =>
            {
                self.expire(node)
            }
            _ => {}
        }
    }

    pub(super) fn scale(&mut self, app: &str, replicas: u32) {
        self.merge(Kind::Deployment, app, json!({"spec": {"replicas": replicas}}));
        self.sync(app);
    }

    pub(super) fn expire(&mut self, node: String) {
        trace!(self, "{node} expires");
        self.karpenter.taken.insert(node.clone(), "Expired");
        self.drain(node);
    }

    /// Lets the ReplicaSet and the pod's owner see a change to a pod.
    pub(super) fn tell_workloads(&mut self, pod: &Value) {
        let Some(app) = app_of(pod).map(String::from) else { return };
        self.after(1..100, move |world| world.sync(&app));
        let Some((id, _)) = pod.annotation(ASKED).and_then(|asked| asked.split_once(' ')) else {
            return;
        };
        if pod.annotation(ANSWER).is_some_and(|answer| answer.starts_with(id)) {
            return;
        }
        let is_faulty = self.clock < FAULTS_END && self.is_one_in(4);
        let answer = if is_faulty {
            self.rng.choice(["failed: it is a backup", "soon"]).unwrap()
        } else {
            "done"
        };
        let (name, answer) = (pod.name().to_string(), format!("{id} {answer}"));
        self.after(SECOND..4 * SECOND, move |world| {
            world.annotate(Kind::Pod, &name, json!({ANSWER: answer}))
        });
    }

    /// Does what a ReplicaSet and a PDB's controller do.
    fn sync(&mut self, app: &str) {
        let deployment = self.server.get(Kind::Deployment, app).unwrap();
        let replicas = deployment["spec"]["replicas"].as_u64().unwrap() as usize;
        let labels = deployment["metadata"]["labels"].clone();
        let mut members =
            Vec::from_iter(self.pods_of(app).filter(|pod| pod.has_label(TEMPLATE_HASH)));
        members.sort_by_key(|pod| {
            (
                is_ready(pod),
                pod.annotation(DELETION_COST).unwrap().parse::<i32>().unwrap(),
                std::cmp::Reverse(pod.name()),
            )
        });
        if members.len() > replicas {
            let name = members[0].name().to_string();
            self.end_pod(&name);
        } else if members.len() < replicas {
            self.start_pod(app, labels);
        }
        let allowed = self.pods_of(app).filter(|pod| is_ready(pod)).count().saturating_sub(1);
        self.merge(
            Kind::PodDisruptionBudget,
            app,
            json!({"status": {"disruptionsAllowed": allowed}}),
        );
    }

    fn start_pod(&mut self, app: &str, mut labels: Value) {
        let is_open = |node: &&Value| {
            node.pool() == &app[..1]
                && node["spec"]["unschedulable"] != true
                && !self.karpenter.taken.contains_key(node.name())
        };
        let open = Vec::from_iter(
            self.server.all(Kind::Node).filter(is_open).map(|node| node.name().to_string()),
        );
        let node = if self.is_steady { open.first().cloned() } else { self.rng.choice(open) };
        let node = node.unwrap_or_else(|| {
            let name = self.launch(&app[..1]);
            self.join(&name);
            name
        });
        let name = format!("{app}-{:06}", self.server.version);
        trace!(self, "{name} starts on {node}");
        labels[TEMPLATE_HASH] = "h".into();
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-h"), "uid": app, "controller": true});
        let metadata = json!({"name": name, "labels": labels, "annotations": {DELETION_COST: OWN_COST}, "ownerReferences": [owner]});
        self.store(Kind::Pod, json!({"metadata": metadata, "spec": {"nodeName": node}, "status": {"phase": "Running", "startTime": self.time()}}));
        let is_slow = self.clock + 2 * STEP_TIMEOUT < FAULTS_END && self.is_one_in(6);
        self.after(
            if is_slow { STEP_TIMEOUT..2 * STEP_TIMEOUT } else { 3 * SECOND..6 * SECOND },
            move |world| {
                let ready =
                    json!({"type": "Ready", "status": "True", "lastTransitionTime": world.time()});
                world.merge(Kind::Pod, &name, json!({"status": {"conditions": [ready]}}));
                world.checks.ready_at.insert(name, world.clock);
            },
        );
    }

    /// Once the faults are over, the last ready pod of a Deployment that starts first never ends.
    pub(super) fn end_pod(&mut self, name: &str) {
        let pod = self.server.get(Kind::Pod, name).unwrap().clone();
        trace!(self, "{name} ends");
        self.delete(Kind::Pod, name);
        self.tell_workloads(&pod);
        let is_calm = self.clock > CALM && self.lasting().next().is_none();
        // A pod that was not ready when its node began to drain is not waited for.
        let drained_at =
            self.checks.drained_at.get(pod["spec"]["nodeName"].as_str().unwrap()).copied();
        let has_served = self
            .checks
            .ready_at
            .get(name)
            .is_some_and(|since| since + SECOND < drained_at.unwrap_or(self.clock));
        let is_down = !self.pods_of(app_of(&pod).unwrap()).any(is_ready);
        if is_calm
            && has_served
            && is_down
            && pod.has_label(START_FIRST)
            && drained_at.is_none_or(|time| time > CALM)
        {
            self.fail(format!("{name} ends, and no successor is ready"));
        }
    }

    pub(super) fn guarded_pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Value> {
        self.server
            .all(Kind::Pod)
            .filter(move |pod| app_of(pod).is_some() && pod["spec"]["nodeName"] == node)
    }

    /// Evicts the node's pods as the guard allows, and then ends the node.
    pub(super) fn drain(&mut self, node: String) {
        let guard =
            self.server.cached_gate.as_ref().map(|gate| gate["guard"].clone()).unwrap_or_default();
        let is_in_force = !self.has(&Fault::NoPolicy)
            && guard["until"]
                .as_str()
                .is_some_and(|until| self.time() < until.parse::<Time>().unwrap());
        let is_guarded = |name: &str| {
            is_in_force
                && guard["pods"].as_array().unwrap().contains(&format!("default/{name}").into())
        };
        let since = *self.checks.drained_at.entry(node.clone()).or_insert(self.clock);
        let pods = Vec::from_iter(self.guarded_pods_on(&node).map(|pod| pod.name().to_string()));
        let (guarded, evicted): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|name| is_guarded(name));
        for name in evicted {
            self.end_pod(&name);
        }
        if guarded.is_empty() {
            for kind in [Kind::Pod, Kind::Node, Kind::NodeClaim] {
                self.delete(kind, &node);
            }
            self.karpenter.taken.remove(&node);
            trace!(self, "{node} is gone");
            return;
        }
        // Its two steps may time out, a plan may rest on old news, and the guard may have just been renewed.
        if self.clock - since > 2 * STEP_TIMEOUT + 130 * SECOND {
            self.fail(format!("the guard holds the drain of {node} for ever"));
        }
        for kind in [Kind::NodeClaim, Kind::Node] {
            if self
                .server
                .get(kind, &node)
                .is_some_and(|object| object["metadata"]["deletionTimestamp"].is_null())
            {
                self.merge(kind, &node, json!({"metadata": {"deletionTimestamp": self.time()}}));
            }
        }
        self.after(SECOND..2 * SECOND, move |world| world.drain(node));
    }

    /// A person's cordon stays, and a pod is always wholly in its ReplicaSet or wholly detached.
    pub(super) fn check_step(&mut self, write: &Write, object: &Value) {
        if write.target.kind == Kind::Node
            && self.checks.cordoned.contains(object.name())
            && object["spec"]["unschedulable"] != true
        {
            self.fail(format!("a person's cordon is lifted: {write}"));
        }
        if write.target.kind != Kind::Pod {
            return;
        }
        let is_member = object["metadata"]["ownerReferences"][0]["controller"] == true;
        let is_whole =
            object.has_label(TEMPLATE_HASH) == is_member && object.has_label(DETACHED) != is_member;
        let is_as_before = is_member
            && object.annotation(DELETION_COST) == Some(OWN_COST)
            && object.annotation(DO_NOT_DISRUPT).is_none();
        if app_of(object).is_none()
            || !is_whole
            || object.annotation(MOVE).is_none() && !is_as_before
        {
            self.fail(format!("a pod is left as {object}: {write}"));
        }
    }

    /// No cordon, orphan or question is stranded.
    pub(super) fn of_preparations(&self, states: &mut TransientStates) {
        let is_prepared = |name: &str| {
            self.server
                .get(Kind::Node, name)
                .is_some_and(|node| node.annotation(PREPARING).is_some())
        };
        for node in self.server.all(Kind::Node).filter(|node| !self.is_refused(node.name())) {
            let name = node.name();
            if let Some(note) = node.annotation(PREPARING) {
                // Where every mark is reverted, a node stays prepared until it gives up after half an hour.
                // So does one that waits for that node's slot.
                let pool = if self.policies.is_shared { FAULTY_POOL } else { node.pool() };
                if self.has(&Fault::Reverting(pool.into())) {
                    continue;
                }
                let since = &note.parse::<Value>().unwrap()["since"];
                states.push((
                    format!("{name} is being prepared since {since}"),
                    3 * STEP_TIMEOUT + 4 * super::TURN,
                ));
            } else if node["spec"]["unschedulable"] == true && !self.checks.cordoned.contains(name)
            {
                states.push((format!("{name} has a cordon for nothing"), 0));
            }
        }
        for pod in self
            .server
            .all(Kind::Pod)
            .filter(|pod| pod.annotation(MOVE).or(pod.annotation(ASKED)).is_some())
        {
            let node = pod["spec"]["nodeName"].as_str().unwrap();
            if !self.karpenter.taken.contains_key(node)
                && (!is_prepared(node) || self.is_refused(node))
            {
                let longest = if self.is_refused(node) { 3 * super::TURN } else { 10 * SECOND };
                states.push((
                    format!("{} is an orphan or has a question, for nothing", pod.name()),
                    longest,
                ));
            }
        }
    }
}
