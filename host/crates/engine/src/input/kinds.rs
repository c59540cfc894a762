//! The kinds that are read: their names, where an API server lists them, and what a dump keeps of each.

use super::error::DUMP_COMMAND;
use crate::cluster::PolicyKind;
use crate::cluster::{FactSource, Gate, Kind, ObjectQuery, Pointer, Purpose};

/// An `apiVersion` and a `kind`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct TypeName {
    pub(super) api_version: String,
    pub(super) kind: String,
}

/// What a type means to a plan.
pub(super) enum Meaning {
    Ours(Kind),
    List,
    Other,
}

/// Why an object can neither be read nor passed over.
#[derive(Debug, thiserror::Error)]
pub(super) enum TypeError {
    #[error("this is an API server's reply to a request that failed, so objects are missing")]
    FailedRequest,
    #[error("{}", crate::spelling::unknown("kind", kind, known))]
    Misspelt { kind: String, known: &'static [&'static str] },
    #[error(
        "a {} of {} cannot be read by this mortise, which reads {group}/v1",
        found.kind, found.api_version
    )]
    OtherMortise { found: TypeName, group: String },
    #[error(
        "a {} of {} cannot be read: only v1 can, as Karpenter 1.0 and later serve it\n\
         make a dump with `mortise dump`, or with: {DUMP_COMMAND}",
        .0.kind, .0.api_version
    )]
    UnsupportedVersion(TypeName),
}

impl TypeName {
    pub(super) fn policy_kind(&self) -> Option<PolicyKind> {
        if self.api_version == PolicyKind::API_VERSION {
            PolicyKind::named(&self.kind)
        } else {
            None
        }
    }

    /// Returns `Pod` for a `PodList`, and nothing for a plain `List`.
    pub(super) fn of_items(&self) -> Option<Self> {
        let kind = self.kind.strip_suffix("List").filter(|kind| !kind.is_empty())?;
        Some(Self { api_version: self.api_version.clone(), kind: kind.into() })
    }

