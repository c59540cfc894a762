//! Compiles an expression, and evaluates it for one node.

use std::cell::OnceCell;
use std::sync::Arc;

use interpreter::common::ast::IdedExpr;
use interpreter::common::types::CelTimestamp;
use interpreter::common::types::{CelBool, CelDouble, CelInt, CelString, CelUInt};
use interpreter::common::value::Val;
use interpreter::parser::PrattParser;
use interpreter::{Context, DeclarationError, Env, ExecutionError, Value};
use mortise_sdk::{Evaluation, Node, Registration};

use crate::check::{Checker, Hook};
use crate::check::{Reads, is_optional};
use crate::error::{CompileError, EvaluationError};
use crate::objects::NodeRef;
use crate::objects::{Object, Shared, World};
use crate::shapes::Shape;
use crate::shapes::TIME;
use crate::values::{text, time};
use crate::variables::{Variable, Variables};
use crate::{functions, trial};

pub struct Compiler {
    root: Context<'static, 'static>,
    env: Arc<Env>,
    shared: Shared,
    variables: Vec<Variable>,
}

/// One call of a hook.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub world: World<'a>,
    env: &'a Arc<Env>,
    node: &'a Node,
    reason: Option<&'a str>,
}

impl<'a> Call<'a> {
    pub fn context(self, variables: Option<Arc<Variables<'a>>>) -> Context<'a, 'a> {
        let Self { world, env, node, reason } = self;
        let mut context = Context::with_env(env.clone());
        context.add_variable_as_val("node", world.lazy(Object::Node(NodeRef::Asked(node))));
        context.add_variable_as_val("pool", world.lazy(Object::Pool(node)));
        context.add_variable_as_val("cluster", world.lazy(Object::Cluster));
        context.add_variable_as_val("facts", world.lazy(Object::Facts));
        context.add_variable_as_val("now", time(world.now()));
        if let Some(reason) = reason {
            context.add_variable_as_val("reason", text(reason));
            context.add_variable_as_val("command", world.lazy(Object::Command(node, reason)));
        }
        if let Some(variables) = variables {
            context.add_variable_as_val("variables", world.lazy(Object::Variables(variables)));
        }
        context
    }
}

/// What the expressions of one call see.
pub struct Activation<'a> {
    context: Context<'a, 'a>,
    world: World<'a>,
}

impl Activation<'_> {
    pub fn now(&self) -> i64 {
        self.world.now()
    }
}

/// Where an expression stands in the settings.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub hook: Hook,
    pub rule_index: usize,
    pub rule_name: Option<&'a str>,
    pub key: &'static str,
}

impl Setting<'_> {
    pub fn pointer(self) -> String {
        format!("/{}/{}/{}", self.list(), self.rule_index, self.key)
    }

    fn name(self) -> String {
        match self.rule_name {
            Some(name) => format!("{name}.{}", self.key),
            None => format!("{}[{}].{}", self.list(), self.rule_index, self.key),
        }
    }

    fn list(self) -> &'static str {
        match self.hook {
            Hook::Reasons => "reasons",
            Hook::Veto => "vetoes",
            Hook::Score => "scores",
        }
    }
}

pub struct Expression {
    pub text: String,
    /// The name of its setting, such as `vetoes[0].when`.
    setting: String,
    tree: IdedExpr,
    /// An expression that is the same for every node keeps its first answer here.
    answer: Option<OnceCell<Answer>>,
}

#[derive(Clone)]
enum Answer {
    Bool(bool),
    Number(f64),
    Text(String),
    Time(i64),
    Other(String),
}

impl Compiler {
    pub fn new() -> Result<Self, DeclarationError> {
        let env = Arc::new(functions::environment()?);
        Ok(Self {
            root: Context::with_env(env.clone()),
            env,
            shared: Shared::new(),
            variables: Vec::new(),
        })
    }

    fn check(
        &self,
        hook: Hook,
        text: &str,
        registration: &Registration,
    ) -> Result<(IdedExpr, Shape, Reads), CompileError> {
        // The crate's other parser takes longer to start than a whole pass takes.
        let mut tree =
            PrattParser::new().enable_optional_syntax(true).parse(text).map_err(|errors| {
                let first = errors.errors.first().map(|error| match error.pos {
                    (1, column) => format!("at its character {column}: {}", error.msg),
                    (line, column) => {
                        format!("at character {column} of its line {line}: {}", error.msg)
                    }
                });
                CompileError::Syntax(first.unwrap_or_default())
            })?;
        let mut checker = Checker::new(&self.root, registration, hook, &self.variables);
        let shape = checker.check(&mut tree)?;
        if !checker.reads.input {
            trial::evaluate(&tree, &self.root)?;
        }
        Ok((tree, shape, checker.reads))
    }

