//! Facts from their real sources: for a command, and in the controller.

use super::*;
use crate::support::site::*;

const TOKEN: &str = "hunter2";
const SERVICES: &str = "/api/v1/namespaces/default/services";

fn vetoing(facts: &str, when: &str) -> String {
    format!(
        "facts: [{facts}]\nplugins: [{{name: rules, use: 'builtin:cel', allowFacts: [it], settings: {{vetoes: [{{when: '{when}'}}]}}}}]"
    )
}

fn service(name: &str, role: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "default", "labels": {"role": role}}, "spec": {"type": "ExternalName", "externalName": "example.com"}})
}

#[test]
#[ignore = "needs a test cluster"]
fn a_dump_freezes_each_source_or_its_failure_and_never_a_token() {
    let (server, source, folder) = (ApiServer::start(), Source::start(), Folder::new());
    let general = pool("general").consolidate_after("Never");
    server.load(&cluster![general, node("n").drifted().pods([])].objects);
    server.load(&[service("b", "freeze"), service("a", "freeze"), service("c", "other")]);
    let vector = json!([{"metric": {"z": "1"}, "value": [1, "NaN"]}, {"metric": {"a": "1"}, "value": [1, "2"]}]);
    let success = |kind: &str, result| json!({"status": "success", "data": {"resultType": kind, "result": result}});
    source.serve("/good/api/v1/query?query=up%7Ba%3D%221%22%7D", &success("vector", vector));
    source.serve("/scalar/", &success("scalar", json!([1, "0.5"])));
    source.serve("/range/", &success("matrix", json!([])));
    source.serve(
        "/partial/",
        &Object(success("vector", json!([]))).set("warnings", json!(["a store is down"])).0,
    );
    source.serve("/victoria/", &Object(success("vector", json!([]))).set("isPartial", true).0);
    source.reply(
        "/refused/",
        "400 Bad Request",
        &json!({"status": "error", "error": format!("no {TOKEN} here")}).to_string(),
    );
    let echo = |text: String| json!({"error": text}).to_string();
    source.reply("/cut/", "400 Bad Request", &echo(format!("{:>295}{TOKEN}", "no ")));
    source.reply("/gateway/", "401 Unauthorized", &echo(format!("no key in {TOKEN}")));
    source.reply("/document", "200 OK", "\u{feff}{\"frozen\": true}");
    source.reply("/denied", "401 Unauthorized", TOKEN);
    source.reply("/moved", "302 Found\r\nlocation: /elsewhere", "");
    source.reply("/page", "200 OK", "<html>");
    source.reply("/announced", "200 OK\r\ncontent-length: 99000000", "[");
    source.reply("/endless", "200 OK", &" ".repeat(17 << 20));

    let prometheus = |path: &str| {
        format!(
            "prometheus: {{url: '{}/{path}', query: 'up{{a=\"1\"}}', tokenFile: token}}, timeout: 1m",
            source.url
        )
    };
    let http = |path: &str| {
        format!("http: {{url: '{}/{path}?key={TOKEN}', tokenEnv: TOKEN}}, timeout: 1m", source.url)
    };
    let objects = |keys: &str| format!("kubernetes: {{apiVersion: v1, {keys}}}, timeout: 1m");
    let named = |name| json!({"metadata": {"name": name, "namespace": "default", "labels": {"role": "freeze"}}, "spec": {"type": "ExternalName"}});
    let cases = [
        (
            prometheus("good"),
            Ok(
                json!([{"labels": {"a": "1"}, "value": 2.0}, {"labels": {"z": "1"}, "value": null}]),
            ),
        ),
        (prometheus("scalar/"), Ok(json!([{"labels": {}, "value": 0.5}]))),
        (http("document"), Ok(json!({"frozen": true}))),
        (
            objects("kind: Service, selector: role=freeze, fields: [/spec/type]"),
            Ok(json!([named("a"), named("b")])),
        ),
        (objects("kind: LimitRange"), Ok(json!([]))),
        (prometheus("range"), Err("instant vector")),
        (prometheus("partial"), Err("may be partial: a store is down")),
        (prometheus("victoria"), Err("its answer is partial")),
        (prometheus("refused"), Err("refuses the query: no (a secret) here")),
        (prometheus("cut"), Err("no (a se")),
        (prometheus("gateway"), Err("status 401")),
        (prometheus("document"), Err("does not answer as Prometheus does")),
        (
            http("denied").replace(
                "tokenEnv: TOKEN",
                "username: me, passwordEnv: TOKEN, headerFiles: {X-Scope-OrgID: token}",
            ),
            Err("status 401"),
        ),
        (http("denied"), Err("status 401")),
        (http("moved"), Err("no redirect is followed")),
        (http("page"), Err("does not answer with JSON")),
        (http("announced"), Err("over the limit of 16 MiB")),
        (http("endless"), Err("over the limit of 16 MiB")),
        (http("silent").replace("1m", "1s"), Err("gave no whole answer in 1s")),
        (
            http("document").replace("Env: TOKEN", &format!("Env: {TOKEN}")),
            Err("its token from the environment variable that the config names: it is not set"),
        ),
        (
            format!("http: {{url: 'http://127.0.0.1:{}/{TOKEN}'}}", free_ports::<1>()[0]),
            Err("refused"),
        ),
        (objects("kind: Servise"), Err("no kind Servise in v1")),
        (objects("kind: Node, namespace: default"), Err("is in no namespace")),
    ];
    let facts = Vec::from_iter(
        cases
            .iter()
            .enumerate()
            .map(|(number, (source, _))| format!("{{name: f{number}, {source}}}")),
    );
    let grants = Vec::from_iter((0..cases.len()).map(|number| format!("f{number}"))).join(", ");
    let config = vetoing(&facts.join(", "), "size(facts.f3) == 2 && facts.f4 == []")
        .replace("[it]", &format!("[{grants}]"));
    folder.write("mortise.yaml", format!("version: 1\n{config}"));
    folder.write("admin", server.kubeconfig(|_| ()));
    folder.write("token", format!("{TOKEN}\n"));
    let run = |arguments: &str| {
        Run::of(folder.cached(&format!("{arguments} --config mortise.yaml")).env("TOKEN", TOKEN))
    };

    let dumped = run("dump --kubeconfig admin");
    assert!(!format!("{dumped:?}").contains(TOKEN), "{dumped:?}");
    assert_has(&dumped.stderr, &["the fact \"f9\" is not available"]);
    assert_has(&source.requests(), &[&format!("authorization: Bearer {TOKEN}\n")]);
    assert_has(
        &source.requests(),
        &["authorization: Basic bWU6aHVudGVyMg==", &format!("x-scope-orgid: {TOKEN}")],
    );
    assert!(!source.requests().contains("/elsewhere"));
    folder.write("dump.json", &dumped.stdout);
    let dump = dumped.json();
    let frozen = Vec::from_iter(
        dump["items"].as_array().unwrap().iter().filter(|object| object["kind"] == "Fact"),
    );
    assert_eq!(frozen.len(), cases.len());
    for (fact, (_, expected)) in frozen.into_iter().zip(cases) {
        match expected {
            Ok(value) => assert_eq!(fact["value"], value, "{fact}"),
            Err(cause) => assert_has(&fact["error"].to_string(), &[cause]),
        }
    }

    let plan = format!("plan --at {} -o json", now());
    let live = run(&format!("{plan} --kubeconfig admin")).json();
    assert_eq!(live["nodes"][0]["blockers"][0]["kind"], "plugin-veto");
    let requests = source.requests();
    assert_eq!((run(&format!("{plan} -f dump.json")).json(), source.requests()), (live, requests));
}