    /// Returns the fact's query, if it asks for objects of this type.
    pub(super) fn query_of<'a>(&self, fact: &'a FactSource) -> Option<&'a ObjectQuery> {
        fact.objects()
            .filter(|query| query.kind == self.kind && query.api_version == self.api_version)
    }

    /// Whether it is of an API that Karpenter 1.0 replaced. Its later kinds have alpha versions too.
    pub(super) fn is_old_karpenter(&self) -> bool {
        let kinds =
            ["Provisioner", "Machine", "AWSNodeTemplate", "NodePool", "NodeClaim", "EC2NodeClass"];
        let Some((group, version)) = self.api_version.split_once('/') else { return false };
        matches!(group, "karpenter.sh" | "karpenter.k8s.aws")
            && (version.starts_with("v1alpha") || version.starts_with("v1beta"))
            && kinds.contains(&&*self.kind)
    }

    /// In the groups that are read, `nodepool` or `Pod.` is a typo and not another kind.
    fn misspelling(&self, group: &str) -> Option<TypeError> {
        let ours: &'static [&str] = match group {
            "karpenter.sh" => &["NodePool", "NodeClaim"],
            "" => &["Node", "Pod", "Event"],
            "policy" => &["PodDisruptionBudget"],
            "karpenter.k8s.aws" => &["EC2NodeClass"],
            "kubelet.config.k8s.io" => &["KubeletConfiguration"],
            "node.eks.aws" => &["NodeConfig"],
            Gate::GROUP => &["Gate"],
            "mortise" => &["Fact", "Dump", "Catalog"],
            _ => return None,
        };
        let stem = self.kind.trim_end_matches('s');
        let is_typo = ours.iter().any(|kind| kind.trim_end_matches('s').eq_ignore_ascii_case(stem))
            || !stem.chars().all(|c| c.is_ascii_alphanumeric());
        if is_typo {
            Some(TypeError::Misspelt { kind: self.kind.clone(), known: ours })
        } else {
            None
        }
    }

    /// An old version of one of our kinds is an error: its fields mean other things, and to
    /// pass it over would leave a hole in the plan.
    pub(super) fn meaning(&self, purpose: Purpose) -> Result<Meaning, TypeError> {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        let reads_workloads = purpose == Purpose::Lint && version == "v1";
        let kind = match (group, &*self.kind) {
            ("karpenter.sh", "NodePool" | "Provisioner") => Kind::NodePool,
            ("karpenter.sh", "NodeClaim" | "Machine") => Kind::NodeClaim,
            ("", "Node") => Kind::Node,
            ("", "Pod") => Kind::Pod,
            ("", "PersistentVolume") => Kind::PersistentVolume,
            ("", "PersistentVolumeClaim") => Kind::PersistentVolumeClaim,
            ("", "ConfigMap") if version == "v1" => Kind::ConfigMap,
            ("mortise", "Fact") => Kind::Fact,
            ("mortise", "Dump") => Kind::Dump,
            ("mortise", "Catalog") => Kind::Catalog,
            (Gate::GROUP, "Gate") => Kind::Gate,
            ("policy", "PodDisruptionBudget") => Kind::PodDisruptionBudget,
            ("" | "events.k8s.io", "Event") => Kind::Event,
            ("karpenter.k8s.aws", "EC2NodeClass") => Kind::EC2NodeClass,
            ("kubelet.config.k8s.io", "KubeletConfiguration") | ("node.eks.aws", "NodeConfig") => {
                return Ok(Meaning::Ours(Kind::Settings));
            }
            ("karpenter.sh", "NodeOverlay") if purpose != Purpose::Lint => {
                return Ok(Meaning::Ours(Kind::NodeOverlay));
            }
            ("apps", "Deployment") if reads_workloads => Kind::Workload("Deployment"),
            ("apps", "StatefulSet") if reads_workloads => Kind::Workload("StatefulSet"),
            ("apps", "DaemonSet") if reads_workloads => Kind::Workload("DaemonSet"),
            ("batch", "Job") if reads_workloads => Kind::Workload("Job"),
            ("batch", "CronJob") if reads_workloads => Kind::Workload("CronJob"),
            ("apps", "DaemonSet") if version == "v1" => Kind::DaemonSet,
            ("apps", "Deployment") if version == "v1" => Kind::Deployment,
            ("", "Service") if version == "v1" => Kind::Service,
            (_, kind) if kind.ends_with("List") => return Ok(Meaning::List),
            ("", "Status") => return Err(TypeError::FailedRequest),
            _ => return self.misspelling(group).map_or(Ok(Meaning::Other), Err),
        };
        if version == "v1" {
            Ok(Meaning::Ours(kind))
        } else if group == "mortise" || group == Gate::GROUP {
            Err(TypeError::OtherMortise { found: self.clone(), group: group.into() })
        } else {
            Err(TypeError::UnsupportedVersion(self.clone()))
        }
    }
}

/// A kind that is read of a live cluster, by a command and by the controller alike.
#[derive(Debug, PartialEq)]
#[doc(hidden)]
pub struct Resource {
    pub kind: Kind,
    pub plural: &'static str,
    /// The API group, which is empty for the core group.
    pub group: &'static str,
}

