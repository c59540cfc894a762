//! Finds the mistakes that need no cluster, and registers the facts and fields that are read.
//!
//! The checker follows the types as far as they are known, and lets the rest pass: it refuses only
//! what is wrong in every cluster. It also rewrites the tree, where the interpreter would otherwise
//! answer differently from Kubernetes' CEL, or slowly.

use interpreter::common::ast::{
    CallExpr, ComprehensionExpr, Expr, IdedExpr, LiteralValue, SelectExpr, operators,
};
use interpreter::{Context, ExecutionError};
use mortise_sdk::Registration;

use crate::error::CompileError;
use crate::functions::{AS_IN_GO, EQUAL, IN_UTC, WHOLE_DURATION, whole_duration};
use crate::pod_filters::{PodFilter, add_parts};
use crate::shapes::{
    A_NODE, A_POD, CLUSTER, DURATION, FILTERED_PODS, QUANTITY, Shape, TIME, VERSION, hint,
};
use crate::shapes::{COMMAND, POOL};
use crate::tree::{
    Terms, applied, as_member, as_string, children, is_named, is_optional, mentions,
};
use crate::variables::Variable;
use crate::{fact_loops, patterns, trial};

/// The hook that an expression belongs to, which decides the variables that it has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    Reasons,
    Veto,
    Score,
}

pub struct Checker<'a> {
    /// This context has the functions, and no variables.
    context: &'a Context<'a, 'a>,
    registration: &'a Registration,
    /// The variables in scope, with the innermost last.
    variables: Vec<(String, Shape)>,
    hook: Hook,
    /// The settings' `variables` that are defined so far.
    defined: &'a [Variable],
    /// The filters of all expressions so far. A loop names its own by the index.
    pod_filters: &'a mut Vec<PodFilter>,
    pub reads: Reads,
}

/// What an expression reads, itself or through variables.
#[derive(Clone, Copy, Default)]
pub struct Reads {
    /// It reads some variable or fact.
    pub input: bool,
    /// It reads something that the next call of a hook may see otherwise.
    pub call: bool,
    /// It reads the time.
    pub clock: bool,
    /// It may read a fact. Merely to read one that has failed or is stale fails the rule, so a shortcut
    /// must read facts exactly where the rule would.
    pub fact: bool,
    reason: bool,
    command: bool,
}

impl Reads {
    fn of_variable(name: &str) -> Self {
        let call = DIFFERING_BY_CALL.contains(&name);
        Self {
            input: call || ["cluster", "now", "facts"].contains(&name),
            call,
            clock: name == "now",
            fact: name == "facts",
            reason: name == "reason",
            command: name == "command",
        }
    }

    fn add(&mut self, other: Self) {
        self.input |= other.input;
        self.call |= other.call;
        self.clock |= other.clock;
        self.fact |= other.fact;
        self.reason |= other.reason;
        self.command |= other.command;
    }
}

/// These change within a plan, with its picks and the reasons that plugins propose.
const CHANGING_MEMBERS: [&str; 5] = ["movedAt", "picks", "picked", "reasons", "reasonsSince"];

const DIFFERING_BY_CALL: [&str; 4] = ["node", "pool", "reason", "command"];

type Checked = Result<Shape, CompileError>;

impl<'a> Checker<'a> {
    pub fn new(
        context: &'a Context<'a, 'a>,
        registration: &'a Registration,
        hook: Hook,
        defined: &'a [Variable],
        pod_filters: &'a mut Vec<PodFilter>,
    ) -> Self {
        let mut variables = vec![
            ("node".into(), A_NODE),
            ("pool".into(), Shape::Record("a pool", POOL)),
            ("cluster".into(), Shape::Record("the cluster", CLUSTER)),
            ("now".into(), TIME),
        ];
        if hook != Hook::Reasons {
            variables.push(("reason".into(), Shape::Text));
        }
        if hook == Hook::Veto {
            variables.push(("command".into(), Shape::Record("a command", COMMAND)));
        }
        Self {
            context,
            registration,
            variables,
            hook,
            defined,
            pod_filters,
            reads: Reads::default(),
        }
    }

