//! A real etcd and kube-apiserver on loopback, with no kubelet and no controllers.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::api::Api;
use super::server::{Server, free_ports, wait_until};
use super::{Folder, ROOT, Run};

/// With these a component listens on no port.
const AS_CLIENT: &str = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0";

pub struct ApiServer {
    // Declared first, so that they end before their folder goes.
    servers: Vec<Server>,
    pub folder: Folder,
    /// The API server's, for a restart.
    arguments: String,
}

impl ApiServer {
    /// With the CRDs in the folder that `KARPENTER_CRDS` names, or else with minimal ones.
    pub fn start() -> Self {
        Self::start_with("", std::env::var("KARPENTER_CRDS").ok())
    }

    /// `None` takes the minimal CRDs.
    pub fn start_with(flags: &str, crds: Option<String>) -> Self {
        let [client, peer, api] = free_ports();
        let mut server =
            Self { servers: Vec::new(), folder: Folder::new(), arguments: String::new() };
        let token = format!("{:x}", fastrand::u128(..));
        server.folder.write("tokens.csv", format!("{token},admin,admin,system:masters\n"));
        server.folder.write("signing.key", signing_key());
        server.folder.write("kubeconfig", kubeconfig(api, &token).to_string());

        let (client, peer) =
            (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
        server.spawn("etcd", &format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={client} --advertise-client-urls={client} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        ));
        server.arguments = format!(
            "--etcd-servers={client} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={api} \
             --endpoint-reconciler-type=none --cert-dir=certificates --token-auth-file=tokens.csv \
             --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24 \
             --service-account-issuer=https://127.0.0.1 --service-account-key-file=signing.key \
             --service-account-signing-key-file=signing.key \
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition {flags}"
        );
        server.resume();

        let crds =
            std::path::Path::new(ROOT).join(crds.as_deref().unwrap_or("tests/data/crds.yaml"));
        Run::of(server.kubectl("create -f").arg(crds)).ok();
        Run::of(&mut server.kubectl("wait --for=condition=Established crd --all")).ok();
        server
    }

    /// Kills the API server, and leaves etcd running.
    pub fn interrupt(&mut self) {
        self.servers.truncate(1);
    }

    /// Such as `STOP`, to the API server.
    pub fn signal(&self, name: &str) {
        self.servers[1].signal(name);
    }

    pub fn resume(&mut self) {
        self.spawn("kube-apiserver", &self.arguments.clone());
        let mut probe = self.kubectl("get --raw /readyz");
        wait_until(&mut self.servers, || Run::of(&mut probe).status == 0);
    }

    /// Real controllers and a real scheduler. Nodes' health is left to the tests.
    pub fn start_control_plane(&mut self) {
        self.start_controllers("");
    }

    /// Also those of EndpointSlices, Jobs and autoscalers, and the one that turns a cordon into a taint.
    pub fn start_whole_control_plane(&mut self) {
        self.start_controllers(",endpointslice,job,horizontalpodautoscaling,nodelifecycle --node-monitor-grace-period=1h --node-startup-grace-period=1h --horizontal-pod-autoscaler-sync-period=1s");
    }

    fn start_controllers(&mut self, more: &str) {
        let controllers = "deployment,replicaset,daemonset,disruption,garbagecollector,podgc";
        self.spawn(
            "kube-controller-manager",
            &format!("{AS_CLIENT} --controllers={controllers}{more}"),
        );
        self.start_scheduler();
    }

    pub fn start_scheduler(&mut self) {
        self.spawn(
            "kube-scheduler",
            &format!("{AS_CLIENT} --kube-api-qps=500 --kube-api-burst=500"),
        );
    }

    pub fn api(&self) -> Api {
        Api::new(&self.kubeconfig(|_| ()))
    }

    pub fn kubectl(&self, arguments: &str) -> Command {
        let mut command = Command::new("kubectl");
        command.args(arguments.split_whitespace()).current_dir(self.folder.path());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command
            .env("HOME", self.folder.path())
            .env("KUBECONFIG", self.folder.path().join("kubeconfig"));
        command
    }

    /// A kubeconfig for the administrator, after a change to its user.
    pub fn kubeconfig(&self, change: impl FnOnce(&mut Value)) -> String {
        let text = std::fs::read_to_string(self.folder.path().join("kubeconfig")).unwrap();
        let mut config: Value = serde_json::from_str(&text).unwrap();
        let authority = &mut config["clusters"][0]["cluster"]["certificate-authority"];
        *authority = json!(self.folder.path().join(authority.as_str().unwrap()));
        change(&mut config["users"][0]["user"]);
        config.to_string()
    }

    /// Applies objects, and then writes the status that their controllers would.
    pub fn load(&self, objects: &[Value]) {
        let apply = |options: &str, objects: Vec<&Value>| {
            if !objects.is_empty() {
                self.folder.write(
                    "load.json",
                    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
                );
                Run::of(
                    &mut self.kubectl(&format!("apply --validate=false -f load.json {options}")),
                )
                .ok();
            }
        };
        apply("", objects.iter().collect());
        let with_status = objects.iter().filter(|object| object["status"].is_object());
        apply("--server-side --force-conflicts --subresource=status", with_status.collect());
    }

    fn spawn(&mut self, program: &str, arguments: &str) {
        self.servers.push(Server::start(&self.folder, program, arguments));
    }
}

fn kubeconfig(port: u16, token: &str) -> Value {
    let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "certificates/apiserver.crt"});
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    })
}

/// A P-256 key in SEC 1 form: a version, a random scalar, and the curve's identifier.
fn signing_key() -> String {
    let scalar: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(1..0x80)).take(32).collect();
    let curve = [0xa0, 0x0a, 0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07];
    let der = [&[0x30, 0x31, 0x02, 0x01, 0x01, 0x04, 0x20][..], &scalar, &curve].concat();
    let label = "EC PRIVATE KEY";
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
}
