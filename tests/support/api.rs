//! A blocking client for the test cluster, for what is too frequent for kubectl.

use std::sync::{Arc, LazyLock};

use futures_util::{AsyncBufReadExt, StreamExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/pods";
pub const EVENTS: &str = "/api/v1/events";
pub const CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const GATE: &str = "/apis/policy.mortise/v1/gates/mortise";
pub const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone)]
pub struct Api(kube::Client);

/// It ends when it is dropped.
pub struct Watch(tokio::task::JoinHandle<()>);

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn has_condition(object: &Value, name: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == name && condition["status"] == "True")
}

pub fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn now() -> String {
    chrono::Utc::now().format("%FT%TZ").to_string()
}

impl Api {
    pub fn new(kubeconfig: &str) -> Self {
        RUNTIME.block_on(async {
            let kubeconfig = Kubeconfig::from_yaml(kubeconfig).unwrap();
            let options = KubeConfigOptions::default();
            let mut config =
                kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.unwrap();
            (config.proxy_url, config.default_retry) = (None, false);
            Self(config.try_into().unwrap())
        })
    }

    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, kube::Error> {
        let media_type = match method {
            "PATCH" if body.is_array() => "application/json-patch+json",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let request =
            hyper::Request::builder().method(method).uri(path).header("content-type", media_type);
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        RUNTIME.block_on(self.0.request(request.body(body).unwrap()))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, &Value::Null).unwrap()
    }

    /// Empty while the server is away.
    pub fn list(&self, path: &str) -> Vec<Value> {
        let list = self.call("GET", path, &Value::Null).unwrap_or_default();
        list["items"].as_array().cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        self.call("PATCH", path, patch).unwrap()
    }

    /// `None` removes it.
    #[track_caller]
    pub fn annotate(&self, kind: &str, name: &str, key: &str, value: Option<&str>) {
        self.patch(&format!("{kind}/{name}"), &json!({"metadata": {"annotations": {key: value}}}));
    }

    /// For as long as `receive` wants more.
    pub fn each_line(&self, path: &str, mut receive: impl FnMut(&str) -> bool) {
        RUNTIME.block_on(async {
            let Ok(stream) =
                self.0.request_stream(hyper::Request::get(path).body(Vec::new()).unwrap()).await
            else {
                return;
            };
            let mut lines = std::pin::pin!(stream.lines());
            while lines.next().await.is_some_and(|line| line.is_ok_and(|line| receive(&line))) {}
        });
    }

    /// Calls back with the type and the object of each change from now on. After a break it
    /// resumes where it was or, if that is too long ago, calls back with `RESET` and starts anew.
    pub fn watch(
        &self,
        path: &'static str,
        receive: impl Fn(&str, &Value) + Send + Sync + 'static,
    ) -> Watch {
        self.watch_after(String::new(), path, receive)
    }

    /// With no `ADDED` for the objects that existed at this version.
    pub fn watch_after(
        &self,
        mut version: String,
        path: &'static str,
        receive: impl Fn(&str, &Value) + Send + Sync + 'static,
    ) -> Watch {
        let (client, receive) = (self.0.clone(), Arc::new(receive));
        Watch(RUNTIME.spawn(async move {
            loop {
                let request =
                    hyper::Request::get(format!("{path}?watch=true&resourceVersion={version}"));
                if let Ok(stream) = client.request_stream(request.body(Vec::new()).unwrap()).await {
                    let mut lines = std::pin::pin!(stream.lines());
                    while let Some(Ok(line)) = lines.next().await {
                        let Ok(event) = serde_json::from_str::<Value>(&line) else { break };
                        let kind = event["type"].as_str().unwrap();
                        version = event["object"]["metadata"]["resourceVersion"]
                            .as_str()
                            .unwrap_or_default()
                            .into();
                        receive(if kind == "ERROR" { "RESET" } else { kind }, &event["object"]);
                    }
                }
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        }))
    }
}