    pub fn check(&mut self, tree: &mut IdedExpr) -> Checked {
        if let Some((operand, key)) = as_member(&mut tree.expr) {
            let shape = self.member(operand, &key)?;
            return Ok(match &tree.expr {
                Expr::Select(select) if select.test => Shape::Bool,
                Expr::Call(call) if call.func_name != operators::INDEX && shape.is_scalar() => {
                    Shape::Unknown
                }
                _ => shape,
            });
        }
        match &mut tree.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Ok(Shape::Bool),
            Expr::Literal(LiteralValue::String(_)) => Ok(Shape::Text),
            Expr::Literal(LiteralValue::Int(_)) => Ok(Shape::Int),
            Expr::Literal(LiteralValue::Double(_)) => Ok(Shape::Double),
            Expr::Literal(LiteralValue::UInt(_)) => Ok(Shape::Number),
            Expr::Ident(name) => self.variable(&name.clone()),
            Expr::Call(_) => self.call(tree),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::Struct(given) => Err(CompileError::UnknownType(given.type_name.clone())),
            other => {
                for child in children(other) {
                    self.check(child)?;
                }
                Ok(Shape::Unknown)
            }
        }
    }

    fn find(&self, name: &str) -> Option<&Shape> {
        self.variables.iter().rfind(|(variable, _)| variable == name).map(|(_, shape)| shape)
    }

    fn variable(&mut self, name: &str) -> Checked {
        self.reads.add(Reads::of_variable(name));
        match self.find(name) {
            Some(shape) => Ok(shape.clone()),
            None if name == "facts" => Err(CompileError::UnnamedFact),
            None if name == "reason" => Err(CompileError::NoReason),
            None if name == "command" => Err(CompileError::NoCommand),
            None if name == "variables" => Err(CompileError::UnnamedVariable),
            // A name that has a value without any variables is that of a type, such as `int`.
            None if self.try_out(Expr::Ident(name.into())).is_ok() => Ok(Shape::Unknown),
            None => {
                let names = self
                    .variables
                    .iter()
                    .map(|(name, _)| &**name)
                    .filter(|name| !name.starts_with('@'));
                let hint = hint(name, names.chain(["facts"]));
                Err(CompileError::UnknownVariable { name: name.into(), hint })
            }
        }
    }

    fn member(&mut self, operand: &mut IdedExpr, key: &str) -> Checked {
        if is_named(operand, "facts") && self.find("facts").is_none() {
            self.reads.add(Reads::of_variable("facts"));
            let paths = self
                .registration
                .read_fact(key)
                .map(|pointers| pointers.iter().map(|pointer| steps(pointer)).collect());
            return Ok(paths.map_or(Shape::Unknown, |paths| Shape::Items(key.into(), paths)));
        }
        if is_named(operand, "variables") && self.find("variables").is_none() {
            return self.defined_variable(key);
        }
        self.reads.call |= CHANGING_MEMBERS.contains(&key);
        let shape = self.check(operand)?.member(key)?;
        Ok(if is_optional(operand) && shape.is_scalar() { Shape::Unknown } else { shape })
    }

    fn defined_variable(&mut self, name: &str) -> Checked {
        let Some(Variable { shape, reads, .. }) =
            self.defined.iter().find(|variable| variable.name == name)
        else {
            let hint = hint(name, self.defined.iter().map(|variable| &*variable.name));
            return Err(CompileError::UnknownVariable { name: name.into(), hint });
        };
        if reads.reason && self.hook == Hook::Reasons {
            return Err(CompileError::NoReason);
        }
        if reads.command && self.hook != Hook::Veto {
            return Err(CompileError::NoCommand);
        }
        self.reads.add(Reads { input: true, ..*reads });
        Ok(shape.clone())
    }

    /// In `math.abs(x)`, `math` is a part of the function's name, unless a variable hides it.
    fn is_namespace(&self, target: &IdedExpr) -> bool {
        let Expr::Ident(name) = &target.expr else { return false };
        ["optional", "math", "strings", "lists", "sets"].contains(&&**name)
            && self.find(name).is_none()
    }

    fn call(&mut self, tree: &mut IdedExpr) -> Checked {
        let Expr::Call(call) = &mut tree.expr else { return Ok(Shape::Unknown) };
        let target = match call.target.as_deref_mut() {
            Some(target) if !self.is_namespace(target) => Some(self.check(target)?),
            _ => None,
        };

        if call.func_name == "duration"
            && let Some(text) = call.args.first().and_then(as_string)
        {
            whole_duration(&text)?;
        }
        if call.func_name.starts_with(|c: char| c.is_ascii_alphabetic())
            && !(target.is_some() && call.func_name == "field")
        {
            self.check_function_exists(call)?;
        }
        let arguments = call
            .args
            .iter_mut()
            .map(|argument| self.check(argument))
            .collect::<Result<Vec<_>, _>>()?;
        if let (Some(target), "field") = (&target, &*call.func_name) {
            tree.expr = self.extra_field(call, target)?;
            return Ok(Shape::ListOf(&Shape::Unknown));
        }
        let pattern = match &*call.func_name {
            "matches" => call.args.last(),
            "find" | "findAll" => call.args.first(),
            _ => None,
        };
        if let Some(pattern) = pattern.and_then(as_string) {
            patterns::compile(&pattern)?;
        }
        check_containers(call, target.as_ref(), &arguments)?;
        let tried = self.try_call(call, target.as_ref(), &arguments);
        if call.func_name.starts_with("get") && call.args.is_empty() {
            // Without a zone, the parts of a time are those of UTC, whatever offset it was written with.
            call.target = call.target.take().map(|target| Box::new(applied(IN_UTC, vec![*target])));
        }
        use operators::*;
        let shape = match (&*call.func_name, &arguments[..]) {
            (
                EQUALS | NOT_EQUALS | LESS | LESS_EQUALS | GREATER | GREATER_EQUALS,
                [left, right],
            ) => {
                check_comparison([left, right], &call.args)?;
                if [EQUALS, NOT_EQUALS].contains(&&*call.func_name)
                    && !left.is_scalar()
                    && !right.is_scalar()
                {
                    compare_by_content(call);
                }
                Shape::Bool
            }
            (LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT, operands) => {
                match operands.iter().find(|operand| !operand.may_be(&Shape::Bool)) {
                    Some(other) => return Err(CompileError::NotBool(other.clone())),
                    None => Shape::Bool,
                }
            }
            (IN, _) => Shape::Bool,
            (INDEX, [operand, _]) if !is_optional(&call.args[0]) => operand.any_member(),
            (CONDITIONAL, [_, either, or]) if either == or => either.clone(),
            (ADD | SUBSTRACT | MULTIPLY | DIVIDE | MODULO, operands)
                if operands.contains(&QUANTITY) =>
            {
                return Err(CompileError::ArithmeticOnQuantity);
            }
            ("duration", [given]) => {
                if *given != DURATION && as_string(&call.args[0]).is_none() {
                    let args = std::mem::take(&mut call.args);
                    call.args.push(applied(WHOLE_DURATION, args));
                }
                DURATION
            }
            ("quantity", _) => QUANTITY,
            ("semver", _) => VERSION,
            ("timestamp", _) => TIME,
            ("size" | "int", _) => Shape::Int,
            ("double", _) => Shape::Double,
            ("string", _) => {
                call.args = vec![applied(AS_IN_GO, std::mem::take(&mut call.args))];
                Shape::Text
            }
            ("lookup", _) => target.map_or(Shape::Unknown, |list| list.item()),
            ("having", _) => {
                let list = target.unwrap_or(Shape::Unknown);
                let pointer = call.args.first().and_then(as_string).unwrap_or_default();
                steps(&pointer).iter().try_fold(list.item(), |shape, key| shape.member(key))?;
                list
            }
            ("value", _) => target.unwrap_or(Shape::Unknown),
            (INDEX | CONDITIONAL | "dyn" | "sum" | "min" | "max", _) => Shape::Unknown,
            _ => return tried,
        };
        tried.map(|_| shape)
    }

    fn try_call(&self, call: &CallExpr, target: Option<&Shape>, arguments: &[Shape]) -> Checked {
        // A variable that hides the name of a type would pass for a constant.
        if self.variables.iter().any(|(name, _)| self.try_out(Expr::Ident(name.clone())).is_ok()) {
            return Ok(Shape::Unknown);
        }
        let target_tree = if target.is_some() { call.target.as_deref() } else { None };
        let trees = target_tree.into_iter().chain(&call.args);
        // The shape of an optional value is that of what it holds.
        let shape = |(tree, shape): (&IdedExpr, &Shape)| {
            if is_optional(tree) { Shape::Unknown } else { shape.clone() }
        };
        let shapes = Vec::from_iter(trees.zip(target.into_iter().chain(arguments)).map(shape));
        trial::try_call(call, &shapes, self.context)
    }

    /// Calls the function with no arguments. Any error but an undeclared name shows that it exists.
    fn check_function_exists(&self, call: &CallExpr) -> Result<(), CompileError> {
        let mut bare = CallExpr { args: Vec::new(), ..call.clone() };
        if let Some(target) = bare.target.as_deref_mut()
            && !self.is_namespace(target)
        {
            target.expr = Expr::Literal(LiteralValue::Null);
        }
        match self.try_out(Expr::Call(bare)) {
            Err(ExecutionError::UndeclaredReference(_)) => {
                Err(CompileError::UnknownFunction(call.func_name.clone()))
            }
            _ => Ok(()),
        }
    }

    fn try_out(&self, expr: Expr) -> Result<(), ExecutionError> {
        trial::evaluate(&IdedExpr { id: 0, expr }, self.context).map(drop)
    }

    /// `node.field("node:/spec/podCIDR")` becomes a member of that name.
    fn extra_field(&self, call: &mut CallExpr, target: &Shape) -> Result<Expr, CompileError> {
        let field = call
            .args
            .first()
            .and_then(as_string)
            .filter(|field| call.args.len() == 1 && field.contains(":/"))
            .ok_or(CompileError::FieldUsage)?;
        let owner = if field.to_lowercase().starts_with("pod:") { A_POD } else { A_NODE };
        if !target.may_be(&owner) {
            let owner = Box::new(owner);
            return Err(CompileError::FieldOfOtherKind { field, owner, target: target.clone() });
        }
        self.registration.read_field(&field);
        Ok(Expr::Select(SelectExpr {
            operand: call.target.take().ok_or(CompileError::FieldUsage)?,
            field,
            test: false,
        }))
    }

    fn is_pods_of_node(&self, tree: &IdedExpr) -> bool {
        let Expr::Select(select) = &tree.expr else { return false };
        select.field == "pods"
            && is_named(&select.operand, "node")
            && !self.loop_variables().any(|name| name == "node")
    }

    /// The variables of the loops around the part that is being checked.
    fn loop_variables(&self) -> impl Iterator<Item = &str> {
        // Each loop adds its result first, whose name no expression can write.
        let of_loops = self.variables.iter().skip_while(|(name, _)| !name.starts_with('@'));
        of_loops.map(|(name, _)| &**name).filter(|name| !name.starts_with('@'))
    }

    /// Gives a loop over `node.pods` a filter, if some terms of its condition are the same for like pods.
    fn filter_pods(&mut self, comprehension: &mut ComprehensionExpr) {
        let Some(terms) = Terms::of(comprehension) else { return };
        let (pod, operator) = (&comprehension.iter_var, terms.operator());
        let (mut condition, mut parts, mut reads) = (None, Vec::new(), Reads::default());
        let mut has_skipped_one = false;
        for mut term in terms.all {
            let (mut with_its_own, of_term) = (parts.clone(), self.reads_of(&mut term));
            let is_skipped = !add_parts(&mut term, pod, &mut with_its_own)
                || self.loop_variables().any(|name| mentions(&mut term, name));
            has_skipped_one |= is_skipped;
            if of_term.fact && has_skipped_one {
                break;
            } else if is_skipped {
                continue;
            }
            parts = with_its_own;
            reads.add(of_term);
            condition = Some(match condition {
                Some(earlier) => applied(operator, vec![earlier, term]),
                None => term,
            });
        }
        if let (Some(condition), Expr::Select(range)) =
            (condition, &mut comprehension.iter_range.expr)
        {
            range.field = format!("{FILTERED_PODS}{}", self.pod_filters.len());
            let (pod, idle, known) = (pod.clone(), terms.idle, Default::default());
            self.pod_filters.push(PodFilter { pod, condition, idle, parts, reads, known });
        }
    }

    /// Returns what a tree that has been checked may read.
    fn reads_of(&self, tree: &mut IdedExpr) -> Reads {
        let mut reads = match &tree.expr {
            Expr::Ident(name) => Reads::of_variable(name),
            _ => Reads::default(),
        };
        if let Some((operand, key)) = as_member(&mut tree.expr) {
            reads.call |= CHANGING_MEMBERS.contains(&&*key);
            if is_named(operand, "variables")
                && let Some(variable) = self.defined.iter().find(|variable| variable.name == key)
            {
                reads.add(variable.reads);
            }
        }
        for child in children(&mut tree.expr) {
            reads.add(self.reads_of(child));
        }
        reads
    }

    fn comprehension(&mut self, comprehension: &mut ComprehensionExpr) -> Checked {
        let range = self.check(&mut comprehension.iter_range)?;
        if range.is_scalar() {
            return Err(CompileError::NotIterable(range));
        }
        let start = self.check(&mut comprehension.accu_init)?;
        self.variables.extend([
            (comprehension.accu_var.clone(), start),
            (comprehension.iter_var.clone(), range.item()),
        ]);
        self.check(&mut comprehension.loop_cond)?;
        self.check(&mut comprehension.loop_step)?;
        let result = self.check(&mut comprehension.result);
        self.variables.truncate(self.variables.len() - 2);
        if self.is_pods_of_node(&comprehension.iter_range) {
            self.filter_pods(comprehension);
        }
        if !self.reads_of(&mut comprehension.loop_step).fact {
            fact_loops::narrow(comprehension);
        }
        Ok(if is_filter(comprehension) && !matches!(range, Shape::MapOf(_) | Shape::Record(..)) {
            range
        } else {
            result?
        })
    }
}

