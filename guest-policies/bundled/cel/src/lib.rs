//! Reasons, vetoes and scores as CEL expressions.

mod check;
mod expression;
mod facts;
mod functions;
mod objects;
mod patterns;
mod shapes;
mod trial;
mod values;

use expression::{Activation, Compiler, Expression};
use mortise_sdk::{
    Error, Evaluation, Node, Policy, Proposals, Rating, Reasons, Registration, Result, Ruling,
};
use schemars::JsonSchema;
use serde::Deserialize;
use shapes::Shape;

#[derive(Deserialize, JsonSchema, Default)]
#[serde(deny_unknown_fields, default)]
#[schemars(extend("examples" = [{
    "reasons": [{"reason": "Retired", "when": "'example.com/retired' in node.labels"}],
    "vetoes": [{"when": "size(cluster.pendingPods) > 0", "message": "pods are pending"}],
    "scores": [{"value": "-size(node.pods)"}]
}]))]
struct Settings {
    /// Each proposes a reason for the nodes that it holds for.
    reasons: Vec<ReasonRule>,
    /// Each holds back the nodes that it holds for.
    vetoes: Vec<VetoRule>,
    /// They are added up, and kept from -100 to 100.
    scores: Vec<ScoreRule>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ReasonRule {
    /// Letters and digits from a capital on, such as OldKernel.
    reason: String,
    /// An expression that gives true or false.
    when: Source,
    /// Shown with the verdict. The default is the expression.
    message: Option<String>,
    /// An expression that gives the message.
    message_expression: Option<Source>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct VetoRule {
    /// An expression that gives true or false.
    when: Source,
    /// Shown with the verdict. The default is the expression.
    message: Option<String>,
    /// An expression that gives the message.
    message_expression: Option<Source>,
    /// The reasons to hold nodes for. The default is all but Empty.
    reasons: Option<Reasons>,
    /// It holds past the plugin's maxHold.
    #[serde(default)]
    stop: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ScoreRule {
    /// An expression that gives a number.
    value: Source,
}

/// YAML reads the expressions `true` and `50` as what they say.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, extend("type" = ["string", "boolean", "number"]))]
struct Source(serde_json::Value);

struct Rule {
    when: Expression,
    message: String,
    message_expression: Option<Expression>,
}

struct Cel {
    compiler: Compiler,
    reasons: Vec<(String, Rule)>,
    /// Each with whether it is a stop.
    vetoes: Vec<(Reasons, bool, Rule)>,
    scores: Vec<Expression>,
}

impl Policy for Cel {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        let compiler = Compiler::new()?;
        let compile = |place: String, Source(source): &Source, result| {
            let text = source.as_str().map_or_else(|| source.to_string(), String::from);
            compiler
                .compile(&place, &text, result, registration)
                .map_err(|cause| Error::setting(place, cause))
        };
        let rule =
            |place: String, when: &Source, message: Option<String>, expression: Option<Source>| {
                let when = compile(format!("{place}/when"), when, Shape::Bool)?;
                let expression = expression.map(|source| {
                    compile(format!("{place}/messageExpression"), &source, Shape::Text)
                });
                Ok::<_, Error>(Rule {
                    message: message.unwrap_or_else(|| when.text.clone()),
                    message_expression: expression.transpose()?,
                    when,
                })
            };
        let (mut reasons, mut vetoes, mut scores) = (Vec::new(), Vec::new(), Vec::new());
        for (index, given) in settings.reasons.into_iter().enumerate() {
            registration.propose(&given.reason);
            reasons.push((
                given.reason,
                rule(
                    format!("/reasons/{index}"),
                    &given.when,
                    given.message,
                    given.message_expression,
                )?,
            ));
        }
        for (index, given) in settings.vetoes.into_iter().enumerate() {
            let held = given.reasons.unwrap_or_default();
            held.register(registration);
            vetoes.push((
                held,
                given.stop,
                rule(
                    format!("/vetoes/{index}"),
                    &given.when,
                    given.message,
                    given.message_expression,
                )?,
            ));
        }
        for (index, given) in settings.scores.iter().enumerate() {
            registration.score();
            scores.push(compile(format!("/scores/{index}/value"), &given.value, Shape::Number)?);
        }
        Ok(Self { compiler, reasons, vetoes, scores })
    }

    fn reasons(&mut self, evaluation: &Evaluation, node: &Node, proposals: &Proposals) -> Result {
        let activation = self.compiler.activation(evaluation, node, None);
        for (reason, rule) in &self.reasons {
            rule.message_if_met(&activation)?.inspect(|message| proposals.propose(reason, message));
        }
        Ok(())
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &str,
        ruling: &Ruling,
    ) -> Result {
        let activation = self.compiler.activation(evaluation, node, Some(reason));
        for (_, is_stop, rule) in self.vetoes.iter().filter(|(reasons, ..)| reasons.cover(reason)) {
            match rule.message_if_met(&activation)? {
                Some(message) if *is_stop => ruling.stop(&message),
                Some(message) => ruling.deny(&message, None),
                None => {}
            }
        }
        Ok(())
    }

    fn score(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        reason: &str,
        rating: &Rating,
    ) -> Result {
        let activation = self.compiler.activation(evaluation, node, Some(reason));
        let sum = self
            .scores
            .iter()
            .map(|score| score.number(&activation))
            .sum::<std::result::Result<f64, _>>()?;
        rating.set(sum.clamp(-100.0, 100.0).round() as i32);
        Ok(())
    }
}

impl Rule {
    /// A message that cannot be made does not change the answer.
    fn message_if_met(&self, activation: &Activation<'_>) -> Result<Option<String>> {
        let made = || {
            self.message_expression
                .as_ref()?
                .string(activation)
                .inspect_err(|cause| mortise_sdk::warn(cause))
                .ok()
        };
        Ok(self.when.is_true(activation)?.then(|| made().unwrap_or_else(|| self.message.clone())))
    }
}

mortise_sdk::export!(Cel);
