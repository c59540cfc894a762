//! Plugins change what a real Karpenter does.

use crate::support::api::*;
use crate::support::karpenter::*;
use crate::support::site::*;
use crate::support::witness::Witness;
use crate::support::*;

/// Emptiness and consolidation wait 15 s, on top of a pass every 10 s.
const LONG_ENOUGH: u64 = 50;

fn install(karpenter: &Karpenter, config: &str) -> Site {
    Site::install(&karpenter.server, json!({"enforce": true}), config)
}

/// Each with one pod that fills it.
fn full_nodes(karpenter: &Karpenter, pool: Object, count: u32) -> Vec<Value> {
    karpenter.launch([pool, Karpenter::deployment("web", count, "1500m")], count as usize)
}

fn scale(karpenter: &Karpenter, app: &str, replicas: u32) {
    karpenter.api.patch(
        &format!("/apis/apps/v1/namespaces/default/deployments/{app}"),
        &json!({"spec": {"replicas": replicas}}),
    );
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_node_past_its_max_age_is_replaced_and_the_replacement_comes_first() {
    with_karpenter(|karpenter| {
        let claims = full_nodes(karpenter, Karpenter::pool("general", &["2"], json!([])), 2);
        let config = "plugins: [{name: old, use: 'builtin:max-age', settings: {age: 5s}}]\nsafety: {minNodeAge: 0s, maxPerDay: '2'}\nbudgets: [{nodes: '1', reasons: [MaxAge]}]";
        let (site, witness) = (install(karpenter, config), Witness::start(&karpenter.api));
        let _controller = site.start(&[]);
        eventually("both are replaced", || {
            claims.iter().all(|claim| karpenter.current(claim).is_none())
        });
        throughout(15, "the replacements stay", || site.marked().is_empty());
        let seen = witness.seen();
        assert_eq!((seen.most_under_way, &seen.beside_deleted[..]), (1, &[2, 2][..]));
        assert!(
            seen.taken.iter().all(|claim| annotation(claim, "mortise/reason") == Some("MaxAge"))
        );
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_vetoed_node_is_not_consolidated_and_goes_once_the_veto_ends() {
    with_karpenter(|karpenter| {
        let pool = Karpenter::pool("general", &["2"], json!([]));
        full_nodes(karpenter, pool.clone(), 2);
        let site = install(
            karpenter,
            "plugins: [{name: young, use: 'builtin:churn-guard', settings: {minAge: 100s}}]",
        );
        let controller = site.start(&[]);
        controller.wait_for_gate();
        // Each node has room for just one of these, so neither is empty later.
        let small = Karpenter::deployment("small", 2, "300m");
        let claims = karpenter.launch([small, pool.consolidating().consolidate_after("0s")], 2);
        scale(karpenter, "web", 0);

        let witness = Witness::start(&karpenter.api);
        let born = |claim: &Value| {
            claim["metadata"]["creationTimestamp"]
                .as_str()
                .unwrap()
                .parse::<mortise::Time>()
                .unwrap()
        };
        let veto_ends = claims.iter().map(born).min().unwrap() + mortise::Duration::seconds(100);
        let left = (veto_ends - chrono::Utc::now()).num_seconds().unsigned_abs() - 1;
        assert!(left >= LONG_ENOUGH);
        throughout(left, "the veto holds", || witness.seen().taken.is_empty());
        // Karpenter may take five minutes to look again at a cluster in which only annotations changed.
        eventually("the holds go", || site.held().is_empty());
        // A look that falls just after a change finds the pool unready, so the change is repeated.
        let (start, mut weight) = (std::time::Instant::now(), 0);
        eventually("one is consolidated", || {
            if start.elapsed().as_secs() >= weight * 45 {
                weight += 1;
                let patch = json!({"spec": {"weight": weight}});
                karpenter.api.patch(&format!("{POOLS}/general"), &patch);
            }
            !witness.seen().taken.is_empty()
        });
        assert_has(
            &witness.seen().taken[0]["status"]["conditions"].to_string(),
            &["Underutilized"],
        );
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn scores_change_the_order_of_drift() {
    with_karpenter(|karpenter| {
        let claims =
            full_nodes(karpenter, Karpenter::pool("general", &["2"], json!([{"nodes": "0"}])), 4);
        // By itself, Karpenter would take them in the order in which they drift.
        for (rank, claim) in claims.iter().enumerate() {
            karpenter.api.patch(
                &format!("{NODES}/{}", node_of(claim)),
                &json!({"metadata": {"labels": {"rank": rank.to_string()}}}),
            );
            karpenter.api.annotate(
                CLAIMS,
                name(claim),
                "karpenter.sh/nodepool-hash",
                Some("outdated"),
            );
            karpenter.wait_until_drift_is_past(claim);
        }
        let rules = Value::from_iter([2, 4, 1, 3].iter().enumerate().map(
            |(rank, score)| json!({"matchLabels": {"rank": rank.to_string()}, "score": score}),
        ));
        let site = install(
            karpenter,
            &format!(
                "plugins: [{{name: order, use: 'builtin:prefer', settings: {{rules: {rules}}}}}]"
            ),
        );
        let (_controller, witness) = (site.start(&[]), Witness::start(&karpenter.api));
        eventually("all are held", || site.held().len() == 4);
        karpenter.api.patch(
            &format!("{POOLS}/general"),
            &json!({"spec": {"disruption": {"budgets": [{"nodes": "1"}]}}}),
        );
        eventually("all are taken", || witness.seen().taken.len() == 4);
        assert_eq!(witness.seen().taken_names(), [1, 3, 0, 2].map(|rank| name(&claims[rank])));
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn a_pool_wide_drift_keeps_to_one_zone() {
    with_karpenter(|karpenter| {
        let zonal = ["a", "b", "c"].map(|zone| {
            Karpenter::deployment(zone, 2, "1500m")
                .set("spec.template.spec.nodeSelector", json!({ZONE: format!("test-zone-{zone}")}))
        });
        let claims = karpenter.launch(
            zonal.into_iter().chain([Karpenter::pool(
                "general",
                &["2"],
                json!([{"nodes": "100%"}]),
            )]),
            6,
        );
        let site = install(karpenter, "plugins: [{name: zones, use: 'builtin:zone-rollout'}]");
        let (controller, witness) = (site.start(&[]), Witness::start(&karpenter.api));
        controller.wait_for_gate();
        assert_eq!(site.held(), [""; 0]);

        karpenter.drift("general");
        eventually("all are replaced", || {
            claims.iter().all(|claim| karpenter.current(claim).is_none())
        });
        let seen = witness.seen();
        let mut zones: Vec<_> =
            seen.taken.iter().map(|claim| &claim["metadata"]["labels"][ZONE]).collect();
        zones.dedup();
        assert_eq!((seen.taken.len(), seen.most_zones, zones.len()), (6, 1, 3), "{zones:?}");
    });
}

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn several_nodes_are_still_consolidated_at_once_under_churn_guard() {
    with_karpenter(|karpenter| {
        let pool = Karpenter::pool("general", &["2"], json!([]));
        full_nodes(karpenter, pool.clone(), 4);
        // Each node has room for just one of these beside its large pod.
        let claims = karpenter.launch([Karpenter::deployment("small", 4, "300m")], 4);
        let site = install(
            karpenter,
            "plugins: [{name: busy, use: 'builtin:churn-guard', settings: {maxUtilization: 70%}}]",
        );
        let (controller, witness) = (site.start(&[]), Witness::start(&karpenter.api));
        karpenter.server.load(&[pool.consolidating().consolidate_after("0s").0]);
        controller.wait_for_gate();

        scale(karpenter, "web", 0);
        eventually("one node is left", || karpenter.api.list(CLAIMS).len() == 1);
        assert!(witness.seen().most_under_way >= 2 && claims.len() == 4);
        assert_has(&karpenter.log(), &["\"disrupted-node-count\":3"]);
    });
}
