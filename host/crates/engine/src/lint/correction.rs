//! Writes the fix for a NodePool's flaws, so that it causes no further finding.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::budget_list::BudgetList;
use super::pools::{span_for, yaml};
use crate::cluster::{Correction, NodePool, Reason};
use crate::rules::Situation;
use crate::text::{printable, to_yaml};

pub(super) fn as_yaml(situation: &Situation, pool: &NodePool, correction: &Correction) -> String {
    static BARE_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^([ -]*(?:nodes|schedule): )([^"'\n]*\$[^"'\n]*)$"#)
            .expect("it is a valid pattern")
    });
    let Correction { mut disruption, budgets, mut remarks } = correction.clone();
    if let Some(budgets) = budgets {
        let (span, possible) =
            (span_for(situation, budgets.iter()), possible_reasons(pool, &disruption));
        let list = BudgetList::new(&situation.karpenter, budgets, &possible, &span);
        let settled = list.settled();
        if settled != list.budgets
            && let Ok(settled) = serde_saphyr::from_str::<Value>(&yaml(&settled))
        {
            remarks.push("The budgets are also changed, so that each reason always has a limit and can go at some time.".into());
            disruption["budgets"] = settled;
        }
    }
    if disruption.to_string().contains("${") {
        remarks.push("Keep your own expression where this has ${…}.".into());
    }
    let remarks =
        String::from_iter(remarks.iter().map(|remark| format!("# {}\n", printable(remark))));
    // Whatever replaces a variable has to stay a string.
    remarks + &BARE_VARIABLE.replace_all(&to_yaml(&json!({"disruption": disruption})), r#"$1"$2""#)
}

/// The pool was read with its flaws, so the corrected copy tells how it consolidates.
fn possible_reasons(pool: &NodePool, disruption: &Value) -> Vec<Reason> {
    let consolidates = !pool.is_static() && disruption["consolidateAfter"] != "Never";
    let mut reasons = Reason::BUDGETED.to_vec();
    reasons.retain(|reason| match reason {
        Reason::Empty => consolidates,
        Reason::Underutilized => consolidates && disruption["consolidationPolicy"] != "WhenEmpty",
        _ => true,
    });
    reasons
}
