//! Plans and costs with a catalog as large as AWS's.
//!
//! The pools may launch any type of a made-up catalog, on demand or as spot.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::{AT, LARGEST, Shape, TENTH};
use crate::commands::mortise;
use crate::measure::{Cost, Table, process};
use crate::support::Object;
use crate::{PLUGINS, dumps};

pub const TYPES: usize = 1300;
const SIZES: [u32; 10] = [1, 2, 4, 8, 16, 32, 48, 64, 96, 192];

/// Each with its name, its CPUs, its GiB, and a price for each CPU that differs by family.
pub fn types() -> impl Iterator<Item = (String, u32, u32, f64)> {
    (0..TYPES).map(|number| {
        let (family, cpus) = (number / SIZES.len(), SIZES[number % SIZES.len()]);
        let gib_per_cpu = [2, 4, 8][family % 3];
        let noise = fastrand::Rng::with_seed(family as u64).f64();
        let price = (0.035 + 0.004 * f64::from(gib_per_cpu)) * (1.0 + noise);
        (format!("f{family}.{cpus}x"), cpus, cpus * gib_per_cpu, price)
    })
}

fn catalog() -> Result<PathBuf> {
    let (zones, mut random) =
        (["eu-west-1a", "eu-west-1b", "eu-west-1c"], fastrand::Rng::with_seed(1));
    let entry = |(name, cpus, gib, price): (String, u32, u32, f64)| {
        let price = price * f64::from(cpus);
        let spot = Value::from_iter(zones.map(|zone| (zone, price * (0.3 + 0.2 * random.f64()))));
        let entry = json!({
            "labels": {"kubernetes.io/arch": "amd64", "karpenter.k8s.aws/instance-cpu": cpus.to_string()},
            "capacity": {"cpu": cpus, "memory": format!("{gib}Gi"), "pods": 234},
            "overhead": {"cpu": "110m", "memory": "1Gi"}, "prices": {"on-demand": price, "spot": spot},
        });
        (name, entry)
    };
    let running = ("m6i.4xlarge".into(), 16, 61, 0.0535);
    let types = Value::from_iter(types().skip(1).chain([running]).map(entry));
    let path = dumps::folder()?.join("catalog.json");
    let catalog =
        json!({"apiVersion": "mortise/v1", "kind": "Catalog", "zones": zones, "types": types});
    std::fs::write(&path, catalog.to_string())?;
    Ok(path)
}

/// Newer copies of the dump's pools, which may launch any type.
fn pools(shape: Shape) -> Result<PathBuf> {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let template = json!({"spec": {"nodeClassRef": class, "requirements": []}});
    let newer = |pool| {
        Object(pool)
            .set("spec.template", template.clone())
            .set("metadata.resourceVersion", "2000000")
            .0
    };
    let path = dumps::folder()?.join("pools.json");
    std::fs::write(&path, Value::from_iter(shape.pools().map(newer)).to_string())?;
    Ok(path)
}

fn measure(command: &str, shape: Shape, has_catalog: bool) -> Result<Cost> {
    let mut command = mortise(&format!("{command} --config mortise.yaml --at {AT}"), &PLUGINS)?;
    command.arg("-f").arg(dumps::json(shape)?).arg("-f").arg(pools(shape)?);
    if has_catalog {
        command.arg("--catalog").arg(catalog()?);
    }
    process(3, &mut command, None)
}

pub fn run(table: &mut Table) -> Result<()> {
    let plain = measure("plan", LARGEST, false)?;
    for (command, most) in [("plan", 1.5), ("cost", 3.0)] {
        let (small, large) = (measure(command, TENTH, true)?, measure(command, LARGEST, true)?);
        let (times, growth) = (large.seconds / plain.seconds, large.seconds / small.seconds);
        table.row(
            &format!("`{command}` with 1,300 instance types"),
            format!(
                "{large}: {times:.1} times a `plan` with no catalog, and {growth:.1} times a tenth"
            ),
            &format!("At most {most} and 15 times, under 400 MB"),
            times <= most && growth <= 15.0 && large.megabytes < 400.0,
        );
    }
    Ok(())
}
