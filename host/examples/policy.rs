//! Embeds the planner, and adds a policy in plain Rust beside a WebAssembly one.
//!
//! Run it with `cargo run --example policy`, or pass a dump after `--`.

use mortise::{
    Config, Evaluation, Failure, Node, Planner, Plugin, Policy, Reason, Registration, Ruling,
};

const ZONE: &str = "topology.kubernetes.io/zone";

const CONFIG: &str = "
version: 1
plugins:
  - {name: max-age, use: 'builtin:max-age', settings: {age: 14d}}
";

/// Replaces no node in a zone that is already losing one.
#[derive(Clone)]
struct OnePerZone;

impl Policy for OnePerZone {
    fn registration(&self) -> Registration {
        Registration::new().veto("Drifted")
    }

    fn veto(
        &mut self,
        evaluation: &Evaluation,
        node: &Node,
        _: &Reason,
        ruling: &mut Ruling,
    ) -> Result<(), Failure> {
        let zone = node.label(ZONE).ok_or_else(|| Failure::Node("it has no zone".into()))?;
        let mut neighbours =
            evaluation.cluster().nodes().iter().filter(|other| other.label(ZONE) == Some(zone));
        if let Some(other) =
            neighbours.find(|other| other.is_leaving() || evaluation.is_picked(other))
        {
            ruling.deny(format!("{zone} is already losing {}", other.name()), None);
        }
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let config = Config::parse("the config", CONFIG, ".")?;
    let planner = Planner::with_plugins(&config, [Plugin::new("one-per-zone", OnePerZone)])?;
    let (input, at) = match std::env::args_os().nth(1) {
        Some(dump) => (planner.input().path(dump)?, std::time::SystemTime::now().into()),
        None => {
            let example = mortise::example::CLUSTER.as_bytes();
            (planner.input().stream("the example", example)?, mortise::example::TIME.parse()?)
        }
    };
    let plan = planner.plan(&input.finish()?, at)?;

    for node in &plan.nodes {
        let Some(reason) = &node.reason else { continue };
        let why = node.blockers.first().map(|blocker| format!(": {blocker}")).unwrap_or_default();
        println!(
            "{}",
            mortise::printable(&format!("{} {} for {reason}{why}", node.name, node.verdict))
        );
    }
    Ok(())
}
