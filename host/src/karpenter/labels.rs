//! The labels of nodes that mean something to Karpenter.

pub(crate) const NODE_POOL: &str = "karpenter.sh/nodepool";
pub(crate) const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub(crate) const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";
pub(super) const GPU_PRESENT: &str = "nvidia.com/gpu.present";

/// Each provider's label for the CPUs of an instance type.
pub(crate) const CPUS: [&str; 4] = [
    "karpenter.k8s.aws/instance-cpu",
    "eks.amazonaws.com/instance-cpu",
    "karpenter.azure.com/sku-cpu",
    "karpenter.kwok.sh/instance-cpu",
];

/// Karpenter reads some older and some drivers' keys as the standard ones.
pub(crate) fn normalized(key: &str) -> &str {
    match key {
        "failure-domain.beta.kubernetes.io/zone"
        | "topology.ebs.csi.aws.com/zone"
        | "topology.ebs.csi.eks.amazonaws.com/zone"
        | "topology.disk.csi.azure.com/zone" => ZONE,
        "failure-domain.beta.kubernetes.io/region" => "topology.kubernetes.io/region",
        "beta.kubernetes.io/arch" => "kubernetes.io/arch",
        "beta.kubernetes.io/os" => "kubernetes.io/os",
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        other => other,
    }
}

/// Whether every release of its provider sets it on a new node.
pub(super) fn is_well_known(key: &str) -> bool {
    let standard = [
        ZONE,
        INSTANCE_TYPE,
        "topology.kubernetes.io/region",
        "kubernetes.io/arch",
        "kubernetes.io/os",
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

/// They tell where and how a machine is bought, and not what kind of machine it is.
pub(crate) const OFFERING: [&str; 3] = [ZONE, CAPACITY_TYPE, "topology.k8s.aws/zone-id"];

/// Where a node lacks one of these, it was left out of the dump.
pub(crate) fn is_on_every_node(key: &str) -> bool {
    [INSTANCE_TYPE, "kubernetes.io/arch", "kubernetes.io/os"].contains(&key)
}
