//! Finds the shutdown settings that a node runs with.

use crate::cluster::{Cluster, Node, NodeClass, Text};
use crate::kubelet::{Declaration, Defaults, KubeletVersion, SettingsFormat, ShutdownSettings};

const CLASS_HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
const CLASS_HASH_VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";

/// Why the input does not tell a node's shutdown settings.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UnknownSettings {
    #[error("the node has no NodeClaim, and so no node class")]
    NoNodeClaim,
    #[error("its NodeClaim names no node class")]
    NoClassNamed,
    #[error("its node class is of the kind {kind}, and mortise reads only {}", NodeClass::KIND)]
    UnsupportedClassKind { kind: Text },
    #[error("{}/{name} is not in the input", NodeClass::KIND)]
    ClassNotInInput { name: Text },
    #[error("{class} has changed since the node was launched")]
    ClassChanged { class: String },
}

/// The declarations that a kubelet gets, in order, each with the name of its file or object.
pub(crate) struct SettingsSource<'a> {
    declared: Vec<(String, &'a Declaration)>,
    class: Option<&'a NodeClass>,
}

impl<'a> SettingsSource<'a> {
    pub(crate) fn of_class(class: &'a NodeClass) -> Self {
        Self { declared: vec![(class.label(), &class.declaration)], class: Some(class) }
    }

    pub(crate) fn of_file(name: &str, declaration: &'a Declaration) -> Self {
        Self { declared: vec![(name.into(), declaration)], class: None }
    }

    /// Returns the files that the user has named, if any. They merge like the kubelet's drop-ins.
    pub(crate) fn of_named_files(cluster: &'a Cluster) -> Option<Self> {
        let files = cluster.settings_files().iter().filter(|file| file.is_named);
        let mut declared: Vec<_> =
            files.map(|file| (file.name().into(), &file.declaration)).collect();
        // A whole configuration replaces all that comes before it.
        declared.drain(
            ..declared.iter().rposition(|(_, declaration)| declaration.is_whole).unwrap_or(0),
        );
        if declared.is_empty() { None } else { Some(Self { declared, class: None }) }
    }

    /// Finds a node's settings: the named files, else its node class, else the only file of an
    /// input that has no node classes.
    pub(crate) fn of_node(cluster: &'a Cluster, node: &Node) -> Result<Self, UnknownSettings> {
        if let Some(files) = Self::of_named_files(cluster) {
            return Ok(files);
        }
        let class = match (class_of(cluster, node), cluster.settings_files(), cluster.classes()) {
            (Ok(class), ..) => class,
            (Err(_), [only], []) => return Ok(Self::of_file(only.name(), &only.declaration)),
            (Err(cause), ..) => return Err(cause),
        };
        let same =
            |key| node.claim_annotation(key).zip(class.annotations.get(key)).map(|(a, b)| a == b);
        let drift = node.true_claim_condition("Drifted").map(|drift| &*drift.reason);
        if drift == Some("NodeClassDrift")
            || same(CLASS_HASH) == Some(false) && same(CLASS_HASH_VERSION) != Some(false)
        {
            return Err(UnknownSettings::ClassChanged { class: class.label() });
        }
        Ok(Self::of_class(class))
    }

    pub(crate) fn name(&self) -> String {
        let mut names: Vec<_> = self.declared.iter().map(|(name, _)| &**name).collect();
        names.dedup();
        names.join(", ")
    }

    /// Returns the defaults to try, for kubelets of these versions or else of any.
    pub(crate) fn defaults(
        &self,
        versions: impl IntoIterator<Item = KubeletVersion>,
    ) -> Vec<Option<Defaults>> {
        if self.declared.iter().all(|(_, declaration)| {
            declaration.format != SettingsFormat::Nodeadm || declaration.hidden.is_some()
        }) {
            return vec![None];
        }
        let known: Vec<_> = versions.into_iter().map(Defaults::of).collect();
        Defaults::ALL
            .into_iter()
            .filter(|defaults| known.is_empty() || known.contains(defaults))
            .map(Some)
            .collect()
    }

    pub(crate) fn settings(&self, defaults: Option<Defaults>) -> ShutdownSettings {
        if self.declared.windows(2).any(|pair| pair[0].1.format != pair[1].1.format) {
            let cause = format!(
                "{} are in different formats, so they are not of one node; give one of them",
                self.name()
            );
            return ShutdownSettings::unknown(cause);
        }
        let mut settings =
            ShutdownSettings::merged(&self.declared, defaults.unwrap_or(Defaults::None));
        if self.class.is_some_and(NodeClass::needs_shutdown_fields) {
            settings.warnings.push("Karpenter for AWS 1.14 and older has no shutdown fields in spec.kubelet; spec.userData works with all".into());
        }
        settings
    }

    /// Works out the settings for one version of the kubelet. Where the version is not known, it
    /// gives only an answer that holds for all versions.
    pub(crate) fn settings_for(&self, version: Option<KubeletVersion>) -> ShutdownSettings {
        let mut answers =
            self.defaults(version).into_iter().map(|defaults| self.settings(defaults));
        let first = answers.next();
        let agreed = first.filter(|first| {
            answers.all(|other| (other.state, &other.groups) == (first.state, &first.groups))
        });
        agreed.unwrap_or_else(|| {
            ShutdownSettings::unknown("AL2023's defaults changed with kubelet 1.34, and the Node does not say its version".into())
        })
    }
}

/// Finds the node class that a node's NodeClaim names.
pub(crate) fn class_of<'a>(
    cluster: &'a Cluster,
    node: &Node,
) -> Result<&'a NodeClass, UnknownSettings> {
    let claim = node.claim.as_ref().ok_or(UnknownSettings::NoNodeClaim)?;
    let named = claim.class.as_ref().ok_or(UnknownSettings::NoClassNamed)?;
    if &*named.kind != NodeClass::KIND {
        return Err(UnknownSettings::UnsupportedClassKind { kind: named.kind.clone() });
    }
    let class = cluster.classes().iter().find(|class| class.name == named.name);
    class.ok_or_else(|| UnknownSettings::ClassNotInInput { name: named.name.clone() })
}
