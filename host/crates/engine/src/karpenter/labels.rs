//! The labels of nodes that mean something to Karpenter.

#[doc(hidden)]
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub(crate) const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub(crate) const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
#[doc(hidden)]
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub(crate) const ZONE_ID: &str = "topology.k8s.aws/zone-id";
pub(crate) const ARCH: &str = "kubernetes.io/arch";
pub(crate) const OS: &str = "kubernetes.io/os";
pub(super) const GPU_PRESENT: &str = "nvidia.com/gpu.present";

/// Each provider's label for the CPUs of an instance type.
pub(crate) const CPUS: [&str; 4] = [
    "karpenter.k8s.aws/instance-cpu",
    "eks.amazonaws.com/instance-cpu",
    "karpenter.azure.com/sku-cpu",
    "karpenter.kwok.sh/instance-cpu",
];

/// Maps some older keys, and some storage drivers' keys, to the standard ones, as Karpenter does.
pub(crate) fn normalized(key: &str) -> &str {
    match key {
        "failure-domain.beta.kubernetes.io/zone"
        | "topology.ebs.csi.aws.com/zone"
        | "topology.ebs.csi.eks.amazonaws.com/zone"
        | "topology.disk.csi.azure.com/zone" => ZONE,
        "failure-domain.beta.kubernetes.io/region" => "topology.kubernetes.io/region",
        "beta.kubernetes.io/arch" => ARCH,
        "beta.kubernetes.io/os" => OS,
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        other => other,
    }
}

/// Whether every release of the label's provider sets the label on a new node.
pub(super) fn is_well_known(key: &str) -> bool {
    let standard = [
        ZONE,
        INSTANCE_TYPE,
        "topology.kubernetes.io/region",
        ARCH,
        OS,
        "node.kubernetes.io/windows-build",
    ];
    let domains = [
        "karpenter.sh",
        "karpenter.k8s.aws",
        "karpenter.azure.com",
        "karpenter.kwok.sh",
        "topology.k8s.aws",
        "kubernetes.azure.com",
    ];
    let of_auto_mode = ["instance-", "capacity-", "compute-type", "nodeclass"];
    match key.split_once('/') {
        Some(("eks.amazonaws.com", name)) => {
            of_auto_mode.iter().any(|start| name.starts_with(start))
        }
        Some((domain, _)) => domains.contains(&domain) || standard.contains(&key),
        None => false,
    }
}

/// Whether a well-known label is a trait of the instance type, and not of the pool, its node class,
/// the region or the offering.
pub(crate) fn is_of_instance_type(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key);
    let is_of_provider = name.starts_with("instance-") || name.starts_with("sku-");
    is_on_every_node(key) || is_of_provider && name != "instance-tenancy" && is_well_known(key)
}

/// Whether every real node has this label, so that its absence means that the input left it out.
pub(crate) fn is_on_every_node(key: &str) -> bool {
    [INSTANCE_TYPE, ARCH, OS].contains(&key)
}
