//! The model API server: versions and their conflicts, and field ownership.

use std::collections::BTreeMap;
use std::rc::Rc;

use k8s_openapi::api::coordination::v1::Lease;
use mortise_engine::cluster::Kind;
use mortise_engine::input::{WatchReader, Watched};
use serde_json::{Value, json};

use super::World;
use super::faults::Fault;
use super::objects::{Object, managed_fields};
use crate::failure::ApiError;
use crate::reconciler::{Observation, Reply, Request};
use crate::write::{Order, Write};

/// For each kind, its objects by name.
pub(super) type Objects<T> = BTreeMap<Kind, BTreeMap<String, T>>;

#[derive(Default)]
pub(super) struct Server {
    objects: Objects<(Rc<Value>, Watched)>,
    readers: BTreeMap<Kind, WatchReader>,
    pub(super) version: u64,
    pub(super) lease: Option<Box<Lease>>,
    /// The identity that held the Lease last.
    pub(super) last_leader: String,
    pub(super) history: Option<Value>,
    /// The Gate as the admission policy sees it, and when that cache gets the latest change.
    pub(super) cached_gate: Option<Rc<Value>>,
    pub(super) cached_at: u64,
}

pub(super) fn status(code: u16) -> ApiError {
    ApiError { code: Some(code), ..ApiError::other("refused") }
}

impl Server {
    pub(super) fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        Some(&self.objects.get(&kind)?.get(name)?.0)
    }

    pub(super) fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> + Clone {
        self.objects
            .get(&kind)
            .into_iter()
            .flat_map(|all| all.values())
            .map(|(object, _)| &**object)
    }

    pub(super) fn list(&self, kind: Kind) -> Vec<Watched> {
        self.objects
            .get(&kind)
            .into_iter()
            .flat_map(|all| all.values())
            .map(|(_, watched)| watched.clone())
            .collect()
    }

    /// Returns the version of an object that is saved, unless the sent version is not the stored one.
    fn next_version(
        &mut self,
        stored: Option<Option<&str>>,
        sent: Option<&str>,
    ) -> Result<String, ApiError> {
        match (stored, sent) {
            (None, Some(_)) => return Err(status(404)),
            (Some(stored), sent) if stored != sent => return Err(status(409)),
            _ => self.version += 1,
        }
        Ok(self.version.to_string())
    }
}

impl World {
    pub(super) fn store(&mut self, kind: Kind, mut object: Value) -> Watched {
        let server = &mut self.server;
        server.version += 1;
        object["metadata"]["resourceVersion"] = server.version.to_string().into();
        let reader = server.readers.entry(kind).or_insert_with(|| WatchReader::new(kind, &[]));
        let (watched, object) = (reader.read(&object.to_string()).unwrap(), Rc::new(object));
        server
            .objects
            .entry(kind)
            .or_default()
            .insert(object.name().into(), (object.clone(), watched.clone()));
        self.tell_replicas(kind, &watched, Observation::Applied);
        if kind == Kind::Pod {
            self.tell_workloads(&object);
        }
        match kind {
            Kind::Gate => self.cache_gate(object),
            _ => self.tell_karpenter(kind, object.name().into(), Some(object)),
        }
        watched
    }

    pub(super) fn merge(&mut self, kind: Kind, name: &str, patch: Value) {
        if let Some(known) = self.server.get(kind, name) {
            let mut object = known.clone();
            json_patch::merge(&mut object, &patch);
            if object != *known {
                self.store(kind, object);
            }
        }
    }

    pub(super) fn delete(&mut self, kind: Kind, name: &str) {
        if let Some((_, watched)) = self.server.objects.entry(kind).or_default().remove(name) {
            self.tell_replicas(kind, &watched, Observation::Deleted);
            self.tell_karpenter(kind, name.into(), None);
        }
    }

    pub(super) fn serve(&mut self, request: Request) -> Reply {
        let (is_full, server) = (self.has(&Fault::FullQuota), &mut self.server);
        match request {
            Request::SaveHistory(_) if is_full => Reply::History(Err(status(403))),
            Request::ReadLease => Reply::Lease(Ok(server.lease.clone())),
            Request::SaveLease(mut lease) => {
                let stored =
                    server.lease.as_ref().map(|lease| lease.metadata.resource_version.clone());
                let version = server.next_version(
                    stored.as_ref().map(Option::as_deref),
                    lease.metadata.resource_version.as_deref(),
                );
                Reply::Lease(version.map(|version| {
                    lease.metadata.resource_version = Some(version);
                    let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
                    if let Some(name) = holder.filter(|name| !name.is_empty()) {
                        server.last_leader.clone_from(name);
                    }
                    Some(server.lease.insert(lease).clone())
                }))
            }
            Request::ReadHistory => Reply::History(Ok(server.history.clone())),
            Request::SaveHistory(mut config_map) => {
                let stored = server
                    .history
                    .as_ref()
                    .map(|history| history["metadata"]["resourceVersion"].clone());
                let version = server.next_version(
                    stored.as_ref().map(Value::as_str),
                    config_map["metadata"]["resourceVersion"].as_str(),
                );
                Reply::History(version.map(|version| {
                    config_map["metadata"]["resourceVersion"] = version.into();
                    Some(server.history.insert(config_map).clone())
                }))
            }
            Request::Patch(write) => {
                let reply = self.patch(&write);
                Reply::Patch(write, reply)
            }
            Request::Probe(probe) => {
                let reply = self.dry_run(&probe);
                self.checks.was_proven |= probe.judge(reply.clone()).is_ok();
                Reply::Probe(probe, reply)
            }
        }
    }

    fn patch(&mut self, write: &Write) -> Result<Watched, ApiError> {
        let (kind, name) = (write.target.kind, write.target.name.trim_start_matches("default/"));
        let refusal = self.faults().find_map(|fault| match fault {
            Fault::Refusing { node, kinds, code } if node == name && kinds.contains(&kind) => {
                Some(*code)
            }
            _ => None,
        });
        if let Some(code) = refusal {
            return Err(status(code));
        }
        let (patch, known) = (write.patch(), self.server.get(kind, name));
        let mut object = match known {
            Some(_) if write.creates() => return Err(status(409)),
            None if write.creates() => json!({}),
            known => known.ok_or(status(404))?.clone(),
        };
        if write.version.is_some_and(|version| {
            object["metadata"]["resourceVersion"].as_str() != Some(&version.to_string())
        }) {
            return Err(status(409));
        }
        match patch {
            Value::Array(_) => {
                let operations: json_patch::Patch = serde_json::from_value(patch).unwrap();
                json_patch::patch(&mut object, &operations).unwrap();
            }
            _ => json_patch::merge(&mut object, &patch),
        }
        if kind == Kind::NodePool && known.is_some_and(|known| known.budgets() != object.budgets())
        {
            object["metadata"]["managedFields"] = json!([
                managed_fields("helm", "Apply", false),
                managed_fields(write.manager(), "Update", true)
            ]);
        }
        self.check_write(write, &object);
        self.revert_if_contested(write);
        let stored = self.store(kind, object);
        if write.order == Order::Opening {
            self.check_permits();
        }
        Ok(stored)
    }
}
