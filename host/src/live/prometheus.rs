//! Reads the answer to an instant query of Prometheus, or of a server that speaks its API.

use mortise_engine::cluster::canonical::UnsortedList;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

/// Why a reply has no samples. Each message follows the server's name, and has no secret in it.
#[derive(Debug, thiserror::Error)]
pub(super) enum QueryError {
    #[error("does not answer as Prometheus does")]
    NotPrometheus,
    #[error("refuses the query: {message}")]
    Refused { message: String },
    #[error("warns that its answer may be partial: {warning}")]
    MayBePartial { warning: String },
    #[error("says that its answer is partial")]
    Partial,
    #[error(
        "answers with a range or a string, where the query must give an instant vector or a number"
    )]
    NotInstant,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reply<'a> {
    #[serde(borrow)]
    data: Option<Data<'a>>,
    pub(super) error: Option<String>,
    warnings: Option<Vec<String>>,
    /// VictoriaMetrics sets it where some of its stores have not answered.
    is_partial: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    result_type: String,
    /// The samples are read one at a time, since a tree of all takes far more memory than their text.
    #[serde(borrow)]
    result: &'a RawValue,
}

#[derive(Deserialize)]
struct Sample<'a> {
    #[serde(borrow)]
    metric: &'a RawValue,
    /// The sample's time and its number. A histogram has none.
    value: Option<(f64, String)>,
}

impl Reply<'_> {
    /// `secrets` are hidden wherever an error quotes the server.
    pub(super) fn samples(self, secrets: &[String]) -> Result<UnsortedList, QueryError> {
        let quoted = |text: &str| {
            let hide = |text: String, secret: &String| text.replace(secret, "(a secret)");
            secrets.iter().fold(text.to_owned(), hide).chars().take(300).collect::<String>()
        };
        if let Some(error) = self.error {
            return Err(QueryError::Refused { message: quoted(&error) });
        }
        // A store that is down shows as a warning. Remarks on the query itself start with "PromQL".
        if let Some(warning) =
            self.warnings.iter().flatten().find(|warning| !warning.starts_with("PromQL "))
        {
            return Err(QueryError::MayBePartial { warning: quoted(warning) });
        }
        if self.is_partial == Some(true) {
            return Err(QueryError::Partial);
        }
        let Data { result_type, result } = self.data.ok_or(QueryError::NotPrometheus)?;
        let mut samples = UnsortedList::default();
        match &*result_type {
            "vector" => {
                for sample in parse::<Vec<&RawValue>>(result)? {
                    let Sample { metric, value } = parse(sample)?;
                    add(&mut samples, metric.get(), value)?;
                }
            }
            "scalar" => add(&mut samples, "{}", parse(result)?)?,
            "matrix" | "string" => return Err(QueryError::NotInstant),
            _ => return Err(QueryError::NotPrometheus),
        }
        Ok(samples)
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T, QueryError> {
    serde_json::from_str(json.get()).map_err(|_| QueryError::NotPrometheus)
}

fn add(
    samples: &mut UnsortedList,
    labels: &str,
    value: Option<(f64, String)>,
) -> Result<(), QueryError> {
    if !labels.starts_with('{') {
        return Err(QueryError::NotPrometheus);
    }
    let number = json!(value.and_then(|(_, number)| number.parse::<f64>().ok())).to_string();
    samples.push(&[("labels", labels), ("value", &number)]).map_err(|_| QueryError::NotPrometheus)
}
