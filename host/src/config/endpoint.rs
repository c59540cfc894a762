//! The server of a fact, and the credentials for it. No error quotes a value, since it may be secret.

use std::fmt;
use std::path::Path;

use mortise_engine::cluster::{Authorization, Credential, Endpoint};
use schemars::{JsonSchema, Schema, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;

use super::invalid::{Invalid, Within};
use super::values::{FromText, OrderedMap, Scalar};

/// A server that is asked over HTTP. Its files and variables are read anew for each fetch.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct EndpointSpec {
    /// The address to ask, with no user or password. For Prometheus, leave out `/api/v1/query`.
    url: Scalar<Url>,
    /// For Prometheus only: a query that gives an instant vector or a number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) query: Option<Scalar>,
    /// A file with a bearer token, relative to the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    token_file: Option<Scalar>,
    /// An environment variable with a bearer token.
    #[serde(skip_serializing_if = "Option::is_none")]
    token_env: Option<Scalar<VariableName>>,
    /// The user for basic auth, which is used in place of a token.
    #[serde(skip_serializing_if = "Option::is_none")]
    username: Option<Scalar>,
    /// A file with that user's password, relative to the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    password_file: Option<Scalar>,
    /// An environment variable with that user's password.
    #[serde(skip_serializing_if = "Option::is_none")]
    password_env: Option<Scalar<VariableName>>,
    /// Further headers. Each key is a header's name, and each value is the file that has its value.
    #[serde(default, deserialize_with = "decode_header_files")]
    header_files: OrderedMap<Scalar>,
    /// A file with the only CAs to trust, in PEM. By default the system's are trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    ca_file: Option<Scalar>,
    /// An environment variable with the only CAs to trust, in PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    ca_env: Option<Scalar<VariableName>>,
}

#[derive(Debug, thiserror::Error)]
enum EndpointError {
    #[error("a URL may not hold a user or a password; use tokenFile, or username and passwordFile")]
    UrlWithCredentials,
    #[error("a URL starts with http:// or https://")]
    UrlScheme,
    #[error("this is not a URL: {0}")]
    MalformedUrl(url::ParseError),
    #[error("this takes the name of an environment variable, and not its value")]
    VariableName,
    #[error("{0}File is given too; keep one of them")]
    FileAndVariable(&'static str),
    #[error("it has both a token and a username or a password; keep one of them")]
    TokenAndBasicAuth,
    #[error("basic auth needs both username, and passwordFile or passwordEnv")]
    IncompleteBasicAuth,
    #[error("a username cannot have a colon")]
    ColonInUsername,
    #[error("each key is a header's name, as in {{X-Scope-OrgID: FILE}}")]
    HeaderName,
    #[error("a token or a password is given too; keep one of them")]
    SecondAuthorization,
}

impl EndpointSpec {
    /// The paths of files are relative to `folder`.
    pub(super) fn check(&self, folder: &Path) -> Result<Endpoint, Invalid> {
        let authorization = self.authorization(folder)?;
        Ok(Endpoint {
            url: self.url.value.clone(),
            header_files: self.headers(folder, authorization.as_ref()).within("headerFiles")?,
            authorization,
            ca: credential("ca", &self.ca_file, &self.ca_env, folder)?,
        })
    }

    fn authorization(&self, folder: &Path) -> Result<Option<Authorization>, Invalid> {
        let token = credential("token", &self.token_file, &self.token_env, folder)?;
        let password = credential("password", &self.password_file, &self.password_env, folder)?;
        match (token, &self.username, password) {
            (token, None, None) => Ok(token.map(Authorization::Bearer)),
            (None, Some(username), Some(_)) if username.value.contains(':') => {
                Err(Invalid::at("username", EndpointError::ColonInUsername))
            }
            (None, Some(username), Some(password)) => {
                Ok(Some(Authorization::Basic { username: username.value.clone(), password }))
            }
            (Some(_), ..) => Err(Invalid::new(EndpointError::TokenAndBasicAuth)),
            (None, ..) => Err(Invalid::new(EndpointError::IncompleteBasicAuth)),
        }
    }

    fn headers(
        &self,
        folder: &Path,
        authorization: Option<&Authorization>,
    ) -> Result<Vec<(String, Credential)>, Invalid> {
        let mut headers = Vec::new();
        for (name, path) in self.header_files.iter() {
            if name.eq_ignore_ascii_case("authorization") && authorization.is_some() {
                return Err(Invalid::at(name, EndpointError::SecondAuthorization));
            }
            headers.push((name.to_owned(), Credential::File(folder.join(&path.value))));
        }
        Ok(headers)
    }
}

/// Checks each key before its value is decoded. A whole header may have been pasted as a key, and
/// an error about its value would have that key in its path.
fn decode_header_files<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<OrderedMap<Scalar>, D::Error> {
    deserializer.deserialize_map(HeaderFilesVisitor)
}

struct HeaderFilesVisitor;

impl<'de> Visitor<'de> for HeaderFilesVisitor {
    type Value = OrderedMap<Scalar>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut headers = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
            if name.is_empty() || !is_name {
                return Err(Error::custom(EndpointError::HeaderName));
            }
            headers.push((name, map.next_value()?));
        }
        Ok(OrderedMap(headers))
    }
}

/// Takes the one that is given of the keys `{name}File` and `{name}Env`.
fn credential(
    name: &'static str,
    file: &Option<Scalar>,
    variable: &Option<Scalar<VariableName>>,
    folder: &Path,
) -> Result<Option<Credential>, Invalid> {
    match (file, variable) {
        (Some(_), Some(_)) => {
            Err(Invalid::at(format!("{name}Env").as_str(), EndpointError::FileAndVariable(name)))
        }
        (Some(path), None) => Ok(Some(Credential::File(folder.join(&path.value)))),
        (None, Some(variable)) => Ok(Some(Credential::Variable(variable.value.0.clone()))),
        (None, None) => Ok(None),
    }
}

/// Decodes an endpoint. People often write a bare URL there, so that error shows the right form.
pub(super) fn decode_endpoint<'de, D: Deserializer<'de>>(
    deserializer: D,
    form: &'static str,
) -> Result<EndpointSpec, D::Error> {
    deserializer.deserialize_any(EndpointVisitor { form })
}

struct EndpointVisitor {
    form: &'static str,
}

impl<'de> Visitor<'de> for EndpointVisitor {
    type Value = EndpointSpec;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.form)
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<EndpointSpec, E> {
        Err(E::custom(format_args!("this takes keys and values; write {}", self.form)))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<EndpointSpec, A::Error> {
        EndpointSpec::deserialize(MapAccessDeserializer::new(map))
    }
}

impl FromText for Url {
    const NAME: &'static str = "Url";

    fn from_text(text: &str) -> Result<Self, impl fmt::Display> {
        match Self::parse(text) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                Err(EndpointError::UrlWithCredentials)
            }
            Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url),
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(EndpointError::UrlScheme),
            Err(cause) => Err(EndpointError::MalformedUrl(cause)),
        }
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^https?://"})
    }
}

#[derive(Debug, Clone)]
struct VariableName(String);

impl FromText for VariableName {
    const NAME: &'static str = "VariableName";

    fn from_text(name: &str) -> Result<Self, impl fmt::Display> {
        if name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            Ok(Self(name.into()))
        } else {
            Err(EndpointError::VariableName)
        }
    }
}