fn steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

/// A trial has only empty lists and maps, and no optional value, so it cannot find these mistakes.
fn check_containers(
    call: &CallExpr,
    target: Option<&Shape>,
    arguments: &[Shape],
) -> Result<(), CompileError> {
    let name = &*call.func_name;
    if call.target.as_deref().is_some_and(is_optional)
        && !["hasValue", "or", "orValue", "value"].contains(&name)
    {
        return Err(CompileError::AppliedToOptional(name.into()));
    }
    match (name, target, arguments) {
        (operators::IN, _, [given, within @ (Shape::ListOf(_) | Shape::MapOf(_))])
        | (operators::INDEX | operators::OPT_INDEX, _, [within @ Shape::MapOf(_), given])
            if given.is_scalar() && !given.may_be(&within.item()) =>
        {
            Err(CompileError::NeverContained { given: given.clone(), item: within.item() })
        }
        (
            "join" | "sort" | "sum" | "min" | "max" | "isSorted",
            Some(Shape::ListOf(item @ Shape::Record(..))),
            _,
        ) => Err(CompileError::AppliedToRecords { function: name.into(), item: (*item).clone() }),
        _ => Ok(()),
    }
}

/// CEL finds values of two types unequal, which would make the rule a constant.
fn check_comparison(shapes: [&Shape; 2], trees: &[IdedExpr]) -> Result<(), CompileError> {
    for (own, other) in [(0, 1), (1, 0)] {
        let is_plain = shapes[other].is_scalar() || matches!(trees[other].expr, Expr::Literal(_));
        if is_optional(&trees[own]) && is_plain {
            return Err(CompileError::OptionalCompared);
        }
    }
    let [left, right] = shapes;
    if (left.is_scalar() || right.is_scalar()) && !left.may_be(right) {
        return Err(CompileError::NotComparable { left: left.clone(), right: right.clone() });
    }
    Ok(())
}

/// Has `==` and `!=` call [`EQUAL`], since the interpreter's lists and maps equal only their own kind.
fn compare_by_content(call: &mut CallExpr) {
    let equal =
        CallExpr { func_name: EQUAL.into(), target: None, args: std::mem::take(&mut call.args) };
    *call = match &*call.func_name {
        operators::EQUALS => equal,
        _ => CallExpr {
            func_name: operators::LOGICAL_NOT.into(),
            target: None,
            args: vec![IdedExpr { id: 0, expr: Expr::Call(equal) }],
        },
    };
}

/// The macro `filter` appends the item itself under a condition.
fn is_filter(comprehension: &ComprehensionExpr) -> bool {
    let argument = |tree: &'_ IdedExpr, operator: &str| match &tree.expr {
        Expr::Call(call) if call.func_name == operator => call.args.get(1).cloned(),
        _ => None,
    };
    let appended = argument(&comprehension.loop_step, operators::CONDITIONAL)
        .and_then(|sum| argument(&sum, operators::ADD));
    matches!(appended.map(|list| list.expr), Some(Expr::List(list)) if list.elements.iter().all(|item| is_named(item, &comprehension.iter_var)))
}
