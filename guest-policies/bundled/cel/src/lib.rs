//! Reasons, vetoes and scores as CEL expressions. A rule that fails does so alone, and the others count.

mod check;
mod error;
mod expression;
mod extensions;
mod fact_loops;
mod facts;
mod functions;
mod hours;
mod memo;
mod objects;
mod patterns;
mod pod_filters;
mod settings;
mod shapes;
mod tree;
mod trial;
mod values;
mod variables;

use std::cell::RefCell;

use mortise_sdk::{
    Error, Evaluation, Node, Policy, Proposals, Rating, Reasons, Registration, Result, Ruling,
    Timestamp,
};

use crate::check::Hook;
use crate::error::EvaluationError;
use crate::expression::{Activation, Compiler, Expression, Setting};
use crate::hours::Hours;
use crate::settings::{Settings, Source};
use crate::shapes::{Shape, TIME};

struct Rule {
    /// The rule's name with a colon, or nothing.
    prefix: String,
    when: Expression,
    hours: Hours,
    message: Option<String>,
    message_expression: Option<Expression>,
}

struct Veto {
    rule: Rule,
    until: Option<Expression>,
    reasons: Reasons,
    is_stop: bool,
}

struct Cel {
    compiler: Compiler,
    reasons: Vec<(String, Rule)>,
    vetoes: Vec<Veto>,
    scores: Vec<Expression>,
}

/// Compiles the expressions of one rule.
struct RuleCompiler<'a> {
    compiler: &'a RefCell<Compiler>,
    registration: &'a Registration,
    hook: Hook,
    rule_index: usize,
    rule_name: Option<&'a str>,
}

impl RuleCompiler<'_> {
    fn compile(&self, key: &'static str, source: &Source, result: Shape) -> Result<Expression> {
        let Self { compiler, registration, hook, rule_index, rule_name } = *self;
        let setting = Setting { hook, rule_index, rule_name, key };
        compiler
            .borrow_mut()
            .compile(setting, &source.text(), result, registration)
            .map_err(|cause| Error::setting(setting.pointer(), cause))
    }

    fn rule(
        &self,
        when: &Source,
        hours: Hours,
        message: Option<String>,
        message_expression: Option<Source>,
    ) -> Result<Rule> {
        let when = self.compile("when", when, Shape::Bool)?;
        let message_expression = message_expression
            .map(|source| self.compile("messageExpression", &source, Shape::Text));
        let prefix = self.rule_name.map(|name| format!("{name}: ")).unwrap_or_default();
        Ok(Rule {
            prefix,
            when,
            hours,
            message,
            message_expression: message_expression.transpose()?,
        })
    }
}

impl Policy for Cel {
    type Settings = Settings;

    fn configure(settings: Settings, registration: &Registration) -> Result<Self> {
        let mut compiler = Compiler::new()?;
        for (index, given) in settings.variables.into_iter().enumerate() {
            let defined = compiler.define(given.name, &given.expression.text(), registration);
            defined
                .map_err(|cause| Error::setting(format!("/variables/{index}/expression"), cause))?;
        }
        registration.keep_no_notes();
        let compiler = RefCell::new(compiler);
        let base = RuleCompiler {
            compiler: &compiler,
            registration,
            hook: Hook::Reasons,
            rule_index: 0,
            rule_name: None,
        };
        let (mut reasons, mut vetoes, mut scores) = (Vec::new(), Vec::new(), Vec::new());
        for (rule_index, given) in settings.reasons.into_iter().enumerate() {
            registration.propose(&given.reason);
            let own = RuleCompiler { rule_index, rule_name: given.name.as_deref(), ..base };
            let hours = Hours::new(&format!("/reasons/{rule_index}"), given.during, given.outside)?;
            reasons.push((
                given.reason,
                own.rule(&given.when, hours, given.message, given.message_expression)?,
            ));
        }
        for (rule_index, given) in settings.vetoes.into_iter().enumerate() {
            let reasons = given.reasons.unwrap_or_default();
            reasons.register(registration);
            let own = RuleCompiler {
                hook: Hook::Veto,
                rule_index,
                rule_name: given.name.as_deref(),
                ..base
            };
            let hours = Hours::new(&format!("/vetoes/{rule_index}"), given.during, given.outside)?;
            let rule = own.rule(&given.when, hours, given.message, given.message_expression)?;
            let until =
                given.until.map(|source| own.compile("until", &source, TIME)).transpose()?;
            vetoes.push(Veto { rule, until, reasons, is_stop: given.stop });
        }
        for (rule_index, given) in settings.scores.iter().enumerate() {
            registration.score();
            let own = RuleCompiler {
                hook: Hook::Score,
                rule_index,
                rule_name: given.name.as_deref(),
                ..base
            };
            scores.push(own.compile("value", &given.value, Shape::Number)?);
        }
        Ok(Self { compiler: compiler.into_inner(), reasons, vetoes, scores })
    }

    fn reasons(&mut self, evaluation: &Evaluation, node: &Node, proposals: &Proposals) -> Result {
        let activation = self.compiler.activation(evaluation, node, None);
        for (reason, rule) in &self.reasons {
            let hours = rule.hours.state(activation.evaluation());
            if let Some(time) = hours.changes_at {
                proposals.ask_again_at(time);
            }
            if !hours.counts {
                continue;
            }
            match rule.when.is_true(&activation) {
                Ok(true) => proposals.propose(reason, &rule.message(&activation)),
                Ok(false) => {}
                Err(error) => proposals.fail(&error.to_string()),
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
            if let Err(error) = veto.apply(&activation, ruling) {
                ruling.fail(&error.to_string());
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
            match score.number(&activation) {
                Ok(number) => sum += number,
                Err(error) => rating.fail(&error.to_string()),
            }
        }
        rating.set(sum.clamp(-100.0, 100.0).round() as i32);
        Ok(())
    }
}

impl Veto {
    fn apply(
        &self,
        activation: &Activation<'_>,
        ruling: &Ruling,
    ) -> std::result::Result<(), EvaluationError> {
        let hours = self.rule.hours.state(activation.evaluation());
        if let Some(time) = hours.changes_at {
            ruling.ask_again_at(time);
        }
        if !hours.counts || !self.rule.when.is_true(activation)? {
            return Ok(());
        }
        let until = self.until.as_ref().map(|until| until.timestamp(activation)).transpose()?;
        let until: Option<Timestamp> = until.into_iter().chain(hours.changes_at).min();
        match until {
            Some(time) if activation.evaluation().has_passed(time) => {}
            _ if !self.is_stop => ruling.deny(&self.rule.message(activation), until),
            _ => {
                ruling.stop(&self.rule.message(activation));
                if let Some(time) = until {
                    ruling.ask_again_at(time);
                }
            }
        }
        Ok(())
    }
}

impl Rule {
    /// A message that cannot be made does not change the answer.
    fn message(&self, activation: &Activation<'_>) -> String {
        if let Some(expression) = &self.message_expression {
            match expression.string(activation) {
                Ok(message) => return format!("{}{message}", self.prefix),
                Err(error) => mortise_sdk::warn(&error.to_string()),
            }
        }
        format!("{}{}", self.prefix, self.message.as_ref().unwrap_or(&self.when.text))
    }
}

mortise_sdk::export!(Cel);
