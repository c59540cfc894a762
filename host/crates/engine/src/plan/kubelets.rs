//! The shutdown settings of a cluster's kubelets, by where they come from.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{PlanError, explanation};
use crate::cluster::{Cluster, Node};
use crate::kubelet::{Defaults, KubeletVersion, ShutdownSettings};
use crate::rules::SettingsSource;

/// The shutdown settings of a cluster's kubelets.
///
/// It serializes as the JSON of `mortise kubelet show`, and displays as its text, at the
/// formatter's width if that has one and with `{:#}` in colour.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Kubelets {
    /// The groups. Those whose source is known come first.
    pub groups: Vec<KubeletGroup>,
}

/// Kubelets that run with the same shutdown settings, for the same reason.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct KubeletGroup {
    /// The files or the node class. `None` where the input has none for these nodes.
    pub source: Option<String>,
    /// The kubelet versions that it holds for, where that matters.
    pub versions: Option<&'static str>,
    /// The names of the nodes, in order.
    pub nodes: Vec<Arc<str>>,
    /// The settings that these kubelets run with.
    pub settings: ShutdownSettings,
}

#[doc(hidden)]
pub fn kubelets(
    cluster: &Cluster,
    only: Option<&str>,
    version: Option<KubeletVersion>,
) -> Result<Kubelets, PlanError> {
    let nodes = match only {
        Some(name) => std::slice::from_ref(explanation::find(cluster, name)?),
        None => cluster.nodes(),
    };
    let each_alone = || {
        let files = cluster
            .settings_files()
            .iter()
            .map(|file| SettingsSource::of_file(file.name(), &file.declaration));
        cluster.classes().iter().map(SettingsSource::of_class).chain(files).collect()
    };
    let sources: Vec<_> =
        SettingsSource::of_named_files(cluster).map_or_else(each_alone, |files| vec![files]);
    let mut sources: Vec<(_, Vec<&Node>)> =
        sources.into_iter().map(|source| (source, Vec::new())).collect();
    let mut unknown: BTreeMap<String, Vec<Arc<str>>> = BTreeMap::new();
    // A NodeClaim that has no Node has no kubelet yet.
    for node in nodes.iter().filter(|node| only.is_some() || node.object.is_some()) {
        match SettingsSource::of_node(cluster, node).map(|source| source.name()) {
            Ok(name) => {
                for (source, nodes) in &mut sources {
                    if source.name() == name {
                        nodes.push(node);
                    }
                }
            }
            Err(cause) => unknown.entry(cause.to_string()).or_default().push(node.name.clone()),
        }
    }
    let version_of = |node: &Node| version.or(node.kubelet_version());
    let mut groups = Vec::new();
    for (source, nodes) in sources.iter().filter(|(_, nodes)| only.is_none() || !nodes.is_empty()) {
        // One node of an unknown version may be under either default.
        let versions: Option<Vec<_>> = nodes.iter().map(|node| version_of(node)).collect();
        for defaults in source.defaults(versions.into_iter().flatten().chain(version)) {
            let may_have = |node: &&&Node| {
                defaults
                    .zip(version_of(node))
                    .is_none_or(|(defaults, version)| defaults == Defaults::of(version))
            };
            groups.push(KubeletGroup {
                source: Some(source.name()),
                versions: defaults.map(Defaults::kubelets),
                nodes: nodes.iter().filter(may_have).map(|node| node.name.clone()).collect(),
                settings: source.settings(defaults),
            });
        }
    }
    groups.extend(unknown.into_iter().map(|(cause, nodes)| KubeletGroup {
        source: None,
        versions: None,
        nodes,
        settings: ShutdownSettings::unknown(cause),
    }));
    Ok(Kubelets { groups })
}