    /// Adds a variable, which the later ones and all rules can read.
    pub fn define(
        &mut self,
        name: String,
        text: &str,
        registration: &Registration,
    ) -> Result<(), CompileError> {
        if self.variables.iter().any(|earlier| earlier.name == name) {
            return Err(CompileError::DuplicateName(name));
        }
        let (tree, shape, reads) = self.check(Hook::Veto, text, registration)?;
        let shape = if is_optional(&tree) { Shape::Unknown } else { shape };
        self.variables.push(Variable { name, tree, shape, reads });
        Ok(())
    }

    /// Parses and checks an expression, which must give a value of the shape `result`.
    pub fn compile(
        &self,
        setting: Setting<'_>,
        text: &str,
        result: Shape,
        registration: &Registration,
    ) -> Result<Expression, CompileError> {
        let (tree, found, reads) = self.check(setting.hook, text, registration)?;
        if !found.may_be(&result) {
            return Err(CompileError::WrongResult { found, wanted: result });
        }
        Ok(Expression {
            text: text.split_whitespace().collect::<Vec<_>>().join(" "),
            setting: setting.name(),
            answer: if reads.call { None } else { Some(OnceCell::new()) },
            tree,
        })
    }

    pub fn activation<'a>(
        &'a self,
        evaluation: &'a Evaluation,
        node: &'a Node,
        reason: Option<&'a str>,
    ) -> Activation<'a> {
        let world = World { evaluation, shared: &self.shared };
        let call = Call { world, env: &self.env, node, reason };
        Activation { context: call.context(Variables::of(call, &self.variables)), world }
    }
}

impl Expression {
    pub fn is_true(&self, activation: &Activation<'_>) -> Result<bool, EvaluationError> {
        match self.evaluate(activation)? {
            Answer::Bool(flag) => Ok(flag),
            other => Err(self.mismatch(&other, Shape::Bool)),
        }
    }

    pub fn number(&self, activation: &Activation<'_>) -> Result<f64, EvaluationError> {
        match self.evaluate(activation)? {
            Answer::Number(number) => Ok(number),
            other => Err(self.mismatch(&other, Shape::Number)),
        }
    }

    pub fn string(&self, activation: &Activation<'_>) -> Result<String, EvaluationError> {
        match self.evaluate(activation)? {
            Answer::Text(text) => Ok(text),
            other => Err(self.mismatch(&other, Shape::Text)),
        }
    }

    pub fn timestamp(&self, activation: &Activation<'_>) -> Result<i64, EvaluationError> {
        match self.evaluate(activation)? {
            Answer::Time(time) => Ok(time),
            other => Err(self.mismatch(&other, TIME)),
        }
    }

    fn mismatch(&self, answer: &Answer, wanted: Shape) -> EvaluationError {
        let found = match answer {
            Answer::Bool(_) => Shape::Bool.to_string(),
            Answer::Number(_) => Shape::Number.to_string(),
            Answer::Text(_) => Shape::Text.to_string(),
            Answer::Time(_) => TIME.to_string(),
            Answer::Other(words) => words.clone(),
        };
        EvaluationError::WrongResult { setting: self.setting.clone(), found, wanted }
    }

    fn evaluate(&self, activation: &Activation<'_>) -> Result<Answer, EvaluationError> {
        if let Some(answer) = self.answer.as_ref().and_then(OnceCell::get) {
            return Ok(answer.clone());
        }
        let facts = &activation.world.shared.facts;
        let failures = facts.failures();
        let value = Value::resolve_val(&self.tree, &activation.context).map_err(|error| {
            let setting = self.setting.clone();
            match error {
                ExecutionError::NoSuchKey(key) => {
                    EvaluationError::MissingKey { setting, key: key.to_string() }
                }
                cause => EvaluationError::Execution { setting, cause },
            }
        })?;
        let answer = Answer::of(value.as_ref());
        // A rule that has read a failed fact has failed, even where CEL swallows the error.
        if facts.failures() > failures {
            return Err(EvaluationError::FailedFact { setting: self.setting.clone() });
        }
        if let Some(kept) = &self.answer {
            kept.get_or_init(|| answer.clone());
        }
        Ok(answer)
    }
}

impl Answer {
    fn of(value: &dyn Val) -> Self {
        if let Some(time) = value.downcast_ref::<CelTimestamp>() {
            return Self::Time(time.inner().timestamp());
        }
        let number = (value.downcast_ref::<CelInt>().map(|number| *number.inner() as f64))
            .or_else(|| Some(*value.downcast_ref::<CelUInt>()?.inner() as f64))
            .or_else(|| Some(*value.downcast_ref::<CelDouble>()?.inner()));
        match (number, value.downcast_ref::<CelBool>(), value.downcast_ref::<CelString<'_>>()) {
            (Some(number), ..) if number.is_finite() => Self::Number(number),
            (Some(number), ..) => Self::Other(number.to_string()),
            (_, Some(flag), _) => Self::Bool(*flag.inner()),
            (.., Some(text)) => Self::Text(text.inner().into()),
            _ => Self::Other(format!("a value of the type {}", value.get_type().name())),
        }
    }
}
