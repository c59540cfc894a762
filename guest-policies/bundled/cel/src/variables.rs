//! The settings' `variables`. Each is evaluated when it is first read, and kept for one call of a hook.

use std::sync::{Arc, OnceLock};

use interpreter::common::ast::IdedExpr;
use interpreter::{ExecutionError, Value};

use crate::check::Reads;
use crate::expression::Call;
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
    value: OnceLock<Boxed<'a>>,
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
        if let Some(value) = self.value.get() {
            return Ok(Some(value.clone_as_boxed()));
        }
        let facts = &self.call.world.shared.facts;
        let failures = facts.failures();
        let context = self.call.context(self.earlier.clone());
        let value = Value::resolve_val(&self.variable.tree, &context)?.into_owned();
        // Each rule that rests on a failed fact has to read that fact itself.
        if facts.failures() == failures {
            self.value.get_or_init(|| value.clone_as_boxed());
        }
        Ok(Some(value))
    }
}
