//! Which Karpenter a cluster runs, and what that release does.
//!
//! The rules ask for a behaviour by its name, and never compare version numbers.

#[doc(hidden)]
pub mod labels;
mod options;
mod providers;
mod releases;
mod version;

use std::sync::Arc;

pub use options::{FeatureGate, Options, Replica};
pub(crate) use providers::{
    AUTO_MODE_EXPIRE_AFTER, AUTO_MODE_GRACE_PERIOD, PREEMPTION, Provider, RepairPolicy,
};
pub(crate) use releases::{Behaviour, NEWEST};
pub use version::{Version, VersionError};

/// The Karpenter whose rules an answer follows. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Karpenter {
    /// The version that its image is tagged with.
    pub version: Version,
    /// How the version is known.
    pub source: Source,
    /// The Pod that leads, as far as the input tells.
    pub(crate) leader: Option<Replica>,
    /// What in the cluster's objects shows that the release is later than the one that is otherwise
    /// assumed.
    pub(crate) proof: Option<Arc<str>>,
    options: Options,
    /// The release of Karpenter's core that the image is built on, or the newest that mortise
    /// knows.
    core: version::Release,
}

/// How Karpenter's version is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// From `--karpenter-version`, or [`Planner::karpenter_version`](crate::Planner::karpenter_version).
    Flag,
    /// From the config's `karpenter.version`.
    Config,
    /// From the image of its Pod.
    Pod,
    /// Nothing tells the version, so it is assumed.
    Assumed,
}

/// What the user says of Karpenter, which comes before what the cluster shows.
#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct Stated {
    pub flag: Option<Version>,
    pub config: Options,
    /// Karpenter's name as a user of the API server.
    pub user: Option<Arc<str>>,
}

impl Stated {
    /// Returns the user whose evictions the guard refuses.
    pub(crate) fn user(&self, evidence: &Evidence) -> Arc<str> {
        let of_pod = || {
            let replica = evidence.replicas.first()?;
            let (namespace, _) = replica.pod.split_once('/')?;
            Some(format!("system:serviceaccount:{namespace}:{}", replica.account.as_ref()?).into())
        };
        self.user
            .clone()
            .or_else(of_pod)
            .unwrap_or("system:serviceaccount:kube-system:karpenter".into())
    }
}

/// What a cluster shows of its Karpenter.
#[derive(Debug, Clone, Default)]
#[doc(hidden)]
pub struct Evidence {
    /// The Pods that run Karpenter, the likeliest leader first.
    pub(crate) replicas: Vec<Replica>,
    /// The version that the user named when the dump was made.
    pub(crate) named: Option<(Version, Source)>,
    pub(crate) provider: Provider,
    /// A behaviour that some object proves, and a description of that object.
    pub(crate) proof: Option<(Behaviour, Arc<str>)>,
}

impl Karpenter {
    #[doc(hidden)]
    pub fn of(stated: &Stated, evidence: &Evidence) -> Result<Self, VersionError> {
        Self::led_by(evidence.replicas.first(), stated, evidence)
    }

    /// The other versions that run during an upgrade, each as it would be if it took the lead.
    pub(crate) fn others(&self, stated: &Stated, evidence: &Evidence) -> Vec<Self> {
        let mut others: Vec<Self> = Vec::new();
        for replica in &evidence.replicas {
            if replica.options.version.is_some()
                && let Ok(other) = Self::led_by(Some(replica), stated, evidence)
                && others.iter().chain([self]).all(|known| known.version != other.version)
            {
                others.push(other);
            }
        }
        others
    }

