//! Reasons, vetoes and scores as CEL expressions.

mod check;
mod error;
mod expression;
mod facts;
mod functions;
mod objects;
mod patterns;
mod shapes;
mod trial;
mod values;

use check::Hook;
use expression::{Activation, Compiler, Expression, Setting};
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

struct Veto {
    rule: Rule,
    reasons: Reasons,
    is_stop: bool,
}

struct Cel {
    compiler: Compiler,
    reasons: Vec<(String, Rule)>,
    vetoes: Vec<Veto>,
    scores: Vec<Expression>,
}

impl Policy for Cel {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        let compiler = Compiler::new()?;
        let compile = |setting: Setting, Source(source): &Source, result| {
            let text = source.as_str().map_or_else(|| source.to_string(), String::from);
            compiler
                .compile(setting, &text, result, registration)
                .map_err(|cause| Error::setting(setting.pointer(), cause))
        };
        let compile_rule = |hook: Hook,
                            rule_index: usize,
                            when: &Source,
                            message: Option<String>,
                            message_expression: Option<Source>|
         -> Result<Rule> {
            let setting = |key| Setting { hook, rule_index, key };
            let when = compile(setting("when"), when, Shape::Bool)?;
            let message_expression = match message_expression {
                Some(source) => Some(compile(setting("messageExpression"), &source, Shape::Text)?),
                None => None,
            };
            let message = message.unwrap_or_else(|| when.text.clone());
            Ok(Rule { when, message, message_expression })
        };
        let (mut reasons, mut vetoes, mut scores) = (Vec::new(), Vec::new(), Vec::new());
        for (index, given) in settings.reasons.into_iter().enumerate() {
            let ReasonRule { reason, when, message, message_expression } = given;
            registration.propose(&reason);
            let rule = compile_rule(Hook::Reasons, index, &when, message, message_expression)?;
            reasons.push((reason, rule));
        }
        for (index, given) in settings.vetoes.into_iter().enumerate() {
            let VetoRule { when, message, message_expression, reasons, stop } = given;
            let reasons = reasons.unwrap_or_default();
            reasons.register(registration);
            let rule = compile_rule(Hook::Veto, index, &when, message, message_expression)?;
            vetoes.push(Veto { rule, reasons, is_stop: stop });
        }
        for (rule_index, given) in settings.scores.iter().enumerate() {
            registration.score();
            let setting = Setting { hook: Hook::Score, rule_index, key: "value" };
            scores.push(compile(setting, &given.value, Shape::Number)?);
        }
        Ok(Self { compiler, reasons, vetoes, scores })
    }

    fn reasons(&mut self, evaluation: &Evaluation, node: &Node, proposals: &Proposals) -> Result {
        let activation = self.compiler.activation(evaluation, node, None);
        for (reason, rule) in &self.reasons {
            if let Some(message) = rule.message_if_met(&activation)? {
                proposals.propose(reason, &message);
            }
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
        for veto in self.vetoes.iter().filter(|veto| veto.reasons.cover(reason)) {
            match veto.rule.message_if_met(&activation)? {
                Some(message) if veto.is_stop => ruling.stop(&message),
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
        let mut sum: f64 = 0.0;
        for score in &self.scores {
            sum += score.number(&activation)?;
        }
        rating.set(sum.clamp(-100.0, 100.0).round() as i32);
        Ok(())
    }
}

impl Rule {
    /// A message that cannot be made does not change the answer.
    fn message_if_met(&self, activation: &Activation<'_>) -> Result<Option<String>> {
        if !self.when.is_true(activation)? {
            return Ok(None);
        }
        if let Some(expression) = &self.message_expression {
            match expression.string(activation) {
                Ok(message) => return Ok(Some(message)),
                Err(error) => mortise_sdk::warn(&error.to_string()),
            }
        }
        Ok(Some(self.message.clone()))
    }
}

mortise_sdk::export!(Cel);
