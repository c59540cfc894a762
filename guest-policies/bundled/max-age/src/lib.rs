//! Expiry that obeys budgets, PDBs and windows.

use mortise_sdk::{
    Duration, Error, Evaluation, Node, Policy, Proposals, Registration, Result, Seconds,
    format_time,
};
use schemars::JsonSchema;
use serde::Deserialize;

const REASON: &str = "MaxAge";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("examples" = [{"age": "7d", "jitter": "12h"}]))]
struct MaxAge {
    /// The age at which a NodeClaim is replaced.
    age: Duration,
    /// Up to this much comes off each node's limit, so that nodes of one age go at different times.
    #[serde(default)]
    jitter: Duration,
}

impl Policy for MaxAge {
    type Settings = Self;

    fn configure(settings: Self, registration: &Registration) -> Result<Self> {
        if settings.jitter > settings.age {
            let message =
                format!("\"{}\" is more than the age of {}", settings.jitter, settings.age);
            return Err(Error::setting("/jitter", message));
        }
        registration.propose(REASON);
        registration.keep_no_notes();
        Ok(settings)
    }

    fn reasons(&mut self, evaluation: &Evaluation, node: &Node, proposals: &Proposals) -> Result {
        let created = node.created_at().ok_or("its NodeClaim has no creationTimestamp")?;
        let limit = Duration(self.age.0 - self.jitter_of(node));
        let due = created + limit.0;
        // The message does not change with the clock, so the host can keep this answer.
        if evaluation.has_passed(due) {
            proposals.propose(REASON, &format!("over {limit} old since {}", format_time(due)));
        } else {
            proposals.ask_again_at(due);
        }
        Ok(())
    }
}

impl MaxAge {
    /// Hashes the NodeClaim's name with FNV-1a, which unlike the standard hasher is the same in
    /// every release of Rust. So a node's limit never changes.
    fn jitter_of(&self, node: &Node) -> Seconds {
        if self.jitter.0 == 0 {
            return 0;
        }
        let name = node.claim_name().unwrap_or_default();
        let hash = name.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        (hash % (self.jitter.0.unsigned_abs() + 1)).cast_signed()
    }
}

mortise_sdk::export!(MaxAge);
