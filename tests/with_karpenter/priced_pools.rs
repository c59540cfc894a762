//! Random pools in which prices decide: of several types, with spot, DaemonSets, weights and room to merge.

use fastrand::Rng;

use crate::support::karpenter::*;
use crate::support::*;

const CPUS: [u64; 5] = [1, 2, 4, 8, 16];
const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";

/// The label and the taint that keep one case's pods to its own pools.
pub const CASE: &str = "example.com/case";

/// One or two NodePools, with their nodes and workloads.
pub struct PricedCase {
    pub name: String,
    pub pools: Vec<String>,
    pub objects: Vec<Value>,
    /// For a report of a wrong answer.
    pub traits: Vec<String>,
}

struct Offer {
    families: Vec<&'static str>,
    cpus: Vec<u64>,
    capacity_types: Vec<&'static str>,
}

/// A ReplicaSet or a DaemonSet. Its requests are in thousandths of a core and in MiB.
struct App {
    name: String,
    requests: [u64; 2],
    spec: Value,
    zone: Option<String>,
    is_one_to_a_node: bool,
}

fn some_of<T: Copy>(random: &mut Rng, all: &[T], least: usize) -> Vec<T> {
    loop {
        let some = Vec::from_iter(all.iter().copied().filter(|_| random.u8(..3) > 0));
        if some.len() >= least {
            return some;
        }
    }
}

fn zone(random: &mut Rng) -> String {
    format!("test-zone-{}", random.choice(["a", "b", "c"]).unwrap())
}

impl Offer {
    fn new(random: &mut Rng) -> Self {
        let bought_as = [&["on-demand"][..], &["on-demand"], &["spot"], &["spot", "on-demand"]];
        Self {
            families: some_of(random, &["c", "s", "m"], 1),
            cpus: some_of(random, &CPUS, 2),
            capacity_types: random.choice(bought_as).unwrap().into(),
        }
    }

    fn pool(&self, random: &mut Rng, name: &str, case: &str) -> Object {
        let one_of =
            |key: &str, values: Value| json!({"key": key, "operator": "In", "values": values});
        let cpus = Vec::from_iter(self.cpus.iter().map(u64::to_string));
        let mut family = one_of("karpenter.kwok.sh/instance-family", json!(self.families));
        if self.families.len() > 1 && random.u8(..6) == 0 {
            family["minValues"] = json!(2);
        }
        let architectures =
            if random.u8(..3) == 0 { json!(["amd64", "arm64"]) } else { json!(["amd64"]) };
        let requirements = json!([
            family,
            one_of("karpenter.kwok.sh/instance-cpu", json!(cpus)),
            one_of(CAPACITY_TYPE, json!(self.capacity_types)),
            one_of("kubernetes.io/arch", architectures),
            one_of("kubernetes.io/os", json!(["linux"])),
        ]);
        let is_balanced = random.u8(..6) == 0 && minor() >= 14;
        let policy = if is_balanced { "Balanced" } else { "WhenEmptyOrUnderutilized" };
        Karpenter::pool(name, &[], json!([{"nodes": "0"}]))
            .consolidate_after("0s")
            .set("spec.disruption.consolidationPolicy", policy)
            .set("spec.weight", random.choice([Value::Null, json!(10), json!(20)]).unwrap())
            .set("spec.template.metadata", json!({"labels": {CASE: case}}))
            .set("spec.template.spec.requirements", requirements)
            .set(
                "spec.template.spec.taints",
                json!([{"key": CASE, "value": case, "effect": "NoSchedule"}]),
            )
    }
}

impl App {
    fn new(name: String, case: &str, requests: [u64; 2]) -> Self {
        let [cpu, memory] = requests;
        let resources =
            json!({"requests": {"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")}});
        let spec = json!({
            "containers": [{"name": "main", "image": "example.com/app", "resources": resources}],
            "nodeSelector": {CASE: case}, "tolerations": [{"key": CASE, "value": case}],
        });
        Self { name, requests, spec, zone: None, is_one_to_a_node: false }
    }

    fn random(random: &mut Rng, name: String, case: &str, may_be_tied: bool) -> Self {
        let cpu = random.choice([100, 250, 400, 700, 900, 1300, 1800, 2700]).unwrap();
        let requests = [cpu, random.choice([128, 512, 1000, 1900, 3500]).unwrap()];
        let mut app = Self::new(name, case, requests);
        match random.u8(..8) {
            0 if may_be_tied => {
                let zone = app.zone.insert(zone(random));
                app.spec["nodeSelector"][ZONE] = json!(zone);
            }
            1 if may_be_tied => {
                let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app.name}}});
                app.spec["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
                app.is_one_to_a_node = true;
            }
            _ => {}
        }
        app
    }

    fn owner(&self, kind: &str) -> Object {
        let labels = json!({"app": self.name});
        Object(json!({
            "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": self.name, "namespace": "shop"},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": self.spec}},
        }))
    }

    /// Its ReplicaSet adopts it.
    fn pod(&self, number: usize) -> Object {
        pod(&self.name)
            .set("metadata.name", format!("{}-{number}", self.name))
            .set("metadata.ownerReferences", Value::Null)
            .set("spec", self.spec.clone())
    }
}

