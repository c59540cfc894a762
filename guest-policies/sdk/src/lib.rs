//! Write a mortise plugin in Rust: implement [`Policy`], and call [`export!`].
//!
//! ```
//! use mortise_sdk::{Evaluation, Node, Policy, Registration, Result, Ruling};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! #[serde(deny_unknown_fields)]
//! struct Pinned {
//!     /// Nodes with this label are not consolidated.
//!     label: String,
//! }
//!
//! impl Policy for Pinned {
//!     type Settings = Self;
//!
//!     fn configure(settings: Self, registration: &Registration) -> Result<Self> {
//!         registration.veto("Underutilized");
//!         Ok(settings)
//!     }
//!
//!     fn veto(&mut self, _: &Evaluation, node: &Node, _: &str, ruling: &Ruling) -> Result {
//!         if node.label(&self.label).is_some() {
//!             ruling.deny("the node is pinned", None);
//!         }
//!         Ok(())
//!     }
//! }
//!
//! mortise_sdk::export!(Pinned);
//! ```
//!
//! Build it as a `cdylib` for `wasm32-unknown-unknown` or `wasm32-wasip2`. Times and durations
//! are seconds. Everything that reads the cluster calls the host, so it only runs inside mortise.

#![deny(missing_docs)]

mod adapter;
mod error;
mod settings;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "full-plugin",
        pub_export_macro: true,
        export_macro_name: "export_bindings",
        default_bindings_module: "::mortise_sdk::bindings",
    });
}

pub use adapter::{Adapter, Package};
pub use bindings::mortise::plugin::answers::{Checklist, Proposals, Rating, Ruling};
pub use bindings::mortise::plugin::cluster::{
    Command, Condition, Disruption, Evaluation, Launch, Node, Owner, Pod, PodQuery, Pool, Rollout,
    Selector, Taint, Trouble, parse_quantity,
};
pub use bindings::mortise::plugin::facts::{Fact, Value};
pub use bindings::mortise::plugin::log::{debug, warn};
pub use bindings::mortise::plugin::setup::Registration;
pub use bindings::mortise::plugin::time::{
    Seconds, Timestamp, Window, day_bounds, format_duration, format_time, parse_duration,
    parse_time,
};
pub use error::{Error, Result};
pub use settings::{Duration, Percent, Reasons, Share};

impl Pod {
    /// Returns `namespace/name`, for messages.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace(), self.name())
    }
}

impl Fact {
    /// The string at a pointer.
    pub fn text(&self, pointer: &str) -> Option<String> {
        if let Value::Text(text) = self.get(pointer)? { Some(text) } else { None }
    }

    /// The number at a pointer, whole or not.
    pub fn number(&self, pointer: &str) -> Option<f64> {
        match self.get(pointer)? {
            Value::Integer(number) => Some(number as f64),
            Value::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The pointers to the items of the list at a pointer.
    pub fn each(&self, pointer: &str) -> impl Iterator<Item = String> {
        let length = if let Some(Value::Items(length)) = self.get(pointer) { length } else { 0 };
        (0..length).map(move |index| format!("{pointer}/{index}"))
    }
}

/// A policy. Implement the hooks that [`Self::configure`] registers, and leave the others.
///
/// Each planning pass gets a fresh value, so it may keep notes from one call to the next. One that
/// promises not to, with [`Registration::keep_no_notes`], is called far less often.
/// An error affects the node in hand. A panic voids all the plugin's answers in this plan.
/// A hook that is registered and not implemented gives an error for every node.
#[expect(unused_variables, reason = "the names document the hooks")]
pub trait Policy: Sized + 'static {
    /// The `settings` of the operator's config. Their JSON Schema is derived from this type,
    /// doc comments included.
    type Settings: serde::de::DeserializeOwned + schemars::JsonSchema;

    /// Takes the settings or refuses them, and registers what the policy does with them.
    fn configure(settings: Self::Settings, registration: &Registration) -> Result<Self>;

    /// Proposes reasons to replace a node. Called once for each managed node that is not leaving.
    fn reasons(&mut self, evaluation: &Evaluation, node: &Node, proposals: &Proposals) -> Result {
        Err("it registered a reason, and does not implement `reasons`".into())
    }

    /// Holds a node back. Called for each candidate in picking order, so `evaluation` shows the
    /// picks before it. Saying nothing allows the disruption.
    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &str,
        ruling: &Ruling,
    ) -> Result {
        Err("it registered a veto, and does not implement `veto`".into())
    }

    /// Scores a candidate from -100 to 100. A higher score goes sooner.
    fn score(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &str,
        rating: &Rating,
    ) -> Result {
        Err("it registered a score, and does not implement `score`".into())
    }

    /// Lists all that must happen before a node goes. Called in every plan for a node that is picked or
    /// leaving, and for one that only its pods' protection holds.
    fn prepare(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &str,
        checklist: &Checklist,
    ) -> Result {
        Err("it registered a preparation, and does not implement `prepare`".into())
    }
}

/// Makes a [`Policy`] the plugin of this crate, with the name, version and description in its
/// `Cargo.toml`.
#[macro_export]
macro_rules! export {
    ($policy:ty) => {
        const _: () = {
            struct ThisPackage;

            impl $crate::Package for ThisPackage {
                type Policy = $policy;
                const NAME: &'static str = env!("CARGO_PKG_NAME");
                const VERSION: &'static str = env!("CARGO_PKG_VERSION");
                const SUMMARY: &'static str = env!("CARGO_PKG_DESCRIPTION");
            }

            type Exported = $crate::Adapter<ThisPackage>;

            // Native linkers refuse the names of component exports.
            #[cfg(target_family = "wasm")]
    $crate::bindings::export_bindings!(Exported with_types_in $crate::bindings);
            #[cfg(not(target_family = "wasm"))]
            let _ = Exported::KEEP;
        };
    };
}