impl Resource {
    /// The resources that budgets need come first.
    pub const ALL: [Self; 14] = [
        Self { kind: Kind::NodePool, plural: "nodepools", group: "karpenter.sh" },
        Self { kind: Kind::NodeClaim, plural: "nodeclaims", group: "karpenter.sh" },
        Self { kind: Kind::Node, plural: "nodes", group: "" },
        Self { kind: Kind::Gate, plural: "gates", group: Gate::GROUP },
        Self { kind: Kind::Pod, plural: "pods", group: "" },
        Self { kind: Kind::PodDisruptionBudget, plural: "poddisruptionbudgets", group: "policy" },
        Self { kind: Kind::Event, plural: "events", group: "" },
        Self { kind: Kind::PersistentVolumeClaim, plural: "persistentvolumeclaims", group: "" },
        Self { kind: Kind::PersistentVolume, plural: "persistentvolumes", group: "" },
        Self { kind: Kind::EC2NodeClass, plural: "ec2nodeclasses", group: "karpenter.k8s.aws" },
        Self { kind: Kind::DaemonSet, plural: "daemonsets", group: "apps" },
        Self { kind: Kind::NodeOverlay, plural: "nodeoverlays", group: "karpenter.sh" },
        Self { kind: Kind::Deployment, plural: "deployments", group: "apps" },
        Self { kind: Kind::Service, plural: "services", group: "" },
    ];

    /// The path is empty for a kind that no API server lists.
    pub fn path_of(kind: Kind) -> String {
        Self::ALL.iter().find(|resource| resource.kind == kind).map(Self::path).unwrap_or_default()
    }

    pub fn version(&self) -> &'static str {
        if self.kind == Kind::NodeOverlay { "v1alpha1" } else { "v1" }
    }

    pub fn path(&self) -> String {
        match self.group {
            "" => format!("/api/v1/{}", self.plural),
            group => format!("/apis/{group}/{}/{}", self.version(), self.plural),
        }
    }
}

impl Kind {
    /// Whether the controller may write to any object of this kind. Budgets need no other kinds.
    pub fn is_written(self) -> bool {
        matches!(self, Self::NodePool | Self::NodeClaim | Self::Node | Self::Gate)
    }

    /// Whether a plan is still right without this kind, and only less sure. A missing permission
    /// for it is no error.
    pub fn is_optional(self) -> bool {
        self.is_volume() || self.is_for_launches() || self.is_for_successors()
    }

    /// Whether this kind only tells if a pod's successor can start first.
    pub fn is_for_successors(self) -> bool {
        matches!(self, Self::Deployment | Self::Service)
    }

    /// Whether this kind tells what a new node would be like.
    pub fn is_for_launches(self) -> bool {
        matches!(self, Self::DaemonSet | Self::NodeOverlay | Self::EC2NodeClass)
    }

    /// Whether a cluster may lack this kind's CRD.
    pub fn may_be_unserved(self) -> bool {
        matches!(self, Self::Gate | Self::NodeOverlay | Self::EC2NodeClass)
    }

    /// Permission for volumes may be missing: a pod whose volumes are not known is not checked for a
    /// fit, and the plan says so.
    pub fn is_volume(self) -> bool {
        matches!(self, Self::PersistentVolume | Self::PersistentVolumeClaim)
    }
}

pub(super) const API_VERSION: &str = "mortise/v1";

/// Parses pointers, separated by spaces, on first use.
///
/// A pointer that ends in `/-` keeps that the field is there, and nothing of it.
macro_rules! pointers {
    ($($pointers:literal)*) => {{
        static PARSED: std::sync::LazyLock<Vec<Pointer>> = std::sync::LazyLock::new(|| {
            [$($pointers),*].iter().flat_map(|line| line.split(' ')).filter_map(Pointer::parse).collect()
        });
        &PARSED[..]
    }};
}

pub(super) use pointers;

