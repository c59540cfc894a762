//! An API server with no etcd behind it, which can feed the controller the largest cluster.

use std::collections::BTreeMap;
use std::io::{BufReader, BufWriter, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cluster::{Shape, pod};
use crate::support::api::name;

const PAGE: usize = 500;

#[derive(Clone)]
pub struct Feed {
    shape: Shape,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// By their resource and name. Pods are made as they are listed.
    pub objects: BTreeMap<(String, String), Value>,
    version: u64,
    watches: Vec<(String, Sender<String>)>,
    /// What was sent while nobody watched, for the next watch.
    missed: BTreeMap<String, Vec<String>>,
    /// When a Node, a NodeClaim or the Gate was last written.
    pub written_at: Option<Instant>,
    /// The Gate after each write.
    pub gates: Vec<(Instant, Value)>,
}

impl State {
    pub fn tell(&mut self, resource: &str, change: &str, object: &mut Value) {
        self.version += 1;
        object["metadata"]["resourceVersion"] = (10_000_000 + self.version).to_string().into();
        let line = format!("{{\"type\":\"{change}\",\"object\":{object}}}\n");
        match self.watches.iter().find(|(each, _)| each == resource) {
            Some((_, watch)) => drop(watch.send(line)),
            None => self.missed.entry(resource.into()).or_default().push(line),
        }
    }
}

impl Feed {
    /// Returns a kubeconfig for it too.
    pub fn start(
        shape: Shape,
        objects: impl Iterator<Item = Value>,
    ) -> anyhow::Result<(Self, String)> {
        let keyed = objects.map(|object| {
            (
                (
                    object["kind"]
                        .as_str()
                        .unwrap_or_default()
                        .to_lowercase()
                        .replace("policy", "policie")
                        + "s",
                    name(&object).into(),
                ),
                object,
            )
        });
        let feed = Self {
            shape,
            state: Arc::new(State { objects: keyed.collect(), ..State::default() }.into()),
        };
        let (listener, serving) = (TcpListener::bind("127.0.0.1:0")?, feed.clone());
        let cluster = json!({"name": "feed", "cluster": {"server": format!("http://{}", listener.local_addr()?)}});
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let feed = serving.clone();
                std::thread::spawn(move || feed.serve(&stream));
            }
        });
        let contexts = json!([{"name": "feed", "context": {"cluster": "feed"}}]);
        Ok((
            feed,
            json!({"current-context": "feed", "clusters": [cluster], "contexts": contexts})
                .to_string(),
        ))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, stream: &TcpStream) -> Option<()> {
        let (method, target, body) =
            crate::support::proxy::read_request(&mut BufReader::new(stream))?;
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let mut out = BufWriter::new(stream);
        let parts: Vec<_> = path.trim_end_matches("/status").rsplit('/').take(2).collect();
        let reply = match &*method {
            "GET" if query.contains("watch=true") => return self.watch(parts[0], stream),
            "GET" if query.contains("limit=") => {
                let first =
                    query.split('&').find_map(|pair| pair.strip_prefix("continue=")?.parse().ok());
                Some(self.page(parts[0], first.unwrap_or(0)))
            }
            "GET" if path == "/apis/policy.mortise/v1" => {
                Some(json!({"groupVersion": "policy.mortise/v1", "resources": []}))
            }
            // No policy runs here, so this stands in for the answer to the controller's dry run.
            "PATCH" if query.contains("dryRun") => {
                let refusal =
                    json!({"kind": "Status", "code": 422, "message": "(mortise/no-permit)"});
                return write!(out, "HTTP/1.0 422 Fed\r\n\r\n{refusal}").ok();
            }
            "GET" => self.state().objects.get(&(parts[1].into(), parts[0].into())).cloned(),
            "POST" if parts[0] == "events" => Some(body),
            "POST" => Some(self.write(parts[0], name(&body), &body)),
            _ => Some(self.write(parts[1], parts[0], &body)),
        };
        let (code, reply) =
            reply.map_or((404, json!({"kind": "Status", "code": 404})), |reply| (200, reply));
        write!(out, "HTTP/1.0 {code} Fed\r\n\r\n{reply}").ok()
    }

    fn page(&self, resource: &str, first: usize) -> Value {
        let items: Vec<_> = if resource == "pods" {
            (first..self.shape.pods).take(PAGE).map(|number| pod(number, self.shape)).collect()
        } else {
            let state = self.state();
            let all = state.objects.iter().filter(|((each, _), _)| each == resource);
            all.skip(first).take(PAGE).map(|(_, object)| object.clone()).collect()
        };
        let next = (items.len() == PAGE).then(|| (first + PAGE).to_string());
        json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": items})
    }

    fn write(&self, resource: &str, name: &str, patch: &Value) -> Value {
        let (mut state, key) = (self.state(), (resource.into(), name.into()));
        let mut object = state.objects.remove(&key).unwrap_or_default();
        match serde_json::from_value::<json_patch::Patch>(patch.clone()) {
            Ok(operations) => json_patch::patch(&mut object, &operations).unwrap(),
            Err(_) => json_patch::merge(&mut object, patch),
        }
        state.tell(resource, "MODIFIED", &mut object);
        state.objects.insert(key, object.clone());
        if resource == "gates" {
            state.gates.push((Instant::now(), object.clone()));
        }
        if resource == "gates" && patch.get("guard").is_none() || resource.starts_with("node") {
            state.written_at = Some(Instant::now());
        }
        object
    }

    fn watch(&self, resource: &str, mut out: &TcpStream) -> Option<()> {
        let ((sender, lines), end) = (channel(), Instant::now() + Duration::from_secs(30));
        {
            let mut state = self.state();
            state
                .missed
                .remove(resource)
                .into_iter()
                .flatten()
                .for_each(|line| drop(sender.send(line)));
            state.watches.retain(|(each, _)| each != resource || resource == "events");
            state.watches.push((resource.into(), sender));
        }
        out.write_all(b"HTTP/1.0 200 Fed\r\n\r\n").ok()?;
        while let Ok(line) = lines.recv_timeout(end.saturating_duration_since(Instant::now())) {
            out.write_all(line.as_bytes()).ok()?;
        }
        if Instant::now() >= end {
            self.state().watches.retain(|(each, _)| each != resource || resource == "events");
        }
        lines.try_iter().try_for_each(|line| out.write_all(line.as_bytes()).ok())
    }
}
