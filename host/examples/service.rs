//! Plans from async code: one planner and one snapshot, shared by several tasks.
//!
//! Every call of the library blocks, so it goes through `spawn_blocking`.
//! Run it with `cargo run --example service`.

use mortise::{Cluster, Config, Duration, Planner, Time, Verdict, example};
use tokio::task::spawn_blocking;

type Error = Box<dyn std::error::Error + Send + Sync>;

fn load() -> Result<(Planner, Cluster), Error> {
    let planner = Planner::new(&Config::parse("the example", example::CONFIG, ".")?)?;
    let cluster = planner.input().stream("the example", example::CLUSTER.as_bytes())?.finish()?;
    Ok((planner, cluster))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let (planner, cluster) = spawn_blocking(load).await??;
    let start: Time = example::TIME.parse()?;

    let tasks = [0, 8, 16].map(|hours| {
        // Both are cheap to clone.
        let (planner, cluster) = (planner.clone(), cluster.clone());
        spawn_blocking(move || planner.plan(&cluster, start + Duration::hours(hours)))
    });
    for task in tasks {
        let plan = task.await??;
        let picks = plan.nodes.iter().filter(|node| node.verdict == Verdict::Disrupt).count();
        println!("{}: {picks} nodes may go", plan.at);
    }
    Ok(())
}
