//! What people have asked of the controller: who and why, and the requests for replacement on NodeClaims.

use serde::{Deserialize, Serialize};

use super::{Node, Text};
use crate::time::Time;

pub(crate) const REQUESTED: &str = "mortise/requested";

/// Who has asked for a pause or a replacement, and why. It displays as words for people.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// The user's name. It is empty where the annotation was set by hand.
    pub by: Text,
    /// In the person's own words.
    pub why: Text,
    /// When it was made.
    pub since: Option<Time>,
}

impl Request {
    /// Text that is not ours was written by hand, and is the reason.
    pub(super) fn by_hand(why: &str) -> Self {
        Self { why: why.into(), ..Self::default() }
    }
}

pub(super) fn unless_off(annotation: Option<&str>) -> Option<&str> {
    annotation.filter(|text| *text != "false")
}

impl Node {
    /// A person's request to replace it.
    pub(crate) fn request(&self) -> Option<Request> {
        let text =
            self.state().has_request.then(|| unless_off(self.claim_annotation(REQUESTED)))??;
        Some(serde_json::from_str(text).unwrap_or_else(|_| Request::by_hand(text)))
    }

    /// Whether it has a request that counts.
    pub(crate) fn is_requested(&self) -> bool {
        self.request().is_some() && !self.is_ignored()
    }
}
