//! Grows a scenario to the size of a real cluster, to see what a plugin uses there.

use serde_json::Value;

/// How many nodes and pods a cluster has.
#[derive(Debug, Clone, Copy, serde::Serialize, schemars::JsonSchema)]
pub struct Size {
    /// Nodes.
    pub nodes: u32,
    /// Pods on them.
    pub pods: u32,
}

const HOSTNAME: &str = "kubernetes.io~1hostname";

/// Copies of its managed nodes and of their pods take their place. `None` if it has none to copy.
pub(super) fn grown(objects: &[Value], Size { nodes, pods }: Size) -> Option<String> {
    let of_kind = |kind: &'static str| objects.iter().filter(move |each| each["kind"] == kind);
    let model = |node: &'_ Value| {
        let claim = of_kind("NodeClaim")
            .find(|each| each["status"]["providerID"] == node["spec"]["providerID"])?;
        let pods =
            of_kind("Pod").filter(|each| each["spec"]["nodeName"] == node["metadata"]["name"]);
        Some((claim, pods.collect::<Vec<_>>()))
    };
    let models: Vec<_> = of_kind("Node").filter_map(|node| Some((node, model(node)?))).collect();
    let is_model = |object: &Value| {
        models.iter().any(|(node, (claim, pods))| {
            [*node, *claim].contains(&object) || pods.contains(&object)
        })
    };
    let mut lines: Vec<String> =
        objects.iter().filter(|each| !is_model(each)).map(Value::to_string).collect();
    let copies = || (0..nodes).zip(models.iter().cycle());
    // A node that is empty in the scenario stays so.
    let mut hosts = copies().filter(|(_, (_, (_, pods)))| !pods.is_empty()).count() as u32;
    (hosts > 0 || pods == 0).then_some(())?;
    let mut pods_left = pods;
    for (number, (node, (claim, pods))) in copies() {
        lines.extend([node, claim].map(|object| copy(object, number, None)));
        if !pods.is_empty() {
            let count = pods_left / hosts;
            (pods_left, hosts) = (pods_left - count, hosts - 1);
            lines.extend(
                (0..count).zip(pods.iter().cycle()).map(|(own, pod)| copy(pod, number, Some(own))),
            );
        }
    }
    (!models.is_empty()).then(|| lines.join("\n"))
}

fn copy(object: &Value, node: u32, pod: Option<u32>) -> String {
    let mut object = object.clone();
    let mut append = |pointer: &str, number: u32| {
        if let Some(Value::String(text)) = object.pointer_mut(pointer) {
            *text += &format!("-{number}");
        }
    };
    for pointer in [
        "/metadata/name",
        "/spec/providerID",
        "/spec/nodeName",
        "/status/providerID",
        "/status/nodeName",
    ] {
        append(pointer, node);
    }
    for map in ["/metadata/labels", "/spec/nodeSelector"] {
        append(&format!("{map}/{HOSTNAME}"), node);
    }
    pod.into_iter().for_each(|pod| append("/metadata/name", pod));
    object.to_string()
}
