//! The kubelet's phases, and the settings that `mortise kubelet render` writes.

use mortise::kubelet::{PriorityGroup, SettingsFormat, ShutdownState, Wanted};
use mortise::{Duration, Planner};

use crate::support::*;

const CRITICAL: i32 = 2_000_000_000;

fn kubelet_file(fields: &str) -> Vec<u8> {
    format!("{{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, {fields}}}")
        .into()
}

/// Such as `web 0+30, cni 120+10; 130`, for pods given as name, priority and grace.
#[track_caller]
fn phases(scenario: Scenario, pods: &[(&str, i32, i64)], options: &str) -> String {
    let pods = pods.iter().map(|&(app, priority, grace)| pod(app).priority(priority).grace(grace));
    let scenario = scenario.with(node("n").on_aws("v1.34.1-eks-113cf36").pods(pods));
    let shutdown = &scenario.ask(&format!("timeline n -o json {options}")).json()["shutdown"];
    let pods = shutdown["pods"].as_array().unwrap().iter().map(|pod| {
        let name = pod["pod"].as_str().unwrap().trim_start_matches("shop/").trim_end_matches("-n");
        format!(
            "{name} {}+{}{}",
            pod["after"],
            pod["grace"],
            if pod["cutShort"] == true { "!" } else { "" }
        )
    });
    match shutdown["state"].as_str().unwrap() {
        "on" => format!("{}; {}", pods.collect::<Vec<_>>().join(", "), shutdown["seconds"]),
        state => state.into(),
    }
}

#[track_caller]
fn with_file(fields: &str, pods: &[(&str, i32, i64)]) -> String {
    phases(
        cluster![].file("kubelet.yaml", kubelet_file(fields)),
        pods,
        "--cause power-off -f kubelet.yaml",
    )
}

#[track_caller]
fn on_al2023(fields: &str, pods: &[(&str, i32, i64)]) -> String {
    let config = format!(
        "{{apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, spec: {{kubelet: {{config: {{{fields}}}}}}}}}"
    );
    phases(cluster![node_class("al2023", &config)], pods, "--cause power-off")
}

fn list(groups: &[(i32, i64)]) -> String {
    let entries = groups.iter().map(
        |(priority, seconds)| json!({"priority": priority, "shutdownGracePeriodSeconds": seconds}),
    );
    format!("shutdownGracePeriodByPodPriority: {}", Value::from_iter(entries))
}

#[test]
fn the_eks_default_gives_ordinary_pods_two_minutes() {
    let pods = [("web", 0, 30), ("batch", 1000, 600), ("cni", 2_000_001_000, 10)];
    assert_eq!(on_al2023("", &pods), "batch 0+120!, web 0+30, cni 120+10; 130");
}

#[test]
fn a_phase_ends_early_and_passes_no_time_on() {
    // A timeline's pods use all their grace, so one that exits after 5 s is one that asks for 5 s.
    let pods = [("a", 0, 5), ("b", -10, 15), ("dns", CRITICAL, 30)];
    let fields = "shutdownGracePeriod: 60s, shutdownGracePeriodCriticalPods: 20s";
    assert_eq!(with_file(fields, &pods), "a 0+5, b 0+15, dns 15+20!; 35");
}

#[test]
fn an_empty_group_takes_no_time() {
    let fields = list(&[(100_000, 10), (0, 60), (1000, 120), (10_000, 90)]);
    let pods = [("p", -5, 30), ("q", 999, 300), ("r", 10_000, 45), ("s", 2_000_001_000, 30)];
    assert_eq!(with_file(&fields, &pods), "p 0+30, q 0+60!, r 60+45, s 105+10!; 115");
}

#[test]
fn the_total_alone_leaves_critical_pods_nothing() {
    let pods = [("app", 0, 60), ("csi", 2_000_001_000, 30)];
    assert_eq!(with_file("shutdownGracePeriod: 30s", &pods), "app 0+30!, csi 30+0!; 30");
}

#[test]
fn equal_periods_leave_ordinary_pods_nothing() {
    let pods = [("app", 0, 60), ("cni", 2_000_001_000, 10)];
    let fields = "shutdownGracePeriod: 30s, shutdownGracePeriodCriticalPods: 30s";
    assert_eq!(with_file(fields, &pods), "app 0+0!, cni 0+10; 10");
    assert_eq!(on_al2023("shutdownGracePeriod: 30s", &pods), "app 0+0!, cni 0+10; 10");
}

