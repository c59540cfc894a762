//! What the controller relies on Karpenter to do, tried by hand and with no mortise.

use crate::support::api::*;
use crate::support::karpenter::*;
use crate::support::site::HOLD;
use crate::support::*;

const HASH: &str = "karpenter.sh/nodepool-hash";

/// Karpenter looks for drift every 10 s.
const TWO_PASSES: u64 = 25;

#[test]
#[ignore = "needs KARPENTER_BIN"]
fn another_hash_is_drift_that_can_be_undone_and_that_a_hold_stops() {
    with_karpenter(|karpenter| {
        let api = &karpenter.api;
        let objects = [
            Karpenter::pool("general", &["2"], json!([])),
            Karpenter::deployment("web", 1, "1500m"),
        ];
        let claim = &karpenter.launch(objects, 1)[0];
        let is_drifted = || has_condition(&karpenter.current(claim).unwrap(), "Drifted");
        api.annotate(NODES, node_of(claim), HOLD, Some("true"));
        api.annotate(CLAIMS, name(claim), HASH, Some("other"));
        eventually("it drifts", is_drifted);
        api.annotate(CLAIMS, name(claim), HASH, annotation(claim, HASH));
        eventually("the drift clears", || !is_drifted());

        api.annotate(CLAIMS, name(claim), HASH, Some("other"));
        throughout(TWO_PASSES + 20, "the hold keeps it", || karpenter.is_untouched(claim));
        assert_eq!(annotation(&karpenter.current(claim).unwrap(), HASH), Some("other"));
        api.annotate(NODES, node_of(claim), HOLD, None);
        eventually("it is deleted", || {
            karpenter.current(claim).is_none_or(|claim| is_deleted(&claim))
        });
        let others = api.list(CLAIMS).into_iter().filter(|other| name(other) != name(claim));
        assert_eq!(
            others.map(|other| has_condition(&other, "Initialized")).collect::<Vec<_>>(),
            [true]
        );
    });
}
