//! `plugin record`: a few nodes of a real cluster as a scenario.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::expectation::answer;
use super::{OF_CONFIG, OF_PLUGIN, Scenario};
use crate::cluster::Reason;
use crate::config::entry::{self, Entry};
use crate::config::{Config, MOST_BYTES, read_text};
use crate::input::Dump;
use crate::plan::Plan;
use crate::planner::Planner;
use crate::spelling::{Suggestion, unknown};
use crate::text::{printable, to_json_line, to_yaml};
use crate::time::{Time, format_time};

/// More would be a dump, and no test.
const MOST_NODES: usize = 100;

/// A scenario, as YAML.
pub struct Recording {
    /// For a file in a plugin's `tests`.
    pub text: String,
    /// Where its answers are not the cluster's, as sentences for people.
    pub warnings: Vec<String>,
}

/// How much of the cluster goes with the nodes. The least that gives the same answers is taken.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Extent {
    /// Their pods, pools and PDBs.
    Nodes,
    /// Also the history, and the pods that wait for a node.
    History,
    /// Also the other nodes of their pools.
    Pools,
    Cluster,
}

/// `config` was read from `path`. `plugin` may be left out if it has only one.
pub fn record(
    (path, config): (&Path, &Config),
    plugin: Option<&str>,
    dump: &Dump,
    nodes: &[String],
    kept_annotations: &[String],
    at: Time,
) -> Result<Recording> {
    let root = Entry::documents(&path.display().to_string(), &read_text(path)?)?.remove(0);
    let entry = plugin_in(&root, plugin)?;
    let name = entry.require("name", entry.get("name"))?.text()?;
    let (alone, source) =
        config.with_only(&name).context("the config changed while it was read")?;
    let planner = Planner::new(&alone)?.keep_annotations(kept_annotations);
    // Without the fields and the annotations that only other plugins read.
    let whole = dump.to_string();
    let dump = &planner.dump(planner.input_for_dump().stream("the dump", whole.as_bytes())?, at)?;
    let real = planner
        .plan(&planner.input().stream("the dump", dump.to_string().as_bytes())?.finish()?, at)?;
    let find = |given: &String| {
        let node = real
            .nodes
            .iter()
            .find(|node| *node.name == **given || node.claim.as_deref() == Some(given));
        let suggestion = || Suggestion::near(given, real.nodes.iter().map(|node| &node.name));
        node.map(|node| node.name.to_string())
            .with_context(|| format!("Karpenter manages no node named {given:?}{}", suggestion()))
    };
    let nodes: Vec<String> = nodes.iter().map(find).collect::<Result<_>>()?;
    let answers = |plan: &Plan| -> Map<String, Value> {
        nodes.iter().filter_map(|name| Some((name.clone(), answer(plan.node(name)?)))).collect()
    };

    let mut head = json!({"name": format!("{} as on {}", nodes.join(", "), format_time(at)), "at": format_time(at)});
    let given =
        OF_PLUGIN.iter().map(|key| (key, entry)).chain(OF_CONFIG.iter().map(|key| (key, &root)));
    given.for_each(|(key, owner)| {
        owner.get(key).into_iter().for_each(|value| head[key] = value.to_json())
    });
    if !real.karpenter.is_assumed() {
        head["karpenter"]["version"] = real.karpenter.version.to_string().into();
    }
    let own_reasons =
        planner.loaded.plugins.iter().flat_map(|plugin| &plugin.registration.proposes);
    drop_other_reasons(&mut head, &own_reasons.map(|reason| reason.name()).collect::<Vec<_>>());
    let objects = Objects::of(dump, &real)?;
    let facts = objects.lines.iter().filter(|each| each.kind == "Fact");
    let granted = entry.get("allowFacts").map(Entry::to_json).unwrap_or_default();
    for line in facts
        .filter(|each| granted.as_array().is_some_and(|names| names.contains(&json!(each.name))))
    {
        let mut fact: Value = serde_json::from_str(line.text)?;
        let read = real
            .plugins
            .iter()
            .flat_map(|plugin| &plugin.facts)
            .find(|each| *each.name == line.name);
        match read.and_then(|read| read.error.as_ref()) {
            Some(error) => head["failedFacts"][&line.name] = error.as_str().into(),
            None => head["facts"][&line.name] = fact["value"].take(),
        }
    }

    let (mut smallest, mut runtime) = (None, None);
    for extent in [Extent::Nodes, Extent::History, Extent::Pools, Extent::Cluster] {
        let Some(lines) = objects.around(&nodes, extent) else { break };
        let write = |head: &Value| {
            let objects: String = lines.iter().map(|line| format!("  - {}\n", line.text)).collect();
            format!("{}objects:\n{objects}", to_yaml(head))
        };
        let mut head = head.clone();
        head["expect"] = answers(&real).into();
        let text = write(&head);
        if text.len() as u64 >= MOST_BYTES {
            break;
        }
        let mut scenario =
            Scenario::read(Entry::documents("the recording", &text)?.remove(0), &name, &source)?;
        scenario.config.cache = config.cache.clone();
        let replayed =
            scenario.plan(&scenario.dump(), &mut runtime)?.map_err(anyhow::Error::msg)?;
        head["expect"] = answers(&replayed).into();
        if let Some(failure) = replayed.plugins.first().and_then(|plugin| plugin.failure.as_ref()) {
            head["error"] = failure.message.as_str().into();
        }
        if answers(&replayed) == answers(&real) {
            return Ok(Recording { text: write(&head), warnings: Vec::new() });
        }
        smallest.get_or_insert_with(|| write(&head));
    }
    let text = smallest
        .context("that is too much for a scenario; record fewer nodes, or narrow the facts")?;
    let warning = format!(
        "the answers turn on more of the cluster than a scenario holds, as with a shared budget. It expects what these nodes get alone; in the cluster they get {}",
        to_json_line(&answers(&real))
    );
    Ok(Recording {
        text: format!("# Note: {}\n{text}", printable(&warning)),
        warnings: vec![warning],
    })
}

