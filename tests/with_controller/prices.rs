//! Prices from the gauges of Karpenter's leader and from a file, for the commands and for the controller.

use super::*;
use crate::support::prices::*;

const PODS_OF_KARPENTER: &str = "/api/v1/namespaces/kube-system/pods";
const MIN_SAVING: &str =
    "plugins: [{name: least, use: 'builtin:churn-guard', settings: {minSaving: 60%}}]";

/// A node of 8 CPUs whose pod would fit one of 2, beside two replicas of Karpenter.
fn oversized_on_aws(instance_type: &str) -> ApiServer {
    let server = ApiServer::start();
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let namespace =
        Object(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}));
    let replica = |name: &str| karpenter_pod("1.14.1", "").set("metadata.name", name);
    let pool = priced_pool("general").hashed("1").set("spec.template.spec.nodeClassRef", class);
    let node = priced("n", 8, &["1500m"]).label(INSTANCE_TYPE, instance_type).hashed("1");
    server.load(&cluster![namespace, pool, node, replica("leader"), replica("follower")].objects);
    server
}

fn publish(proxy: &Proxy, small_price: f64) {
    let types =
        [("m5.large", 2, 8, small_price), ("m5.2xlarge", 8, 32, 0.4), ("t3.nano", 2, 1, 0.0)];
    proxy.serve(
        &format!("{PODS_OF_KARPENTER}/leader:8080/proxy/metrics"),
        stand_ins::aws_metrics(&types),
    );
    proxy.serve(
        &format!("{PODS_OF_KARPENTER}/follower:8080/proxy/metrics"),
        stand_ins::aws_metrics(&[]),
    );
}

#[test]
#[ignore = "needs a test cluster"]
fn on_aws_a_command_reads_the_leaders_prices_and_names_a_permission_that_it_lacks() {
    let server = oversized_on_aws("m5.2xlarge");
    let (proxy, folder) = (Proxy::start(&server.api()), Folder::new());
    publish(&proxy, 0.1);
    folder.write("proxy", proxy.kubeconfig());
    let plan = folder.run("plan -o json --kubeconfig proxy").json();
    assert_eq!(plan["catalog"]["source"], "the metrics of kube-system/leader");
    let command = &plan["commands"][0];
    assert_eq!(
        json!([command["launches"][0]["instanceType"], command["saving"], command["doubt"]]),
        json!(["m5.large", 0.3, null])
    );

    folder.write("dump.json", folder.run("dump --kubeconfig proxy").stdout);
    assert_eq!(folder.run("plan -o json -f dump.json").json()["commands"], plan["commands"]);

    proxy.fail("daemonsets", [403]);
    let without_daemons = folder.run("plan --kubeconfig proxy");
    assert_has(&without_daemons.stderr, &["may not list daemonsets.apps"]);
    proxy.fail("/proxy/metrics", [403, 403]);
    let refused = folder.run("plan --kubeconfig proxy");
    assert_eq!((without_daemons.status, refused.status), (0, 0));
    assert_has(&refused.stderr, &["grant `get` on pods/proxy in the namespace kube-system"]);
    assert_has(&refused.stdout, &["No prices are known"]);
}

fn is_permitted(site: &Site) -> bool {
    site.gate()["permits"]["claim-n"]["reason"] == "Underutilized"
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn the_controller_permits_a_swap_that_saves_enough_by_the_leaders_prices() {
    let server = oversized_on_aws("m5.2xlarge");
    let site = Site::install(&server, json!({"enforce": true}), MIN_SAVING);
    let proxy = Proxy::start(&site.api);
    publish(&proxy, 0.1);
    site.folder.write("proxy", proxy.kubeconfig());
    let _controller = site.start(&["--kubeconfig=proxy"]);
    eventually("the swap has its permit", || is_permitted(&site));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn the_controller_follows_the_catalog_that_its_config_names() {
    let server = oversized_on_aws("c8");
    let site = Site::install(
        &server,
        json!({"enforce": true}),
        &format!("{MIN_SAVING}\ncatalog: prices.json"),
    );
    let price_small_types_at = |price: f64| {
        let catalog = catalog().set("types.c2.prices.on-demand", price);
        site.folder.write("config/prices.json", catalog.0.to_string());
    };
    price_small_types_at(0.35);
    let _controller = site.start(&[]);
    eventually("the node is held", || site.held() == ["n"]);
    assert!(!is_permitted(&site));
    price_small_types_at(0.2);
    eventually("the swap has its permit", || is_permitted(&site));
}

#[test]
#[ignore = "needs helm"]
fn the_chart_grants_the_proxy_to_karpenters_pods_only_on_aws() {
    let grants = |flags: &str, values: Value| {
        crate::support::site::helm(&format!("template {flags}"), &values, "/dev/null")
            .ok()
            .contains("mortise-prices")
    };
    let aws = "--api-versions karpenter.k8s.aws/v1";
    assert_eq!(
        [
            grants(aws, json!({})),
            grants("", json!({})),
            grants(aws, json!({"karpenterNamespace": ""}))
        ],
        [true, false, false]
    );
}
