//! Finds out what Karpenter would do once `release` has taken everything back.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use mortise_engine::cluster::annotations::MARKED_FOR;
use mortise_engine::cluster::{Cluster, Text};
use mortise_engine::plan::{Plan, Verdict};
use mortise_engine::text::{printable, some_of};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::Planner;
use crate::controller::Write;
use crate::live::Connection;

/// What Karpenter would do by its own rules.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Aftermath {
    /// The nodes that would go at once.
    go_now: Vec<Text>,
    /// The nodes that would follow, as their budgets get free slots.
    go_later: Vec<Text>,
    /// The workloads that have all their ready pods on one of those nodes.
    down: Vec<String>,
}

impl Aftermath {
    /// Makes the writes on a copy of the live cluster, and plans for that copy.
    ///
    /// # Errors
    /// If the whole cluster cannot be read, or there is no plan.
    pub fn of(connection: &Connection, writes: &[Write]) -> Result<Self> {
        let planner = Planner::default();
        let input = planner.input_for_dump().live(connection, |_, _| ())?;
        let at = chrono::Utc::now();
        let mut by_target: BTreeMap<String, Vec<&Write>> = BTreeMap::new();
        for write in writes {
            by_target.entry(write.target.to_string()).or_default().push(write);
        }
        let mut copy = String::new();
        for line in planner.dump(input, at)?.lines() {
            let mut object: Value = serde_json::from_str(line)?;
            let was_marked = !object["metadata"]["annotations"][MARKED_FOR].is_null();
            for write in by_target.get(&target_of(&object)).into_iter().flatten() {
                let patch = write.patch();
                match serde_json::from_value::<json_patch::Patch>(patch.clone()) {
                    Ok(operations) => json_patch::patch(&mut object, &operations)?,
                    Err(_) => json_patch::merge(&mut object, &patch),
                }
            }
            // Karpenter clears the condition once the mark is undone.
            if was_marked && let Some(conditions) = object["status"]["conditions"].as_array_mut() {
                conditions.retain(|condition| condition["type"] != "Drifted");
            }
            copy += &format!("{object}\n");
        }
        let cluster = planner.input().stream("the cluster", copy.as_bytes())?.finish()?;
        Ok(Self::in_plan(&cluster, &planner.plan(&cluster, at)?))
    }

    fn in_plan(cluster: &Cluster, plan: &Plan) -> Self {
        let with = |verdict| {
            Vec::from_iter(
                plan.nodes
                    .iter()
                    .filter(|node| node.verdict == verdict)
                    .map(|node| node.name.clone()),
            )
        };
        let mut hosts: BTreeMap<String, BTreeSet<_>> = BTreeMap::new();
        for node in cluster.nodes() {
            for pod in node.reschedulable_pods().filter(|pod| pod.is_ready()) {
                hosts.entry(pod.workload()).or_default().insert(node.index);
            }
        }
        hosts.retain(|_, nodes| {
            nodes.len() == 1
                && nodes.iter().all(|node| {
                    matches!(plan.nodes[*node].verdict, Verdict::Disrupt | Verdict::Wait)
                })
        });
        Self {
            go_now: with(Verdict::Disrupt),
            go_later: with(Verdict::Wait),
            down: hosts.into_keys().collect(),
        }
    }
}

/// Names an object as a write names its target.
fn target_of(object: &Value) -> String {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]]
        .map(|text| text.as_str().unwrap_or_default());
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{kind}/{namespace}/{name}"),
        None => format!("{kind}/{name}"),
    }
}

impl Display for Aftermath {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.go_now.is_empty() && self.go_later.is_empty() {
            return writeln!(f, "No node would then go.");
        }
        let lists = [
            ("Karpenter would then take at once", some_of(self.go_now.iter(), 10)),
            ("These would follow, as the budgets allow", some_of(self.go_later.iter(), 10)),
            (
                "These would be down for a while, since all their ready pods are on one of those nodes",
                some_of(self.down.iter(), 10),
            ),
        ];
        for (title, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
            writeln!(f, "{title}: {}.", printable(names))?;
        }
        Ok(())
    }
}
