//! Loads a config and a cluster, lists the picks, and explains the first node that is held.
//!
//! Run it with `cargo run --example explain`, or pass a config and a dump after `--`.

use mortise::{Config, Planner, Verdict, printable};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (planner, cluster, at);
    if let [config, dump] = &Vec::from_iter(std::env::args_os().skip(1))[..] {
        planner = Planner::new(&Config::read(config)?)?;
        (cluster, at) =
            (planner.input().path(dump)?.finish()?, std::time::SystemTime::now().into());
    } else {
        planner = Planner::new(&Config::parse("the example", mortise::example::CONFIG, ".")?)?;
        let input = planner.input().stream("the example", mortise::example::CLUSTER.as_bytes())?;
        (cluster, at) = (input.finish()?, mortise::example::TIME.parse()?);
    }
    let plan = planner.plan(&cluster, at)?;

    for node in plan.nodes.iter().filter(|node| node.verdict == Verdict::Disrupt) {
        let reason = node.reason.as_ref().map_or("", |reason| reason.name());
        println!("{} may go: {reason}", printable(&node.name));
    }
    if let Some(held) = plan.nodes.iter().find(|node| node.verdict == Verdict::Blocked) {
        // The width is where it wraps.
        print!("\n{:100}", planner.explain(&cluster, at, &held.name)?);
    }
    Ok(())
}
