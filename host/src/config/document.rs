//! A parsed YAML document, and locations in it, which give an error its file and its line.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use mortise_engine::input::{Content, Outline, as_utf8, yaml_fault, yaml_options};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ConfigError;
use super::decode::{DecodeError, decode};
use super::excerpt::Excerpt;
use super::invalid::{Invalid, PathStep, with_path};
use super::values::text_of;

/// This size is far above any real config, and low enough to refuse a dump that was passed by mistake.
pub(crate) const MOST_BYTES: u64 = 4 << 20;

/// Reads a file as text, also if it is in UTF-16 or has a byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String, ConfigError> {
    let file = path.display().to_string();
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|opened| as_utf8(opened)?.take(MOST_BYTES).read_to_end(&mut bytes))
        .map_err(|cause| ConfigError::in_file(&file, None, format!("cannot be read: {cause}")))?;
    if bytes.len() as u64 == MOST_BYTES {
        return Err(ConfigError::in_file(&file, None, "is too large; is it a dump?"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns the root of each YAML document that is not empty. There is at least one.
pub(crate) fn parse_documents(file: &str, text: &str) -> Result<Vec<Location>, ConfigError> {
    let outlines: Vec<Outline> = serde_saphyr::from_str_multiple_with_options(text, yaml_options())
        .map_err(|error| {
            // This error has no excerpt, since nothing tells which parts of its line are secret.
            let fault = yaml_fault(&error);
            ConfigError::in_file(file, fault.position, fault.cause)
        })?;
    if outlines.is_empty() {
        return Err(ConfigError::in_file(file, None, "is empty"));
    }
    let file_text = Arc::<str>::from(text);
    let root_of = |root| {
        let document = Document { file: file.into(), file_text: file_text.clone(), root };
        Location { document: Some(Arc::new(document)), path: Vec::new() }
    };
    Ok(outlines.into_iter().map(root_of).collect())
}

struct Document {
    file: String,
    /// The text of the whole file, which may hold other documents too.
    file_text: Arc<str>,
    root: Outline,
}

/// Points at a value in a document. The default points at nothing, for a value that no file gave.
///
/// The path always leads to a value that is in the document. A step to a missing value is not taken,
/// so an error about a missing key points at the map that lacks it.
#[derive(Clone, Default)]
pub(crate) struct Location {
    document: Option<Arc<Document>>,
    path: Vec<PathStep>,
}

impl Location {
    /// Returns the root of a policy that no file has.
    pub(crate) fn of_manifest(
        object: &mortise_engine::cluster::PolicyObject,
    ) -> Result<Self, ConfigError> {
        Ok(parse_documents(
            &object.plugin_name(),
            &mortise_engine::text::to_json_line(&object.manifest()),
        )?
        .remove(0))
    }

    pub(super) fn line(&self) -> Option<u64> {
        Some(self.outline()?.position.line)
    }

    /// Decodes the value here.
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        let outline = self.outline().ok_or_else(|| self.error("there is nothing to decode"))?;
        decode(outline).map_err(|invalid| self.locate(invalid))
    }

    /// Returns the value here as it was written.
    pub(crate) fn to_json(&self) -> Value {
        self.outline().map_or(Value::Null, Outline::to_json)
    }

    /// Returns the location of that key or item, if the value here has it.
    pub(crate) fn get(&self, step: impl Into<PathStep>) -> Option<Self> {
        let mut inner = self.clone();
        inner.path.push(step.into());
        inner.outline()?;
        Some(inner)
    }

    /// Returns the location of that key or item, or else this one.
    pub(crate) fn at(&self, step: impl Into<PathStep>) -> Self {
        self.get(step).unwrap_or_else(|| self.clone())
    }

    /// Follows a JSON pointer as far as the document has it.
    pub(crate) fn at_pointer(&self, pointer: &str) -> Self {
        let mut nearest = self.clone();
        for step in pointer.split('/').skip(1) {
            let key = step.replace("~1", "/").replace("~0", "~");
            let item = || nearest.get(step.parse::<usize>().ok()?);
            let Some(inner) = nearest.get(key.as_str()).or_else(item) else { break };
            nearest = inner;
        }
        nearest
    }

    /// Returns the location of the first string, at any depth below here, that passes the test.
    pub(super) fn find_text(&self, test: impl Fn(&str) -> bool) -> Option<Self> {
        let mut found = self.clone();
        found.path.extend(path_to_text(self.outline()?, &test)?);
        Some(found)
    }

    /// Refuses the value here.
    pub(crate) fn error(&self, cause: impl fmt::Display) -> ConfigError {
        let cause = cause.to_string();
        let quoted_value = self.value_quoted_in(&cause);
        self.error_with(with_path(&self.path, cause), quoted_value.as_deref())
    }

    /// Gives a file and a line to an error whose path starts here.
    pub(crate) fn locate(&self, invalid: Invalid) -> ConfigError {
        let mut nearest = self.clone();
        for step in invalid.path {
            let Some(inner) = nearest.get(step) else { break };
            nearest = inner;
        }
        // The message names the map, and the line is that of the key. The key's value is never shown.
        if let Some(DecodeError::UnknownKey { key, .. }) = invalid.cause.downcast_ref() {
            let message = with_path(&nearest.path, &invalid.cause);
            return nearest.at(key.as_str()).error_with(message, None);
        }
        nearest.error(invalid.cause)
    }

    fn error_with(&self, message: String, quoted_value: Option<&str>) -> ConfigError {
        let (Some(document), Some(outline)) = (&self.document, self.outline()) else {
            return ConfigError::nowhere(message);
        };
        let mut error = ConfigError::in_file(&document.file, Some(outline.position), message);
        let key = match self.path.last() {
            Some(PathStep::Key(key)) => Some(key.as_str()),
            _ => None,
        };
        // The error has cut URLs out of its message, and the excerpt must not bring them back.
        if key.into_iter().chain(quoted_value).all(|text| error.cause.contains(text)) {
            let excerpt = Excerpt::new(&document.file_text, outline.position, key, quoted_value);
            error.excerpt = excerpt.map(Box::new);
        }
        error
    }

    /// Returns the scalar here if the cause quotes it, which shows that it is not taken for a secret.
    fn value_quoted_in(&self, cause: &str) -> Option<String> {
        let Content::Scalar(value) = &self.outline()?.content else { return None };
        let text = text_of(value).ok()?;
        if cause.contains(&format!("{text:?}")) { Some(text) } else { None }
    }

    fn outline(&self) -> Option<&Outline> {
        let mut outline = &self.document.as_ref()?.root;
        for step in &self.path {
            outline = match step {
                PathStep::Key(key) => outline.member(key)?,
                PathStep::Index(index) => outline.items().get(*index)?,
            };
        }
        Some(outline)
    }
}

fn path_to_text(outline: &Outline, test: &impl Fn(&str) -> bool) -> Option<Vec<PathStep>> {
    if let Content::Scalar(Value::String(text)) = &outline.content
        && test(text)
    {
        return Some(Vec::new());
    }
    let items = outline.items().iter().enumerate().map(|(index, item)| (index.into(), item));
    let members = outline.members().iter().map(|(key, member)| (key.as_str().into(), member));
    for (step, inner) in items.chain(members) {
        if let Some(mut path) = path_to_text(inner, test) {
            path.insert(0, step);
            return Some(path);
        }
    }
    None
}

/// Displays as `file:line`.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.document, self.outline()) {
            (Some(document), Some(outline)) => {
                write!(f, "{}:{}", document.file, outline.position.line)
            }
            _ => f.write_str("no file"),
        }
    }
}

/// Leaves out the document's text, which may hold secrets.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
