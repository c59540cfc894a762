//! The validation of shutdown settings, held against a real kubelet.

mod slow {
    use std::process::Command;

    use crate::support::*;

    /// The kubelet validates its config and then takes a lock. That cannot succeed here, so it ends
    /// before it touches the machine.
    fn kubelet_accepts(folder: &Folder, options: &str) -> bool {
        let arguments = format!(
            "--map-root-user --net kubelet --config=base.json --root-dir=root --cert-dir=certificates \
             --lock-file=missing/lock {options}"
        );
        let mut command = Command::new("unshare");
        command.args(arguments.split_whitespace()).current_dir(folder.path());
        let log =
            Run::of(command.env_clear().env("PATH", std::env::var_os("PATH").unwrap())).stderr;
        let refusals = [
            "failed to validate kubelet",
            "failed to load kubelet",
            "failed to merge kubelet",
            "feature gate",
            "unknown flag",
        ];
        let accepts = log.contains("unable to acquire file lock");
        assert!(accepts || refusals.iter().any(|refusal| log.contains(refusal)), "{log}");
        accepts
    }

    fn config(fields: &Value) -> String {
        let mut config =
            json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
        config.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        config.to_string()
    }

    /// Every pair of periods, and then lists and gates with a few of them. `"-"` leaves a key out.
    fn cases() -> Vec<Value> {
        let periods = json!(["-", "0s", "500ms", "1s", "30s", "3m", "-5s", null]);
        let periods = periods.as_array().unwrap();
        let entry = |priority: Value, seconds: Value| json!({"priority": priority, "shutdownGracePeriodSeconds": seconds});
        let lists = [json!("-"), json!([]), json!([entry(json!(0), json!(30))])];
        let gates = json!(["-", {"GracefulNodeShutdown": false}, {"GracefulNodeShutdownBasedOnPodPriority": false}]);
        let case = |total: &Value, critical: &Value, list: &Value, gates: &Value| {
            let mut fields = json!({
                "shutdownGracePeriod": total, "shutdownGracePeriodCriticalPods": critical,
                "shutdownGracePeriodByPodPriority": list, "featureGates": gates,
            });
            fields.as_object_mut().unwrap().retain(|_, value| value != "-");
            fields
        };
        let (unset, zero) = (&periods[0], &periods[1]);
        let mut cases = Vec::new();
        for total in periods {
            cases.extend(periods.iter().map(|critical| case(total, critical, unset, unset)));
        }
        for (total, critical) in [(unset, unset), (zero, zero), (&periods[5], &periods[4])] {
            for list in &lists {
                cases.extend(
                    gates
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|gates| case(total, critical, list, gates)),
                );
            }
        }
        cases.extend(
            [json!(30), json!("30"), json!("1d"), json!(""), json!("0"), json!("1.5m")]
                .map(|total| case(&total, zero, unset, unset)),
        );
        let odd_lists = [
            json!([entry(json!(5), json!(-1)), entry(json!(5), json!(0))]),
            json!([entry(json!("5"), json!(1))]),
            json!([entry(json!(1i64 << 31), json!(1))]),
            json!([entry(json!(0), json!("30s"))]),
            json!([{"seconds": 30}]),
            json!({"priority": 0}),
        ];
        cases.extend(odd_lists.map(|list| case(zero, zero, &list, unset)));
        cases.extend([
            json!({"shutdownGracePeriods": "1m"}),
            json!({"featureGates": {"GracefulNodeShutdwn": true}}),
        ]);
        cases
    }

    #[test]
    #[ignore = "needs kubelet and unshare"]
    fn the_kubelet_starts_exactly_where_mortise_finds_the_settings_valid() {
        let (folder, mut refused) = (Folder::new(), 0);
        let is_valid = |file: &str| {
            let shown = folder
                .run(&format!("kubelet show -f {file} --kubelet-version 1.34 -o json"))
                .json();
            shown["settings"][0]["state"] != "invalid"
        };
        for fields in cases() {
            folder.write("base.json", config(&fields));
            let accepts = kubelet_accepts(&folder, "");
            assert_eq!(is_valid("base.json"), accepts, "{fields}");
            refused += usize::from(!accepts);

            // nodeadm puts its defaults in the main file, and the user's fields in a drop-in.
            folder.write("base.json", config(&json!({"shutdownGracePeriod": "2m30s", "shutdownGracePeriodCriticalPods": "30s"})));
            folder.write("drop-ins/40-nodeadm.conf", config(&fields));
            let node_config = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {"kubelet": {"config": fields}}});
            folder.write("node-config.json", node_config.to_string());
            assert_eq!(
                is_valid("node-config.json"),
                kubelet_accepts(&folder, "--config-dir=drop-ins"),
                "over AL2023's defaults: {fields}"
            );
        }
        assert!((30..cases().len() - 30).contains(&refused), "{refused}");
        assert!(!kubelet_accepts(&folder, "--shutdown-grace-period=30s"));
    }
}
