//! Dumps in every form that gives an answer, and those that must not.

use std::io::Write;

use crate::support::*;

fn sample() -> Scenario {
    let script = "run && echo \"} ] \\\" &wait *x\n---\nitems:\n- done";
    cluster![
        pool("general").limit("1"),
        pdb("db", 0),
        node("a").drifted().pods([pod("db").annotate("script", script)]),
        node("b").drifted(),
        node("c").drifted().label("version", "1.10"),
    ]
}

#[track_caller]
fn assert_reads_as_the_sample(dump: impl AsRef<[u8]>) {
    let plan = sample().plan_from(dump.as_ref()).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(plan.json, sample().plan().json);
}

#[track_caller]
fn error(dump: impl AsRef<[u8]>) -> String {
    sample().plan_from(dump.as_ref()).map(|answer| answer.json).unwrap_err()
}

fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

fn indent(text: &str, first: &str, others: &str) -> String {
    text.lines()
        .enumerate()
        .map(|(number, line)| format!("{}{line}\n", if number == 0 { first } else { others }))
        .collect()
}

#[test]
fn every_layout_gives_the_same_plan() {
    let objects = sample().objects;
    let each = |write: &dyn Fn(&Value) -> String| objects.iter().map(write).collect::<String>();
    assert_eq!(sample().plan().picked(), ["b"]);
    assert_reads_as_the_sample(sample().yaml());
    assert_reads_as_the_sample(each(&|object| format!("--- # next\n{}...\n", yaml(object))));
    assert_reads_as_the_sample(each(&|object| format!("{object}\n")));
    assert_reads_as_the_sample(each(&|object| format!("{object:#}\n---\n---\n")));
    assert_reads_as_the_sample(json!(objects).to_string());
    assert_reads_as_the_sample(format!("kind: List\napiVersion: v1\nitems: {}", json!(objects)));
    assert_reads_as_the_sample(format!(
        "{{kind: List, apiVersion: v1, items: {}}}",
        json!(objects)
    ));
    let items = each(&|object| {
        format!("# one more\n\n    -\n{}", indent(&yaml(object), "      ", "      "))
    });
    assert_reads_as_the_sample(format!(
        "%YAML 1.2\n---\nitems: # all\n{items}kind: List\napiVersion: v1"
    ));
    assert_reads_as_the_sample(format!(
        "{{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [{}]}}",
        sample().json()
    ));
}

#[test]
fn a_typed_list_may_name_its_type_before_or_after_its_items() {
    let lists = sample().objects.into_iter().map(|mut object| {
        let members = object.as_object_mut().unwrap();
        let (version, kind) =
            (members.remove("apiVersion").unwrap(), members.remove("kind").unwrap());
        (version, format!("{}List", kind.as_str().unwrap()), object)
    });
    let each = |write: &dyn Fn((Value, String, Value)) -> String| {
        lists.clone().map(write).collect::<String>()
    };
    assert_reads_as_the_sample(each(&|(version, kind, item)| {
        format!(r#"{{"kind":"{kind}","apiVersion":{version},"items":[{item}]}}"#)
    }));
    assert_reads_as_the_sample(each(&|(version, kind, item)| {
        json!({"apiVersion": version, "items": [item], "kind": kind}).to_string()
    }));
    assert_reads_as_the_sample(each(&|(version, kind, item)| {
        format!("---\n{}", yaml(&json!({"apiVersion": version, "items": [item], "kind": kind})))
    }));
}

#[test]
fn every_encoding_gives_the_same_plan() {
    for text in [sample().yaml(), sample().json()] {
        let windows = text.replace('\n', "\r\n");
        assert_reads_as_the_sample(format!("\u{feff}{windows}"));
        assert_reads_as_the_sample(text.replace('\n', "\r"));
        for text in [format!("\u{feff}{windows}"), text.clone()] {
            assert_reads_as_the_sample(
                text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
            );
            assert_reads_as_the_sample(
                text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>(),
            );
        }
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(text.as_bytes()).unwrap();
        let gzip = gzip.finish().unwrap();
        assert_reads_as_the_sample(&gzip);
        assert_has(&error(&gzip[..gzip.len() - 3]), &["cannot be read"]);
    }
    assert_reads_as_the_sample([sample().yaml().as_bytes(), b"# caf\xe9\n"].concat());
}

#[test]
fn anchors_and_merge_keys_reach_across_items() {
    let dump = "\
apiVersion: v1
items:
- {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: first}, spec: {}}
- &pool
  apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: second}
  spec: {disruption: {budgets: [{nodes: 7}]}}
