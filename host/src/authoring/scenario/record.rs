//! `plugin record`: a few nodes of a real cluster as a scenario.

use anyhow::{Context, Result, bail};
use mortise_engine::cluster::Reason;
use mortise_engine::input::Dump;
use mortise_engine::plan::Plan;
use mortise_engine::spelling::{Suggestion, unknown};
use mortise_engine::text::{printable, to_json_line, to_yaml};
use mortise_engine::time::{Time, format_time};
use serde_json::{Map, Value, json};

use super::Scenario;
use super::expectation::expectation_met_by;
use super::selection::{DumpObject, DumpObjects, Extent};
use crate::config::{Config, MOST_BYTES, PluginConfig, parse_documents};
use crate::planner::Planner;

/// A recording copies these keys from the plugin's entry.
const COPIED_FROM_PLUGIN: [&str; 6] =
    ["settings", "nodePools", "allowFields", "limits", "onError", "maxHold"];

/// A recording copies these keys from the config's top level.
const COPIED_FROM_CONFIG: [&str; 3] = ["budgets", "safety", "karpenter"];

/// A scenario that was made from a cluster.
pub struct Recording {
    /// The scenario as YAML, for a file in a plugin's `tests`.
    pub text: String,
    /// Sentences for people, which say where the scenario's answers are not the cluster's.
    pub warnings: Vec<String>,
}

/// What a recording is to test.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// The config's plugin if it has just one, and else the whole config.
    Default,
    /// The plugin of this name. The scenario has its settings.
    Plugin(&'a str),
    /// The whole config, of which the scenario has nothing.
    WholeConfig,
}

/// Records the nodes with the least of the cluster that gives them the same answers.
pub fn record(
    config: &Config,
    subject: Subject<'_>,
    dump: &Dump,
    nodes: &[String],
    kept_annotations: &[String],
    at: Time,
) -> Result<Recording> {
    let plugin = find_plugin(config, subject)?;
    let tested = plugin.map_or_else(|| config.clone(), |plugin| config.with_only(plugin));
    let planner = Planner::new(&tested)?.keep_annotations(kept_annotations);
    // Dumping again drops the fields and the annotations that only other plugins read.
    let whole = dump.to_string();
    let dump = &planner.dump(planner.input_for_dump().stream("the dump", whole.as_bytes())?, at)?;
    let real = planner
        .plan(&planner.input().stream("the dump", dump.to_string().as_bytes())?.finish()?, at)?;
    let nodes: Vec<String> =
        nodes.iter().map(|name| find_node(&real, name)).collect::<Result<_>>()?;
    let real_answers = answers(&real, &nodes);
    let objects = DumpObjects::new(dump, &real)?;

    // The head is all of the scenario but its objects.
    let name = format!("{} as on {}", nodes.join(", "), format_time(at));
    let mut head = json!({"name": name, "at": format_time(at)});
    if let Some(plugin) = plugin {
        let entry = plugin.location.to_json();
        copy_keys(&mut head, &entry, &COPIED_FROM_PLUGIN);
        copy_keys(&mut head, &config.written(), &COPIED_FROM_CONFIG);
        if let Some(own) = entry["budgets"].as_array() {
            head["budgets"] =
                head["budgets"].as_array().into_iter().flatten().chain(own).cloned().collect();
        }
    }
    if !real.karpenter.is_assumed() {
        head["karpenter"]["version"] = real.karpenter.version.to_string().into();
    }
    let own_reasons =
        planner.loaded.plugins.iter().flat_map(|plugin| &plugin.registration.proposes);
    drop_other_reasons(&mut head, &own_reasons.map(Reason::name).collect::<Vec<_>>());
    add_facts(&mut head, &tested, &objects, &real)?;

    let mut smallest = None;
    let mut runtime = None;
    for extent in [Extent::Nodes, Extent::History, Extent::Pools, Extent::Cluster] {
        let Some(selected) = objects.around(&nodes, extent) else { break };
        let mut head = head.clone();
        head["expect"] = real_answers.clone().into();
        let text = to_text(&head, &selected);
        if text.len() as u64 >= MOST_BYTES {
            break;
        }
        let root = parse_documents("the recording", &text)?.remove(0);
        let scenario = match plugin {
            Some(plugin) => Scenario::read(&root, &plugin.name, &plugin.source, &config.cache)?,
            None => Scenario::for_config(&root, config)?,
        };
        let replayed = scenario.plan(&scenario.dump(), &mut runtime)??;

        // A recording expects what its own replay gives, so it passes even where the cluster differs.
        let replayed_answers = answers(&replayed, &nodes);
        head["expect"] = replayed_answers.clone().into();
        if let Some(failure) = replayed.plugins.iter().find_map(|plugin| plugin.failure.as_ref()) {
            head["error"] = failure.message.as_str().into();
        }
        if replayed_answers == real_answers {
            return Ok(Recording { text: to_text(&head, &selected), warnings: Vec::new() });
        }
        smallest.get_or_insert_with(|| to_text(&head, &selected));
    }
    let text = smallest
        .context("that is too much for a scenario; record fewer nodes, or narrow the facts")?;
    let warning = format!(
        "the answers turn on more of the cluster than a scenario holds, as with a shared budget. It expects what these nodes get alone; in the cluster they get {}",
        to_json_line(&real_answers)
    );
    Ok(Recording {
        text: format!("# Note: {}\n{text}", printable(&warning)),
        warnings: vec![warning],
    })
}

