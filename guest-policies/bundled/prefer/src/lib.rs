//! Orders candidates by their labels.

use std::collections::BTreeMap;

use mortise_sdk::{Evaluation, Node, Policy, Rating, Registration, Result, Selector};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("examples" = [{"rules": [{"matchLabels": {"ring": "canary"}, "score": 30}]}]))]
struct Settings {
    /// The scores of all rules that match a node are added up, and kept from -100 to 100.
    rules: Vec<Rule>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Rule {
    /// The labels that a node must all have.
    match_labels: BTreeMap<String, String>,
    /// Above 0 a node goes sooner, and below 0 later.
    #[schemars(range(min = -100, max = 100))]
    score: i32,
}

struct Prefer {
    rules: Vec<(Selector, i32)>,
}

impl Policy for Prefer {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        registration.score();
        registration.keep_no_notes();
        let mut rules = Vec::new();
        for rule in settings.rules {
            let mut selector = Selector::new();
            for (key, value) in rule.match_labels {
                selector = selector.is_in(&key, &[value]);
            }
            rules.push((selector, rule.score));
        }
        Ok(Self { rules })
    }

    fn score(&mut self, _: &Evaluation, node: &Node, _: &str, rating: &Rating) -> Result {
        let matching = self.rules.iter().filter(|(selector, _)| node.matches(selector));
        rating.set(matching.map(|(_, score)| score).sum::<i32>().clamp(-100, 100));
        Ok(())
    }
}

mortise_sdk::export!(Prefer);
