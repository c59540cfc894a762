//! Logs what each function of the plugin interface returns for one node, and holds that node.

use mortise_sdk::*;

const IMAGES: &str = "pod:/spec/containers/*/image";
const CLASS: &str = "nodeclaim:/spec/nodeClassRef/name";
const POLICY: &str = "nodepool:/spec/disruption/consolidationPolicy";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Probe {
    node: String,
    #[serde(default)]
    panic: bool,
    /// A list of Deployments. With it, the functions that came with interface 0.1.1 are called too.
    fact: Option<String>,
}

macro_rules! show {
    ($($call:expr),* $(,)?) => {
        $(debug(&format!("{} = {:?}", stringify!($call), $call));)*
    };
}

impl Policy for Probe {
    type Settings = Self;

    fn configure(settings: Self, registration: &Registration) -> Result<Self> {
        registration.veto("Drifted");
        [IMAGES, CLASS, POLICY].iter().for_each(|field| registration.read_field(field));
        if let Some(fact) = &settings.fact {
            show![registration.read_fact(fact)];
            registration.remember_troubles(600);
        }
        Ok(settings)
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &str,
        ruling: &Ruling,
    ) -> Result {
        assert!(!self.panic, "it was told to panic");
        if node.name() == self.node {
            show_evaluation(evaluation);
            show_node(node, reason)?;
            show_pods(evaluation, node);
            show_time(evaluation.now())?;
            show![evaluation.history_gap_end(), node.drain_time(), node.pods_cut_short().len()];
            show![bindings::mortise::plugin::cluster::is_bound_by("MaxAge", &["Drifted".into()])];
            if let Some(fact) = &self.fact {
                show_fact(&evaluation.fact(fact)?);
                show_rollout(&node.pool().ok_or("no pool")?)?;
                show_details(evaluation, node);
                ruling.stop("stopped");
            }
            ruling.ask_again_at(evaluation.now() + 90);
            ruling.deny("probed", Some(evaluation.now() + 60));
        }
        Ok(())
    }
}

fn show_evaluation(evaluation: &Evaluation) {
    let (picks, history) = (evaluation.picks(0), evaluation.history());
    let (pick, earlier) = (&picks[0], &history[0]);
    show![format_time(evaluation.now()), format_time(evaluation.history_known_since())];
    show![
        evaluation.pools().len(),
        evaluation.nodes().len(),
        picks.len(),
        evaluation.picks(1).len()
    ];
    show![pick.node_name(), pick.reason(), pick.node().map(|node| node.is_picked())];
    show![earlier.pool_name(), earlier.label("zone"), format_time(earlier.started_at())];
    show![earlier.node().map(|node| node.is_leaving()), earlier.is_in_scope()];
    show![Reasons::default().cover("MaxAge"), Reasons::default().cover("Expired")];
}

fn show_node(node: &Node, reason: &str) -> Result {
    let pool = node.pool().ok_or("no pool")?;
    let zoned = Selector::new().exists("zone").does_not_exist("gpu");
    show![reason, node.claim_name(), node.pool_name(), node.label("zone"), node.labels()];
    show![
        node.created_at().map(format_time),
        node.expires_at().map(format_time),
        node.termination_grace_period()
    ];
    show![
        node.annotation("team"),
        node.claim_annotation("team"),
        node.condition("Ready"),
        node.claim_condition("Missing")
    ];
    show![node.matches(&zoned), node.matches(&zoned.not_in("zone", &["a".into()]))];
    show![node.is_picked(), node.reasons(), node.is_blocked("Drifted"), node.is_blocked("Other")];
    show![
        node.allocatable("cpu"),
        node.requested("cpu"),
        node.allocatable("memory"),
        node.field(CLASS)
    ];
    show![
        pool.name(),
        pool.label("tier"),
        pool.annotation("tier"),
        pool.nodes().len(),
        pool.field(POLICY)
    ];
    Ok(())
}

fn show_pods(evaluation: &Evaluation, node: &Node) {
    let all = PodQuery::new();
    let web = all.matching(&Selector::new().is_in("app", &["web".into()]));
    show![
        node.count_pods(&all),
        evaluation.count_pods(&web),
        node.count_pods(&all.in_namespace("other"))
    ];
    show![
        node.count_pods(&all.active()),
        node.count_pods(&all.ready()),
        node.count_pods(&all.reschedulable()),
        node.count_pods(&all.without_ready_replica_elsewhere())
    ];
    show![
        node.pod_labels(&all, "app"),
        node.pod_annotations(&all.annotated("team").owned_by_kind("Job"), "team")
    ];
    let pod = &node.pods(&web)[0];
    show![pod.name(), pod.namespace(), pod.label("app"), pod.annotation("team"), pod.owner()];
    show![
        pod.is_active(),
        pod.is_ready(),
        pod.is_reschedulable(),
        pod.started_at().map(format_time)
    ];
    show![pod.priority(), pod.requested("cpu"), pod.ready_replicas_elsewhere(9), pod.field(IMAGES)];
}

fn show_time(now: Timestamp) -> Result {
    let nights = Window::parse("0 2 * * *", parse_duration("3h")?, "Europe/Berlin")?;
    let opens = nights.opens(now).ok_or("it never opens")?;
    let (start, end) = day_bounds("2027-03-28", "Europe/Berlin")?;
    show![
        nights.is_open(now),
        format_time(opens),
        format_time(nights.closes(opens, i64::MAX)),
        nights.closes(opens, opens + 60) - opens
    ];
    show![format_time(start), format_duration(end - start), day_bounds("2027-02-30", "UTC")];
    show![parse_duration("1d500ms"), Window::parse("0 0 30 2 *", 60, "UTC").err()];
    Ok(())
}

fn show_fact(fact: &Fact) {
    show![fact.get(""), fact.find("shop", "web"), fact.keys("/0"), fact.json("/0/spec")];
    show![fact.items("/0/spec")];
}

fn show_rollout(pool: &Pool) -> Result {
    let rollout = pool.rollout().ok_or("no rollout")?;
    show![format_time(rollout.began_at()), rollout.pool_size(), rollout.new_nodes().len()];
    for trouble in rollout.troubles() {
        show![trouble.node_name(), trouble.has_joined(), trouble.pod_name()];
        show![format_time(trouble.since()), trouble.until().map(format_time)];
    }
    show![pool.picks(0).len()];
    Ok(())
}

fn show_details(evaluation: &Evaluation, node: &Node) {
    let (pod, pending) = (&node.pods(&PodQuery::new())[0], &evaluation.pending_pods()[0]);
    show![node.initialized_at().map(format_time), node.reason_since("Drifted").map(format_time)];
    show![node.annotations().len(), node.condition_names()];
    show![pod.labels(), pod.annotations(), pod.workload(), pod.moved_at().map(format_time)];
    show![pending.name(), pending.not_ready_since().map(format_time)];
    show![evaluation.history()[0].workloads()];
    show![
        parse_time("2027-03-10T12:00:00Z"),
        bindings::mortise::plugin::cluster::parse_quantity("1.5")
    ];
}

export!(Probe);