/// What a dump keeps, which must cover all that `raw` reads.
pub(super) fn kept_of(kind: Kind) -> &'static [Pointer] {
    match kind {
        Kind::NodePool => pointers!("/metadata /spec /status/conditions"),
        Kind::Node | Kind::NodeClaim => pointers!(
            "/metadata/uid /metadata/labels /metadata/annotations /metadata/creationTimestamp /metadata/deletionTimestamp"
            "/spec/providerID /spec/taints /spec/startupTaints /spec/unschedulable /spec/nodeClassRef /spec/expireAfter"
            "/spec/terminationGracePeriod /status/allocatable /status/capacity /status/nodeInfo/kubeletVersion"
            "/status/providerID /status/imageID /status/nodeName /status/lastPodEventTime /status/conditions/*/type /status/conditions/*/status"
            "/status/conditions/*/reason /status/conditions/*/message /status/conditions/*/lastTransitionTime"
        ),
        Kind::Pod => pointers!(
            "/metadata/labels /metadata/annotations /metadata/creationTimestamp /metadata/deletionTimestamp"
            "/metadata/deletionGracePeriodSeconds /metadata/ownerReferences/*/apiVersion /metadata/ownerReferences/*/kind"
            "/metadata/ownerReferences/*/name /metadata/ownerReferences/*/controller"
            "/spec/nodeName /spec/priority /spec/priorityClassName /spec/terminationGracePeriodSeconds /spec/resources"
            "/spec/overhead /spec/tolerations /spec/nodeSelector /spec/affinity /spec/hostNetwork /spec/topologySpreadConstraints"
            "/spec/containers/*/name /spec/containers/*/resources /spec/containers/*/ports /spec/initContainers/*/name"
            "/spec/initContainers/*/resources /spec/initContainers/*/ports /spec/initContainers/*/restartPolicy"
            "/spec/volumes/*/persistentVolumeClaim/claimName /spec/volumes/*/ephemeral/- /spec/resourceClaims/*/- /spec/schedulingGates"
            "/status/phase /status/startTime /status/conditions/*/type /status/conditions/*/status /status/conditions/*/lastTransitionTime"
            "/status/containerStatuses/*/name /status/containerStatuses/*/resources/requests"
            "/status/initContainerStatuses/*/name /status/initContainerStatuses/*/resources/requests"
        ),
        Kind::PodDisruptionBudget => pointers!(
            "/spec /status/disruptionsAllowed /status/expectedPods /status/currentHealthy /status/desiredHealthy"
        ),
        Kind::Event => pointers!(
            "/metadata/creationTimestamp /firstTimestamp /lastTimestamp /deprecatedFirstTimestamp /deprecatedLastTimestamp"
            "/eventTime /series/lastObservedTime"
        ),
        Kind::PersistentVolume => {
            pointers!("/metadata/labels /spec/nodeAffinity /spec/local/- /spec/hostPath/-")
        }
        Kind::PersistentVolumeClaim => {
            pointers!("/metadata/deletionTimestamp /spec/volumeName /spec/accessModes")
        }
        Kind::EC2NodeClass => pointers!(
            "/metadata/annotations/karpenter.k8s.aws~1ec2nodeclass-hash /metadata/annotations/karpenter.k8s.aws~1ec2nodeclass-hash-version"
        ),
        Kind::DaemonSet => pointers!(
            "/spec/template/spec/resources /spec/template/spec/overhead /spec/template/spec/tolerations /spec/template/spec/nodeSelector"
            "/spec/template/spec/affinity/nodeAffinity /spec/template/spec/hostNetwork /spec/template/spec/resourceClaims/*/-"
            "/spec/template/spec/containers/*/resources /spec/template/spec/containers/*/ports /spec/template/spec/initContainers/*/resources"
            "/spec/template/spec/initContainers/*/ports /spec/template/spec/initContainers/*/restartPolicy"
        ),
        Kind::NodeOverlay => {
            pointers!("/spec /status/conditions/*/type /status/conditions/*/status")
        }
        Kind::Deployment => pointers!("/spec/replicas /spec/minReadySeconds /spec/strategy"),
        Kind::Service => pointers!("/spec/selector"),
        Kind::Gate => pointers!("/spec /guard"),
        Kind::ConfigMap => pointers!("/data/history.json /binaryData/older.json.gz"),
        _ => &[],
    }
}

/// Whether a dump has objects of this kind that lack fields.
pub(super) fn cuts_down(query: &ObjectQuery) -> bool {
    let type_name = TypeName { api_version: query.api_version.clone(), kind: query.kind.clone() };
    matches!(type_name.meaning(Purpose::Plan), Ok(Meaning::Ours(_)))
}
