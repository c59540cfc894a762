//! The settings' `variables`. Each is evaluated when it is first read, and kept for one call of a hook.

use std::sync::{Arc, OnceLock};

use interpreter::common::ast::IdedExpr;
use interpreter::common::value::CowVal;
use interpreter::{ExecutionError, Value};

use crate::check::Reads;
use crate::expression::Call;
use crate::objects::World;
use crate::shapes::Shape;
use crate::values::Boxed;

pub struct Variable {
    pub name: String,
    pub tree: IdedExpr,
    pub shape: Shape,
    pub reads: Reads,
}

/// The variables that an expression sees in one call. Each has a link to those before it, which are all
/// that its own expression sees.
pub struct Variables<'a> {
    call: Call<'a>,
    variable: &'a Variable,
    /// The value, and the facts that were read for it.
    value: OnceLock<(Boxed<'a>, Vec<String>)>,
    earlier: Option<Arc<Self>>,
}

impl<'a> Variables<'a> {
    pub fn of(call: Call<'a>, all: &'a [Variable]) -> Option<Arc<Self>> {
        let mut last = None;
        for variable in all {
            last = Some(Arc::new(Self { call, variable, value: OnceLock::new(), earlier: last }));
        }
        last
    }

    pub fn get(&self, name: &str) -> Result<Option<Boxed<'a>>, ExecutionError> {
        if self.variable.name != name {
            return self.earlier.as_ref().map_or(Ok(None), |earlier| earlier.get(name));
        }
        let World { evaluation, shared, .. } = self.call.world;
        if let Some((value, facts)) = self.value.get() {
            shared.facts.read_again(evaluation, facts);
            return Ok(Some(value.clone_as_boxed()));
        }
        let context = self.call.context(self.earlier.clone(), self.variable.reads);
        let (value, facts) = shared
            .facts
            .tracing(|| Value::resolve_val(&self.variable.tree, &context).map(CowVal::into_owned));
        let value = value?;
        // Each rule that rests on a failed fact has to read that fact itself.
        if let Some(facts) = facts {
            self.value.get_or_init(|| (value.clone_as_boxed(), facts));
        }
        Ok(Some(value))
    }
}