#[test]
fn a_list_on_al2023_needs_both_periods_at_zero() {
    let (fields, pods) =
        (list(&[(0, 100), (CRITICAL, 40)]), [("db", 500, 120), ("dns", CRITICAL, 30)]);
    assert_eq!(on_al2023(&fields, &pods), "invalid");
    let fields = format!("{fields}, shutdownGracePeriod: 0s, shutdownGracePeriodCriticalPods: 0s");
    assert_eq!(on_al2023(&fields, &pods), "db 0+100!, dns 100+30; 130");
}

#[test]
fn each_period_is_cut_to_whole_seconds() {
    let fields = "shutdownGracePeriod: 10.5s, shutdownGracePeriodCriticalPods: 1.9s";
    assert_eq!(with_file(fields, &[("a", 0, 30), ("b", CRITICAL, 30)]), "a 0+8!, b 8+1!; 9");
}

#[test]
fn a_pod_that_a_spot_reclaim_catches_keeps_only_what_is_left_of_its_grace() {
    let scenario = cluster![node_class("al2023", "")];
    assert_eq!(
        phases(scenario, &[("a", 0, 135), ("b", 0, 600), ("c", 0, 30)], "--cause spot"),
        "a 0+15, b 0+120!; 120"
    );
}

#[test]
fn what_render_writes_is_read_back_to_the_same_groups() {
    let (planner, mut refusals) = (Planner::default(), 0);
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut seconds = || rng.choice([0, 1, 29, 30, 31, 90, 3601, 1 << 31]).unwrap();
        let (low, high) = (seconds(), seconds());
        let mut expected = vec![PriorityGroup::new(0, low), PriorityGroup::new(CRITICAL, high)];
        let wanted = match seed % 3 {
            0 => Wanted::Periods {
                total: Duration::seconds(low + high),
                critical: Duration::seconds(high),
            },
            1 => Wanted::Groups(expected.iter().rev().copied().collect()),
            _ => {
                expected = [i32::MIN, -1, 0, 1000, i32::MAX]
                    .map(|priority| PriorityGroup::new(priority, rng.i64(0..500)))
                    .to_vec();
                expected.remove(rng.usize(..5));
                let mut shuffled = expected.clone();
                rng.shuffle(&mut shuffled);
                Wanted::Groups(shuffled)
            }
        };
        if seed % 3 == 0 && low + high == 0 {
            expected.clear();
        }
        for target in
            [SettingsFormat::Kubelet, SettingsFormat::Nodeadm, SettingsFormat::Bottlerocket]
        {
            let Ok(rendered) = wanted.render(target) else {
                assert!(
                    target == SettingsFormat::Bottlerocket && (seed % 3 == 2 || low + high == 0),
                    "seed {seed}"
                );
                refusals += 1;
                continue;
            };
            assert_eq!(rendered.groups, expected, "seed {seed}");
            let family = if target == SettingsFormat::Nodeadm { "al2023" } else { "bottlerocket" };
            let in_class = (target != SettingsFormat::Kubelet)
                .then(|| node_class(family, &rendered.text).0.to_string());
            for text in in_class.into_iter().chain([rendered.text]) {
                let cluster =
                    planner.input().stream("settings", text.as_bytes()).unwrap().finish().unwrap();
                let groups = planner.kubelets(&cluster, None, None).unwrap().groups;
                assert_eq!(groups.len(), if target == SettingsFormat::Nodeadm { 2 } else { 1 });
                for settings in groups.iter().map(|group| &group.settings) {
                    assert_ne!(settings.state, ShutdownState::Invalid, "seed {seed}: {text}");
                    assert_eq!(settings.groups, expected, "seed {seed}: {text}");
                }
            }
        }
    }
    assert!(refusals > 100);
}

#[test]
fn render_refuses_what_would_not_do_as_it_says() {
    let folder = Folder::new();
    for (options, cause) in [
        ("--total 30s --critical 1m", "cannot be longer"),
        ("--total 1500ms", "whole number of seconds"),
        ("--group 0=30s --group 0=40s", "two groups have the priority 0"),
        ("--group 0=30s,5=10s --target bottlerocket", "no setting for a priority list"),
        ("--group high=30s", "neither a 32-bit priority"),
        ("--group 0=30s --total 30s", "cannot be used with"),
        ("--critical 30s", "--total"),
    ] {
        assert_has(&folder.run(&format!("kubelet render {options}")).refused(), &[cause]);
    }
}

#[test]
fn render_warns_where_critical_pods_get_no_time() {
    let folder = Folder::new();
    assert_has(&folder.run("kubelet render --total 1m").stderr, &["critical pods get 0s"]);
}

#[test]
fn render_takes_a_negative_priority() {
    let folder = Folder::new();
    assert_has(&folder.run("kubelet render --group -10=5s").ok(), &["priority: -10"]);
}
