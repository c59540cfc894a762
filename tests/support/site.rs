//! The controller on a test cluster, with the accounts and flags that its chart renders.

use std::io::{Read, Write};
use std::process::Command;

use super::api::*;
use super::api_server::ApiServer;
use super::witness::is_marked;
use super::{Folder, ROOT, Run, Server, Value, eventually, free_ports, json};

pub const HOLD: &str = "karpenter.sh/do-not-disrupt";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/mortise/leases/mortise";
pub const HISTORY: &str = "/api/v1/namespaces/mortise/configmaps/mortise-history";

const ON_CALL: &str = "on-call";

/// So that a test need not wait for minutes.
const HASTE: [&str; 3] = ["--min-hold=0s", "--settle=1s", "--lease-duration=6s"];

pub struct Site {
    pub api: Api,
    /// With `config/mortise.yaml`, and a kubeconfig for each of the chart's accounts.
    pub folder: Folder,
    objects: Vec<Value>,
}

pub struct Controller {
    pub process: Server,
    pub port: u16,
}

/// The chart's objects, for these values.
#[track_caller]
pub fn render(values: &Value) -> Vec<Value> {
    serde_saphyr::from_multiple(&helm("template", values, "/dev/null").ok()).unwrap()
}

pub fn helm(command: &str, values: &Value, kubeconfig: &str) -> Run {
    helm_of(("mortise", &format!("{ROOT}/deploy/chart")), command, values, kubeconfig)
}

pub fn helm_of(
    (release, chart): (&str, &str),
    command: &str,
    values: &Value,
    kubeconfig: &str,
) -> Run {
    let folder = Folder::new();
    folder.write("values.json", values.to_string());
    let mut helm = Command::new("helm");
    helm.env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", folder.path())
        .env("KUBECONFIG", kubeconfig);
    helm.args(command.split_whitespace())
        .args([release, "--namespace=mortise"])
        .current_dir(folder.path());
    if !values.is_null() {
        helm.args([chart, "--values=values.json"]);
    }
    Run::of(&mut helm)
}

