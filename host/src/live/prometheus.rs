//! Reads the answer to an instant query of Prometheus, or of a server that speaks its API.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::cluster::canonical::UnsortedList;

pub(super) const NOT_PROMETHEUS: &str = "does not answer as Prometheus does";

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
    /// It is read one sample at a time, since a tree of all would take far more room than its text.
    #[serde(borrow)]
    result: &'a RawValue,
}

#[derive(Deserialize)]
struct Sample<'a> {
    #[serde(borrow)]
    metric: &'a RawValue,
    /// Its time, and the number. A histogram has none.
    value: Option<(f64, String)>,
}

impl Reply<'_> {
    /// The error follows the server's name. It never has one of the `secrets`.
    pub(super) fn samples(self, secrets: &[String]) -> Result<UnsortedList, String> {
        let quoted = |text: &str| {
            let hide = |text: String, secret: &String| text.replace(secret, "(a secret)");
            secrets.iter().fold(text.to_owned(), hide).chars().take(300).collect::<String>()
        };
        if let Some(error) = self.error {
            return Err(format!("refuses the query: {}", quoted(&error)));
        }
        // That is how a store that is down shows. Remarks on the query itself start with "PromQL".
        if let Some(warning) =
            self.warnings.iter().flatten().find(|each| !each.starts_with("PromQL "))
        {
            return Err(format!("warns that its answer may be partial: {}", quoted(warning)));
        }
        if self.is_partial == Some(true) {
            return Err("says that its answer is partial".into());
        }
        let Data { result_type, result } = self.data.ok_or(NOT_PROMETHEUS)?;
        let mut samples = UnsortedList::default();
        match &*result_type {
            "vector" => {
                for sample in parse::<Vec<&RawValue>>(result)? {
                    let Sample { metric, value } = parse(sample)?;
                    add(&mut samples, metric.get(), value)?;
                }
            }
            "scalar" => add(&mut samples, "{}", parse(result)?)?,
            "matrix" | "string" => {
                return Err("answers with a range or a string, where the query must give an instant vector or a number".into());
            }
            _ => return Err(NOT_PROMETHEUS.into()),
        }
        Ok(samples)
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T, &'static str> {
    serde_json::from_str(json.get()).map_err(|_| NOT_PROMETHEUS)
}

fn add(
    samples: &mut UnsortedList,
    labels: &str,
    value: Option<(f64, String)>,
) -> Result<(), &'static str> {
    if !labels.starts_with('{') {
        return Err(NOT_PROMETHEUS);
    }
    let number = json!(value.and_then(|(_, number)| number.parse::<f64>().ok())).to_string();
    samples.push(&[("labels", labels), ("value", &number)]).map_err(|_| NOT_PROMETHEUS)
}
