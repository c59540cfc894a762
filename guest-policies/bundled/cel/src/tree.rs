//! Looks at the parts of a parsed expression, and makes new ones.

use interpreter::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators,
};

pub fn applied(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    IdedExpr {
        id: 0,
        expr: Expr::Call(CallExpr { func_name: function.into(), target: None, args }),
    }
}

/// Returns the operand and the key of `a.key`, `a["key"]` and their optional forms.
pub fn as_member(expr: &mut Expr) -> Option<(&mut IdedExpr, String)> {
    match expr {
        Expr::Select(select) => Some((&mut select.operand, select.field.clone())),
        Expr::Call(call)
            if [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT]
                .contains(&&*call.func_name) =>
        {
            let key = as_string(call.args.get(1)?)?;
            Some((&mut call.args[0], key))
        }
        _ => None,
    }
}

/// Whatever is read of an optional value is optional too.
pub fn is_optional(tree: &IdedExpr) -> bool {
    match &tree.expr {
        Expr::Select(select) => !select.test && is_optional(&select.operand),
        Expr::Call(call) if call.func_name == operators::INDEX => is_optional(&call.args[0]),
        Expr::Call(call) if call.func_name == operators::CONDITIONAL => {
            call.args[1..].iter().any(is_optional)
        }
        Expr::Call(call) => {
            [operators::OPT_INDEX, operators::OPT_SELECT, "lookup"].contains(&&*call.func_name)
        }
        _ => false,
    }
}

pub fn as_string(tree: &IdedExpr) -> Option<String> {
    if let Expr::Literal(LiteralValue::String(text)) = &tree.expr {
        Some(text.inner().into())
    } else {
        None
    }
}

pub fn is_named(tree: &IdedExpr, name: &str) -> bool {
    matches!(&tree.expr, Expr::Ident(own) if own == name)
}

pub fn children(expr: &mut Expr) -> Vec<&mut IdedExpr> {
    match expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        Expr::Comprehension(comprehension) => {
            let ComprehensionExpr { iter_range, accu_init, loop_cond, loop_step, result, .. } =
                &mut **comprehension;
            vec![iter_range, accu_init, loop_cond, loop_step, result]
        }
        _ => Vec::new(),
    }
}

pub fn literal(text: &str) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::String(text.to_owned().into())) }
}

/// Whether a variable of this name occurs anywhere in the tree.
pub fn mentions(tree: &mut IdedExpr, name: &str) -> bool {
    is_named(tree, name) || children(&mut tree.expr).into_iter().any(|child| mentions(child, name))
}

/// A loop's condition, taken apart.
pub struct Terms {
    /// An item for which any term has this value makes no difference to the loop's result.
    pub idle: bool,
    pub all: Vec<IdedExpr>,
}

impl Terms {
    /// Returns `None` for a loop with no condition, such as a plain `map`.
    pub fn of(comprehension: &ComprehensionExpr) -> Option<Self> {
        let Expr::Call(step) = &comprehension.loop_step.expr else { return None };
        let is_result = |tree| is_named(tree, &comprehension.accu_var);
        let (condition, idle) = match (&*step.func_name, &step.args[..]) {
            (operators::LOGICAL_OR, [result, condition]) if is_result(result) => (condition, false),
            (operators::LOGICAL_AND, [result, condition]) if is_result(result) => (condition, true),
            (operators::CONDITIONAL, [condition, _, result]) if is_result(result) => {
                (condition, false)
            }
            _ => return None,
        };
        let mut terms = Self { idle, all: Vec::new() };
        terms.add(condition);
        Some(terms)
    }

    /// One false term makes `&&` false, and one true term `||` true, even if another term fails.
    pub fn operator(&self) -> &'static str {
        if self.idle { operators::LOGICAL_OR } else { operators::LOGICAL_AND }
    }

    fn add(&mut self, tree: &IdedExpr) {
        match &tree.expr {
            Expr::Call(call) if call.func_name == self.operator() => {
                for argument in &call.args {
                    self.add(argument);
                }
            }
            _ => self.all.push(tree.clone()),
        }
    }
}
