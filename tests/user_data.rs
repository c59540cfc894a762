//! Finding the kubelet's shutdown settings where they travel, and `lint` on them.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

const SECRET: &str = "hunter2";

fn node_config(fields: &str) -> String {
    format!(
        "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    config: {{{fields}}}\n"
    )
}

fn archive(parts: &[(&str, &str)]) -> String {
    let parts = parts.iter().map(|(kind, text)| format!("--B\nContent-Type: {kind}\n\n{text}\n"));
    format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n{}--B--\n",
        parts.collect::<String>()
    )
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

const CONFIG: &str = "application/node.eks.aws";
const SCRIPT: &str = "text/x-shellscript";

/// Such as `on 60/30` or `unknown`, and then lint's codes.
#[track_caller]
fn outcome(scenario: &Scenario, options: &str) -> String {
    let settings =
        &scenario.ask(&format!("kubelet show n -o json {options}")).json()["settings"][0];
    let groups: Vec<_> = settings["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| group["seconds"].to_string())
        .collect();
    let lint = scenario.ask(&format!("lint --fail-on never -o json {options}")).json();
    let codes = lint["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["code"].as_str().unwrap().to_owned());
    let words =
        [settings["state"].as_str().unwrap().to_owned(), groups.join("/")].into_iter().chain(codes);
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

fn on(class: Object, version: &str) -> Scenario {
    cluster![class, node("n").on_aws(version)]
}

#[track_caller]
fn of(family: &str, user_data: &str) -> String {
    outcome(&on(node_class(family, user_data), "v1.34.1"), "")
}

#[test]
fn al2023s_defaults_depend_on_the_kubelets_version() {
    let by_version = |fields| {
        ["v1.33.5-eks-1", "v1.34.0", ""]
            .map(|version| outcome(&on(node_class("al2023", &node_config(fields)), version), ""))
    };
    assert_eq!(by_version(""), ["off", "on 120/30", "on 120/30"]);
    assert_eq!(
        by_version("shutdownGracePeriod: 0s"),
        ["off", "invalid invalid-shutdown", "invalid invalid-shutdown"]
    );
    assert_eq!(
        by_version("shutdownGracePeriod: 90s")[..2],
        ["on 90/0 no-shutdown-grace", "on 60/30"]
    );
}

#[test]
fn a_kubelet_of_no_known_version_is_unknown_unless_the_flag_names_one() {
    let unversioned = on(node_class("al2023", ""), "");
    assert_eq!(unversioned.ask("timeline n -o json").json()["shutdown"]["state"], "unknown");
    assert_eq!(
        unversioned.ask("kubelet show --kubelet-version 1.33 -o json").json()["settings"][0]["state"],
        "off"
    );
}

fn two_node_configs() -> String {
    let first = node_config("shutdownGracePeriod: 45s, shutdownGracePeriodCriticalPods: 15s");
    let second = BASE64_STANDARD.encode(gzip(&node_config("shutdownGracePeriod: 90s")));
    archive(&[
        (CONFIG, &first),
        (SCRIPT, "#!/bin/sh\n# shutdownGracePeriod is set above\ntrue"),
        (CONFIG, &second),
    ])
}

fn with_spec_kubelet() -> Scenario {
    on(
        node_class("al2023", &two_node_configs())
            .set("spec.kubelet.shutdownGracePeriodCriticalPods", "20s"),
        "v1.34.1",
    )
}

#[test]
fn later_parts_win() {
    assert_eq!(of("al2023", &two_node_configs()), "on 75/15");
    assert_eq!(of("al2023", &two_node_configs().replace('\n', "\r\n")), "on 75/15");
}

#[test]
fn spec_kubelet_wins_over_the_user_data() {
    assert_eq!(outcome(&with_spec_kubelet(), ""), "on 70/20 needs-newer-karpenter");
}

#[test]
fn lint_rejects_shutdown_settings_in_spec_kubelet_before_1_15() {
    let scenario = with_spec_kubelet();
    let [older, newer] = ["1.14", "1.15"]
        .map(|version| scenario.ask(&format!("lint --karpenter-version {version}")));
    assert_eq!((older.status, newer.status), (1, 0));
    assert_has(&older.stdout, &["rejected-nodeclass", "spec.kubelet"]);
}

#[test]
fn each_value_names_its_source() {
    let values = &with_spec_kubelet().ask("kubelet show -o json").json()["settings"][0]["values"];
    assert_eq!(
        [&values[0]["source"], &values[1]["source"]],
        ["EC2NodeClass/default, spec.userData, part 3", "EC2NodeClass/default, spec.kubelet"]
    );
}

#[test]
fn what_hides_the_settings_makes_them_unknown() {
    let edit = "#!/bin/sh\njq '.shutdownGracePeriod=\"1m\"' config.json";
    let encoded = format!(
        "#!/bin/sh\necho {} | base64 -d > file",
        BASE64_STANDARD.encode(node_config("shutdownGracePeriod: 1m"))
    );
    let download = "#!/bin/sh\naws s3 cp s3://b/k x\nmv x /etc/eks/nodeadm.d/";
    for family in ["al2023", "al2"] {
        for script in [edit, &encoded, download] {
            assert_eq!(of(family, script), "unknown", "{family}: {script}");
            assert_eq!(of(family, &archive(&[(SCRIPT, script)])), "unknown", "{family}: {script}");
        }
    }
    assert_eq!(
        [of("al2", "#!/bin/sh\ntrue"), of("al2023", "#!/bin/sh\ntrue"), of("windows2022", "")],
        ["off", "on 120/30", "unknown"]
    );
    let command = "[settings.bootstrap-commands.a]\ncommands = [['apiclient', 'set', 'kubernetes.shutdown-grace-period=1m']]";
    assert_eq!(of("bottlerocket", command), "unknown");
    assert_eq!(outcome(&cluster![node("n").on_aws("v1.34.1")], ""), "unknown");
    assert_eq!(outcome(&cluster![node_class("al2023", ""), node("n")], ""), "unknown");
}

#[test]
fn a_node_from_an_earlier_version_of_its_class_is_unknown() {
    let key = "karpenter.k8s.aws/ec2nodeclass-hash";
    let launched_from = |hash: &str| {
        let node = node("n").on_aws("v1.34.1").with_claim(|claim| claim.annotate(key, hash));
        outcome(&cluster![node_class("al2023", "").annotate(key, "2"), node], "")
    };
    assert_eq!([launched_from("1"), launched_from("2")], ["unknown", "on 120/30"]);
}

#[test]
fn a_custom_family_is_read_by_the_form_of_its_user_data() {
    let custom = |user_data: &str| {
        outcome(&on(node_class("x", user_data).set("spec.amiFamily", "Custom"), "v1.34.1"), "")
    };
    assert_eq!(custom(&BASE64_STANDARD.encode(node_config("shutdownGracePeriod: 1m"))), "on 30/30");
    assert_eq!(custom("[settings.kubernetes]\nmax-pods = 5"), "off");
    assert_eq!([custom("#!/bin/sh\ntrue"), custom("")], ["unknown", "unknown"]);
}

#[test]
fn settings_that_never_arrive_are_found() {
    let valid = node_config("shutdownGracePeriod: 1m");
    for (user_data, expected) in [
        (node_config("shutdownGracePeriodSeconds: 60"), "on 120/30 dropped-setting"),
        (node_config("shutdowngraceperiod: 1m"), "on 120/30 dropped-setting"),
        (valid.replace("config:", "settings:"), "on 120/30 dropped-setting"),
        (format!("{}---\n{valid}", node_config("")), "on 120/30 dropped-setting"),
        (BASE64_STANDARD.encode(&valid), "unknown dropped-setting"),
        (valid.replace('}', ""), "unknown dropped-setting"),
        (archive(&[("text/plain", &valid)]), "unknown dropped-setting"),
        (valid.replace("NodeConfig", "KubeletConfiguration"), "invalid invalid-shutdown"),
        (archive(&[(CONFIG, &valid)]).replace("--B--", ""), "invalid invalid-shutdown"),
        (
            format!("{}    flags: [--shutdown-grace-period=1m]", node_config("")),
            "invalid invalid-shutdown",
        ),
        (
            format!("{}    flags: [--feature-gates=GracefulNodeShutdown=false]", node_config("")),
            "invalid invalid-shutdown",
        ),
    ] {
        assert_eq!(of("al2023", &user_data), expected, "{user_data}");
    }
    let in_kubelet = node_class("bottlerocket", "").set("spec.kubelet.shutdownGracePeriod", "1m");
    assert_eq!(outcome(&on(in_kubelet, "v1.34.1"), ""), "off dropped-setting");
    let on_pool = pool("general")
        .limit("1")
        .set("spec.template.spec.kubelet.shutdownGracePeriod", "1m")
        .label("shutdown-grace-period", "x");
    assert_eq!(
        outcome(&cluster![on_pool, node("n")], ""),
        "unknown misplaced-field dropped-setting"
    );
}

fn on_bottlerocket(lines: &str) -> String {
    of(
        "bottlerocket",
        &format!("[settings.kubernetes]\nshutdown-grace-period-for-critical-pods = '10s'\n{lines}"),
    )
}

#[test]
fn bottlerocket_has_its_own_durations() {
    for (value, expected) in
        [("'90s'", "on 80/10"), ("'1m30s'", "on 80/10"), ("'1.5m'", "on 80/10")]
    {
        assert_eq!(on_bottlerocket(&format!("shutdown-grace-period = {value}")), expected);
    }
    for value in ["'30'", "'30s1m'", "'-5s'", "'1d'", "30", "''", "'5s'", "'unclosed"] {
        assert_eq!(
            on_bottlerocket(&format!("shutdown-grace-period = {value}")),
            "invalid invalid-shutdown",
            "{value}"
        );
    }
}

#[test]
fn bottlerocket_drops_all_but_its_two_keys() {
    let listed = "shutdown-grace-period = '1m'\n[[settings.kubernetes.shutdown-grace-period-by-pod-priority]]\npriority = 0";
    assert_eq!(on_bottlerocket(listed), "on 50/10 dropped-setting");
    assert_eq!(
        of("bottlerocket", "[kubernetes]\nshutdown-grace-period = '1m'"),
        "off dropped-setting"
    );
}

#[test]
fn a_file_in_any_form_applies_to_every_node() {
    let fields = "shutdownGracePeriod: 1m, shutdownGracePeriodCriticalPods: 10s";
    let (plain, mime) = (node_config(fields), archive(&[(CONFIG, &node_config(fields))]));
    let toml = "# Ours\n[settings.kubernetes]\nshutdown-grace-period = \"1m\"\nshutdown-grace-period-for-critical-pods = \"10s\"\n";
    let configz = json!({"kubeletconfig": {"shutdownGracePeriod": "1m0s", "shutdownGracePeriodCriticalPods": "10s"}});
    let utf16: Vec<u8> =
        format!("\u{feff}{toml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [Vec<u8>; 9] = [
        gzip(&plain),
        BASE64_STANDARD.encode(&plain).into(),
        plain.into(),
        BASE64_STANDARD.encode(gzip(&mime)).into(),
        mime.into(),
        toml.replace('\n', "\r\n").into(),
        BASE64_STANDARD.encode(toml).into(),
        utf16,
        configz.to_string().into(),
    ];
    for (index, file) in files.into_iter().enumerate() {
        let scenario = on(node_class("al2", ""), "v1.34.1").file("settings", file);
        assert_eq!(outcome(&scenario, "-f settings"), "on 50/10", "file {index}");
    }
}

#[test]
fn named_files_merge_in_order_and_a_folders_stand_alone() {
    let folder = Folder::new();
    let kubelet = |field: &str| {
        format!("apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n{field}\n")
    };
    folder.write("in/1.yaml", kubelet("shutdownGracePeriod: 1m"));
    folder.write("in/2.yaml", kubelet("shutdownGracePeriodCriticalPods: 5s"));
    folder.write("in/tool.toml", "[settings]\nshutdown-grace-period = 3");
    folder.write("in/template.toml", "[settings.kubernetes]\nmax-pods = ${most}");
    folder.write("in/values.yaml", "userData: |\n  [settings.kubernetes]\n");
    folder.write("in/cluster.json", on(node_class("al2023", ""), "v1.34.1").json());
    folder.write("other.toml", "[ settings.kubernetes ]\n");
    folder.write("configz", r#"{"kubeletconfig": {"shutdownGracePeriod": "9s"}}"#);
    let shown =
        |files: &str| folder.run(&format!("kubelet show n -o json -f in/cluster.json {files}"));
    let seconds = |files: &str| shown(files).json()["settings"][0]["groups"][0]["seconds"].clone();
    assert_eq!(seconds("-f in/1.yaml -f in/2.yaml"), 55);
    assert_eq!(seconds("-f in/2.yaml -f configz"), 9);
    assert_eq!(seconds("-f in/1.yaml -f other.toml"), Value::Null);
    assert_eq!(seconds("-f in"), 120);
    assert_has(&shown("-f in").stderr, &["passed over in/template.toml:2"]);
}

#[test]
fn user_data_in_the_wrong_place_or_family_is_found() {
    let valid = node_config("shutdownGracePeriod: 1m");
    assert_eq!(of("al2", &valid), "off dropped-setting");
    assert_eq!(
        of("bottlerocket", "[settings.kubernetes.node-labels]\nshutdown-grace-period = '1m'"),
        "off dropped-setting"
    );
    assert_eq!(
        of("al2023", &node_config("featureGates: {GracefulNodeShutdownBasedOnPriority: true}")),
        "invalid invalid-shutdown"
    );
    let with =
        |path, value: Value| outcome(&on(node_class("al2023", "").set(path, value), "v1.34.1"), "");
    assert_eq!(with("spec.userdata", valid.into()), "on 120/30 dropped-setting");
    assert_eq!(
        with("spec.userData", json!({"shutdownGracePeriod": "1m"})),
        "invalid invalid-shutdown"
    );
}

#[test]
fn every_fix_that_has_settings_passes_lint() {
    for (family, user_data) in [
        ("al2023", node_config("shutdownGracePeriod: 30s")),
        ("al2023", node_config("shutdownGracePeriodByPodPriority: [{priority: 5}]")),
        (
            "bottlerocket",
            "settings.kubernetes.shutdown-grace-period-for-critical-pods = '1m'".into(),
        ),
    ] {
        let lint =
            cluster![node_class(family, &user_data)].ask("lint --fail-on never -o json").json();
        let (_, fix) = lint["findings"][0]["fix"].as_str().unwrap().split_once('\n').unwrap();
        assert!(fix.contains("hutdown"), "{user_data}");
        assert_eq!(
            cluster![node_class(family, fix)].ask("lint -o json").json()["findings"],
            json!([]),
            "{fix}"
        );
    }
}

#[test]
fn user_data_is_never_printed() {
    let leaks = [
        ("al2023", node_config(&format!("shutdownGracePeriod: {SECRET}"))),
        ("al2023", node_config(&format!("{SECRET}: {{shutdownGracePeriod: 1m}}"))),
        ("al2023", node_config(&format!("shutdownGracePeriodByPodPriority: [{{{SECRET}: 1}}]"))),
        ("al2023", archive(&[(CONFIG, &format!("shutdownGracePeriod: [{SECRET}"))])),
        ("al2", format!("#!/bin/sh\nTOKEN={SECRET} set shutdownGracePeriod")),
        ("bottlerocket", format!("[settings.kubernetes]\nshutdown-grace-period = {SECRET}")),
    ];
    for (family, user_data) in leaks {
        let scenario = on(node_class(family, &user_data), "v1.34.1").file("bare", user_data.into());
        for command in [
            "kubelet show",
            "timeline n",
            "lint",
            "plan",
            "lint -f bare",
            "kubelet show -f bare -o json",
        ] {
            let Run { stdout, stderr, .. } = scenario.ask(command);
            assert!(
                !stdout.contains(SECRET) && !stderr.contains(SECRET),
                "{command}: {stdout}{stderr}"
            );
        }
        let cluster = mortise::Planner::default()
            .input()
            .stream("dump", scenario.json().as_bytes())
            .unwrap()
            .finish();
        assert!(!format!("{cluster:?}").contains(SECRET));
    }
}