fn plugin_in<'a>(config: &'a Entry, wanted: Option<&str>) -> Result<&'a Entry> {
    let plugins = entry::items(config.get("plugins"))?;
    let names: Vec<String> =
        plugins.iter().filter_map(|each| each.get("name")?.text().ok()).collect();
    ensure!(!names.is_empty(), "the config has no plugin to record");
    match wanted {
        None if names.len() == 1 => Ok(&plugins[0]),
        None => {
            bail!("a scenario tests one plugin, so name it with --plugin: {}", names.join(", "))
        }
        Some(wanted) => {
            let place = names.iter().position(|name| name == wanted);
            place.map(|place| &plugins[place]).with_context(|| unknown("plugin", wanted, &names))
        }
    }
}

/// A budget may name the reasons of other plugins, which a scenario would refuse.
fn drop_other_reasons(head: &mut Value, own: &[&str]) {
    let is_known = |reason: &Value| {
        reason.as_str().is_some_and(|name| own.contains(&name) || !Reason::named(name).is_plugins())
    };
    if let Some(budgets) = head.get_mut("budgets").and_then(Value::as_array_mut) {
        budgets.retain_mut(|budget| {
            let reasons = budget.get_mut("reasons").and_then(Value::as_array_mut);
            reasons.is_none_or(|reasons| {
                reasons.retain(is_known);
                !reasons.is_empty()
            })
        });
    }
}

/// One object of a dump, with as much of it as tells where it belongs.
struct Line<'a> {
    text: &'a str,
    kind: String,
    namespace: String,
    name: String,
    /// The node that a pod is on, or that a Node or NodeClaim is.
    node: Option<String>,
    /// The labels of a pod, or those that a PDB asks for.
    labels: Map<String, Value>,
}

struct Objects<'a> {
    lines: Vec<Line<'a>>,
    plan: &'a Plan,
}

impl<'a> Objects<'a> {
    fn of(dump: &'a Dump, plan: &'a Plan) -> Result<Self> {
        let claims: std::collections::HashMap<_, _> = plan
            .nodes
            .iter()
            .filter_map(|node| Some((node.claim.as_deref()?, &*node.name)))
            .collect();
        let line = |text: &'a String| {
            let object: Value = serde_json::from_str(text)?;
            let at = |pointer| {
                object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
            };
            let (kind, name) = (at("/kind"), at("/metadata/name"));
            let node = match &*kind {
                "Node" => Some(name.clone()),
                "NodeClaim" => Some(claims.get(&*name).map_or(name.clone(), |node| (*node).into())),
                "Pod" => Some(at("/spec/nodeName")).filter(|node| !node.is_empty()),
                _ => None,
            };
            let labels =
                if kind == "Pod" { "/metadata/labels" } else { "/spec/selector/matchLabels" };
            let labels =
                object.pointer(labels).and_then(Value::as_object).cloned().unwrap_or_default();
            Ok(Line { text, kind, namespace: at("/metadata/namespace"), name, node, labels })
        };
        Ok(Self { lines: dump.lines().iter().map(line).collect::<Result<_>>()?, plan })
    }

    /// `None` if that is too many nodes.
    fn around(&self, named: &[String], extent: Extent) -> Option<Vec<&Line<'a>>> {
        let pool_of = |name: &str| self.plan.node(name).and_then(|node| node.pool.as_deref());
        let pools: BTreeSet<_> = named.iter().filter_map(|name| pool_of(name)).collect();
        let is_wanted = |node: &&str| match extent {
            Extent::Nodes | Extent::History => named.iter().any(|name| name == node),
            Extent::Pools => pool_of(node).is_some_and(|pool| pools.contains(pool)),
            Extent::Cluster => true,
        };
        let all: BTreeSet<&str> =
            self.lines.iter().filter_map(|line| line.node.as_deref()).collect();
        let nodes: BTreeSet<&str> = all.into_iter().filter(is_wanted).collect();
        (nodes.len() <= MOST_NODES.max(named.len())).then_some(())?;
        let is_there =
            |line: &&Line<'_>| line.node.as_deref().is_some_and(|node| nodes.contains(node));
        let pods: Vec<_> =
            self.lines.iter().filter(is_there).filter(|line| line.kind == "Pod").collect();
        let may_select = |pdb: &Line<'_>, pod: &Line<'_>| {
            pdb.namespace == pod.namespace
                && pdb.labels.iter().all(|(key, value)| pod.labels.get(key) == Some(value))
        };
        let is_kept = |line: &&Line<'_>| match &*line.kind {
            _ if line.node.is_some() => is_there(line),
            "Dump" | "Fact" => false,
            "NodePool" => pools.contains(&*line.name) || extent == Extent::Cluster,
            "PodDisruptionBudget" => pods.iter().any(|pod| may_select(line, pod)),
            "Pod" | "ConfigMap" => extent >= Extent::History,
            // A dump cuts the Events that mean nothing to a plan down to their times.
            "Event" => extent >= Extent::History && line.text.contains("\"reason\""),
            _ => extent == Extent::Cluster,
        };
        Some(self.lines.iter().filter(is_kept).collect())
    }
}
