//! The server of a fact, and how to prove who asks. No error quotes a value, as it may be secret.

use std::path::Path;

use super::{ConfigError, Entry};
use crate::cluster::{Authorization, Credential, Endpoint};

const KEYS: [&str; 9] = [
    "url",
    "tokenFile",
    "tokenEnv",
    "username",
    "passwordFile",
    "passwordEnv",
    "headerFiles",
    "caFile",
    "caEnv",
];

/// `more` are the keys of its kind of fact, and `form` is the least that it needs.
pub(super) fn check_keys(entry: &Entry, more: &[&str], form: &str) -> Result<(), ConfigError> {
    if entry.members().is_err() {
        return Err(entry.error(format_args!("this takes keys and values; write {form}")));
    }
    entry.check_keys(&[&KEYS, more].concat())
}

pub(super) fn read_endpoint(entry: &Entry, folder: &Path) -> Result<Endpoint, ConfigError> {
    let url = entry.require("url", entry.get("url"))?.parsed(parse_url)?;
    let credential = |file, variable| match (entry.get(file), entry.get(variable)) {
        (Some(_), Some(second)) => {
            Err(second.error(format_args!("{file} is given too; keep one of them")))
        }
        (Some(path), None) => Ok(Some(Credential::File(folder.join(path.text()?)))),
        (None, name) => name.map(|name| name.parsed(parse_variable)).transpose(),
    };
    let (token, password) =
        (credential("tokenFile", "tokenEnv")?, credential("passwordFile", "passwordEnv")?);
    let authorization = match (token, entry.get("username"), password) {
        (token, None, None) => token.map(Authorization::Bearer),
        (None, Some(username), Some(password)) => {
            Some(Authorization::Basic { username: username.parsed(parse_username)?, password })
        }
        (Some(_), ..) => {
            return Err(
                entry.error("it has both a token and a username or a password; keep one of them")
            );
        }
        (None, ..) => {
            return Err(
                entry.error("basic auth needs both username, and passwordFile or passwordEnv")
            );
        }
    };
    let mut header_files = Vec::new();
    for (name, path) in entry.get("headerFiles").map_or(Ok(&[][..]), Entry::members)? {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(entry
                .nearest("/headerFiles")
                .error("each key is a header's name, as in {X-Scope-OrgID: FILE}"));
        }
        if name.eq_ignore_ascii_case("authorization") && authorization.is_some() {
            return Err(path.error("a token or a password is given too; keep one of them"));
        }
        header_files.push((name.clone(), Credential::File(folder.join(path.text()?))));
    }
    Ok(Endpoint { url, authorization, header_files, ca: credential("caFile", "caEnv")? })
}

fn parse_url(text: &str) -> Result<url::Url, String> {
    match url::Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => Err(
            "a URL may not hold a user or a password; use tokenFile, or username and passwordFile"
                .into(),
        ),
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err("a URL starts with http:// or https://".into())
        }
        Err(cause) => Err(format!("this is not a URL: {cause}")),
    }
}

fn parse_variable(name: &str) -> Result<Credential, &'static str> {
    let is_name = name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name {
        Ok(Credential::Variable(name.into()))
    } else {
        Err("this takes the name of an environment variable, and not its value")
    }
}

fn parse_username(name: &str) -> Result<String, &'static str> {
    if name.contains(':') { Err("a username cannot have a colon") } else { Ok(name.into()) }
}
