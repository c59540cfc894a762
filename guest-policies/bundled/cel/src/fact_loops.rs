//! Spares a loop over a fact's list the items that make no difference to it.

use interpreter::common::ast::{ComprehensionExpr, Expr, IdedExpr, operators};

use crate::functions::{EQUAL, IS_NO_TEXT, MAY_HAVE};
use crate::tree::{Terms, applied, as_member, is_named, literal, mentions};

/// Where the condition needs a member of the item to equal some string, has the loop go only through the
/// items that may have that string. An index finds those.
pub fn narrow(comprehension: &mut ComprehensionExpr) {
    let Some(terms) = Terms::of(comprehension) else { return };
    if terms.idle || path_from(&mut comprehension.iter_range, "facts").is_none() {
        return;
    }
    let item = &comprehension.iter_var;
    let equalities = terms.all.into_iter().filter_map(|term| equality(term, item));
    // A constant, such as a state, is likely to rule out fewer items than a name does.
    let is_constant = |value: &IdedExpr| matches!(value.expr, Expr::Literal(_));
    let Some((pointer, value)) = equalities.min_by_key(|(_, value)| is_constant(value)) else {
        return;
    };
    let list = comprehension.iter_range.clone();
    // A value that fails, or is no string, is left to the loop itself.
    let is_no_text =
        applied(operators::NOT_STRICTLY_FALSE, vec![applied(IS_NO_TEXT, vec![value.clone()])]);
    let narrowed = applied(MAY_HAVE, vec![list.clone(), literal(&pointer), value]);
    comprehension.iter_range = applied(operators::CONDITIONAL, vec![is_no_text, list, narrowed]);
}

/// Takes `item.a.b == value` apart, into the JSON pointer `/a/b` and a value that is the same for all items.
fn equality(term: IdedExpr, item: &str) -> Option<(String, IdedExpr)> {
    let Expr::Call(call) = term.expr else { return None };
    let [mut left, mut right] = call.args.try_into().ok()?;
    if ![operators::EQUALS, EQUAL].contains(&&*call.func_name) {
        return None;
    }
    if mentions(&mut right, item) {
        std::mem::swap(&mut left, &mut right);
    }
    if mentions(&mut right, item) { None } else { Some((path_from(&mut left, item)?, right)) }
}

/// Returns the JSON pointer that a tree such as `root.a["b"]` follows from the variable `root`.
fn path_from(tree: &mut IdedExpr, root: &str) -> Option<String> {
    let is_plain = match &tree.expr {
        Expr::Ident(_) if is_named(tree, root) => return Some(String::new()),
        Expr::Select(select) => !select.test,
        Expr::Call(call) => call.func_name == operators::INDEX,
        _ => false,
    };
    let (operand, key) = as_member(&mut tree.expr)?;
    // A pointer would take a number for a list's index, where CEL fails.
    if !is_plain || key.parse::<usize>().is_ok() {
        return None;
    }
    Some(format!("{}/{}", path_from(operand, root)?, key.replace('~', "~0").replace('/', "~1")))
}
