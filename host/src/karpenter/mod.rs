//! Which Karpenter a cluster runs, and what that release does.
//!
//! The rules ask for a behaviour by its name, and never compare version numbers.

pub(crate) mod labels;
mod options;
mod providers;
mod releases;
mod version;

use std::sync::Arc;

pub(crate) use options::{FeatureGate, Options, Replica};
pub(crate) use providers::{
    AUTO_MODE_EXPIRE_AFTER, AUTO_MODE_GRACE_PERIOD, PREEMPTION, Provider, RepairPolicy,
};
pub(crate) use releases::{Behaviour, NEWEST};
pub use version::{Version, VersionError};

/// The Karpenter whose rules an answer follows. It displays as a sentence for people.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Karpenter {
    /// As its image is tagged.
    pub version: Version,
    /// How that is known.
    pub source: Source,
    /// The Pod that leads, as far as the input tells.
    pub(crate) leader: Option<Replica>,
    /// What in the objects shows that it is later than the one that is otherwise assumed.
    pub(crate) proof: Option<Arc<str>>,
    options: Options,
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
    /// Nothing tells it.
    Assumed,
}

/// What the user says of Karpenter, which comes before what the cluster shows.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Stated {
    pub(crate) flag: Option<Version>,
    pub(crate) config: Options,
}

/// What a cluster shows of its Karpenter.
#[derive(Debug, Clone, Default)]
pub(crate) struct Evidence {
    /// The likeliest leader first.
    pub(crate) replicas: Vec<Replica>,
    /// What the user said when the dump was made.
    pub(crate) named: Option<(Version, Source)>,
    pub(crate) provider: Provider,
    /// An object that only a release with this behaviour would have, in words.
    pub(crate) proof: Option<(Behaviour, Arc<str>)>,
}

impl Karpenter {
    pub(crate) fn of(stated: &Stated, evidence: &Evidence) -> Result<Self, VersionError> {
        Self::led_by(evidence.replicas.first(), stated, evidence)
    }

    /// During an upgrade: the other versions that run, each as it would be if it took the lead.
    pub(crate) fn others(&self, stated: &Stated, evidence: &Evidence) -> Vec<Self> {
        let mut others: Vec<Self> = Vec::new();
        for replica in evidence.replicas.iter().filter(|each| each.options.version.is_some()) {
            let other = Self::led_by(Some(replica), stated, evidence).ok();
            let is_new = |other: &Self| {
                others.iter().chain([self]).all(|known| known.version != other.version)
            };
            others.extend(other.filter(is_new));
        }
        others
    }

    fn led_by(
        leader: Option<&Replica>,
        stated: &Stated,
        Evidence { named, provider, proof, .. }: &Evidence,
    ) -> Result<Self, VersionError> {
        let of_pod = leader.map(|leader| leader.options).unwrap_or_default();
        let told = [
            (stated.flag, Source::Flag),
            (stated.config.version, Source::Config),
            named.map_or((None, Source::Flag), |(version, source)| (Some(version), source)),
            (of_pod.version, Source::Pod),
        ];
        let told = told.into_iter().find_map(|(version, source)| Some((version?, source)));
        let proof = proof.as_ref().filter(|(behaviour, _)| {
            told.is_none() && !behaviour.is_in(releases::ASSUMED.release())
        });
        let assumed = proof.map_or(releases::ASSUMED, |(behaviour, _)| behaviour.introduced());
        let (version, source) = told.unwrap_or((assumed, Source::Assumed));
        let core = provider.core_of(version);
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

    /// Whether the gate has to refuse its taint, since it would not try again after a later refusal.
    pub(crate) fn is_gated_by_taint(&self) -> bool {
        !self.does(Behaviour::RetriesRefusedStart)
    }

    pub(crate) fn is_assumed(&self) -> bool {
        self.source == Source::Assumed
    }

    pub(crate) fn is_past_newest(&self) -> bool {
        self.version.release() > NEWEST.release()
    }

    /// The version of its Pod, where the user has named another.
    pub(crate) fn contradicted_by_pod(&self) -> Option<Version> {
        self.leader.as_ref()?.options.version.filter(|running| !running.agrees_with(self.version))
    }

    /// `None` where neither the config nor a Pod tells.
    pub(crate) fn gate(&self, gate: FeatureGate) -> Option<bool> {
        self.options.gate(gate)
    }

    /// For the gates that are off by default.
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
