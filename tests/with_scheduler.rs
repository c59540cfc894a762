//! The fit check, held against a real kube-scheduler.

use fastrand::Rng;

use crate::support::api::*;
use crate::support::api_server::ApiServer;
use crate::support::*;

const ZONE: &str = "topology.kubernetes.io/zone";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const SHOP_PODS: &str = "/api/v1/namespaces/shop/pods";
const LEAST_PLACEMENTS: usize = 200;

/// Every case has labels of its own, so that all can share one cluster.
struct Case {
    id: String,
    rng: Rng,
}

impl Case {
    fn key(&mut self) -> &'static str {
        self.rng.choice([ZONE, "kubernetes.io/hostname"]).unwrap()
    }

    fn app(&mut self) -> String {
        format!("{}-{}", self.id, self.rng.u8(..3))
    }

    fn terms(&mut self) -> Value {
        let terms = (0..self.rng.usize(1..3)).map(|_| json!({"labelSelector": {"matchLabels": {"app": self.app()}}, "topologyKey": self.key()}));
        json!({REQUIRED: terms.collect::<Value>()})
    }

    /// With each constraint in one of `odds`.
    fn pod(&mut self, odds: u8) -> Object {
        let mut pod = pod(&self.app())
            .cpu(self.rng.choice(["100m", "500m", "1", "2"]).unwrap())
            .set("spec.nodeSelector.case", &*self.id);
        for constraint in 0..5 {
            let (path, value) = match constraint {
                _ if self.rng.u8(..odds) != 0 => continue,
                0 => ("spec.affinity.podAffinity", self.terms()),
                1 => ("spec.affinity.podAntiAffinity", self.terms()),
                2 => ("spec.tolerations", json!([{"key": "special", "operator": "Exists"}])),
                3 => {
                    let port = json!({"containerPort": 80, "hostPort": 80, "protocol": self.rng.choice(["TCP", "UDP"]), "hostIP": self.rng.choice(["", "10.0.0.1", "10.0.0.2"])});
                    ("spec.containers.0.ports", json!([port]))
                }
                _ => {
                    let spread = json!({
                        "maxSkew": self.rng.u8(1..3), "topologyKey": self.key(), "whenUnsatisfiable": "DoNotSchedule", "minDomains": self.rng.u8(1..5),
                        "labelSelector": {"matchLabels": {"app": self.app()}}, "nodeTaintsPolicy": self.rng.choice(["Honor", "Ignore"]),
                    });
                    ("spec.topologySpreadConstraints", json!([spread]))
                }
            };
            pod = pod.set(path, value);
        }
        pod
    }

    fn node(&mut self, name: &str, pods: Vec<Object>) -> Node {
        let zone = format!("{}-{}", self.id, self.rng.u8(..3));
        let node =
            node(name).label("case", &self.id).label("kubernetes.io/hostname", name).pods(pods);
        if self.rng.u8(..10) == 0 { node } else { node.label(ZONE, &zone) }
    }

    /// A node with one pod to move, and a few others.
    fn scenario(&mut self) -> Scenario {
        let (id, mut moving) = (self.id.clone(), self.pod(2));
        let mut scenario = cluster![pool("general").consolidating()];
        if self.rng.u8(..4) == 0 {
            let ([claim, volume], zone) = (bound_volume(&id), format!("{id}-{}", self.rng.u8(..3)));
            let terms =
                json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]);
            let volume = if self.rng.bool() {
                volume.label(ZONE, &zone)
            } else {
                volume.set("spec.nodeAffinity.required.nodeSelectorTerms", terms)
            };
            scenario = scenario.with(claim).with(volume);
            moving = moving.set(
                "spec.volumes",
                json!([{"name": "data", "persistentVolumeClaim": {"claimName": id}}]),
            );
        }
        scenario = scenario.with(self.node(&format!("{id}-old"), vec![moving]));
        for index in 0..self.rng.usize(2..5) {
            let pods = (0..self.rng.usize(0..4)).map(|_| self.pod(5)).collect();
            let node = self.node(&format!("{id}-n{index}"), pods).launched_by_hand();
            scenario = scenario.with(if self.rng.u8(..6) == 0 {
                node.taint("special", "NoSchedule")
            } else {
                node
            });
        }
        scenario
    }
}

fn path_of(object: &Value) -> Option<&'static str> {
    Some(match object["kind"].as_str()? {
        "Node" => NODES,
        "Pod" => SHOP_PODS,
        "PersistentVolume" => "/api/v1/persistentvolumes",
        "PersistentVolumeClaim" => "/api/v1/namespaces/shop/persistentvolumeclaims",
        _ => return None,
    })
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-scheduler and kubectl"]
fn wherever_a_pod_is_said_to_fit_the_scheduler_binds_it() {
    let mut server = ApiServer::start();
    let api = server.api();
    api.call("POST", "/api/v1/namespaces", &json!({"metadata": {"name": "shop"}})).unwrap();
    // The moving pod's name, and where it fits.
    let mut claims: Vec<(String, Option<String>)> = Vec::new();
    for seed in 0.. {
        if claims.iter().filter(|(_, host)| host.is_some()).count() == LEAST_PLACEMENTS {
            break;
        }
        let old = format!("c{seed}-old");
        let scenario = Case { id: format!("c{seed}"), rng: Rng::with_seed(seed) }.scenario();
        let answer = scenario.plan();
        let host = answer.node(&old)["cause"]
            .as_str()
            .map(|cause| cause.rsplit(' ').next().unwrap().to_owned());
        for mut object in scenario.objects {
            if object["spec"]["nodeName"] == *old {
                claims.push((name(&object).into(), host.clone()));
                object["spec"]["nodeName"] = Value::Null;
            } else if object["kind"] == "Node" && name(&object) == old {
                object["spec"]["taints"] =
                    json!([{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]);
            } else if object["kind"] == "Node"
                && host.as_ref().is_some_and(|host| host != name(&object))
            {
                // A cordon leaves only the one node, and changes no count of domains or pods.
                object["spec"]["unschedulable"] = true.into();
            }
            path_of(&object)
                .into_iter()
                .for_each(|path| drop(api.call("POST", path, &object).unwrap()));
        }
    }

    server.start_scheduler();
    let mut hosts = Vec::new();
    eventually("the scheduler has tried every pod", || {
        let pods = api.list(SHOP_PODS);
        let tried = claims.iter().filter_map(|(moving, _)| {
            pods.iter()
                .find(|pod| name(pod) == moving)
                .filter(|pod| pod["status"]["conditions"].is_array())
        });
        hosts = tried
            .map(|pod| {
                (
                    pod["spec"]["nodeName"].as_str().map(String::from),
                    pod["status"]["conditions"][0]["message"].clone(),
                )
            })
            .collect();
        hosts.len() == claims.len()
    });
    let mut missed = 0;
    for ((moving, said), (bound, message)) in claims.iter().zip(&hosts) {
        assert!(said.is_none() || said == bound, "{moving} was said to fit {said:?}: {message}");
        missed += usize::from(said.is_none() && bound.is_some());
    }
    let refused = claims.len() - LEAST_PLACEMENTS;
    println!(
        "{LEAST_PLACEMENTS} placements were bound; of {refused} refusals, the scheduler bound {missed}"
    );
    assert!(refused > LEAST_PLACEMENTS / 2 && missed < refused / 4, "{missed} of {refused}");
}
