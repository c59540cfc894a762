//! Makes the output of `mortise dump`: a note on the dump, the objects with only the fields that
//! `raw` reads, the facts and the catalog.

use std::fmt;

use serde_json::{Value, json};

use super::catalog::Document;
use super::dump_note::DumpNote;
use super::facts::FrozenFact;
use super::fields::cut_down;
use super::kinds::{API_VERSION, TypeName, kept_of, pointers};
use super::left_out::Line;
use super::raw::{Body, DERIVED, karpenters_settings};
use super::{Input, InputError};
use crate::cluster::{Cluster, Field, Kind, Pointer};
use crate::karpenter::Stated;
use crate::text::to_json_line;
use crate::time::Time;

/// Cuts one object down for a dump. `body` is `None` for the history, and `fields` are those that
/// plugins read.
pub(super) fn line(
    type_name: &TypeName,
    kind: Kind,
    whole: &Value,
    body: Option<&Body>,
    fields: &[Field],
) -> Line {
    // Some objects keep more fields than their kind does. Where the rules read a field that may hold
    // secrets, the dump has only what was derived from it.
    let (more, derived) = match body {
        Some(Body::Event(event))
            if event.notice.is_some() || event.report.is_some() || event.shift_change.is_some() =>
        {
            (
                pointers!(
                    "/reason /message /note /involvedObject /regarding /source /deprecatedSource /reportingComponent /reportingController"
                ),
                None,
            )
        }
        Some(Body::Pod(pod)) if pod.replica.is_some() => (
            pointers!("/spec/containers/*/image"),
            Some(json!({"settings": karpenters_settings(whole)})),
        ),
        Some(Body::Pod(pod)) if pod.opted_in.is_some() => {
            (pointers!("/metadata/ownerReferences/*/uid"), None)
        }
        Some(Body::NodeClass(class)) => (
            &[][..],
            Some(
                json!({"shutdown": class.declaration, "sizing": class.sizing, "images": class.images}),
            ),
        ),
        // The template's digest covers annotations whose values the dump may leave out.
        Some(Body::NodePool(pool)) if pool.template_annotations.iter().len() > 0 => {
            (&[][..], Some(json!({"templateDigest": pool.template_digest})))
        }
        Some(Body::Node(node))
            if node.is_hold_taken_over || node.is_cordon_taken_over || node.cordon.is_some() =>
        {
            let derived = json!({"isHoldTakenOver": node.is_hold_taken_over, "isCordonTakenOver": node.is_cordon_taken_over, "cordon": node.cordon});
            (&[][..], Some(derived))
        }
        _ => (&[][..], None),
    };
    let of_unready = match body {
        Some(Body::Pod(pod)) if pod.why_unready.is_some() => pointers!(
            "/status/conditions/*/message /status/containerStatuses/*/state/waiting/reason /status/initContainerStatuses/*/state/waiting/reason"
        ),
        _ => &[],
    };
    let granted = fields.iter().filter(|field| field.kind == kind).map(|field| &field.pointer);
    let granted = Vec::from_iter(granted);
    let identity = pointers!("/metadata/name /metadata/namespace /metadata/resourceVersion");
    let mut object = cut_down(
        whole,
        [identity, kept_of(kind), more, of_unready]
            .into_iter()
            .flatten()
            .chain(granted.iter().copied()),
    );
    if let Some(members) = object.as_object_mut() {
        if let Some(derived) = derived {
            members.insert(DERIVED.into(), derived);
        }
        members.extend([
            ("apiVersion".into(), json!(type_name.api_version)),
            ("kind".into(), json!(type_name.kind)),
        ]);
    }
    Line::of(object, &granted)
}

/// A cluster, cut down to what mortise reads. It displays as the JSON that [`Input`] takes.
#[derive(Debug)]
pub struct Dump {
    lines: Vec<String>,
    warnings: Vec<String>,
}

impl Dump {
    #[doc(hidden)]
    pub fn with_warnings(mut self, more: Vec<String>) -> Self {
        self.warnings.extend(more);
        self
    }

    /// What could not be read, and the facts that failed, as sentences for people.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The objects, each as one line of JSON.
    #[doc(hidden)]
    pub fn lines(&self) -> &[String] {
        &self.lines
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"{"apiVersion":"v1","kind":"List","items":["#)?;
        let mut separator = "\n";
        for line in &self.lines {
            write!(f, "{separator}{line}")?;
            separator = ",\n";
        }
        f.write_str("\n]}\n")
    }
}

impl Input {
    /// A NodePool that no plan can be made for is kept, since a bug report may be about just that.
    ///
    /// `kept_annotations` tells from the cluster which annotations' values to keep, beyond those of
    /// the rules.
    #[doc(hidden)]
    pub fn finish_dump<F: FnMut(&str) -> bool>(
        mut self,
        stated: &Stated,
        at: Time,
        kept_annotations: impl FnOnce(&Cluster) -> F,
    ) -> Result<Dump, InputError> {
        let dumped = std::mem::take(&mut self.dumped);
        if dumped.is_empty() {
            return Err(InputError::NoObjects { sources: self.given });
        }
        if self.object_set.is_paged || !self.object_set.settings_files.is_empty() {
            self.warnings.push("the dump was made from one page of a list, or leaves out kubelet settings that were given".into());
        }
        let objects = self.settle()?;
        let fields = objects.fields.iter().map(Field::to_string).collect();
        let cluster: Cluster = objects.assemble();
        let mut note = json!(DumpNote::of(&cluster, fields, stated, at));
        note["apiVersion"] = json!(API_VERSION);
        note["kind"] = json!("Dump");
        note["metadata"] = json!({"name": "dump"});
        let mut is_kept = kept_annotations(&cluster);
        let mut lines = vec![to_json_line(&note)];
        lines.extend(dumped.into_iter().map(|line| line.finish(&mut is_kept)));
        lines.extend(cluster.facts().iter().map(|fact| to_json_line(&FrozenFact::of(fact, at))));
        lines.extend(
            cluster.policies().iter().map(|policy| to_json_line(&policy.shareable_manifest())),
        );
        if let Some(catalog) = cluster.catalog() {
            lines.push(to_json_line(&Document::of(catalog)));
        }
        let failed = cluster.facts().iter().filter_map(|fact| Some(fact.read().err()?.to_string()));
        Ok(Dump { lines, warnings: cluster.omissions().iter().cloned().chain(failed).collect() })
    }
}