pub fn priced_case(seed: u64, catalog: &Value) -> PricedCase {
    let (random, name) = (&mut Rng::with_seed(seed), format!("p{seed}"));
    let mut case =
        PricedCase { name: name.clone(), pools: vec![], objects: vec![], traits: vec![] };
    let offers = Vec::from_iter((0..=usize::from(random.u8(..4) == 0)).map(|_| Offer::new(random)));
    for (offer, letter) in offers.iter().zip(["a", "b"]) {
        let pool_name = format!("{name}-{letter}");
        let pool = offer.pool(random, &pool_name, &name);
        case.traits.push(format!("{pool_name}: {}", pool.0["spec"]));
        case.objects.push(pool.0);
        case.pools.push(pool_name);
    }
    let mut daemon = [0; 2];
    if random.bool() {
        daemon = [random.choice([50, 200, 600]).unwrap(), random.choice([64, 500]).unwrap()];
        case.objects.push(App::new(format!("{name}-agent"), &name, daemon).owner("DaemonSet").0);
        case.traits.push(format!("a DaemonSet of {daemon:?}"));
    }
    let mut apps = vec![App::new(format!("{name}-small"), &name, [200, 256])];
    apps.extend(
        (0..random.usize(1..4))
            .map(|it| App::random(random, format!("{name}-{it}"), &name, it > 0)),
    );
    let mut replicas = vec![0; apps.len()];

    let mut lives = [1, 2, 3, 4, 5];
    Rng::with_seed(seed).shuffle(&mut lives);
    for (number, life) in lives.into_iter().enumerate().take(random.usize(1..6)) {
        let which = random.usize(..offers.len());
        let (offer, node_name, zone) = (&offers[which], format!("{name}-n{number}"), zone(random));
        let (family, cpus) =
            (*random.choice(&offer.families).unwrap(), *random.choice(&offer.cpus).unwrap());
        let gib_per_cpu = match family {
            "c" => 2,
            "s" => 4,
            _ => 8,
        };
        let room = [cpus * 1000 - 100 - daemon[0], cpus * gib_per_cpu * 1024 - 10 - daemon[1]];
        let (percent, mut used, mut placed) =
            (random.choice([30, 60, 100, 100]).unwrap(), [0; 2], vec![]);
        for _ in 0..12 {
            let place = random.usize(1..apps.len());
            let app = &apps[place];
            let fits =
                (0..2).all(|each| (used[each] + app.requests[each]) * 100 <= room[each] * percent);
            let is_kept_out = app.is_one_to_a_node && placed.contains(&place)
                || app.zone.as_ref().is_some_and(|own| *own != zone);
            if fits && !is_kept_out {
                used = [0, 1].map(|each| used[each] + app.requests[each]);
                placed.push(place);
            }
        }
        if placed.is_empty() {
            placed.push(0);
        }
        let pods = placed.iter().map(|&place| {
            replicas[place] += 1;
            apps[place].pod(replicas[place])
        });
        let plain = node(&node_name).in_pool(&case.pools[which]).pods(Vec::from_iter(pods));
        let instance_type = format!("{family}-{cpus}x-amd64-linux");
        let bought_as = *random.choice(&offer.capacity_types).unwrap();
        let taints = json!([{"key": CASE, "value": name, "effect": "NoSchedule"}]);
        let labelled = |it: Object| {
            it.label(CAPACITY_TYPE, bought_as).label(CASE, &name).set("spec.taints", taints.clone())
        };
        let machine = launched_as(plain, &node_name, &zone, catalog, &instance_type);
        // Before 1.14 the share of its life that a node has left orders it. The server makes all of one age, so their lives differ.
        let life = format!("{}h", 100 * life);
        let machine = machine.with_claim(|claim| labelled(claim).set("spec.expireAfter", life));
        case.objects.extend(Vec::from(machine.with_node(labelled)));
        case.traits.push(format!(
            "{node_name} of {}: {bought_as} {instance_type} in {zone}, with the apps {placed:?}",
            case.pools[which]
        ));
    }
    for (app, replicas) in apps.iter().zip(replicas) {
        case.objects.push(app.owner("ReplicaSet").set("spec.replicas", replicas).0);
        let App { name, requests, zone, is_one_to_a_node, .. } = app;
        case.traits.push(format!(
            "{name}: {requests:?}, zone {zone:?}, one to a node: {is_one_to_a_node}"
        ));
    }
    case
}
