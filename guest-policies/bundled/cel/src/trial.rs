//! Tries a call at load, on its constants and on a sample for each other value whose type is known.
//!
//! The crate has no type checker, but its interpreter refuses what has no overload.

use interpreter::common::ast::{CallExpr, Expr, IdedExpr};
use interpreter::common::value::Val;
use interpreter::parser::PrattParser;
use interpreter::{Context, ExecutionError, Value};

use crate::error::CompileError;
use crate::shapes::{DURATION, QUANTITY, Shape, TIME, VERSION};

/// Evaluates a tree in a context that has no variables, so it succeeds only for a constant.
pub fn evaluate(tree: &IdedExpr, context: &Context<'_, '_>) -> Result<Shape, ExecutionError> {
    Value::resolve_val(tree, context).map(|value| shape_of(value.as_ref()))
}

/// Returns the shape of a call's result, as far as the trial shows it. `shapes` are those of the
/// call's arguments, after that of its target if the target is a value and no namespace.
pub fn try_call(
    call: &CallExpr,
    shapes: &[Shape],
    context: &Context<'_, '_>,
) -> Result<Shape, CompileError> {
    let mut trial = call.clone();
    let has_value_as_target = shapes.len() > trial.args.len();
    let target = if has_value_as_target { trial.target.as_deref_mut() } else { None };
    let (mut fails_alike, mut has_container) = (true, false);
    for (operand_index, (operand, shape)) in
        target.into_iter().chain(&mut trial.args).zip(shapes).enumerate()
    {
        if evaluate(operand, context).is_ok() {
            continue;
        }
        let Some(sample) = sample(shape) else { return Ok(Shape::Unknown) };
        *operand = sample;
        // A zone that fails for one time fails for all, and so does a pattern for all strings.
        fails_alike &= operand_index == 0
            && (call.func_name.starts_with("get") || call.func_name == "matches");
        has_container |= !shape.is_scalar();
    }
    let is_function = call.func_name.starts_with(|c: char| c.is_ascii_alphabetic());
    match evaluate(&IdedExpr { id: 0, expr: Expr::Call(trial) }, context) {
        // The sample of a list or a map is empty, and tells nothing of what is in the real one.
        Ok(_) if has_container => Ok(Shape::Unknown),
        Ok(shape) => Ok(shape),
        Err(error) if is_mistake_of_type(&error) => {
            let operands = Vec::from_iter(shapes.iter().map(Shape::exact_words)).join(" and ");
            let function = call.func_name.trim_matches(['_', '@']).into();
            Err(CompileError::NoOverload { function, operands })
        }
        Err(error) if fails_alike && is_function => Err(error.into()),
        Err(_) => Ok(Shape::Unknown),
    }
}

fn is_mistake_of_type(error: &ExecutionError) -> bool {
    use ExecutionError::*;
    matches!(
        error,
        InvalidArgumentCount { .. }
            | NoSuchOverload(_)
            | NotSupportedAsMethod { .. }
            | UnexpectedType { .. }
            | UnsupportedBinaryOperator(..)
            | UnsupportedTargetType { .. }
            | ValuesNotComparable(..)
    )
}

fn sample(shape: &Shape) -> Option<IdedExpr> {
    let text = match shape {
        Shape::Bool => "true",
        Shape::Int => "1",
        Shape::Double => "1.0",
        Shape::Text => "'1'",
        Shape::ListOf(_) => "[]",
        Shape::MapOf(_) => "{}",
        _ if *shape == TIME => "timestamp('2027-01-01T00:00:00Z')",
        _ if *shape == DURATION => "duration('1s')",
        _ if *shape == QUANTITY => "quantity('1')",
        _ if *shape == VERSION => "semver('1.0.0')",
        _ => return None,
    };
    PrattParser::new().parse(text).ok()
}

fn shape_of(value: &dyn Val) -> Shape {
    match value.get_type().name() {
        "bool" => Shape::Bool,
        "int" => Shape::Int,
        "double" => Shape::Double,
        "string" => Shape::Text,
        "list" => Shape::ListOf(&Shape::Unknown),
        "google.protobuf.Timestamp" => TIME,
        "google.protobuf.Duration" => DURATION,
        "quantity" => QUANTITY,
        "semver" => VERSION,
        _ => Shape::Unknown,
    }
}
