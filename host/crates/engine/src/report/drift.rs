//! Says how a NodeClaim differs from its pool and its node class. The condition `Drifted` names only
//! the kind of drift.

use crate::cluster::{Node, NodeClaim, NodePool, Template, on_key};
use crate::rules::Situation;
use crate::text::some_of;
use crate::time::{Duration, format_duration};

pub(super) fn differences(situation: &Situation, node: &Node) -> Vec<String> {
    let condition = node.true_claim_condition("Drifted");
    let kind = condition.map_or("", |condition| &condition.reason);
    let mut lines = Vec::new();
    if let Some(condition) = condition
        && !condition.message.is_empty()
        && condition.message != condition.reason
    {
        lines.push(condition.message.to_string());
    }
    let Some(claim) = &node.claim else { return lines };
    lines.extend(from_class(situation, claim, kind));
    let pool = situation.cluster.pool_of(node);
    let (Some(pool), Some(template)) = (pool, pool.and_then(|pool| pool.template.as_ref())) else {
        return lines;
    };
    lines.extend(from_requirements(situation, node, template, kind));
    lines.extend(from_template(claim, template));
    if kind == "NodePoolDrifted" {
        lines.extend(stale_expiry(situation, node));
        lines.extend(stale_grace_period(claim, pool));
    }
    lines
}

fn from_class(situation: &Situation, claim: &NodeClaim, kind: &str) -> Option<String> {
    let reference = claim.class.as_ref()?;
    let name = format!("{} {}", reference.kind, reference.name);
    let class = situation.cluster.classes().iter().find(|class| class.name == reference.name);
    Some(match kind {
        "AMIDrift" | "ImageDrift" => {
            let own = claim.image_id.as_deref().unwrap_or("an image that the input does not name");
            let Some(images) =
                class.map(|class| &class.images).filter(|images| !images.selectors.is_empty())
            else {
                return Some(format!("it runs {own}, which its {name} no longer selects"));
            };
            let mut line = format!(
                "it runs {own}, and its {name} selects by {}",
                images.selectors.join(" or ")
            );
            if !images.resolved.is_empty() {
                line += &format!(", which now gives {}", some_of(images.resolved.iter(), 4));
            }
            if images.selectors.iter().any(|selector| selector.ends_with("@latest")) {
                line += "; with @latest every new image drifts all of its nodes, so pin a version to choose when";
            }
            line
        }
        "NodeClassDrift" => format!("the spec of its {name} has changed since it was launched"),
        "SubnetDrift" => format!("its {name} no longer selects its subnet"),
        "SecurityGroupDrift" => format!(
            "its machine's security groups are not those that its {name} selects, also if another tool has added one to the machine"
        ),
        "CapacityReservationDrift" => {
            format!("its {name} no longer selects its capacity reservation")
        }
        "InstanceTypeNotFound" => {
            format!("the cloud no longer offers its instance type in its zone, with its {name}")
        }
        _ => return None,
    })
}

fn from_requirements(
    situation: &Situation,
    node: &Node,
    template: &Template,
    kind: &str,
) -> Vec<String> {
    let is_the_cause = kind == "RequirementsDrifted";
    let mut lines = Vec::new();
    for requirement in &template.requirements {
        let key = &*requirement.key;
        let on_claim = node.claim_machine().and_then(|claim| claim.labels.get(key));
        // Karpenter compares only the NodeClaim's labels, but hand-written input may have them on the Node alone.
        let own = on_claim.or(node.label(key));
        // Of several requirements on one label, only the first that fails is named.
        let is_first = on_key(template.requirements.iter(), key).find(|other| !other.accepts(own))
            == Some(requirement);
        match own {
            Some(value) if is_first => {
                lines.push(format!("its NodePool requires {requirement}, and it has {value}"))
            }
            None if is_first && (is_the_cause || !situation.karpenter.is_well_known(key)) => {
                lines
                    .push(format!("its NodePool requires {requirement}, and it has no such label"));
            }
            _ => {}
        }
    }
    lines
}

fn from_template(claim: &NodeClaim, template: &Template) -> Vec<String> {
    let mut lines = Vec::new();
    for taint in template.taints.iter().filter(|taint| !claim.taints.contains(taint)) {
        lines.push(format!("its NodePool has gained the taint {taint}"));
    }
    for taint in claim.taints.iter().filter(|taint| !template.taints.contains(taint)) {
        lines.push(format!("its NodePool no longer has the taint {taint}"));
    }
    if let Some((pools, own)) = template.class.as_ref().zip(claim.class.as_ref())
        && pools.name != own.name
    {
        lines.push(format!(
            "its NodePool now names the node class {}, and not {}",
            pools.name, own.name
        ));
    }
    lines
}

fn length(time: Option<Duration>, none: &str) -> String {
    time.map_or(none.into(), format_duration)
}

/// Says so if the NodePool's `expireAfter` has changed since the NodeClaim was made.
pub(super) fn stale_expiry(situation: &Situation, node: &Node) -> Option<String> {
    let pool = situation.cluster.pool_of(node).filter(|pool| pool.template.is_some())?;
    let own = node.claim.as_ref()?.expire_after;
    if own == pool.expire_after {
        return None;
    }
    let (own, pools) = (length(own, "Never"), length(pool.expire_after, "Never"));
    Some(format!(
        "its NodeClaim keeps the expireAfter that it was made with, {own}, although its NodePool now has {pools}"
    ))
}

fn stale_grace_period(claim: &NodeClaim, pool: &NodePool) -> Option<String> {
    if pool.termination_grace_period == claim.termination_grace_period {
        return None;
    }
    let [pools, own] = [pool.termination_grace_period, claim.termination_grace_period]
        .map(|time| length(time, "none"));
    Some(format!("its NodePool's terminationGracePeriod is now {pools}, and its own is {own}"))
}
