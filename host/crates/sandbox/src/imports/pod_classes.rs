//! Numbers pods by what they have in common, for `node.pod-classes`.

use foldhash::HashMap;
use mortise_engine::cluster::Pod;
use wasmtime::{Result, bail};

/// What an entry of the table takes up, beside its key.
const BYTES_PER_CLASS: usize = 48;

/// A part of a pod by which two can differ.
pub(super) enum Part<'a> {
    Namespace,
    Owner,
    Workload,
    State(fn(&Pod) -> bool),
    Priority,
    Label(&'a str),
    Annotation(&'a str),
    Requested(&'a str),
}

impl<'a> Part<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        Ok(match (text, text.split_once(':')) {
            ("namespace", _) => Self::Namespace,
            ("owner", _) => Self::Owner,
            ("workload", _) => Self::Workload,
            ("is-active", _) => Self::State(Pod::is_active),
            ("is-ready", _) => Self::State(Pod::is_ready),
            ("is-reschedulable", _) => Self::State(Pod::is_reschedulable),
            ("priority", _) => Self::Priority,
            (_, Some(("label", key))) => Self::Label(key),
            (_, Some(("annotation", key))) => Self::Annotation(key),
            (_, Some(("requested", name))) => Self::Requested(name),
            _ => bail!(
                "it asked pod-classes for the part {text:?}; there are namespace, owner, workload, is-active, is-ready, is-reschedulable, priority, label:KEY, annotation:KEY and requested:NAME"
            ),
        })
    }

    /// Appends the pod's value. Each value tells where it ends, so equal keys mean equal values.
    fn write(&self, pod: &Pod, key: &mut Vec<u8>) {
        let mut text = |text: Option<&str>| {
            // Neither of the last two bytes occurs in UTF-8.
            key.extend_from_slice(text.unwrap_or_default().as_bytes());
            key.push(if text.is_some() { 0xff } else { 0xfe });
        };
        match self {
            Self::Namespace => text(Some(pod.namespace())),
            Self::Owner => {
                text(pod.owner().map(|owner| &*owner.api_version));
                text(pod.owner().map(|owner| &*owner.kind));
                text(pod.owner().map(|owner| &*owner.name));
            }
            Self::Workload => {
                let (kind, name) = pod.kind_and_name_of_workload();
                for part in [pod.namespace(), kind, name] {
                    text(Some(part));
                }
            }
            Self::Label(name) => text(pod.label(name)),
            Self::Annotation(name) => text(pod.annotation(name)),
            Self::State(test) => key.push(test(pod).into()),
            Self::Priority => key.extend(pod.priority().to_le_bytes()),
            Self::Requested(name) => key.extend(pod.requested(name).to_le_bytes()),
        }
    }
}

/// The classes that one instance has been told of.
#[derive(Default)]
pub(crate) struct PodClasses {
    numbers: HashMap<Box<[u8]>, u32>,
    key: Vec<u8>,
    /// The memory that the table takes up.
    pub(super) bytes: usize,
}

impl PodClasses {
    /// Returns the pod's class, and how many bytes were compared for it.
    pub(super) fn number(&mut self, pod: &Pod, parts: &[Part<'_>]) -> (u32, usize) {
        self.key.clear();
        for part in parts {
            part.write(pod, &mut self.key);
        }
        let number = self.numbers.get(&self.key[..]).copied().unwrap_or_else(|| {
            let next = self.numbers.len() as u32;
            self.numbers.insert(self.key[..].into(), next);
            self.bytes += BYTES_PER_CLASS + self.key.len();
            next
        });
        (number, self.key.len())
    }
}