    fn led_by(
        leader: Option<&Replica>,
        stated: &Stated,
        evidence: &Evidence,
    ) -> Result<Self, VersionError> {
        let of_pod = leader.map(|leader| leader.options).unwrap_or_default();
        let told = (stated.flag.map(|version| (version, Source::Flag)))
            .or(stated.config.version.map(|version| (version, Source::Config)))
            .or(evidence.named)
            .or(of_pod.version.map(|version| (version, Source::Pod)));
        // A proof matters only if nothing tells the version, and the assumed one would contradict it.
        let proof = evidence.proof.as_ref().filter(|(behaviour, _)| {
            told.is_none() && !behaviour.is_in(releases::ASSUMED.release())
        });
        let assumed = proof.map_or(releases::ASSUMED, |(behaviour, _)| behaviour.introduced());
        let (version, source) = told.unwrap_or((assumed, Source::Assumed));
        let core = evidence.provider.core_of(version);
        if core < (1, 0, 0) {
            return Err(VersionError::TooOld(version));
        }
        Ok(Self {
            version,
            source,
            leader: leader.cloned(),
            proof: proof.map(|(_, words)| words.clone()),
            options: stated.config.or(of_pod),
            core: core.min(NEWEST.release()),
        })
    }

    pub(crate) fn does(&self, behaviour: Behaviour) -> bool {
        behaviour.is_in(self.core)
    }

    /// Whether the Gate has to refuse Karpenter's taint. Such a release does not try a node again
    /// if a later step is refused.
    #[doc(hidden)]
    pub fn is_gated_by_taint(&self) -> bool {
        !self.does(Behaviour::RetriesRefusedStart)
    }

    #[doc(hidden)]
    pub fn is_assumed(&self) -> bool {
        self.source == Source::Assumed
    }

    pub(crate) fn is_past_newest(&self) -> bool {
        self.version.release() > NEWEST.release()
    }

    /// The version of Karpenter's Pod, if the user has named another.
    pub(crate) fn contradicted_by_pod(&self) -> Option<Version> {
        self.leader.as_ref()?.options.version.filter(|running| !running.agrees_with(self.version))
    }

    /// Whether a feature gate is on, or `None` if neither the config nor a Pod tells.
    pub(crate) fn gate(&self, gate: FeatureGate) -> Option<bool> {
        self.options.gate(gate)
    }

    /// Whether a feature gate that is off by default has been turned on.
    pub(crate) fn is_on(&self, gate: FeatureGate) -> bool {
        self.gate(gate) == Some(true)
    }

    pub(crate) fn uses_reservations(&self) -> bool {
        let default = self.does(Behaviour::ReservedCapacityByDefault);
        self.does(Behaviour::ReservedCapacity)
            && self.gate(FeatureGate::ReservedCapacity).unwrap_or(default)
    }

    /// Whether a new NodeClaim may have fewer values than `minValues` asks for.
    pub(crate) fn relaxes_min_values(&self) -> bool {
        self.does(Behaviour::MinValuesPolicy) && self.options.relaxes_min_values == Some(true)
    }

    /// Whether it repairs the nodes of a provider. EKS Auto Mode always does.
    pub(crate) fn repairs(&self, provider: Provider) -> bool {
        self.does(Behaviour::Repair)
            && (provider == Provider::AutoMode || self.is_on(FeatureGate::NodeRepair))
    }

    pub(crate) fn repairs_gracefully(&self) -> bool {
        self.does(Behaviour::GracefulRepair) && self.options.legacy_node_repair != Some(true)
    }

    /// Whether its scheduler refuses to place a pod that has a resource claim.
    pub(crate) fn ignores_dra_requests(&self) -> bool {
        self.does(Behaviour::IgnoreDraRequests) && self.options.ignore_dra_requests != Some(false)
    }

    /// Whether the provider sets a label on a new node, so that a NodePool need not name it.
    pub(crate) fn is_well_known(&self, key: &str) -> bool {
        labels::is_well_known(key)
            || key == labels::GPU_PRESENT && self.does(Behaviour::GpuPresentLabel)
    }

    pub(crate) fn repair_policies(
        &self,
        provider: Provider,
    ) -> impl Iterator<Item = &'static RepairPolicy> + use<> {
        provider.repair_policies(self.core.1)
    }

    /// Whether it tries pods' soft constraints as if they were hard.
    pub(crate) fn respects_preferences(&self) -> bool {
        !self.does(Behaviour::PreferencePolicy) || self.options.ignores_preferences != Some(true)
    }
}
