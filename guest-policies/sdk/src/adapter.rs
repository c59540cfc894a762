//! Serves the WIT exports from a [`Policy`].

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use crate::bindings::exports::mortise::plugin::{plugin, prepare, reasons, score, veto};
use crate::bindings::mortise::plugin::log::last_words;
use crate::bindings::mortise::plugin::setup::Description;
use crate::{Checklist, Error, Evaluation, Node, Policy, Proposals, Rating, Registration, Ruling};

thread_local! {
    static CONFIGURED: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// What [`export!`](crate::export) knows of the crate that calls it.
#[doc(hidden)]
pub trait Package {
    type Policy: Policy;
    const NAME: &'static str;
    const VERSION: &'static str;
    const SUMMARY: &'static str;
}

#[doc(hidden)]
pub struct Adapter<P>(PhantomData<P>);

impl<P: Package> Adapter<P> {
    /// Native targets export nothing, so they refer to this to keep the policy from being dead code.
    pub const KEEP: fn(&Description) = <Self as plugin::Guest>::describe;

    /// Calls a hook of the configured policy. The interface has its errors as plain strings.
    fn ask(hook: impl FnOnce(&mut P::Policy) -> crate::Result) -> Result<(), String> {
        CONFIGURED.with_borrow_mut(|configured| {
            let policy = configured.as_mut().and_then(|policy| policy.downcast_mut());
            hook(policy.ok_or("it was not configured")?).map_err(|error| error.message)
        })
    }
}

impl<P: Package> plugin::Guest for Adapter<P> {
    fn describe(description: &Description) {
        report_panics();
        description.identify(P::NAME, P::VERSION);
        description.summary(P::SUMMARY);
        let schema = schemars::schema_for!(<P::Policy as Policy>::Settings);
        description.settings_schema(&schema.as_value().to_string());
    }

    fn configure(settings: String, registration: &Registration) -> Result<(), String> {
        report_panics();
        let policy =
            parse(&settings).and_then(|settings| P::Policy::configure(settings, registration));
        let policy = policy.map_err(|Error { message, setting }| {
            if let Some(pointer) = setting {
                registration.blame(&pointer);
            }
            message
        })?;
        CONFIGURED.set(Some(Box::new(policy)));
        Ok(())
    }
}

impl<P: Package> reasons::Guest for Adapter<P> {
    fn reasons(evaluation: &Evaluation, node: &Node, proposals: &Proposals) -> Result<(), String> {
        Self::ask(|policy| policy.reasons(evaluation, node, proposals))
    }
}

impl<P: Package> veto::Guest for Adapter<P> {
    fn veto(
        evaluation: &Evaluation,
        node: &Node,
        reason: String,
        ruling: &Ruling,
    ) -> Result<(), String> {
        Self::ask(|policy| policy.veto(evaluation, node, &reason, ruling))
    }
}

impl<P: Package> score::Guest for Adapter<P> {
    fn score(
        evaluation: &Evaluation,
        node: &Node,
        reason: String,
        rating: &Rating,
    ) -> Result<(), String> {
        Self::ask(|policy| policy.score(evaluation, node, &reason, rating))
    }
}

impl<P: Package> prepare::Guest for Adapter<P> {
    fn prepare(
        evaluation: &Evaluation,
        node: &Node,
        reason: String,
        checklist: &Checklist,
    ) -> Result<(), String> {
        Self::ask(|policy| policy.prepare(evaluation, node, &reason, checklist))
    }
}

/// Without WASI there is no standard error, and a panic would be a bare trap.
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| last_words(&panic.to_string())));
}

/// Decodes the settings. An error names the setting at fault by its JSON pointer.
fn parse<T: DeserializeOwned>(json: &str) -> crate::Result<T> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
        let mut pointer = String::new();
        for segment in error.path() {
            match segment {
                Segment::Seq { index } => pointer += &format!("/{index}"),
                Segment::Map { key } => {
                    pointer += &format!("/{}", key.replace('~', "~0").replace('/', "~1"));
                }
                _ => {}
            }
        }
        // serde_json adds a position to its message, in JSON that the operator never saw.
        let message = error.inner().to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        Error::setting(pointer, message)
    })
}
