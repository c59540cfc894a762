//! Finds the shutdown settings that a node runs with.

use crate::cluster::{Cluster, Node, NodeClass};
use crate::kubelet::{Declaration, Defaults, KubeletVersion, SettingsFormat, ShutdownSettings};

const CLASS_HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
const CLASS_HASH_VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";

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

    /// The files that were named merge like the kubelet's drop-ins.
    pub(crate) fn of_named_files(cluster: &'a Cluster) -> Option<Self> {
        let files = cluster.settings_files().iter().filter(|file| file.is_named);
        let mut declared: Vec<_> =
            files.map(|file| (file.name().into(), &file.declaration)).collect();
        declared.drain(..declared.iter().rposition(|(_, each)| each.is_whole).unwrap_or(0));
        (!declared.is_empty()).then_some(Self { declared, class: None })
    }

    /// Or why the input does not tell.
    pub(crate) fn of_node(cluster: &'a Cluster, node: &Node) -> Result<Self, String> {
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
            return Err(format!("{} has changed since the node was launched", class.label()));
        }
        Ok(Self::of_class(class))
    }

    pub(crate) fn name(&self) -> String {
        let mut names: Vec<_> = self.declared.iter().map(|(name, _)| &**name).collect();
        names.dedup();
        names.join(", ")
    }

    /// The defaults to try, for kubelets of these versions or else of any.
    pub(crate) fn defaults(
        &self,
        versions: impl IntoIterator<Item = KubeletVersion>,
    ) -> Vec<Option<Defaults>> {
        if self
            .declared
            .iter()
            .all(|(_, each)| each.format != SettingsFormat::Nodeadm || each.hidden.is_some())
        {
            return vec![None];
        }
        let known: Vec<_> = versions.into_iter().map(Defaults::of).collect();
        Defaults::ALL
            .into_iter()
            .filter(|each| known.is_empty() || known.contains(each))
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

    /// Where the version is not known, only an answer that holds for all versions is given.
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

/// Or why there is none.
pub(crate) fn class_of<'a>(cluster: &'a Cluster, node: &Node) -> Result<&'a NodeClass, String> {
    let claim = node.claim.as_ref().ok_or("the node has no NodeClaim, and so no node class")?;
    let named = claim.class.as_ref().ok_or("its NodeClaim names no node class")?;
    if &*named.kind != NodeClass::KIND {
        return Err(format!(
            "its node class is of the kind {}, and mortise reads only {}",
            named.kind,
            NodeClass::KIND
        ));
    }
    let class = cluster.classes().iter().find(|class| class.name == named.name);
    class.ok_or_else(|| format!("{}/{} is not in the input", named.kind, named.name))
}