/// Returns the one plugin to record for, or `None` for the whole config.
fn find_plugin<'a>(config: &'a Config, subject: Subject<'_>) -> Result<Option<&'a PluginConfig>> {
    let names: Vec<&str> = config.plugins().iter().map(|plugin| plugin.name.as_str()).collect();
    let plugin = match (subject, config.plugins()) {
        (Subject::Plugin(wanted), plugins) => plugins
            .iter()
            .find(|plugin| plugin.name == wanted)
            .with_context(|| unknown("plugin", wanted, &names))?,
        (Subject::Default, [only]) if only.options.team.is_none() => only,
        _ => return Ok(None),
    };
    anyhow::ensure!(
        plugin.options.team.is_none(),
        "a team's policy has its bounds only within its config, so record with --whole-config"
    );
    Ok(Some(plugin))
}

/// Returns the name of the node that has this name, or whose NodeClaim has it.
fn find_node(plan: &Plan, name: &str) -> Result<String> {
    let found =
        plan.nodes.iter().find(|node| &*node.name == name || node.claim.as_deref() == Some(name));
    let Some(node) = found else {
        let suggestion = Suggestion::near(name, plan.nodes.iter().map(|node| &node.name));
        bail!("Karpenter manages no node named {name:?}{suggestion}");
    };
    Ok(node.name.to_string())
}

/// Returns the `expect` of a scenario that the plan meets for these nodes.
fn answers(plan: &Plan, nodes: &[String]) -> Map<String, Value> {
    nodes
        .iter()
        .filter_map(|name| Some((name.clone(), expectation_met_by(plan.node(name)?))))
        .collect()
}

fn copy_keys(head: &mut Value, from: &Value, keys: &[&str]) {
    for key in keys {
        if !from[key].is_null() {
            head[key] = from[key].clone();
        }
    }
}

/// Takes the reasons of other plugins out of the budgets, since a scenario would refuse them.
fn drop_other_reasons(head: &mut Value, own: &[&str]) {
    let Some(budgets) = head.get_mut("budgets").and_then(Value::as_array_mut) else { return };
    let is_known = |reason: &Value| {
        reason.as_str().is_some_and(|name| own.contains(&name) || !Reason::named(name).is_plugins())
    };
    budgets.retain_mut(|budget| {
        let Some(reasons) = budget.get_mut("reasons").and_then(Value::as_array_mut) else {
            return true;
        };
        reasons.retain(is_known);
        !reasons.is_empty()
    });
}

/// Adds the value of each fact that a plugin is granted, or the cause of its failure in the plan.
fn add_facts(
    head: &mut Value,
    config: &Config,
    objects: &DumpObjects<'_>,
    plan: &Plan,
) -> Result<()> {
    for object in objects.all.iter().filter(|object| object.kind == "Fact") {
        if !config
            .settings
            .facts
            .iter()
            .any(|fact| *fact.name == object.name && config.grants(fact))
        {
            continue;
        }
        let mut reads = plan.plugins.iter().flat_map(|plugin| &plugin.facts);
        let read = reads.find(|read| *read.name == object.name);
        match read.and_then(|read| read.error.as_ref()) {
            Some(error) => head["failedFacts"][&object.name] = error.as_str().into(),
            None => {
                let mut fact: Value = serde_json::from_str(object.text)?;
                head["facts"][&object.name] = fact["value"].take();
            }
        }
    }
    Ok(())
}

/// Writes the head as YAML, and each object as one line of JSON.
fn to_text(head: &Value, objects: &[&DumpObject<'_>]) -> String {
    let objects: String = objects.iter().map(|object| format!("  - {}\n", object.text)).collect();
    format!("{}objects:\n{objects}", to_yaml(head))
}