- <<: *pool
  metadata: {name: third}
kind: List
";
    let plan = sample().plan_from(dump.as_bytes()).unwrap();
    assert_eq!(
        ["first", "third"].map(|pool| plan.budget(pool, "Empty")),
        ["0 of 0, zero", "7 of 7, open"]
    );
    assert_has(&error(dump.replace("{name: third}", "[]")), &["dump:10:"]);
}

#[test]
fn an_unquoted_label_stays_as_it_was_written() {
    let selecting = pdb("db", 0).set("spec.selector.matchLabels", json!({"version": "VALUE"}));
    let dump = cluster![
        pool("general"),
        selecting,
        node("n").drifted().pods([pod("db").label("version", "BARE")])
    ]
    .yaml();
    for value in ["1.10", "007", "no", "True"] {
        let dump = dump.replace("VALUE", &format!("'{value}'")).replace("BARE", value);
        assert_eq!(
            sample().plan_from(dump.as_bytes()).unwrap().of("n"),
            "blocked Drifted: pdb shop/db"
        );
    }
}

fn larger_than_any_buffer() -> Scenario {
    let padded = |number: usize| {
        node(&format!("n{number}"))
            .pods([pod("web").annotate("note", &"x".repeat(number * 37 % 9000))])
    };
    cluster![pool("general"), pod("huge").annotate("note", &"y".repeat(700_000))]
        .with_all((0..400).map(padded))
}

#[test]
fn a_dump_larger_than_any_buffer_is_read_whole() {
    let scenario = larger_than_any_buffer();
    assert_eq!(scenario.plan().json["read"]["pods"], 401);
    assert_eq!(scenario.plan_from(scenario.yaml().as_bytes()).unwrap().json, scenario.plan().json);
}

#[test]
fn the_first_error_in_a_large_dump_is_reported_with_its_line() {
    let scenario = larger_than_any_buffer();
    let broken = scenario.json().replace("\"n399\"", "399").replace("\"n200\"", "200");
    let line = broken.lines().position(|line| line.contains(": 200")).unwrap() + 1;
    assert_has(&error(broken), &[&format!("dump:{line}:")]);
}

#[test]
fn a_list_that_is_cut_off_anywhere_gives_no_plan() {
    let (json, yaml) = (sample().json(), sample().yaml());
    let end_of_kind = yaml.find("\nkind: List").unwrap() + "\nkind: List".len();
    for (text, end) in [(&json, json.len()), (&yaml, end_of_kind)] {
        for length in (1..end).step_by(41).chain(end - 15..end) {
            assert_has(&error(&text[..length]), &["dump"]);
        }
    }
    assert_has(&error(&json[..json.len() / 2]), &["cut off"]);
    assert_has(&error(yaml.split("\nkind: List").next().unwrap()), &["cut off"]);
}

