//! The words for which release of Karpenter an answer follows.

use std::fmt::{Display, Formatter, Result};

use crate::karpenter::{Karpenter, NEWEST, Source};

impl Display for Karpenter {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if self.is_past_newest() {
            write!(f, "Karpenter {NEWEST} in place of {}, ", self.version)?;
        } else {
            write!(f, "Karpenter {}, ", self.version)?;
        }
        match (self.source, &self.leader, &self.proof) {
            (Source::Flag, ..) => f.write_str("as --karpenter-version says"),
            (Source::Config, ..) => f.write_str("as the config says"),
            (Source::Pod, Some(leader), _) => {
                write!(f, "as the image of the Pod {} says", leader.pod)
            }
            (_, _, Some(proof)) => write!(f, "assumed because {proof}"),
            (_, Some(leader), _) => {
                write!(f, "assumed because the image {} has no version as its tag", leader.image)
            }
            _ => f.write_str("assumed; name yours with --karpenter-version"),
        }
    }
}

/// Returns the line that names the release, which the text of every command has.
pub(super) fn rules_of(karpenter: &Karpenter) -> String {
    format!("Rules of {karpenter}")
}
