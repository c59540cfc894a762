//! Compiles an expression, and evaluates it for one node.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use interpreter::common::ast::IdedExpr;
use interpreter::common::types::CelTimestamp;
use interpreter::common::types::{CelBool, CelDouble, CelInt, CelString, CelUInt};
use interpreter::common::value::Val;
use interpreter::parser::PrattParser;
use interpreter::{Context, DeclarationError, Env, ExecutionError, Value};
use mortise_sdk::{Evaluation, Node, Registration};

use crate::check::{Checker, Hook, Reads};
use crate::error::{CompileError, EvaluationError};
use crate::memo::Memo;
use crate::objects::{Object, Shared, World};
use crate::pod_filters::PodFilter;
use crate::shapes::Shape;
use crate::shapes::TIME;
use crate::tree::is_optional;
use crate::values::{text, time};
use crate::variables::{Variable, Variables};
use crate::{functions, trial};

pub struct Compiler {
    root: Context<'static, 'static>,
    env: Arc<Env>,
    shared: Shared,
    variables: Vec<Variable>,
    pod_filters: Vec<PodFilter>,
    calls: AtomicU64,
}

/// One call of a hook.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub world: World<'a>,
    env: &'a Arc<Env>,
    defined: &'a [Variable],
    pod_filters: &'a [PodFilter],
    pub node: &'a Node,
    reason: Option<&'a str>,
}

impl<'a> Call<'a> {
    pub fn variables(self) -> Option<Arc<Variables<'a>>> {
        Variables::of(self, self.defined)
    }

    pub fn pod_filter(self, index: usize) -> Option<&'a PodFilter> {
        self.pod_filters.get(index)
    }

    /// The time is read only for an expression that `reads` it, since the answer then lasts a second.
    pub fn context(self, variables: Option<Arc<Variables<'a>>>, reads: Reads) -> Context<'a, 'a> {
        let Self { world, env, node, reason, .. } = self;
        let mut context = Context::with_env(env.clone());
        context.add_variable_as_val("node", world.lazy(Object::AskedNode(self)));
        context.add_variable_as_val("pool", world.lazy(Object::Pool(node)));
        context.add_variable_as_val("cluster", world.lazy(Object::Cluster));
        context.add_variable_as_val("facts", world.lazy(Object::Facts));
        if reads.clock {
            context.add_variable_as_val("now", time(world.now()));
        }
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
    pub fn evaluation(&self) -> &Evaluation {
        self.world.evaluation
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
    reads: Reads,
    /// An expression that is the same for every node keeps its answer here.
    answer: RefCell<Memo<Result<Answer, ExecutionError>>>,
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
            pod_filters: Vec::new(),
            calls: AtomicU64::new(0),
        })
    }

    fn check(
        &mut self,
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
        let mut checker =
            Checker::new(&self.root, registration, hook, &self.variables, &mut self.pod_filters);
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
        &mut self,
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
            reads,
            answer: RefCell::default(),
            tree,
        })
    }

    pub fn activation<'a>(
        &'a self,
        evaluation: &'a Evaluation,
        node: &'a Node,
        reason: Option<&'a str>,
    ) -> Activation<'a> {
        self.shared.facts.begin_call();
        let call_number = self.calls.fetch_add(1, Ordering::Relaxed);
        let world = World { evaluation, shared: &self.shared, call_number };
        let Self { env, variables: defined, pod_filters, .. } = self;
        let call = Call { world, env, defined, pod_filters, node, reason };
        Activation { context: call.context(call.variables(), Reads::default()), world }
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
        let Activation { context, world } = activation;
        let find = || {
            let mut scope = context.new_inner_scope();
            if self.reads.clock {
                scope.add_variable_as_val("now", time(world.now()));
            }
            Value::resolve_val(&self.tree, &scope).map(|value| Answer::of(value.as_ref()))
        };
        let failures = world.shared.facts.failures();
        let answer = if self.reads.call {
            find()
        } else {
            self.answer.borrow_mut().get_or_find(*world, self.reads, find)
        };
        let setting = || self.setting.clone();
        match answer {
            Err(ExecutionError::NoSuchKey(key)) => {
                Err(EvaluationError::MissingKey { setting: setting(), key: key.to_string() })
            }
            Err(cause) => Err(EvaluationError::Execution { setting: setting(), cause }),
            // A rule that has read a failed fact has failed, even where CEL swallows the error.
            Ok(_) if world.shared.facts.failures() > failures => {
                Err(EvaluationError::FailedFact { setting: setting() })
            }
            Ok(answer) => Ok(answer),
        }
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
