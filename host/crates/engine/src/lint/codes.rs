//! The codes of the findings.

use super::Severity;

/// A kind of finding.
#[derive(Clone, Copy)]
pub(crate) struct Code {
    pub(crate) name: &'static str,
    pub(crate) severity: Severity,
    pub(crate) meaning: &'static str,
}

macro_rules! codes {
    ($($constant:ident = $name:literal, $severity:ident, $meaning:literal;)*) => {
        $(pub(super) const $constant: Code = Code { name: $name, severity: Severity::$severity, meaning: $meaning };)*
        pub(crate) const CODES: [Code; [$($name),*].len()] = [$($constant),*];
    };
}

codes! {
    REJECTED_NODEPOOL = "rejected-nodepool", Error,
        "The API server refuses this NodePool.";
    MISPLACED_FIELD = "misplaced-field", Error,
        "A NodePool has a key that the API server refuses or drops.";
    REJECTED_NODECLASS = "rejected-nodeclass", Error,
        "This release's EC2NodeClass lacks a key, so the API server refuses or drops it.";
    UNREADABLE_FILE = "unreadable-file", Error,
        "A file with one of Karpenter's objects cannot be read.";
    REJECTED_CONFIG = "rejected-config", Error, "mortise cannot load this config or policy.";
    INVALID_SCHEDULE = "invalid-schedule", Error,
        "Karpenter cannot parse a budget, so the pool stops.";
    SCHEDULE_NEVER_FIRES = "schedule-never-fires", Error,
        "A schedule never fires, so its budget is always active.";
    INVALID_SHUTDOWN = "invalid-shutdown", Error,
        "No kubelet starts with these shutdown settings.";
    NEEDS_NEWER_KARPENTER = "needs-newer-karpenter", Warning,
        "Only some releases of Karpenter take this object.";
    OLD_API = "old-api", Warning,
        "An object of an API from before Karpenter 1.0 was not checked.";
    UNREAD_TEMPLATE = "unread-template", Warning,
        "A template, or a broken file of other objects, was not checked.";
    NO_SHUTDOWN_GRACE = "no-shutdown-grace", Warning,
        "A priority group gets no time in a shutdown.";
    DROPPED_SETTING = "dropped-setting", Warning,
        "A shutdown setting never reaches the kubelet.";
    UNLIMITED_REASON = "unlimited-reason", Warning,
        "At some times, every node of the pool may go at once.";
    ALWAYS_BLOCKED = "always-blocked", Warning,
        "A reason never has a limit above 0.";
    IGNORED_ANNOTATION = "ignored-annotation", Warning,
        "Karpenter does not read this annotation.";
    OVERLAPPING_PDBS = "overlapping-pdbs", Warning,
        "Several PDBs select one pod, so it cannot be evicted.";
    BLOCKING_PDB = "blocking-pdb", Warning,
        "A PDB never allows an eviction.";
    DRAIN_WITHOUT_DEADLINE = "drain-without-deadline", Warning,
        "A protected pod can hold a drain for ever.";
    GRACE_PERIOD_MISMATCH = "grace-period-mismatch", Warning,
        "A NodeClaim lacks its pool's terminationGracePeriod.";
    IGNORED_LABEL = "ignored-label", Warning,
        "mortise/start-first or mortise/ask-first is written in a way that mortise does not read.";
    CANNOT_START_FIRST = "cannot-start-first", Warning, "A pod has the label mortise/start-first, and its successor cannot start first.";
    DRIFT_OVERRIDES_PROTECTION = "drift-overrides-protection", Note,
        "Drift will start although a pod is protected.";
    REDUNDANT_BUDGET = "redundant-budget", Note,
        "A budget changes nothing.";
}
