//! What people have asked of the controller: who and why, and the requests for replacement on NodeClaims.

use serde::{Deserialize, Serialize};

use super::{Node, Text};
use crate::time::Time;

#[doc(hidden)]
pub const REQUESTED: &str = "mortise/requested";

/// Who has asked for a pause or a replacement, and why. It displays as words for people.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// The user's name. It is empty where the annotation was set by hand.
    pub by: Text,
    /// The reason, in the person's own words.
    pub why: Text,
    /// When the request was made.
    pub since: Option<Time>,
}

impl Request {
    #[doc(hidden)]
    pub fn new(by: Text, why: &str, since: Time) -> Self {
        Self { by, why: why.into(), since: Some(since) }
    }

    /// Takes the text of an annotation that is not our JSON. A person wrote it by hand, so it is
    /// the reason.
    pub(super) fn by_hand(why: &str) -> Self {
        Self { why: why.into(), ..Self::default() }
    }
}

/// The value of an annotation, unless that is `false`, which turns the annotation off.
pub(super) fn unless_off(annotation: Option<&str>) -> Option<&str> {
    annotation.filter(|text| *text != "false")
}

impl Node {
    /// A person's request to replace the node.
    #[doc(hidden)]
    pub fn request(&self) -> Option<Request> {
        if !self.state().has_request {
            return None;
        }
        let text = unless_off(self.claim_annotation(REQUESTED))?;
        Some(serde_json::from_str(text).unwrap_or_else(|_| Request::by_hand(text)))
    }

    /// Whether the node has a request that counts. One on an ignored node does not.
    #[doc(hidden)]
    pub fn is_requested(&self) -> bool {
        self.request().is_some() && !self.is_ignored()
    }
}