#[test]
#[ignore = "needs a test cluster"]
fn https_trusts_the_ca_that_is_named_and_no_other() {
    let (server, folder) = (ApiServer::start(), Folder::new());
    server.load(&[pool("general").0]);
    let kubeconfig: Value = serde_saphyr::from_str(&server.kubeconfig(|_| ())).unwrap();
    let (cluster, user) = (&kubeconfig["clusters"][0]["cluster"], &kubeconfig["users"][0]["user"]);
    let (url, ca) = (cluster["server"].as_str().unwrap(), &cluster["certificate-authority"]);
    let fact = |name, trust| {
        format!("{{name: {name}, http: {{url: '{url}/api', tokenFile: token, {trust}}}}}")
    };
    let facts = [
        fact("named", format!("caFile: {ca}")),
        fact("system", String::new()),
        fact("junk", "caFile: token".into()),
    ];
    folder.write("mortise.yaml", format!("version: 1\nfacts: [{}]", facts.join(", ")));
    folder.write("token", user["token"].as_str().unwrap());
    folder.write("admin", kubeconfig.to_string());
    let dumped = folder.run("dump --kubeconfig admin --config mortise.yaml --all-facts");
    assert_has(&dumped.stdout, &["APIVersions"]);
    assert_has(
        &dumped.stderr,
        &[
            "\"system\" is not available",
            "\"junk\" is not available: for its CA, the file that the config names has no certificate",
        ],
    );
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn watched_objects_hold_and_free_nodes_under_the_charts_own_grants() {
    let fact = "{name: it, kubernetes: {apiVersion: v1, kind: Service, namespace: default, selector: role=freeze}}";
    let stage = Stage::outdated(2, &vetoing(fact, "size(facts.it) > 0"));
    let (site, api) = (&stage.site, &stage.site.api);
    let controller = site.start(&[]);
    eventually("it has the fact", || {
        controller.metric("fact_available") == Some(1.0) && site.held().is_empty()
    });
    api.call("POST", SERVICES, &service("other", "other")).unwrap();
    throughout(2, "another Service holds nothing", || site.held().is_empty());
    api.call("POST", SERVICES, &service("freeze", "freeze")).unwrap();
    eventually("both are held", || site.held().len() == 2);
    api.patch(&format!("{SERVICES}/freeze"), &json!({"metadata": {"labels": {"role": "thawed"}}}));
    eventually("both are free", || site.held().is_empty());

    site.reconfigure(&vetoing(&fact.replace("default", "kube-system"), "size(facts.it) > 0"));
    controller.wait_for_log("status 403");
    eventually("a fact that may not be listed holds both", || site.held().len() == 2);
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_source_that_falls_silent_closes_after_its_max_age_and_delays_nothing() {
    let source = Source::start();
    source.serve("/", &json!({"frozen": false}));
    let fact = format!(
        "{{name: it, http: {{url: '{}/{TOKEN}'}}, every: 1s, maxAge: 6s, timeout: 1h}}",
        source.url
    );
    let stage = Stage::outdated(2, &vetoing(&fact, "facts.it.frozen"));
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    let is_open = || controller.metric("fact_available") == Some(1.0) && site.held().is_empty();
    eventually("it has the fact", is_open);
    source.serve("/", &json!({"frozen": true}));
    eventually("both are held", || site.held().len() == 2);
    source.serve("/", &json!({"frozen": false}));
    eventually("both are free", is_open);

    source.fall_silent();
    eventually("both are held again", || site.held().len() == 2);
    assert_eq!(controller.metric("fact_available"), Some(0.0));
    assert!(controller.metric("fact_age_seconds") >= Some(5.0));
    controller.wait_for_log("older than its maxAge of 6s");
    assert!(!controller.process.log().contains(TOKEN));
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_canarys_halt_outlives_its_node_and_the_controller_until_it_is_resumed() {
    let config = "plugins: [{name: canary, use: 'builtin:canary', settings: {steps: [{nodes: 1, soak: 1h}], unreadyFor: 3s}}]";
    let stage = Stage::new(numbered(3), json!({"enforce": true, "gate": true}), config);
    let (site, api) = (&stage.site, &stage.site.api);
    let mut controller = site.start(&[]);
    controller.wait_for_gate();
    stage.let_karpenter_take();
    api.annotate(POOLS, "general", "karpenter.sh/nodepool-hash", Some("2"));
    let taken = || stage.witness.seen().taken.len();
    let new = || {
        api.list(NODES).iter().map(|node| name(node).to_owned()).find(|name| name.ends_with("-r"))
    };
    eventually("one is replaced", || new().is_some() && api.list(CLAIMS).len() == 3);

    let bad = new().unwrap();
    let unready = json!([{"type": "Ready", "status": "False", "lastTransitionTime": now()}]);
    api.patch(&format!("{NODES}/{bad}/status"), &json!({"status": {"conditions": unready}}));
    eventually("the halt is on record", || {
        site.history()["rollouts"]["general"]["troubles"][0]["node"] == *bad
    });
    controller.stop();
    for path in [format!("{NODES}/{bad}"), format!("{CLAIMS}/claim-{bad}")] {
        api.call("DELETE", &path, &Value::Null).unwrap();
    }
    let controller = site.start(&[]);
    controller.wait_until_done();
    throughout(5, "it stays halted", || taken() == 1);

    assert_has(
        &site.folder.run("resume --pool genral --kubeconfig admin").refused(),
        &["did you mean \"general\""],
    );
    site.folder.run("resume --pool general --kubeconfig admin").ok();
    eventually("the next one goes", || taken() == 2);
    assert_eq!(stage.witness.seen().most_under_way, 1);
}

#[test]
#[ignore = "needs helm"]
fn the_chart_grants_exactly_the_kinds_of_the_facts_and_mounts_their_credentials() {
    let of = |api_version: &str, kind: &str, namespace: Option<&str>| json!({"name": kind, "kubernetes": {"apiVersion": api_version, "kind": kind, "namespace": namespace}});
    let facts = json!([
        of("networking.k8s.io/v1", "Ingress", None), of("networking.k8s.io/v1", "NetworkPolicy", None), of("example.com/v1", "Cactus", None),
        of("v1", "Endpoints", Some("shop")), {"name": "web", "http": {"url": "https://example.com"}},
    ]);
    let env =
        json!({"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "other", "key": "token"}}});
    let objects = render(
        &json!({"config": {"facts": facts}, "factPlurals": {"Cactus": "cacti"}, "factSecrets": ["changes"], "env": [env]}),
    );
    let roles = objects
        .iter()
        .filter(|object| name(object) == "mortise-facts" && object["rules"].is_array());
    let rule = |group: &str, resource: &str| json!({"apiGroups": [group], "resources": [resource], "verbs": ["list", "watch"]});
    assert_eq!(
        Value::from_iter(roles.map(|role| json!([
            role["kind"],
            role["metadata"]["namespace"],
            role["rules"]
        ]))),
        json!([
            [
                "ClusterRole",
                null,
                [
                    rule("networking.k8s.io", "ingresses"),
                    rule("networking.k8s.io", "networkpolicies"),
                    rule("example.com", "cacti")
                ]
            ],
            ["Role", "shop", [rule("", "endpoints")]],
        ])
    );
    assert_has(
        &json!(objects).to_string(),
        &["/secrets/changes", r#""secretName":"changes""#, &env.to_string()],
    );
    for refused in [of("v1", "Secret", None), of("*/v1", "Pod", None)] {
        assert_ne!(
            helm("template", &json!({"config": {"facts": [refused]}}), "/dev/null").status,
            0
        );
    }
}

#[test]
#[ignore = "needs a test cluster and helm"]
fn a_source_that_fails_opens_nothing_on_its_last_all_clear_and_gets_the_wait_that_it_asks_for() {
    let source = Source::start();
    source.serve("/", &json!({"frozen": false}));
    let fact = format!("{{name: it, http: {{url: '{}'}}, every: 1s, maxAge: 1h}}", source.url);
    let stage = Stage::enforcing(1, &vetoing(&fact, "facts.it.frozen"));
    let (site, controller) = (&stage.site, stage.site.start(&[]));
    controller.wait_for_gate();
    eventually("it has the fact", || controller.metric("fact_available") == Some(1.0));

    source.reply("/", "429 Too Many Requests\r\nretry-after: 8", "");
    controller.wait_for_log("and asks to wait 8s");
    let asked = source.requests();
    source.serve("/", &json!({"frozen": false}));
    site.api.annotate(POOLS, "general", "karpenter.sh/nodepool-hash", Some("2"));
    throughout(4, "nothing opens, and nobody asks", || {
        !site.may_drift("claim-n00") && source.requests() == asked
    });
    controller.wait_for_log("answers again");
    eventually("it may go", || site.may_drift("claim-n00"));
}