#[test]
fn two_objects_that_ran_together_are_refused() {
    for first in ["Node", "Service"] {
        let start = format!(r#"{{"apiVersion": "v1", "kind": "{first}""#);
        let fused = format!(r#"{start}, "kind": "Pod", "metadata": {{"name": "a"}}}}"#);
        for dump in
            [format!(r#"{{"apiVersion": "v1", "items": [{fused}], "kind": "List"}}"#), fused]
        {
            assert!(error(&dump).contains("`kind` is given twice"), "{}", error(&dump));
        }
    }
}

#[test]
fn a_bad_value_is_reported_with_its_line() {
    for (good, bad, words) in [
        ("16Gi", "16GB", "\"16GB\" is not a quantity"),
        ("2027-03-08T12:00:00Z", "yesterday", "\"yesterday\" is not a time"),
        ("WhenEmpty", "WhenIdle", "WhenIdle"),
        ("0s", "soon", "\"soon\" is not a duration"),
    ] {
        for text in [sample().json(), sample().yaml()] {
            let line = text.lines().position(|line| line.contains(good)).unwrap() + 1;
            assert_has(&error(text.replacen(good, bad, 1)), &[&format!("dump:{line}:"), words]);
        }
    }
    let after_the_items = sample().yaml() + "oops: [\n";
    assert_has(&error(&after_the_items), &[&format!("dump:{}:", after_the_items.lines().count())]);
}

#[test]
fn what_is_no_dump_says_how_to_make_one() {
    for (dump, words) in [
        ("NAME   STATUS   AGE\nn1     Ready    3d\n", "-o yaml"),
        ("Name:   n1\nRoles:  <none>\nLabels: a=b\n        c=d\nTaints: x: y\n", "-o yaml"),
        ("", "found no NodePool"),
        ("{\"apiVersion\": \"v1\", \"items\": [], \"kind\": \"List\"}", "found no NodePool"),
        ("apiVersion: karpenter.sh/v1beta1\nkind: NodePool\n", "v1beta1"),
        ("apiVersion: karpenter.sh/v1alpha5\nkind: Provisioner\n", "Provisioner"),
        ("apiVersion: v1\nkind: Node\nmetadata:\n  name: {{ .Values.name }}\n", "helm template"),
        ("apiVersion: v1\nkind: Node\nmetadata: {}\n", "no metadata.name"),
        ("kind: Node\nmetadata: {name: a}\n", "this Node has no apiVersion"),
        ("apiVersion: karpenter.sh/v1\nkind: nodepools\n", "did you mean \"NodePool\""),
        ("apiVersion: v1\nkind: Status\ncode: 403\n", "request that failed"),
        ("Warning: v1 Endpoints is deprecated\n{\n  \"items\": []\n}", "without 2>&1"),
        ("apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: Pod\n  metadata:\n", "cut off"),
        (
            "apiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: b}\nspec: {priority: high}",
            "Pod b/a: expected a whole number",
        ),
        (&sample().yaml().repeat(2), "`---`"),
        (&format!("apiVersion: v1\nkind: Other\na: {}", "[".repeat(100_000)), "dump:3"),
    ] {
        assert_has(&error(dump), &[words]);
    }
}

#[test]
fn damaged_input_never_panics() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut refused = 0;
    for text in [sample().json(), sample().yaml()] {
        for _ in 0..150 {
            let mut bytes = text.clone().into_bytes();
            let place = random.usize(..bytes.len());
            let noise =
                std::iter::repeat_with(|| *random.choice(b"{}[]\",:-&*#\\\n\r\t \0\xff").unwrap());
            bytes.splice(
                place..(place + place % 5).min(bytes.len()),
                noise.take(place % 4).collect::<Vec<_>>(),
            );
            refused += usize::from(sample().plan_from(&bytes).is_err());
        }
    }
    assert!(refused > 100, "only {refused} were refused");
}

#[test]
fn other_kinds_are_counted_and_passed_over() {
    let others = [
        json!({"apiVersion": "v1", "kind": "ReplicationController", "metadata": {"name": "a"}, "spec": {"selector": 5}}),
        json!({"apiVersion": "hypershift.openshift.io/v1beta1", "kind": "NodePool", "metadata": {"name": "a"}}),
    ];
    let read = json!({"nodePools": 1, "nodeClaims": 3, "nodes": 3, "pods": 3, "podDisruptionBudgets": 1, "events": 0, "volumes": 0, "nodeClasses": 0, "settingsFiles": 0, "others": 2});
    assert_eq!(sample().with_all(others.map(Object)).plan().json["read"], read);
}

fn pool_copy(limit: &str, version: &str) -> Object {
    pool("general").limit(limit).set("metadata.resourceVersion", version)
}

#[test]
fn of_two_copies_the_newer_counts() {
    for copies in [
        [pool_copy("1", "9"), pool_copy("2", "10")],
        [pool_copy("2", "10"), pool_copy("1", "9")],
        [pool_copy("2", ""), pool_copy("2", "")],
    ] {
        let plan = Scenario::default().with_all(copies).plan();
        assert_eq!(
            (plan.budget("general", "Empty"), &plan.json["read"]["nodePools"]),
            ("2 of 2, open".into(), &json!(1))
        );
    }
}

#[test]
fn two_copies_that_differ_with_neither_newer_are_an_error() {
    for versions in [["", ""], ["", "7"], ["7", "7"]] {
        assert_has(
            &cluster![pool_copy("1", versions[0]), pool_copy("2", versions[1])].error(),
            &["NodePool general differs", "dump:4"],
        );
    }
}

fn plan_without(kind: &str) -> Answer {
    let mut scenario =
        sample().with(node("idle").pods([pod("dns").set("metadata.namespace", "kube-system")]));
    scenario.objects.retain(|object| object["kind"] != kind);
    scenario.plan()
}

#[test]
fn a_partial_dump_gets_a_warning() {
    assert_eq!(plan_without("Event").warnings(), "");
    assert_has(&plan_without("Pod").warnings(), &["no pods"]);
    assert_has(&plan_without("PodDisruptionBudget").warnings(), &["no PodDisruptionBudgets"]);
    assert_has(&plan_without("NodePool").warnings(), &["no NodePools"]);
    assert_has(&plan_without("NodeClaim").warnings(), &["4 Nodes with a NodePool's label"]);
    assert_has(&plan_without("Node").warnings(), &["lacks the Node of 4 running pods"]);
    assert_has(&sample().plan().warnings(), &["all pods are in the namespace shop"]);
}

#[test]
fn no_node_is_called_empty_in_a_dump_without_pods() {
    assert_eq!(plan_without("Pod").of("idle"), "keep");
}

#[test]
fn one_page_of_a_list_gets_a_warning() {
    let page = sample().json().replace("\"resourceVersion\": \"\"", "\"continue\": \"abc\"");
    assert_has(&sample().plan_from(page.as_bytes()).unwrap().warnings(), &["one page of several"]);
}

#[test]
fn selectors_that_all_match_all_pods_are_refused_beyond_a_limit() {
    let pods = (0..5000).map(|number| pod("web").set("metadata.name", format!("web-{number}")));
    let pdbs = |selector: fn(&str) -> Value| {
        (0..4001)
            .map(|number| format!("pdb-{number}"))
            .map(move |name| pdb(&name, 1).set("spec.selector", selector(&name)))
    };
    let crowded = cluster![pool("general"), node("n").pods(pods)];
    let broad = crowded.clone().with_all(pdbs(|_| json!({})));
    assert_has(&broad.error(), &["PodDisruptionBudgets make 20005000 pairs", "limit is 20000000"]);
    let narrow = pdbs(|name| json!({"matchExpressions": [{"key": name, "operator": "Exists"}]}));
    assert_eq!(crowded.with_all(narrow).plan().of("n"), "keep");
}

#[test]
fn affinity_terms_that_each_match_every_pod_are_refused_when_they_are_thousands() {
    let avoiding_others = |number| {
        let app = format!("app-{number}");
        let others = json!([{"key": "app", "operator": "NotIn", "values": [app]}]);
        let term = json!({"topologyKey": "zone", "labelSelector": {"matchExpressions": others}});
        let path = "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution";
        pod(&app).set(path, json!([term]))
    };
    let crowded = cluster![pool("general"), node("n").pods((0..4500).map(avoiding_others))];
    assert_has(&crowded.error(), &["pod affinity and spread make 20250000 pairs"]);
}

#[test]
fn a_config_that_is_given_as_a_dump_is_sent_to_its_own_flag() {
    let error = cluster![].plan_from(b"version: 1\nplugins: []\n").err().unwrap();
    assert_has(&error, &["not a Kubernetes object", "give it to --config"]);
}
