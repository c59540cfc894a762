//! The values of annotations that a dump leaves out. Other tools copy whole specs and passwords there.

use serde_json::Value;

use crate::cluster::Pointer;
use crate::cluster::annotations::{LEFT_OUT, is_read_by_rules};
use crate::text::to_json_line;

const MAPS: [&str; 2] = ["/metadata/annotations", "/spec/template/metadata/annotations"];

/// One object of a dump. Which annotations the plugins read is known only once all have been read.
#[derive(Debug)]
pub(super) struct Line {
    text: String,
    left_out: Vec<LeftOut>,
}

#[derive(Debug)]
struct LeftOut {
    /// The JSON pointer of the map that has the annotation.
    map: &'static str,
    key: String,
    value: Value,
}

impl Line {
    /// `granted` are the extra fields that plugins read of this kind.
    pub(super) fn of(mut object: Value, granted: &[&Pointer]) -> Self {
        let mut left_out = Vec::new();
        for map in MAPS {
            let Some(Value::Object(annotations)) = object.pointer_mut(map) else { continue };
            for (key, value) in annotations {
                let is_granted = |pointer: &&Pointer| {
                    let path = map.split('/').skip(1).chain([key.as_str()]);
                    pointer.0.iter().zip(path).all(|(step, name)| step.matches(name))
                };
                if !is_read_by_rules(key) && !granted.iter().any(is_granted) {
                    let value = std::mem::replace(value, LEFT_OUT.into());
                    left_out.push(LeftOut { map, key: key.clone(), value });
                }
            }
        }
        Self { text: to_json_line(&object), left_out }
    }

    /// Puts back the values of the keys that are to be kept.
    pub(super) fn finish(mut self, is_kept: &mut impl FnMut(&str) -> bool) -> String {
        self.left_out.retain(|annotation| is_kept(&annotation.key));
        if self.left_out.is_empty() {
            return self.text;
        }
        let mut object: Value = serde_json::from_str(&self.text).unwrap_or_default();
        for LeftOut { map, key, value } in self.left_out {
            if let Some(annotations) = object.pointer_mut(map) {
                annotations[key] = value;
            }
        }
        to_json_line(&object)
    }
}