impl Site {
    /// `config` is the YAML that follows `version: 1`.
    pub fn install(server: &ApiServer, mut values: Value, config: &str) -> Self {
        values["config"] = serde_saphyr::from_str(&format!("version: 1\n{config}")).unwrap();
        values["onCall"] = json!({"subjects": [{"kind": "ServiceAccount", "name": ON_CALL, "namespace": "mortise"}]});
        let folder = Folder::new();
        folder.write("admin", server.kubeconfig(|_| ()));
        let admin = folder.path().join("admin").display().to_string();
        // With the server's own capabilities and objects.
        let rendered = helm("template --dry-run=server --take-ownership", &values, &admin).ok();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
        // The server refuses a pod template that is not restricted only with a warning.
        let restricted = json!({"pod-security.kubernetes.io/warn": "restricted"});
        server.load(&[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "mortise", "labels": restricted}})]);
        // With real controllers, its pods would wait for a node for ever.
        for (options, is_workload) in [("", false), ("--dry-run=server", true)] {
            let chosen = objects.iter().filter(|each| {
                (each["kind"] == "Deployment" || each["kind"] == "Job") == is_workload
            });
            folder.write(
                "chart.json",
                json!({"apiVersion": "v1", "kind": "List", "items": chosen.collect::<Vec<_>>()})
                    .to_string(),
            );
            Run::of(
                server
                    .kubectl(&format!("apply --warnings-as-errors {options} -f"))
                    .arg(folder.path().join("chart.json")),
            )
            .ok();
        }
        server.load(&[json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": ON_CALL, "namespace": "mortise"}})]);
        for account in objects
            .iter()
            .filter(|each| each["kind"] == "ServiceAccount")
            .map(name)
            .chain([ON_CALL])
        {
            let token =
                Run::of(&mut server.kubectl(&format!("create token -n mortise {account}"))).ok();
            folder.write(account, server.kubeconfig(|user| user["token"] = token.trim().into()));
        }
        let config_map = objects.iter().find(|each| each["kind"] == "ConfigMap").unwrap();
        let site = Self { api: server.api(), folder, objects: objects.clone() };
        site.swap_config(&[(
            "mortise.yaml",
            config_map["data"]["mortise.yaml"].as_str().unwrap().as_bytes(),
        )]);
        std::os::unix::fs::symlink(
            "..data/mortise.yaml",
            site.folder.path().join("config/mortise.yaml"),
        )
        .unwrap();
        site
    }

    /// As the kubelet updates a ConfigMap's volume: a new folder, and a link that is swapped.
    pub fn swap_config(&self, files: &[(&str, &[u8])]) {
        let (volume, version) =
            (self.folder.path().join("config"), format!("..{}", fastrand::u64(..)));
        for (name, bytes) in files {
            self.folder.write(&format!("config/{version}/{name}"), bytes);
        }
        std::os::unix::fs::symlink(version, volume.join("..next")).unwrap();
        std::fs::rename(volume.join("..next"), volume.join("..data")).unwrap();
    }

    pub fn reconfigure(&self, config: &str) {
        self.swap_config(&[("mortise.yaml", format!("version: 1\n{config}").as_bytes())]);
    }

    pub fn object(&self, kind: &str, named: &str) -> &Value {
        self.objects.iter().find(|each| each["kind"] == kind && name(each) == named).unwrap()
    }

    /// A command of someone who has only the chart's role for people on call.
    pub fn command_on_call(&self, arguments: &str) -> Command {
        let mut command = self.folder.cached(arguments);
        command.env("KUBECONFIG", self.folder.path().join(ON_CALL));
        command
    }

    pub fn on_call(&self, arguments: &str) -> Run {
        Run::of(&mut self.command_on_call(arguments))
    }

    /// The reason and the message of each Event of mortise's on an object, oldest first.
    pub fn events_on(&self, object: &str) -> Vec<String> {
        let events = self.api.list(EVENTS);
        let ours = events.iter().filter(|each| {
            each["source"]["component"] == "mortise" && each["involvedObject"]["name"] == object
        });
        ours.map(|each| {
            format!("{}: {}", each["reason"].as_str().unwrap(), each["message"].as_str().unwrap())
        })
        .collect()
    }

    /// As the Deployment's controller and a kubelet would make it.
    pub fn add_pod(&self, address: &str) {
        let mut pod = self.object("Deployment", "mortise")["spec"]["template"].clone();
        pod["metadata"]["name"] = "mortise".into();
        let pods = "/api/v1/namespaces/mortise/pods";
        self.api.call("POST", pods, &pod).unwrap();
        let status = json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": [{"type": "Ready", "status": "True"}]});
        self.api.patch(&format!("{pods}/mortise/status"), &json!({"status": status}));
    }

    /// The container's own arguments, but for those that `flags` gives anew.
    fn command(&self, (kind, name): (&str, &str), flags: &[&str]) -> Command {
        let pod = &self.object(kind, name)["spec"]["template"]["spec"];
        let own = pod["containers"][0]["args"]
            .as_array()
            .unwrap()
            .iter()
            .map(|each| each.as_str().unwrap());
        let mut arguments: Vec<&str> = Vec::new();
        for argument in own.chain(flags.iter().copied()) {
            arguments.retain(|earlier| earlier.split('=').next() != argument.split('=').next());
            arguments.push(argument);
        }
        let mut command = self.folder.cached(&arguments.join(" "));
        command.env(
            "KUBECONFIG",
            self.folder.path().join(pod["serviceAccountName"].as_str().unwrap()),
        );
        command
    }

    pub fn start(&self, flags: &[&str]) -> Controller {
        let [port] = free_ports();
        let here = ["--config=config/mortise.yaml", &format!("--listen=127.0.0.1:{port}")];
        let mut command =
            self.command(("Deployment", "mortise"), &[&here, &HASTE[..], flags].concat());
        Controller {
            process: Server::of(&mut command, self.folder.path().join(format!("{port}.log"))),
            port,
        }
    }

    pub fn release(&self, flags: &[&str]) -> Run {
        Run::of(&mut self.command(("Job", "mortise-release"), flags))
    }

    /// The names of the Nodes that have a hold of ours.
    pub fn held(&self) -> Vec<String> {
        let nodes = self.api.list(NODES);
        let is_ours = |node: &&Value| {
            annotation(node, "mortise/hold").is_some() && annotation(node, HOLD) == Some("true")
        };
        nodes.iter().filter(is_ours).map(|node| name(node).into()).collect()
    }

    /// The names of the NodeClaims that have a mark.
    pub fn marked(&self) -> Vec<String> {
        let claims = self.api.list(CLAIMS);
        claims.iter().filter(|claim| is_marked(claim)).map(|claim| name(claim).into()).collect()
    }

    /// `Null` while there is no Gate.
    pub fn gate(&self) -> Value {
        self.api.call("GET", GATE, &Value::Null).unwrap_or_default()["spec"].take()
    }

    pub fn may_drift(&self, claim: &str) -> bool {
        refusal_of(&self.api, claim, "Drifted", &now()).is_none()
    }

    pub fn history(&self) -> Value {
        serde_json::from_str(self.api.get(HISTORY)["data"]["history.json"].as_str().unwrap())
            .unwrap()
    }
}

/// A dry run of the write with which Karpenter starts on a NodeClaim.
pub fn refusal_of(api: &Api, claim: &str, reason: &str, time: &str) -> Option<String> {
    let path = format!("{CLAIMS}/{claim}/status?dryRun=All");
    let start = json!({"type": "DisruptionReason", "status": "True", "reason": reason, "message": reason, "lastTransitionTime": time});
    let reply = api.call("PATCH", &path, &json!({"status": {"conditions": [start]}}));
    reply.err().map(|error| error.to_string())
}

/// The whole reply, or nothing where nobody listens.
pub fn http_get(port: u16, path: &str) -> String {
    let mut reply = String::new();
    if let Ok(mut stream) = std::net::TcpStream::connect(("127.0.0.1", port)) {
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut reply))
            .ok();
    }
    reply
}

/// The sum of the series whose lines start so. `None` if there is none.
pub fn metric_in(text: &str, start: &str) -> Option<f64> {
    let lines = text.lines().filter(|line| line.starts_with(start));
    lines
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .reduce(|sum, value| sum + value)
}

impl Controller {
    pub fn get(&self, path: &str) -> String {
        http_get(self.port, path)
    }

    pub fn metric(&self, start: &str) -> Option<f64> {
        metric_in(&self.get("/metrics"), &format!("mortise_{start}"))
    }

    pub fn is_leader(&self) -> bool {
        self.metric("leader") == Some(1.0)
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        eventually(&format!("it logs {text:?}"), || self.process.log().contains(text));
    }

    #[track_caller]
    pub fn wait_for_gate(&self) {
        eventually("the gate is in force", || self.metric("gate_in_force") == Some(1.0));
    }

    /// Until it has planned, and has nothing left to write.
    #[track_caller]
    pub fn wait_until_done(&self) {
        eventually("it has made its writes", || self.metric("writes_pending") == Some(0.0));
    }

    /// Each whole line of its log must be JSON.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        let log = self.process.log();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|line| line["message"] == message)
            .collect()
    }

    /// The actions of its writes, but for those to the Gate and those that tidy.
    pub fn node_writes(&self) -> Vec<String> {
        let writes = self.logged("wrote").into_iter();
        let of_nodes =
            writes.filter(|each| each["object"] != "Gate/mortise" && each["action"] != "tidy");
        of_nodes.map(|each| each["action"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    pub fn stop(&mut self) {
        self.process.signal("TERM");
        assert_eq!(self.exit_status(), 0);
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> i32 {
        eventually("it ends", || self.process.status().is_some());
        self.process.status().unwrap()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "mortise's log ends:\n{}",
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}
